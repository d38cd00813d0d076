"""One recording's QRS complex as a function of the twin, with its derivatives."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from twin.physiology import stimuli
from twin.physiology.activation import firing, steady_state
from twin.physiology.conduction import Pathways
from twin.scenario.schema import Settings
from twin.simulation import record
from twin.studies.calibration.poses import PoseSlopes, pose_of
from twin.studies.calibration.sensitivity import Sensitivity
from twin.studies.calibration.sketch import Sketch
from twin.studies.calibration.targets import Target
from twin_solvers.arrays import Floats, Ints
from twin_solvers.cells import SAMPLE, SPAN_MV
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.eikonal.rays import Rays
from twin_solvers.lead_field import lead_weights
from twin_solvers.reaction_eikonal import bin_by_activation

_EARLIEST, _LATEST = 60, 400  # ms around the recorded onset in which activation is followed
_SOFTNESS = np.array([-2.0, 2.5])  # ms over which the first and the last muscle to be activated are averaged
_VISIBLE = np.array([60.0, 150.0])  # mm³ of muscle that it takes to begin a QRS, and to keep it going


class Qrs(NamedTuple):
    """Any leading axes count unknowns."""

    voltages: Floats  # (..., lead, time) mV
    bounds: Floats  # (..., 2) ms at which it begins and ends


class Slopes(NamedTuple):
    tree: Qrs  # for each unknown of the tree
    speeds: Qrs
    pose: Qrs
    delay: Qrs  # for a delay of the whole beat
    stretch: Qrs  # for a stretch of time about the recorded onset


class QrsModel:
    """The QRS on the sketch, with one upstroke for all cells and a lead field that is linear in the pose.

    `defect` is what the solver proper adds to that for the twin in hand, so that the two agree there.
    """

    def __init__(self, sketch: Sketch, target: Target, settings: Settings, slopes: PoseSlopes) -> None:
        self.sketch, self.target, self.pose = sketch, target, pose_of(settings)
        conductor, gathering = sketch.simulator.conductor(settings), sketch.gathering(settings.scar)
        self.apd, self._muscle = sketch.simulator.resting_apd(settings)[sketch.nodes], gathering @ conductor.muscle
        by_pose = lead_weights(conductor.stiffness, np.hstack(list(slopes.values[:, :, target.leads])))
        self._weights = np.ascontiguousarray(gathering @ conductor.weights[:, target.leads], np.float32)
        self._by_pose = np.ascontiguousarray(gathering @ by_pose, np.float32)  # (node, 6 × lead)
        cells = conductor.beat(self.apd, self.apd, settings.solver).cells
        v = cells.sample(np.zeros(1), np.median(self.apd, keepdims=True), np.arange(-_EARLIEST, _LATEST, SAMPLE))
        upstroke = SPAN_MV * record(np.repeat(v, 8, axis=0), settings.solver.lowpass)[0]
        self._starts = np.arange(-_EARLIEST, _LATEST)[: _EARLIEST + target.qrs[-1] + 10]
        ages = np.clip(target.qrs - self._starts[:, None] + _EARLIEST, 0, len(upstroke) - 1)
        self._upstrokes, self._delays = upstroke[ages], -np.gradient(upstroke)[ages]  # (start, time)
        self.defect = Qrs(np.zeros((len(target.leads), len(target.qrs))), np.zeros(2))
        excitable = sketch.simulator.pathways(settings).in_muscle[sketch.nodes]
        self.sites = np.flatnonzero(excitable & sketch.wiring.substrate(settings.scar).in_muscle)  # on both meshes

    def activate(self, settings: Settings) -> tuple[Pathways, Rays]:
        pathways = self.sketch.wiring.pathways(settings.scar, settings.conduction)
        solver, nodes, onsets = regular_beat(pathways, settings, self.apd)
        return pathways, solver.trace(nodes, onsets)

    def voltages(self, times: Floats) -> Floats:
        """(lead, time) mV at the pose that was solved, for (node,) activation `times` from the recorded onset."""
        return self._bin(self._weights, times)[0].T @ self._upstrokes

    def simulate(self, times: Floats, pose: Floats) -> tuple[Qrs, Callable[[Sensitivity], Slopes]]:
        """The QRS at another pose, and what turns the times' derivatives into its own."""
        moved, active = (pose - self.pose).astype(np.float32), np.isfinite(times) & (self._muscle > 0)
        by_pose = (self._bin(self._by_pose, times)[0].T @ self._upstrokes).reshape(6, len(self.target.leads), -1)
        powers = times[active, None] / _SOFTNESS + np.log(self._muscle[active, None] / _VISIBLE)
        totals = logsumexp(powers, axis=0)

        def differentiate(found: Sensitivity) -> Slopes:
            weights = self._weights + moved @ self._by_pose.reshape(len(times), 6, -1)
            count, shares = len(found.by_gate), np.exp(powers - totals)  # each node's part in the two bounds
            bins = self._bin(weights, times, found.gates, count, found.by_node)
            whole, of_tree = bins[:count].sum(axis=0), np.tensordot(found.by_gate.T.astype(np.float32), bins[:count], 1)
            gate_shares = np.array([np.bincount(found.gates[active], share, count) for share in shares.T]).T
            return Slopes(
                Qrs(np.tensordot(of_tree, self._delays, (1, 0)), found.by_gate.T @ gate_shares),
                Qrs(np.tensordot(bins[count:], self._delays, (1, 0)), found.by_node[active].T @ shares),
                Qrs(by_pose, np.zeros((6, 2))),
                Qrs(whole.T @ self._delays, np.ones(2)),
                Qrs((whole.T * self._starts) @ self._delays, times[active] @ shares),
            )

        voltages = self.voltages(times) + np.tensordot(moved, by_pose, 1)
        return Qrs(voltages + self.defect.voltages, _SOFTNESS * totals + self.defect.bounds), differentiate

    def _bin(
        self, weights: Floats, times: Floats, gates: Ints | None = None, count: int = 1, factors: Floats | None = None
    ) -> Floats:
        gates = np.zeros(len(times), np.int32) if gates is None else gates
        factors = np.empty((len(times), 0), np.float32) if factors is None else factors
        return bin_by_activation(weights, np.maximum(times + _EARLIEST, 0), len(self._starts), gates, count, factors)


def regular_beat(pathways: Pathways, settings: Settings, apd: Floats) -> tuple[EikonalSolver, Ints, Floats]:
    """The solver and its sources. Without pacing, time counts from the His bundle, whose time does not jump."""
    rhythm = settings.rhythm
    own, paced = stimuli.intrinsic(pathways, settings.conduction), stimuli.paced(pathways, settings.pacing, rhythm)
    nodes, onsets = firing(paced + own)
    solver = steady_state(pathways, apd, rhythm.heart_rate, settings.repolarization.restitution)[2]
    return solver, nodes, onsets * bool(paced)
