"""Measures of one beat, read from all leads together. Signals are (12, time) mV at 1 kHz."""

from dataclasses import dataclass

import numpy as np

from twin.ecg.boundaries import qrs_bounds, t_wave_end
from twin.ecg.einthoven import limb_misfit
from twin.ecg.leads import INDEPENDENT, LEADS
from twin_solvers.arrays import Floats

_LIMB_MISFIT = 0.06  # beyond this, a limb lead is mislabelled or on another scale, and nothing says which
# X, Y and Z from I, II and V1-V6: the regression of Kors et al. (1990).
_KORS = np.array(
    [
        [0.38, -0.07, -0.13, 0.05, -0.01, 0.14, 0.06, 0.54],
        [-0.07, 0.93, 0.06, -0.02, -0.05, 0.06, -0.17, 0.13],
        [0.11, -0.23, -0.43, -0.06, -0.14, -0.20, -0.11, 0.31],
    ]
)


@dataclass(frozen=True)
class Measures:
    """Times are in ms from the first sample. Each is NaN where the signal does not show it."""

    qrs_onset: float = np.nan
    qrs_offset: float = np.nan
    t_end: float = np.nan
    qrs_axis: float = np.nan  # degrees in the frontal plane; 0 is leftward and +90 downward
    qrs_area: float = np.nan  # µV·s; the length of the vector of the QRS areas in X, Y and Z

    @property
    def qrs_duration(self) -> float:
        return self.qrs_offset - self.qrs_onset

    @property
    def qt_interval(self) -> float:
        return self.t_end - self.qrs_onset


def delineate(ecg: Floats) -> tuple[float, float]:
    """QRS onset and offset as they look. A simulated QRS starts at once, so its onset can look slightly negative."""
    return qrs_bounds(ecg)


def measure(ecg: Floats, *, stimulus: float | None = None, earliest: float = 0.0) -> Measures:
    """Measure a beat whose baseline is at zero.

    A paced QRS starts at its `stimulus` (ms), where that is known, and none starts before the `earliest` activation.
    """
    onset, offset = delineate(ecg)
    if np.isnan(onset):
        return Measures()
    onset = max(onset, earliest, 0.0) if stimulus is None else stimulus
    times = np.arange(int(onset), min(int(offset) + 2, ecg.shape[1]))
    qrs = ecg[:, times]
    areas = qrs @ np.clip(np.minimum(times - onset, offset - times) + 0.5, 0, 1)  # mV·ms, which is µV·s
    if limb_misfit(qrs[:6]) > _LIMB_MISFIT:
        areas[:6] = np.nan
    axis = np.degrees(np.arctan2(2 / np.sqrt(3) * areas[LEADS.index("aVF")], areas[LEADS.index("I")]))
    area = np.linalg.norm(_KORS @ areas[INDEPENDENT])
    return Measures(onset, offset, t_wave_end(ecg, onset, offset), float(axis), float(area))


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
