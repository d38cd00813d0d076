"""For each scenario key that concerns a scan, a phantom's scenario and another value, as `validation.keys` wants."""

import numpy as np
from safetensors.numpy import load_file, save_file
from scipy import ndimage

from tests import echo_files, phantoms
from twin.imaging.labels import contours_from_labels
from twin.imaging.segmenters import SHIPPED_WEIGHTS
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.echo import Imaging, scan_patient
from validation.paired import save_guide_points


def lifelike(labels):
    """Bright blood and dark muscle in a grey chest, which the learned segmenter takes for a heart."""
    around = ndimage.maximum_filter(labels > 0, 5, axes=(-2, -1))
    sharp = np.where(labels > 0, np.array([0.0, 800, 170, 850])[labels], np.where(around, 330, 60))
    noise = np.random.default_rng(0).normal(0, 12, labels.shape)
    return np.clip(ndimage.gaussian_filter(sharp, 0.7, axes=(-2, -1)) + noise, 0, None).astype(np.uint16)


def save_cine(folder, frames=3):
    """A DICOM study of a short-axis stack and a four-chamber view."""
    datasets = []
    stack = [phantoms.short_axis_plane(depth) for depth in phantoms.DEPTHS[1:-1]]
    for series, planes in enumerate((stack, [phantoms.long_axis_plane(-10)]), 1):
        found = phantoms.classic_series(planes, frames, series)
        labels = np.concatenate([phantoms.plane_labels(plane, phantoms.phases(frames)) for plane in planes])
        for dataset, image in zip(found, lifelike(labels), strict=True):
            dataset.PixelData = image.tobytes()
        datasets += found
    phantoms.save_dicom(folder, datasets)
    return folder


def save_other_weights(path):
    """The shipped weights, each a little larger."""
    tensors = {name: np.asarray(1.003 * tensor, tensor.dtype) for name, tensor in load_file(SHIPPED_WEIGHTS).items()}
    save_file(tensors, path, {"name": "nudged", "trained on": "the same"})
    return path


def _echo_trials(folder):
    scan = scan_patient(draw_patient(FIRST_TEST_SEED, "healthy"), 1, imaging=Imaging(voxel=1.75))
    first, larger = (
        echo_files.save_nifti(folder / f"echo{size}.nii", scan.images, echo_files.scaled(scan.affine, size))
        for size in (1, 1.05)
    )
    scenario = {"anatomy": {"echo": first, "resolution": 3}}
    return {"anatomy.echo": (scenario, larger), "anatomy.rings": (scenario, 32)}


def trials(folder):
    (full, emptier), affine = phantoms.stack_labels([0, 0.2])

    def saved(name, voxels):
        return phantoms.save_nifti(folder / f"{name}.nii", voxels, affine)

    def anatomy(**keys):
        return {"anatomy": {"resolution": 3, **keys}}

    def rind(part, of):
        """The pixels of a part that lie on the edge of a region."""
        return (full == part) & ~ndimage.minimum_filter(of, 2, axes=(1, 2))

    rinds = [rind(1, full > 0), rind(2, full > 0), rind(3, full == 3) & (np.arange(len(full)) > 7)[:, None, None]]
    split = full + 3 * np.any(rinds, axis=0).astype(np.uint8)
    lv_alone = saved("lv_alone", np.where(rinds[1], 4, np.array([0, 0, 2, 1])[full]).astype(np.uint8))
    numbered = anatomy(labels=saved("split", split), convention={"rv": [1, 4], "myocardium": [2, 5], "lv": [3, 6]})
    first, second = saved("full", full), saved("emptier", emptier)
    cine = anatomy(cine=save_cine(folder / "study"))
    points = [
        save_guide_points(file.with_suffix(".txt"), contours_from_labels(file).contours) for file in (first, second)
    ]
    return _echo_trials(folder) | {
        "anatomy.cine": (cine, saved("images", lifelike(full))),
        "anatomy.weights": (cine, save_other_weights(folder / "nudged.safetensors")),
        "anatomy.long_axis": (cine, False),
        "anatomy.labels": (numbered, saved("moved", np.roll(split, 1, 2))),
        "anatomy.contours": (anatomy(contours=points[0]), points[1]),
        "anatomy.convention.name": (anatomy(labels=lv_alone, convention="emidec"), "ukbb"),
        "anatomy.convention.rv": (numbered, [1]),
        "anatomy.convention.myocardium": (numbered, [2]),
        "anatomy.convention.lv": (numbered, [3]),
    }
