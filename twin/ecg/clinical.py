"""One representative beat from a clinical recording."""

from dataclasses import dataclass

import numpy as np

from twin.ecg.beats import dominant_beats, find_beats
from twin.ecg.boundaries import qrs_bounds
from twin.ecg.cleaning import at_one_kilohertz, without_mains, without_spikes, without_wander
from twin.ecg.leads import INDEPENDENT, complete
from twin.ecg.measures import Measures, measure
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints

_BEFORE, _AFTER = 250, 650  # ms kept around the middle of the QRS, at most
_LATENCY = 60  # ms; a spike longer than this before the QRS paced the atria, or nothing
_BRIDGE = 22  # ms; the line that replaces a spike can put the onset this much before it
_SHORTEST_STRIP = 1500  # ms; in less, mains cannot be told from the beat
_NO_QRS = "no whole QRS complex was found. Check the rate, and include some baseline before the beat."


@dataclass(frozen=True)
class ClinicalBeat:
    times: Ints  # ms from the QRS onset
    ecg: Floats  # (12, time) mV; NaN in leads that were not recorded
    measures: Measures
    beats: int  # how many it is the median of
    heart_rate: float = np.nan  # beats a minute, ectopic ones included; NaN for a single beat


def representative_beat(leads: dict[str, Floats], step: float) -> ClinicalBeat:
    """The median beat at 1 kHz, with the level just before its QRS as zero. `step` is ms between samples.

    Samples may be NaN. A paced QRS is measured from its spike, as a simulated one starts with its stimulus.
    """
    leads = {name: values for name, values in leads.items() if np.isfinite(values).sum() > 3}
    if not leads:
        raise TwinError(_NO_QRS)
    recorded = np.array([at_one_kilohertz(values, step) for values in leads.values()])
    if recorded.shape[1] >= _SHORTEST_STRIP:
        recorded = without_mains(recorded)
    recorded, spikes = without_spikes(recorded)
    ecg = complete(dict(zip(leads, recorded, strict=True)))
    present = np.isfinite(ecg[:, 0])
    ecg[~present] = 0
    found = find_beats(ecg[INDEPENDENT])
    if len(found) < 2:
        beat, starts, heart_rate = ecg, np.zeros(1, int), np.nan
    else:
        gaps = step * np.flatnonzero(~np.isfinite(list(leads.values())).all(axis=0))
        beat, starts = _median_beat(ecg, found, gaps)
        heart_rate = _heart_rate(found)
    onset, stimulus = _onset(beat, spikes, starts)
    start = round(onset)
    beat = beat - beat[:, max(start - 10, 0) : start].mean(axis=1, keepdims=True)
    beat[~present] = np.nan
    measures = measure(beat, stimulus=stimulus)
    return ClinicalBeat(np.arange(beat.shape[1]) - round(measures.qrs_onset), beat, measures, len(starts), heart_rate)


def _heart_rate(beats: Ints) -> float:
    cycles = np.diff(beats)
    return float(60000 / cycles[cycles < 1.8 * np.median(cycles)].mean())  # a longer cycle holds a gap or a lost beat


def _median_beat(ecg: Floats, found: Ints, gaps: Floats) -> tuple[Floats, Ints]:
    """The (12, time) median, and where each of its beats starts in the strip. `gaps` are times of missing samples."""
    cycle = float(np.median(np.diff(found)))
    before = int(np.clip(0.3 * cycle, 170, _BEFORE))
    after = int(min(_AFTER, max(0.66 * cycle, cycle - 260)))  # up to the next P wave
    alike = dominant_beats(ecg[INDEPENDENT], found) - before
    starts = alike[(alike >= 0) & (alike + before + after <= ecg.shape[1])]
    if not len(starts):
        raise TwinError("it holds no whole beat. Export a longer strip.")
    # Beats that an early one cuts short, or that have gaps, are used only where most are like that.
    room = np.append(found, np.inf)[np.searchsorted(found, starts + before + 100)] - starts - before
    enough = min(0.85 * cycle, float(np.sort(room)[len(room) // 2]))
    starts, after = starts[room >= enough], min(after, int(0.8 * enough))
    missing = np.searchsorted(gaps, starts + before + after) - np.searchsorted(gaps, starts)
    starts = starts[missing <= np.median(missing)]
    windows = starts[:, None] + np.arange(before + after)

    rough = ecg[:, windows]
    rough = _middle_mean(rough - np.median(rough, axis=2, keepdims=True))
    onset = round(_onset(rough, np.zeros(0, int), starts)[0])
    return _middle_mean(without_wander(ecg, np.minimum(alike + onset, ecg.shape[1]))[:, windows]), starts


def _middle_mean(beats: Floats) -> Floats:
    """(12, time) from (12, beat, time): the mean of the middle half, as robust as a median but without its kinks."""
    count = beats.shape[1]
    dropped = (count + 1) // 4
    return np.sort(beats, axis=1)[:, dropped : count - dropped].mean(axis=1)


def _onset(beat: Floats, spikes: Ints, starts: Ints) -> tuple[float, float | None]:
    """The QRS onset, and the time of the spike that set off most of the beats if there is one."""
    onset, offset = qrs_bounds(beat)
    if not (onset >= 2 and 40 <= offset - onset <= 300):
        raise TwinError(_NO_QRS)
    delays = spikes - starts[:, None]
    capturing = (delays > max(onset - _LATENCY, 2)) & (delays < onset + _BRIDGE)
    firsts = [row[near][0] for row, near in zip(delays, capturing, strict=True) if near.any()]
    if 2 * len(firsts) <= len(starts):
        return onset, None
    stimulus = float(np.median(firsts))
    return stimulus, stimulus
