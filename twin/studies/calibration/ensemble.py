"""Other twins that explain the recordings, by randomised maximum likelihood.

Each member is fitted to the recordings plus a draw of the expected error, from a prior whose centre is a draw of the
prior. Were the model linear, the members would be exact draws from the posterior. No ECG shows where the fascicles end
or how far the network reaches, so each member also has a tree of its own.
"""

from dataclasses import replace

import numpy as np

from twin.progress import Progress, counted
from twin.scenario.schema import Conduction
from twin.simulation import on_all_cores
from twin.studies.calibration.problem import SHARP, Problem
from twin.studies.calibration.solutions import Draw, Solution, improved, ranked
from twin.studies.calibration.targets import Target
from twin.studies.calibration.unknowns import GAIN, ROTATION, SHIFT
from twin_solvers.arrays import Floats

_STEPS = 10
_RIVAL = 12.0  # a solution that costs less than this above the best starts members too
_SPARE = 8  # one more member is fitted for each of this many, and the worst are dropped
_MISPLACED = 0.12  # share of a lead that a misplaced electrode adds to it, from the beat's main components
_COMPONENTS = 3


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
    jobs = [(*starts[index % len(starts)], own) for index, own in enumerate(random.spawn(count + count // _SPARE))]
    members = counted(on_all_cores(lambda job: _member(*job, scale), jobs), "Fitting the ensemble", len(jobs), progress)
    return sorted(members, key=lambda member: member.excess)[:count]


def _member(problem: Problem, position: Floats, random: np.random.Generator, scale: float) -> Solution:
    anchor = problem.anchor
    keys = anchor.keys | _other_tree(anchor.start.conduction, random)
    problem = replace(problem, anchor=replace(anchor, keys=keys)).prepared()
    jacobian, centre = problem.evaluate(position).jacobian() / scale, random.standard_normal(len(position))
    noise = scale * random.standard_normal(len(jacobian))
    misplaced = np.concatenate([np.append(_lead_errors(model.target, random), (0, 0)) for model in problem.models])
    noise[: len(misplaced)] += misplaced
    # It starts at its answer to first order, since damped steps from the best fit would stop short of that.
    step = np.linalg.solve(jacobian.T @ jacobian + np.eye(len(position)), jacobian.T @ noise / scale + centre)
    return improved(problem, position + step, _STEPS, reach=8, draw=Draw(centre, noise, scale))


def _other_tree(keys: Conduction, random: np.random.Generator) -> dict[str, float]:
    def near(value: float, deviation: float, low: float, high: float) -> float:
        return round(float(np.clip(random.normal(value, deviation), low, high)), 3)

    found = {"endocardium.extent": near(keys.endocardium.extent, 0.15, 0, 1)}
    found |= {
        f"purkinje.{name}": near(getattr(keys.purkinje, name), 0.1, 0.2, 1) for name in ("lv_extent", "rv_extent")
    }
    for name, end in keys.fascicles:
        found[f"fascicles.{name}.apicobasal"] = near(end.apicobasal, 0.1, 0.05, 0.95)
        found[f"fascicles.{name}.rotational"] = near(end.rotational, 0.04, -1, 2) % 1
    return {f"conduction.{key}": value for key, value in found.items()}


def _lead_errors(target: Target, random: np.random.Generator) -> Floats:
    """As residuals. Unlike the model's other errors, these last for the whole beat."""
    recorded = target.voltages(target.qrs)
    components = np.linalg.svd(recorded, full_matrices=False)[2][:_COMPONENTS]
    mixtures = random.standard_normal((len(recorded), len(components))) / np.sqrt(len(components))
    errors = _MISPLACED * np.linalg.norm(recorded, axis=1, keepdims=True) * mixtures @ components
    return target.whiten(errors, target.qrs, SHARP)
