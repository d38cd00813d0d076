"""Synthetic patients as a user's files: outlines of the cine, and an LGE, in the pose of a typical heart."""

from dataclasses import replace

import numpy as np

from twin.anatomy.frame import posed
from twin.io.contours import Border, View
from twin.scenario.schema import Axis
from twin.training.synthetic.lge import image_lge
from twin.training.synthetic.scanning import outline

_GUIDE_NAMES = {
    Border.LV_ENDOCARDIUM: "SAX_LV_ENDOCARDIAL",
    Border.LV_EPICARDIUM: "SAX_LV_EPICARDIAL",
    Border.RV_SEPTUM: "SAX_RV_SEPTUM",
    Border.RV_ENDOCARDIUM: "SAX_RV_FREEWALL",
}


def save_guide_points(path, contours):
    """The walls on the short axes, in biv-me's format."""
    rows = [
        f"{x:.3f}\t{y:.3f}\t{z:.3f}\t{_GUIDE_NAMES[border]}\t{index}\t1\t{frame}"
        for (x, y, z), border, index, frame in zip(
            contours.points, contours.border, contours.slice, contours.frame, strict=True
        )
        if border in _GUIDE_NAMES and contours.views[index] == View.SHORT_AXIS
    ]
    path.write_text("\n".join(["x\ty\tz\tcontour type\tsliceID\tweight\ttime frame", *rows]) + "\n")
    return path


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
