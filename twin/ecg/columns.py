"""One beat from a page layout such as 3x4, in which each column of leads was recorded after the one before."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from twin.ecg.beats import find_beats
from twin.ecg.cleaning import at_one_kilohertz
from twin.ecg.leads import LEADS
from twin.ecg.measures import correlations
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints

_BEFORE, _AFTER, _SHIFT = 250, 600, 30  # ms kept around the middle of the QRS, and the most that a beat is moved
_ALIKE = 0.9  # correlation
_SIMULTANEOUS = "Export all leads over the same time."


def in_columns(leads: dict[str, Floats]) -> bool:
    parts = [held for values in leads.values() if 0.1 < (held := np.isfinite(values)).mean() < 0.6]
    return len(parts) >= 4 and np.all(parts, axis=0).mean() < 0.02


def beat_from_columns(leads: dict[str, Floats], step: float) -> dict[str, Floats]:
    """From each column, the beat that is most typical in the rhythm lead, which also brings them into line."""
    rhythm = max(leads.values(), key=lambda values: np.isfinite(values).sum())
    if np.isfinite(rhythm).mean() < 0.9:
        raise TwinError(f"its leads were recorded in turn, with no rhythm lead to align them on. {_SIMULTANEOUS}")
    windows = _typical_beats(rhythm, step)
    whole = {name: np.isfinite(values[windows]).all(axis=1) for name, values in leads.items()}
    # Limb leads obey Einthoven's law only within one beat, so all come from the column that has the first of them.
    limbs = [name for name in LEADS[:6] if name in leads and whole[name].any()]
    shared = whole[next((name for name in limbs if not whole[name].all()), limbs[0])] if limbs else False
    whole |= {name: whole[name] & shared for name in limbs}
    beat = {name: leads[name][windows[held.argmax()]] for name, held in whole.items() if held.any()}
    if len(beat) < 2:
        raise TwinError(f"its leads were recorded in turn, too briefly to hold a whole beat. {_SIMULTANEOUS}")
    return beat


def _typical_beats(rhythm: Floats, step: float) -> Ints:
    """(beat, sample) indices of the beats of the usual shape, the most typical first."""
    beats = find_beats(at_one_kilohertz(rhythm, step)[None])
    after = min(_AFTER, 0.7 * np.median(np.diff(beats))) if len(beats) > 1 else _AFTER
    before, after, shift = (round(time / step) for time in (_BEFORE, after, _SHIFT))
    starts = np.round(beats / step).astype(int) - before
    starts = starts[(starts >= shift) & (starts + before + after + shift <= len(rhythm))]
    if not len(starts):
        return np.zeros((0, before + after), int)
    tried = starts[:, None] + np.arange(-shift, shift + 1)
    shapes = sliding_window_view(rhythm, before + after)[tried]  # (beat, shift, sample)
    middles = np.nan_to_num(shapes[:, shift])
    match = np.nan_to_num(correlations(shapes, np.median(middles - middles.mean(axis=1, keepdims=True), axis=0)))
    order = [beat for beat in np.argsort(-match.max(axis=1)) if match[beat].max() > _ALIKE]
    return tried[order, match.argmax(axis=1)[order]][:, None] + np.arange(before + after)
