"""The AHA's 17 segments of the LV, in ventricular coordinates."""

import numpy as np

from twin.anatomy.coordinates import Coordinates
from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.mesh import cell_means

SEGMENTS = range(1, 18)
# Each ring's apicobasal range, its segments in rotational order, and the rotational coordinate at which they start.
_RINGS = (
    (0.7, 1.0, (4, 5, 6, 1, 2, 3), 0.0),
    (0.4, 0.7, (10, 11, 12, 7, 8, 9), 0.0),
    (0.1, 0.4, (15, 16, 13, 14), -1 / 24),
    (0.0, 0.1, (17,), 0.0),
)


def extent(segment: int) -> tuple[tuple[float, float], tuple[float, float]]:
    """A segment's apicobasal and rotational ranges."""
    low, high, ring, start = next(ring for ring in _RINGS if segment in ring[2])
    position = ring.index(segment)
    return (low, high), (start + position / len(ring), start + (position + 1) / len(ring))


def node_segments(coordinates: Coordinates) -> Ints:
    """(node,) 1-17, or 0 in the RV's free wall."""
    return _segments(coordinates.apicobasal, coordinates.rotational, coordinates.in_lv_wall)


def cell_segments(coordinates: Coordinates, tets: Ints) -> Ints:
    """(cell,) likewise."""
    angle = 2 * np.pi * coordinates.rotational
    rotational = np.arctan2(cell_means(tets, np.sin(angle)), cell_means(tets, np.cos(angle))) / (2 * np.pi)
    in_lv_wall = cell_means(tets, coordinates.in_lv_wall.astype(float)) >= 0.5
    return _segments(cell_means(tets, coordinates.apicobasal), rotational, in_lv_wall)


def _segments(apicobasal: Floats, rotational: Floats, in_lv_wall: Mask) -> Ints:
    segments = np.zeros(len(apicobasal), np.int8)
    for low, _, ring, start in reversed(_RINGS):
        here = in_lv_wall & (apicobasal >= low)
        segments[here] = np.take(ring, np.floor((rotational[here] - start) * len(ring)).astype(int), mode="wrap")
    return segments
