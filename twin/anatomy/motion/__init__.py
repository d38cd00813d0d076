"""The template fitted to a patient's contours through the cardiac cycle, and what is measured on it."""

from twin.anatomy.motion.fit import MovingHeart, contour_distances, fit_motion
from twin.anatomy.motion.measures import Measures, find_segments, measure_motion, measure_volumes, segments_from

__all__ = [
    "Measures",
    "MovingHeart",
    "contour_distances",
    "find_segments",
    "fit_motion",
    "measure_motion",
    "measure_volumes",
    "segments_from",
]
