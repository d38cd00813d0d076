"""The echo network's LV mesh, laid on the biventricular template and carried by its motion."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from twin.anatomy.motion.atlas import atlas
from twin.imaging.lv_layout import evenly_spaced
from twin_models.ghostcat.template import SIDE
from twin_models.template import Label, Shape
from twin_models.template.walls import LeftVentricle
from twin_solvers.arrays import Floats, Ints, Mask, unit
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
    return evenly_spaced(_place_sheets(points), side)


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
