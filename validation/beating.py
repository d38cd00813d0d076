"""A synthetic beating heart of a few exact parameters."""

from dataclasses import replace

import numpy as np

from twin.anatomy.motion.atlas import atlas
from twin_models.template import Shape, build

SHAPE = Shape(170, 150, lv_wall=9, septum=11, apex_wall=6, sphericity=0.65)


def beating(frames, shape=SHAPE, shortening=0.15, squeeze=0.5, tilt=0.0, bend=0.0, infarct=0.0):
    """(frame, vertex, 3). Each level of the cavity loses a share of its volume, and the muscle keeps its own.

    The anterior wall loses the share `infarct` of its inward motion.
    """
    points = build(shape).points
    z, squares = points[:, 2], (points[:, :2] ** 2).sum(axis=1)
    squeeze = squeeze * (1 - infarct * np.exp(4 * (-points[:, 1] / np.sqrt(squares + 1) - 1)))
    levels = atlas().lv[np.argsort(z[atlas().lv])]
    cavity, cycle = np.interp(z, z[levels], squares[levels], left=0), []
    for phase in np.sin(np.pi * np.arange(frames) / frames) ** 2:
        stretch = 1 - shortening * phase
        scale = np.sqrt((1 - squeeze * phase * np.minimum(cavity / np.maximum(squares, 1e-9), 1)) / stretch)
        height = z.min() + stretch * (z - z.min())
        aside = tilt * height + bend * (height / 50 + 1) ** 2
        cycle.append(np.column_stack([scale[:, None] * points[:, :2] + np.outer(aside, (0.6, 0.8)), height]))
    return np.array(cycle)


def only(contours, kept):
    fields = ("points", "border", "frame", "slice")
    return replace(contours, **{name: getattr(contours, name)[kept] for name in fields})
