"""Contours from label files, drawn by hand or by a user's own network."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from twin.errors import TwinError
from twin.imaging import tracing
from twin.imaging.checks import find_faults, refuse_if_unusable
from twin.imaging.conventions import LV, Convention, in_roles
from twin.imaging.frames import check_one_heart, read_frames
from twin.imaging.reslicing import short_axis_labels
from twin.imaging.stack import NO_HEART, Stack, posed
from twin.io.contours import REORDERED
from twin.io.nifti import Volume, read_nifti
from twin.io.slices import Traced
from twin_solvers.arrays import Ints


def contours_from_labels(paths: Path | Sequence[Path], convention: str | Convention | None = None) -> Traced:
    """`paths` is one 3D or 4D NIfTI file, or a 3D file for each frame. Of two frames, the fuller comes first."""
    files = (paths,) if isinstance(paths, Path) else tuple(paths)
    volume = read_frames(files, lambda file: _read_labels(file, convention))
    labels, notes = volume.voxels, list(volume.notes)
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
        check_one_heart(stack)
    contours = tracing.assembled(stack, faults, [], numbers, in_patient_frame, notes + pose_notes)
    return Traced(contours, stack.slices, files)


def _read_labels(file: Path, convention: str | Convention | None) -> Volume:
    volume = read_nifti(file)
    labels, notes = in_roles(volume.voxels, volume.spacing, convention)
    return replace(volume, voxels=labels, notes=(*volume.notes, *notes))


def _chosen_frames(labels: Ints) -> Ints:
    """Data sets often label only end diastole and end systole in a 4D file, and leave the rest blank."""
    sizes = np.count_nonzero(labels == LV, axis=(1, 2, 3))
    labelled = np.flatnonzero(sizes)
    if not len(labelled):
        raise TwinError(NO_HEART)
    if len(labelled) > 2:
        return np.arange(len(labels))
    return labelled[np.argsort(-sizes[labelled], kind="stable")]
