"""The echo network's LV mesh, laid on the biventricular template and carried by its motion."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from twin.anatomy.motion.atlas import atlas
from twin_models.ghostcat.template import SIDE
from twin_models.template import Label, Shape
from twin_models.template.rows import arc_lengths
from twin_models.template.walls import LeftVentricle
from twin_solvers.arrays import Floats, Ints, Mask, reject, unit
from twin_solvers.proximity import MovingSurface

_LEVELS, _ANGLES = 41, 72
_ON_SURFACE = 0.3  # mm


@dataclass(frozen=True)
class _Sheets:
    """Fine polar grids on both faces of the LV's wall, as weights on the template's vertices."""

    inner: sparse.csr_array  # (level * angle, vertex)
    outer: sparse.csr_array
    buried: Mask  # (level * angle,) where the RV joins the LV, so that the outer face runs through muscle
    bridge: Floats  # (buried, exposed border) harmonic weights
    border: Ints


def lv_meshes(points: Floats, side: int = SIDE) -> Floats:
    """(frame, 2, side**2 + 1, 3) material points of a (frame, vertex, 3) template in any pose.

    They are evenly spaced in the first frame. Where the RV joins, the wall has the thickness of that on either side.
    """
    sheets = _place_sheets(points)
    meshes = np.empty((len(points), 2, side**2 + 1, 3))
    meshes[:, :, 0] = sheets[:, :, 0, 0]
    start = sheets[0, 0]
    up = unit(start[-1].mean(axis=0) - start[0, 0])
    lateral = unit(reject(np.cos(np.linspace(0, 2 * np.pi, _ANGLES, endpoint=False)) @ start.mean(axis=0), up))
    for surface, sheet in enumerate(sheets.swapaxes(0, 1)):
        meridians = _even_columns(sheet, lateral + 1j * np.cross(up, lateral), side)
        lengths = arc_lengths(meridians[0].swapaxes(0, 1))
        shares = np.arange(1, side + 1) / side
        level = np.array([np.interp(shares * length[-1], length, np.arange(_LEVELS)) for length in lengths]).T
        below, column = np.minimum(level.astype(int), _LEVELS - 2), np.arange(side)
        rings = _mix(meridians[:, below, column], meridians[:, below + 1, column], level - below)
        meshes[:, surface, 1:] = rings.reshape(len(points), -1, 3)
    return meshes


def _mix(start: Floats, end: Floats, share: Floats) -> Floats:
    return start + share[..., None] * (end - start)


def _even_columns(sheet: Floats, plane: np.ndarray, side: int) -> Floats:
    """(frame, level, side, 3) at even angles round the middle of each level. `plane` is x + iy."""
    angles = np.angle((sheet[0, 1:] - sheet[0, 1:].mean(axis=1, keepdims=True)) @ plane)
    angles = np.maximum.accumulate(np.unwrap(angles), axis=1)
    angles = np.hstack([angles - 2 * np.pi, angles, angles + 2 * np.pi])
    wanted = np.linspace(0, 2 * np.pi, side, endpoint=False)
    place = np.array([np.interp(wanted, ring, np.arange(3 * _ANGLES)) for ring in (angles[0], *angles)])
    before, level = place.astype(int), np.arange(_LEVELS)[:, None]
    return _mix(sheet[:, level, before % _ANGLES], sheet[:, level, (before + 1) % _ANGLES], place - before)


def _place_sheets(points: Floats) -> Floats:
    """(frame, 2, level, angle, 3)"""
    sheets, placed = _sheets(), []
    for frame in points:
        inner, outer = sheets.inner @ frame, sheets.outer @ frame
        across = (outer - inner)[sheets.border]
        thickness = sheets.bridge @ np.linalg.norm(across, axis=1, keepdims=True)
        outer[sheets.buried] = inner[sheets.buried] + thickness * unit(sheets.bridge @ across)
        placed.append((inner, outer))
    return np.reshape(placed, (len(points), 2, _LEVELS, _ANGLES, 3))


@cache
def _sheets() -> _Sheets:
    parts, lv = atlas(), LeftVentricle(Shape())
    level, turn = np.mgrid[:_LEVELS, :_ANGLES].reshape(2, -1)
    place = level / (_LEVELS - 1), np.pi - 2 * np.pi * turn / _ANGLES  # the template's angle starts at the septum
    inner, _ = _pinned(lv.point(*place), parts.faces(Label.LV_ENDOCARDIUM))
    outer, gaps = _pinned(lv.outside(*place), parts.faces(Label.EPICARDIUM, Label.RV_ENDOCARDIUM))
    buried = (gaps > _ON_SURFACE) & (level > 0)
    round_axis = sparse.diags_array([1.0] * 4, offsets=[-1, 1, 1 - _ANGLES, _ANGLES - 1], shape=(_ANGLES, _ANGLES))
    links = sparse.kronsum(round_axis, sparse.diags_array([1.0] * 2, offsets=[-1, 1], shape=(_LEVELS, _LEVELS))).tocsr()
    border = np.flatnonzero(~buried & (links @ buried > 0))
    laplacian = (sparse.diags_array(links.sum(axis=1)) - links).tocsr()[buried]
    return _Sheets(inner, outer, buried, spsolve(laplacian[:, buried], -laplacian[:, border].toarray()), border)


def _pinned(places: Floats, faces: Ints) -> tuple[sparse.csr_array, Floats]:
    """The weights that give the nearest position on some faces of the template, and how far away that is."""
    points = atlas().points
    face, feet = MovingSurface(points, faces).nearest(points, places)
    spokes = points[faces[face]] - feet[:, None]
    areas = np.linalg.norm(np.cross(np.roll(spokes, 1, axis=1), np.roll(spokes, 2, axis=1)), axis=2)
    weights = (areas / areas.sum(axis=1, keepdims=True)).ravel(), faces[face].ravel(), 3 * np.arange(len(places) + 1)
    return sparse.csr_array(weights, shape=(len(places), len(points))), np.linalg.norm(feet - places, axis=1)
