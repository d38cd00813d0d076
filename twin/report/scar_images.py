"""Each case's scar core, drawn back onto the LGE and cine slices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import ndimage

from twin.io.contours import View
from twin.io.slices import Plane
from twin.report import views
from twin.scar.back_projection import Cut, cut_by_lge, cut_by_plane
from twin.scar.maps import OUTSIDE, Class, LgeSlice
from twin_solvers.arrays import Floats, Ints, Mask

if TYPE_CHECKING:
    from twin.anatomy.scans import Drawing

PIXELS = 128
MOST_SLICES = 10  # of each stack
_MARGIN = 8.0  # mm around the LV
_LABEL_GREYS = np.array([70, 160, 240, 0], np.uint8)  # by Class, with OUTSIDE last


@dataclass(frozen=True)
class Overlay:
    name: str
    image: str  # a data address
    wall: str  # SVG paths
    cores: list[str]  # by case
    marked: str = ""  # the scar that was marked or thresholded on this image


def on_lge(data: xr.Dataset, slices: Sequence[LgeSlice]) -> list[Overlay]:
    """Labels stand in for a missing image."""
    shown = tuple(one for one in slices if (one.classes != OUTSIDE).any())
    shown, overlays = tuple(shown[index] for index in views.spread(len(shown), MOST_SLICES)), []
    for one, cut in zip(shown, cut_by_lge(data.points.values, data.tets.values, shown), strict=True):
        places = _places(_window(data, one.plane), one.plane)
        image = np.where(one.cavity, 25, _LABEL_GREYS[one.classes]).astype(np.uint8) if one.image is None else one.image
        wall, marked, *cores = (
            views.outline(_resampled(ndimage.gaussian_filter(1.0 * mask, 0.4), places))
            for mask in (one.classes != OUTSIDE, one.classes == Class.CORE, *_cores(data, cut))
        )
        overlays.append(Overlay(one.name, views.address(_resampled(image, places)), wall, cores, marked))
    return overlays


def on_cine(data: xr.Dataset, drawing: "Drawing") -> list[Overlay]:
    """At end diastole, which the tetrahedra fill: the short axis from base to apex, and then the long axes."""
    planes = [
        replace(image.plane, origin=image.plane.origin + shift)
        for image, shift in zip(drawing.images, data.slice_shift.values, strict=False)
    ]
    basal, lv = data.heart_axes.values[2], _lv_wall(data)
    crossing = [i for i, plane in enumerate(planes) if 0.01 < ((lv - plane.origin) @ plane.normal > 0).mean() < 0.99]
    stack = [index for index in crossing if drawing.contours.views[index] == View.SHORT_AXIS]
    stack.sort(key=lambda index: -_window(data, planes[index]).points(np.full(2, PIXELS / 2)) @ basal)
    others, overlays = [index for index in crossing if index not in stack][: MOST_SLICES // 2], []
    for index in [stack[place] for place in views.spread(len(stack), MOST_SLICES)] + others:
        window, pixels = _window(data, planes[index]), drawing.images[index].pixels[int(data.end_diastole)]
        cut = cut_by_plane(data.points.values, data.tets.values, window, (PIXELS, PIXELS))
        wall, *cores = (views.smooth_outline(mask) for mask in (cut.muscle, *_cores(data, cut)))
        image = views.address(_resampled(pixels, _places(window, planes[index])))
        overlays.append(Overlay(drawing.contours.names[index], image, wall, cores))
    return overlays


def _cores(data: xr.Dataset, cut: Cut) -> Iterator[Mask]:
    return (cut.tissue(classes) == Class.CORE for classes in data.tissue.values)


def _lv_wall(data: xr.Dataset) -> Floats:
    """(point, 3) mm, thinned out."""
    return data.points.values[np.flatnonzero(data.aha_segment.values)[::7]]


def _window(data: xr.Dataset, plane: Plane) -> Plane:
    """A short axis is seen from the apex with the anterior wall up, and a long axis has the base up."""
    _, inferior, basal = data.heart_axes.values
    is_short = abs(plane.normal @ basal) > 0.7
    normal = plane.normal * np.copysign(1, plane.normal @ (basal if is_short else inferior))
    return views.window(plane.origin, normal, inferior if is_short else -basal, _lv_wall(data), _MARGIN, PIXELS)


def _places(window: Plane, plane: Plane) -> Floats:
    """(2, row, column) where the window's pixels lie in an image."""
    return plane.pixels(window.points(np.indices((PIXELS, PIXELS), float).transpose(1, 2, 0))).transpose(2, 0, 1)


def _resampled(pixels: Floats | Ints, places: Floats) -> np.ndarray:
    return ndimage.map_coordinates(pixels, places, order=1)
