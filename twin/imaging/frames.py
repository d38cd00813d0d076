"""One cine, given as a NIfTI file for each frame."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from twin.errors import TwinError, located
from twin.imaging.conventions import WALL
from twin.imaging.stack import Stack
from twin.io.nifti import Volume
from twin.io.slices import MAX_PHASES, MAX_VOXELS

MAX_WALL_RATIO = 1.8  # between one heart's frames; experts' labels reach 1.4


def read_frames(files: Sequence[Path], read: Callable[[Path], Volume]) -> Volume:
    """One 3D or 4D file, or several 3D files on one grid."""
    if not 0 < len(files) <= MAX_PHASES:
        raise TwinError(f"{len(files)} files are given. Give from 1 to {MAX_PHASES}, one for each frame.")
    if len(files) == 1:
        return read(files[0])
    volumes: list[Volume] = []
    for number, file in enumerate(files, 1):
        with located(f"file {number}"):
            volumes.append(read(file))
            _check_same_grid(volumes[-1], volumes[0], len(files))
    notes = tuple(dict.fromkeys(note for volume in volumes for note in volume.notes))
    return replace(volumes[-1], voxels=np.concatenate([volume.voxels for volume in volumes]), notes=notes)


def check_one_heart(stack: Stack) -> None:
    walls = stack.areas[WALL].sum(axis=1)
    if len(walls) == 2 and walls.max() > MAX_WALL_RATIO * walls.min():
        raise TwinError(
            f"one file has {walls.max() / walls.min():.1f} times the other's myocardium, so they may be of two "
            "patients. Give frames of one cine."
        )


def _check_same_grid(volume: Volume, first: Volume, count: int) -> None:
    if len(volume.voxels) > 1:
        raise TwinError("it is 4D. Give it alone, or give a 3D file for each frame.")
    if volume.voxels.size * count > MAX_VOXELS:
        raise TwinError(f"the files are over the limit of {MAX_VOXELS // 10**6} million voxels in all. Crop them.")
    placed = np.allclose(volume.steps, first.steps, atol=0.01) and np.allclose(volume.origin, first.origin, atol=1)
    if volume.voxels.shape != first.voxels.shape or not placed:
        raise TwinError("its grid is not the first file's, so they may be of two patients. Give frames of one cine.")
