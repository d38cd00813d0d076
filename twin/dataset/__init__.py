"""The result: its variables, and how they are filled."""

import json
from collections import defaultdict
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from twin.anatomy.heart import Heart as Heart
from twin.anatomy.segments import SEGMENTS
from twin.anatomy.surfaces import Surface as Surface
from twin.dataset.anatomy import anatomy_values
from twin.dataset.cases import case_values, remarks
from twin.dataset.clinical import compared, recorded_values, verdicts
from twin.dataset.ensemble import ensemble_values, findings_of, fitted_values
from twin.dataset.layout import stack, time_axis, variable
from twin.ecg.leads import ELECTRODES, LEADS
from twin.ecg.measures import angle_between, correlations
from twin.inputs import Inputs
from twin.io.results import FORMAT_VERSION
from twin.physiology.activation import Activation as Activation
from twin.physiology.synchrony import synchrony as synchrony
from twin.scar.tissue import DENSITY as DENSITY
from twin.scar.tissue import Class as Class
from twin.scenario.study import Study, label
from twin.simulation import Outcome
from twin.studies.calibration.calibrated import Calibrated
from twin.studies.search import Findings
from twin.variables import ECG_MEASURES as ECG_MEASURES
from twin.variables import VARIABLES as VARIABLES
from twin_solvers.arrays import Floats as Floats
from twin_solvers.arrays import Ints as Ints
from twin_solvers.arrays import finite_or_nan as finite_or_nan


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
    values = anatomy_values(heart) | {name: stack(by_case[name], len(study.cases)) for name in by_case}
    values |= _differences(values, study.reference)
    coordinates: dict[str, Any] = {
        "case": [case.name for case in study.cases],
        "xyz": ["x", "y", "z"],
        "lead": list(LEADS),
        "electrode": list(ELECTRODES),
        "segment": list(SEGMENTS),
        "time": time_axis("time", np.arange(values["ecg"].shape[-1])),
        **_sweep_coordinates(study),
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
    attributes = {
        "format_version": FORMAT_VERSION,
        "software": f"cardiac-twin {version('cardiac-twin')}",
        "scenario": json.dumps((calibrated.given if calibrated else study).resolved()),
        "input_hashes": json.dumps(inputs.hashes),
        "anatomy": heart.file.files[0].name if heart.file.files else "synthetic reference heart",
        "reference_case": study.cases[study.reference].name,
        "notes": "\n".join(notes),
    } | ({"calibrated_scenario": calibrated.scenario()} if calibrated else {})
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
