"""How electrodes make leads."""

import numpy as np

from twin_solvers.arrays import Floats

ELECTRODES = ("RA", "LA", "LL", "V1", "V2", "V3", "V4", "V5", "V6")
LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
INDEPENDENT = [0, 1, 6, 7, 8, 9, 10, 11]  # I, II and V1-V6

_LIMB_FROM_I_AND_II = np.array([[1, 0], [0, 1], [-1, 1], [-0.5, -0.5], [1, -0.5], [-0.5, 1]])


def independent_leads(potentials: Floats) -> Floats:
    """(..., 8) I, II and V1-V6 from (..., 9) values at ELECTRODES."""
    limbs, chest = potentials[..., :3], potentials[..., 3:]
    return np.concatenate([limbs[..., 1:] - limbs[..., :1], chest - limbs.mean(axis=-1, keepdims=True)], axis=-1)


def twelve_leads(independent: Floats) -> Floats:
    """(12, time) from (8, time)."""
    return np.concatenate([_LIMB_FROM_I_AND_II @ independent[:2], independent[2:]])


def complete(recorded: dict[str, Floats]) -> Floats:
    """(12, time) from recorded leads. Any two limb leads give the missing ones; other missing leads are NaN."""
    leads = np.full((len(LEADS), len(next(iter(recorded.values())))), np.nan)
    limbs = [i for i in range(6) if LEADS[i] in recorded]
    if len(limbs) >= 2:
        known = np.array([recorded[LEADS[i]] for i in limbs])
        leads[:6] = _LIMB_FROM_I_AND_II @ np.linalg.pinv(_LIMB_FROM_I_AND_II[limbs]) @ known
    for name, values in recorded.items():
        leads[LEADS.index(name)] = values
    return leads


def distinct_leads(ecg: Floats) -> Floats:
    """The rows of (12, time) that were recorded and do not follow from others: I, II and V1-V6 if all are there."""
    present = np.flatnonzero(np.isfinite(ecg).any(axis=1))
    return np.nan_to_num(ecg[np.append(present[present < 6][:2], present[present >= 6])]).astype(float)
