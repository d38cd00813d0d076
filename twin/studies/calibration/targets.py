"""A recording to be fitted, and how far a simulation may be expected to depart from it."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.ndimage import gaussian_filter1d

from twin.ecg.clinical import ClinicalBeat
from twin.ecg.leads import INDEPENDENT, LEADS
from twin.scenario.schema import Recording
from twin.scenario.study import Case
from twin_solvers.arrays import Floats, Ints

SPACING, MEMORY = 2, 10.0  # ms between residuals, and ms for which an error of the model lasts
_MISFIT = 0.10  # that error, as a share of a lead's size
_FLOOR = 0.35  # share of the mean lead's size that is added to each lead's, so that a tiny one does not rule
_BEFORE, _AFTER_QRS, _AFTER_T = 20, 20, 30  # ms of baseline that are fitted too


@dataclass(frozen=True, eq=False)
class Target:
    keys: Recording
    beat: ClinicalBeat
    case: Case  # that it was recorded in
    in_millivolts: bool

    @cached_property
    def leads(self) -> Ints:
        """Those of I, II and V1-V6 that are fitted."""
        recorded = np.isfinite(self.beat.ecg[INDEPENDENT, 0])
        return np.flatnonzero(recorded & [LEADS[lead] not in self.keys.leave_out for lead in INDEPENDENT])

    @cached_property
    def qrs(self) -> Ints:
        """ms from the QRS onset."""
        return self._between(-_BEFORE, self.beat.measures.qrs_duration + _AFTER_QRS)

    @cached_property
    def st_t(self) -> Ints:
        return self._between(self.beat.measures.qrs_duration, self.beat.measures.qt_interval + _AFTER_T)

    def _between(self, start: float, end: float) -> Ints:
        return self.beat.times[(self.beat.times >= start) & (self.beat.times <= end)]

    def voltages(self, times: Ints) -> Floats:
        return self.beat.ecg[INDEPENDENT][self.leads][:, times - self.beat.times[0]]

    def whiten(self, errors: Floats, times: Ints, blur: float) -> Floats:
        """Residuals, along the last axis, from (..., lead, time) errors in mV that are blurred over some ms."""
        squares = np.mean(self.voltages(times) ** 2, axis=1, keepdims=True)
        variances = _MISFIT**2 * (squares + _FLOOR**2 * squares.mean()) + np.nan_to_num(self.beat.noise) ** 2
        weighed = np.tensordot(errors, _blurring(len(times), blur), 1) / np.sqrt(variances * MEMORY / SPACING)
        return weighed.reshape(*errors.shape[:-2], -1)


@lru_cache(maxsize=16)
def _blurring(length: int, blur: float) -> Floats:
    return gaussian_filter1d(np.eye(length, dtype=np.float32), blur, mode="nearest")[:, ::SPACING].copy()
