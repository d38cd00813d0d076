"""Synthetic patients as a user's files: outlines of the cine, and an LGE, in the pose of a typical heart."""

from dataclasses import replace

import numpy as np

from twin.anatomy.frame import posed
from twin.scenario.schema import Axis
from twin.training.synthetic.lge import image_lge
from twin.training.synthetic.scanning import outline
from validation.image_keys import save_guide_points


def save_contours(patient, frames, folder):
    """Returns the true (vertex, 3) end diastole in the same frame."""
    (contours, truth), axes = outline(patient, frames), posed(Axis()).axes
    folder.mkdir(parents=True)
    save_guide_points(folder / "GPFile.txt", replace(contours, points=contours.points @ axes))
    return truth @ axes


def save_paired_scan(patient, frames, folder):
    """One scan of a folder for `twin train scar` and `twin evaluate`."""
    truth, rest = save_contours(patient, frames, folder / "contours"), patient.at([0])[0]
    pose = np.linalg.lstsq(np.column_stack([rest, np.ones(len(rest))]), truth)[0]
    lge = image_lge(patient, 0.8, axes=pose[:3], offset=pose[3], misalignment=3)
    lge.save(folder / "lge_labels.nii.gz", lge.labels)
    return folder
