"""Limb electrodes that were put on the wrong limbs. Einthoven's law still holds, so only the waves show it."""

import numpy as np

from twin.ecg.clinical import representative_beat
from twin.ecg.leads import INDEPENDENT, LEADS, complete
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints

_SWAPPED = {"I": "I", "II": "III", "III": "II", "aVR": "aVL", "aVL": "aVR", "aVF": "aVF"}
_P_WAVE = (-200, -20)  # ms from the QRS onset
_SMALLEST_P = 0.018  # mV
_NARROW = 125  # ms
# I and II from V1-V6, in the P wave, the QRS and the T wave: ridge regressions on 153 records of LUDB and PTB-XL.
_FROM_CHEST = np.array(
    [
        [[-0.33, 0.41, -0.18, 0.15, 0.21, 0.65], [-0.05, -0.33, 0.30, 0.69, 0.29, 0.57]],
        [[-0.61, 0.26, 0.13, -0.14, 0.05, 0.33], [0.06, -0.22, 0.06, 0.20, 0.00, 0.45]],
        [[-0.44, 0.28, -0.01, -0.09, 0.22, 0.23], [-0.10, -0.06, 0.26, -0.05, -0.12, 0.73]],
    ]
)
# The true I and II from the recorded ones: as labelled; arms swapped; right arm and left leg; all three turned.
_WIRINGS = np.array([[[1, 0], [0, 1]], [[-1, 0], [-1, 1]], [[1, -1], [0, -1]], [[-1, 1], [-1, 0]], [[0, -1], [1, -1]]])
_FRONTAL = np.array([[1, 0], [-1, 2] / np.sqrt(3)])  # from I and II to perpendicular axes
_DOUBT, _CERTAINTY = 0.15, 0.3  # by how much another wiring must be more alike


def arms_swapped(leads: dict[str, Floats]) -> dict[str, Floats]:
    """The limb leads that the other arm would have given, under the same names."""
    ecg = complete(leads)
    return {n: ecg[LEADS.index(_SWAPPED[n])] * (-1 if n == "I" else 1) for n in leads if n in _SWAPPED}


def misplaced_electrodes(leads: dict[str, Floats], step: float) -> str:
    """'arms' if they are reversed beyond doubt, 'limbs' if the right arm's may be astray in any way, or nothing.

    The chest leads do not depend on which limb is which, and they predict the limb leads roughly. Pacing, a pathway
    or an infarct can turn one wave away from that prediction, but seldom P, QRS and T together.
    """
    ecg = complete(leads)[INDEPENDENT]
    known = np.flatnonzero(np.isfinite(ecg[2:]).any(axis=1))
    if len(known) < 4:
        return ""
    fill = np.array([np.interp(range(6), known, row) for row in np.eye(6)[:, known]]).T  # from the neighbours
    predictors = _FROM_CHEST @ fill
    if _likeness(np.diff(ecg[:, :: max(round(10 / step), 1)]), predictors[1])[0] > 0.75:  # spares finding the beat
        return ""
    try:
        beat = representative_beat(leads, step)
    except TwinError:
        return ""
    width, ecg = beat.measures.qrs_duration, beat.ecg[INDEPENDENT]
    p, qrs, t = (_wave(ecg, beat.times, *span) for span in (_P_WAVE, (0, width), (width + 40, width + 320)))
    has_p = p.shape[1] > 100 and np.nanmax(np.abs(p)) > _SMALLEST_P
    if not has_p and width >= _NARROW:  # a wide beat's T wave mirrors its QRS, so one wave is all there is
        return ""
    v1, v6 = 2 + known[[0, -1]]
    if qrs[v6].mean() <= 0 and np.ptp(qrs[v6]) < np.ptp(qrs[v1]) and not (has_p and p[v6].mean() > 0):
        return ""  # the waves fade toward the left, as in dextrocardia
    waves = zip((p * has_p, qrs, t), predictors, strict=True)
    as_labelled, arms, arm_and_leg, *turned = np.mean([_likeness(*pair) for pair in waves], axis=0)
    if arms > max(as_labelled + _CERTAINTY, arm_and_leg + _DOUBT, max(turned) - _CERTAINTY):  # that is rarer
        return "arms"
    return "limbs" if max(arms, arm_and_leg) > as_labelled + _DOUBT else ""


def _likeness(wave: Floats, predictor: Floats) -> Floats:
    """(wiring,) cosines between the limb leads of an (8, time) wave and their prediction from its chest leads."""
    wave = np.nan_to_num(wave)
    seen, expected = _FRONTAL @ _WIRINGS @ wave[:2], _FRONTAL @ predictor @ wave[2:]
    return (seen * expected).sum(axis=(1, 2)) / (np.linalg.norm(seen[0]) * np.linalg.norm(expected) + 1e-12)


def _wave(ecg: Floats, times: Ints, start: float, end: float) -> Floats:
    """(12, time) above the line between its ends."""
    part = ecg[:, (times >= start) & (times <= end)]
    if part.shape[1] < 20:
        return np.zeros((len(ecg), 20))
    return part - np.linspace(part[:, :8].mean(axis=1), part[:, -8:].mean(axis=1), part.shape[1], axis=1)
