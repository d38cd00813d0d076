"""The report's section that sets the cases' scars side by side, with what each does to the beat."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from twin.anatomy.segments import SEGMENTS
from twin.anatomy.surfaces import Surface
from twin.report import bullseye, paper, scar_images, views
from twin.report.views import Scale, View
from twin.scar.back_projection import cut_by_plane
from twin.scar.maps import Class, ScarMap
from twin.variables import heading, scar_differences
from twin.variables.scar import UNVALIDATED
from twin_solvers.arrays import Floats, reject, unit
from twin_solvers.cells import LONGEST_APD, REST_MV, SHORTEST_APD, SPAN_MV, MitchellSchaeffer, action_potentials

if TYPE_CHECKING:
    from twin.anatomy.scans import Motion

MOST_COLUMNS = 6
_PERCENT, _PROBABILITY = Scale("Reds", 0, 100), Scale("Purples", 0, 1)
_VM = Scale("RdYlBu_r", REST_MV, REST_MV + SPAN_MV)
_REFERENCE, _UNSCARRED, _OTHERS = "#1673e0", "#59616b", ("#e8341c", "#f59a00", "#00a98f", "#c052d6", "#8c5a2b")
_ISOCHRONES = (5, 10, 20, 50, 100, 1000)  # ms; the shortest that leaves at most 16 bands
_MEASURES = {"scar_burden": ("Burden", 0), "scar_mass": ("Core", 0), "border_zone_mass": ("Border zone", 0)}
_BEAT_DIFFERENCES = {"qrs_duration_change": ("Δ QRS", 0), "qrs_axis_change": ("Δ axis", 0)}


@dataclass(frozen=True)
class Row:
    title: str
    about: str
    kind: str  # outside, section, unrolled or bullseye
    scale: Scale
    cells: list[Any]  # by case: a data address or a bull's-eye's sectors; None where there is nothing to draw


def scar_panel(result: xr.Dataset, motion: "Motion | None", maps: Iterable[ScarMap]) -> dict[str, Any] | None:
    """None if no case looks for scar. Cases with the same scar keys are shown once."""
    if "scar_transmurality" not in result:
        return None
    settings, reference = json.loads(result.attrs["scenario"])["cases"], result.attrs["reference_case"]
    besides = _distinct(result, settings)
    others = [name for name in besides if name != reference]
    kept = {reference, *(others[index] for index in views.spread(len(others), MOST_COLUMNS - 1))}
    data = result.sel(case=[name for name in besides if name in kept])
    names = data.case.values.tolist()
    at, compares = names.index(reference), len(names) > 1
    seen, outlines = _views(data, at)
    beats = compares and "ecg" in data
    slices = next((found.slices for found in maps if found.slices), ())
    return {
        "names": names,
        "reference": at,
        "besides": besides,
        "table": _table(result, list(besides), compares),
        "scarred": (data.scar_mass.values > 0).tolist(),
        "inert": [not settings[name]["scar"]["core_speed"] for name in names],
        "predicted": bool((result.scar_source == "predicted").any()),
        "caveat": UNVALIDATED * (UNVALIDATED in result.attrs["notes"]),
        "colours": _colours(data, at),
        "overlaid": _overlaid(data, at),
        "segments": "".join(bullseye.shape(segment)[0] for segment in SEGMENTS),
        "outlines": outlines,
        "scar": list(_scar_rows(data, seen)),
        "activation": list(_activation_rows(data, at, seen)) if beats else [],
        "vm": list(_vm_rows(data, at, seen, [settings[name]["solver"]["cell"] for name in names])) if beats else [],
        "sheet": _ecg_sheet(data, at) if beats else None,
        "ecg_differences": data.ecg_rms_difference.values if beats else None,
        "lge": scar_images.on_lge(data, slices) if slices else [],
        "cine": scar_images.on_cine(data, motion.drawing) if motion and motion.drawing.images else [],
        "scan": "Echo" if "lv_mesh" in data else "Cine",
        "pixels": (views.PIXELS, scar_images.PIXELS),
    }


def rebuilt_vm(case: xr.Dataset, times: Floats, cell: dict[str, float]) -> Floats:
    """(node, time) mV in the last beat: the model's action potential, between each node's two times.

    Through the QRS this is the solver's own Vm. Later the solver smooths it, which its repolarisation times keep.
    """
    onsets = np.nan_to_num(case.activation_time.values.astype(float), nan=np.inf)
    apd = np.nan_to_num(case.apd.values.astype(float)).clip(SHORTEST_APD, LONGEST_APD - 1)
    v = action_potentials(MitchellSchaeffer(float(cell["tau_in"]), float(cell["tau_out"]))).sample(onsets, apd, times)
    return np.where(np.isfinite(onsets)[:, None], REST_MV + SPAN_MV * v, np.nan)


def _distinct(result: xr.Dataset, settings: dict[str, Any]) -> dict[str, list[str]]:
    """For each scar, the case that is otherwise most like the reference, with the keys in which it is not."""
    reference = result.attrs["reference_case"]
    for keys in settings.values():
        keys["solver"].pop("vm_step", None)
    own = settings[reference]
    best: dict[str, tuple[str, list[str]]] = {}
    for name, source in sorted(
        zip(settings, result.scar_source.values, strict=True), key=lambda pair: pair[0] != reference
    ):
        keys = settings[name]
        unlike = [key for key in keys | own if key != "scar" and keys.get(key) != own.get(key)]
        scar = json.dumps(keys["scar"]) if source != "none" else ""
        if scar not in best or len(unlike) < len(best[scar][1]):
            best[scar] = name, unlike
    chosen = dict(best.values())
    return {name: chosen[name] for name in settings if name in chosen}


def _colours(data: xr.Dataset, reference: int) -> list[str]:
    """They show on paper and on MR images. The last case takes red."""
    spare, sources = iter(_OTHERS), data.scar_source.values
    fixed = {index: _UNSCARRED for index, source in enumerate(sources) if source == "none"} | {reference: _REFERENCE}
    return [fixed.get(index) or next(spare) for index in reversed(range(len(sources)))][::-1]


def _overlaid(data: xr.Dataset, reference: int) -> list[bool]:
    """More than two outlines hide the image, so it starts with the reference's scar and the last other one."""
    scarred = np.flatnonzero(data.scar_mass.values > 0)
    return np.isin(np.arange(data.sizes["case"]), [reference, *scarred[scarred != reference][-1:]]).tolist()


def _table(result: xr.Dataset, names: list[str], compares: bool) -> dict[str, Any]:
    of_beats = _BEAT_DIFFERENCES if "ecg" in result else {}
    shown = _MEASURES | (scar_differences(result) | of_beats if compares else {})
    data = result[["scar_source", *shown]].sel(case=names)
    columns = [(heading(name, title), digits, data[name].values) for name, (title, digits) in shown.items()]
    return {"own": 1 + len(_MEASURES), "sources": data.scar_source.values, "columns": columns}


def _views(data: xr.Dataset, reference: int) -> tuple[dict[str, View], dict[str, list[str]]]:
    """By kind, the view and each case's outline. They face the reference's scar, or else the largest, and cut it."""
    points, axes, depths = data.points.values, data.heart_axes.values, np.nan_to_num(data.scar_transmurality.values)
    shown = depths[reference if depths[reference].any() else int(np.argmax(data.scar_mass.values))]
    in_lv, (_, inferior, basal) = data.aha_segment.values > 0, axes
    focus = np.average(points, axis=0, weights=shown if shown.any() else in_lv)
    in_sight = shown * (data.surface.values == Surface.EPICARDIUM)
    outward = unit(reject(in_sight @ (points - points[in_lv].mean(axis=0)), basal) - 1e-3 * inferior)
    surface = points[data.surface.values > 0]
    # From a little below, since so many scars reach the apex.
    front = views.window(focus, unit(0.3 * basal - outward), -basal, surface, 3)
    heights = np.abs((surface - focus) @ basal)
    across = views.window(focus, basal, inferior, surface[heights <= np.percentile(heights, 5)], 4)
    cut = cut_by_plane(points, data.tets.values, across, (views.PIXELS, views.PIXELS))
    seen = {"outside": views.outside(data, front), "unrolled": views.unrolled(data)}
    outlines = {kind: [view.outline(depths[reference] > 0)] for kind, view in seen.items()}
    outlines["section"] = [views.smooth_outline(cut.tissue(classes) == Class.CORE) for classes in data.tissue.values]
    return seen | {"section": views.section(data, cut)}, outlines


def _drawn(title: str, about: str, kind: str, scale: Scale, values: Floats, seen: dict[str, View]) -> Row:
    """`values` are (case, node), or (case, segment) for a bull's-eye."""

    def cell(own: Floats) -> Any:
        if np.isnan(own).all():
            return None
        if kind == "bullseye":
            return bullseye.sectors(own, scale.low, scale.high, scale.colours)
        return seen[kind].picture(own, scale)

    return Row(title, about, kind, scale, list(map(cell, values)))


def _scar_rows(data: xr.Dataset, seen: dict[str, View]) -> Iterator[Row]:
    depths = 100 * data.scar_transmurality.values
    yield _drawn("Transmurality (%)", "Of the wall beneath", "outside", _PERCENT, np.nan_to_num(depths), seen)
    yield _drawn("Transmurality (%)", "The LV, unrolled", "unrolled", _PERCENT, depths, seen)
    if "scar_probability" in data and data.scar_probability.notnull().any():
        yield _drawn(
            "Probability of scar", "As predicted", "unrolled", _PROBABILITY, data.scar_probability.values, seen
        )
    burdens, means = data.segment_scar_burden.values, 100 * data.segment_transmurality.values
    yield _drawn("Burden (%)", "Of each segment's endocardium", "bullseye", _PERCENT, burdens, seen)
    yield _drawn("Transmurality (%)", "Mean over each segment", "bullseye", _PERCENT, means, seen)


def _activation_rows(data: xr.Dataset, reference: int, seen: dict[str, View]) -> Iterator[Row]:
    times, changes = data.activation_time.values, data.activation_time_change.values.copy()
    changes[reference] = np.nan
    latest = max(float(np.nanpercentile(np.nan_to_num(times), 99.8)), 1)
    band = next(step for step in _ISOCHRONES if latest <= 16 * step)
    bands, reach = (
        max(int(np.ceil(latest / band)), 2),
        10 * np.ceil(np.percentile(np.nan_to_num(abs(changes)), 99.5) / 10),
    )
    scale, either_way = Scale("Turbo_r", 0, band * bands, bands), Scale("RdBu_r", -max(reach, 10), max(reach, 10), 63)
    yield _drawn("Activation (ms)", f"Isochrones {band} ms apart", "outside", scale, times, seen)
    yield _drawn("Activation (ms)", "Short axis through the scar", "section", scale, times, seen)
    yield _drawn("Δ activation (ms)", "Red is later than the reference", "outside", either_way, changes, seen)


def _vm_rows(data: xr.Dataset, reference: int, seen: dict[str, View], cells: list[dict[str, float]]) -> Iterator[Row]:
    """Early, midway and late in the activation of the reference's surface, and midway through its repolarisation."""
    own = data[["activation_time", "repolarization_time"]].isel(case=reference, node=seen["outside"].nodes[0])
    if own.activation_time.isnull().all():
        return
    moments = [*np.nanpercentile(own.activation_time, [15, 60, 95]), np.nanmedian(own.repolarization_time) - 15]
    times = np.unique(5 * np.round(np.array(moments, float) / 5))
    vm = np.array([rebuilt_vm(data.isel(case=index), times, cell).T for index, cell in enumerate(cells)])
    for kind in ("outside", "section"):
        for time, values in zip(times, vm.swapaxes(0, 1), strict=True):
            stage = "Repolarising" if time == times[-1] else "Depolarising"
            yield _drawn(f"Vm (mV) at {time:.0f} ms", stage, kind, _VM, values, seen)


def _ecg_sheet(data: xr.Dataset, reference: int) -> paper.Sheet:
    """The last beats at 50 mm/s, which parts the traces. The reference's lies lowest, since it is drawn widest."""
    traces = []
    for index in sorted(range(data.sizes["case"]), key=lambda index: index != reference):
        start = np.nan_to_num(data.beat_time.values[index]).max() if "beat_time" in data else 0
        kind, times, ecg = f"case-{index}", 2 * (data.time.values - round(start)), data.ecg.values[index]
        traces.append(paper.Trace(kind, times, ecg) if start else paper.from_rest(kind, times, ecg))
    return paper.lay_out(traces)
