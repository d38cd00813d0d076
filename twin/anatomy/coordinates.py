"""Ventricular coordinates, in Cobiveco's conventions.

Distances through the muscle give the apicobasal and transmural coordinates, so both rise evenly. Laplace solutions
part the ventricles and give the rotational coordinate.
"""

from dataclasses import dataclass

import numpy as np

from twin.anatomy.frame import Frame
from twin.anatomy.surfaces import Boundary, Surface
from twin.anatomy.volume import Volume
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints, Mask, distance_to_segment
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.laplace import LaplaceSolver
from twin_solvers.mesh import number_edges

ANTERIOR_JUNCTION, MID_SEPTUM = 2 / 3, 5 / 6  # rotational coordinates


@dataclass(frozen=True)
class Coordinates:
    """Each is (node,)."""

    apicobasal: Floats  # 0 at the septal apex, 1 at the base
    transmural: Floats  # 0 on the epicardium and in mid-septum, 1 on the endocardium
    rotational: Floats  # 0 at the posterior junction, by the free wall to 2/3, by the septum to 1
    in_rv: Mask  # the RV's free wall and its half of the septum
    in_lv_wall: Mask  # the LV's free wall and the whole septum
    depth: Floats  # 0 on the LV endocardium, 1 on the epicardium or the RV side of the septum
    septalness: Floats  # 1 in mid-septum, 1/2 at the junctions, 0 on the epicardium
    apex: Floats  # (3,) mm


def find_coordinates(
    volume: Volume, boundary: Boundary, frame: Frame, laplace: LaplaceSolver, ruler: EikonalSolver
) -> Coordinates:
    """`ruler` measures distances: its speed is 1 everywhere."""
    points = volume.points
    lv, rv, epicardium = map(boundary.nodes, (Surface.LV_ENDOCARDIUM, Surface.RV_ENDOCARDIUM, Surface.EPICARDIUM))
    to_lv, to_epicardium = ruler.solve(lv), ruler.solve(epicardium)
    if boundary.has_rv:
        edges = number_edges(volume.tets, len(points))[0]
        side = laplace.solve(fixed_values(len(points), (lv, -1), (rv, 1)))
        crossing = edges[(side[edges] > 0).sum(axis=1) == 1]
        offsets = (side[crossing] / np.diff(side[crossing]) * (-1, 1))[..., None] * np.diff(points[crossing], axis=1)
        to_septum = ruler.solve(crossing, np.linalg.norm(offsets, axis=2).ravel())
        groove = (points[crossing[:, 0]] + offsets[:, 0])[np.isin(crossing, epicardium).all(axis=1)]
        if not len(groove):
            raise TwinError("the two cavities share no septum. Check the mesh and its surface labels.")
        apex = _tip(groove, frame.apical)
        in_rv, septal, to_rv = side > 0, to_septum < to_epicardium, ruler.solve(rv)
        rotational = _rotational_between_junctions(points, edges, to_epicardium - to_septum, apex, frame, laplace)
    else:
        apex = _tip(points[epicardium], frame.apical)
        in_rv = septal = np.zeros(len(points), bool)
        to_rv = to_septum = np.full(len(points), 1e9)
        angle = np.arctan2(-(points - apex) @ frame.anterior, (points - apex) @ frame.septal)
        rotational = (MID_SEPTUM + angle / (2 * np.pi)) % 1
    to_apex = ruler.solve(*_apex_line(points, apex, [lv, rv] if boundary.has_rv else [lv]))
    return Coordinates(
        apicobasal=_share(to_apex, ruler.solve(boundary.nodes(Surface.BASE))),
        transmural=_share(np.minimum(to_epicardium, to_septum), np.where(in_rv, to_rv, to_lv)),
        rotational=rotational,
        in_rv=in_rv,
        in_lv_wall=~in_rv | septal,
        depth=_share(to_lv, np.minimum(to_epicardium, to_rv)),
        septalness=_share(to_epicardium, to_septum),
        apex=apex,
    )


def fixed_values(node_count: int, *conditions: tuple[Ints, float]) -> Floats:
    """Boundary conditions for a Laplace solve."""
    values = np.full(node_count, np.nan)
    for nodes, value in conditions:
        values[nodes] = value
    return values


def _share(behind: Floats, ahead: Floats) -> Floats:
    return behind / np.maximum(behind + ahead, 1e-9)


def _tip(points: Floats, direction: Floats) -> Floats:
    """The furthest point in a direction. A soft maximum, since a blunt tip's furthest node is a matter of chance."""
    reach = points @ direction
    return np.average(points, axis=0, weights=np.exp((reach - reach.max()) / 0.5))


def _apex_line(points: Floats, apex: Floats, endocardia: list[Ints]) -> tuple[Ints, Floats]:
    """The nodes around the lines from the apex through the wall to each endocardium, and their distances from them."""
    ends = [points[nodes[np.linalg.norm(points[nodes] - apex, axis=1).argmin()]] for nodes in endocardia]
    distances = np.min([distance_to_segment(points, apex, end) for end in ends], axis=0)
    near = np.flatnonzero(distances <= max(2.0, np.partition(distances, 12)[12]))
    return near, distances[near]


def _rotational_between_junctions(
    points: Floats, edges: Ints, septal_margin: Floats, apex: Floats, frame: Frame, laplace: LaplaceSolver
) -> Floats:
    """The junctions are where the septum's mid-surface is as near as the epicardium."""
    crossing = edges[(septal_margin[edges] > 0).sum(axis=1) == 1]
    junctions = np.unique(crossing[np.arange(len(crossing)), np.abs(septal_margin[crossing]).argmin(axis=1)])
    in_front = (points[junctions] - apex) @ frame.anterior > 0
    forward = laplace.solve(fixed_values(len(points), (junctions[in_front], 1), (junctions[~in_front], 0))).clip(0, 1)
    return np.where(septal_margin > 0, 1 - (1 - ANTERIOR_JUNCTION) * forward, ANTERIOR_JUNCTION * forward)
