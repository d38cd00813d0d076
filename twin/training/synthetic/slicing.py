"""Exact contours of the moving template on short- and long-axis planes."""

import numpy as np

from twin.anatomy.motion.atlas import atlas
from twin.io.contours import Border, Contours, View
from twin_models.template import Label
from twin_solvers.arrays import Floats
from twin_solvers.shell import sides


def sliced(cycle: Floats, gap: float = 10.0, long_axis: bool = False, shifts: Floats | None = None) -> Contours:
    """Of (frame, vertex, 3) points: level slices `gap` mm apart, from z = gap / 2 to below the apex, and two long axes.

    The heart lies (slice, 3) `shifts` away in each one's breath-hold.
    """
    parts, rows = atlas(), []
    planes = [((0, 0, level), (0, 0, 1)) for level in np.arange(gap / 2, cycle[..., 2].min() - gap, -gap)]
    views = [View.SHORT_AXIS] * len(planes) + [View.FOUR_CHAMBER, View.TWO_CHAMBER] * long_axis
    upright = [((0.1, 0.1, 0), (0, 1, 0)), ((0.1, 0.1, 0), (1, 0, 0))] * long_axis
    origins, normals = np.array([*planes, *upright]).swapaxes(0, 1)
    walls = {
        Border.LV_ENDOCARDIUM: parts.lv,
        Border.LV_EPICARDIUM: parts.lv_epicardium,
        Border.RV_SEPTUM: np.flatnonzero(parts.from_horn < 0),
        Border.RV_ENDOCARDIUM: np.flatnonzero(parts.from_horn >= 0),
        Border.MITRAL_VALVE: parts.lv_rim,
    }
    edges = sides(parts.faces(*Label))
    own = {border: edges[np.isin(edges, on).all(axis=1) & (edges[:, 0] < edges[:, 1])] for border, on in walls.items()}
    for frame, number in np.ndindex(len(cycle), len(views)):
        held = cycle[frame] + (0 if shifts is None else shifts[number])
        above_plane = (held - origins[number]) @ normals[number]
        for border, ends in own.items():
            first, second = above_plane[ends.T]
            cut = first * second < 0
            start, end = held[ends[cut].T]
            found = start + (first[cut] / (first - second)[cut])[:, None] * (end - start)
            rows.append(np.column_stack([found, np.tile((border, frame, number), (len(found), 1))]))
    table = np.vstack(rows)
    borders, frames, numbers = table[:, 3:].T.astype(int)
    names = tuple(f"slice {number + 1}" for number in range(len(views)))
    return Contours(table[:, :3], borders, frames, numbers, names, tuple(views), normals, len(cycle), origins=origins)
