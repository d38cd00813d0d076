"""Names for the kinds of array that pass between functions."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]


def unit(vectors: Floats) -> Floats:
    """Scale (..., 3) vectors to length 1. Zero vectors stay zero."""
    length = np.sqrt(dot(vectors, vectors))[..., None]
    return vectors / np.where(length > 0, length, 1)


def dot(first: Floats, second: Floats) -> Floats:
    """Row-wise scalar product of two (..., 3) arrays."""
    return np.einsum("...i,...i->...", first, second)


def reject(vectors: Floats, direction: Floats) -> Floats:
    """The part of each (..., 3) vector that is perpendicular to a unit direction."""
    return vectors - dot(vectors, direction)[..., None] * direction


def distance_to_segment(points: Floats, start: Floats, end: Floats) -> Floats:
    """Distance from each of the (point, 3) positions to a straight line between two ends."""
    direction = unit(end - start)
    along = np.clip(dot(points - start, direction), 0, np.linalg.norm(end - start))
    return np.linalg.norm(points - start - along[:, None] * direction, axis=1)


def spread_out(points: Floats, count: int, first: int) -> Ints:
    """Up to `count` of the (point, 3) positions, each as far as can be from those before."""
    chosen, gaps = [first], np.full(len(points), np.inf)
    while len(chosen) < min(count, len(points)):
        gaps = np.minimum(gaps, np.linalg.norm(points - points[chosen[-1]], axis=1))
        chosen.append(int(gaps.argmax()))
    return np.array(chosen)


def finite_or_nan(values: Floats) -> Floats:
    """Solvers say "never" with infinity, and results with NaN."""
    return np.where(np.isfinite(values), values, np.nan)
