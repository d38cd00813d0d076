"""For each key of an imaged or predicted scar, a phantom's scenario and another value, as `validation.keys` wants."""

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from scipy import ndimage

from tests import phantoms
from twin.scar.prediction import SHIPPED_WEIGHTS

NUMBERS = {"rv": 1, "myocardium": 2, "lv": 3, "core": 4}


def infarcted(labels, turn=130, depths=(0, 40)):
    """A stack of the phantom with label 4 in a sector of its wall, which is so many degrees from the septum."""
    planes = [phantoms.short_axis_plane(depth) for depth in phantoms.DEPTHS]
    points = np.array([plane.points(np.indices(phantoms.SHAPE, float).transpose(1, 2, 0)) for plane in planes])
    x, y, depth = np.moveaxis((points - phantoms.CENTRE) @ phantoms.AXES.T, -1, 0)
    sector = np.cos(np.arctan2(y, x) - np.radians(turn)) > np.cos(np.radians(40))
    return np.where((labels == 2) & sector & (depth > depths[0]) & (depth < depths[1]), 4, labels).astype(np.uint8)


def enhanced(labels, seed=0):
    """An LGE image of such labels."""
    sharp = np.array([250.0, 600, 100, 600, 750])[labels]
    noise = np.random.default_rng(seed).normal(0, 35, labels.shape)
    return (ndimage.gaussian_filter(sharp, 0.6, axes=(-2, -1)) + noise).astype(np.float32)


def _with_other_threshold(path):
    """The shipped network, made to call everything scar."""
    tensors = load_file(SHIPPED_WEIGHTS)
    with safe_open(SHIPPED_WEIGHTS, "np") as file:
        save_file(tensors | {"threshold": np.asarray(0.001 * tensors["threshold"])}, path, file.metadata())
    return path


def trials(folder):
    (full, emptier, later), affine = phantoms.stack_labels([0, 0.5, 0.1])

    def saved(name, voxels):
        return phantoms.save_nifti(folder / f"lge_{name}.nii", voxels, affine)

    heart = {"anatomy": {"resolution": 3, "labels": [saved("full", full), saved("emptier", emptier)]}}
    labels = infarcted(np.roll(later, 1, axis=2))
    # Second numbers: for the rinds of the wall and the RV, the cavity's tip, and a patch beside the core.
    split = np.where((labels == 2) & (infarcted(labels, 160) == 4), 8, labels)
    split[(split == 2) & ~ndimage.minimum_filter(labels > 0, 2, axes=(1, 2))] = 6
    split[:6][split[:6] == 1] = 5
    split[9:][split[9:] == 3] = 7
    numbers = {"rv": [1, 5], "myocardium": [2, 6, 8], "lv": [3, 7], "core": [4]}
    image = saved("image", enhanced(labels))
    masks = heart | {"scar": {"lge": saved("split", split), "convention": numbers}}
    images = heart | {"scar": masks["scar"] | {"image": image, "threshold": "fwhm"}}
    named = {"lge": saved("named", np.array([0, 0, 2, 1, 2], np.uint8)[labels]), "convention": "emidec", "image": image}
    predicted = heart | {"scar": {"predicted": {"threshold": 0.02}}}
    return {
        "scar.lge": (masks, saved("moved", np.roll(split, 1, axis=0))),
        "scar.convention.name": (heart | {"scar": named}, "ukbb"),
        "scar.convention.rv": (masks, [1]),
        "scar.convention.myocardium": (masks, [2, 8]),
        "scar.convention.lv": (masks, [3]),
        "scar.convention.core": (masks, [4, 8]),
        "scar.convention.border_zone": (masks, [8]),
        "scar.image": (images, saved("other", enhanced(infarcted(np.roll(later, 1, axis=2), 200)))),
        "scar.threshold": (images, "2sd"),
        "scar.align": (masks, "none"),
        "scar.rv_insertions": (masks, [[35, 20, 5], [32, 48, 5]]),
        "scar.predicted.threshold": (predicted, 0.98),
        "scar.predicted.weights": (
            heart | {"scar": {"predicted": True}},
            _with_other_threshold(folder / "other.safetensors"),
        ),
    }
