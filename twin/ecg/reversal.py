"""Arm electrodes that were put on the wrong way round. Einthoven's law still holds, so only the waves show it."""

import numpy as np

from twin.ecg.clinical import representative_beat
from twin.ecg.leads import LEADS, complete
from twin.ecg.measures import correlations
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints

_I, _II, _III, _V6 = (LEADS.index(name) for name in ("I", "II", "III", "V6"))
_SWAPPED = {"I": "I", "II": "III", "III": "II", "aVR": "aVL", "aVL": "aVR", "aVF": "aVF"}
_P_WAVE = (-200, -20)  # ms from the QRS onset
_SMALLEST_P = 0.018  # mV
_NARROW = 125  # ms


def arms_swapped(leads: dict[str, Floats]) -> dict[str, Floats]:
    """The limb leads that the other arm would have given, under the same names."""
    ecg = complete(leads)
    return {n: ecg[LEADS.index(_SWAPPED[n])] * (-1 if n == "I" else 1) for n in leads if n in _SWAPPED}


def misplaced_electrodes(leads: dict[str, Floats], step: float) -> str:
    """'arms' if they are reversed beyond doubt, 'limbs' if the right arm's is astray in some other way, or nothing.

    I and V6 both look at the heart from the left, so their waves are alike, in dextrocardia too. Pacing, a pathway or
    an infarct can turn the QRS of one alone, but not its P wave as well; nor all of a narrow QRS and its T wave.
    """
    slopes = np.diff(complete(leads)[:, :: max(round(10 / step), 1)])
    if not (correlations(slopes[[_I, _II]], slopes[_V6]) < -0.2).any():  # spares finding the beat
        return ""
    try:
        beat = representative_beat(leads, step)
    except TwinError:
        return ""
    width = beat.measures.qrs_duration
    p, qrs, t = (_wave(beat.ecg, beat.times, *span) for span in (_P_WAVE, (0, width), (width + 40, width + 320)))
    like_p, like_qrs, like_t = (correlations(wave, wave[_V6]) for wave in (p, qrs, t))  # (12,) each
    seen = (p.shape[1] > 100) & (np.abs(p).max(axis=1) > _SMALLEST_P)
    upright_p = seen & (p.mean(axis=1) > 0)
    by_p = upright_p[_V6] & seen & ~upright_p & (like_p < -0.75) & (like_qrs < -0.3)
    by_qrs = (width < _NARROW) & (qrs.mean(axis=1) < 0) & (like_qrs < -0.8) & (like_t < -0.6) & ~upright_p
    if qrs[_V6].mean() <= 0:
        return ""
    if by_p[_I] or by_qrs[_I]:
        # With the arms reversed, III is the true II. It is inverted instead where the right arm's is on a leg.
        usual = upright_p[_III] and like_p[_III] > 0 if seen[_III] else min(like_qrs[_III], like_t[_III]) > 0
        return "arms" if usual else "limbs"
    return "limbs" if by_p[_II] and by_qrs[_II] and like_qrs[_III] < -0.3 else ""


def _wave(ecg: Floats, times: Ints, start: float, end: float) -> Floats:
    """(12, time) above the line between its ends."""
    part = ecg[:, (times >= start) & (times <= end)]
    if part.shape[1] < 20:
        return np.zeros((len(ecg), 20))
    return part - np.linspace(part[:, :8].mean(axis=1), part[:, -8:].mean(axis=1), part.shape[1], axis=1)
