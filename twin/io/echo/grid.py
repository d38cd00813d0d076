"""Stored voxels brought to one storage order and to mm, and the refusal of grids that are no Cartesian volume."""

from itertools import permutations

import numpy as np
from scipy import ndimage

from twin.errors import TwinError
from twin.io.echo.voxels import NEEDS_3D, SPHERICAL, Echo, Stored
from twin.units import MILLIMETRES
from twin_solvers.arrays import Floats, unit

FIELD_OF_VIEW = (45.0, 400.0)  # mm along the longest side; under a factor of ten, so that one unit fits
THINNEST = 40.0  # mm; no less can hold an LV
_TILTED = np.array([[1, 0.011, 0.023], [-0.013, 1, 0.007], [-0.019, -0.005, 1]])  # LPS's axes, so that no grid ties
_UNORIENTED = (
    "The header gives no orientation, so the array's axes were taken as right-handed. If they are not, the heart is "
    "mirrored, and its anterior and inferior walls are swapped."
)


def arranged(stored: Stored, units: str | None) -> Echo:
    steps, counts = stored.steps, np.array(stored.voxels.shape[1:])
    if not np.isfinite([*steps, stored.origin]).all() or abs(np.linalg.det(unit(steps))) < 0.5:
        raise TwinError("its voxel sizes or directions are singular, so the voxels have no place. Export it again.")
    voxels, notes = stored.voxels, [_UNORIENTED] * (not stored.oriented)
    if voxels.dtype.kind == "f" and not (finite := np.isfinite(voxels)).all():
        voxels = np.where(finite, voxels, voxels.min(where=finite, initial=0))  # levels in dB lie below 0
        notes.append("Voxels that are not numbers were read as black.")
    if _has_time_in_space(voxels):
        raise _time_in_space("its slices all show one sector, so it is", stored)
    scale, guesses = _scale(np.linalg.norm(steps, axis=1) * counts, stored, units)
    cosines = unit(steps) @ _TILTED
    axes = list(max(permutations(range(3)), key=lambda order: np.abs(cosines[order, range(3)]).sum()))
    signs = np.sign(cosines[axes, range(3)])
    affine = np.eye(4)
    affine[:3, :3] = scale * steps[axes].T * signs
    affine[:3, 3] = scale * (stored.origin + ((counts[axes] - 1) * (signs < 0)) @ steps[axes])
    images = np.flip(voxels.transpose(0, *np.add(axes, 1)), tuple(1 + np.flatnonzero(signs < 0)))
    images = np.ascontiguousarray(images, images.dtype.newbyteorder("="))
    return Echo(images, affine + 0.0, stored.files, (*notes, *guesses))


def _scale(extent: Floats, stored: Stored, units: str | None) -> tuple[float, list[str]]:
    """mm for each unit of the (3,) extent, and notes."""
    (low, high), stated = FIELD_OF_VIEW, units or stored.unit
    sides = " × ".join(f"{side:.3g}" for side in extent)
    if np.median(extent) < extent.max() / 8:
        raise TwinError(f"it measures {sides}, so two axes seem to be angles: spherical data, {SPHERICAL}")
    fitting = next((name for name, factor in MILLIMETRES.items() if low <= extent.max() * factor <= high), None)
    if not fitting:
        raise TwinError(
            f"it measures {sides} {stated or 'units'}, but an echo's longest side is {low:g}-{high:g} mm. Correct its "
            "voxel sizes. If it is a 2D clip, give a 3D volume."
        )
    # Most programs write "mm" whatever the numbers are. Metres cannot be mistaken, but cm may be a mouse in mm.
    if stated not in (None, fitting) and (units, stated, fitting) != (None, "mm", "m"):
        raise TwinError(
            f"it measures {sides} {stated}, but an echo's longest side is {low:g}-{high:g} mm. If the numbers are "
            f"in {fitting}, set anatomy.units: {fitting}."
        )
    if (thinnest := extent.min() * MILLIMETRES[fitting]) < THINNEST:
        raise _time_in_space(f"it is only {thinnest:.3g} mm thick, so it is a thin slab, or", stored)
    guessed = fitting not in ("mm", stated)
    return MILLIMETRES[fitting], [f"The voxel sizes fit an echo only in {fitting}, and were read so."] * guessed


def _time_in_space(sign: str, stored: Stored) -> TwinError:
    """A 2D clip has one axis too few, or one for its colours."""
    if min(stored.voxels.shape) <= 4:
        return TwinError(f"{sign} a 2D clip with time as an axis. {NEEDS_3D}")
    return TwinError(f"{sign} saved with time before the space axes. Save it with time last, and its voxel sizes.")


def _has_time_in_space(voxels: np.ndarray) -> bool:
    """Whether a sector's outline stays the same along an axis. A 3D sector is a pyramid, and narrows along each.

    A crop that was padded keeps a square outline too, but that is the same in every frame.
    """
    volume, eighth = voxels[len(voxels) // 2], len(voxels) // 8
    filled = [np.count_nonzero(one > volume.min()) for one in (voxels[eighth], volume, voxels[-1 - eighth])]
    narrows = eighth > 1 and min(filled) < max(filled) / 2
    for axis, size in enumerate(volume.shape):
        slices = volume.take([0, size // 2, -1], axis).swapaxes(0, axis)
        lit = np.array([ndimage.binary_fill_holes(ndimage.maximum_filter(one, 3) > slices.min()) for one in slices])
        outline = lit.max(axis=0)
        is_square = outline.sum() >= 0.9 * outline.any(axis=0).sum() * outline.any(axis=1).sum()
        if outline.mean() > 0.1 and lit.all(axis=0).sum() > 0.97 * outline.sum() and (narrows or not is_square):
            return True
    return False
