"""How well a simulated beat matches a recorded one, once the two are lined up."""

from dataclasses import dataclass

import numpy as np

from twin.ecg.clinical import ClinicalBeat
from twin.ecg.leads import INDEPENDENT
from twin.ecg.measures import Measures, correlations
from twin_solvers.arrays import Floats, Ints

_REACH = 50  # ms by which the two QRS onsets may be moved apart; a paced beat's first 30 are often too small to see
_MARGIN = 20  # ms around the recorded QRS that count in lining it up


@dataclass(frozen=True)
class Agreement:
    """The QRS, or the beat, runs from the earlier of the two onsets to the later of the two ends."""

    lag: float  # ms; the simulated time of the recording's QRS onset
    qrs_correlation: Floats  # (12,)
    beat_correlation: Floats
    rms_error: Floats  # (12,) mV over the beat
    relative_error: float  # % of the recording's rms over the beat, in I, II and V1-V6 together


def agreement(ecg: Floats, measures: Measures, beat: ClinicalBeat, in_millivolts: bool = True) -> Agreement:
    """`ecg` is the (12, time) simulation. One shift serves all leads, and no lead is rescaled.

    A recording that is not `in_millivolts` has no error in mV, and is scaled as a whole for the relative one.
    """
    if np.isnan(measures.qrs_onset):
        unknown = np.full(len(ecg), np.nan)
        return Agreement(np.nan, unknown, unknown, unknown, np.nan)

    def simulated(times: Ints) -> Floats:
        return np.pad(ecg, ((0, 0), (1, 1)))[:, np.clip(times + 1, 0, ecg.shape[1] + 1)]

    def between(start: float, end: float) -> tuple[Ints, Floats]:
        inside = (beat.times >= np.floor(start)) & (beat.times <= end)
        return beat.times[inside], beat.ecg[:, inside]

    leads = [lead for lead in INDEPENDENT if np.isfinite(beat.ecg[lead, 0])] or np.isfinite(beat.ecg[:, 0])
    times, recorded = between(-_MARGIN, beat.measures.qrs_duration + _MARGIN)
    lags = round(measures.qrs_onset) + np.arange(-_REACH, _REACH + 1)
    lag = lags[np.einsum("lst,lt->s", simulated(lags[:, None] + times)[leads], recorded[leads]).argmax()]
    start, end = min(measures.qrs_onset - lag, 0), max(measures.qrs_offset - lag, beat.measures.qrs_duration)
    times, recorded = between(start, end)
    of_qrs = correlations(simulated(times + lag), recorded)
    t_end = np.fmax(measures.t_end - lag, beat.measures.qt_interval)
    times, recorded = between(start, t_end if np.isfinite(t_end) else np.inf)
    ours, size = simulated(times + lag), np.linalg.norm(recorded[leads])
    errors = ours * (1 if in_millivolts else size / np.linalg.norm(ours[leads])) - recorded
    rms = np.sqrt(np.mean(errors**2, axis=1)) * (1 if in_millivolts else np.nan)
    return Agreement(float(lag), of_qrs, correlations(ours, recorded), rms, 100 * np.linalg.norm(errors[leads]) / size)
