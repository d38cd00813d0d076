"""The search for the best LV pacing site and VV delay.

A beat from several sources is the earliest of their separate maps, so a site costs one eikonal solve for all delays.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import Surface
from twin.ecg.measures import measure
from twin.errors import TwinError, located
from twin.physiology import restitution, stimuli
from twin.physiology.activation import spread, steady_state
from twin.physiology.synchrony import synchrony
from twin.progress import Progress, counted, silent
from twin.scar.tissue import Class, Tissue
from twin.scenario.schema import Search, Stimulus
from twin.scenario.study import Case, Study
from twin.simulation import Conductor, Simulator, on_all_cores, recorded
from twin.studies.calibration.calibrated import Calibrated
from twin_solvers.arrays import Floats, Ints, finite_or_nan, spread_out

BY_DELAY = ("qrs_duration", "qrs_area", "total_activation_time", "lv_activation_sd")
_FREE_WALL = (1, 4, 5, 6, 7, 10, 11, 12)  # basal and mid segments
_HIGHEST = 0.92  # apicobasal coordinate; a lead is not stable on the rim
_LEADERS, _RIVALS = 6, 10  # sites that are tried again on each member: the best, and more from the better half
_VEIN_REACH = 15.0  # mm from the epicardium


@dataclass(frozen=True)
class Findings:
    nodes: Ints  # (site,)
    values: dict[str, Floats]  # (case, site) or (case, site, vv_delay); NaN where there is no capture or no search


def run_search(
    study: Study, keys: Search, simulator: Simulator, progress: Progress, calibrated: Calibrated | None = None
) -> Findings:
    nodes = _candidate_sites(simulator.heart, keys.sites, simulator.inputs.veins)
    found = {}
    for index, case in enumerate(study.cases):
        if case.is_among(keys.cases):
            with located(case.place):
                found[index] = _search_case(case, simulator.conductor(case.settings), keys, nodes, simulator, progress)
                if calibrated and len(calibrated.fits) > 1:
                    found[index] |= _stability(found[index], keys, nodes, calibrated, index, progress)
    values = {
        name: np.full((len(study.cases), *array.shape), np.nan) for name, array in next(iter(found.values())).items()
    }
    for index, arrays in found.items():
        for name, array in arrays.items():
            values[name][index] = array
    return Findings(nodes, values)


def _candidate_sites(heart: Heart, count: int, veins: Floats | None) -> Ints:
    """Up to `count` epicardial nodes."""
    points, epicardium = heart.volume.points, heart.node_surfaces == Surface.EPICARDIUM
    if veins is None:
        nodes = np.flatnonzero(
            epicardium & np.isin(heart.node_segments, _FREE_WALL) & (heart.coordinates.apicobasal < _HIGHEST)
        )
    else:
        nodes = np.flatnonzero(epicardium & (heart.node_segments > 0))
        gaps, nearest = KDTree(points[nodes]).query(veins[np.isfinite(veins).all(axis=1)])
        nodes = np.unique(nodes[nearest[gaps <= _VEIN_REACH]])
    if not len(nodes):
        raise TwinError(f"search.veins: no point is within {_VEIN_REACH:g} mm of the LV. Check their frame and unit.")
    return nodes[spread_out(points[nodes], count, int(heart.coordinates.apicobasal[nodes].argmax()))]


def _search_case(
    case: Case, conductor: Conductor, keys: Search, nodes: Ints, simulator: Simulator, progress: Progress
) -> dict[str, Floats]:
    settings, heart, recovery = case.settings, simulator.heart, case.settings.repolarization.restitution
    pathways, size = simulator.pathways(settings), len(heart.volume.points)
    resting, interval, solver = steady_state(
        pathways, simulator.resting_apd(settings), settings.rhythm.heart_rate, recovery
    )
    apd = restitution.apd_after(interval, resting, recovery)[:size]
    with located("search.rv_site"):
        from_rv = spread(solver, [stimuli.electrode_at(pathways, keys.rv_site, Stimulus(site=keys.rv_site))])[:size]
    own = stimuli.intrinsic(pathways, settings.conduction)
    unpaced = spread(solver, own)[:size] if own else np.full(size, np.inf)
    fusing = unpaced - stimuli.av_offset(settings.rhythm)  # counted from the first stimulus

    def pace(node: int) -> Floats:
        """(vv_delay, measure)"""
        rows = np.full((len(keys.vv_delays), len(BY_DELAY)), np.nan)
        from_lv = solver.solve(node)[:size] if pathways.in_muscle[node] else np.full(size, np.inf)
        if np.isfinite(from_lv).mean() < 0.5 * np.isfinite(from_rv).mean():  # in scar, or on an island in it
            return rows
        for row, delay in zip(rows, keys.vv_delays, strict=True):
            times = np.minimum.reduce(
                [from_rv + stimuli.vv_lag(delay, True), from_lv + stimuli.vv_lag(delay, False), fusing]
            )
            beat = conductor.beat(times - times.min(), apd, settings.solver)
            found = measure(recorded(conductor.voltages(beat), settings))
            measures = synchrony(heart, times, conductor.muscle)
            row[:] = [measures[name] if name in measures else getattr(found, name) for name in BY_DELAY]
        return rows

    table = np.array(list(counted(on_all_cores(pace, nodes), f"Searching {case.name}", len(nodes), progress)))
    values = dict(zip(BY_DELAY, np.moveaxis(table, 2, 0), strict=True))
    scores = np.nan_to_num(values[keys.rank_by], nan=np.inf)
    captures = np.isfinite(scores.min(axis=1))
    return values | {
        "rank": np.where(captures, 1 + scores.min(axis=1).argsort().argsort(), np.nan),
        "best_vv_delay": np.where(captures, np.array(keys.vv_delays)[scores.argmin(axis=1)], np.nan),
        "q_lv": finite_or_nan(unpaced[nodes] - min(unpaced.min(), 1e9)),
        "rv_to_lv": finite_or_nan(from_rv[nodes]),
        "scar_distance": finite_or_nan(_scar_distances(heart, simulator.tissue(settings.scar))[nodes]),
    }


def _stability(
    best: dict[str, Floats], keys: Search, nodes: Ints, calibrated: Calibrated, case: int, progress: Progress
) -> dict[str, Floats]:
    """How the leading sites fare on each member of the ensemble, each at its best delay there."""
    order, count = np.argsort(best["rank"])[: np.isfinite(best["rank"]).sum()], len(calibrated.fits)
    shares, losses = np.full(len(nodes), np.nan), np.full(count, np.nan)
    if len(order):
        sites, others = order[:_LEADERS], order[_LEADERS : max(len(order) // 2, _LEADERS + _RIVALS)]
        if len(others):
            points = calibrated.simulator.heart.volume.points[nodes[others]]
            sites = np.append(sites, others[spread_out(points, _RIVALS, 0)])
        tables = [best[keys.rank_by][sites]]
        for member in counted(range(1, count), "Searching on the ensemble", count - 1, progress):
            again = _search_case(*calibrated.member(case, member), keys, nodes[sites], calibrated.simulator, silent)
            tables.append(again[keys.rank_by])
        scores = np.nan_to_num(tables, nan=np.inf).min(axis=2)  # (member, site)
        shares[sites] = np.bincount(scores.argmin(axis=1), minlength=len(sites)) / count
        losses = scores[:, 0] - scores.min(axis=1)
    return {"win_share": shares, "member_loss": losses}


def _scar_distances(heart: Heart, tissue: Tissue) -> Floats:
    core = np.unique(heart.volume.tets[tissue.classes == Class.CORE])
    return heart.ruler.solve(core) if len(core) else np.full(len(heart.volume.points), np.inf)
