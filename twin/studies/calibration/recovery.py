"""The fit of repolarisation to the ST segment and T wave, once activation is settled."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from twin.ecg.leads import INDEPENDENT
from twin.errors import TwinError
from twin.physiology import restitution
from twin.physiology.activation import steady_interval
from twin.physiology.repolarization import durations
from twin.scar.tissue import Tissue
from twin.scenario.fields import changed, value_at
from twin.scenario.schema import Scar, Settings
from twin.simulation import Simulator, recorded
from twin.studies.calibration.descent import Point, descend
from twin.studies.calibration.fits import Fit, plain
from twin.studies.calibration.sketch import Sketch
from twin.studies.calibration.targets import Target
from twin.studies.calibration.unknowns import Space, Unknown, nudged, wall_table
from twin_solvers.arrays import Floats, Ints
from twin_solvers.cells import SPAN_MV
from twin_solvers.reaction_eikonal import bin_by_activation

APD, TAU_OUT = "repolarization.apd", "solver.cell.tau_out"
_RANGES = {APD: (170, 520, 1.5), TAU_OUT: (4, 10, 1.5)} | {
    f"repolarization.{name}": (-reach, reach, 0.8)
    for name, reach in (("transmural", 60), ("apicobasal", 90), ("interventricular", 90), ("anteroposterior", 90))
}
_LOCAL = 50.0  # ms by which a region's APD may depart from the gradients
_TAIL = 30  # ms after the fitted samples in which a cell's repolarisation still reaches back to them
_TAU_STEP = 0.5  # ms
_IMPOSSIBLE = 100.0  # mV


def whole_beat(simulator: Simulator, settings: Settings, activation: Floats, times: Ints) -> Floats:
    """(12, time) mV as the solver proper gives them. Both kinds of time count from the recorded QRS onset."""
    first, conductor = np.floor(activation.min()), simulator.conductor(settings)
    beat = conductor.beat(activation - first, _durations(simulator, settings), settings.solver)
    ecg = recorded(conductor.voltages(beat, times[-1] - first + 2), settings)
    return np.where(times >= first, ecg[:, np.maximum(times - int(first), 0)], 0)


def _durations(simulator: Simulator, settings: Settings) -> Floats:
    resting, keys = simulator.resting_apd(settings), settings.repolarization.restitution
    return restitution.apd_after(steady_interval(resting, settings.rhythm.heart_rate, keys), resting, keys)


class RecoveryFitter:
    """An ectopic beat comes early, with shorter action potentials, so it counts only where there is no other."""

    def __init__(self, sketch: Sketch, targets: list[Target], start: Fit) -> None:
        self.simulator = sketch.simulator
        self._position: Floats | None = None
        whole = [target for target in targets if np.isfinite(target.beat.measures.t_end)]
        self.targets = [target for target in whole if target.keys.beat != "ectopic"] or whole
        unknowns = [
            Unknown.within(key, low, high, value_at(start.start, key), sd) for key, (low, high, sd) in _RANGES.items()
        ]
        for side in ("lv", "rv")[: 1 + sketch.heart.boundary.has_rv]:
            unknowns.append(wall_table(start.start, f"repolarization.{side}_apd", (3, 5), -_LOCAL, _LOCAL, 0.5))
        self.space = Space(tuple(unknowns))
        # (node, value) APD is linear in its keys, so what each does to a node is found once.
        values = self.space.values(np.zeros(self.space.size))
        base = {key: np.zeros_like(value) for key, value in values.items()} | {APD: np.array(300.0)}
        here, *there = (
            durations(
                sketch.heart, Tissue(Scar(), np.zeros(1, int)), changed(start.start, _as_keys(keys)).repolarization
            )
            for keys in [base, *nudged(base, list(base), 1.0)]
        )
        self._effects = (sketch.gathering(Scar()).T @ (np.array(there) - here).T).astype(np.float32, order="C")

    def fitted(self, fit: Fit, activations: dict[Target, Floats]) -> Fit:
        """`activations` holds each recording's times. A second call goes on from the first."""
        if not self.targets:
            return fit
        evaluate = partial(self._evaluate, fit, activations)
        if self._position is None:
            scan = [self.space.moved(np.zeros(self.space.size), {APD: apd}) for apd in range(190, 500, 20)]
            start = max(scan, key=lambda position: self._overlap(self._at(fit, position), activations))
            self._position = descend(partial(evaluate, blur=20), start, 7).position
        self._position = descend(partial(evaluate, blur=3), self._position, 10).position
        return self._at(fit, self._position)

    def _at(self, fit: Fit, position: Floats) -> Fit:
        return replace(fit, keys=fit.keys | _as_keys(self.space.values(position)))

    def _simulate(self, fit: Fit, target: Target, activation: Floats) -> Floats:
        try:
            ecg = whole_beat(self.simulator, fit.applied(target.case).settings, activation, target.st_t)
        except TwinError:  # APDs that the cells cannot have, or cannot keep up at this rate
            return np.full((len(target.leads), len(target.st_t)), _IMPOSSIBLE)
        return ecg[INDEPENDENT][target.leads]

    def _overlap(self, fit: Fit, activations: dict[Target, Floats]) -> float:
        """The T wave may start out upside down, so it is first placed by its size alone."""
        target = self.targets[0]
        beats = self._simulate(fit, target, activations[target]), target.voltages(target.st_t)
        ours, theirs = (np.square(beat).sum(axis=0) for beat in beats)
        return float(ours @ theirs / np.linalg.norm(ours)) * (ours.max() < _IMPOSSIBLE)

    def _evaluate(self, fit: Fit, activations: dict[Target, Floats], position: Floats, blur: float) -> Point:
        fit = self._at(fit, position)
        beats = [(t, t.st_t, self._simulate(fit, t, activations[t])) for t in self.targets]

        def jacobian() -> Floats:
            rows = [t.whiten(self._slopes(fit, t, activations[t], beat), times, blur) for t, times, beat in beats]
            return np.hstack(rows).T @ self.space.slopes(position)

        residuals = [t.whiten(beat - t.voltages(times), times, blur) for t, times, beat in beats]
        return Point(position, np.concatenate(residuals), jacobian)

    def _slopes(self, fit: Fit, target: Target, activation: Floats, voltages: Floats) -> Floats:
        """(value, lead, time). A longer APD is taken to act on every cell alike, counted from its repolarisation."""
        settings, times = fit.applied(target.case).settings, target.st_t
        if (voltages == _IMPOSSIBLE).all():
            return np.zeros((self.space.size, *voltages.shape))
        conductor, apd = self.simulator.conductor(settings), _durations(self.simulator, settings)
        first, middle, span = int(activation.min() + apd.min()), np.median(apd), times[-1] + _TAIL
        weights = np.ascontiguousarray(conductor.folded_weights[:, target.leads], np.float32)
        bins = bin_by_activation(
            weights, activation + apd - first, span, np.zeros(len(apd), np.int32), 1, self._effects
        )
        ages = times - first - np.arange(span)[:, None] + middle
        cells = conductor.beat(activation, apd, settings.solver).cells
        shorter, longer = cells.sample(np.zeros(2), middle + np.array([0, 0.9]), ages.ravel()).reshape(2, *ages.shape)
        stretch = middle / np.median(self.simulator.resting_apd(settings))  # by restitution
        slopes = SPAN_MV * stretch * np.tensordot(bins[1:], (longer - shorter) / 0.9, (1, 0))
        step = _TAU_STEP if fit.keys[TAU_OUT] < 7 else -_TAU_STEP
        other = replace(fit, keys=fit.keys | {TAU_OUT: fit.keys[TAU_OUT] + step})
        slopes[self.space.columns[TAU_OUT]] = (self._simulate(other, target, activation) - voltages) / step
        return slopes


def _as_keys(values: dict[str, Floats]) -> dict[str, Any]:
    """Each tau_out takes a table of action potentials, so only a few are used."""
    tau_out = _TAU_STEP * round(float(values[TAU_OUT]) / _TAU_STEP)
    return {key: plain(value) for key, value in values.items()} | {TAU_OUT: tau_out}
