"""The template fitted to a patient's contours or LV meshes through the cardiac cycle, and what is measured on it."""

from twin.anatomy.motion.fit import MovingHeart, contour_distances, fit_motion
from twin.anatomy.motion.from_meshes import fit_meshes
from twin.anatomy.motion.measures import (
    Measures,
    find_segments,
    measure_meshes,
    measure_motion,
    measure_volumes,
    segments_from,
)

__all__ = [
    "Measures",
    "MovingHeart",
    "contour_distances",
    "find_segments",
    "fit_meshes",
    "fit_motion",
    "measure_meshes",
    "measure_motion",
    "measure_volumes",
    "segments_from",
]
