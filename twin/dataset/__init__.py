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
from twin.dataset.cases import case_values, remarks, scar_values
from twin.dataset.clinical import compared, recorded_values, verdicts
from twin.dataset.ensemble import ensemble_values, findings_of, fitted_values
from twin.dataset.layout import stack, time_axis, variable
from twin.dataset.motion import motion_coordinates, motion_values
from twin.ecg.leads import ELECTRODES, LEADS
from twin.ecg.measures import angle_between, correlations
from twin.inputs import Inputs, Patient
from twin.io.results import FORMAT_VERSION
from twin.scar.tissue import Tissue
from twin.scenario.study import Study, label
from twin.simulation import Outcome
from twin.studies.calibration.calibrated import Calibrated
from twin.studies.search import Findings


def assemble_twin(study: Study, patient: Patient, tissues: Iterable[Tissue]) -> xr.Dataset:
    """The anatomy, its motion and each case's scar."""
    scars = [scar_values(patient.heart, tissue) for tissue in tissues]
    return _dataset(study, patient, {name: np.array([scar[name] for scar in scars]) for name in scars[0]}, {})


def assemble(
    study: Study,
    inputs: Inputs,
    outcomes: Iterable[list[Outcome]],
    findings: Findings | None,
    calibrated: Calibrated | None,
) -> xr.Dataset:
    """Each case has one outcome, and then one for each further member of the ensemble."""
    heart, notes = inputs.heart, list(inputs.notes)
    by_case: dict[str, dict[int, Any]] = defaultdict(dict)
    for index, (case, members) in enumerate(zip(study.cases, outcomes, strict=True)):
        found = case_values(heart, inputs.lead_fields[case.settings.electrodes, case.settings.torso], members[0])
        found |= compared(inputs, members) | (ensemble_values(heart, members) if len(members) > 1 else {})
        for name, value in found.items():
            by_case[name][index] = value
        notes += remarks(case.name, members[0])
    values = {name: stack(by_case[name], len(study.cases)) for name in by_case}
    values |= _differences(values, study.reference)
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
        "weights": motion.drawing.weights if motion else "{}",
        "anatomy": next(iter(patient.hashes)) if motion or heart.file.files else "synthetic reference heart",
        "notes": "\n".join(dict.fromkeys(patient.notes)),
    }
    return xr.Dataset({name: variable(name, value) for name, value in values.items()}, coordinates, attributes)


def _differences(values: dict[str, np.ndarray], reference: int) -> dict[str, np.ndarray]:
    names = ("activation_time", "repolarization_time", "qrs_duration", "qrs_area", "qt_interval")
    return {f"{name}_change": values[name] - values[name][reference] for name in names} | {
        "qrs_axis_change": angle_between(values["qrs_axis"], values["qrs_axis"][reference]),
        "ecg_correlation": correlations(values["ecg"], values["ecg"][reference]),
    }


def _sweep_coordinates(study: Study) -> dict[str, Any]:
    coordinates = {}
    for key in dict.fromkeys(key for case in study.cases for key in case.swept):
        values = [case.swept.get(key) for case in study.cases]
        numeric = all(isinstance(value, int | float | None) for value in values)
        column = np.array(values, float) if numeric else ["" if value is None else label(value) for value in values]
        coordinates[key] = ("case", column)
    return coordinates
