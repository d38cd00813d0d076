"""Mitchell-Schaeffer cells, triggered by the wavefront. Their voltage v runs from 0 at rest to about 1."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from twin_solvers.arrays import Floats
from twin_solvers.jit import inlined, kernel

REST_MV, SPAN_MV = -85.0, 115.0
RECOVERED = 0.1  # v at which a cell counts as repolarised
SHORTEST_APD, LONGEST_APD = 90.0, 702.0  # ms
SAMPLE = 0.5  # ms between samples of a table

_APD_STEP = 3.0  # ms between rows of a table
_TAIL = 100.0  # ms from repolarisation until v has died away
_TIME_STEP = 0.02  # ms
_STIMULUS, _STIMULUS_LENGTH = 0.4, 1.0  # 1/ms, ms


class MitchellSchaeffer(NamedTuple):
    """The constants that all cells share. tau_close is each cell's own, and sets its APD."""

    tau_in: float = 0.3
    tau_out: float = 6.0
    tau_open: float = 120.0
    v_gate: float = 0.13


@inlined
def rates(v: float, gate: float, tau_close: float, cell: MitchellSchaeffer) -> tuple[float, float]:
    """dv/dt and d(gate)/dt, per ms."""
    opening = (1 - gate) / cell.tau_open if v < cell.v_gate else -gate / tau_close
    return gate * v * v * (1 - v) / cell.tau_in - v / cell.tau_out, opening


@kernel
def integrate(cell: MitchellSchaeffer, onsets: Floats, tau_close: Floats, samples: int) -> Floats:
    """(sample, cell) v, every SAMPLE ms from time 0, of uncoupled cells stimulated at `onsets` (infinite: never)."""
    v, gate = np.zeros(len(onsets)), np.ones(len(onsets))
    history = np.empty((samples, len(onsets)), np.float32)
    for sample in range(samples):
        history[sample] = v
        for step in range(round(SAMPLE / _TIME_STEP)):
            now = sample * SAMPLE + step * _TIME_STEP
            for i in range(len(v)):
                stimulated = max(min(now + _TIME_STEP, onsets[i] + _STIMULUS_LENGTH) - max(now, onsets[i]), 0.0)
                dv, dgate = rates(v[i], gate[i], tau_close[i], cell)
                gate[i] += _TIME_STEP * dgate
                following = v[i] + _TIME_STEP * dv + _STIMULUS * stimulated
                v[i] = following if following > 1e-20 else 0.0  # denormals are slow
    return history


def recovery_times(v: Floats, times: Floats) -> Floats:
    """When each row of (cell, time) v last falls through RECOVERED; NaN if it never does.

    The tail of the action potential is exponential, so interpolation is in log v.
    """
    return _recovery_times(np.ascontiguousarray(v, np.float32), np.asarray(times, float))


@kernel
def _recovery_times(v: Floats, times: Floats) -> Floats:
    crossing = np.full(len(v), np.nan)
    for i in range(len(v)):
        for k in range(len(times) - 2, -1, -1):
            if v[i, k] >= RECOVERED > v[i, k + 1]:
                share = np.log(v[i, k] / RECOVERED) / np.log(v[i, k] / max(v[i, k + 1], 1e-9))
                crossing[i] = times[k] + share * (times[k + 1] - times[k])
                break
    return crossing


@dataclass(frozen=True)
class ActionPotentials:
    """One integrated action potential for each APD on a regular grid."""

    apd: Floats  # (row,) ms from the stimulus to 90% repolarisation
    tau_close: Floats  # (row,) ms
    v: Floats  # (row, sample), ending at rest

    def rows(self, apd: Floats) -> Floats:
        """The fractional row of each APD."""
        if np.any((apd < SHORTEST_APD) | (apd >= LONGEST_APD)):
            raise ValueError(f"APDs must lie between {SHORTEST_APD:g} and {LONGEST_APD:g} ms")
        return (apd - SHORTEST_APD) / _APD_STEP

    def sample(self, onsets: Floats, apd: Floats, times: Floats) -> Floats:
        """(cell, time) v of cells stimulated at `onsets` (infinite: never)."""
        return _sample(self.v, self.rows(apd), onsets, np.asarray(times, float))


@kernel
def _sample(table: Floats, rows: Floats, onsets: Floats, times: Floats) -> Floats:
    v = np.zeros((len(onsets), len(times)), np.float32)
    for i in range(len(onsets)):
        row = int(rows[i])
        upper, short, long = rows[i] - row, table[row], table[row + 1]
        for k in range(len(times)):
            position = (times[k] - onsets[i]) / SAMPLE
            if 0 < position < len(short) - 1:
                j = np.uint32(position)
                before = short[j] + upper * (long[j] - short[j])
                after = short[j + 1] + upper * (long[j + 1] - short[j + 1])
                v[i, k] = before + (position - j) * (after - before)
    return v


@lru_cache(maxsize=16)
def action_potentials(cell: MitchellSchaeffer) -> ActionPotentials:
    """Tabulate the cell. APD maps to tau_close by integration, since the asymptotic formula is some 40 ms off."""
    samples = round((LONGEST_APD + _TAIL) / SAMPLE)
    trials = np.geomspace(5, 1000, 96)
    trial_v = integrate(cell, np.zeros_like(trials), trials, 2 * samples)
    measured = recovery_times(trial_v.T, SAMPLE * np.arange(2 * samples))
    trials, measured = trials[np.isfinite(measured)], measured[np.isfinite(measured)]
    if not (len(measured) and measured[0] < SHORTEST_APD and measured[-1] > LONGEST_APD):
        raise ValueError(f"{cell} cannot make action potentials of {SHORTEST_APD:g} to {LONGEST_APD:g} ms")
    apd = np.arange(SHORTEST_APD, LONGEST_APD + _APD_STEP / 2, _APD_STEP)
    tau_close = np.interp(apd, measured, trials)
    return ActionPotentials(apd, tau_close, integrate(cell, np.zeros_like(apd), tau_close, samples).T.copy())
