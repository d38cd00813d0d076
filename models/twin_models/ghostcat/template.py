"""The layout that every LV mesh shares, and the shape that the network starts from.

A mesh is (2, vertex, 3) mm: the endocardium, then the epicardium, which in the septum is the RV's side. A surface has
`side**2 + 1` vertices: the apex, then vertex `1 + ring * side + column`. Rings are evenly spaced along each meridian up
to the base. Columns run evenly round the long axis, from the lateral wall (+x) toward the inferior wall (+y); z runs
from apex to base.
"""

from functools import cache
from math import isqrt

import numpy as np
from scipy.interpolate import CubicSpline

from twin_models.template.rows import Array, Ints

SIDE = 28
ENDOCARDIUM, EPICARDIUM = 0, 1

_SEMI_AXES = ((22.0, 56.0), (31.0, 62.0))  # mm across and along, of a heart half way through systole
_BASE = 26.0  # mm above the equator


def side_of(points: Array) -> int:
    """The number of rings, and of columns, of (..., vertex, 3) points."""
    side = isqrt(points.shape[-2] - 1)
    if side < 3 or side**2 + 1 != points.shape[-2]:
        raise ValueError(f"a surface has {points.shape[-2]} vertices; give a square number and one, such as 785")
    return side


def rings(side: int = SIDE) -> Ints:
    """(ring, column) vertices. The last ring is the base."""
    return 1 + np.arange(side**2).reshape(side, side)


def meridians(side: int = SIDE) -> Ints:
    """(column, side + 1) vertices from the apex to the base."""
    return np.pad(rings(side).T, ((0, 0), (1, 0)))


def coordinates(side: int = SIDE) -> tuple[Array, Array]:
    """Each vertex's share of the way from apex to base, and its angle in radians."""
    ring, column = np.divmod(np.arange(side**2), side)
    return np.r_[0, (ring + 1) / side], np.r_[0, 2 * np.pi * column / side]


@cache
def faces(side: int = SIDE) -> Ints:
    """(face, 3) triangles of one surface, open at the base and wound away from the cavity."""
    grid = rings(side)
    apex = np.column_stack([np.zeros(side, int), np.roll(grid[0], -1), grid[0]])
    return _frozen(np.vstack([apex, _band(grid[:-1], grid[1:])]))


@cache
def wall_faces(side: int = SIDE) -> Ints:
    """The myocardium's closed surface, wound outward, on the vertices of `mesh.reshape(-1, 3)`."""
    count, base = side**2 + 1, rings(side)[-1:]
    return _frozen(np.vstack([faces(side)[:, ::-1], faces(side) + count, _band(base + count, base)]))


def capped(surface: Array) -> tuple[Array, Ints]:
    """(..., vertex + 1, 3) points and their triangles: a surface closed by a fan from the middle of its base."""
    side = side_of(surface)
    base = rings(side)[-1]
    fan = np.column_stack([base, np.roll(base, -1), np.full(side, side**2 + 1)])
    middle = surface[..., base, :].mean(axis=-2, keepdims=True)
    return np.concatenate([surface, middle], axis=-2), np.vstack([faces(side), fan])


@cache
def edges(side: int = SIDE) -> Ints:
    """(edge, 2) vertices of one surface, each edge once."""
    return _frozen(np.unique(np.sort(faces(side)[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0))


def template(side: int = SIDE) -> Array:
    """Two cut ellipsoids, with the base at z = 0."""
    return np.stack([ellipsoid(across, along, _BASE, side) for across, along in _SEMI_AXES])


def ellipsoid(across: float, along: float, cut: float, side: int = SIDE) -> Array:
    """(vertex, 3) surface with these semi-axes, whose base lies `cut` above its equator, at z = 0."""
    polar = np.linspace(0, np.arccos(-cut / along), 2000)
    radius, height = across * np.sin(polar), -along * np.cos(polar) - cut
    arc = np.r_[0, np.hypot(np.diff(radius), np.diff(height)).cumsum()]
    share, angle = coordinates(side)
    radius, height = (np.interp(share * arc[-1], arc, values) for values in (radius, height))
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle), height])


def resample(points: Array, side: int) -> Array:
    """(..., vertex, 3) surfaces with another number of rings and columns, by cubic splines."""
    old = side_of(points)
    if side == old:
        return points
    lines = points[..., meridians(old), :]
    closed = np.concatenate([lines, lines[..., :1, :, :]], axis=-3)
    lines = CubicSpline(np.linspace(0, 1, old + 1), closed, axis=-3, bc_type="periodic")(np.arange(side) / side)
    lines = CubicSpline(np.linspace(0, 1, old + 1), lines, axis=-2)(np.arange(1, side + 1) / side)
    return np.concatenate([points[..., :1, :], lines.swapaxes(-2, -3).reshape(*points.shape[:-2], -1, 3)], axis=-2)


def mirrored(side: int = SIDE) -> Ints:
    """The order of vertices that restores the layout of a mirrored surface, keeping its lateral wall."""
    return np.r_[0, rings(side)[:, -np.arange(side)].ravel()]


def _band(lower: Ints, upper: Ints) -> Ints:
    lower_next, upper_next = np.roll(lower, -1, axis=1), np.roll(upper, -1, axis=1)
    return np.stack([lower, lower_next, upper_next, lower, upper_next, upper], axis=-1).reshape(-1, 3)


def _frozen(indices: Ints) -> Ints:
    indices.flags.writeable = False
    return indices
