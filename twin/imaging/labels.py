"""Contours from label files, drawn by hand or by a user's own network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from twin.errors import TwinError, located
from twin.imaging import tracing
from twin.imaging.checks import find_faults, refuse_if_unusable
from twin.imaging.conventions import LV, WALL, Convention, in_roles
from twin.imaging.reslicing import short_axis_labels
from twin.imaging.stack import NO_HEART, Stack, posed
from twin.io.contours import REORDERED
from twin.io.nifti import Volume, read_nifti
from twin.io.slices import MAX_PHASES, MAX_VOXELS, Traced
from twin_solvers.arrays import Ints

MAX_WALL_RATIO = 1.8  # between one heart's frames; experts' labels reach 1.4


def contours_from_labels(paths: Path | Sequence[Path], convention: str | Convention | None = None) -> Traced:
    """`paths` is one 3D or 4D NIfTI file, or a 3D file for each frame. Of two frames, the fuller comes first."""
    files = (paths,) if isinstance(paths, Path) else tuple(paths)
    volume, labels, notes = _read_frames(files, convention)
    numbers = _chosen_frames(labels)
    if len(numbers) == 2 and numbers[0] > numbers[1]:
        notes.append(REORDERED)
    if len(numbers) < len(labels):
        notes.append(f"Only {len(numbers)} of the {len(labels)} frames are labelled.")
    labels = labels[numbers]
    slices = replace(volume, voxels=labels).slices()
    if resliced := short_axis_labels(labels, volume):
        labels, slices = resliced
        notes.append("The labels were cut into new slices across the LV's axis.")
    stack, in_patient_frame, pose_notes = posed(Stack.of(labels, slices), volume.oriented)
    faults = find_faults(stack)
    refuse_if_unusable(stack, faults)
    if len(files) > 1:
        _check_one_heart(stack)
    contours = tracing.assembled(stack, faults, [], numbers, in_patient_frame, notes + pose_notes)
    return Traced(contours, stack.slices, files)


def _read_frames(files: tuple[Path, ...], convention: str | Convention | None) -> tuple[Volume, Ints, list[str]]:
    if not 0 < len(files) <= MAX_PHASES:
        raise TwinError(f"{len(files)} label files are given. Give from 1 to {MAX_PHASES}, one for each frame.")
    frames, notes, first = [], [], None
    for number, file in enumerate(files, 1):
        with located(f"file {number}" * (len(files) > 1)):
            volume = read_nifti(file)
            first = first or volume
            if len(files) > 1:
                _check_same_grid(volume, first, len(files))
            labels, found = in_roles(volume.voxels, volume.spacing, convention)
        frames.append(labels)
        notes += [*volume.notes, *found]
    return volume, np.concatenate(frames), list(dict.fromkeys(notes))


def _check_same_grid(volume: Volume, first: Volume, count: int) -> None:
    if len(volume.voxels) > 1:
        raise TwinError("it is 4D. Give it alone, or give a 3D file for each frame.")
    if volume.voxels.size * count > MAX_VOXELS:
        raise TwinError(f"the files are over the limit of {MAX_VOXELS // 10**6} million voxels in all. Crop them.")
    placed = np.allclose(volume.steps, first.steps, atol=0.01) and np.allclose(volume.origin, first.origin, atol=1)
    if volume.voxels.shape != first.voxels.shape or not placed:
        raise TwinError("its grid is not the first file's, so they may be of two patients. Give frames of one cine.")


def _chosen_frames(labels: Ints) -> Ints:
    """Data sets often label only end diastole and end systole in a 4D file, and leave the rest blank."""
    sizes = np.count_nonzero(labels == LV, axis=(1, 2, 3))
    labelled = np.flatnonzero(sizes)
    if not len(labelled):
        raise TwinError(NO_HEART)
    if len(labelled) > 2:
        return np.arange(len(labels))
    return labelled[np.argsort(-sizes[labelled], kind="stable")]


def _check_one_heart(stack: Stack) -> None:
    walls = stack.areas[WALL].sum(axis=1)
    if len(walls) == 2 and walls.max() > MAX_WALL_RATIO * walls.min():
        raise TwinError(
            f"one file has {walls.max() / walls.min():.1f} times the other's myocardium, so they may be of two "
            "patients. Give frames of one cine."
        )
