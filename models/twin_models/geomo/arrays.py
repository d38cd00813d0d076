"""What the networks are given, as NumPy arrays."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SEGMENTS = 17
CYCLE_FRAMES = 10
_SYSTOLE = 0.4  # of a resampled cycle


@dataclass(frozen=True)
class Endocardium:
    """The mesh that all hearts share, in a frame whose z axis runs through the apex toward the base."""

    points: NDArray[np.floating]  # (node, 3) mm, of a typical heart
    faces: NDArray[np.integer]  # (face, 3), wound out of the muscle
    circumferential: NDArray[np.floating]  # (node,) 0 at the posterior junction, by the free wall to 2/3, and on to 1
    longitudinal: NDArray[np.floating]  # (node,) 0 at the apex, 1 at the base
    segments: NDArray[np.integer]  # (node,) AHA, 1-17
    areas: NDArray[np.floating]  # (node,) mm²


@dataclass(frozen=True)
class Wall:
    """One heart in the endocardium's frame: end diastole and end systole, or a cycle at `cycle_times`."""

    points: NDArray[np.float32]  # (frame, node, 3) mm
    thickness: NDArray[np.float32]  # (frame, node) mm

    @property
    def is_cycle(self) -> bool:
        return len(self.points) > 2

    @property
    def extremes(self) -> "Wall":
        """End diastole and end systole alone."""
        frames = [0, systolic_frame(len(self.points))]
        return Wall(self.points[frames], self.thickness[frames])


@dataclass(frozen=True)
class LabelledWall:
    patient: str
    wall: Wall
    scarred: NDArray[np.bool_]  # (node,)
    transmurality: NDArray[np.floating]  # (node,) 0-1


def systolic_frame(frames: int) -> int:
    return round(_SYSTOLE * frames)


def cycle_times(end_systole: int, given: int, wanted: int = CYCLE_FRAMES) -> NDArray[np.floating]:
    """(wanted,) times in given frames, with end systole at `systolic_frame` whatever the heart rate and the scanner."""
    return np.interp(np.arange(wanted), [0, systolic_frame(wanted), wanted], [0, end_systole, given])


def at_times(values: NDArray, times: NDArray[np.floating]) -> NDArray:
    """A periodic (frame, ...) series between its frames."""
    before, share = times.astype(int), (times % 1).astype(values.dtype).reshape(-1, *[1] * (values.ndim - 1))
    return (1 - share) * values[before % len(values)] + share * values[(before + 1) % len(values)]
