"""The DICOM images that a NIfTI mask was drawn on."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from twin.errors import TwinError
from twin.io.dicom_headers import Image, read_headers
from twin.io.dicom_loops import PARALLEL
from twin.io.dicom_study import decode
from twin.io.nifti import Volume
from twin.io.slices import Slice
from twin.progress import silent
from twin_solvers.arrays import Floats, Mask


def read_dicom_series(path: Path, grid: Volume, wanted: Mask) -> Floats:
    """(slice, row, column) on a volume's grid. Each of the (slice,) wanted needs one image in its plane."""
    images = list({(image.identity, image.index): image for image in read_headers(path, silent)[0]}.values())
    if not images:
        raise TwinError("it holds no DICOM MR image with a position. Give the folder of a series, or a NIfTI file.")
    voxels = np.zeros(grid.voxels.shape[1:], np.float32)
    pixels = np.indices(voxels.shape[1:], float).transpose(1, 2, 0)
    for index, one in enumerate(grid.slices()):
        if wanted[index]:
            image = _under(one, images, min(grid.spacing[0] / 3, 2.0))
            decoded = decode([image])
            if not decoded:
                raise TwinError(f"the image of {one.name} cannot be decoded. Export the series again.")
            places = image.plane.pixels(one.plane.points(pixels)).transpose(2, 0, 1)
            voxels[index] = ndimage.map_coordinates(decoded[image], places, order=1, mode="nearest")
    return voxels


def _under(one: Slice, images: list[Image], tolerance: float) -> Image:
    middle = one.plane.points(np.array(one.pixels.shape[1:]) / 2)
    found = [
        image
        for image in images
        if abs(image.plane.normal @ one.plane.normal) > PARALLEL
        and abs((middle - image.plane.origin) @ image.plane.normal) < tolerance
        and (np.abs(image.plane.pixels(middle) / image.shape - 0.5) < 0.5).all()
    ]
    if not found:
        raise TwinError(f"no image lies under {one.name} of the labels. Give the series that they were drawn on.")
    if len(found) > 1:
        series = ", ".join(map(str, sorted({image.series_number for image in found})))
        raise TwinError(
            f"{len(found)} images lie under {one.name} of the labels (series {series}). "
            "Give a folder with only the one series that they were drawn on."
        )
    return found[0]
