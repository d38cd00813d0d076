"""Training examples as .npz files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np


@dataclass(frozen=True)
class Stored:
    def save(self, path: Path) -> None:
        """Uncompressed, since training reads it again and again. Arrays are kept in single precision."""
        fields: dict[str, Any] = {
            name: value.astype(np.float32) if np.ndim(value) and value.dtype == float else value
            for name, value in vars(self).items()
        }
        partial = path.with_suffix(".partial")
        with partial.open("wb") as file:
            np.savez(file, **fields)
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as saved:
            return cls(**{name: value if value.ndim else value.item() for name, value in saved.items()})
