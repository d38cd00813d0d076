"""3D and 4D NIfTI, brought to one storage order whichever order the file has."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twin.errors import TwinError
from twin.io.slices import MAX_PHASES, MAX_VOXELS, TYPICAL_AXIS, Plane, Slice
from twin_solvers.arrays import Floats, Ints, unit

SUFFIXES = (".nii", ".nii.gz")
MAX_SKEW = 10.0  # degrees from a right angle, within the slices
FIELD_OF_VIEW = (20.0, 2500.0)  # mm, along any axis
_RAS_TO_LPS = np.diag([-1.0, -1, 1, 1])
_MM = {1: 1000.0, 3: 0.001}  # by NIfTI's codes for metres and micrometres
# Directions that pick and orient the slice and row axes. They are oblique so that no usual grid gives a tie.
_OBLIQUE = TYPICAL_AXIS, np.array([-0.21, 0.33, -0.92])
_ALIGNED = np.array([0.01, 0.02, 1.0]), np.array([0.01, 1.0, 0.02])


@dataclass(frozen=True)
class Volume:
    """Voxel (slice, row, column) lies at `origin + (slice, row, column) @ steps`, in LPS mm."""

    voxels: np.ndarray  # (phase, slice, row, column), in the file's number type
    origin: Floats  # (3,)
    steps: Floats  # (3, 3)
    oriented: bool  # whether the header claims a pose in the patient; if not, it may even mirror the heart
    notes: tuple[str, ...]
    header: Any  # the file's, for writing on its grid
    axes: tuple[int, ...]  # the file's axis for slice, row and column
    flips: tuple[int, ...]  # those of the file's axes that were reversed

    @property
    def spacing(self) -> Floats:
        """Between slices, rows and columns, mm."""
        return np.linalg.norm(self.steps, axis=1)

    def slices(self) -> tuple[Slice, ...]:
        """Numbered from 1 as the file stores them."""
        count, (through, down, across) = self.voxels.shape[1], self.steps
        numbers = range(count, 0, -1) if self.axes[0] in self.flips else range(1, count + 1)
        return tuple(
            Slice(f"slice {number}", Plane(self.origin + index * through, down, across), self.voxels[:, index])
            for index, number in enumerate(numbers)
        )


def is_nifti(path: Path) -> bool:
    return path.name.lower().endswith(SUFFIXES)


def is_aligned(directions: Floats) -> bool:
    """Whether each of the (..., 3) directions lies along one of the patient's axes."""
    return bool((np.abs(unit(directions)).max(axis=-1) > 1 - 1e-6).all())


def read_nifti(path: Path) -> Volume:
    import nibabel

    if not is_nifti(path):
        raise TwinError("it is not a NIfTI file. Give a .nii or .nii.gz file.")
    path.stat()
    with decoding():
        image: Any = nibabel.load(path, mmap=False)
        shape = _checked_shape(image)
        origin, steps, oriented, notes = nifti_grid(image.header, shape)
        axes, flips = _storage_order(steps)
        origin = origin + sum((shape[axis] - 1) * steps[axis] for axis in flips) if oriented else np.zeros(3)
        steps = np.array([-steps[axis] if axis in flips else steps[axis] for axis in axes]) + 0.0
        notes += _check_grid(steps, np.array(shape)[list(axes)])
        stored = np.asanyarray(image.dataobj).reshape(shape)
    voxels = np.ascontiguousarray(np.flip(stored, flips).transpose(3, *axes), stored.dtype.newbyteorder("="))
    if voxels.dtype.kind == "f" and not np.isfinite(voxels).all():
        voxels = np.nan_to_num(voxels, posinf=0, neginf=0)
        notes.append("Voxels that are not numbers were read as 0.")
    return Volume(voxels, origin, steps, oriented, tuple(notes), image.header, axes, flips)


def write_labels(path: Path, labels: Ints, like: Volume) -> None:
    """Save (phase, slice, row, column) labels with the storage order and the geometry of the file that `like` is."""
    import nibabel

    stored = np.flip(labels.transpose(*(1 + np.argsort(like.axes)), 0), like.flips)
    header = like.header.copy()
    header.extensions.clear()
    header.set_data_dtype(np.uint8)
    header.set_intent("label")
    for name in ("descrip", "aux_file", "db_name"):  # free text, which may name the patient
        if name in header:
            header[name] = b""
    header["cal_min"] = header["cal_max"] = 0
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    kind(stored.reshape(header.get_data_shape()).astype(np.uint8), None, header).to_filename(path)


@contextmanager
def decoding() -> Iterator[None]:
    from nibabel.filebasedimages import ImageFileError
    from nibabel.spatialimages import HeaderDataError
    from nibabel.wrapstruct import WrapStructError

    try:
        yield
    except (ImageFileError, HeaderDataError, WrapStructError, EOFError, OSError, ValueError, zlib.error) as error:
        if getattr(error, "errno", None):
            raise
        raise TwinError("it is cut short, damaged or not NIfTI. Copy or export it again.") from error


def _checked_shape(image: Any) -> tuple[int, ...]:
    """Three sizes in space and one in time. ITK writes time as a fifth axis."""
    space, more = image.shape[:3], [size for size in image.shape[3:] if size != 1]
    if len(space) < 3 or min(space) < 2:
        raise TwinError("too few slices: it holds one. Give the whole short-axis stack.")
    if len(more) > 1 or image.get_data_dtype().kind not in "iuf":
        raise TwinError("it has colours or channels. Give one number a voxel, in 3D or with time as the fourth axis.")
    shape = (*space, math.prod(more))
    limit = MAX_VOXELS * 4 // max(image.get_data_dtype().itemsize, 4)
    if math.prod(shape) > limit or shape[3] > MAX_PHASES:
        raise TwinError(
            f"it is {' × '.join(map(str, image.shape))}, over the limit of {limit // 10**6} million voxels and "
            f"{MAX_PHASES} phases. Crop it around the heart and keep one cycle."
        )
    return shape


def nifti_grid(header: Any, shape: tuple[int, ...]) -> tuple[Floats, Floats, bool, list[str]]:
    """The origin and each stored axis's step in LPS mm, whether they are a pose in the patient, and notes."""
    sizes = np.abs(header["pixdim"][1:4]).astype(float)
    oriented = bool(header["sform_code"] or header["qform_code"])
    affine = header.get_best_affine() if oriented else _RAS_TO_LPS
    if header["qform_code"] and _is_placeholder(affine[:3, :3].T) and not is_aligned(header.get_qform()[:3, :3].T):
        affine = header.get_qform()
    affine = _RAS_TO_LPS @ affine
    origin, steps, notes = affine[:3, 3], affine[:3, :3].T, []
    if not np.isfinite(affine).all() or abs(np.linalg.det(unit(steps))) < 0.1:
        raise TwinError("its affine is singular, so the voxels have no place in space. Convert it from DICOM again.")
    if _is_placeholder(steps) and (not oriented or not np.allclose(sizes, 1)):
        if np.argmax(sizes) != np.argmin(shape[:3]) and sizes.max() > 2 * sizes.min():
            moved = np.abs(steps) @ sizes  # the axes were permuted and pixdim was not
            sizes = moved if np.argmax(moved) == np.argmin(shape[:3]) else sizes
        steps, oriented = np.round(steps) * sizes[:, None], False
        notes.append("The affine has unit spacing and no orientation, so the voxel sizes come from pixdim.")
    scale = _MM.get(int(header["xyzt_units"]) % 8, 1.0)
    return origin * scale, steps * scale, oriented, notes


def _is_placeholder(steps: Floats) -> bool:
    return is_aligned(steps) and np.allclose(np.linalg.norm(steps, axis=1), 1)


def _storage_order(steps: Floats) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The thickest axis runs through the slices. An oblique stack is seen from the apex, as on the scanner."""
    directions, sizes, aligned = unit(steps), np.linalg.norm(steps, axis=1), is_aligned(steps)
    along, downward = (directions @ reference for reference in (_ALIGNED if aligned else _OBLIQUE))
    through = int(np.argmax(np.where(sizes > 0.9 * sizes.max(), np.abs(along), -1)))
    across, down = sorted({0, 1, 2} - {through}, key=lambda axis: abs(downward[axis]))
    turn = np.linalg.det(steps[[across, down, through]]) * along[through] * downward[down] * (1 if aligned else -1)
    signs = {through: along[through], down: downward[down], across: turn}
    return tuple(signs), tuple(axis for axis, sign in signs.items() if sign < 0)


def _check_grid(steps: Floats, counts: Ints) -> list[str]:
    sizes = np.linalg.norm(steps, axis=1)
    if _is_placeholder(steps) and counts.min() < 30:
        raise TwinError(
            f"its voxel sizes are missing: 1 mm each way makes the heart {counts.min()} mm long. Set pixdim or the "
            "affine to the true sizes; saving with a unit affine overwrites them."
        )
    extent = sizes * counts
    if not (FIELD_OF_VIEW[0] <= extent[1:].min() and extent.max() <= FIELD_OF_VIEW[1]):
        raise TwinError(
            f"it measures {' × '.join(f'{size:.3g}' for size in extent)} mm, which is no image of a heart. "
            "Correct its voxel sizes or their unit."
        )
    directions = unit(steps)
    skew = np.degrees(np.arcsin(np.abs(directions @ directions.T - np.eye(3)).clip(max=1)))
    if skew[1, 2] > MAX_SKEW:
        raise TwinError(f"its affine skews the pixels by {skew[1, 2]:.0f}°. Convert it from DICOM again.")
    return [f"The affine is skewed by {skew.max():.2g}°, and was used as it is."] * bool(skew.max() > 0.01)
