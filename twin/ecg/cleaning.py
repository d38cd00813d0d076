"""Taking out of a recording what the heart did not put in. Signals are (lead, time) mV at 1 kHz."""

import numpy as np
from scipy.interpolate import CubicSpline, make_interp_spline
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d

from twin_solvers.arrays import Floats, Ints

_MAINS = (50, 60)  # Hz
_BLOCK = 100  # ms; whole periods of both
# Half the width (ms) of a sharp and of a filtered pacing spike, and how many times as steep as either flank it must be.
# An R wave's flanks are nearly as steep as its middle.
_SPIKES = ((9, 5), (15, 10))
_FLANK, _WIDEST_PULSE = 12, 45  # ms
_SLOWEST_SPIKE = 0.1  # mV/ms; muscle noise stays under this


def at_one_kilohertz(leads: Floats, step: float) -> Floats:
    """Resample one lead or several, with straight lines across missing samples."""
    times, leads = step * np.arange(leads.shape[-1]), leads.astype(float)
    for values in np.atleast_2d(leads):
        known = np.isfinite(values)
        values[~known] = np.interp(times[~known], times[known], values[known])
    band_limited = gaussian_filter1d(leads, 0.5 / step) if step < 0.99 else leads
    return np.ascontiguousarray(make_interp_spline(times, band_limited, axis=-1)(np.arange(int(times[-1] + 1e-6) + 1)))


def without_mains(ecg: Floats) -> Floats:
    """Subtract a slowly changing sinusoid, fitted away from each QRS so that, unlike a notch filter, it cannot ring."""
    length = ecg.shape[1]
    fast = ecg - uniform_filter1d(ecg, 19, mode="nearest")  # 19 ms is near one period of both frequencies
    size = maximum_filter1d(np.linalg.norm(fast, axis=0), 21)
    calm = np.pad(size <= 1.5 * np.median(size), (0, -length % _BLOCK)).reshape(-1, _BLOCK)
    fast = np.pad(fast, ((0, 0), (0, -length % _BLOCK))).reshape(len(ecg), -1, _BLOCK)
    weight = _BLOCK * np.maximum(_over_a_second(calm.mean(axis=1, keepdims=True)), 0.1)
    times = np.arange(_BLOCK)
    for frequency in _MAINS:
        turn = np.pi * frequency / 1000
        waves = np.array([np.cos(2 * turn * times), np.sin(2 * turn * times)])
        gain = 1 - np.sin(19 * turn) / (19 * np.sin(turn))  # of the high-pass filter above
        sizes = 2 * _over_a_second((fast * calm) @ waves.T) / weight  # (lead, block, wave)
        hum = np.dstack([sizes, np.gradient(sizes, axis=1)]) @ np.vstack([waves, waves * (times / _BLOCK - 0.5)])
        fast -= hum
        ecg = ecg - hum.reshape(len(ecg), -1)[:, :length] / gain
    return ecg


def _over_a_second(blocks: Floats) -> Floats:
    return uniform_filter1d(uniform_filter1d(blocks, 5, axis=-2, mode="constant"), 5, axis=-2, mode="constant")


def without_spikes(ecg: Floats) -> tuple[Floats, Ints]:
    """The signal with a straight line across each pacing spike, and the times at which the spikes end."""
    velocity = np.diff(ecg, prepend=ecg[:, :1])
    speed = np.linalg.norm(velocity, axis=0)
    steepest = speed == maximum_filter1d(speed, 41)
    ecg, times, done = ecg.copy(), [], 0
    for peak in np.flatnonzero(steepest & (speed > max(_SLOWEST_SPIKE, 8 * np.median(speed)))).tolist():
        steep = _steep_part(speed, peak)
        if peak <= done or not len(steep):
            continue
        first, last = steep[0] - 5, max(steep[-1] + 4, peak + 12)  # the electrode's charge takes time to drain
        # Some recorders draw a spike as a square pulse, whose far edge undoes the near one.
        undoing = -velocity[:, peak] @ velocity[:, last : peak + _WIDEST_PULSE] / speed[peak] ** 2
        moved = np.linalg.norm(ecg[:, first : last + 1] - ecg[:, first, None], axis=0)
        if moved[-1] >= 0.6 * moved.max():  # a spike comes back, and a step does not
            if not (undoing[:-5] > 0.5).any():
                continue
            last += 5 + np.flatnonzero(undoing[:-5] > 0.5)[-1]
        ecg[:, first : last + 1] = np.linspace(ecg[:, first], ecg[:, last], last - first + 1, axis=1)
        times.append(steep[-1])
        done = last
    return ecg, np.array(times, int)


def _steep_part(speed: Floats, peak: int) -> Ints:
    """The times of a spike's edges; none if the peak is only the steepest part of a wave."""
    for half, contrast in _SPIKES:
        reach = half + _FLANK
        near = speed[max(peak - reach, 0) : peak + reach + 1]
        if len(near) > 2 * reach and speed[peak] > contrast * max(near[:_FLANK].mean(), near[-_FLANK:].mean()):
            return peak - half + np.flatnonzero(near[_FLANK:-_FLANK] > 0.2 * speed[peak])
    return np.zeros(0, int)


def without_wander(ecg: Floats, knots: Ints) -> Floats:
    """Subtract a spline through the level of the 10 ms before each knot. A high-pass filter would bend ST and T."""
    knots = np.unique(knots[knots > 0])
    if not len(knots):
        return ecg
    levels = np.array([ecg[:, max(knot - 10, 0) : knot].mean(axis=1) for knot in knots])
    if len(knots) == 1:
        return ecg - levels.T
    times = np.arange(ecg.shape[1])
    inside = np.clip(times, knots[0], knots[-1])
    return ecg - CubicSpline(knots - 5, np.nan_to_num(levels.T), axis=1, bc_type="natural")(inside - 5)
