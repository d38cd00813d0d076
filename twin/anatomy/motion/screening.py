"""Which contours cannot be used, and what to tell the user about them."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from twin.anatomy.motion.evidence import Matches
from twin.anatomy.motion.stack import Stack, has_rv
from twin.errors import TwinError
from twin.io.contours import Border, Contours
from twin.io.slices import MAX_PHASES, MAX_SLICES
from twin_solvers.arrays import Floats, Mask

MAX_POINTS = 2_000_000
_GROSS = 3.5  # mm; the median miss of a slice in a frame
_FEWEST_TO_JUMP = 8  # frames; between fewer, the beat itself jumps
_MOST_DROPPED = 1 / 3
_FAR = 5.0  # mm; a shift worth telling of
_FEW_SLICES, _WIDE_GAP = 4, 15.0  # mm; a stack this sparse leaves much of the LV unseen
_WORST_FIT = 3.0  # mm; the mean distance


def check(contours: Contours) -> None:
    sizes = contours.frames, len(contours.names), len(contours.points)
    for size, limit, name in zip(
        sizes, (MAX_PHASES, MAX_SLICES, MAX_POINTS), ("frames", "slices", "points"), strict=True
    ):
        if size > limit:
            raise TwinError(f"the contours have {size:,} {name}; the limit is {limit:,}. Thin them out.")
    if not (np.isfinite(contours.points).all() and np.isfinite(contours.normals).all()):
        raise TwinError("a contour point or a slice's normal is NaN or infinite. Remove it.")
    if contours.frames > 1 and len(np.unique(contours.frame)) == 1:
        raise TwinError(f"only one of the {contours.frames} frames has contours. Outline another, or give it alone.")


def drawn(contours: Contours) -> Mask:
    """(frame, slice) where there are points."""
    cells = np.zeros((contours.frames, len(contours.names)), bool)
    cells[contours.frame, contours.slice] = True
    return cells


def jumping(contours: Contours, stack: Stack) -> Mask:
    """(frame, slice) all of each frame whose LV is unlike those on both sides of it, which no beat can do."""
    if contours.frames < _FEWEST_TO_JUMP:
        return np.zeros_like(drawn(contours))
    rings = np.dstack([stack.cavity.radii, stack.outside.radii, stack.cavity.centres])
    reach = 1 + contours.frames // 20
    around = np.ma.masked_invalid([np.roll(rings, lag, axis=0) for lag in range(-reach, reach + 1)])
    jumps = np.abs(np.ma.masked_invalid(rings) - np.ma.median(around, axis=0)).max(axis=2)
    return drawn(contours) & (np.ma.median(jumps, axis=1) > _GROSS).filled(False)[:, None]


def disagreeing(contours: Contours, found: Matches, dropped: Mask) -> Mask:
    """Add the (frame, slice) cells where most of the outline is far from a surface that fits the rest."""
    cells, dropped = np.ravel_multi_index((found.frame, found.slice), dropped.shape), dropped.copy()
    seen, count = np.unique(cells), drawn(contours).sum()
    dropped.flat[seen] = ndimage.median(np.abs(found.misses), cells, seen) > _GROSS
    if dropped.sum() > _MOST_DROPPED * count:
        raise TwinError(
            f"the contours are no heart: {dropped.sum()} of their {count} images disagree with any that fits the "
            "rest. Check the labels, and the slices' order and positions."
        )
    return dropped


def without(contours: Contours, dropped: Mask) -> Contours:
    kept = ~dropped[contours.frame, contours.slice]
    return replace(
        contours,
        points=contours.points[kept],
        border=contours.border[kept],
        frame=contours.frame[kept],
        slice=contours.slice[kept],
    )


def check_fit(distances: Floats) -> None:
    if not (mean := np.nanmean(distances)) <= _WORST_FIT:
        raise TwinError(
            f"the contours are no heart: the best fit lies {mean:.1f} mm from them on average. "
            "Check the labels, and the slices' order and positions."
        )


def describe(contours: Contours, dropped: Mask) -> list[str]:
    cells = drawn(contours)
    whole = dropped.any(axis=1) & (dropped == cells).all(axis=1)
    lines = [f"frame {frame}: its contours disagree with the other frames." for frame in np.flatnonzero(whole)]
    for name, out, shown in zip(contours.names, dropped[~whole].T, cells[~whole].T, strict=True):
        if out.any():
            frames = "" if (out == shown).all() else f", frame {', '.join(map(str, np.flatnonzero(~whole)[out]))}"
            lines.append(f"{name}{frames}: its contours lie over {_GROSS:g} mm from the heart that fits the rest.")
    return lines


def remarks(contours: Contours, stack: Stack, shifts: Floats) -> list[str]:
    notes = []
    if not has_rv(contours):
        notes.append("The RV is not outlined, so it is the template's, placed as in a typical chest and not measured.")
    if Border.MITRAL_VALVE not in contours.border:
        notes.append("No view shows the mitral valve, so the base is known only to within the gap between slices.")
        if (count := np.isfinite(stack.cavity.radii).sum(axis=1).max()) <= _FEW_SLICES or stack.gap >= _WIDE_GAP:
            notes.append(
                f"Only {count} slices, {stack.gap:.0f} mm apart, show the LV, so volumes and mass may be 30% off. "
                "Add slices or long-axis views before you rely on them."
            )
    moves = np.linalg.norm(shifts, axis=1)
    if far := [f"{name} by {move:.0f} mm" for name, move in zip(contours.names, moves, strict=True) if move > _FAR]:
        notes.append(f"Slices were moved to line up with the rest: {', '.join(far)}.")
    if len(empty := np.setdiff1d(np.arange(contours.frames), contours.frame)):
        notes.append(f"Frame {', '.join(map(str, empty))} has no contours, and follows the other frames.")
    return notes
