"""Labelled images as training sees them, and their .npz files."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class LabelledStack:
    """Neighbouring slices at one phase, or one long-axis view."""

    patient: str
    group: str  # a diagnosis, say; each group gives its share of the patients left out
    images: NDArray[np.float32]  # (slice, row, column)
    labels: NDArray[np.uint8]  # likewise; 1 RV, 2 myocardium, 3 LV
    spacing: tuple[float, float]  # mm between rows, and between columns

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "LabelledStack":
        with np.load(path) as file:
            down, across = file["spacing"].tolist()
            return cls(str(file["patient"]), str(file["group"]), file["images"], file["labels"], (down, across))
