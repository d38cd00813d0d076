"""One representative beat from a clinical recording."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d, uniform_filter1d

from twin.ecg.averaging import Windows, middle_mean, noise_left, windows_around, without_beats
from twin.ecg.beats import find_beats, is_square, on_time, sort_beats
from twin.ecg.boundaries import qrs_bounds
from twin.ecg.cleaning import at_one_kilohertz, without_mains, without_spikes, without_wander
from twin.ecg.leads import complete, distinct_leads
from twin.ecg.measures import Measures, measure
from twin.errors import TwinError, suggest
from twin_solvers.arrays import Floats, Ints

Kind = Literal["dominant", "ectopic"]

_LATENCY = 60  # ms; a spike longer than this before the QRS paced the atria, or nothing
_BRIDGE = 35  # ms; the line that replaces a spike can put the onset this much before it
_SHORTEST_STRIP = 1500  # ms; in less, mains cannot be told from the beat
_LONE_BEFORE, _LONE_AFTER = 300, 900  # ms kept around a recording's only beat
_FLAT = 0.03  # mV peak to peak
_CONTRAST = 6  # a QRS is this many times as fast as the calmer part of its strip, unless the rate is high
_SCATTER = 0.4  # and then the beats differ from their median by less than this share of it
_NO_BEAT = "it holds no usable beat: "
_NO_QRS = _NO_BEAT + "no whole QRS complex was found. Check the rate, and include some baseline before the beat."
_NOISE = _NO_BEAT + "no whole QRS complex stands out from the noise. Check the rate and the electrodes."
_NO_ECTOPIC = "it holds no ectopic beat: no whole beat differs from the dominant one. Use `beat: dominant`."


@dataclass(frozen=True)
class Strip:
    """The recording as it was averaged. Times are in ms from its start, at the middle of each QRS."""

    ecg: Floats  # (12, time) mV, cleaned
    kept: Ints
    dropped: Ints


@dataclass(frozen=True)
class ClinicalBeat:
    times: Ints  # ms from the QRS onset
    ecg: Floats  # (12, time) mV; NaN in leads that were not recorded
    measures: Measures
    beats: int  # how many it is the median of
    heart_rate: float = np.nan  # beats a minute, ectopic ones included; NaN for a single beat
    paced: bool = False  # a ventricular spike starts the QRS
    noise: float = 0.0  # mV rms left in `ecg`
    dropped: int = 0  # beats left out: of another shape, early, or cut short
    strip: Strip | None = field(default=None, repr=False)


def representative_beat(leads: dict[str, Floats], step: float, *, beat: Kind = "dominant") -> ClinicalBeat:
    """The median beat at 1 kHz, with the level just before its QRS as zero. `step` is ms between samples.

    The `ectopic` beat is the commonest that differs from the `dominant` one. Samples may be NaN. A paced QRS is
    measured from its spike, as a simulated one starts with its stimulus.
    """
    if beat not in ("dominant", "ectopic"):
        raise TwinError(f"there is no kind of beat '{beat}'. {suggest(str(beat), ('dominant', 'ectopic'))}")
    ecg, spikes, gaps = _cleaned(leads, step)
    found = _beats(distinct_leads(ecg))
    if len(found) > 1:
        ecg, windows, beats = _like_beats(ecg, found, gaps, beat)
    elif beat == "ectopic":
        raise TwinError(_NO_ECTOPIC)
    else:
        windows = _lone_window(ecg, int(found[0]))
        beats = windows.cut(ecg)
    median = middle_mean(beats)
    usual = windows.before + windows.after
    noise = _check_not_noise(beats[..., :usual], median[:, :usual], ecg)
    median, measures, paced = _measured(median, windows, spikes)
    kept = windows.middles
    dropped = np.delete(found, np.searchsorted(found, kept - 60))
    times = np.arange(median.shape[1]) - round(measures.qrs_onset)
    rate = _heart_rate(found, gaps)
    return ClinicalBeat(times, median, measures, len(kept), rate, paced, noise, len(dropped), Strip(ecg, kept, dropped))


def _cleaned(leads: dict[str, Floats], step: float) -> tuple[Floats, Ints, Floats]:
    """The (12, time) strip without mains and spikes, the times of the spikes, and those of missing samples."""
    leads = {name: values for name, values in leads.items() if np.isfinite(values).sum() > 3}
    if not leads or step * len(next(iter(leads.values()))) < 100:
        raise TwinError(_NO_QRS)
    recorded = at_one_kilohertz(np.array(list(leads.values())), step)
    if np.ptp(recorded, axis=1).max() < _FLAT:
        raise TwinError(_NO_BEAT + "every lead is flat, with no whole QRS complex. Check the unit and the cables.")
    if recorded.shape[1] >= _SHORTEST_STRIP:
        recorded = without_mains(recorded)
    recorded, spikes = without_spikes(recorded)
    gaps = step * np.flatnonzero(~np.isfinite(list(leads.values())).all(axis=0))
    return complete(dict(zip(leads, recorded, strict=True))), spikes, gaps


def _beats(leads: Floats) -> Ints:
    found = find_beats(leads)
    if not len(found):
        raise TwinError(_NO_QRS)
    square = is_square(leads, found)
    if square.all():
        raise TwinError(_NO_BEAT + "it shows only square steps, such as calibration pulses. Export the ECG itself.")
    return found[~square]


def _lone_window(ecg: Floats, middle: int) -> Windows:
    before, after = min(middle, _LONE_BEFORE), min(ecg.shape[1] - middle, _LONE_AFTER)
    leads = distinct_leads(ecg)
    if qrs_bounds(ecg)[0] < 12 and np.abs(leads[:, 0] - leads[:, -1]).max() < 0.03 * np.ptp(leads, axis=1).max():
        before += 50  # it starts from rest at the first sample, as a simulated beat does
    return Windows(np.array([middle]), before, after, after)


def _like_beats(ecg: Floats, found: Ints, gaps: Floats, kind: Kind) -> tuple[Floats, Windows, Floats]:
    """The strip without wander, and the windows and (12, beat, time) signals of the beats of one kind."""
    dominant, ectopic = sort_beats(distinct_leads(ecg), found)
    timely = on_time(dominant, found)
    windows = windows_around(timely, found, gaps, ecg.shape[1])
    if windows is None:
        raise TwinError(_NO_BEAT + "no whole beat lies inside it. Export a longer strip.")
    usual = windows.before + windows.after
    rough = windows.cut(ecg)[..., :usual]
    rough = middle_mean(rough - np.median(rough, axis=2, keepdims=True))
    onset = round(_onset(rough, _NOISE))
    ecg = without_wander(ecg, np.minimum(timely - windows.before + onset, ecg.shape[1]))
    if kind == "dominant":
        return ecg, windows, windows.cut(ecg)
    chosen = windows_around(ectopic, found, gaps, ecg.shape[1]) if len(ectopic) else None
    if chosen is None:
        raise TwinError(_NO_ECTOPIC)
    # The P wave stays: it is not tied to an early beat, and the one before a dominant beat is out of the way.
    normal = middle_mean(windows.cut(ecg))[:, onset:usual]
    return ecg, chosen, chosen.cut(without_beats(ecg, normal, dominant - windows.before + onset))


def _check_not_noise(beats: Floats, median: Floats, strip: Floats) -> float:
    """The noise left in the median. Noise has peaks too, but they neither tower over the rest nor repeat."""
    present = np.isfinite(strip[:, 0])
    noise, count = noise_left(beats[present], median[present]), beats.shape[1]
    fast, rest = (
        (gaussian_filter1d(distinct_leads(leads), 7, order=1, mode="nearest") ** 2).sum(axis=0)
        for leads in (median, strip[:, :30_000])
    )
    towers = fast.max() > _CONTRAST**2 * np.quantile(uniform_filter1d(rest, 100), 0.2)
    repeats = count > 3 and noise * np.sqrt(count) < _SCATTER * np.sqrt(median[present].var(axis=1).mean())
    if np.ptp(median[present], axis=1).max() < _FLAT or not (towers or repeats):
        raise TwinError(_NOISE)
    return noise


def _heart_rate(beats: Ints, gaps: Floats) -> float:
    cycles, unbroken = np.diff(beats), np.diff(np.searchsorted(gaps, beats)) < 50
    cycles = cycles[unbroken] if unbroken.any() else cycles  # a gap can hide a beat
    return float(60000 / cycles[cycles < 4 * np.median(cycles)].mean()) if len(cycles) else np.nan


def _measured(median: Floats, windows: Windows, spikes: Ints) -> tuple[Floats, Measures, bool]:
    """The beat on its baseline and cut to length, its measures, and whether it is paced."""
    usual = windows.before + windows.after
    onset = _onset(median[:, :usual])
    stimulus = _stimulus(onset, spikes, windows.starts)
    start = round(onset if stimulus is None else max(min(onset, stimulus - 5), 2))
    median = median - median[:, max(start - 10, 0) : start].mean(axis=1, keepdims=True)
    measures = measure(median[:, :usual], stimulus=stimulus)
    if np.isnan(measures.t_end):  # the T wave runs on to where a P wave is expected
        usual, measures = median.shape[1], measure(median, stimulus=stimulus)
    return median[:, :usual], measures, stimulus is not None


def _onset(beat: Floats, refusal: str = _NO_QRS) -> float:
    onset, offset = qrs_bounds(beat)
    if not (onset >= 2 and 40 <= offset - onset <= 300):
        raise TwinError(refusal)
    return onset


def _stimulus(onset: float, spikes: Ints, starts: Ints) -> float | None:
    """The time of the spike that set off most of the beats, if there is one."""
    firsts = np.append(spikes, np.inf)[np.searchsorted(spikes, starts + max(onset - _LATENCY, 2), "right")] - starts
    firsts = firsts[firsts < onset + _BRIDGE]
    return float(np.median(firsts)) if 2 * len(firsts) > len(starts) else None
