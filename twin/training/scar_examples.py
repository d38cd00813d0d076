"""A moving heart with its known scar: what scar prediction learns from and is scored on."""

from dataclasses import dataclass

import numpy as np

from twin.anatomy.motion import MovingHeart
from twin.training.stored import Stored
from twin_solvers.arrays import Floats, Mask


@dataclass(frozen=True)
class Example(Stored):
    patient: str  # all scans of one patient stay in one split
    group: str  # a diagnosis, or empty
    points: Floats  # (frame, vertex, 3) mm, the fitted template in any pose; frame 0 is end diastole
    end_systole: int  # a frame
    scarred: Mask  # (LV vertex,) in the order of `atlas().lv`
    transmurality: Floats  # (LV vertex,) 0 where not scarred
    mesh_error: float  # mm, the mean distance of the contours from the fitted surface

    @classmethod
    def of(cls, heart: MovingHeart, scarred: Mask, transmurality: Floats, patient: str, group: str = "") -> "Example":
        points = np.roll(heart.points, -heart.end_diastole, axis=0)
        end_systole = (heart.end_systole - heart.end_diastole) % len(points)
        error = float(np.nanmean(heart.distances[heart.used]))
        return cls(patient, group, points, end_systole, scarred, transmurality * scarred, error)
