"""Checking a recording before it is trusted. A fault is repaired where that is certain; else its leads are left out."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from scipy.ndimage import uniform_filter1d

from twin.ecg.columns import beat_from_columns, in_columns
from twin.ecg.einthoven import LimbLeads, lawful_gains, nearest_lawful
from twin.ecg.leads import LEADS, complete
from twin.ecg.reversal import arms_swapped, misplaced_electrodes
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints, Mask

_LIMBS, _CHEST = LEADS[:6], LEADS[6:]
_FLAT_MV, _HUGE_MV = 0.02, 30.0  # peak to peak
_DEAD = 1500  # ms without change, which is longer than a lead rests between beats
_PLATEAU = 6  # ms at a lead's very highest or lowest value; a pacing spike is briefer
_CLIPPED = 30  # ms of such plateaus in a strip
_FAINT = 0.06  # of the largest of I, II and III; the faintest in 153 public records is 0.2
_UNLAWFUL = "mislabelled, inverted or on another scale, by Einthoven's law"


@dataclass
class Checked:
    leads: dict[str, Floats]  # (sample,) mV
    step: float  # ms
    notes: list[str] = field(default_factory=list)
    calibrated: bool = True

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.leads]

    def drop(self, names: Iterable[str], reason: str) -> None:
        if names := self.among(names):
            self.leads = {name: values for name, values in self.leads.items() if name not in names}
            if not self.leads:
                raise TwinError(f"no lead can be trusted: {reason}. Use another recording.")
            self.notes.append(f"Left out {', '.join(names)}: {reason}.")

    def rebuild(self, names: list[str], reason: str) -> None:
        """Limb leads from the other limb leads."""
        self.leads |= self.derived(names)
        self.notes.append(f"Rebuilt {', '.join(names)} from the other limb leads: {reason}.")

    def derived(self, names: list[str]) -> dict[str, Floats]:
        ecg = complete({name: self.leads[name] for name in self.among(_LIMBS) if name not in names})
        return {name: ecg[LEADS.index(name)] for name in names}

    def waves(self) -> tuple[dict[str, Floats], dict[str, Floats]]:
        """Each lead without baseline or fine noise: where the heart is most active, and where it is quiet."""
        ecg = np.array(list(self.leads.values()))
        fine, slow = (uniform_filter1d(np.nan_to_num(ecg), max(round(ms / self.step), 1)) for ms in (10, 160))
        whole = uniform_filter1d(np.isnan(ecg).any(axis=0).astype(float), round(170 / self.step)) < 1e-9
        if whole.sum() < 30:
            raise TwinError("its leads have too many missing samples. Use another recording.")
        waves = (fine - slow)[:, whole]
        order = np.argsort(np.median(np.abs(waves) / (waves.std(axis=1, keepdims=True) + 1e-12), axis=0))
        active, quiet = waves[:, order[-len(order) // 8 :]], waves[:, order[: len(order) // 2]]
        return dict(zip(self.leads, active, strict=True)), dict(zip(self.leads, quiet, strict=True))


def trusted_leads(leads: dict[str, Floats], step: float) -> Checked:
    """`step` is ms between samples, which may be NaN. `complete` gives the limb leads that were not recorded."""
    found = Checked(_without_dead_stretches(leads, step), step)
    if in_columns(found.leads):
        beat = beat_from_columns(found.leads, step)
        found.drop([name for name in _CHEST if name not in beat], "no whole typical beat in its column")
        found.leads = beat
        found.notes.append("The leads were recorded in turn, so one beat of each was aligned on the rhythm lead.")
    elif patchy := [n for n in leads if np.isnan(leads[n]).mean() < np.isnan(found.leads[n]).mean() < 0.5]:
        found.notes.append(f"Stretches without signal in {', '.join(patchy)} were not used.")
    _check_sizes(found)
    _check_clipping(found)
    _check_law(found)
    if _has_shapes(found):
        _check_copies(found)
        _check_limb_electrodes(found)  # last, since it trusts the chest leads
    return found


def is_stretched(leads: dict[str, Floats]) -> bool:
    """Whether each lead was scaled to the same range, peak or variance, as data for machine learning often are."""
    held = [values[np.isfinite(values)] for values in leads.values()]
    sizes = np.array([(np.ptp(x), np.abs(x).max(), x.std()) for x in held if len(x) and np.ptp(x)]).reshape(-1, 3)
    if len(sizes) < 5:
        return False
    return bool((np.mean(np.abs(sizes / np.median(sizes, axis=0) - 1) < 0.005, axis=0) > 0.8).any())


def _span(values: Floats) -> float:
    return float(np.ptp(values[np.isfinite(values)])) if np.isfinite(values).any() else 0.0


def _runs(mask: Mask, shortest: float) -> Ints:
    """(run, 2) starts and ends."""
    runs = np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
    return runs[runs[:, 1] - runs[:, 0] >= shortest]


def _without_dead_stretches(leads: dict[str, Floats], step: float) -> dict[str, Floats]:
    """NaN where a lead stands still while others beat: its electrode was off, or the file is padded."""
    kept = {name: np.where(np.isfinite(values), values, np.nan) for name, values in leads.items()}
    for values in (values for values in kept.values() if _span(values) > _FLAT_MV):
        for start, end in _runs(np.diff(values) == 0, _DEAD / step):
            if any(_span(other[start:end]) > 5 * _FLAT_MV for other in leads.values()):
                values[start : end + 1] = np.nan
    return kept


def _check_sizes(found: Checked) -> None:
    held = {name: np.isfinite(values).sum() for name, values in found.leads.items()}
    found.drop([name for name in held if held[name] <= max(held.values()) / 2], "most samples are missing")
    spans = {name: _span(values) for name, values in found.leads.items()}
    usual = np.median([span for span in spans.values() if span > _FLAT_MV] or [0])
    huge = [n for n, span in spans.items() if span > _HUGE_MV and np.nanstd(found.leads[n]) > 2 * usual]
    found.drop(huge, "far too large for an ECG, so probably in another unit")
    flat = [name for name in found.leads if spans[name] <= max(_FLAT_MV, 0.02 * usual)]
    found.drop([name for name in flat if name in _CHEST], "flat")
    limbs = found.among(_LIMBS)
    flat = [name for name in limbs if name in flat]
    if len(limbs) - len(flat) < 2:
        found.drop(flat, "flat")
        if flat and found.among(_CHEST):
            found.drop(_LIMBS, "a limb electrode was off or misplaced")
    elif flat := [name for name, values in found.derived(flat).items() if _span(values) > 2 * _FLAT_MV]:
        found.rebuild(flat, "flat")


def _clipped(values: Floats, step: float) -> Mask:
    """Where a lead runs steeply into its highest or lowest value and stays there."""
    clipped, span = np.zeros(len(values), bool), _span(values)
    reach, middle = max(round(4 / step), 1), np.nanmedian(values)
    for rail in (np.nanmin(values), np.nanmax(values)):
        runs = _runs(np.abs(values - rail) <= 1e-6 * span, max(_PLATEAU / step, 3))
        runs = runs[(runs[:, 0] > 0) & (runs[:, 1] < len(values) - 1)]  # files are padded with their last value
        if not len(runs) or abs(rail - middle) < 0.15 * span:  # a drawn or simulated lead rests at its extreme
            continue
        beside = values[np.clip(runs + np.array([-reach, reach - 1]), 0, len(values) - 1)]
        # Rounding flattens a smooth peak too, but the fall beside it is then no more than a parabola's.
        steps, half = np.abs(np.diff(values)), (runs[:, 1] - runs[:, 0] - 1) / 2
        rounded = 1.5 * steps[steps > 1e-6 * span].min() * (1 + reach / half) ** 2
        steep = np.abs(beside - rail).mean(axis=1) > np.maximum(rounded, max(0.03 * span, 0.025))
        # A median filter leaves flat tops too, but brief ones, each at its own height.
        lasting = np.ptp(runs, axis=1).sum() >= min(_CLIPPED / step, 0.003 * len(values))
        for start, end in runs if lasting and steep.mean() >= 0.5 else ():
            clipped[start:end] = True
    return clipped


def _check_clipping(found: Checked) -> None:
    clipped = {name: mask for name, values in found.leads.items() if (mask := _clipped(values, found.step)).any()}
    seconds = np.arange(0, len(next(iter(found.leads.values()))), round(1000 / found.step))
    rare = [name for name, mask in clipped.items() if np.maximum.reduceat(mask, seconds).mean() <= 0.3]
    for name in rare:
        for other in found.among(_LIMBS) if name in _LIMBS else [name]:  # they may have been derived from it
            found.leads[other][clipped[name]] = np.nan
    if rare:
        found.notes.append(f"The few clipped stretches of {', '.join(rare)} were not used.")
    limbs = [name for name in _LIMBS if name in clipped and name not in rare]
    if limbs and len(found.among(_LIMBS)) - len(limbs) >= 2:
        lost = [np.abs(values - found.leads[name])[clipped[name]] for name, values in found.derived(limbs).items()]
        if min(map(np.nanmax, lost)) > _FLAT_MV:
            found.rebuild(limbs, "clipped")
        else:
            found.drop([*limbs, *_LIMBS[2:]], "clipped, or derived from a clipped lead")
        limbs = []
    found.drop([*limbs, *(name for name in _CHEST if name in clipped and name not in rare)], "clipped")


def _check_law(found: Checked) -> None:
    stretched = is_stretched(found.leads)
    leads = {name: found.leads[name] for name in found.among(_LIMBS) if _span(found.leads[name]) > _FLAT_MV}
    if stretched:
        if not (gains := lawful_gains(leads)):
            raise TwinError("each lead was scaled to the same size, so amplitudes and axis are lost. Export it in mV.")
        _regain(found, gains)
    elif len(leads) > 2:
        limbs = LimbLeads(list(leads), *(np.array([part[name] for name in leads]) for part in found.waves()))
        if not limbs.is_lawful():
            _restore_law(found, leads, limbs)


def _restore_law(found: Checked, leads: dict[str, Floats], limbs: LimbLeads) -> None:
    if right := limbs.lawful_majority():
        found.rebuild([name for name in leads if name not in right], _UNLAWFUL)
    elif gains := lawful_gains(leads):
        bipolar = [gains.get(name, np.nan) for name in _LIMBS[:3]]
        if np.ptp(bipolar) < 0.02 * bipolar[0]:  # these are measured, and the others derived
            found.rebuild(found.among(_LIMBS[3:]), _UNLAWFUL)
        else:
            _regain(found, gains)
    elif limbs.is_distorted():
        found.leads |= nearest_lawful(leads)
        found.notes.append(
            "The limb leads obey Einthoven's law only roughly, as after denoising each alone, and were fitted to it."
        )
    elif len(leads) > 3:  # several labels are wrong, so those of the chest leads cannot be trusted either
        raise TwinError("its limb leads break Einthoven's law, so they are mislabelled. Check the order of `leads`.")
    else:
        found.drop(_LIMBS, "they break Einthoven's law, and nothing shows which is wrong")


def _regain(found: Checked, gains: dict[str, float]) -> None:
    found.leads |= {name: gain * found.leads[name] for name, gain in gains.items()}
    found.calibrated = False
    found.notes.append(
        "Each limb lead had its own gain, so they were rescaled to obey Einthoven's law. "
        "The axis holds; voltages may be off by a factor."
    )
    found.drop(_CHEST, "with a gain for each lead, their scale is unknown")


def _has_shapes(found: Checked) -> bool:
    """False where all leads have one shape, as from a signal generator: then some are alike or nil by right."""
    waves = np.array(list(found.waves()[0].values()))
    powers = np.linalg.eigvalsh(waves @ waves.T)
    return len(powers) > 1 and bool(powers[-2] > 1e-4 * powers[-1])


def _check_limb_electrodes(found: Checked) -> None:
    if len(found.among(_LIMBS)) < 2:
        return
    sizes = complete(found.waves()[0])[:3].std(axis=1)
    if sizes.min() < _FAINT * sizes.max():  # two electrodes on the legs, or one lead saved twice
        found.drop(_LIMBS, f"{_LIMBS[sizes.argmin()]} is flat, so a limb electrode was off or swapped with the earth")
    elif (fault := misplaced_electrodes(found.leads, found.step)) == "arms":
        found.leads |= arms_swapped(found.leads)
        found.notes.append(
            "The arm electrodes were reversed, as the chest leads show, and the limb leads were put right."
        )
    elif fault:
        found.drop(_LIMBS, "they contradict the chest leads, so the limb electrodes seem misplaced")


def _check_copies(found: Checked) -> None:
    waves, confirmed = found.waves()[0], len(found.among(_LIMBS)) > 2  # by Einthoven's law
    for first, second in combinations(found.among(LEADS), 2):
        if second in _CHEST and np.std(waves[first] - waves[second]) < 0.002 * np.std(waves[second]):
            doubtful = [second] if first in _LIMBS and confirmed else [first, second]
            found.drop(doubtful, f"{first} and {second} are the same signal")
