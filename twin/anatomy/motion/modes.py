"""The ways in which the template may deform, and how far each is expected to go.

Most are the leading modes of Gaussian processes over its vertices: one bends the whole heart, and the others change
the LV's cavity, the RV's depth, the epicardium or one rim alone. A coefficient of 1 is one standard deviation between
hearts. The amplitudes and lengths are set by hand, not learned.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from twin.anatomy.motion.atlas import atlas, face_areas, wall_normals
from twin_solvers.arrays import Floats, Ints

GLOBAL_MODES = 15  # they come first: an affine map, and an even change of the LV's cavity, RV's depth and epicardium
_LANDMARKS = 4  # for each mode that is kept


@dataclass(frozen=True)
class Modes:
    fields: Floats  # (vertex, 3, mode) mm; the global ones, then the rest from the largest down
    mobility: Floats  # (mode,) the standard deviation through a beat


@cache
def modes() -> Modes:
    parts, points = atlas(), atlas().points
    centred = (points - points.mean(axis=0)) / points.std()
    inward, deeper, outward = _into_lv(), _rv_depth(), _off_epicardium()
    everywhere, depth = np.ones(len(points)), np.linalg.norm(deeper, axis=1)
    affine = _each_axis(np.column_stack([30 * everywhere, 8 * centred]))
    bending = _process(110, (everywhere, 4, 45), (everywhere, 1.6, 17), (depth / depth.max(), 6, 22))
    local = [
        (_each_axis(bending), 0.3),
        (_along(inward, 60, (0.08, 30), (0.05, 12)), 0.5),
        (_along(deeper, 30, (0.25, 30), (0.1, 14)), 0.3),
        (_along(outward, 40, (1.0, 30), (0.8, 15)), 0.25),
        (_along(_lift(parts.lv), 10, (3, 18)), 0.25),
        (_along(_lift(np.concatenate([parts.rv, parts.rv_epicardium])), 16, (5, 18)), 0.25),
    ]
    fields = np.concatenate([field for field, _ in local], axis=2)
    mobility = np.concatenate([np.full(field.shape[2], share) for field, share in local])
    order = np.argsort(-np.einsum("vam,vam->m", fields, fields), kind="stable")
    even = np.stack([0.3 * inward, 0.5 * deeper, 2 * outward], axis=2)
    fields = np.concatenate([affine, even, fields.take(order, axis=2)], axis=2, dtype=np.float32)
    return Modes(fields, np.concatenate([np.full(12, 0.2), np.full(3, 0.5), mobility[order]]))


def _process(count: int, *scales: tuple[Floats, float, float]) -> Floats:
    """(vertex, count) by Nyström's method. A scale is a (vertex,) weight, an amplitude, and a length in mm."""
    points = atlas().points
    landmarks = _spread(np.flatnonzero(scales[0][0]), _LANDMARKS * count)
    squares = cdist(points, points[landmarks], "sqeuclidean")
    covariance = np.zeros_like(squares)
    for weight, amplitude, length in scales:
        covariance += np.outer(amplitude**2 * weight, weight[landmarks]) * np.exp(squares / (-2 * length**2))
    variances, vectors = np.linalg.eigh(covariance[landmarks])
    return covariance @ (vectors[:, -count:] / np.sqrt(variances[-count:]))


def _spread(vertices: Ints, count: int) -> Ints:
    """Evenly through the numbering. Golden-ratio steps do not fall into step with the template's rows."""
    return np.unique(vertices[(np.arange(count) * (np.sqrt(5) - 1) / 2 % 1 * len(vertices)).astype(int)])


def _each_axis(scalars: Floats) -> Floats:
    fields = np.zeros((len(scalars), 3, 3 * scalars.shape[1]), np.float32)
    for axis in range(3):
        fields[:, axis, axis::3] = scalars
    return fields


def _along(directions: Floats, count: int, *scales: tuple[float, float]) -> Floats:
    moving = directions.any(axis=1).astype(float)
    scalars = _process(count, *((moving, *scale) for scale in scales))
    return np.multiply(directions[..., None], scalars[:, None], dtype=np.float32)


def _into_lv() -> Floats:
    """From the LV's endocardium to its axis, so that no share of the way short of the whole can fold it."""
    parts = atlas()
    ways = np.zeros_like(parts.points)
    x, y, z = parts.points[parts.lv].T
    ways[parts.lv] = np.column_stack([-x, -y, 8 * np.exp((z.min() - z) / 12)])
    return _across_base(ways)


def _rv_depth() -> Floats:
    """From the septum to the RV's free wall, whose epicardium goes with it."""
    parts = atlas()
    ways = np.zeros_like(parts.points)
    ways[parts.free_wall] = parts.points[parts.free_wall] - _blend(parts.free_wall, parts.septum, parts.points, 12)
    ways *= np.maximum(1 - 4 / np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), 1), 0)  # the horn stays open
    ways[parts.rv_epicardium] = _blend(parts.rv_epicardium, parts.rv, ways, 6)
    return _across_base(ways)


def _off_epicardium() -> Floats:
    parts = atlas()
    ways = np.zeros_like(parts.points)
    ways[parts.epicardium] = wall_normals(face_areas(parts.points[None], parts.triangles))[0, parts.epicardium]
    return _across_base(ways)


def _lift(wall: Ints) -> Floats:
    """Along the axis near the base. The valves are not level, so one side of the septum may end above the other."""
    ways = np.zeros_like(atlas().points)
    ways[wall, 2] = np.maximum(1 + atlas().points[wall, 2] / 45, 0) ** 2
    return _across_base(ways)


def _blend(vertices: Ints, among: Ints, values: Floats, count: int) -> Floats:
    """The mean of the values at the nearest few, weighted so that it varies smoothly."""
    points = atlas().points
    distances, found = KDTree(points[among]).query(points[vertices], count + 1)
    weights = distances[:, -1:] - distances + 1e-9
    return np.einsum("vk,vka->va", weights / weights.sum(axis=1, keepdims=True), values[among[found]])


def _across_base(ways: Floats) -> Floats:
    """Give the vertices in the middle of the cut face the mean of their neighbours on its edges."""
    parts = atlas()
    for vertex in np.setdiff1d(parts.triangles, np.concatenate([parts.lv, parts.rv, parts.epicardium])):
        around = parts.triangles[(parts.triangles == vertex).any(axis=1)]
        sides = [np.intersect1d(around, wall) for wall in (parts.lv, parts.rv, parts.epicardium)]
        sides = [side for side in sides if len(side)]
        gaps = [np.linalg.norm(parts.points[side] - parts.points[vertex], axis=1).min() for side in sides]
        ways[vertex] = np.average([ways[side].mean(axis=0) for side in sides], axis=0, weights=np.reciprocal(gaps))
    return ways
