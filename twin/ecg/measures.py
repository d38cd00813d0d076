"""Wave boundaries and measures of one beat, read from all leads together. Signals are (12, time) mV at 1 kHz."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from twin.ecg.leads import INDEPENDENT, LEADS
from twin_solvers.arrays import Floats

_ONSET, _OFFSET = 0.04, 0.08  # shares of the peak spatial velocity
_LULL = 16  # ms; a quiet spell shorter than this does not end the QRS
_SHORTEST_ST, _LONGEST_QT = 40, 1000  # ms


@dataclass(frozen=True)
class Measures:
    """Times are in ms from the first sample. Each is NaN where the signal does not show it."""

    qrs_onset: float = np.nan
    qrs_offset: float = np.nan
    t_end: float = np.nan
    qrs_axis: float = np.nan  # degrees in the frontal plane; 0 is leftward and +90 downward

    @property
    def qrs_duration(self) -> float:
        return self.qrs_offset - self.qrs_onset

    @property
    def qt_interval(self) -> float:
        return self.t_end - self.qrs_onset


def spatial_velocity(ecg: Floats) -> Floats:
    """(time,) speed of the heart vector in mV/ms."""
    return np.linalg.norm(gaussian_filter1d(_present(ecg), 2, order=1, mode="nearest"), axis=0)


def measure(ecg: Floats) -> Measures:
    """Measure a beat whose baseline is at zero."""
    onset, offset = qrs_bounds(ecg)
    if np.isnan(onset):
        return Measures()
    areas = ecg[:, int(onset) : int(offset) + 1].sum(axis=1)
    axis = np.degrees(np.arctan2(2 / np.sqrt(3) * areas[LEADS.index("aVF")], areas[LEADS.index("I")]))
    return Measures(onset, offset, _t_end(ecg, int(onset), int(offset)), float(axis))


def qrs_bounds(ecg: Floats) -> tuple[float, float]:
    """Where the spatial velocity rises from, and falls back to, a small share of its peak."""
    velocity = spatial_velocity(ecg)
    if not velocity.any():
        return np.nan, np.nan
    peak, noise = int(velocity.argmax()), 2 * float(np.quantile(velocity, 0.2))
    onset = peak - _fading(velocity[peak::-1], max(_ONSET * velocity[peak], noise))
    return onset, peak + _fading(velocity[peak:], max(_OFFSET * velocity[peak], noise))


def _fading(velocity: Floats, threshold: float) -> float:
    """How long the velocity stays above the threshold, lulls apart."""
    active = np.flatnonzero(velocity >= min(threshold, velocity[0]))
    last = active[np.argmax(np.diff(active, append=len(velocity) + _LULL + 1) > _LULL)]
    if last + 1 == len(velocity) or velocity[last] < threshold:
        return float(last)
    return float(last + (velocity[last] - threshold) / (velocity[last] - velocity[last + 1]))


def _t_end(ecg: Floats, onset: int, offset: int) -> float:
    """Where the steepest tangent to the T wave's last descent meets the baseline, on the vector's magnitude."""
    start = offset + _SHORTEST_ST
    if start + 10 > min(ecg.shape[1], onset + _LONGEST_QT):
        return np.nan
    size = np.linalg.norm(gaussian_filter1d(_present(ecg), 4, mode="nearest"), axis=0)[start : onset + _LONGEST_QT]
    slope = np.gradient(size)
    last_high = np.flatnonzero(size >= 0.5 * size.max())[-1]
    descent = slice(max(last_high - 20, 0), last_high + 40)
    steepest = descent.start + int(slope[descent].argmin())
    end = steepest - size[steepest] / slope[steepest] if slope[steepest] < 0 else np.inf
    return float(start + end) if end < len(size) else np.nan


def _present(ecg: Floats) -> Floats:
    return np.nan_to_num(ecg[INDEPENDENT])


def correlations(first: Floats, second: Floats) -> Floats:
    """Pearson's r along the last axis, over the samples that both have; NaN where either is flat."""
    shared = np.isfinite(first) & np.isfinite(second)
    count = np.maximum(shared.sum(axis=-1, keepdims=True), 1)
    a, b = (np.where(shared, x, 0.0).astype(float) for x in (first, second))
    a, b = ((x - x.sum(axis=-1, keepdims=True) / count) * shared for x in (a, b))
    scale = np.sqrt((a * a).sum(axis=-1) * (b * b).sum(axis=-1))
    return (a * b).sum(axis=-1) / np.where(scale > 0, scale, np.nan)


def angle_between(first: Floats, second: Floats) -> Floats:
    """`first` minus `second` in degrees, the short way round."""
    return (first - second + 180) % 360 - 180
