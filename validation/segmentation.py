"""The cine segmenter against experts on ACDC and Sunnybrook, and against biv-me's automatic contours.

Give a weights file as the argument to score it in place of the shipped one.
"""

import sys
import time
from pathlib import Path

import numpy as np
from matplotlib.path import Path as Polygon
from scipy.spatial import KDTree

from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.masks import dice
from twin.imaging.outlines import outline
from twin.io.contours import Border, View
from twin.io.dicom_headers import open_dicom
from twin.io.dicom_study import read_dicom_study
from twin.io.guide_points import read_guide_points
from twin.training.labelled_cine import read_labelled_cine
from twin.training.scoring import PARTS, score_segmenter
from twin_models.segmenter import Segmenter
from validation.common import data, print_table


def left_out_stacks(segmenter):
    left_out = segmenter.provenance["left out"].split(", ")
    return [stack for stack in read_labelled_cine(data("acdc"), "acdc") if stack.patient in left_out]


def acdc(segmenter):
    """Rows of mean Dice. Each patient's first stack is end diastole."""
    stacks = left_out_stacks(segmenter)
    scores, groups = score_segmenter(segmenter, stacks), np.array([stack.group for stack in stacks])
    sets = {"All": scores, "End diastole": scores[::2], "End systole": scores[1::2]}
    sets |= {group: scores[groups == group] for group in np.unique(groups)}
    rows = [(name, len(some), *some.mean(axis=0)) for name, some in sets.items()]
    return [*rows, ("Median", len(scores), *np.median(scores, axis=0)), ("Worst", 1, *scores.min(axis=0))]


def segment_stack(segmenter, cine):
    images = np.stack([one.pixels for one in cine.short_axis], axis=1)
    return images, segmenter.segment(images, cine.short_axis[0].plane.spacing)[0]


def sunnybrook(segmenter):
    """Dice over the slices that have contours, by part and phase."""
    folder = data("sunnybrook")
    images, labels = segment_stack(segmenter, read_dicom_study(folder / "dicom"))
    centres = np.indices(images.shape[2:])[::-1].reshape(2, -1).T + 0.5  # the contours count from a pixel's corner
    pairs = {}
    for file in sorted(folder.glob("contours/i-contours/*.txt")):
        pixels = open_dicom(folder / "dicom" / f"{int(file.name.split('-')[2])}.dcm", pixels=True).pixel_array
        ((phase, index),) = np.argwhere((images == pixels).all(axis=(2, 3)))
        found, cavity = labels[phase, index].ravel(), Polygon(np.loadtxt(file)).contains_points(centres)
        pairs.setdefault(("LV", phase), []).append((found == LV, cavity))
        if (outer := folder / "contours/o-contours" / file.name.replace("icontour", "ocontour")).exists():
            wall = Polygon(np.loadtxt(outer)).contains_points(centres) & ~cavity
            pairs.setdefault(("myocardium", phase), []).append((found == WALL, wall))
    return [
        (*key, len(masks), dice(*np.swapaxes(masks, 0, 1)), np.mean([dice(*pair) for pair in masks]))
        for key, masks in sorted(pairs.items())
    ]


def distances(labels, plane, points, border):
    """mm from biv-me's points of one border to ours; for a valve, how far ours lies beyond theirs, mid-valve."""
    spacing = np.array(plane.spacing)
    parts = {Border.LV_EPICARDIUM: (LV, WALL), Border.APEX: (LV, WALL), Border.RV_ENDOCARDIUM: RV}
    mask = np.isin(labels, parts.get(border, LV))
    if not mask.any():
        return [np.nan]
    ours, theirs = outline(mask, spacing)[0], plane.pixels(points) * spacing
    ours = np.linspace(ours, np.roll(ours, -1, axis=0), 8).reshape(-1, 2)
    if border != Border.MITRAL_VALVE:
        return KDTree(ours).query(theirs)[0]
    middle = theirs.mean(axis=0)
    inside = mask[tuple((middle / spacing).round().astype(int))]
    return [KDTree(ours).query(middle)[0] * (1 if inside else -1)]


def bivme(segmenter):
    """Rows of mean distances over all frames, for each view; and the frames in which a part was not found."""
    cine, contours = read_dicom_study(data("bivme/dicom")), read_guide_points(data("bivme/contours")).contours
    labels = list(segment_stack(segmenter, cine)[1].swapaxes(0, 1))
    labels += [segmenter.segment(v.pixels[:, None], v.plane.spacing, long_axis=True)[0][:, 0] for v in cine.long_axis]
    planes = [one.plane for one in cine.short_axis + cine.long_axis]
    borders = Border.LV_ENDOCARDIUM, Border.LV_EPICARDIUM, Border.RV_ENDOCARDIUM, Border.APEX, Border.MITRAL_VALVE
    found = {view: {border: [] for border in borders} for view in View if view != View.OTHER}
    for index, view in enumerate(contours.views):
        here = contours.slice == index
        match = np.argmin([np.abs((contours.points[here] - plane.origin) @ plane.normal).mean() for plane in planes])
        for border, means in found.get(view, {}).items():
            for frame in range(contours.frames):
                points = contours.points[here & (contours.frame == frame) & (contours.border == border)]
                if len(points):
                    means.append(np.mean(distances(labels[match][frame], planes[match], points, border)))
    return [
        (
            view,
            *(np.nanmean(np.abs(means)) if means else "-" for means in by_border.values()),
            np.nanmean(by_border[Border.MITRAL_VALVE]) if view != View.SHORT_AXIS else "-",
            sum(np.isnan(means).sum() for means in by_border.values()),
        )
        for view, by_border in found.items()
    ]


def speed(segmenter):
    """CPU and wall seconds for 11 slices of 25 frames."""
    cine = read_dicom_study(data("bivme/dicom"))
    images = np.stack([one.pixels for one in cine.short_axis], axis=1).repeat(2, axis=1)[:, :11]
    cpu, wall = time.process_time(), time.perf_counter()
    segmenter.segment(images, cine.short_axis[0].plane.spacing)
    return time.process_time() - cpu, time.perf_counter() - wall


if __name__ == "__main__":
    model = Segmenter.load(Path(sys.argv[1]) if sys.argv[1:] else None)
    print_table("Dice on the ACDC patients left out of training", ("Stacks", "Number", *PARTS), acdc(model))
    header = "Part", "Phase", "Slices", "Dice of the stack", "Mean Dice of a slice"
    print_table("Sunnybrook, never trained on", header, sunnybrook(model))
    header = "View", "LV endocardium", "LV epicardium", "RV", "Apex", "Mitral valve", "Its bias to the atrium", "Missed"
    print_table("Distance from biv-me's automatic contours (mm)", header, bivme(model))
    print_table("Segmenting 275 images", ("CPU (s)", "Wall (s)"), [speed(model)])
