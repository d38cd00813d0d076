"""3D echo as a file stores it and as it is arranged, and the checks that every reader makes of its header."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twin.errors import TwinError
from twin.io.nifti import SUFFIXES as NIFTI
from twin.io.slices import MAX_PHASES
from twin_solvers.arrays import Floats

NRRD, METAIMAGE = (".nrrd", ".nhdr"), (".mha", ".mhd")
SUFFIXES = NIFTI + NRRD + METAIMAGE
MAX_BYTES = 10**9  # of all the frames, decoded
MAX_SIDE = 2048  # voxels
NEEDS_3D = "Give a 3D or 4D volume, acquired with a matrix probe."
COLOURED = "it has colours or channels. Export the grey-scale volume, without colour Doppler."
NO_SIZES = "its voxel sizes are missing, so the heart's size is unknown. Save it again with its spacing."
SPHERICAL = "not yet scan-converted. Export it resampled to a Cartesian grid."


@dataclass(frozen=True)
class Stored:
    """Voxel (i, j, k) lies at `origin + (i, j, k) @ steps`, in LPS or another right-handed frame."""

    voxels: np.ndarray  # (frame, i, j, k) in the file's number type
    origin: Floats  # (3,)
    steps: Floats  # (3, 3)
    unit: str | None  # of those two, if the header states it
    files: tuple[Path, ...]
    oriented: bool  # whether the header gives the axes' directions; if not, the heart may be mirrored


@dataclass(frozen=True)
class Echo:
    images: np.ndarray  # (frame, x, y, z) in the file's number type; the axes are those nearest to the frame's own
    affine: Floats  # (4, 4) from voxels to mm, in the file's frame as LPS. It is the probe's, not the patient's.
    files: tuple[Path, ...]
    notes: tuple[str, ...] = ()


def is_volume_file(path: Path) -> bool:
    """Whether its name is that of an open format other than DICOM."""
    return path.name.lower().endswith(SUFFIXES)


def check_shape(frames: int, space: tuple[int, ...], item_bytes: int) -> None:
    """Called before the voxels are read."""
    if len(space) < 3 or min(space) < 2:
        raise TwinError(f"it is a 2D {'clip' if frames > 1 else 'image'}. {NEEDS_3D}")
    if frames < 1:
        raise TwinError("it has no frames. Export it again.")
    if frames > MAX_PHASES or max(space) > MAX_SIDE or frames * math.prod(space) * item_bytes > MAX_BYTES:
        raise TwinError(
            f"it is {' × '.join(map(str, (*space, frames)))}, over the limit of {MAX_BYTES / 1e9:g} GB, {MAX_SIDE} "
            f"voxels a side and {MAX_PHASES} frames. Keep one cycle, as 8-bit voxels."
        )
