"""A study's cases on the calibrated twin, and on each member of its ensemble."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from twin.errors import TwinError, located
from twin.inputs import Inputs
from twin.progress import Progress, counted
from twin.scenario.fields import changed
from twin.scenario.schema import Recording
from twin.scenario.study import Case, Study
from twin.simulation import Conductor, Outcome, Simulator, on_all_cores
from twin.studies.calibration.ensemble import draw_members
from twin.studies.calibration.fits import Fit, sweeps
from twin.studies.calibration.fitting import Fitter
from twin.studies.calibration.hypotheses import needs_origin
from twin.studies.calibration.poses import PoseSlopes, pose_of
from twin.studies.calibration.targets import Target
from twin_solvers.lead_field import lead_weights

_FEWEST_LEADS = 2
_FITTED_KEYS = (
    *(f"conduction.{key}" for key in ("speed", "endocardium.speed", "purkinje", "fascicles", "slowing", "block")),
    *("torso.heart_rotation", "torso.heart_shift", "repolarization", "solver.cell.tau_out", "solver.conductivity"),
)


@dataclass(frozen=True)
class Calibrated:
    simulator: Simulator
    given: Study  # before the fit
    fits: tuple[Fit, ...]  # the best first
    slopes: PoseSlopes

    @property
    def study(self) -> Study:
        return replace(self.given, cases=tuple(map(self.fits[0].applied, self.given.cases)))

    def scenario(self, folder: Path | None = None) -> str:
        """YAML that gives the best fit without fitting. Its paths are as they were given, or else from a folder."""
        shared = self.given.shared
        recordings = tuple(
            Recording(**keys.model_dump(exclude_unset=True, exclude={"calibrate", "locate", "leave_out"}))
            for keys in shared.clinical_ecg
        )
        study = replace(self.study, shared=changed(shared, {"clinical_ecg": recordings, "calibration": None}))
        return study.written(folder)

    def member(self, case: int, member: int) -> tuple[Case, Conductor]:
        """A member's pose is near the best fit's, so its lead weights are extrapolated from there."""
        best, own = (self.fits[index].applied(self.given.cases[case]) for index in (0, member))
        conductor, gain = self.simulator.conductor(best.settings), self.fits[member].gain / self.fits[0].gain
        moved = (pose_of(own.settings) - pose_of(best.settings)).astype(np.float32)
        change = lead_weights(conductor.stiffness, np.tensordot(moved, self.slopes.values, 1))
        weights, folded = (gain * (each + change) for each in (conductor.weights, conductor.folded_weights))
        return own, replace(conductor, weights=weights, folded_weights=folded)

    def outcomes(self) -> Iterator[list[Outcome]]:
        """For each case, its outcome on every member. Only the best fit's has repolarisation times and Vm."""
        jobs = product(range(len(self.given.cases)), range(len(self.fits)))
        outcomes = on_all_cores(lambda job: self.simulator.simulate(*self.member(*job), maps=not job[1]), jobs)
        return ([next(outcomes) for _ in self.fits] for _ in self.given.cases)


def targets_of(study: Study, inputs: Inputs) -> list[Target]:
    """The recordings to be fitted, conducted beats first."""
    targets: list[Target] = []
    for keys, beat, signals in zip(study.shared.clinical_ecg, inputs.recordings, inputs.signals, strict=True):
        if keys.calibrate:
            target = Target(keys, beat, study.cases[study.home_of(keys)], signals.calibrated)
            with located("clinical_ecg", keys.file):
                _check(target, targets)
            targets.append(target)
    return sorted(targets, key=lambda target: needs_origin(target) or bool(target.case.settings.pacing))


def _check(target: Target, others: list[Target]) -> None:
    if len(target.leads) < _FEWEST_LEADS:
        raise TwinError(f"a fit needs at least {_FEWEST_LEADS} of I, II and V1-V6. Give more leads, or only compare.")
    if target.case.settings.rhythm.extrastimuli:
        raise TwinError("its case ends in extrastimuli, and only a regular beat can be fitted. Tie it to another case.")
    for key in _FITTED_KEYS:
        if sweeps(target.case, key):
            raise TwinError(f"the fit sets {key}, which its case sweeps. Tie it to a case that has `sweep: null`.")
    if any(other.case.family == target.case.family and needs_origin(other) != needs_origin(target) for other in others):
        raise TwinError("a conducted beat and an ectopic or paced one share a case. Give each its own `case`.")


def check_cases(study: Study, simulator: Simulator, progress: Progress) -> None:
    """Raise for any fault in the cases, before time goes into a fit. Some get their stimulus only from the fit."""
    focal = [target.case.family for target in targets_of(study, simulator.inputs) if needs_origin(target)]
    cases = [case for case in study.cases if case.family not in focal]
    for _ in counted(on_all_cores(simulator.excite, cases), "Checking the cases", len(cases), progress):
        pass


def calibrate(study: Study, simulator: Simulator, progress: Progress) -> Calibrated | None:
    targets, keys = targets_of(study, simulator.inputs), study.shared.calibration
    if not targets:
        return None
    random = np.random.default_rng(keys.seed)
    check_cases(study, simulator, progress)
    fitter = Fitter(simulator, targets, random, progress)
    finalists = fitter.explore()
    best = fitter.settle(finalists[0])
    members = draw_members(best, finalists, keys.members - 1, random, progress) if keys.members > 1 else []
    return Calibrated(simulator, study, (best.fit, *(member.fit for member in members)), fitter.slopes[targets[0]])
