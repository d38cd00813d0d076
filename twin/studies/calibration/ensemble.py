"""Other twins that explain the recordings, by randomised maximum likelihood.

Each member is fitted to the recordings plus a draw of the expected error, from a prior whose centre is a draw of the
prior. Were the model linear, the members would be exact draws from the posterior.
"""

from dataclasses import replace

import numpy as np

from twin.progress import Progress, counted
from twin.simulation import on_all_cores
from twin.studies.calibration.solutions import Draw, Solution, improved, ranked
from twin.studies.calibration.unknowns import GAIN, ROTATION, SHIFT

_STEPS = 8
_RIVAL = 12.0  # a solution that costs less than this above the best starts members too
_SPARE = 8  # one more member is fitted for each of this many, and the worst are dropped


def draw_members(
    best: Solution, finalists: list[Solution], count: int, random: np.random.Generator, progress: Progress
) -> list[Solution]:
    """`finalists` are the solutions among which `best` was chosen, before it was settled."""
    scale = max(best.excess, 1.0)  # a poor fit says less
    values = best.problem.space.values(best.point.position)
    body = {key: values[key] for key in (ROTATION, SHIFT, GAIN)}
    starts = [(best.problem, best.point.position)]
    for rival in ranked(finalists)[1:]:
        if rival.cost(scale) < finalists[0].cost(scale) + _RIVAL:
            problem = replace(rival.problem, models=best.problem.models, anchor=best.problem.anchor)
            starts.append((problem, problem.space.moved(rival.point.position, body)))
    jobs = []
    for index in range(count + count // _SPARE):
        problem, position = starts[index % len(starts)]
        centre, noise = random.standard_normal(len(position)), random.standard_normal(len(best.point.residuals))
        jobs.append((problem, position, Draw(centre, scale * noise, scale)))
    fitted = on_all_cores(lambda job: improved(job[0], job[1], _STEPS, reach=8, draw=job[2]), jobs)
    return sorted(counted(fitted, "Fitting the ensemble", len(jobs), progress), key=lambda s: s.excess)[:count]
