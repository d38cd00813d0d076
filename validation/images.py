"""The path from image files to contours, on ACDC's expert labels and on real DICOM studies."""

import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np

from twin.imaging.checks import find_faults
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.labels import contours_from_labels
from twin.imaging.stack import Stack, handedness, posed
from twin.io.contours import Border, enclosed_area
from twin.io.dicom_study import read_dicom_study
from twin.io.nifti import read_nifti
from validation.common import data, print_table


def right_half(labels):
    return np.arange(labels.shape[1]) > np.nonzero(labels == LV)[1].mean()


FLAWS = {  # each takes a mid-ventricular slice and its stack
    "blank": lambda labels, _: 0 * labels,
    "half the wall lost": lambda labels, _: labels * ~((labels == WALL) & right_half(labels)),
    "cavity filled in": lambda labels, _: np.where(labels == LV, WALL, labels),
    "ventricles swapped": lambda labels, _: np.array([0, LV, WALL, RV])[labels],
    "RV lost": lambda labels, _: labels * (labels != RV),
    "moved by 30 pixels": lambda labels, _: np.roll(labels, 30, axis=0),
    "the apical slice in its place": lambda _, stack: stack[np.nonzero(stack == LV)[0].max()],
}


def area_errors(contours):
    """% by which each closed LV outline's area differs from that of its pixels."""
    for frame, index in np.argwhere(contours.lv_area > 100):
        on = (contours.frame == frame) & (contours.slice == index) & (contours.border == Border.LV_ENDOCARDIUM)
        yield 100 * (abs(enclosed_area(contours.points[on, :2])) / contours.lv_area[frame, index] - 1)


def restored(files, folder, random):
    """The files with their storage axes permuted and flipped, and the affine and pixdim to match."""
    order, flips = random.permutation(3), random.choice([1, -1], 3)
    for file in files:
        image = nibabel.load(file)
        turned = image.as_reoriented(np.column_stack([order, flips]))
        turned.header["pixdim"][1:4] = image.header["pixdim"][1:4][np.argsort(order)]
        turned.to_filename(folder / file.stem)
    return [folder / file.stem for file in files]


def caught(volume, flaw):
    labels = volume.voxels.copy()
    index = np.flatnonzero((labels[0] == LV).any(axis=(1, 2)))
    index = index[len(index) // 2 - 1]
    labels[0, index] = flaw(labels[0, index], labels[0])
    stack = Stack.of(labels, volume.slices())
    return [line.split(",")[0] for line in find_faults(stack).listed(stack, np.arange(1))] == [f"slice {index + 1}"]


def main():
    random, seconds, alarms, unchanged, errors, scores = np.random.default_rng(0), [], 0, 0, [], []
    found = dict.fromkeys(FLAWS, 0)
    patients = sorted(data("acdc").glob("patient*"))
    for patient in patients:
        files, start = sorted(patient.glob("*_gt.nii.gz")), time.process_time()
        contours = contours_from_labels(files).contours
        seconds.append(time.process_time() - start)
        alarms += len(contours.left_out)
        errors += area_errors(contours)
        with tempfile.TemporaryDirectory() as folder:
            turned = contours_from_labels(restored(files, Path(folder), random)).contours
        unchanged += np.array_equal(turned.points, contours.points)
        volume = read_nifti(files[0])
        pair = np.concatenate([volume.voxels, read_nifti(files[1]).voxels])
        stacks = (Stack.of(labels, volume.slices()) for labels in (pair, volume.voxels))
        scores.append([handedness(posed(stack, volume.oriented)[0]) for stack in stacks])
        for name, flaw in FLAWS.items():
            found[name] += caught(volume, flaw)
    rows = [
        ["slices left out of the experts' labels", alarms],
        ["identical after flipping and permuting the axes", unchanged],
        ["handedness told by the RV's shape alone: two frames, one frame", (np.array(scores) > 0).sum(axis=0)],
        [
            "LV outline area against pixel area, mean and worst (%)",
            f"{np.mean(errors):.3f}, {np.abs(errors).max():.2f}",
        ],
        ["CPU s for two frames", f"{np.median(seconds):.2f}"],
        *([f"that slice alone left out: {name} (synthetic flaw)", count] for name, count in found.items()),
    ]
    print_table(f"Contours from the labels of {len(patients)} ACDC patients", ["measure", "value"], rows)
    rows = []
    for name in ("bivme/dicom", "sunnybrook/dicom"):
        start = time.process_time()
        cine = read_dicom_study(data(name))
        rows.append(
            [name, len(cine.files), len(cine.short_axis), len(cine.long_axis), f"{time.process_time() - start:.2f}"]
        )
    print_table("Reading DICOM", ["study", "files", "short axis", "crossing views", "CPU s"], rows)


if __name__ == "__main__":
    main()
