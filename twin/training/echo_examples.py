"""3D echo volumes with their known LV: what the echo network learns from and is scored on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twin.training.stored import Stored
from twin_solvers.arrays import Floats


@dataclass(frozen=True)
class EchoExample(Stored):
    patient: str  # all scans of one patient stay in one split
    images: NDArray[np.uint8]  # (frame, x, y, z)
    affine: Floats  # (4, 4) from voxels to mm, in a right-handed world
    meshes: Floats  # (frame, 2, vertex, 3) mm, endocardium then epicardium; NaN in unlabelled frames
    labels: NDArray[np.uint8]  # (frame, x, y, z) 1 cavity, 2 myocardium; 0 throughout in unlabelled frames
    end_diastole: int  # frames
    end_systole: int
    unusual: bool = False  # simulated with imaging settings outside the training range
