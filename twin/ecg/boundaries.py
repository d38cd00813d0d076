"""Where the QRS and the T wave begin and end, read from all leads together. Signals are (12, time) mV at 1 kHz.

Each boundary is a crossing time averaged over a band of thresholds, so that it slides as the signal changes, and does
not jump when a small wave passes one threshold. Times are in ms from the first sample. The constants were chosen on
simulated beats and on half of the LUDB records; validation/delineation.py reports both halves.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d, grey_closing, uniform_filter1d

from twin.ecg.leads import distinct_leads
from twin_solvers.arrays import Floats

_ONSET_SPEED, _OFFSET_SPEED, _T_SPEED = 0.035, 0.023, 0.1  # shares of a wave's speed at which it has faded
_ONSET_BLUR, _OFFSET_BLUR = 3, 7  # ms; a QRS ends more slowly than it starts
_SWING = 20  # ms in which a usual QRS covers its span; a wide one's own top speed would set too low a threshold
_ABOVE_NOISE, _ABOVE_ST = 3, 1.5  # the QRS is this many times as fast as the calmest stretch, and as the ST segment
_NOISIEST = 0.25  # the highest share of the top speed that is put down to noise
_BAND = 1.3  # thresholds span this factor each way
_ONSET_LULL, _OFFSET_LULL, _T_LULL = 6, 15, 10  # ms; see _lasting
_ONSET_FOOT, _OFFSET_FOOT, _CORNER = 5, 4, 2.9  # ms; see _to_foot
_CLEAR, _SLACK = 3, 5  # noise, in fading speeds, up to which a corner is plain; ms allowed for each one beyond
_NOTCH = 35  # ms; a quiet spell up to this long counts as a share of the lesser wave beside it
_ONSET_FILL, _OFFSET_FILL = 0.25, 0.5  # that share, which is lower where a P wave may be near
_REACH, _ST_REACH = 260, 210  # ms from the middle of the QRS in which its ends, and the ST segment, are sought
_LEAD_IN = 40  # ms put before a beat, since an onset is only found against some baseline
_SHORTEST_ST, _USUAL_DESCENT = 40, 200  # ms after the QRS
_LONGEST_QT = 1000  # ms
# Size times slope (mV²/ms) of what follows a pause in the T wave: below these it is a U wave, and above, more T wave.
_U_WAVE = (2.6e-4, 3.2e-4)
_SHOULDER = 0.25  # share of that size at which it has faded
_UNFINISHED = 0.75  # a T wave that never falls below this share of its peak was cut off


def qrs_bounds(ecg: Floats) -> tuple[float, float]:
    """Where the heart vector starts, and stops, moving much faster than it does before and after. NaN if flat.

    A simulated QRS starts at once, so its onset can look slightly negative.
    """
    # All limb leads count, as they do for a reader: a wave that is faint in I and II can be plain in III or aVL.
    leads = np.nan_to_num(ecg[np.isfinite(ecg).any(axis=1)]).astype(float)
    if not leads.size or np.ptp(leads, axis=1).max() < 1e-9:
        return np.nan, np.nan
    leads = _evened(leads, 1, 0.4).take(np.arange(-_LEAD_IN, ecg.shape[1]), axis=1, mode="clip")
    velocity = gaussian_filter1d(leads, _ONSET_BLUR, order=1, mode="nearest")
    speed = _lengths(velocity)
    middle = _middle(velocity, speed)
    calm = min(_ABOVE_NOISE * uniform_filter1d(speed[_LEAD_IN:], 60).min(), _NOISIEST * speed.max())
    before = _filled(speed[: middle + _NOTCH], _ONSET_FILL)[middle::-1][:_REACH]
    rise = _to_foot(before, np.hypot(_ONSET_SPEED * speed.max(), calm), _ONSET_LULL, _ONSET_FOOT)
    return middle - rise - _LEAD_IN, min(middle + _fall(leads, velocity, middle), len(speed) - 1.0) - _LEAD_IN


def _fall(leads: Floats, sharp: Floats, middle: int) -> float:
    """The ms from the middle of the QRS until the heart vector settles into the steady drift of the ST segment.

    `sharp` is the velocity of the `leads` with little blur.
    """
    lead_in, st_reach = min(middle, 80), int(np.clip(0.65 * (leads.shape[1] - middle), 140, _ST_REACH))
    leads, sharp = leads[:, middle - lead_in : middle + _REACH], sharp[:, middle : middle + _REACH]
    velocity = gaussian_filter1d(leads, _OFFSET_BLUR, order=1, mode="nearest")
    speed = _lengths(velocity)
    # A short beat comes of a high rate, and the calm at its end lies past the T wave.
    st = slice(lead_in, lead_in + st_reach)
    st_speeds = uniform_filter1d(speed[st], 50) + 1e-12
    # Nearly equal stretches share the vote, so that the drift cannot jump from one to another.
    votes = uniform_filter1d((st_speeds.min() / st_speeds) ** 16, 50)
    drift = (velocity[:, st] @ votes / votes.sum())[:, None]
    faded = _OFFSET_SPEED * np.linalg.norm(np.ptp(leads[:, : lead_in + 120], axis=1)) / _SWING
    threshold = np.hypot(faded, min(_ABOVE_ST * st_speeds.min(), _NOISIEST * speed.max())) + 1e-12
    blurred = _lasting(_filled(_lengths(velocity - drift), _OFFSET_FILL)[lead_in:], threshold, _OFFSET_LULL)
    # The blur that shows a slow tail also spreads a sharp corner, which the sharp signal then puts right.
    speed = _lengths(sharp - drift)
    floor = np.hypot(faded, _ABOVE_NOISE * uniform_filter1d(speed[: st.stop - lead_in], 50).min()) + 1e-12
    slack = _SLACK * max(floor / (faded + 1e-12) - _CLEAR, 0)  # in heavy noise the sharp signal loses the tail
    return min(blurred, _to_foot(_filled(speed, _OFFSET_FILL), floor, _OFFSET_LULL, _OFFSET_FOOT) + slack)


def t_wave_end(ecg: Floats, onset: float, offset: float) -> float:
    """Where the heart vector's return to the baseline levels off. NaN if it does not."""
    leads = distinct_leads(ecg[:, round(offset) : round(onset) + _LONGEST_QT])
    if leads.shape[1] < _SHORTEST_ST + 10 or not leads.any():
        return np.nan
    wave = gaussian_filter1d(_evened(leads, 0.5, 0.1), 3, mode="nearest")
    velocity, size = np.gradient(wave, axis=1), np.linalg.norm(wave, axis=0)
    # A broad preference, against the tail of the QRS on one side and U and P waves on the other.
    lateness = np.arange(len(size)) / _USUAL_DESCENT
    descent = uniform_filter1d(-np.gradient(size), 20, mode="nearest") * (lateness * np.exp(-lateness)) ** 3
    steepest = _SHORTEST_ST + int(descent[_SHORTEST_ST:].argmax())
    onward = velocity[:, steepest] @ velocity[:, steepest:]  # unlike the size, this does not depend on the baseline
    if descent[steepest] <= 0 or onward[0] <= 0:
        return np.nan
    end = steepest + _lasting(onward, _T_SPEED * onward[:60].max(), _T_LULL)
    if end >= len(size) - 2 or size[steepest:].min() > _UNFINISHED * size[_SHORTEST_ST:].max():
        return np.nan
    rest = round(end) + int(size[round(end) :].argmin())
    return round(offset) + end + _second_descent(leads[:, round(end) : rest + 1])


def _second_descent(tail: Floats) -> float:
    """For how many more ms a T wave lasts if it only paused. Slowly conducting muscle gives it a shoulder or a lobe."""
    if tail.shape[1] <= 40 or np.ptp(tail, axis=1).max() ** 2 < 30 * _U_WAVE[0]:
        return 0.0
    tail = uniform_filter1d(tail, 15, mode="nearest")
    left = np.abs(tail - tail[:, -1:]).max(axis=0)
    size = left[:40].mean() - 2 * (left.max() - left[:40].max())  # what rises again is a U or P wave
    slope = np.abs(tail[:, 30:] - tail[:, :-30]).max() / 30
    share = float(np.interp(size * slope, _U_WAVE, (0, 1)))
    return share * _lasting(left, _SHOULDER * size, _T_LULL) if share else 0.0


def _middle(velocity: Floats, speed: Floats) -> int:
    """A time well inside the QRS. It is a trimmed mean, because the highest peak can pass from one wave to another."""
    # A T wave can be as steep as the QRS, but does not turn as sharply, and comes second.
    energy = speed * _lengths(np.diff(velocity, prepend=velocity[:, :1]))
    share = np.cumsum(energy) / (energy.sum() + 1e-30)
    return round(np.searchsorted(share, np.linspace(0.15, 0.4, 26)).mean())


def _evened(leads: Floats, power: float, floor: float) -> Floats:
    """Leads on nearer one scale: a boundary counts in whichever lead shows it, but a flat lead's noise must not."""
    spans = np.ptp(leads, axis=1, keepdims=True)
    return leads / (spans + floor * spans.max() + 1e-12) ** power


def _lengths(vectors: Floats) -> Floats:
    return np.sqrt(np.einsum("lt,lt->t", vectors, vectors))


def _filled(speed: Floats, share: float) -> Floats:
    return np.maximum(speed, share * grey_closing(speed, _NOTCH, mode="nearest"))


def _to_foot(speed: Floats, threshold: float, lull: float, most: float) -> float:
    """How long a wave lasts. One that fades gradually goes on below the threshold, and is extended by up to `most`.

    One that fades faster than _CORNER ends in a corner that the blur has spread, and is shortened.
    """
    faint = _lasting(speed, threshold, lull)
    last = max(int(faint) - 20, 0)  # an earlier notch says nothing of how the wave fades
    plain = last + _lasting(speed[last : last + 60], 3 * threshold, lull)
    return faint + min(3 * (faint - plain - _CORNER), most)


def _lasting(speed: Floats, threshold: float, lull: float) -> float:
    """For how many ms the speed stays above the threshold.

    A quiet spell is bridged by what follows it, discounted by e every `lull` ms, so larger waves bridge longer spells.
    """
    discount = np.arange(len(speed)) / lull
    level = np.log(np.maximum(speed / threshold, 1e-9))
    bridged = np.maximum.accumulate((level - discount)[::-1])[::-1] + discount
    above = np.clip(0.5 + np.minimum.accumulate(bridged) / (2 * np.log(_BAND)), 0, 1)
    return float(np.trapezoid(above))
