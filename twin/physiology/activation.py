"""A train of beats, each meeting the tissue as the one before left it."""

from dataclasses import dataclass, replace

import numpy as np

from twin.errors import TwinError
from twin.physiology import restitution
from twin.physiology.conduction import Pathways
from twin.physiology.stimuli import Source
from twin.scenario.schema import Restitution
from twin_solvers.arrays import Floats, Ints
from twin_solvers.eikonal import EikonalSolver

_PURKINJE_APD = 1.1  # over the APD of the muscle beside it
_LEAST_CAPTURED = 0.01  # share of the excitable nodes
_LONGEST_BEAT = 10_000  # ms
_RESTED = 0.995  # readiness above which the tissue counts as fully recovered
_PASSES = 6


@dataclass(frozen=True)
class Pacing:
    """What became of one stimulus."""

    name: str
    node: int
    time: float  # ms from the start of its beat
    captured: bool  # false if the tissue was refractory, or the wave got there first


@dataclass(frozen=True)
class Activation:
    """One beat. It starts at its first pacing stimulus or its first activated muscle, whichever is earlier."""

    start: float  # ms from the start of the first beat
    times: Floats  # (node,) ms from `start`; infinite where not activated
    tree_times: Floats  # (tree node,) likewise
    apd: Floats  # (node,) ms
    pacing: tuple[Pacing, ...]

    @property
    def captured(self) -> bool:
        return bool(np.isfinite(self.times).any())


def firing(sources: list[Source]) -> tuple[Ints, Floats]:
    """The nodes that the sources fire, and when."""
    onsets = np.concatenate([np.full(len(source.nodes), source.time) + source.lags for source in sources])
    return np.concatenate([source.nodes for source in sources]), onsets


def spread(solver: EikonalSolver, sources: list[Source]) -> Floats:
    return solver.solve(*firing(sources))


def steady_interval(resting_apd: Floats, heart_rate: float, keys: Restitution) -> Floats:
    interval = restitution.steady_interval(60_000 / heart_rate, resting_apd, keys)
    if interval.min() <= 0:
        raise TwinError(
            "rhythm.heart_rate: the tissue cannot follow this rate beat for beat. Lower it, or shorten the APD."
        )
    return interval


def steady_state(
    pathways: Pathways, resting_apd: Floats, heart_rate: float, keys: Restitution
) -> tuple[Floats, Floats, EikonalSolver]:
    """For the nodes of heart and tree: the APD at 60 a minute and the DI at this rate; and the solver at this rate."""
    resting_apd = np.append(resting_apd, _PURKINJE_APD * resting_apd[pathways.tree.beside])
    interval = steady_interval(resting_apd, heart_rate, keys)
    readiness = restitution.readiness(interval, keys)
    return resting_apd, interval, pathways.rested if readiness.min() > _RESTED else pathways.solver(readiness)


def activate(
    pathways: Pathways, beats: list[list[Source]], resting_apd: Floats, heart_rate: float, keys: Restitution
) -> list[Activation]:
    resting_apd, interval, solver = steady_state(pathways, resting_apd, heart_rate, keys)
    size, times, recovery = pathways.heart_nodes, spread(solver, beats[0]), np.full(len(interval), -np.inf)
    _check_first_beat(pathways, times, beats[0], resting_apd)
    activations: list[Activation] = []
    for index, sources in enumerate(beats):
        if index:
            times = _into_recovering_tissue(pathways, sources, recovery, keys)
            interval = np.where(np.isfinite(times), times, 0) - recovery
        apd = restitution.apd_after(interval, resting_apd, keys)
        pacing = [source for source in sources if source.electrode is not None]
        start = min([float(times[:size].min())] + [source.time for source in pacing])
        start = start if np.isfinite(start) else sources[0].time
        outcomes = tuple(
            Pacing(
                f"{s.key} ({s.site})" if s.site else s.key,
                s.electrode or 0,
                s.time - start,
                bool((np.abs(times[s.nodes] - s.time) < 0.01).any()),
            )
            for s in pacing
        )
        activations.append(Activation(start, times[:size] - start, times[size:] - start, apd[:size], outcomes))
        recovery = np.where(np.isfinite(times), times + apd, recovery)
    return [replace(activation, start=activation.start - activations[0].start) for activation in activations]


def _check_first_beat(pathways: Pathways, times: Floats, sources: list[Source], apd: Floats) -> None:
    reached = np.isfinite(times[: pathways.heart_nodes])
    if (reached & pathways.in_muscle).sum() <= _LEAST_CAPTURED * pathways.in_muscle.sum():
        if all(source.electrode is None for source in sources):
            raise TwinError("conduction.block: no wave reaches the muscle. Add pacing, or remove a block.")
        raise TwinError("pacing: the stimuli capture nothing beyond a block or an island in the scar. Move a site.")
    if np.ptp(times[np.isfinite(times)]) > _LONGEST_BEAT:
        raise TwinError(f"conduction.speed: activation takes over {_LONGEST_BEAT // 1000} s. Raise the speeds.")
    for source in sources:
        if source.key and source.time > (times + apd)[source.nodes].max():
            raise TwinError(f"{source.key}.at: this would start a second beat. Use rhythm.extrastimuli for that.")


def _into_recovering_tissue(pathways: Pathways, sources: list[Source], recovery: Floats, keys: Restitution) -> Floats:
    """Speed depends on the DI and the DI on the arrival, so the two are iterated. What is still refractory blocks."""
    onsets = zip(*firing(sources), strict=True)
    sources = [Source(np.array([node]), time) for node, time in onsets if recovery[node] <= time]
    if not sources:
        return np.full(len(recovery), np.inf)
    times, readiness = spread(pathways.rested, sources), np.ones(len(recovery))
    for step in range(_PASSES):
        wanted = restitution.readiness(np.where(np.isfinite(times), times, 1e9) - recovery, keys)
        if np.abs(wanted - readiness).max() < 1 - _RESTED:
            break
        readiness += (wanted - readiness) * (0.6 if step else 1)
        times = spread(pathways.solver(readiness), sources)
    if (refractory := times < recovery).any():
        times = spread(pathways.solver(np.where(refractory, 0, readiness)), sources)
    return times
