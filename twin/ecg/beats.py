"""Finding the beats of a strip, and those among them that are alike. Signals are (lead, time) mV at 1 kHz."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d

from twin_solvers.arrays import Floats, Ints, Mask

_REFRACTORY, _T_WAVE = 200, 450  # ms after a QRS in which there is no other, and in which its T wave may pass for one
_NEAR = 330  # ms on each side of a QRS in which a much smaller wave is no beat, however sharp
_EDGE = 20  # ms at each end of a strip, where filters leave artefacts and a beat cannot be timed
_HALF_QRS, _SHIFT = 80, 50  # ms compared on each side of a beat's middle, and the most that a beat is moved
_ALIKE, _UNLIKE = 0.9, 0.85  # correlations, as shares of what noise allows
_MISFIT = 0.5  # rms, as a share of a lead's QRS
_LARGER = 1.8  # beats that differ in size by this factor differ, whatever their shape
_CANDIDATES = 48  # beats tried as the pattern for the others, so that the time taken is linear in the length
_PREMATURE = 0.8  # of the usual cycle


def find_beats(ecg: Floats) -> Ints:
    """Roughly the middle of each QRS."""
    # Speed alone would pick tall T waves, and bend alone would prefer small sharp artefacts to a wide QRS.
    velocity = gaussian_filter1d(ecg, 7, order=1, mode="nearest")
    speed, bend = np.linalg.norm(velocity, axis=0), np.linalg.norm(np.gradient(velocity, axis=1), axis=0)
    energy = gaussian_filter1d(np.sqrt(speed * bend), 25)
    energy = np.maximum(energy - np.quantile(energy, 0.2), 0)
    peaks = np.flatnonzero((energy == maximum_filter1d(energy, 2 * _REFRACTORY)) & (energy > 1e-9))
    peaks = peaks[(peaks >= _EDGE) & (peaks < len(energy) - _EDGE)]
    if not len(peaks):
        return peaks
    heights = energy[peaks]
    typical = np.median(np.sort(heights)[-(len(energy) // 2000 + 1) :])  # at 30 a minute, these are all QRS
    sharpness = maximum_filter1d(bend, 100)[peaks] / maximum_filter1d(speed, 100)[peaks]
    waits, rests = np.diff(peaks, prepend=-np.inf), np.diff(peaks, append=np.inf)
    taller, sharper = heights / np.roll(heights, 1), sharpness / np.roll(sharpness, 1)  # than the peak before
    small = heights < 0.6 * typical
    t_wave = (waits < _T_WAVE) & small & (taller < 0.6) & ((sharper < 1.15) | (waits < _NEAR))
    tall_t_wave = (waits < _NEAR) & (taller < 1) & (sharper < 0.65)
    # Every beat has its T wave, so a wave that most of them lack is an early beat.
    delayed = peaks[heights >= 0.8 * typical][:_CANDIDATES, None] + np.minimum(waits, _T_WAVE).astype(int)
    usual = heights < 2.5 * np.median(energy.take(delayed, mode="clip"), axis=0)
    p_wave = (rests < _NEAR) & small & (np.roll(taller, -1) > 1 / 0.6)
    # A normal beat can be far smaller than the ectopic ones around it, but is then the sharper.
    sharp = (rests >= _NEAR) & (sharpness > 1.1 * np.median(sharpness[heights >= typical]))
    return peaks[(heights > np.where(sharp, 0.15, 0.3) * typical) & ~p_wave & ~((t_wave | tall_t_wave) & usual)]


def is_square(ecg: Floats, beats: Ints) -> Mask:
    """Which of the beats are calibration pulses or jumps: they rest at two levels, and spend little time between."""
    around = _around(ecg, beats, 130)
    spans = np.ptp(around, axis=2) + 1e-12
    level = (around - around.min(axis=2, keepdims=True)) / spans[..., None]
    low, high = (level < 0.2).mean(axis=2), (level > 0.8).mean(axis=2)
    return np.average(np.minimum(low, high) > 2 * (1 - low - high), axis=1, weights=spans) > 0.7


def sort_beats(ecg: Floats, beats: Ints) -> tuple[Ints, Ints]:
    """The beats of the commonest shape, and those of the commonest other shape, each moved into line with its like."""
    smooth = gaussian_filter1d(ecg, 3, mode="nearest")
    around = _around(smooth - uniform_filter1d(smooth, 300, mode="nearest"), beats, _HALF_QRS + _SHIFT)
    match, sizes, shifts = _against_commonest(around)
    clarity = np.sort(match)[-len(match) // 3 - 1] if len(match) > 5 else 1.0  # how alike noise lets like beats be
    same_size = np.abs(np.log(sizes)) < np.log(_LARGER)
    first = np.flatnonzero((match >= _ALIKE * clarity) & same_size)
    whole = (beats > _HALF_QRS) & (beats < ecg.shape[1] - _HALF_QRS)
    others = np.flatnonzero(((match < _UNLIKE * clarity) | ~same_size) & whole)
    shapes = around[np.arange(len(beats))[:, None], :, shifts[:, None] + _SHIFT + np.arange(2 * _HALF_QRS)]
    others = others[_differ_widely(shapes[others], np.median(shapes[first], axis=0))]
    if not len(others):
        return beats[first] + shifts[first], others
    other_match, _, other_shifts = _against_commonest(around[others])
    alike = other_match >= _ALIKE * clarity
    second = others[alike]
    groups = beats[first] + shifts[first], beats[second] + other_shifts[alike]
    # In bigeminy the two are equally common, and the ectopic ones are those that come early.
    waits = np.diff(beats, prepend=beats[0] - np.median(np.diff(beats)))
    if len(second) >= max(0.7 * len(first), 1) and np.median(waits[first]) < 0.9 * np.median(waits[second]):
        return groups[1], groups[0]
    return groups


def on_time(alike: Ints, beats: Ints) -> Ints:
    """Those of the like beats that do not come early, if enough are left. An early one sits on a T wave."""
    waits = np.diff(beats, prepend=-np.inf)[np.searchsorted(beats, alike - _SHIFT)]
    timely = waits > _PREMATURE * np.median(np.diff(beats))
    return alike[timely] if timely.sum() >= max(3, len(alike) / 2) else alike


def _around(ecg: Floats, beats: Ints, reach: int) -> Floats:
    """(beat, lead, time)"""
    return ecg.take(beats[:, None] + np.arange(-reach, reach + 1), axis=1, mode="clip").swapaxes(0, 1)


def _differ_widely(shapes: Floats, pattern: Floats) -> Mask:
    """Which (beat, time, lead) shapes differ from the pattern in most leads; a loose electrode spoils only a few."""
    return np.median((shapes - pattern).std(axis=1) / (pattern.std(axis=0) + 1e-12), axis=1) > _MISFIT


def _against_commonest(around: Floats) -> tuple[Floats, Floats, Ints]:
    """Each beat's correlation with the most typical one, its size over that one's, and the shift that lines it up."""
    shapes = around[:, :, _SHIFT:-_SHIFT] - around[:, :, _SHIFT:-_SHIFT].mean(axis=2, keepdims=True)
    flat = shapes.reshape(len(shapes), -1)
    flat = flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-12)
    tried = np.random.default_rng(0).permutation(len(flat))[:_CANDIDATES]  # even steps could fall in with a bigeminy
    pattern = shapes[tried[(np.maximum(flat[tried] @ flat.T, 0) ** 8).sum(axis=1).argmax()]]

    length, energy = pattern.shape[1], max((pattern**2).sum(), 1e-24)
    means, squares = (uniform_filter1d(x, length)[..., _HALF_QRS:-_HALF_QRS] for x in (around, around**2))
    spread = np.maximum(length * (squares - means**2).sum(axis=1), 1e-24)  # (beat, shift)
    match = np.einsum("blst,lt->bs", sliding_window_view(around, length, axis=2), pattern) / np.sqrt(spread * energy)
    best = match.argmax(axis=1)
    return match.max(axis=1), np.sqrt(spread[np.arange(len(best)), best] / energy), best - _SHIFT
