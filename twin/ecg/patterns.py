"""The shapes by which a bundle branch block is read from an ECG."""

import numpy as np

from twin.ecg.clinical import ClinicalBeat
from twin.ecg.leads import LEADS

WIDE = 120  # ms of QRS
_LONGEST = 160  # ms; a longer QRS owes the rest to a tail that merges with the ST segment
_CLEAR = 0.15  # share of a lead's largest deflection that counts as a wave


def bundle_pattern(beat: ClinicalBeat) -> str | None:
    """The bundle whose block a wide QRS looks like: late forces toward V1 for the right, and away for the left."""
    duration = beat.measures.qrs_duration
    if not duration >= WIDE:
        return None
    share = beat.times / min(duration, _LONGEST)
    peaks = np.abs(beat.ecg[:, (share >= 0) & (share <= 1)]).max(axis=1)
    late = dict(zip(LEADS, beat.ecg[:, (share > 0.55) & (share < 0.8)].mean(axis=1) / (peaks + 1e-9), strict=True))
    if late["V1"] > _CLEAR and np.fmin(late["I"], late["V6"]) < 0:
        return "right_bundle"
    if late["V1"] < -_CLEAR and np.fmax.reduce([late["I"], late["aVL"], late["V6"]]) > 2 * _CLEAR:
        return "left_bundle"
    return None
