"""The standard apical and short-axis views, cut from a 3D echo and from its LV meshes."""

import numpy as np
from scipy import ndimage

from twin.imaging.echo.sector import voxel_places
from twin.imaging.lv_layout import lv_axes, rings_of
from twin.io.contours import Border, Contours, View
from twin.io.echo import Echo
from twin.io.slices import Plane, Slice
from twin_models.ghostcat import template
from twin_solvers.arrays import Floats

_PIXEL, _PIXELS = 1.2, 170  # mm, and how many along a side
# Degrees from the lateral wall toward the inferior wall at which the right of the picture lies, as on a scanner.
_APICAL = {View.FOUR_CHAMBER: -30, View.TWO_CHAMBER: -90, View.THREE_CHAMBER: 210}
_LEVELS = {"basal": 0.73, "mid": 0.48, "apical": 0.23}  # shares of the end-diastolic cavity's length, from its tip
_BORDERS = Border.LV_ENDOCARDIUM, Border.LV_EPICARDIUM


def cut_views(echo: Echo, meshes: Floats, end_diastole: int) -> tuple[Contours, tuple[Slice, ...]]:
    """The outlines of (frame, 2, vertex, 3) meshes, and the images in 8-bit grey levels, on planes that stay still."""
    names, views, planes = zip(*_planes(meshes[end_diastole]), strict=True)
    ends = meshes[:, :, template.edges(template.side_of(meshes))]  # (frame, surface, edge, end, 3)
    found = []
    for index, plane in enumerate(planes):
        heights = (ends - plane.origin) @ plane.normal
        frame, surface, _ = crossing = np.nonzero((heights[..., 0] < 0) != (heights[..., 1] < 0))
        (start, end), (before, after) = ends[crossing].swapaxes(0, 1), heights[crossing].T
        points = start + (before / (before - after))[:, None] * (end - start)
        found.append((points, np.array(_BORDERS)[surface], frame, np.full(len(frame), index)))
    points, border, frame, cut = map(np.concatenate, zip(*found, strict=True))
    normals, origins = np.array([(plane.normal, plane.origin) for plane in planes]).swapaxes(0, 1)
    contours = Contours(points, border, frame, cut, names, views, normals, len(meshes), False, origins=origins)
    return contours, tuple(map(Slice, names, planes, _pictures(echo, planes)))


def _planes(mesh: Floats) -> list[tuple[str, View, Plane]]:
    """An apical view has the apex up. A short axis is seen from the apex, with the anterior wall up."""
    (lateral, inferior, basal), tip = lv_axes(mesh), mesh[template.ENDOCARDIUM, 0]
    length = (rings_of(mesh)[template.ENDOCARDIUM, -1].mean(axis=0) - tip) @ basal

    def plane(level: float, down: Floats, across: Floats) -> Plane:
        corner = tip + level * length * basal - _PIXEL * (_PIXELS - 1) / 2 * (down + across)
        return Plane(corner, _PIXEL * down, _PIXEL * across)

    planes = []
    for view, angle in zip(_APICAL, np.radians(list(_APICAL.values())), strict=True):
        planes.append((f"apical {view}", view, plane(0.5, basal, np.cos(angle) * lateral + np.sin(angle) * inferior)))
    return planes + [
        (f"{name} short axis", View.SHORT_AXIS, plane(level, inferior, lateral)) for name, level in _LEVELS.items()
    ]


def _pictures(echo: Echo, planes: tuple[Plane, ...]) -> np.ndarray:
    """(plane, frame, row, column)"""
    pixels = np.indices((_PIXELS, _PIXELS), float).transpose(1, 2, 0)
    places = voxel_places(np.array([plane.points(pixels) for plane in planes]), echo.affine)
    inside = ((places.T >= 0) & (np.array(echo.images.shape[1:]) - 1 >= places.T)).T.all(axis=0)
    values = np.array([ndimage.map_coordinates(one, places[:, inside], np.float32, order=1) for one in echo.images])
    black, white = np.percentile(values[0], [0.5, 99.8])
    pictures = np.zeros((len(values), *inside.shape), np.uint8)
    pictures[:, inside] = np.rint(255 * np.clip((values - black) / ((white - black) or 1), 0, 1))
    return pictures.swapaxes(0, 1)
