"""Measures of an activation map."""

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import Surface
from twin_solvers.arrays import Floats


def synchrony(heart: Heart, times: Floats, muscle: Floats) -> dict[str, float]:
    """In ms, from (node,) activation times and the (node,) volume of excitable muscle."""
    active = np.isfinite(times) & (muscle > 0)
    lv = active & heart.coordinates.in_lv_wall
    if not lv.any():
        return dict.fromkeys(("total_activation_time", "lv_activation_sd", "transseptal_time"), np.nan)
    first, lining = times[active].min(), lv & (heart.node_surfaces == Surface.LV_ENDOCARDIUM)
    return {
        "total_activation_time": float(times[active].max() - first),
        "lv_activation_sd": float(np.sqrt(np.cov(times[lv], aweights=muscle[lv], ddof=0))),
        "transseptal_time": float(times[lining].min() - first) if lining.any() else np.nan,
    }
