"""What the echo studies share: the cohort's files, and Dice on a scan's own grid."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from twin.training.echo import labelled_frames
from twin.training.echo_examples import EchoExample
from twin_models.ghostcat.measures import CAVITY, MYOCARDIUM, overlaps, voxelise


def paths(folder, part):
    if not (found := sorted(Path(folder, part).glob("*.npz"))):
        raise SystemExit(f"There are no scans in {Path(folder, part)}; run python -m validation.echo_cohort.")
    return found


def examples(folder, part):
    return map(EchoExample.load, paths(folder, part))


def mean_and_spread(values, digits=3):
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def dice_of(meshes, example):
    """(ED and ES, cavity and myocardium) of a whole clip's meshes."""
    pairs = [(meshes[frame], example.labels[frame]) for frame in labelled_frames(example)]
    return [overlaps(voxelise(mesh, true.shape, example.affine), true) for mesh, true in pairs]


def segmentation_on(labels, affine, example):
    """Likewise of a whole clip's labels on another grid, whose masks are interpolated."""
    scores, mapping = [], np.linalg.solve(affine, example.affine)
    for frame in labelled_frames(example):
        inner, outer = (
            ndimage.affine_transform(mask.astype(np.float32), mapping, output_shape=example.labels.shape[1:], order=1)
            for mask in (labels[frame] == CAVITY, labels[frame] > 0)
        )
        scores.append(overlaps(np.where(inner > 0.5, CAVITY, MYOCARDIUM * (outer > 0.5)), example.labels[frame]))
    return scores
