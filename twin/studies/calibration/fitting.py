"""From recordings to the best twin and an ensemble of others."""

from dataclasses import replace

import numpy as np

from twin.ecg.leads import INDEPENDENT
from twin.ecg.measures import measure
from twin.progress import Progress, counted
from twin.simulation import Simulator, on_all_cores
from twin.studies.calibration import hypotheses
from twin.studies.calibration.fits import Fit
from twin.studies.calibration.poses import PoseSlopes, pose_of
from twin.studies.calibration.problem import Problem
from twin.studies.calibration.qrs import Qrs, QrsModel, regular_beat
from twin.studies.calibration.recovery import RecoveryFitter, whole_beat
from twin.studies.calibration.sketch import Sketch
from twin.studies.calibration.solutions import Solution, improved, ranked
from twin.studies.calibration.targets import Target
from twin_solvers.arrays import Floats

_STARTS, _FINALISTS = 8, 4
_ROUNDS, _WORTHWHILE = 5, 0.96  # the most corrections, and the share of the cost that one may leave
_UNEXPLAINED, _CLEARLY = 1.5, 0.5  # the misfit at which a focus is tried, and the share of it at which that wins
_FAR = 24.0  # degrees and mm together; a pose further than this from its slopes gets new ones


class Fitter:
    def __init__(
        self, simulator: Simulator, targets: list[Target], random: np.random.Generator, progress: Progress
    ) -> None:
        self.simulator, self.targets, self.progress = simulator, targets, progress
        self.random, self.anchor = random, Fit(targets[0].case.settings)
        progress("Turning the heart in the chest", 0, 0)
        self.sketch, self.slopes = Sketch(simulator), self._pose_slopes(self.anchor)
        self.recovery = RecoveryFitter(self.sketch, targets, self.anchor)

    def _pose_slopes(self, fit: Fit) -> dict[Target, PoseSlopes]:
        fields = self.simulator.inputs.lead_fields
        return {target: PoseSlopes.at(fit.applied(target.case).settings, fields) for target in self.targets}

    def models(self, fit: Fit) -> list[QrsModel]:
        return [QrsModel(self.sketch, t, fit.applied(t.case).settings, self.slopes[t]) for t in self.targets]

    def explore(self) -> list[Solution]:
        """The best few of several starts, the best first."""
        located = [target for target in self.targets if hypotheses.needs_origin(target)]
        found = self._explore(located)
        # A bipolar pacing spike is often too small to see, and a lone beat may be ectopic.
        doubtful = [target for target in self.targets if target not in located and hypotheses.may_be_focal(target)]
        if doubtful and found[0].excess > _UNEXPLAINED:
            focal = self._explore(located + doubtful)
            return focal if focal[0].excess < _CLEARLY * found[0].excess else found
        return found

    def _explore(self, located: list[Target]) -> list[Solution]:
        models = self.models(self.anchor)
        self.progress("Trying blocks and origins", 0, 0)
        starts = hypotheses.starts(
            models, self.anchor, [m for m in models if m.target in located], _STARTS, self.random
        )
        heats = ranked(counted(on_all_cores(_heat, starts), "Fitting the QRS", len(starts), self.progress))
        finalists = ranked(on_all_cores(_refined, heats[:_FINALISTS]))
        best = finalists[0]
        others = {
            id(p.space): replace(p, origins=best.problem.origins)
            for p, _ in starts
            if p.space is not best.problem.space
        }
        recast = on_all_cores(lambda problem: improved(problem, hypotheses.recast(best, problem), 14), others.values())
        return ranked([*finalists, *recast])[:_FINALISTS]

    def settle(self, solution: Solution) -> Solution:
        """Descend and correct in turn, for as long as the solver proper confirms a gain."""
        self.progress("Fitting the T wave and the heart's position", 0, 0)
        found = [self._corrected(solution)]
        for _ in range(_ROUNDS):
            trial, before = _refined(found[-1]), ranked(found)[0]
            moved = [trial.fit.applied(target.case).settings for target in self.targets]
            if any(self.simulator.inputs.lead_fields[keys.electrodes, keys.torso].touches for keys in moved):
                break
            found.append(self._corrected(trial))
            # In a wide beat the QRS and the T wave overlap, so a round can lose before the next one gains.
            if found[-1].cost() > _WORTHWHILE * before.cost() and (before.excess < _UNEXPLAINED or len(found) > 3):
                break
        return ranked(found)[0]

    def _corrected(self, solution: Solution) -> Solution:
        """Solve the torso where the heart now lies, fit the T wave, and take the sketch's defects there."""
        fit, activations = solution.fit, {}
        if (
            np.linalg.norm(pose_of(fit.applied(self.targets[0].case).settings) - self.slopes[self.targets[0]].pose)
            > _FAR
        ):
            self.slopes = self._pose_slopes(fit)
        for target, lag in zip(self.targets, solution.lags, strict=True):
            settings = fit.applied(target.case).settings
            pathways = self.simulator.pathways(settings)
            solver, nodes, onsets = regular_beat(pathways, settings, self.simulator.resting_apd(settings))
            activations[target] = solver.solve(nodes, onsets)[: pathways.heart_nodes] - lag
        fit = self.recovery.fitted(fit, activations)
        models = self.models(fit)
        for model, lag in zip(models, solution.lags, strict=True):
            target, settings = model.target, fit.applied(model.target.case).settings
            sketched = model.simulate(model.activate(settings)[1].times[: len(model.apd)] - lag, model.pose)[0]
            ecg = whole_beat(self.simulator, settings, activations[target], target.beat.times)
            found = measure(ecg, earliest=activations[target].min() - target.beat.times[0])
            bounds = np.array([found.qrs_onset, found.qrs_offset]) + target.beat.times[0]
            voltages = ecg[INDEPENDENT][target.leads][:, target.qrs - target.beat.times[0]]
            model.defect = Qrs(voltages - sketched.voltages, np.nan_to_num(bounds - sketched.bounds).clip(-30, 30))
        problem = replace(solution.problem, models=tuple(models), anchor=fit)
        return Solution(problem, problem.evaluate(solution.point.position))


def _heat(start: tuple[Problem, Floats]) -> Solution:
    rough = improved(start[0], hypotheses.lined_up(*start), 7, hypotheses.ROUGH, reach=14)
    return improved(rough.problem, rough.point.position, 6, 4.0)


def _refined(solution: Solution) -> Solution:
    return improved(solution.problem, solution.point.position, 18, reach=7)
