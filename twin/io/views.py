"""Which long-axis view a plane is, from where it cuts the short axis."""

import numpy as np

from twin.io.contours import View
from twin_solvers.arrays import Floats, reject, unit

TYPICAL_SEPTUM = np.array([-0.72, -0.68, 0.0])  # from the LV's axis, LPS
CROSSING = np.sin(np.radians(30))  # a long-axis plane's normal has no more than this along the axis
# Degrees around the axis from the middle of the septum toward the anterior wall, up to which each view reaches.
_SECTORS = ((15, View.FOUR_CHAMBER), (65, View.THREE_CHAMBER), (135, View.TWO_CHAMBER), (180, View.FOUR_CHAMBER))


def long_axis_view(normal: Floats, offset: float, to_apex: Floats, to_septum: Floats) -> View:
    """`offset` is the plane's distance from the middle of the LV, in radii of its cavity."""
    if abs(normal @ to_apex) > CROSSING or abs(offset) > 0.7:
        return View.OTHER
    septal = unit(reject(to_septum, to_apex))
    line = np.cross(normal, to_apex)
    angle = np.degrees(np.arctan2(line @ np.cross(septal, to_apex), line @ septal)) % 180
    return next(view for end, view in _SECTORS if angle <= end)
