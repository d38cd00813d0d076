"""Meshing a patch as rows of evenly spaced vertices, with a strip of triangles between neighbouring rows."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.floating]
Ints = NDArray[np.integer]


def unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def arc_lengths(curves: Array) -> Array:
    """(..., point) distance along (..., point, axis) curves."""
    return np.linalg.norm(np.diff(curves, axis=-2, prepend=curves[..., :1, :]), axis=-1).cumsum(axis=-1)


def resample(curve: Array, segments: int, along: Array | None = None) -> Array:
    """(segments + 1, axis) points evenly spaced along the curve, or along another that has as many points."""
    lengths = arc_lengths(curve if along is None else along)
    wanted = np.arange(segments + 1) * (lengths[-1] / max(segments, 1))
    return np.array([np.interp(wanted, lengths, values) for values in curve.T]).T


def even_rows(grid: Array, segments: int) -> Array:
    """A (row, column, 3) grid redrawn as segments + 1 rows, evenly spaced down every column."""
    lengths = arc_lengths(grid.swapaxes(0, 1))
    # Laid end to end with gaps between them, all the columns take one interpolation.
    starts = 2.0 * np.arange(grid.shape[1])
    known = (starts[:, None] + lengths / lengths[:, -1:]).ravel()
    wanted = starts + np.linspace(0, 1, segments + 1)[:, None]
    return np.stack([np.interp(wanted, known, values.ravel()) for values in grid.T], axis=-1)


def stitch(points: Array, first: Ints, second: Ints) -> Ints:
    """(face, 3) triangles between two chains of vertices, wound along the first. The shorter diagonal wins."""
    distances = np.linalg.norm(points[first, None] - points[second], axis=-1)
    triangles, i, j = [], 0, 0
    while i + 1 < len(first) or j + 1 < len(second):
        # The margin settles ties alike on every machine.
        if j + 1 == len(second) or (i + 1 < len(first) and distances[i + 1, j] < distances[i, j + 1] + 1e-6):
            triangles.append((first[i], first[i + 1], second[j]))
            i += 1
        else:
            triangles.append((first[i], second[j + 1], second[j]))
            j += 1
    return np.array(triangles)
