"""Where the QRS and the T wave begin and end, read from all leads together. Signals are (12, time) mV at 1 kHz.

Each boundary is a crossing time averaged over a band of thresholds, so that it slides as the signal changes, and does
not jump when a small wave passes one threshold. Times are in ms from the first sample. The constants were chosen on
simulated beats and on half of the LUDB records; validation/delineation.py reports both halves.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing, uniform_filter1d

from twin.ecg.leads import distinct_leads
from twin_solvers.arrays import Floats

_QRS_SPEED, _T_SPEED = 0.03, 0.1  # shares of a wave's top speed at which it has faded
_ABOVE_NOISE, _ABOVE_ST = 5, 1.5  # the QRS is this many times as fast as the calmest stretch, and as the ST segment
_NOISIEST = 0.25  # the highest share of the top speed that is put down to noise
_BAND = 1.3  # thresholds span this factor each way
_ONSET_LULL, _OFFSET_LULL, _T_LULL = 8, 15, 10  # ms; see _lasting
_ONSET_FOOT, _OFFSET_FOOT = 6, 5  # ms; see _to_foot
_NOTCH, _FILL = 35, 0.5  # a quiet spell up to this many ms long counts as this share of the lesser wave beside it
_REACH, _ST_REACH = 260, 210  # ms from the middle of the QRS in which its ends, and the ST segment, are sought
_SHORTEST_ST, _USUAL_DESCENT = 40, 200  # ms after the QRS
_LONGEST_QT = 1000  # ms
_UNFINISHED = 0.75  # share of its peak above which a T wave has only paused


def qrs_bounds(ecg: Floats) -> tuple[float, float]:
    """Where the heart vector starts, and stops, moving much faster than it does before and after. NaN if flat."""
    leads = distinct_leads(ecg)
    if not leads.any():
        return np.nan, np.nan
    velocity = gaussian_filter1d(_evened(leads, 1), 2, order=1, mode="nearest")
    speed = np.linalg.norm(velocity, axis=0)
    if np.ptp(speed) < 1e-9:
        return np.nan, np.nan
    middle = _middle(velocity, speed)
    filled = np.maximum(speed, _FILL * grey_closing(speed, _NOTCH, mode="nearest"))
    before, after = filled[middle::-1][:_REACH], filled[middle:][:_REACH]

    top = speed.max()
    noise = min(_ABOVE_NOISE * uniform_filter1d(speed, 60).min(), _NOISIEST * top)
    st_speed = _ABOVE_ST * uniform_filter1d(speed[middle : middle + _ST_REACH], 50, mode="nearest").min()
    rise = _to_foot(before, np.hypot(_QRS_SPEED * top, noise), _ONSET_LULL, _ONSET_FOOT)
    # Late potentials are faint, so the end may come a little nearer to the noise than the start.
    fall = _to_foot(after, np.hypot(_QRS_SPEED * top, max(st_speed, 0.8 * noise)), _OFFSET_LULL, _OFFSET_FOOT)
    return max(middle - rise, 0.0), min(middle + fall, len(speed) - 1.0)


def t_wave_end(ecg: Floats, onset: float, offset: float) -> float:
    """Where the heart vector's return to the baseline levels off. NaN if it does not."""
    leads = distinct_leads(ecg[:, round(offset) : round(onset) + _LONGEST_QT])
    if leads.shape[1] < _SHORTEST_ST + 10 or not leads.any():
        return np.nan
    wave = gaussian_filter1d(_evened(leads, 0.5), 3, mode="nearest")
    velocity, size = np.gradient(wave, axis=1), np.linalg.norm(wave, axis=0)
    # A broad preference, against the tail of the QRS on one side and U and P waves on the other.
    lateness = np.arange(len(size)) / _USUAL_DESCENT
    descent = uniform_filter1d(-np.gradient(size), 20, mode="nearest") * (lateness * np.exp(-lateness)) ** 3
    steepest = _SHORTEST_ST + int(descent[_SHORTEST_ST:].argmax())
    onward = velocity[:, steepest] @ velocity[:, steepest:]  # unlike the size, this does not depend on the baseline
    if descent[steepest] <= 0 or onward[0] <= 0:
        return np.nan
    end = steepest + _lasting(onward, _T_SPEED * onward[:60].max(), _T_LULL)
    if end >= len(size) - 2 or size[round(end)] > _UNFINISHED * size[_SHORTEST_ST:].max():
        return np.nan
    return round(offset) + end


def _middle(velocity: Floats, speed: Floats) -> int:
    """A time well inside the QRS. It is a trimmed mean, because the highest peak can pass from one wave to another."""
    # A T wave can be as steep as the QRS, but does not turn as sharply, and comes second.
    energy = speed * np.linalg.norm(gaussian_filter1d(velocity, 2, order=1, mode="nearest"), axis=0)
    share = np.cumsum(energy) / energy.sum()
    return round(np.searchsorted(share, np.linspace(0.15, 0.4, 26)).mean())


def _evened(leads: Floats, power: float) -> Floats:
    """Leads on nearer one scale: a boundary counts in whichever lead shows it, but a flat lead's noise must not."""
    spans = np.ptp(leads, axis=1, keepdims=True)
    return leads / (spans + 0.1 * spans.max() + 1e-12) ** power


def _to_foot(speed: Floats, threshold: float, lull: float, most: float) -> float:
    """How long a wave lasts. One that fades gradually goes on below the threshold, and is extended by up to `most`."""
    faint, plain = _lasting(speed, threshold, lull), _lasting(speed, 3 * threshold, lull)
    fading = max(faint - plain - 1.5, 0)  # smoothing alone makes a sharp corner take 1.5 ms
    return faint + min(2 * fading, most)


def _lasting(speed: Floats, threshold: float, lull: float) -> float:
    """For how many ms the speed stays above the threshold.

    A quiet spell is bridged by what follows it, discounted by e every `lull` ms, so larger waves bridge longer spells.
    """
    discount = np.arange(len(speed)) / lull
    level = np.log(np.maximum(speed / threshold, 1e-9))
    bridged = np.maximum.accumulate((level - discount)[::-1])[::-1] + discount
    above = np.clip(0.5 + np.minimum.accumulate(bridged) / (2 * np.log(_BAND)), 0, 1)
    return float(np.trapezoid(above))
