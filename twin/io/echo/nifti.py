"""3D echo in NIfTI, with time as the fourth or the fifth axis."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from twin.errors import TwinError
from twin.io import nifti
from twin.io.echo.voxels import COLOURED, Stored, check_shape
from twin.units import MILLIMETRES


def read_nifti_volume(path: Path) -> Stored:
    import nibabel
    from nibabel.openers import Opener

    with nifti.decoding():
        with Opener(str(path)) as file:  # nibabel finds no file whose suffix mixes letter cases
            kind = nibabel.Nifti2Image if file.read(8)[4:7] == b"n+2" else nibabel.Nifti1Image
        image: Any = kind.from_file_map({"image": nibabel.FileHolder(str(path))}, mmap=False)
        space, more, stored = image.shape[:3], image.shape[3:], image.dataobj
        if sum(size != 1 for size in more) > 1 or stored.dtype.kind not in "iuf":
            raise TwinError(COLOURED)
        scaled = (stored.slope, stored.inter) != (1, 0)
        check_shape(math.prod(more), space, max(stored.dtype.itemsize, 4 * scaled))
        origin, steps, oriented, _ = nifti.nifti_grid(image.header, space)
        voxels = np.moveaxis(stored.get_unscaled().reshape(*space, -1, order="F"), 3, 0)
    if scaled:
        voxels = voxels.astype(np.float32) * np.float32(stored.slope) + np.float32(stored.inter)
    stated = {1: "m", 2: "mm", 3: "um"}.get(int(image.header["xyzt_units"]) % 8)
    scale = MILLIMETRES[stated or "mm"]
    return Stored(voxels, origin / scale, steps / scale, stated, (path,), oriented)
