"""Cartesian 3D and 4D echo, or its labels, brought to one storage order and to mm whichever format it is in."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from twin.errors import TwinError, located
from twin.io import nifti
from twin.io.dicom_headers import dicom_files
from twin.io.echo.dicom import read_dicom_volume
from twin.io.echo.itk import data_files, read_metaimage, read_nrrd
from twin.io.echo.vendors import OPEN_FORMATS, unknown_file
from twin.io.echo.voxels import COLOURED, METAIMAGE, NEEDS_3D, NRRD, SPHERICAL, Stored, check_shape, is_volume_file
from twin.units import MILLIMETRES
from twin_solvers.arrays import Floats, unit

FIELD_OF_VIEW = (45.0, 400.0)  # mm along the longest side; under a factor of ten, so that one unit fits
THINNEST = 40.0  # mm; no less can hold an LV
_TILTED = np.array([[1, 0.011, 0.023], [-0.013, 1, 0.007], [-0.019, -0.005, 1]])  # LPS's axes, so that no grid ties
_UNSTATED = "The header gives no orientation, so the array's axes were taken as right-handed."


@dataclass(frozen=True)
class Echo:
    images: np.ndarray  # (frame, x, y, z) in the file's number type; the axes are those nearest to the frame's own
    affine: Floats  # (4, 4) from voxels to mm, in the file's frame as LPS. It is the probe's, not the patient's.
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()


def read_echo(path: Path | Sequence[Path], units: str | None = None) -> Echo:
    """A file, a folder, or a file for each frame. `units` overrules the header's."""
    paths = [path] if isinstance(path, Path) else list(path)
    files = echo_files(paths)
    if not is_volume_file(files[0]):
        return _arranged(read_dicom_volume(files, chosen=len(paths) > 1), units)
    frames: list[Echo] = []
    for file in files:
        with located(file.name * (len(files) > 1 and file in paths)):
            name = file.name.lower()
            read = read_nrrd if name.endswith(NRRD) else read_metaimage if name.endswith(METAIMAGE) else _read_nifti
            frames.append(_arranged(read(file), units))
            if len(files) == 1:
                return frames[0]
            _check_same_grid(frames[-1], frames[0], len(files))
    notes = [note for frame in frames for note in frame.notes]
    notes += ["The files were put in the order of their numbers."] * (len(paths) > 1 and files != paths)
    parts = tuple(part for frame in frames for part in frame.files)
    return Echo(np.concatenate([one.images for one in frames]), frames[0].affine, parts, tuple(dict.fromkeys(notes)))


def echo_files(paths: Sequence[Path]) -> list[Path]:
    """DICOM files or other volumes. Names that differ only in their numbers are sorted by them."""
    files = [file for path in paths for file in _files_in(path)]
    if len({is_volume_file(file) for file in files}) != 1:
        raise TwinError("it mixes DICOM with other formats, or names no file. Give the frames of one echo.")
    parts = {file: re.split(r"(\d+)", str(file).lower()) for file in files}
    if len({tuple(part[::2]) for part in parts.values()}) == 1:
        return sorted(files, key=lambda file: [int(number) for number in parts[file][1::2]])
    if is_volume_file(files[0]) and len(files) > len(paths):
        raise TwinError("the folder's volumes are not numbered as the frames of one echo. Name one file, or list them.")
    return files


def content_of(file: Path) -> tuple[Path, ...]:
    """The files that reading one of `echo_files` depends on."""
    return data_files(file) if is_volume_file(file) else (file,)


def _files_in(path: Path) -> list[Path]:
    path.stat()
    if path.is_file() and is_volume_file(path):
        return [path]
    if files := dicom_files(path):
        return files
    if not path.is_dir():
        raise unknown_file(path)
    files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    if volumes := list(filter(is_volume_file, files)):
        return volumes
    if files:
        raise unknown_file(max(files, key=lambda file: file.stat().st_size))
    raise TwinError(f"the folder holds no echo. Give {OPEN_FORMATS}.")


def _read_nifti(path: Path) -> Stored:
    import nibabel
    from nibabel.openers import Opener

    with nifti.decoding():
        with Opener(str(path)) as file:  # nibabel finds no file whose suffix mixes letter cases
            kind = nibabel.Nifti2Image if file.read(8)[4:7] == b"n+2" else nibabel.Nifti1Image
        image: Any = kind.from_file_map({"image": nibabel.FileHolder(str(path))}, mmap=False)
        space, more, stored = image.shape[:3], image.shape[3:], image.dataobj
        if sum(size != 1 for size in more) > 1 or stored.dtype.kind not in "iuf":
            raise TwinError(COLOURED)
        scaled = (stored.slope, stored.inter) != (1, 0)
        check_shape(math.prod(more), space, max(stored.dtype.itemsize, 4 * scaled))
        origin, steps, _, notes = nifti.nifti_grid(image.header, space)
        voxels = np.moveaxis(stored.get_unscaled().reshape(*space, -1, order="F"), 3, 0)
    if scaled:
        voxels = voxels.astype(np.float32) * np.float32(stored.slope) + np.float32(stored.inter)
    notes = notes if image.header["sform_code"] or image.header["qform_code"] else [_UNSTATED]
    stated = {1: "m", 2: "mm", 3: "um"}.get(int(image.header["xyzt_units"]) % 8)
    scale = MILLIMETRES[stated or "mm"]
    return Stored(voxels, origin / scale, steps / scale, stated, (path,), tuple(notes))


def _arranged(stored: Stored, units: str | None) -> Echo:
    steps, counts = stored.steps, np.array(stored.voxels.shape[1:])
    if not np.isfinite([*steps, stored.origin]).all() or abs(np.linalg.det(unit(steps))) < 0.5:
        raise TwinError("its voxel sizes or directions are singular, so the voxels have no place. Export it again.")
    scale, notes = _scale(np.linalg.norm(steps, axis=1) * counts, stored, units)
    if len(stored.voxels) == 1 and _is_clip(stored.voxels[0]):
        raise TwinError(f"its slices all show one sector, so it is a 2D clip with time as an axis. {NEEDS_3D}")
    cosines = unit(steps) @ _TILTED
    axes = list(max(permutations(range(3)), key=lambda order: np.abs(cosines[order, range(3)]).sum()))
    signs = np.sign(cosines[axes, range(3)])
    affine = np.eye(4)
    affine[:3, :3] = scale * steps[axes].T * signs
    affine[:3, 3] = scale * (stored.origin + ((counts[axes] - 1) * (signs < 0)) @ steps[axes])
    images = np.flip(stored.voxels.transpose(0, *np.add(axes, 1)), tuple(1 + np.flatnonzero(signs < 0)))
    images = np.ascontiguousarray(images, images.dtype.newbyteorder("="))
    if images.dtype.kind == "f" and not np.isfinite(images).all():
        images = np.nan_to_num(images, posinf=0, neginf=0)
        notes.append("Voxels that are not numbers were read as 0.")
    if np.array_equal(np.abs(affine[:3, :3]), np.eye(3)):
        notes.append("The voxels are exactly 1 mm, as when a file has lost its spacing. Check that this is true.")
    return Echo(images, affine + 0.0, stored.files, (*stored.notes, *notes))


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
        clip = "a 2D clip with time as an axis" if len(stored.voxels) == 1 else "saved with time before the space axes"
        raise TwinError(f"it is only {thinnest:.3g} mm thick, so it is a thin slab, or {clip}. {NEEDS_3D}")
    guessed = fitting not in ("mm", stated)
    return MILLIMETRES[fitting], [f"The voxel sizes fit an echo only in {fitting}, and were read so."] * guessed


def _is_clip(volume: np.ndarray) -> bool:
    """Whether a sector's outline stays the same along an axis. A 3D sector is a pyramid, and narrows along each."""
    for axis, size in enumerate(volume.shape):
        slices = np.nan_to_num(volume.take([0, size // 2, -1], axis).swapaxes(0, axis))
        lit = np.array([ndimage.binary_fill_holes(ndimage.maximum_filter(one, 3) > slices.min()) for one in slices])
        outline = lit.max(axis=0)
        box = outline.any(axis=0).sum() * outline.any(axis=1).sum()  # a crop that was padded fills this
        if 0.2 * outline.size < outline.sum() < 0.9 * box and lit.all(axis=0).sum() > 0.97 * outline.sum():
            return True
    return False


def _check_same_grid(frame: Echo, first: Echo, count: int) -> None:
    if len(frame.images) > 1:
        raise TwinError("it is 4D. Give it alone, or give a 3D file for each frame.")
    check_shape(count, frame.images.shape[1:], frame.images.itemsize)
    if frame.images.shape != first.images.shape or not np.allclose(frame.affine, first.affine, 0.002, 0.002):
        raise TwinError("its grid is not the first file's, so they are two acquisitions. Give the frames of one echo.")
