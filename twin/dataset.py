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
from twin.physiology.activation import Activation
from twin.physiology.synchrony import synchrony
from twin.scar.tissue import DENSITY, Class
from twin.scenario.study import Study, label
from twin.simulation import Outcome
from twin.studies.search import Findings
from twin.variables import ECG_MEASURES, VARIABLES
from twin_solvers.arrays import Floats, Ints, finite_or_nan

_LATE_POTENTIALS = 40  # ms
_FLAGS: dict[str, type[IntEnum]] = {"surface": Surface, "face_surface": Surface, "tissue": Class}


def assemble(study: Study, inputs: Inputs, outcomes: Iterable[Outcome], findings: Findings | None) -> xr.Dataset:
    heart, notes = inputs.heart, list(inputs.notes)
    by_case: dict[str, dict[int, Any]] = defaultdict(dict)
    for index, (case, outcome) in enumerate(zip(study.cases, outcomes, strict=True)):
        for name, value in _case_values(heart, outcome).items():
            by_case[name][index] = value
        notes += _remarks(case.name, outcome)
    values = _anatomy_values(heart) | {name: _stack(by_case[name], len(study.cases)) for name in by_case}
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
    if step := study.vm_step:
        coordinates["vm_time"] = _times("vm_time", step * np.arange(values["vm"].shape[-1]))
    if findings and study.shared.search:
        values |= {f"search_{name}": array for name, array in findings.values.items()}
        values["site_node"] = heart.volume.file_nodes[findings.nodes]
        coordinates["vv_delay"] = _times("vv_delay", study.shared.search.vv_delays)
    if inputs.recordings:
        clinical, times = _clinical_values(study, inputs)
        values |= clinical
        coordinates["clinical_time"] = _times("clinical_time", times)
    attributes = {
        "format_version": FORMAT_VERSION,
        "software": f"cardiac-twin {version('cardiac-twin')}",
        "scenario": json.dumps(study.resolved()),
        "input_hashes": json.dumps(inputs.hashes),
        "anatomy": heart.file.files[0].name if heart.file.files else "synthetic reference heart",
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
        "points": heart.file.points,
        "tets": heart.file.tets[volume.file_cells[volume.file_order]].astype(np.int32),
        "faces": volume.file_nodes[heart.boundary.triangles].astype(np.int32),
        "face_surface": heart.boundary.labels,
        "face_cell": np.argsort(volume.file_order)[heart.boundary.cells].astype(np.int32),
        "surface": _in_file_order(heart, heart.node_surfaces, Surface.NONE),
        "aha_segment": _in_file_order(heart, heart.node_segments, 0),
        "fibre": heart.fibres.fibre[volume.file_order].astype(np.float32),
        "sheet": heart.fibres.sheet[volume.file_order].astype(np.float32),
        "heart_axes": heart.frame.axes,
        "myocardial_mass": np.array(DENSITY * volume.volumes.sum()),
    }


def _case_values(heart: Heart, outcome: Outcome) -> dict[str, Any]:
    """Maps and measures are the last beat's."""
    tissue, last, tree, body = outcome.tissue, outcome.beats[-1], outcome.tree, outcome.body
    times, muscle = finite_or_nan(last.times), outcome.muscle * np.isfinite(last.times)
    by_node = {
        "activation_time": times,
        "repolarization_time": outcome.repolarization,
        "apd": outcome.repolarization - times,
    }
    scarred = 100 * (tissue.classes == Class.CORE)
    return (
        {name: _in_file_order(heart, values) for name, values in by_node.items()}
        | {f"segment_{name}": _segment_means(heart.node_segments, values, muscle) for name, values in by_node.items()}
        | {name: getattr(outcome.measures[-1], name) for name in ECG_MEASURES}
        | synchrony(heart, last.times, outcome.muscle)
        | (_train_values(heart, outcome) if len(outcome.beats) > 1 else {})
        | {
            "qrs_onset": last.start + outcome.measures[-1].qrs_onset,
            "ecg": outcome.ecg.astype(np.float32),
            "tissue": tissue.classes[heart.volume.file_order],
            "scar_burden": tissue.burden(heart),
            "scar_mass": tissue.mass(heart, Class.CORE),
            "border_zone_mass": tissue.mass(heart, Class.BORDER_ZONE),
            "segment_scar": _segment_means(heart.cell_segments, scarred, heart.volume.volumes),
            "electrode_position": body.electrodes,
            "torso_outline": body.outline.astype(np.float32),
            "purkinje_position": tree.points.astype(np.float32),
            "purkinje_parent": tree.layout.parents.astype(np.float32),
            "purkinje_time": finite_or_nan(last.tree_times).astype(np.float32),
        }
        | ({"vm": _in_file_order(heart, outcome.vm)} if outcome.vm is not None else {})
        | (_pacing_values(heart, last) if last.pacing else {})
    )


def _pacing_values(heart: Heart, beat: Activation) -> dict[str, np.ndarray]:
    return {
        "pacing_position": heart.volume.points[[stimulus.node for stimulus in beat.pacing]],
        "pacing_time": np.array([stimulus.time for stimulus in beat.pacing], float),
        "pacing_captured": np.array([stimulus.captured for stimulus in beat.pacing], float),
    }


def _train_values(heart: Heart, outcome: Outcome) -> dict[str, np.ndarray]:
    beats = outcome.beats
    return {
        "beat_time": np.array([beat.start for beat in beats]),
        "beat_captured": np.array([beat.captured for beat in beats], float),
        "beat_activation_time": np.array([_in_file_order(heart, finite_or_nan(beat.times)) for beat in beats]),
        "beat_apd": np.array(
            [np.median(beat.apd[np.isfinite(beat.times)]) if beat.captured else np.nan for beat in beats]
        ),
        "beat_qrs_duration": np.array([measures.qrs_duration for measures in outcome.measures]),
    }


def _remarks(case: str, outcome: Outcome) -> list[str]:
    beats, last, measures = outcome.beats, outcome.beats[-1], outcome.measures[-1]
    remarks = [
        f"beat {i} did not capture: the tissue was refractory." for i, beat in enumerate(beats) if not beat.captured
    ]
    if last.captured:
        remarks += [
            f"{stimulus.name} captured nothing, because the tissue was already excited. Pace it earlier, with `at` or "
            "rhythm.av_delay."
            for stimulus in last.pacing
            if not stimulus.captured
        ]
        late = last.times[np.isfinite(last.times) & (outcome.muscle > 0)].max(initial=0) - measures.qrs_offset
        if late > _LATE_POTENTIALS:
            remarks.append(f"activation goes on {late:.0f} ms after the measured QRS, which also makes QT unreliable.")
    return [f"{case}: {remark}" for remark in remarks]


def _segment_means(segments: Ints, values: np.ndarray, weights: Floats) -> Floats:
    sums, totals = (np.bincount(segments, x, len(SEGMENTS) + 1)[1:] for x in (np.nan_to_num(values) * weights, weights))
    return sums / np.where(totals > 0, totals, np.nan)


def _stack(by_case: dict[int, Any], cases: int) -> np.ndarray:
    """Stack along a new first axis. Whatever a case lacks is NaN."""
    shape = np.max([np.shape(value) for value in by_case.values()], axis=0).astype(int)
    stacked = np.empty((cases, *shape), np.asarray(next(iter(by_case.values()))).dtype)
    for index in range(cases):
        value = by_case.pop(index, None)  # frees each as it is copied
        if value is None or np.shape(value) != stacked.shape[1:]:
            stacked[index] = np.nan
        if value is not None:
            corner: Any = (index, *map(slice, np.shape(value)))
            stacked[corner] = value
    return stacked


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


def _clinical_values(study: Study, inputs: Inputs) -> tuple[dict[str, np.ndarray], Ints]:
    beats = inputs.recordings
    times = np.arange(min(beat.times[0] for beat in beats), max(beat.times[-1] for beat in beats) + 1)
    ecg = np.full((len(beats), len(LEADS), len(times)), np.nan, np.float32)
    for index, beat in enumerate(beats):
        ecg[index][:, beat.times - times[0]] = beat.ecg
    measures = {f"clinical_{name}": np.array([getattr(beat.measures, name) for beat in beats]) for name in ECG_MEASURES}
    shown = np.array([study.shows(recording) for recording in study.shared.clinical_ecg], np.int8)
    return measures | {
        "clinical_heart_rate": np.array([beat.heart_rate for beat in beats]),
        "clinical_ecg": ecg,
        "clinical_case": shown,
    }, times
