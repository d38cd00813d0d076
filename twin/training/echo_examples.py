"""3D echo volumes with their known LV: what the echo network learns from and is scored on."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from twin_solvers.arrays import Floats


@dataclass(frozen=True)
class EchoExample:
    patient: str  # all scans of one patient stay in one split
    images: NDArray[np.uint8]  # (frame, x, y, z)
    affine: Floats  # (4, 4) from voxels to mm, in a right-handed world
    meshes: Floats  # (frame, 2, vertex, 3) mm, endocardium then epicardium; NaN in unlabelled frames
    labels: NDArray[np.uint8]  # (frame, x, y, z) 1 cavity, 2 myocardium; 0 throughout in unlabelled frames
    end_diastole: int  # frames
    end_systole: int
    unusual: bool = False  # simulated with imaging settings outside the training range

    def save(self, path: Path) -> None:
        """Uncompressed, since training reads it again and again."""
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, **vars(replace(self, meshes=self.meshes.astype(np.float32))))
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> "EchoExample":
        with np.load(path) as saved:
            return cls(**{name: value if value.ndim else value.item() for name, value in saved.items()})
