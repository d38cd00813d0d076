"""The part of a Cartesian volume that the probe scanned. The rest is padding, of whatever value the export chose."""

import numpy as np
from scipy import ndimage

from twin_solvers.arrays import Floats, Mask

_NEAR_BLACK = 1 / 3  # of the sector's range of grey; padding that is no darker than this below it is left alone


def sector_of(images: np.ndarray) -> Mask:
    """(x, y, z) of (frame, x, y, z). A pyramid is convex, so black blood has echoes on both sides along some axis."""
    padding = _padding(images[0])
    if padding is None:
        return np.ones(images.shape[1:], bool)
    lit = (images[0] != padding) | (images[len(images) // 2] != padding)
    inside = np.zeros_like(lit)
    for axis in range(3):
        before = np.logical_or.accumulate(lit, axis)
        inside |= before & np.flip(np.logical_or.accumulate(np.flip(lit, axis), axis), axis)
    return inside


def sampled(volume: np.ndarray, affine: Floats, points: Floats) -> Floats:
    """(...) trilinear values at (..., 3) mm; 0 beyond the volume."""
    return ndimage.map_coordinates(volume, voxel_places(points, affine), np.float32, order=1)


def is_scanned(sector: Mask, affine: Floats, points: Floats) -> Mask:
    """(...) whether the voxels round each of (..., 3) mm are all in the sector."""
    return sampled(sector.view(np.uint8), affine, points) > 0.99


def voxel_places(points: Floats, affine: Floats) -> Floats:
    """(3, ...) from (..., 3) mm."""
    return np.moveaxis((points - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T, -1, 0)


def padded_with_black(images: np.ndarray, sector: Mask) -> np.ndarray:
    """White padding, or -1024, would take the place of the heart's own contrast."""
    padding = _padding(images[0])
    core = images[0, ::2, ::2, ::2][ndimage.binary_erosion(sector[::2, ::2, ::2])]  # the edge may blend with it
    if padding is None or not core.size:
        return images
    black, white = core.min(), core.max()
    if 0 <= float(black) - padding <= _NEAR_BLACK * (float(white) - float(black)):
        return images
    return np.maximum(images, black, where=sector, out=np.full_like(images, black))


def _padding(volume: np.ndarray) -> float | None:
    """The four corners beside the probe lie outside its pyramid, unless the volume was cropped."""
    values, counts = np.unique(volume[np.ix_(*[[0, -1]] * 3)], return_counts=True)
    return float(values[counts.argmax()]) if counts.max() >= 4 else None
