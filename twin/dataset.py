"""The result: its variables, and how they are filled."""

import json
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from importlib.metadata import version
from typing import Any

import numpy as np
import xarray as xr

from twin.anatomy.heart import Heart
from twin.anatomy.segments import SEGMENTS
from twin.anatomy.surfaces import Surface
from twin.ecg.leads import ELECTRODES, LEADS
from twin.ecg.measures import angle_between, correlations
from twin.inputs import Inputs
from twin.io.results import FORMAT_VERSION
from twin.scar.tissue import DENSITY, Class
from twin.scenario.study import Study, label
from twin.simulation import Outcome
from twin.variables import ECG_MEASURES, VARIABLES
from twin_solvers.arrays import Floats, Ints

_FLAGS: dict[str, type[IntEnum]] = {"surface": Surface, "face_surface": Surface, "tissue": Class}


def assemble(study: Study, inputs: Inputs, outcomes: Iterable[Outcome]) -> xr.Dataset:
    heart, notes = inputs.heart, list(inputs.notes)
    by_case = defaultdict(list)
    for case, outcome in zip(study.cases, outcomes, strict=True):
        electrodes = {"electrode_position": inputs.electrodes[case.settings.electrodes]}
        for name, value in (_case_values(heart, outcome) | electrodes).items():
            by_case[name].append(value)
        notes += [
            f"{case.name}: pacing.{index} captured nothing, because the wave got there first."
            for index, stimulus in enumerate(outcome.activation.pacing)
            if not stimulus.captured
        ]
    values = _anatomy_values(heart) | {name: _stack(by_case.pop(name)) for name in list(by_case)}
    values |= _differences(values, study.reference)
    coordinates: dict[str, Any] = {
        "case": [case.name for case in study.cases],
        "xyz": ["x", "y", "z"],
        "lead": list(LEADS),
        "electrode": list(ELECTRODES),
        "segment": list(SEGMENTS),
        "time": _times("time", np.arange(values["ecg"].shape[-1])),
        **_sweep_coordinates(study),
    }
    if not values["pacing_time"].size:
        values = {name: value for name, value in values.items() if "stimulus" not in VARIABLES[name].dimensions}
    if step := study.vm_step:
        coordinates["vm_time"] = _times("vm_time", step * np.arange(values["vm"].shape[-1]))
    else:
        del values["vm"]
    if inputs.recordings:
        clinical, times = _clinical_values(study, inputs)
        values |= clinical
        coordinates["clinical_time"] = _times("clinical_time", times)
    attributes = {
        "format_version": FORMAT_VERSION,
        "software": f"cardiac-twin {version('cardiac-twin')}",
        "scenario": json.dumps(study.resolved()),
        "input_hashes": json.dumps(inputs.hashes),
        "anatomy": heart.file.files[0].name if heart.file.files else "built-in synthetic heart",
        "reference_case": study.cases[study.reference].name,
        "notes": "\n".join(notes),
    }
    return xr.Dataset({name: _variable(name, value) for name, value in values.items()}, coordinates, attributes)


def _variable(name: str, values: np.ndarray) -> xr.Variable:
    dimensions, unit, meaning = VARIABLES[name]
    attributes: dict[str, Any] = {"long_name": meaning} | ({"units": unit} if unit else {})
    if flags := _FLAGS.get(name):
        meanings = " ".join(flag.name.lower() for flag in flags)
        attributes |= {"flag_values": np.array(list(flags), np.int8), "flag_meanings": meanings}
    return xr.Variable(dimensions.split(), values, attributes)


def _times(dimension: str, values: Any) -> xr.Variable:
    return xr.Variable(dimension, np.asarray(values, float), {"units": "ms"})


def _in_file_order(heart: Heart, values: np.ndarray, outside: float = np.nan) -> np.ndarray:
    """From our nodes to the mesh file's."""
    ordered = values.astype(np.float32 if np.isnan(outside) else np.int8)[heart.volume.node_of]
    ordered[heart.volume.node_of < 0] = outside
    return ordered


def _anatomy_values(heart: Heart) -> dict[str, np.ndarray]:
    at, volume = heart.coordinates, heart.volume
    fields = {
        "apicobasal": at.apicobasal,
        "transmural": at.transmural,
        "rotational": at.rotational,
        "transventricular": at.in_rv,
        "wall_depth": np.where(at.in_lv_wall, at.depth, np.nan),
    }
    return {name: _in_file_order(heart, values) for name, values in fields.items()} | {
        "points": heart.file.points.astype(float) * heart.scale,
        "tets": heart.file.tets[volume.file_cells[volume.file_order]].astype(np.int32),
        "faces": volume.file_nodes[heart.boundary.triangles].astype(np.int32),
        "face_surface": heart.boundary.labels,
        "face_cell": np.argsort(volume.file_order)[heart.boundary.cells].astype(np.int32),
        "surface": _in_file_order(heart, heart.boundary.node_labels(), Surface.NONE),
        "aha_segment": _in_file_order(heart, heart.node_segments, 0),
        "fibre": heart.fibres.fibre[volume.file_order].astype(np.float32),
        "sheet": heart.fibres.sheet[volume.file_order].astype(np.float32),
        "heart_axes": heart.frame.axes,
        "myocardial_mass": np.array(DENSITY * volume.volumes.sum()),
    }


def _case_values(heart: Heart, outcome: Outcome) -> dict[str, Any]:
    tissue, pacing = outcome.tissue, outcome.activation.pacing
    activated = np.isfinite(outcome.activation.times)
    times = np.where(activated, outcome.activation.times, np.nan)
    muscle = outcome.muscle * activated
    by_node = {
        "activation_time": times,
        "repolarization_time": outcome.repolarization,
        "apd": outcome.repolarization - times,
    }
    return (
        {name: _in_file_order(heart, values) for name, values in by_node.items()}
        | {f"segment_{name}": _segment_means(heart.node_segments, values, muscle) for name, values in by_node.items()}
        | {name: getattr(outcome.measures, name) for name in ("qrs_onset", *ECG_MEASURES)}
        | {
            "ecg": outcome.ecg.astype(np.float32),
            "vm": np.empty((0, 0), np.float32) if outcome.vm is None else _in_file_order(heart, outcome.vm),
            "total_activation_time": np.ptp(times[muscle > 0]),
            "tissue": tissue.classes[heart.volume.file_order],
            "scar_burden": tissue.burden(heart),
            "scar_mass": tissue.mass(heart, Class.CORE),
            "border_zone_mass": tissue.mass(heart, Class.BORDER_ZONE),
            "segment_scar": _segment_means(
                heart.cell_segments, 100 * (tissue.classes == Class.CORE), heart.volume.volumes
            ),
            "pacing_position": heart.volume.points[[stimulus.node for stimulus in pacing]],
            "pacing_time": np.array([stimulus.time for stimulus in pacing], float),
            "pacing_captured": np.array([stimulus.captured for stimulus in pacing], float),
        }
    )


def _segment_means(segments: Ints, values: np.ndarray, weights: Floats) -> Floats:
    sums, totals = (np.bincount(segments, x, len(SEGMENTS) + 1)[1:] for x in (np.nan_to_num(values) * weights, weights))
    return sums / np.where(totals > 0, totals, np.nan)


def _stack(values: list[Any]) -> np.ndarray:
    """Stack along a new first axis, padding the shorter with NaN."""
    shape = np.max([np.shape(value) for value in values], axis=0).astype(int)
    stacked = np.empty((len(values), *shape), np.asarray(values[0]).dtype)
    for index in reversed(range(len(values))):
        value = values.pop()  # frees each as it is copied
        if np.shape(value) != stacked.shape[1:]:
            stacked[index] = np.nan
        corner: Any = (index, *map(slice, np.shape(value)))
        stacked[corner] = value
    return stacked


def _differences(values: dict[str, np.ndarray], reference: int) -> dict[str, np.ndarray]:
    names = ("activation_time", "repolarization_time", "qrs_duration", "qt_interval")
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


def _clinical_values(study: Study, inputs: Inputs) -> tuple[dict[str, np.ndarray], Ints]:
    beats = inputs.recordings
    times = np.arange(min(beat.times[0] for beat in beats), max(beat.times[-1] for beat in beats) + 1)
    ecg = np.full((len(beats), len(LEADS), len(times)), np.nan, np.float32)
    for index, beat in enumerate(beats):
        ecg[index][:, beat.times - times[0]] = beat.ecg
    measures = {f"clinical_{name}": np.array([getattr(beat.measures, name) for beat in beats]) for name in ECG_MEASURES}
    shown = np.array([study.shows(recording) for recording in study.shared.clinical_ecg], np.int8)
    return measures | {"clinical_ecg": ecg, "clinical_case": shown}, times
