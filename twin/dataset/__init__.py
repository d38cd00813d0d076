"""The result: its variables, and how they are filled."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from twin.anatomy.segments import SEGMENTS
from twin.anatomy.sources import without_dicom_path
from twin.dataset.anatomy import anatomy_values
from twin.dataset.cases import case_values, remarks
from twin.dataset.clinical import compared, recorded_values, verdicts
from twin.dataset.ensemble import ensemble_values, findings_of, fitted_values
from twin.dataset.layout import stack, time_axis, variable
from twin.dataset.motion import motion_coordinates, motion_values
from twin.dataset.scar import Scars, caveats, credits
from twin.ecg.leads import ELECTRODES, INDEPENDENT, LEADS
from twin.ecg.measures import angle_between, correlations
from twin.examples import is_demo_patient
from twin.inputs import Inputs, Patient
from twin.io.results import FORMAT_VERSION
from twin.scar.tissue import Tissue
from twin.scenario.study import Case, Study, label
from twin.simulation import Outcome
from twin.studies.calibration.calibrated import Calibrated
from twin.studies.search import Findings

_SYNTHETIC = "The patient is synthetic: the images were painted from a model heart. Real scar is harder to predict."


def assemble_twin(study: Study, patient: Patient, tissues: Iterable[Tissue]) -> xr.Dataset:
    """The anatomy, its motion and each case's scar."""
    scars = Scars(study, patient.heart)
    values = _stacked(map(scars.values, tissues), len(study.cases))
    built = _dataset(study, patient, values | scars.across_cases(values), {})
    return built.assign_attrs(reference_case=study.cases[study.reference].name)


def assemble(
    study: Study,
    inputs: Inputs,
    outcomes: Iterable[list[Outcome]],
    findings: Findings | None,
    calibrated: Calibrated | None,
) -> xr.Dataset:
    """Each case has one outcome, and then one for each further member of the ensemble."""
    heart, notes, scars = inputs.heart, list(inputs.notes), Scars(study, inputs.heart)

    def row(case: Case, members: list[Outcome]) -> dict[str, Any]:
        notes.extend(remarks(case.name, members[0]))
        found = case_values(heart, inputs.lead_fields[case.settings.electrodes, case.settings.torso], members[0])
        found |= scars.values(members[0].tissue) | compared(inputs, members)
        return found | (ensemble_values(heart, members) if len(members) > 1 else {})

    values = _stacked((row(*pair) for pair in zip(study.cases, outcomes, strict=True)), len(study.cases))
    values |= scars.across_cases(values) | _differences(values, values.pop("muscle"), study.reference)
    coordinates: dict[str, Any] = {
        "lead": list(LEADS),
        "electrode": list(ELECTRODES),
        "time": time_axis("time", np.arange(values["ecg"].shape[-1])),
    }
    if step := study.vm_step:
        coordinates["vm_time"] = time_axis("vm_time", step * np.arange(values["vm"].shape[-1]))
    if findings and study.shared.search:
        values |= {f"search_{name}": array for name, array in findings.values.items()}
        values["site_node"] = heart.volume.file_nodes[findings.nodes]
        coordinates["vv_delay"] = time_axis("vv_delay", study.shared.search.vv_delays)
    if inputs.recordings:
        clinical, times = recorded_values(study, inputs)
        values |= clinical
        coordinates["clinical_time"] = time_axis("clinical_time", times)
    if calibrated:
        coordinates["parameter"], values["fitted_value"] = fitted_values(calibrated)
        values["fit_quality"], judged = verdicts(study, values)
        notes += [*judged, *findings_of(calibrated)]
    result = _dataset(
        calibrated.given if calibrated else study, replace(inputs, notes=tuple(notes)), values, coordinates
    )
    result.attrs["reference_case"] = study.cases[study.reference].name
    if calibrated:
        result.attrs["calibrated_scenario"] = replace(calibrated, given=without_dicom_path(calibrated.given)).scenario()
    return result


def _dataset(study: Study, patient: Patient, values: dict[str, np.ndarray], coordinates: dict[str, Any]) -> xr.Dataset:
    """The values and coordinates, with those that twin.nc and result.nc share."""
    heart, motion = patient.heart, patient.heart.motion
    values = anatomy_values(heart) | (motion_values(motion) if motion else {}) | values
    shared = {"case": [case.name for case in study.cases], "xyz": ["x", "y", "z"], "segment": list(SEGMENTS)}
    coordinates = shared | coordinates | _sweep_coordinates(study) | (motion_coordinates(motion) if motion else {})
    attributes = {
        "format_version": FORMAT_VERSION,
        "software": f"cardiac-twin {version('cardiac-twin')}",
        "scenario": json.dumps(without_dicom_path(study).resolved()),
        "input_hashes": json.dumps(patient.hashes),
        "weights": credits(motion.drawing.weights if motion else "{}", patient.scars.values()),
        "anatomy": next(iter(patient.hashes)) if motion or heart.file.files else "synthetic reference heart",
        "notes": "\n".join(dict.fromkeys([*patient.notes, *caveats(patient.scars.values())])),
    }
    if motion and is_demo_patient(patient.hashes):
        attributes |= {"anatomy": "synthetic demo patient", "notes": f"{_SYNTHETIC}\n{attributes['notes']}".strip()}
    return xr.Dataset({name: variable(name, value) for name, value in values.items()}, coordinates, attributes)


def _stacked(rows: Iterable[dict[str, Any]], cases: int) -> dict[str, np.ndarray]:
    by_case: dict[str, dict[int, Any]] = defaultdict(dict)
    for index, row in enumerate(rows):
        for name, value in row.items():
            by_case[name][index] = value
    return {name: stack(by_case[name], cases) for name in by_case}


def _differences(values: dict[str, np.ndarray], muscle: np.ndarray, reference: int) -> dict[str, np.ndarray]:
    """`muscle` is the (case, node) volume that was activated."""
    names = ("activation_time", "repolarization_time", "qrs_duration", "qrs_area", "qt_interval")
    changes, ecg = {f"{name}_change": values[name] - values[name][reference] for name in names}, values["ecg"]
    squares, size = (np.nanmean(volts**2, axis=-1) for volts in (ecg - ecg[reference], ecg[reference] + 0 * ecg))
    delays, own = [], muscle[reference].astype(np.float32)
    for change, other in zip(changes["activation_time_change"], muscle, strict=True):
        shared = np.minimum(own, other)
        delays.append(np.nansum(np.abs(change) * shared) / (np.nansum(shared) or np.nan))
    return changes | {
        "activation_difference": np.array(delays),
        "ecg_rms_difference": np.sqrt(squares),
        "ecg_relative_difference": 100
        * np.sqrt(squares[:, INDEPENDENT].sum(axis=1) / size[:, INDEPENDENT].sum(axis=1)),
        "qrs_axis_change": angle_between(values["qrs_axis"], values["qrs_axis"][reference]),
        "ecg_correlation": correlations(ecg, ecg[reference]),
    }


def _sweep_coordinates(study: Study) -> dict[str, Any]:
    coordinates = {}
    for key in dict.fromkeys(key for case in study.cases for key in case.swept):
        values = [case.swept.get(key) for case in study.cases]
        numeric = all(isinstance(value, int | float | None) for value in values)
        column = np.array(values, float) if numeric else ["" if value is None else label(value) for value in values]
        coordinates[key] = ("case", column)
    return coordinates
