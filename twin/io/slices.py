"""What every reader of images returns."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twin.io.contours import Contours
from twin_solvers.arrays import Floats, unit

TYPICAL_AXIS = unit(np.array([0.59, -0.63, -0.5]))  # from base to apex, LPS
MIN_SLICES, MAX_SLICES = 3, 200
MAX_VOXELS = 250 * 10**6
MAX_PHASES = 200


@dataclass(frozen=True)
class Plane:
    """Pixel (row, column) lies at `origin + row * down + column * across`, in LPS mm."""

    origin: Floats  # (3,)
    down: Floats
    across: Floats

    @property
    def normal(self) -> Floats:
        """Into the screen."""
        return unit(np.cross(self.across, self.down))

    @property
    def spacing(self) -> tuple[float, float]:
        """Between rows and between columns, mm."""
        return float(np.linalg.norm(self.down)), float(np.linalg.norm(self.across))

    @property
    def pixel_area(self) -> float:
        return float(np.linalg.norm(np.cross(self.across, self.down)))

    def points(self, pixels: Floats) -> Floats:
        """(..., 3) mm of (..., 2) rows and columns."""
        return self.origin + pixels @ np.array([self.down, self.across])

    def pixels(self, points: Floats) -> Floats:
        """(..., 2) rows and columns of (..., 3) points, projected onto the plane."""
        return (points - self.origin) @ np.linalg.pinv(np.array([self.down, self.across]))


@dataclass(frozen=True)
class Slice:
    """One image plane through a cardiac cycle."""

    name: str  # for messages; it never identifies the patient
    plane: Plane
    pixels: np.ndarray  # (phase, row, column) intensities or labels
    missing: tuple[int, ...] = ()  # phases too far from any image to be trusted


@dataclass(frozen=True)
class Cine:
    """A study's cine slices, all with the same phases."""

    short_axis: tuple[Slice, ...]  # in order along their normal, on one grid of pixels
    long_axis: tuple[Slice, ...]  # whatever crosses the stack at about a right angle
    files: tuple[Path, ...]
    left_out: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Traced:
    """Contours and what they came from."""

    contours: Contours
    slices: tuple[Slice, ...]  # the images or labels of each of the contours' slices, in their frame; may be empty
    files: tuple[Path, ...]
