"""Labels as a network leaves them, cleared of islands, holes and papillary muscles."""

import numpy as np
from scipy import ndimage

from twin.imaging.conventions import LV, RV, WALL
from twin_solvers.arrays import Floats, Ints, Mask

TOUCHING = np.ones((3, 3), bool)
MIN_PIECE = 12.0  # mm²
PAPILLARY_RADIUS = 12.0  # mm; a wider dent in the LV cavity is its shape
PAPILLARY_DEPTH = 3.5  # mm


def bounds(mask: Mask, margin: int) -> tuple[slice, slice]:
    """The rows and columns around what is set in a (..., row, column) mask."""
    seen = np.logical_or.reduce(mask.reshape(-1, *mask.shape[-2:]))
    rows, columns = np.flatnonzero(seen.any(axis=1)), np.flatnonzero(seen.any(axis=0))
    return (
        slice(max(rows[0] - margin, 0), rows[-1] + margin + 1),
        slice(max(columns[0] - margin, 0), columns[-1] + margin + 1),
    )


def without_islands(labels: Ints) -> Ints:
    """One frame's (slice, row, column) labels. A blank slice may cut the heart in two, so what lies in line stays."""
    pieces, count = ndimage.label(labels > 0, np.ones((3, 3, 3)))
    if count < 2:
        return labels
    sizes = np.bincount(pieces.ravel())
    walls = np.bincount(pieces[labels == WALL], minlength=count + 1)
    heart = pieces == np.argmax(walls if walls.any() else np.r_[0, sizes[1:]])
    shadow = ndimage.binary_dilation(heart.any(axis=0), iterations=3)
    in_line = np.bincount(pieces[:, shadow].ravel(), minlength=count + 1) > 0.5 * sizes
    near = ndimage.binary_dilation(heart, [[[1]], [[1]], [[1]]], iterations=2)
    near = np.bincount(pieces[near], minlength=count + 1) > 0
    share = sizes / heart.sum()
    return labels * (in_line & ((share > 0.05) | (near & (share > 0.003))))[pieces]


def tidied(labels: Ints, spacing: Floats, *, long_axis: bool = False) -> tuple[Ints, float]:
    """One slice with one LV and no holes, and the area of a second LV cavity as a share of the first."""
    tidy = np.zeros_like(labels)
    if not labels.any():
        return tidy, 0.0
    box = bounds(labels > 0, 1)
    labels, smallest = labels[box], MIN_PIECE / spacing.prod()
    cavity, second = _largest(labels == LV)
    second *= second * cavity.sum() > 4 * smallest
    cavity = filled(cavity)
    pieces = ndimage.label(cavity | (labels == WALL) | (labels == LV), TOUCHING)[0]
    left = filled(pieces == pieces[cavity][0] if cavity.any() else _largest(pieces > 0)[0])
    if cavity.any() and not long_axis:
        cavity |= _papillary(cavity, spacing) & left
    pieces = ndimage.label((labels == RV) & ~left, TOUCHING)[0]
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    right = (sizes >= max(smallest, sizes.max() * (1 if long_axis else 0.2)))[pieces]
    tidy[box] = np.select([cavity, left & (left.sum() >= smallest), filled(right)], [LV, WALL, RV])
    return tidy, second


def filled(mask: Mask) -> Mask:
    """Several times quicker than `binary_fill_holes`."""
    outside = ndimage.label(np.pad(~mask, 1, constant_values=True))[0]
    return outside[1:-1, 1:-1] != 1


def ring_share(labels: Ints) -> float:
    """The share of the pixels around the LV cavity that are wall; 0 without a cavity."""
    labels = np.pad(labels, 1)
    cavity = labels == LV
    around = ndimage.binary_dilation(cavity) & ~cavity
    return float((labels[around] == WALL).mean()) if around.any() else 0.0


def _largest(mask: Mask) -> tuple[Mask, float]:
    """The largest piece, and the size of the next as a share of it."""
    pieces, count = ndimage.label(mask, TOUCHING)
    if count < 2:
        return mask, 0.0
    sizes = np.bincount(pieces.ravel())[1:]
    return pieces == 1 + np.argmax(sizes), float(np.sort(sizes)[-2] / sizes.max())


def _papillary(cavity: Mask, spacing: Floats) -> Mask:
    """Deep, narrow dents in the cavity. Clinical volumes count these muscles as blood."""
    margin, box = int(PAPILLARY_RADIUS / spacing.min()) + 2, bounds(cavity, 0)
    depth = ndimage.distance_transform_edt(~np.pad(cavity[box], margin), spacing)
    closed = ndimage.distance_transform_edt(depth <= PAPILLARY_RADIUS, spacing) > PAPILLARY_RADIUS
    dents = ndimage.label(closed & (depth > 0))[0]
    muscles = np.zeros_like(cavity)
    muscles[box] = np.isin(dents, dents[closed & (depth > PAPILLARY_DEPTH)])[margin:-margin, margin:-margin]
    return muscles


def dice(first: Mask, second: Mask, axis: int | None = None, *, if_empty: float = 1.0) -> Floats:
    """Twice the overlap over the summed sizes."""
    total = np.count_nonzero(first, axis) + np.count_nonzero(second, axis)
    return np.where(total, 2 * np.count_nonzero(first & second, axis) / np.maximum(total, 1), if_empty)[()]
