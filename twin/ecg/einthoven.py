"""Whether limb leads agree with each other: all six are sums of any two."""

import numpy as np

from twin.ecg.leads import twelve_leads
from twin_solvers.arrays import Floats

_FROM_I_AND_II = twelve_leads(np.eye(8))[:6, :2]


def limb_misfit(limbs: Floats) -> float:
    """The share (rms) of (6, time) limb leads that Einthoven's law leaves unexplained. NaN rows are absent leads."""
    present = np.isfinite(limbs).all(axis=1)
    known, law = limbs[present], _FROM_I_AND_II[present]
    if len(known) < 3 or not known.any():
        return 0.0
    return float(np.linalg.norm(known - law @ np.linalg.solve(law.T @ law, law.T @ known)) / np.linalg.norm(known))
