"""The biventricular template laid on moving LV meshes, which lack an RV.

Each vertex has a place on the LV's wall: a share of the way from apex to base, an angle, and a depth. It keeps that
place in every frame, so it moves as the meshes' own vertices do. The RV stands off the septum as in a template of this
LV's size.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from twin.anatomy.motion.atlas import atlas
from twin.anatomy.motion.fit import MovingHeart, contour_distances, unfolded
from twin.anatomy.motion.tissue import THINNEST_WALL
from twin.imaging.lv_layout import lv_axes
from twin.io.contours import Border, Contours
from twin.progress import Progress, silent
from twin_models import template
from twin_models.ghostcat import template as lv_template
from twin_models.ghostcat.measures import cavity_volume
from twin_models.template import Label, Shape
from twin_models.template.rows import arc_lengths
from twin_models.template.shape import LIMITS
from twin_models.template.walls import LeftVentricle
from twin_solvers.arrays import Floats, Mask, unit
from twin_solvers.proximity import MovingSurface

TEMPLATE_RV = "The echo gives only the LV. The RV is the template's, scaled to the LV, and is not measured."
_FINE = 84  # rings and columns of the spline's samples, between which the template's vertices are interpolated
_LEVELS = np.linspace(0, 1, 81)
_BURIED = 0.3  # mm inside the template's muscle


@dataclass(frozen=True)
class _Model:
    """The template in a shape like the LV's, in its own frame."""

    lv: LeftVentricle
    points: Floats  # (vertex, 3)

    def shares(self, outer: bool) -> Floats:
        """(level,) of the way along a meridian, as the meshes count their rings."""
        lengths = arc_lengths((self.lv.outside if outer else self.lv.point)(_LEVELS, np.array(np.pi / 2)))
        return lengths / lengths[-1]

    def outer_mesh(self, side: int) -> Floats:
        """(mesh vertex, 3)"""
        share, turn = lv_template.coordinates(side)
        return self.lv.outside(np.interp(share, self.shares(outer=True), _LEVELS), np.pi - turn)


def fit_meshes(meshes: Floats, outlines: Contours, progress: Progress = silent) -> MovingHeart:
    """From (frame, 2, vertex, 3) meshes. The fit is scored on their outlines, save where the RV's wall covers them."""
    progress("Adding the template's RV", 0, 0)
    volumes = cavity_volume(meshes)
    full = int(volumes.argmax())
    thick = _thickened(meshes)
    model = _model_like(thick[full])
    points = unfolded(_laid_on(thick, model), full)
    distances = contour_distances(points, outlines)
    distances[_is_buried(outlines, meshes, model)] = np.nan
    added = np.linalg.norm(thick - meshes, axis=3)[full].max()
    thin = f"The wall is under {THINNEST_WALL:g} mm thick in places, where the twin's is up to {added:.1f} mm thicker."
    return MovingHeart(
        points,
        atlas().triangles,
        atlas().labels,
        end_diastole=full,
        end_systole=int(volumes.argmin()),
        shifts=np.zeros((len(outlines.names), 3)),
        distances=distances,
        used=np.ones(len(distances), bool),
        has_rv=False,
        left_out=(),
        notes=(TEMPLATE_RV, *outlines.notes, *[thin] * bool(added > 0.5)),
    )


def _across_wall(meshes: Floats) -> Floats:
    """(frame, vertex, 3) to each epicardial vertex from the nearest place on the endocardium."""
    surface = MovingSurface(meshes[0, 0], lv_template.faces(lv_template.side_of(meshes)))
    return np.array([outer - surface.nearest(inner, outer)[1] for inner, outer in meshes])


def _thickened(meshes: Floats) -> Floats:
    """Tetrahedra cannot fill the thinnest walls, so the epicardium gives way there."""
    across, thick = _across_wall(meshes), meshes.copy()
    thick[:, 1] += unit(across) * np.maximum(THINNEST_WALL - np.linalg.norm(across, axis=2, keepdims=True), 0)
    return thick


def _model_like(mesh: Floats) -> _Model:
    share, turn = lv_template.coordinates(lv_template.side_of(mesh))
    thickness, cavity = np.linalg.norm(_across_wall(mesh[None])[0], axis=1), mesh[0] @ lv_axes(mesh).T
    volume, average = float(cavity_volume(mesh)), Shape().lv_volume
    numbers = {
        "lv_volume": volume,
        # A small heart is small all over, but the RV of a dilated LV is less dilated.
        "rv_volume": Shape().rv_volume * min(volume / average, np.sqrt(volume / average)),
        "lv_wall": thickness[(share > 0.45) & (np.cos(turn) > 0)].mean(),
        "septum": thickness[(share > 0.45) & (np.cos(turn) < -0.7)].mean(),
        "apex_wall": thickness[share < 0.1].mean(),
        "sphericity": np.ptp(cavity[:, :2], axis=0).mean() / np.ptp(cavity[:, 2]),
    }
    wanted = {name: float(np.clip(value, *LIMITS[name])) for name, value in numbers.items()}
    for likeness in (1, 0.75, 0.5, 0.25):  # not every RV fits on every LV
        shape = Shape(**{name: np.interp(likeness, (0, 1), (getattr(Shape(), name), wanted[name])) for name in wanted})
        try:
            return _Model(LeftVentricle(shape), template.build(shape).points)
        except ValueError:
            continue
    return _Model(LeftVentricle(Shape()), atlas().points)


def _laid_on(meshes: Floats, model: _Model) -> Floats:
    """(frame, vertex, 3)"""
    level, angle, height = model.lv.locate(model.points)
    level = level.clip(0, 1)
    depth = np.minimum(height / model.lv.thickness(level, angle), 1)[:, None]
    fine = lv_template.resample(meshes, _FINE)
    inner, outer = (
        _sampled(fine[:, surface], np.interp(level, _LEVELS, model.shares(bool(surface))), np.pi - angle)
        for surface in range(2)
    )
    beyond = (depth == 1) * (model.points - model.lv.outside(level, angle))
    rest = model.outer_mesh(lv_template.side_of(meshes))
    stretches = np.linalg.pinv(rest - rest.mean(axis=0)) @ meshes[:, 1]  # (frame, 3, 3), with the turn into the echo
    return inner + depth * (outer - inner) + beyond @ stretches


def _sampled(surfaces: Floats, share: Floats, turn: Floats) -> Floats:
    """(frame, place, 3) on (frame, vertex, 3) surfaces."""
    side = lv_template.side_of(surfaces)
    places = [turn / (2 * np.pi) * side, share * side]
    grids = np.moveaxis(surfaces[:, lv_template.meridians(side)], 3, 1).reshape(-1, side, side + 1)
    values = [ndimage.map_coordinates(grid, places, order=1, mode="grid-wrap") for grid in grids]
    return np.reshape(values, (len(surfaces), 3, -1)).swapaxes(1, 2)


def _is_buried(outlines: Contours, meshes: Floats, model: _Model) -> Mask:
    """(point,) on the LV's outer side, where the RV's wall joins it."""
    outside = MovingSurface(model.points, atlas().faces(Label.EPICARDIUM, Label.RV_ENDOCARDIUM))
    covered = outside.distances(model.points, model.outer_mesh(lv_template.side_of(meshes))) > _BURIED
    buried = np.zeros(len(outlines.points), bool)
    for frame, mesh in enumerate(meshes):
        here = (outlines.frame == frame) & (outlines.border == Border.LV_EPICARDIUM)
        buried[here] = covered[KDTree(mesh[1]).query(outlines.points[here])[1]]
    return buried
