"""The part of each image that shows the heart, small enough to keep."""

from dataclasses import replace

import numpy as np

from twin.io.slices import Slice, Traced
from twin_solvers.arrays import Floats

_MARGIN = 30.0  # mm
_FINEST = 0.7  # mm; finer pixels are thinned out


def cropped(traced: Traced) -> tuple[Slice, ...]:
    """In 8-bit grey levels. A crop can be turned any way and still show all the contours."""
    points = traced.contours.points
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    reach = float(np.linalg.norm(points - centre, axis=1).max()) + _MARGIN
    return tuple(_cropped(one, centre, 1.3 * reach, reach) for one in traced.slices)


def _cropped(one: Slice, centre: Floats, reach: float, lit: float) -> Slice:
    """The grey levels suit what lies within `lit` mm of the centre."""
    plane, shape = one.plane, np.array(one.pixels.shape[1:])

    def window(half: float) -> tuple[Floats, np.ndarray]:
        middle, extent = plane.pixels(centre), half / np.array(plane.spacing)
        start = np.clip(middle - extent, 0, shape - 1).astype(int)
        stop = np.clip(middle + extent + 1, start + 1, shape).astype(int)
        return start, one.pixels[:, start[0] : stop[0] : step, start[1] : stop[1] : step]

    step = int(np.ceil(_FINEST / min(plane.spacing)))
    black, white = np.percentile(window(lit / 2)[1], [0.5, 99.5])
    start, pixels = window(reach)
    grey = np.clip((pixels - black) / max(white - black, 1e-9), 0, 1) ** 0.8
    plane = replace(plane, origin=plane.points(start), down=step * plane.down, across=step * plane.across)
    return replace(one, plane=plane, pixels=np.rint(255 * grey).astype(np.uint8))
