"""The median of like beats. Signals are (12, time) mV at 1 kHz, with NaN in leads that were not recorded."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d

from twin_solvers.arrays import Floats, Ints

_BEFORE, _AFTER, _LONGEST = 250, 650, 900  # ms kept around the middle of the QRS, at most; the last for a late T wave
_NEXT_QRS = 70  # ms from its start to its middle
_FADE = 100  # ms in which what is left of an interrupted T wave is taken to end


@dataclass(frozen=True)
class Windows:
    """Where like beats lie in a strip, in ms."""

    middles: Ints  # of each QRS
    before: int
    after: int  # up to the next P wave
    longest: int  # up to the next QRS

    @property
    def starts(self) -> Ints:
        return self.middles - self.before

    def cut(self, strip: Floats) -> Floats:
        """(12, beat, time)"""
        return strip.take(self.middles[:, None] + np.arange(-self.before, self.longest), axis=1, mode="clip")


def windows_around(alike: Ints, beats: Ints, gaps: Floats, length: int) -> Windows | None:
    """Windows on those of the `alike` beats that are whole, if any. `gaps` are the times of missing samples."""
    cycle = float(np.median(np.diff(beats)))
    following = np.append(beats, np.inf)[np.searchsorted(beats, alike + 100)] - alike
    known = np.sort(following[np.isfinite(following)])
    room = float(known[len(known) // 2]) if len(known) else cycle
    before = int(np.clip(0.3 * cycle, min(170, 0.4 * cycle), _BEFORE))
    after = int(min(_AFTER, max(0.66 * room, room - 260, min(room - 2 * _NEXT_QRS, 0.66 * cycle))))
    whole = (alike >= before) & (alike + after <= length)
    if not whole.any():  # a short strip may still hold a QRS and a T wave
        whole = (alike >= 100) & (alike + 350 <= length)
    if not whole.any():
        return None
    alike, following = alike[whole], following[whole]
    # Beats that an early one cuts short, or that have gaps, are used only where most are like that.
    enough = min(after + _NEXT_QRS, float(np.sort(following)[len(following) // 2]))
    alike, following = alike[following >= enough], following[following >= enough]
    missing = np.searchsorted(gaps, alike + after) - np.searchsorted(gaps, alike - before)
    longest = int(min(_LONGEST, np.median(following) - _NEXT_QRS, length - alike[0]))
    return Windows(alike[missing <= np.median(missing)], before, min(after, longest), longest)


def middle_mean(beats: Floats) -> Floats:
    """(12, time) from (12, beat, time): the mean of the middle half, as robust as a median but without its kinks."""
    count = beats.shape[1]
    dropped = (count + 1) // 4
    return np.sort(beats, axis=1)[:, dropped : count - dropped].mean(axis=1)


def noise_left(beats: Floats, median: Floats) -> float:
    """The rms error of a (lead, time) median, from the scatter of its (lead, beat, time) beats, or from its fuzz."""
    count = beats.shape[1]
    if count == 1:
        fuzz = np.abs(median - gaussian_filter1d(median, 4, mode="nearest"))
        return float(1.48 * np.sqrt((np.median(fuzz, axis=1) ** 2).mean()))  # the median passes over the QRS
    scatter = np.median(((beats - median[:, None]) ** 2).mean(axis=(0, 2)))
    return float(1.09 * np.sqrt(scatter / (count - 1)))  # the middle half of normal values scatters this much more


def without_beats(strip: Floats, beat: Floats, starts: Ints) -> Floats:
    """The strip less a copy of the beat at each start, so that an ectopic beat no longer sits on a T wave."""
    fading = beat[:, -5:].mean(axis=1, keepdims=True) * np.linspace(1, 0, _FADE) ** 2
    beat, strip = np.hstack([beat, fading]), strip.copy()
    for start in starts:
        times = np.arange(max(start, 0), min(start + beat.shape[1], strip.shape[1]))
        strip[:, times] -= beat[:, times - start]
    return strip
