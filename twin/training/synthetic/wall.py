"""Positions on the template's LV endocardium, and smooth fields over it."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.spatial.distance import cdist

from twin.anatomy.motion.atlas import atlas
from twin_solvers.arrays import Floats

LATERAL, INFERIOR, SEPTAL, ANTERIOR = np.radians([0, 90, 180, -90])


@dataclass(frozen=True)
class Wall:
    """Each field is (LV vertex,), in the order of `atlas().lv`. Lengths are those of the average heart."""

    turn: Floats  # radians round the long axis
    radius: Floats  # mm from the long axis
    height: Floats  # mm from the apex, along the wall
    distances: Floats  # (LV vertex, LV vertex) mm

    @property
    def level(self) -> Floats:
        """0 at the apex, 1 at the base."""
        return self.height / self.height.max()

    def turn_from(self, turn: float) -> Floats:
        """Radians, from 0 to π."""
        return np.arccos(np.cos(self.turn - turn))

    def facing(self, turn: float, width: float) -> Floats:
        """1 on the meridian at a turn, falling as a bell of a width in radians, and even at the apex."""
        bell, away = np.exp(-0.5 * (self.turn_from(turn) / width) ** 2), self.radius / self.radius.max()
        return bell.mean() + away * (bell - bell.mean())

    def blurred(self, values: Floats, length: float) -> Floats:
        """By a Gaussian whose standard deviation is a length in mm."""
        weights = np.exp(-0.5 * (self.distances / np.float32(length)) ** 2)
        return weights @ values / weights.sum(axis=1)

    def noise(self, random: np.random.Generator, length: float) -> Floats:
        """Of unit variance, and smooth over a length in mm."""
        knots = random.choice(len(self.turn), 200, replace=False)
        weights = np.exp(-0.5 * (self.distances[:, knots] / length) ** 2)
        return weights @ random.standard_normal(len(knots)) / np.linalg.norm(weights, axis=1)


@cache
def wall() -> Wall:
    points = atlas().points[atlas().lv]
    radius, z = np.hypot(*points[:, :2].T), points[:, 2]
    levels = z.min() + np.ptp(z) * np.linspace(0, 1, 60) ** 2
    profile = np.interp(levels, np.sort(z), radius[np.argsort(z)])
    along = np.cumsum(np.hypot(np.diff(levels, prepend=levels[0]), np.diff(profile, prepend=0)))
    turn = np.arctan2(points[:, 1], points[:, 0])
    return Wall(turn, radius, np.interp(z, levels, along), cdist(points, points).astype(np.float32))
