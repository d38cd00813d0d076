"""Carry points toward their goals by a diffeomorphism of space.

It is composed of cubic B-spline steps. A step is one-to-one if no control point moves by more than 0.403 of the
lattice's spacing along any axis (Choi and Lee, Graphical Models 2000), so goals that cross are never reached.
"""

import numpy as np

from twin_solvers.arrays import Floats
from twin_solvers.jit import inlined, kernel

_LONGEST_STEP = 0.4  # spacings
_SETTLING_STEPS = 4


def flow(points: Floats, goals: Floats, spacing: float) -> Floats:
    """Where (point, 3) positions end up. Detail finer than the spacing is followed only in part."""
    lower = np.minimum(points, goals).min(axis=0) - 4 * spacing
    start, way = (points - lower) / spacing, (goals - points) / spacing
    shape = np.ceil(np.maximum(start, start + way).max(axis=0)).astype(int) + 5
    lattice, moved = np.zeros((*shape, 4)), start.copy()
    steps = int(np.abs(way).max() / (0.8 * _LONGEST_STEP)) + 1
    for step in range(1, steps + _SETTLING_STEPS + 1):
        _step(moved, start + min(step / steps, 1) * way, lattice)
    return lower + spacing * moved


@inlined
def _spline(t: float) -> tuple[float, float, float, float]:
    s = 1 - t
    return s * s * s / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t / 6


@inlined
def _cell(position: float, size: int) -> tuple[int, tuple[float, float, float, float]]:
    """The first of the four control points that reach a position along one axis, and their weights."""
    cell = min(max(int(position), 1), size - 3)
    return cell - 1, _spline(position - cell)


@kernel
def _step(points: Floats, goals: Floats, lattice: Floats) -> None:
    """Each control point takes the mean of the moves that are wanted around it. Positions are in spacings."""
    lattice[:] = 0
    for p in range(len(points)):
        i, u = _cell(points[p, 0], lattice.shape[0])
        j, v = _cell(points[p, 1], lattice.shape[1])
        k, w = _cell(points[p, 2], lattice.shape[2])
        x, y, z = goals[p, 0] - points[p, 0], goals[p, 1] - points[p, 1], goals[p, 2] - points[p, 2]
        for a in range(4):
            for b in range(4):
                for c in range(4):
                    weight = (u[a] * v[b] * w[c]) ** 2
                    lattice[i + a, j + b, k + c, 0] += weight * x
                    lattice[i + a, j + b, k + c, 1] += weight * y
                    lattice[i + a, j + b, k + c, 2] += weight * z
                    lattice[i + a, j + b, k + c, 3] += weight
    controls = lattice.reshape(-1, 4)
    for n in range(len(controls)):
        if controls[n, 3] > 0:
            for axis in range(3):
                controls[n, axis] = min(max(controls[n, axis] / controls[n, 3], -_LONGEST_STEP), _LONGEST_STEP)
    for p in range(len(points)):
        i, u = _cell(points[p, 0], lattice.shape[0])
        j, v = _cell(points[p, 1], lattice.shape[1])
        k, w = _cell(points[p, 2], lattice.shape[2])
        x = y = z = 0.0
        for a in range(4):
            for b in range(4):
                for c in range(4):
                    weight = u[a] * v[b] * w[c]
                    x += weight * lattice[i + a, j + b, k + c, 0]
                    y += weight * lattice[i + a, j + b, k + c, 1]
                    z += weight * lattice[i + a, j + b, k + c, 2]
        points[p, 0] += x
        points[p, 1] += y
        points[p, 2] += z
