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

    @property
    def heart_centre(self) -> NDArray[np.float64]:
        """mm down and across from the images' middle; 0 without a heart."""
        heart, shape = np.argwhere(self.labels.any(axis=0)), self.labels.shape[1:]
        middle = (heart.min(axis=0) + heart.max(axis=0) + 1) / 2 / shape if len(heart) else np.full(2, 0.5)
        return (middle - 0.5) * np.multiply(shape, self.spacing)

    def save(self, path: Path) -> None:
        np.savez(path, **vars(self))

    @classmethod
    def load(cls, path: Path) -> "LabelledStack":
        with np.load(path) as file:
            down, across = file["spacing"].tolist()
            return cls(str(file["patient"]), str(file["group"]), file["images"], file["labels"], (down, across))
