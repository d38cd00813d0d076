"""Contours and labels from cine images, through a segmenter."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import numpy as np

from twin.errors import TwinError, located
from twin.imaging import tracing
from twin.imaging.checks import MIN_RING, find_faults, refuse_if_unusable
from twin.imaging.conventions import LV, holds_labels
from twin.imaging.frames import check_one_heart, read_frames
from twin.imaging.long_axis import long_axis, views_of
from twin.imaging.stack import NO_HEART, Stack, posed
from twin.io.contours import REORDERED
from twin.io.dicom_study import read_dicom_study
from twin.io.nifti import Volume, is_nifti, read_nifti, write_labels
from twin.io.results import prepare
from twin.io.slices import MIN_SLICES, Cine, Slice, Traced
from twin.progress import Progress, counted, silent
from twin_solvers.arrays import Floats, Ints

MAX_WIDTH = 1000  # mm


class Segmenter(Protocol):
    def segment(self, images: Floats, spacing: tuple[float, float], *, long_axis: bool = False) -> tuple[Ints, Floats]:
        """Labels (1 RV, 2 myocardium, 3 LV) of (phase, slice, row, column) images, and (phase, slice) confidence."""


def contours_from_cine(
    paths: Path | Sequence[Path], segmenter: Segmenter, progress: Progress = silent, *, use_long_axis: bool = True
) -> Traced:
    """`paths` is a DICOM study's folder, one enhanced DICOM file, a 3D or 4D NIfTI stack, or a stack for each frame."""
    files = (paths,) if isinstance(paths, Path) else tuple(paths)
    cine, oriented = _read_cine(files, progress)
    progress("Segmenting the short axis", 0, 0)
    labels, confidence = _segment(cine.short_axis, segmenter)
    progress("Drawing the contours", 0, 0)
    numbers, notes, slices = np.arange(len(labels)), list(cine.notes), cine.short_axis
    if len(labels) == 2 and (labels[1] == LV).sum() > (labels[0] == LV).sum():
        numbers, slices = numbers[::-1], tuple(replace(one, pixels=one.pixels[::-1]) for one in slices)
        notes.append(REORDERED)
    stack, in_patient_frame, pose_notes = posed(Stack.of(labels[numbers], slices, confidence[numbers]), oriented)
    faults = find_faults(stack)
    refuse_if_unusable(stack, faults)
    if len(files) > 1:
        check_one_heart(stack)
    views = views_of(cine.long_axis, stack) if use_long_axis and in_patient_frame and len(numbers) > 2 else {}
    drawn = []
    for view, one in counted(views.items(), "Segmenting the long axis", len(views), progress):
        labels, confidence = _segment((one,), segmenter, is_long_axis=True)
        drawn.append(long_axis(one, view, labels[:, 0], confidence[:, 0], stack, faults.whole == ""))
    contours = tracing.assembled(stack, faults, drawn, numbers, in_patient_frame, notes + pose_notes)
    contours = replace(contours, left_out=cine.left_out + contours.left_out)
    return Traced(contours, (*stack.slices, *views.values()), cine.files)


def segment_file(image: Path, output: Path, segmenter: Segmenter, progress: Progress = silent) -> tuple[str, ...]:
    """Write the labels of a NIfTI stack on its own grid, and return notes on them.

    Islands and holes are removed. Slices that fail the quality checks stay, for the user to correct, and are noted.
    """
    if not is_nifti(output):
        raise TwinError("the labels are written as NIfTI. End the output's name in .nii or .nii.gz.")
    if output.exists() and output.samefile(image):
        raise TwinError("the labels would overwrite the image. Give the output another name.")
    volume = _read_images(image)
    prepare(output.parent)
    slices = volume.slices()
    progress("Segmenting the short axis", 0, 0)
    found, confidence = _segment(slices, segmenter)
    stack = Stack.of(found, slices, confidence)
    if not (stack.rings >= MIN_RING).any():
        raise TwinError(NO_HEART)
    labels, (row, column), (rows, columns) = np.zeros_like(found), stack.corner, stack.labels.shape[2:]
    order = 1 if stack.slices[0] is slices[0] else -1
    labels[..., row : row + rows, column : column + columns] = stack.labels[:, ::order]
    with located(output), tempfile.TemporaryDirectory(dir=output.parent) as folder:
        write_labels(Path(folder, output.name), labels, volume)
        Path(folder, output.name).replace(output)
    return (*volume.notes, *(f"Check {line}." for line in find_faults(stack).listed(stack, np.arange(len(labels)))))


def _read_cine(files: tuple[Path, ...], progress: Progress) -> tuple[Cine, bool]:
    """The images, and whether their header claims a pose."""
    if not all(map(is_nifti, files)):
        if len(files) > 1:
            raise TwinError("a list holds a NIfTI file for each frame. For DICOM, give the study's one folder.")
        return read_dicom_study(files[0], progress), True
    volume = read_frames(files, _read_images)
    if volume.voxels.shape[1] < MIN_SLICES:
        raise TwinError(f"too few slices: it has {volume.voxels.shape[1]}. Give the whole short-axis stack.")
    return Cine(volume.slices(), (), files, notes=volume.notes), volume.oriented


def _read_images(path: Path) -> Volume:
    volume = read_nifti(path)
    if volume.voxels.min() == volume.voxels.max():
        raise TwinError("no heart was found in it: it is blank. Export the images again.")
    if holds_labels(volume.voxels):
        raise TwinError("it holds labels, not images: its voxels are a few whole numbers. Give it as `labels`.")
    return volume


def _segment(slices: tuple[Slice, ...], segmenter: Segmenter, *, is_long_axis: bool = False) -> tuple[Ints, Floats]:
    images = np.stack([one.pixels for one in slices], axis=1, dtype=np.float32)
    if (width := np.multiply(images.shape[2:], slices[0].plane.spacing).max()) > MAX_WIDTH:
        raise TwinError(f"its images are {width:.0f} mm wide, over the limit of {MAX_WIDTH}. Correct their pixel size.")
    labels, confidence = segmenter.segment(images, slices[0].plane.spacing, long_axis=is_long_axis)
    return labels.astype(np.uint8), confidence
