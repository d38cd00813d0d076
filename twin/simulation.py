"""One beat for each case."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from twin.ecg.leads import independent_leads, twelve_leads
from twin.ecg.measures import Measures, measure
from twin.errors import TwinError, located
from twin.inputs import Inputs
from twin.physiology.activation import Activation, activate
from twin.physiology.conduction import Pathways, build_pathways
from twin.physiology.repolarization import durations
from twin.scar.tissue import Tissue, classify
from twin.scenario.schema import Conductivities, Electrodes, FastLayer, Scar, Settings, Speeds
from twin.scenario.study import Case
from twin_solvers.arrays import Floats
from twin_solvers.cells import SAMPLE, MitchellSchaeffer, action_potentials
from twin_solvers.lead_field import infinite_medium, lead_weights
from twin_solvers.reaction_eikonal import Beat
from twin_solvers.smoothing import Smoother
from twin_solvers.stiffness import EdgeGraph, Stiffness, fibre_tensors

_AFTER_RECOVERY = 60  # ms of baseline after the last cell has repolarised
_LONGEST_BEAT = 10_000  # ms
_SKIN = 2  # air insulates, which doubles the potential on a flat body surface


@dataclass(frozen=True)
class Conductor:
    """The intracellular space of one tissue, and how the electrodes see it."""

    muscle: Floats  # (node,) mm³ that carries current
    smoother: Smoother
    weights: Floats  # (node, 8) for I, II and V1-V6
    folded_weights: Floats


@dataclass(frozen=True)
class Outcome:
    tissue: Tissue
    activation: Activation
    muscle: Floats  # (node,) mm³ of excitable muscle
    apd: Floats  # (node,) ms
    repolarization: Floats  # (node,) ms
    ecg: Floats  # (12, time) mV at 1 kHz
    measures: Measures
    vm: Floats | None  # (node, vm_time) mV


class Simulator:
    """Runs cases on one heart, and keeps the parts that neighbouring cases share. Safe across threads."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._heart = inputs, inputs.heart
        self._graph = EdgeGraph.of(self._heart.volume.points, self._heart.volume.tets)
        self._workers = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        recent = lru_cache(self._workers + 2)
        self.tissue = recent(self._tissue)
        self.pathways = recent(self._pathways)
        self.conductor = recent(self._conductor)
        self.lead_field = recent(self._lead_field)

    def run(self, cases: tuple[Case, ...]) -> Iterator[Outcome]:
        """The cases' outcomes in order, computed on all cores."""
        with ThreadPoolExecutor(self._workers) as pool:
            yield from pool.map(self.simulate, cases)

    def excite(self, settings: Settings) -> tuple[Activation, Floats]:
        """Activation and (node,) APD: the part of a case that can find fault with the scenario."""
        scar, conduction = _in_effect(settings.scar), settings.conduction
        pathways = self.pathways(scar, conduction.speed, conduction.endocardium)
        activation = activate(self._heart, pathways, conduction, settings.pacing)
        apd = durations(self._heart, self.tissue(scar), settings.repolarization)
        for index, stimulus in enumerate(activation.pacing):
            if stimulus.time > activation.times[stimulus.node] + apd[stimulus.node]:
                raise TwinError(f"pacing.{index}.at: this would start a second beat, and a case has one. Pace earlier.")
        if activation.times[np.isfinite(activation.times)].max() > _LONGEST_BEAT:
            raise TwinError(f"conduction.speed: activation takes over {_LONGEST_BEAT // 1000} s. Raise the speeds.")
        return activation, apd

    def beat(self, settings: Settings) -> tuple[Activation, Beat, Conductor]:
        solver = settings.solver
        activation, apd = self.excite(settings)
        conductor = self.conductor(
            _in_effect(settings.scar), solver.conductivity, solver.smoothing, settings.electrodes
        )
        cells = action_potentials(MitchellSchaeffer(float(solver.cell.tau_in), float(solver.cell.tau_out)))
        return activation, Beat(activation.times, apd, cells, conductor.smoother), conductor

    def simulate(self, case: Case) -> Outcome:
        solver = case.settings.solver
        with located(case.place):
            activation, beat, conductor = self.beat(case.settings)
        repolarization = beat.repolarization_times()
        duration = int(max(solver.duration, float(np.nanmax(repolarization)) + _AFTER_RECOVERY))
        voltages = beat.lead_voltages(conductor.weights, conductor.folded_weights, int(duration / SAMPLE) + 1)
        ecg = record(voltages, solver.lowpass)
        vm = beat.vm(solver.vm_step * np.arange(duration // solver.vm_step + 1)) if solver.vm_step else None
        tissue = self.tissue(_in_effect(case.settings.scar))
        return Outcome(tissue, activation, conductor.muscle, beat.apd, repolarization, ecg, measure(ecg), vm)

    def _tissue(self, scar: Scar) -> Tissue:
        return classify(self._heart, scar)

    def _pathways(self, scar: Scar, speeds: Speeds, layer: FastLayer) -> Pathways:
        return build_pathways(self._heart, self.tissue(scar), speeds, layer)

    def _lead_field(self, electrodes: Electrodes | None, torso: float) -> Floats:
        positions = self._inputs.electrodes[electrodes]
        return _SKIN * independent_leads(infinite_medium(self._heart.volume.points, positions, torso))

    def _conductor(
        self, scar: Scar, sigma: Conductivities, smoothing: float, electrodes: Electrodes | None
    ) -> Conductor:
        fibres, eigenvalues = self._heart.fibres, np.array([sigma.fibre, sigma.cross, sigma.cross], float)
        tensors = fibre_tensors(fibres.fibre, fibres.sheet, eigenvalues, self.tissue(scar).conductivities)
        stiffness = Stiffness.assemble(self._graph, tensors)
        smoother = Smoother(stiffness, smoothing, sigma.fibre)
        weights = lead_weights(stiffness, self.lead_field(electrodes, sigma.torso))
        return Conductor(stiffness.masses, smoother, weights, smoother.fold(weights))


def record(voltages: Floats, lowpass: float) -> Floats:
    """What an ECG machine with a bandwidth in Hz stores at 1 kHz: (12, time), from the solver's (8, sample)."""
    width = 1000 * np.sqrt(np.log(2)) / (2 * np.pi * lowpass)  # ms; a Gaussian neither rings nor delays
    return twelve_leads(gaussian_filter1d(voltages, width / SAMPLE, mode="constant")[:, :: round(1 / SAMPLE)])


def _in_effect(scar: Scar) -> Scar:
    """A case that says nowhere where the scar is has none, whatever other scar keys it inherits."""
    return scar if scar.sources else Scar()
