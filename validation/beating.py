"""A synthetic beating heart, and its contours on given planes."""

from dataclasses import replace

import numpy as np

from twin.anatomy.motion.atlas import atlas
from twin.io.contours import Border, Contours, View
from twin_models.template import Label, Shape, build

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


def sliced(cycle, gap=10.0, long_axis=False, shifts=None):
    """Short-axis slices from above the base to below the apex, and two long axes.

    The heart lies (slice, 3) `shifts` away in each one's breath-hold.
    """
    parts, rows = atlas(), []
    planes = [((0, 0, level), (0, 0, 1)) for level in np.arange(gap / 2, cycle[..., 2].min() - gap, -gap)]
    views = [View.SHORT_AXIS] * len(planes) + [View.FOUR_CHAMBER, View.TWO_CHAMBER] * long_axis
    origins, normals = np.array(planes + [((0.1, 0.1, 0), (0, 1, 0)), ((0.1, 0.1, 0), (1, 0, 0))] * long_axis).swapaxes(
        0, 1
    )
    walls = {
        Border.LV_ENDOCARDIUM: parts.lv,
        Border.LV_EPICARDIUM: parts.lv_epicardium,
        Border.RV_SEPTUM: np.flatnonzero(parts.from_horn < 0),
        Border.RV_ENDOCARDIUM: np.flatnonzero(parts.from_horn >= 0),
        Border.MITRAL_VALVE: parts.lv_rim,
    }
    edges = parts.faces(*Label)[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    for border, vertices in walls.items():
        own = edges[np.isin(edges, vertices).all(axis=1) & (edges[:, 0] < edges[:, 1])]
        for frame, number in np.ndindex(len(cycle), len(views)):
            held = cycle[frame] + (0 if shifts is None else shifts[number])
            heights = ((held - origins[number]) @ normals[number])[own]
            cut = heights.prod(axis=1) < 0
            (start, end), (below, above) = held[own[cut].T], heights[cut].T
            found = start + (below / (below - above))[:, None] * (end - start)
            rows.append(np.column_stack([found, np.tile((border, frame, number), (len(found), 1))]))
    table = np.vstack(rows)
    points, (border, frame, number) = table[:, :3], table[:, 3:].T.astype(int)
    names = tuple(f"slice {number + 1}" for number in range(len(views)))
    return Contours(points, border, frame, number, names, tuple(views), normals, len(cycle), origins=origins)


def only(contours, kept):
    fields = ("points", "border", "frame", "slice")
    return replace(contours, **{name: getattr(contours, name)[kept] for name in fields})
