"""One representative beat from a clinical recording."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from twin.ecg.leads import complete
from twin.ecg.measures import Measures, measure, qrs_bounds, spatial_velocity
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints

_BEFORE, _AFTER = 250, 600  # ms kept around the middle of the QRS
_REFRACTORY = 250  # ms


@dataclass(frozen=True)
class ClinicalBeat:
    times: Ints  # ms from the QRS onset
    ecg: Floats  # (12, time) mV; NaN in leads that were not recorded
    measures: Measures
    beats: int  # how many it is the median of


def representative_beat(leads: dict[str, Floats], step: float) -> ClinicalBeat:
    """The median beat at 1 kHz, with the level just before its QRS as zero. `step` is ms between samples."""
    ecg = complete({name: _at_one_kilohertz(values, step) for name, values in leads.items()})
    beats = _beats(ecg)
    beat = np.median(beats - np.median(beats, axis=2, keepdims=True), axis=0)
    onset, offset = qrs_bounds(beat)
    if not (onset >= 2 and 40 <= offset - onset <= 300):
        raise TwinError("no whole QRS complex was found. Check the rate, and include some baseline before the beat.")
    start = round(onset)
    beat -= beat[:, max(start - 15, 0) : start].mean(axis=1, keepdims=True)
    return ClinicalBeat(np.arange(beat.shape[1]) - start, beat, measure(beat), len(beats))


def _at_one_kilohertz(values: Floats, step: float) -> Floats:
    times = step * np.arange(len(values))
    band_limited = gaussian_filter1d(values, 0.5 / step) if step < 0.99 else values
    return CubicSpline(times, band_limited)(np.arange(int(times[-1] + 1e-6) + 1))


def _beats(ecg: Floats) -> Floats:
    """(beat, 12, time) windows around each QRS, or the whole signal if it has only one."""
    energy = gaussian_filter1d(spatial_velocity(ecg), 20)
    peaks = np.flatnonzero(energy == maximum_filter1d(energy, 2 * _REFRACTORY))
    typical = np.median(np.sort(energy[peaks])[-(len(energy) // 1500 + 1) :])  # at 40 a minute, these are all QRS
    peaks = peaks[energy[peaks] > 0.6 * typical]
    if len(peaks) < 2:
        return ecg[None]
    cycle = np.median(np.diff(peaks))
    before, after = min(_BEFORE, int(0.25 * cycle)), min(_AFTER, int(0.68 * cycle))
    whole = peaks[(peaks >= before) & (peaks + after <= len(energy))]
    if not len(whole):
        raise TwinError("it holds no whole beat. Export a longer strip.")
    return np.array([ecg[:, peak - before : peak + after] for peak in whole])
