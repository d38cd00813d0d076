"""Levenberg-Marquardt descent on residuals and a standard normal prior.

SciPy's solvers spend as long on their SVD as we do on a beat, and cannot stop on a cost with the mesh's roughness.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from twin_solvers.arrays import Floats

_SETTLED = 0.003  # share of the cost; two steps in a row that gain less end the descent


@dataclass(frozen=True)
class Point:
    position: Floats  # (unknown,)
    residuals: Floats  # (residual,) in standard deviations
    jacobian: Callable[[], Floats]  # (residual, unknown); only worked out where a step is taken from

    def cost(self, centre: Floats | float) -> float:
        """Twice the negative log posterior."""
        return float(np.sum(self.residuals**2) + np.sum((self.position - centre) ** 2))


def descend(evaluate: Callable[[Floats], Point], start: Floats, steps: int, centre: Floats | float = 0.0) -> Point:
    """The best point found in `steps` evaluations. `centre` is the prior's."""
    best, damping, idle = evaluate(start), 30.0, 0
    jacobian = best.jacobian()
    for _ in range(steps - 1):
        curvature = jacobian.T @ jacobian + (1 + damping) * np.eye(len(start))
        slope = jacobian.T @ best.residuals + best.position - centre
        step = -np.linalg.solve(curvature, slope)
        trial, before = evaluate(best.position + step), best.cost(centre)
        gained, expected = before - trial.cost(centre), float(step @ (damping * step - slope))
        idle = idle + 1 if max(gained, 0.2 * expected) < _SETTLED * before else 0
        damping *= max(1 / 3, 1 - (2 * gained / expected - 1) ** 3) if gained > 0 else 4
        best = trial if gained > 0 else best
        if idle == 2:
            break
        if gained > 0:
            jacobian = best.jacobian()
    return best
