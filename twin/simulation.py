"""The beats of each case."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVar

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

from twin.ecg.leads import twelve_leads
from twin.ecg.measures import Measures, measure
from twin.errors import located
from twin.inputs import Inputs
from twin.physiology import stimuli
from twin.physiology.activation import Activation, activate
from twin.physiology.conduction import Pathways, Wiring
from twin.physiology.purkinje import Tree
from twin.physiology.repolarization import durations
from twin.scar.tissue import Tissue
from twin.scenario.schema import Conductivities, Electrodes, Scar, Settings, Solver, Torso
from twin.scenario.study import Case
from twin_solvers.arrays import Floats
from twin_solvers.cells import REST_MV, SAMPLE, MitchellSchaeffer, action_potentials
from twin_solvers.lead_field import lead_weights
from twin_solvers.reaction_eikonal import Beat
from twin_solvers.smoothing import Smoother
from twin_solvers.stiffness import EdgeGraph, Stiffness, fibre_tensors

_AFTER_RECOVERY = 60  # ms of baseline after the last cell has repolarised
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

Job = TypeVar("Job")
Product = TypeVar("Product")


@dataclass(frozen=True)
class Conductor:
    """The intracellular space of one tissue, and how the electrodes see it."""

    stiffness: Stiffness
    smoother: Smoother
    weights: Floats  # (node, 8) for I, II and V1-V6
    folded_weights: Floats

    @property
    def muscle(self) -> Floats:
        """(node,) mm³ that carries current."""
        return self.stiffness.masses

    def beat(self, activation: Floats, apd: Floats, solver: Solver) -> Beat:
        cells = action_potentials(MitchellSchaeffer(float(solver.cell.tau_in), float(solver.cell.tau_out)))
        return Beat(activation, apd, cells, self.smoother)

    def voltages(self, beat: Beat, least: float = 0) -> Floats:
        """(8, sample) mV, until the beat is over and for at least `least` ms."""
        end = (beat.activation + beat.apd)[np.isfinite(beat.activation)].max() + _AFTER_RECOVERY
        return beat.lead_voltages(self.weights, self.folded_weights, int(int(max(end, least)) / SAMPLE) + 1)


@dataclass(frozen=True)
class Outcome:
    tissue: Tissue
    tree: Tree
    beats: list[Activation]
    muscle: Floats  # (node,) mm³ of excitable muscle
    repolarization: Floats  # (node,) ms from the start of the last beat
    ecg: Floats  # (12, time) mV at 1 kHz
    measures: list[Measures]  # of each beat, from its own start
    vm: Floats | None  # (node, vm_time) mV


class Simulator:
    """Runs cases on one heart, and keeps the parts that neighbouring cases share. Safe across threads."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.heart = inputs, inputs.heart
        self._graph = EdgeGraph.of(self.heart.volume.points, self.heart.volume.tets)
        recent = lru_cache(CORES + 2)
        self._tissue = recent(inputs.tissue)
        self._pathways = recent(Wiring(self.heart, self._tissue).pathways)
        self._conductor = recent(self._assemble)

    def tissue(self, scar: Scar) -> Tissue:
        return self._tissue(_in_effect(scar))

    def pathways(self, settings: Settings) -> Pathways:
        return self._pathways(_in_effect(settings.scar), settings.conduction)

    def conductor(self, settings: Settings) -> Conductor:
        solver = settings.solver
        return self._conductor(
            _in_effect(settings.scar), solver.conductivity, solver.smoothing, settings.electrodes, settings.torso
        )

    def resting_apd(self, settings: Settings) -> Floats:
        return durations(self.heart, self.tissue(settings.scar), settings.repolarization)

    def excite(self, case: Case) -> list[Activation]:
        """The part of a case that can find fault with the scenario."""
        settings, rhythm = case.settings, case.settings.rhythm
        with located(case.place):
            pathways = self.pathways(settings)
            own, paced = (
                stimuli.intrinsic(pathways, settings.conduction),
                stimuli.paced(pathways, settings.pacing, rhythm),
            )
            beats = stimuli.schedule(own, paced, rhythm)
            return activate(
                pathways, beats, self.resting_apd(settings), rhythm.heart_rate, settings.repolarization.restitution
            )

    def simulate(self, case: Case, conductor: Conductor | None = None, *, maps: bool = True) -> Outcome:
        """Cells return to rest between beats, so a train's Vm and ECG are the sums of its beats'.

        Without `maps` there are no repolarisation times and no Vm. A `conductor` stands in for the case's own.
        """
        settings, solver = case.settings, case.settings.solver
        activations, conductor = self.excite(case), conductor or self.conductor(settings)
        beats = {i: conductor.beat(a.times, a.apd, solver) for i, a in enumerate(activations) if a.captured}
        traces = {i: conductor.voltages(beat, solver.duration) for i, beat in beats.items()}
        offsets = [round(activation.start / SAMPLE) for activation in activations]
        ends = [offsets[i] + trace.shape[1] for i, trace in traces.items()]
        voltages = np.zeros((traces[0].shape[0], max(*ends, offsets[-1] + int(solver.duration / SAMPLE))))
        for i, trace in traces.items():
            voltages[:, offsets[i] : offsets[i] + trace.shape[1]] += trace
        ecg, vm = recorded(voltages, settings), None
        if solver.vm_step and maps:
            times = solver.vm_step * np.arange((ecg.shape[1] - 1) // solver.vm_step + 1)
            vm = np.full((len(conductor.muscle), len(times)), REST_MV, np.float32)
            for i, beat in beats.items():
                since = times - activations[i].start
                during = slice(*np.searchsorted(since, [0, SAMPLE * traces[i].shape[1]]))
                vm[:, during] += beat.vm(since[during]) - REST_MV
            np.maximum(vm, REST_MV, out=vm)  # the smoothing can undershoot beside a steep front
        last = beats.get(len(activations) - 1)
        return Outcome(
            self.tissue(settings.scar),
            self.pathways(settings).tree,
            activations,
            conductor.muscle,
            last.repolarization_times() if last and maps else np.full(len(conductor.muscle), np.nan),
            ecg,
            [
                measure(recorded(traces[i], settings), earliest=a.times.min()) if a.captured else Measures()
                for i, a in enumerate(activations)
            ],
            vm,
        )

    def _assemble(
        self, scar: Scar, sigma: Conductivities, smoothing: float, electrodes: Electrodes | None, torso: Torso
    ) -> Conductor:
        fibres, eigenvalues = self.heart.fibres, np.array([sigma.fibre, sigma.cross, sigma.cross], float)
        tensors = fibre_tensors(fibres.fibre, fibres.sheet, eigenvalues, self._tissue(scar).conductivities)
        stiffness = Stiffness.assemble(self._graph, tensors)
        smoother = Smoother(stiffness, smoothing, sigma.fibre)
        weights = lead_weights(stiffness, self.inputs.lead_fields[electrodes, torso].values)
        return Conductor(stiffness, smoother, weights, smoother.fold(weights))


def on_all_cores(work: Callable[[Job], Product], jobs: Iterable[Job]) -> Iterator[Product]:
    """The products in order. The kernels release the GIL, so threads suffice."""
    with ThreadPoolExecutor(CORES) as pool:
        yield from pool.map(work, jobs)


def record(voltages: Floats, lowpass: float) -> Floats:
    """What an ECG machine with a bandwidth in Hz stores at 1 kHz: (12, time), from the solver's (8, sample)."""
    width = 1000 * np.sqrt(np.log(2)) / (2 * np.pi * lowpass)  # ms; a Gaussian neither rings nor delays
    return twelve_leads(gaussian_filter1d(voltages, width / SAMPLE, mode="constant")[:, :: round(1 / SAMPLE)])


def recorded(voltages: Floats, settings: Settings) -> Floats:
    """The same through both of a case's filters, with the level before the beat as zero."""
    ecg, corner = record(voltages, settings.solver.lowpass), settings.solver.highpass
    if not corner:
        return ecg
    # The filter has no phase shift, and the beat comes round at the heart rate.
    cycle = max(round(60_000 / settings.rhythm.heart_rate), ecg.shape[1])
    squares = fft.rfftfreq(cycle, 0.001) ** 2
    drift = fft.irfft(fft.rfft(ecg, cycle) * corner**2 / (squares + corner**2), cycle)[:, : ecg.shape[1]]
    return ecg - drift + drift[:, :1]


def _in_effect(scar: Scar) -> Scar:
    """A case that says nowhere where the scar is has none, whatever other scar keys it inherits."""
    return scar if scar.sources else Scar()
