"""What every reader of images returns."""

from dataclasses import dataclass

from twin_solvers.arrays import Floats


@dataclass(frozen=True)
class Plane:
    """Pixel (row, column) lies at `origin + row * down + column * across`, in LPS mm."""

    origin: Floats  # (3,)
    down: Floats
    across: Floats


@dataclass(frozen=True)
class Slice:
    """One image plane through a cardiac cycle."""

    name: str  # for messages; it never identifies the patient
    plane: Plane
    pixels: Floats  # (phase, row, column) intensities or labels
