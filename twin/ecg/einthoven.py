"""Whether limb leads agree with each other: all six are sums of any two."""

from collections.abc import Iterable
from itertools import combinations

import numpy as np

from twin.ecg.leads import LEADS, twelve_leads
from twin_solvers.arrays import Floats

_FROM_I_AND_II = twelve_leads(np.eye(8))[:6, :2]
_LAWFUL = 0.03  # misfit; recorded leads stay under 0.015, and this much turns the axis by about 3°
_DISTORTED = 0.2


def limb_misfit(limbs: Floats) -> float:
    """The share (rms) of (6, time) limb leads that Einthoven's law leaves unexplained. NaN rows are absent leads."""
    present = np.isfinite(limbs).all(axis=1)
    known, law = limbs[present], _FROM_I_AND_II[present]
    if len(known) < 3 or not known.any():
        return 0.0
    return float(np.linalg.norm(known - law @ np.linalg.solve(law.T @ law, law.T @ known)) / np.linalg.norm(known))


class LimbLeads:
    """Limb leads as their mean products during the QRS and between beats, so that noise is not taken for a fault."""

    def __init__(self, names: list[str], active: Floats, quiet: Floats) -> None:
        """`active` and `quiet` are (lead, time), without baseline."""
        self.names = names
        self._law = _law(names)
        self._signal, self._noise = (values @ values.T / values.shape[1] for values in (active, quiet))

    def is_lawful(self) -> bool:
        return self._misfit(list(range(len(self.names)))) < _LAWFUL

    def lawful_majority(self) -> list[str]:
        """All but one or two, if they obey the law and no rival choice would give another ECG; otherwise none."""
        count = len(self.names)
        for size in (count - 1, count - 2)[: (count > 3) + (count > 5)]:
            choices = sorted(map(list, combinations(range(count), size)), key=self._misfit)
            best, *rivals = [choice for choice in choices if self._misfit(choice) < _LAWFUL / 2] or [[]]
            if best:
                return [self.names[i] for i in best] if all(self._agree(best, rival) for rival in rivals) else []
        return []

    def is_distorted(self) -> bool:
        """Whether a modest misfit comes from filtering each lead in its own way, which no label or gain explains."""
        total = np.trace(self._signal)
        misfit = np.sum(_unexplained(self._law) * self._signal) / total
        off_plane = np.linalg.eigvalsh(self._signal)[:-2].sum() / total
        return bool(misfit < _DISTORTED**2 and misfit - off_plane < min(0.75 * misfit, (_DISTORTED / 2) ** 2))

    def _misfit(self, chosen: list[int]) -> float:
        signal, noise = (products[np.ix_(chosen, chosen)] for products in (self._signal, self._noise))
        power = np.sum(_unexplained(self._law[chosen]) * (signal - 2 * noise))
        return float(np.sqrt(max(power, 0) / np.trace(signal)))

    def _agree(self, first: list[int], second: list[int]) -> bool:
        """Whether two choices of leads give the same I and II."""
        one, other = (np.linalg.pinv(self._law[rows]) @ np.eye(len(self.names))[rows] for rows in (first, second))
        gap, whole = (np.trace(mix @ self._signal @ mix.T) for mix in (one - other, one))
        return bool(gap < (2 * _LAWFUL) ** 2 * whole)


def lawful_gains(limbs: dict[str, Floats]) -> dict[str, float]:
    """The factors, with a median of 1, that make limb leads obey the law; none unless there is just one answer."""
    if len(limbs) < 5:  # fewer can be made to obey it under any labels
        return {}
    leads = np.array(list(limbs.values()))
    leads = leads[:, np.isfinite(leads).all(axis=0)]  # unfiltered: drift and muscle noise obey the law too, and help
    misfits, vectors = np.linalg.eigh(_unexplained(_law(limbs)) * np.corrcoef(leads))
    gains = vectors[:, 0] / leads.std(axis=1) * np.sign(vectors[0, 0])
    if misfits[0] > _LAWFUL**2 or misfits[1] < max(200 * misfits[0], 1e-6) or gains.min() <= 0:
        return {}
    return dict(zip(limbs, (gains / np.median(gains)).tolist(), strict=True))


def nearest_lawful(limbs: dict[str, Floats]) -> dict[str, Floats]:
    law = _law(limbs)
    return dict(zip(limbs, law @ np.linalg.pinv(law) @ np.array(list(limbs.values())), strict=True))


def _law(names: Iterable[str]) -> Floats:
    return _FROM_I_AND_II[[LEADS.index(name) for name in names]]


def _unexplained(law: Floats) -> Floats:
    """The projection of leads on what the law does not allow."""
    return np.eye(len(law)) - law @ np.linalg.pinv(law)
