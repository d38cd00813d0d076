"""Labels that were not cut along the short axis, as from CT, cut again."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from twin.imaging.conventions import LV, RV, WALL
from twin.io.nifti import Volume, is_aligned
from twin.io.slices import Plane, Slice
from twin_solvers.arrays import Floats, Ints, reject, unit

SLICE_GAP = 5.0  # mm
PIXEL = 1.25  # mm
MIN_OPENING = 6.0  # mm, in radius
_SQUARE = np.cos(np.radians(12))  # an axis this near one of the grid's is taken to be it
_OBLIQUE = np.cos(np.radians(35))


def short_axis_labels(labels: Ints, volume: Volume) -> tuple[Ints, tuple[Slice, ...]] | None:
    """(frame, slice, row, column) labels across the LV's axis and their slices, or None if they are so already."""
    spacing, directions = volume.spacing, unit(volume.steps)
    thick = spacing[0] > 2.5 * spacing.min() and spacing[0] > 3
    if thick and not (volume.oriented and is_aligned(directions)):
        return None
    box = ndimage.find_objects(labels.any(axis=0).astype(np.uint8))[0]
    labels = np.pad(labels[(slice(None), *box)], ((0, 0), (1, 1), (1, 1), (1, 1)))
    origin = volume.origin + np.array([part.start - 1 for part in box]) @ volume.steps
    axis = _long_axis(labels[np.argmax(np.count_nonzero(labels == LV, axis=(1, 2, 3)))], volume.steps)
    along = np.abs(directions @ axis)
    if thick and along[0] > _OBLIQUE:
        return None
    axis = directions[np.argmax(along)] if along.max() > _SQUARE else axis
    down = unit(reject(directions[1 if along[1] < 0.8 else 2], axis))
    steps = np.array([SLICE_GAP * axis, PIXEL * down, PIXEL * np.cross(down, axis)])
    extent = np.argwhere(labels[:, ::2, ::2, ::2].any(axis=0)) * 2 @ volume.steps @ np.linalg.inv(steps)
    start = np.floor(extent.min(axis=0)) - [1, 4, 4]
    shape = tuple((np.ceil(extent.max(axis=0)) + np.array([2, 5, 5]) - start).astype(int))
    matrix = (steps @ np.linalg.inv(volume.steps)).T
    blur = np.array([0, *(0.35 * spacing[0] / spacing[1:])])  # thick slices would leave steps in the new ones

    def resampled(frame: Ints) -> Ints:
        masks = ((frame == role).astype(np.float32) for role in (RV, WALL, LV))
        soft = (ndimage.gaussian_filter(mask, blur) if thick else mask for mask in masks)
        shares = [ndimage.affine_transform(mask, matrix, matrix @ start, shape, order=1) for mask in soft]
        return np.argmax([1 - sum(shares), *shares], axis=0).astype(np.uint8)

    cut = np.array([resampled(frame) for frame in labels])
    planes = [Plane(origin + start @ steps + index * steps[0], steps[1], steps[2]) for index in range(shape[0])]
    return cut, tuple(Slice(f"new slice {n + 1}", plane, cut[:, n]) for n, plane in enumerate(planes))


def _long_axis(labels: Ints, steps: Floats) -> Floats:
    """From the middle of the cavity's opening to its far end, or along its length if the wall closes it."""
    pieces = ndimage.label(labels == LV)[0]
    cavity = pieces == 1 + np.argmax(np.bincount(pieces.ravel(), minlength=2)[1:])
    points = np.argwhere(cavity) @ steps
    around = ndimage.binary_dilation(cavity) & ~cavity
    bare, lined = (np.argwhere(around & side) @ steps for side in (labels != WALL, labels == WALL))
    clearance = KDTree(lined).query(bare)[0]
    if clearance.max(initial=0) > MIN_OPENING:
        base = bare[clearance > 0.6 * clearance.max()].mean(axis=0)  # a gap in a thin wall is no valve
        reach = np.linalg.norm(points - base, axis=1)
        axis = points[reach > 0.8 * reach.max()].mean(axis=0) - base
        if np.linalg.norm(axis) > MIN_OPENING:
            return unit(axis)
    return np.linalg.eigh(np.cov(points.T, ddof=0))[1][:, -1]
