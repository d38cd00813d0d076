"""Improving one solution: by gradients, and by moving its origins from node to node."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from twin.studies.calibration.descent import Point, descend
from twin.studies.calibration.fits import Fit
from twin.studies.calibration.problem import SHARP, Problem, lag_key
from twin.studies.calibration.targets import MEMORY, SPACING
from twin_solvers.arrays import Floats, spread_out

_NEIGHBOURS, _HOPS = 9, 3  # sites tried around an origin, and the most moves at one reach
_STIFFNESS = 6.0  # of the other unknowns, beside their prior, when a site is judged


@dataclass(frozen=True)
class Draw:
    """What one member of the ensemble sees in place of the prior's centre and the data."""

    centre: Floats | float = 0.0
    noise: Floats | float = 0.0
    scale: float = 1.0  # of the residuals' standard deviation


_AS_GIVEN = Draw()


@dataclass(frozen=True)
class Solution:
    problem: Problem
    point: Point

    @property
    def fit(self) -> Fit:
        return self.problem.fit(self.point.position)

    @property
    def lags(self) -> list[float]:
        values = self.problem.space.values(self.point.position)
        return [float(values[lag_key(index)]) for index in range(len(self.problem.models))]

    @property
    def excess(self) -> float:
        """The size of the residuals over the size that was expected."""
        return float(np.sqrt(np.mean(self.point.residuals**2) * MEMORY / SPACING))

    def cost(self, scale: float = 1.0) -> float:
        point, problem = self.point, self.problem
        return problem.handicap * (replace(point, residuals=point.residuals / scale).cost(0.0) + problem.surprise)


def improved(
    problem: Problem, position: Floats, steps: int, blur: float = SHARP, reach: float = 0.0, draw: Draw = _AS_GIVEN
) -> Solution:
    """Origins move in hops of up to `reach` mm, midway through the descent."""

    def evaluate(problem: Problem, position: Floats) -> Point:
        point = problem.evaluate(position, blur)
        return Point(position, (point.residuals - draw.noise) / draw.scale, lambda: point.jacobian() / draw.scale)

    if problem.origins and reach:
        point = descend(partial(evaluate, problem), position, (steps + 1) // 2, draw.centre)
        position, jacobian = point.position, point.jacobian()
        curvature = np.linalg.inv(jacobian.T @ jacobian + _STIFFNESS * np.eye(len(position)))

        def promise(problem: Problem) -> float:
            """The cost once the other unknowns have adjusted, to first order."""
            residuals = evaluate(problem, position).residuals
            slope = jacobian.T @ residuals + position - draw.centre
            return float(residuals @ residuals - slope @ curvature @ slope)

        for case in problem.origins:
            for _ in range(_HOPS):
                here, problem = problem, min(_around(problem, case, reach), key=promise)
                if problem.origins == here.origins:
                    break
    point = descend(partial(evaluate, problem), position, steps, draw.centre)
    return Solution(problem, replace(point, residuals=point.residuals * draw.scale + draw.noise))


def _around(problem: Problem, case: str, reach: float) -> list[Problem]:
    """The problem itself, and with that case's origin at sites around it."""
    model, origin = next(m for m in problem.models if m.target.case.family == case), problem.origins[case]
    points = model.sketch.heart.volume.points
    near = model.sites[np.linalg.norm(points[model.sites] - points[origin], axis=1) <= reach]
    chosen = near[spread_out(points[near], 1 + _NEIGHBOURS, int(np.argmax(near == origin)))]
    return [replace(problem, origins=problem.origins | {case: int(node)}) for node in chosen]


def ranked(solutions: Iterable[Solution]) -> list[Solution]:
    """Where even the best departs from the recording more than expected, the prior counts for more."""
    solutions = list(solutions)
    scale = max(min(solution.excess for solution in solutions), 1.0)
    return sorted(solutions, key=lambda solution: solution.cost(scale))
