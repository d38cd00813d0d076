"""The pseudo-domain reaction-eikonal model: from activation times to Vm, repolarisation times and lead voltages.

Each node plays an action potential v from its activation time. Electrotonic coupling is imitated by blending in a
smoothed copy,  Vm = (1 − g) v + g S v,  where g(t) is 0 during the QRS and grows to 1 through repolarisation.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from twin_solvers.arrays import Floats, Ints
from twin_solvers.cells import REST_MV, SAMPLE, SPAN_MV, ActionPotentials, recovery_times
from twin_solvers.jit import kernel
from twin_solvers.smoothing import COLUMNS, Smoother

_FINAL_DOWNSTROKE = 30.0  # ms before a cell counts as repolarised
_RECOVERY_STEP = 8.0  # ms; at most this between the samples that repolarisation times are read from


@dataclass(frozen=True)
class Beat:
    activation: Floats  # (node,) ms from time 0; infinite where never activated
    apd: Floats  # (node,) ms
    cells: ActionPotentials
    smoother: Smoother

    @cached_property
    def _uncoupled_recovery(self) -> Floats:
        return (self.activation + self.apd)[np.isfinite(self.activation)]

    @cached_property
    def _ramp(self) -> tuple[float, float]:
        last_activation = self.activation[np.isfinite(self.activation)].max()
        start = min(last_activation, self._uncoupled_recovery.min() - _FINAL_DOWNSTROKE)
        return start, float(np.median(self._uncoupled_recovery))

    def coupling(self, times: Floats) -> Floats:
        """g at each time."""
        start, end = self._ramp
        progress = np.clip((times - start) / (end - start), 0, 1)
        return progress**2 * (3 - 2 * progress)

    def vm(self, times: Floats) -> Floats:
        """(node, time) transmembrane voltage in mV."""
        return REST_MV + SPAN_MV * self._coupled(times)

    def repolarization_times(self) -> Floats:
        """(node,) ms at which the smoothed Vm is 90% repolarised; NaN where never activated."""
        first, last = self._uncoupled_recovery.min() - 12, self._uncoupled_recovery.max() + 12
        times = np.linspace(first, last, COLUMNS * int(np.ceil((last - first) / (COLUMNS - 1) / _RECOVERY_STEP)))
        recovery = recovery_times(self._coupled(times), times)
        # Beside a sliver the smoothing can undershoot and hide the crossing.
        recovery = np.where(np.isnan(recovery), self.activation + self.apd, recovery)
        return np.where(np.isfinite(self.activation), recovery, np.nan)

    def lead_voltages(self, weights: Floats, folded_weights: Floats, samples: int) -> Floats:
        """(lead, sample) mV, every SAMPLE ms from time 0, for (node, lead) weights and their `smoother.fold`.

        Vm is never formed. The weights are binned by activation time and APD, and convolved with the cells' table.
        """
        rows = self.cells.rows(self.apd)
        first, last = int(rows.min()), int(rows.max()) + 1
        span = int(self.activation[np.isfinite(self.activation)].max() / SAMPLE) + 2
        both = np.hstack([weights, folded_weights], dtype=np.float32)
        bins = _bin(both, rows - first, self.activation / SAMPLE, last - first + 1, span)
        table = self.cells.v[first : last + 1, :samples]
        size = fft.next_fast_len(max(span + table.shape[1], samples), real=True)
        spectrum = np.einsum("rfl,rf->lf", fft.rfft(bins, size, axis=1), fft.rfft(table, size))
        uncoupled, smoothed = np.split(fft.irfft(spectrum, size)[:, :samples], 2)
        return SPAN_MV * (uncoupled + self.coupling(SAMPLE * np.arange(samples)) * (smoothed - uncoupled))

    def _coupled(self, times: Floats) -> Floats:
        v, coupling = self.cells.sample(self.activation, self.apd, times), self.coupling(times).astype(np.float32)
        late = slice(int(np.argmax(coupling > 0)) if coupling.any() else len(times), None)
        v[:, late] += coupling[late] * (self.smoother.smooth(v[:, late]) - v[:, late])
        return v


@kernel
def _bin(weights: Floats, rows: Floats, starts: Floats, row_count: int, span: int) -> Floats:
    """Share each node's weights among the four (row, start) bins around it."""
    bins = np.zeros((row_count, span, weights.shape[1]), np.float32)
    for node in range(len(weights)):
        if starts[node] < np.inf:
            row, start = int(rows[node]), int(starts[node])
            for r in (row, row + 1):
                for s in (start, start + 1):
                    share = np.float32((1 - abs(rows[node] - r)) * (1 - abs(starts[node] - s)))
                    for lead in range(weights.shape[1]):
                        bins[r, s, lead] += share * weights[node, lead]
    return bins


@kernel
def bin_by_activation(weights: Floats, starts: Floats, span: int, groups: Ints, count: int, factors: Floats) -> Floats:
    """(count + factor, span, lead) sums of the (node, lead) weights by activation time, for derivatives of the QRS.

    The first `count` rows each sum one group of nodes. The others sum all nodes, times a column of their `factors`.
    `starts` are counted in bins, and nodes outside the span are left out.
    """
    bins = np.zeros((count + factors.shape[1], span, weights.shape[1]), np.float32)
    for node in range(len(weights)):
        if 0 <= starts[node] < span - 1:
            start = int(starts[node])
            late = np.float32(starts[node] - start)
            for column in range(-1, factors.shape[1]):
                row = groups[node] if column < 0 else count + column
                factor = np.float32(1) if column < 0 else factors[node, column]
                for lead in range(weights.shape[1]):
                    bins[row, start, lead] += (factor - factor * late) * weights[node, lead]
                    bins[row, start + 1, lead] += factor * late * weights[node, lead]
    return bins
