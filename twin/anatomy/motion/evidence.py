"""What the contours ask of the surface. Each slice's shift is one more vertex, after the template's."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy.motion.atlas import UP, atlas
from twin.anatomy.motion.periodic import Rows
from twin.anatomy.motion.stack import LV_VALVES, RV_BORDERS, Stack, cells_of, in_short_axis, survey
from twin.io.contours import Border, Contours
from twin_solvers.arrays import Floats, Ints, Mask, dot, unit

_CONTOUR_ERROR = 1.5  # mm, of the stretch of contour next to one vertex
_LANDMARK_ERROR = 1.0
_OVERRULED = 0.03  # the weight left to the stack where a long-axis view shows the same end
_VALVES_MEET = 13.0  # mm between their hinges, at most
# A fourth coordinate, in mm, keeps points to their own wall. Walls that contours confuse lie close along it.
_WALLS = {
    Border.LV_ENDOCARDIUM: 0.0,
    Border.LV_EPICARDIUM: 1000.0,
    Border.RV_EPICARDIUM: 1006.0,
    Border.RV_SEPTUM: 2000.0,
    Border.RV_ENDOCARDIUM: 2010.0,
    Border.RV_INSERTION: 3000.0,
}
_RV_VALVES = (Border.TRICUSPID_VALVE, Border.PULMONARY_VALVE)


@dataclass(frozen=True)
class Evidence:
    contours: Contours  # in the heart's frame
    stack: Stack
    matched: Ints  # (match,) the points that are matched to walls, some of them twice
    wall: Floats  # (match,) their fourth coordinates


@dataclass(frozen=True)
class Matches:
    """For each vertex that a slice's points are nearest to in a frame, their mean."""

    frame: Ints
    slice: Ints
    vertex: Ints
    offsets: Floats  # (match, 3) from the points to the vertex
    normals: Floats  # (match, 3)

    @property
    def misses(self) -> Floats:
        return dot(self.offsets, self.normals)


def gather(contours: Contours, dropped: Mask) -> Evidence:
    """Given RV insertions are not used: the RV's horns are taken from its own contour, which they must agree with."""
    on_wall, stack = np.flatnonzero(contours.border <= Border.RV_EPICARDIUM), survey(contours, dropped)
    horns = _horns(contours, stack)
    border = np.concatenate([contours.border[on_wall], np.full(len(horns), Border.RV_INSERTION)])
    wall = np.array([_WALLS.get(kind, np.nan) for kind in Border])[border - 1]
    return Evidence(contours, stack, np.concatenate([on_wall, horns]), wall)


def _horns(contours: Contours, stack: Stack) -> Ints:
    """The points of each short-axis RV contour that reach furthest round the LV, one each way."""
    rv = np.flatnonzero(np.isin(contours.border, RV_BORDERS) & in_short_axis(contours)[contours.slice])
    x, y = (contours.points[rv, :2] - stack.cavity.centres[contours.frame[rv], contours.slice[rv]]).T
    rv, angles = rv[np.isfinite(x)], np.arctan2(y, -x)[np.isfinite(x)]
    rv = rv[np.lexsort((angles, cells_of(contours)[rv]))]
    _, first, counts = np.unique(cells_of(contours)[rv], return_index=True, return_counts=True)
    return rv[np.concatenate([first, first + counts - 1])]


@cache
def _targets() -> tuple[Ints, Floats]:
    """The vertices that points may be matched to, and their fourth coordinates."""
    parts = atlas()
    across_horn = np.interp(parts.from_horn[parts.rv], (-2, 2), [_WALLS[border] for border in RV_BORDERS])
    walls: list[tuple[Ints, Floats | float]] = [
        (parts.lv, _WALLS[Border.LV_ENDOCARDIUM]),
        (parts.lv_epicardium, _WALLS[Border.LV_EPICARDIUM]),
        (parts.septum, _WALLS[Border.LV_EPICARDIUM] - 2),  # where a slice shows no RV
        (parts.rv_epicardium, _WALLS[Border.RV_EPICARDIUM]),
        (parts.rv, across_horn),
        (np.flatnonzero(parts.from_horn == 0), _WALLS[Border.RV_INSERTION]),
    ]
    return np.concatenate([v for v, _ in walls]), np.concatenate([np.broadcast_to(w, len(v)) for v, w in walls])


def match(given: Evidence, points: Floats, normals: Floats) -> Matches:
    """`points` is (frame, vertex and slice, 3)."""
    count, (targets, walls) = len(atlas().points), _targets()
    frames, slices = given.contours.frame[given.matched], given.contours.slice[given.matched].astype(int)
    shifted = given.contours.points[given.matched] + points[frames, count + slices]
    vertex = np.empty(len(shifted), int)
    for frame, surface in enumerate(points):
        here = frames == frame
        tree = KDTree(np.column_stack([surface[targets], walls]), balanced_tree=False, compact_nodes=False)
        vertex[here] = targets[tree.query(np.column_stack([shifted[here], given.wall[here]]))[1]]
    shape = len(points), points.shape[1] - count, count
    keys, group, sizes = np.unique(
        np.ravel_multi_index((frames, slices, vertex), shape), return_inverse=True, return_counts=True
    )
    frames, slices, vertex = np.unravel_index(keys, shape)
    means = np.column_stack([np.bincount(group, values) for values in shifted.T]) / sizes[:, None]
    return Matches(frames, slices, vertex, points[frames, vertex] - means, normals[frames, vertex])


def _trust(misses: Floats, tolerance: float) -> Floats:
    """The square root of Cauchy's weight."""
    return 1 / np.sqrt(1 + (misses / tolerance) ** 2)


def _toward(found: Matches, chosen: Mask | slice, directions: Floats, weights: Floats) -> Rows:
    directions = np.broadcast_to(directions, found.offsets.shape)[chosen]
    vertices = np.column_stack([found.vertex, len(atlas().points) + found.slice])[chosen]
    slopes = np.stack([directions, -directions], axis=1)
    return Rows(found.frame[chosen], vertices, slopes, dot(found.offsets[chosen], directions), weights[chosen])


def wall_rows(found: Matches, tolerance: float) -> list[Rows]:
    """Walls pass through their contours, and reach up to those that lie above the base."""
    trust = _trust(np.hypot(found.misses, np.maximum(np.linalg.norm(found.offsets, axis=1) - 3, 0)), tolerance)
    above = np.isin(found.vertex, atlas().rim) & (found.offsets[:, 2] < 0)
    weights = trust / _CONTOUR_ERROR
    return [_toward(found, slice(None), found.normals, weights), _toward(found, above, UP, weights / 2)]


def landmark_rows(contours: Contours, points: Floats, normals: Floats, tolerance: float) -> list[Rows]:
    """Each rim passes through the hinges of its valves, and the apex point sets the height of the epicardium's tip."""
    parts, rows = atlas(), []
    tip = parts.lv_epicardium[np.argsort(parts.points[parts.lv_epicardium, 2])[:40]]
    for borders, among in ((LV_VALVES, parts.lv_rim), (_RV_VALVES, parts.rv_rim), ((Border.APEX,), tip)):
        chosen = np.flatnonzero(np.isin(contours.border, borders))
        frames, slices = contours.frame[chosen], contours.slice[chosen]
        shifted = contours.points[chosen] + points[frames, len(parts.points) + slices]
        offsets = points[frames[:, None], among] - shifted[:, None]
        closest = np.linalg.norm(offsets[..., :2], axis=2).argmin(axis=1)
        vertex, offsets = among[closest], offsets[np.arange(len(frames)), closest]
        found = Matches(frames, slices, vertex, offsets, unit(normals[frames, vertex] * (1, 1, 0)))
        weights = _trust(np.linalg.norm(offsets, axis=1), 4 * tolerance) / _LANDMARK_ERROR
        rows.append(_toward(found, slice(None), UP, weights))
        if among is not tip:
            rows.append(_toward(found, ~_between_valves(contours, chosen), found.normals, weights))
    return rows


def _between_valves(contours: Contours, chosen: Ints) -> Mask:
    """Where two valves meet there is no muscle, so the hinge lies inside the rim."""
    cells = cells_of(contours)[chosen]
    places = np.column_stack([contours.points[chosen], 2 * _VALVES_MEET * cells])
    pairs = KDTree(places).query_pairs(_VALVES_MEET, output_type="ndarray")
    kinds = contours.border[chosen][pairs]
    return np.isin(np.arange(len(chosen)), pairs[kinds[:, 0] != kinds[:, 1]])


def end_rows(contours: Contours, stack: Stack, points: Floats) -> list[Rows]:
    """The cavities end where the stack says, as far as no long-axis view says better."""
    parts, error = atlas(), max(stack.gap / 10, _LANDMARK_ERROR / 2)
    long_axis = contours.border[~in_short_axis(contours)[contours.slice]]
    lv_blind, rv_blind, tip_blind = (
        _OVERRULED if border in long_axis else 1.0
        for border in (Border.MITRAL_VALVE, Border.TRICUSPID_VALVE, Border.LV_ENDOCARDIUM)
    )
    lv_tip, rv_tip = (wall[np.argsort(parts.points[wall, 2])[:3]] for wall in (parts.lv, parts.rv))
    cut_face = np.intersect1d(parts.rim, np.concatenate([parts.lv, parts.lv_epicardium]))
    rim = _level(points, parts.lv_rim[None], stack.lv_base, 1 / error)
    rows = [
        _at_valves(rim, contours, points) if Border.MITRAL_VALVE in long_axis else rim,
        _level(points, cut_face[::4, None], stack.lv_base, lv_blind / (6 * error)),
        _level(points, lv_tip[None], stack.lv_tip, tip_blind / (2 * error)),
    ]
    if np.isfinite(stack.rv_base).all():
        # In systole the RV's tip closes and is lost from sight, but stays where it was.
        open_tip = np.arange(contours.frames) == stack.fullest
        rows += [
            _level(points, parts.rv_rim[None], stack.rv_base, rv_blind / error),
            _level(points, parts.rv_rim[::4, None], stack.rv_base, rv_blind / (15 * error)),
            _level(points, rv_tip[None], stack.rv_tip, open_tip / (2 * error)),
        ]
    return rows


def _at_valves(rim: Rows, contours: Contours, points: Floats) -> Rows:
    """The cavity is closed at the rim's mean level, so that is the valves', and moves with the views that show them."""
    views, counts = np.unique(contours.slice[np.isin(contours.border, LV_VALVES)], return_counts=True)
    shifts, shares, frames = len(atlas().points) + views.astype(int), counts / counts.sum(), len(points)
    vertices = np.hstack([rim.vertices, np.tile(shifts, (frames, 1))])
    slopes = np.hstack([rim.slopes, np.tile(-np.outer(shares, UP), (frames, 1, 1))])
    return Rows(rim.frame, vertices, slopes, rim.residuals - points[:, shifts, 2] @ shares, 2 / _LANDMARK_ERROR)


def _level(points: Floats, groups: Ints, levels: Floats, weights: Floats | float) -> Rows:
    """The mean height of each (group, k) set of vertices is the (frame,) level."""
    frame, vertices = np.repeat(np.arange(len(points)), len(groups)), np.tile(groups, (len(points), 1))
    slopes = np.broadcast_to(UP / groups.shape[1], (*vertices.shape, 3))
    heights = points[frame[:, None], vertices, 2].mean(axis=1)
    return Rows(frame, vertices, slopes, heights - levels[frame], np.broadcast_to(weights, len(points))[frame])
