"""Training batches: short and long sequences, varied in the ways that scanners and outliners differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation
from torch import Tensor

from twin_models.geomo.arrays import LabelledWall, Wall, at_times, cycle_times, systolic_frame
from twin_models.geomo.graph import Mesh

_CYCLE_STEPS = (0.15, 0.7)  # their share, when no scan is a cycle and when all are
_TAPERED = 0.25  # of hearts
_BLOB = 11.0  # mm, the standard deviation of the bumps that make up smooth noise


@dataclass(frozen=True)
class Batch:
    points: Tensor  # (frame, case, node, 3) mm
    thickness: Tensor  # (frame, case, node) mm
    scarred: Tensor  # (case, node) 0 or 1
    transmurality: Tensor  # (case, node)


def stacked(walls: Sequence[Wall], mesh: Mesh) -> tuple[Tensor, Tensor]:
    """The points and thickness of walls that have equally many frames, with cases second."""
    points, thickness = zip(*((wall.points, wall.thickness) for wall in walls), strict=True)
    return mesh.tensor(np.stack(points, axis=1)), mesh.tensor(np.stack(thickness, axis=1))


class Batches:
    """A step's batch depends on the seed and the step's number alone."""

    def __init__(self, scans: Sequence[LabelledWall], mesh: Mesh, size: int, frames: int, seed: int) -> None:
        self.scans, self.mesh, self.size, self.frames, self.seed = scans, mesh, size, frames, seed
        cycles = np.array([scan.wall.is_cycle for scan in scans])
        self.cycle_share = np.interp(cycles.mean(), (0, 1), _CYCLE_STEPS)
        self.cycle_odds = np.where(cycles, 4, 1) / np.where(cycles, 4, 1).sum()
        points, level = mesh.endocardium.points, mesh.endocardium.longitudinal
        bumps = np.exp(-0.5 * cdist(points, points[::13], "sqeuclidean") / _BLOB**2).T
        # Short-axis slices show the apex and the outflow tract badly.
        doubt = 1 + 1.5 * np.exp(-((level / 0.2) ** 2)) + 1.5 * np.exp(-(((1 - level) / 0.15) ** 2))
        self.bumps = (bumps / np.linalg.norm(bumps, axis=0) * doubt).astype(np.float32)
        self.heights = level.astype(np.float32)
        self.profiles = np.cos(np.pi * np.arange(4)[:, None] * level).astype(np.float32)

    def at(self, step: int) -> Batch:
        random = np.random.default_rng([self.seed, step])
        cycle = random.random() < self.cycle_share
        size = max(self.size // 2, 1) if cycle else self.size
        scans = [self.scans[i] for i in random.choice(len(self.scans), size, p=self.cycle_odds if cycle else None)]
        walls = [self._varied(self._retimed(one.wall, random) if cycle else one.wall.extremes, random) for one in scans]
        labels = (np.stack([getattr(scan, name) for scan in scans]) for name in ("scarred", "transmurality"))
        return Batch(*stacked(walls, self.mesh), *map(self.mesh.tensor, labels))

    def _retimed(self, wall: Wall, random: np.random.Generator) -> Wall:
        """Frames slip in time. Two frames become a cycle in which all of the wall keeps step."""
        slips = random.uniform(-0.5, 0.5, self.frames)
        slips[[0, systolic_frame(self.frames)]] = 0
        given = len(wall.points)
        times = cycle_times(systolic_frame(given), given, self.frames) + slips * given / self.frames
        return Wall(at_times(wall.points, times), at_times(wall.thickness, times))

    def _varied(self, wall: Wall, random: np.random.Generator) -> Wall:
        moved, logs = wall.points - wall.points[0], np.log(wall.thickness.clip(min=0.5))
        course = np.linalg.norm(moved.reshape(len(moved), -1), axis=1)[:, None]
        course /= course.max() + 1e-6
        fields = random.uniform(0.2, 1.2) * random.standard_normal((9, len(self.bumps)), np.float32) @ self.bumps
        trends = random.standard_normal((2, len(self.profiles)), np.float32) @ self.profiles
        size, vigour, thickening = np.exp(random.normal(0, (0.05, 0.08, 0.12))).astype(np.float32)
        points = wall.points[0] + 0.6 * fields[:3].T + vigour * moved + 0.3 * course[..., None] * fields[3:6].T
        logs = logs[0] + vigour * thickening * (logs - logs[0]) + 0.035 * (fields[6] + course * fields[7])
        logs += 0.04 * (trends[0] + course * trends[1])
        if random.random() < _TAPERED:  # long-axis views close the wall off at the valves, most of all in systole
            rim = np.clip(1 - (1 - self.heights) / random.uniform(0.1, 0.3), 0, 1) * (1 + 0.2 * fields[8]).clip(0)
            logs -= rim * (random.uniform(0, 0.3) + random.uniform(0, 0.9) * course)
        turn = Rotation.from_rotvec(random.normal(0, 0.02, 3)).as_matrix().astype(np.float32)
        return Wall((points - points.mean(axis=1, keepdims=True)) @ (size * turn), size * np.exp(logs))
