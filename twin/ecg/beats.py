"""Finding the beats of a strip, and those among them that are alike. Signals are (lead, time) mV at 1 kHz."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from twin_solvers.arrays import Floats, Ints

_REFRACTORY, _T_WAVE = 220, 450  # ms after a QRS in which there is no other, and in which its T wave may pass for one
_HALF_QRS, _SHIFT = 80, 50  # ms compared on each side of a beat's middle, and the most that a beat is moved
_ALIKE = 0.9  # correlation
_PREMATURE = 0.8  # of the usual cycle


def find_beats(ecg: Floats) -> Ints:
    """Roughly the middle of each QRS."""
    # Speed alone would pick tall T waves, and bend alone would prefer small sharp artefacts to a wide QRS.
    velocity = gaussian_filter1d(ecg, 7, order=1, mode="nearest")
    speed, bend = np.linalg.norm(velocity, axis=0), np.linalg.norm(np.gradient(velocity, axis=1), axis=0)
    energy = gaussian_filter1d(np.sqrt(speed * bend), 25)
    energy = np.maximum(energy - np.quantile(energy, 0.2), 0)
    peaks = np.flatnonzero((energy == maximum_filter1d(energy, 2 * _REFRACTORY)) & (energy > 1e-9))
    if not len(peaks):
        return peaks
    typical = np.median(np.sort(energy[peaks])[-(len(energy) // 1500 + 1) :])  # at 40 a minute, these are all QRS
    rival = maximum_filter1d(energy, 2 * _T_WAVE)[peaks]
    return peaks[energy[peaks] > np.maximum(0.3 * typical, 0.6 * np.minimum(rival, typical))]


def dominant_beats(ecg: Floats, beats: Ints) -> Ints:
    """The beats of the commonest shape, moved into line with each other, less those that come early."""
    reach = _HALF_QRS + _SHIFT
    smooth = np.pad(gaussian_filter1d(ecg, 3, mode="nearest"), ((0, 0), (reach, reach)), mode="edge")
    around = np.array([smooth[:, beat : beat + 2 * reach + 1] for beat in beats])
    shapes = around[:, :, _SHIFT:-_SHIFT] - around[:, :, _SHIFT:-_SHIFT].mean(axis=2, keepdims=True)
    flat = shapes.reshape(len(beats), -1)
    flat = flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-12)
    template = shapes[np.maximum(flat @ flat.T - _ALIKE, 0).sum(axis=1).argmax()]

    windows = sliding_window_view(around, template.shape[1], axis=2)  # (beat, lead, shift, time)
    spread = np.einsum("blst,blst->bs", windows, windows) - (windows.sum(axis=3) ** 2).sum(axis=1) / windows.shape[3]
    match = np.einsum("blst,lt->bs", windows, template) / np.sqrt(np.maximum(spread * (template**2).sum(), 1e-24))
    aligned, alike = beats + match.argmax(axis=1) - _SHIFT, match.max(axis=1) >= min(_ALIKE, match.max())
    timely = np.append(True, np.diff(aligned) > _PREMATURE * np.median(np.diff(aligned)))
    return aligned[alike & timely if (alike & timely).sum() >= max(3, alike.sum() / 2) else alike]
