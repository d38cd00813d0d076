"""The template fitted to a patient's contours through the cardiac cycle, and what is measured on it."""

from twin.anatomy.motion.fit import MovingHeart, contour_distances, fit_motion

__all__ = ["MovingHeart", "contour_distances", "fit_motion"]
