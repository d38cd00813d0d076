"""Which slices and frames of a short-axis stack are no plausible heart. The limits clear experts' labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from twin.errors import TwinError
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.stack import NO_HEART, Stack
from twin.io.slices import MIN_SLICES
from twin_solvers.arrays import Floats, Ints, Mask

MIN_CONFIDENCE = 0.6
MIN_RING = 0.75  # the share of a mid-ventricular cavity's outline that has wall on it
ATRIAL_RING = 0.4
MAX_RAGGED = 1.45  # an outline's length over that of a circle of its area
MAX_SHIFT = 33.0  # mm between slices; breath holds move them by up to 27
MAX_JUMP = 6.0  # mm between frames
DIAMETER = (20.0, 150.0)  # mm, of the LV with its wall
MIN_FRAMES = 8  # for neighbours in time to say anything
_POOR = "too little of its heart is plausible"


@dataclass(frozen=True)
class Faults:
    """Why each (frame, slice) is left out; empty where it is not."""

    whole: np.ndarray
    right: np.ndarray  # of the RV alone

    def listed(self, stack: Stack, numbers: Ints) -> list[str]:
        """`numbers` are the frames' as the user counts them."""
        reasons = np.where(self.whole == "", self.right, self.whole)
        lines = listed("every slice", np.where(self.poor, _POOR, ""), numbers)
        for index, one in enumerate(stack.slices):
            lines += listed(one.name, np.where(self.poor, "", reasons[:, index]), numbers)
        return lines

    @property
    def poor(self) -> Mask:
        """(frame,) left out altogether."""
        return self.whole[:, 0] == _POOR


def radius(area: Floats) -> Floats:
    return np.sqrt(area / np.pi)


def excess(values: Floats, before: Floats, after: Floats) -> Floats:
    """How far values lie outside the range of their two neighbours."""
    return np.abs(values - np.clip(values, np.minimum(before, after), np.maximum(before, after)))


def spikes(radii: Floats, limit: float) -> Mask:
    """Frames, along the first axis, whose radius in mm leaps away and comes back."""
    if len(radii) < MIN_FRAMES:
        return np.zeros(radii.shape, bool)
    return excess(radii, np.roll(radii, 1, axis=0), np.roll(radii, -1, axis=0)) > limit * max(1, 20 / len(radii))


def find_faults(stack: Stack) -> Faults:
    whole, right = np.full((2, *stack.rings.shape), "", object)
    cavity, outer, rv = radius(stack.areas[LV]), radius(stack.areas[LV] + stack.areas[WALL]), radius(stack.areas[RV])

    def flag(reasons: np.ndarray, where: Mask, reason: str) -> None:
        reasons[where & (reasons == "") & (whole == "")] = reason

    for index, one in enumerate(stack.slices):
        whole[list(one.missing), index] = "its images are missing"
    whole[cavity.max(axis=1) == 0] = _POOR
    flag(whole, (stack.confidence < MIN_CONFIDENCE) & (outer + rv > 0), "the segmenter is unsure of it")
    flag(whole, stack.second_cavity > 0.3, "it has two LV cavities")
    flag(whole, (stack.rings >= MIN_RING) & (cavity > 8) & (_raggedness(stack) > MAX_RAGGED), "its LV is ragged")
    for frame in range(len(whole)):
        for index, reason in _in_space(stack, frame, whole[frame] == ""):
            whole[frame, index] = whole[frame, index] or reason
    flag(whole, _fills_in_systole(stack), "its cavity fills in systole, as the atrium does")
    known = np.where(whole == "", 0, np.nan)  # a slice that is left out says nothing about the next frames
    flag(
        whole,
        spikes(cavity + known, 3) | spikes(outer + known, 3) | _jumps(stack),
        "its LV is out of line with the next frames",
    )
    for frame in range(len(whole)):
        right[frame, _outliers(rv[frame], whole[frame] == "", 11, 18)] = "its RV is out of line with the next slices"
    flag(right, spikes(rv + known, 5), "its RV is out of line with the next frames")
    if len(whole) >= MIN_FRAMES:
        flag(whole, (whole != "").mean(axis=0) > 2 / 3, "most of its other frames are implausible")
    shown = outer > 0
    poor = (shown & (whole == "")).sum(axis=1) < np.maximum(shown.sum(axis=1) / 2, 2)
    whole[poor] = _POOR
    return Faults(whole, right)


def _in_space(stack: Stack, frame: int, good: Mask) -> Iterator[tuple[int, str]]:
    """Each check sees only the slices that passed those before it."""
    cavity = radius(stack.areas[LV][frame])
    outer = radius(stack.areas[LV][frame] + stack.areas[WALL][frame])
    rings, heights, good = stack.rings[frame], stack.heights, good.copy()

    def failing(where: Mask | Ints | list[int], reason: str) -> Iterator[tuple[int, str]]:
        indices = [int(index) for index in np.arange(len(good))[where] if good[index]]
        good[indices] = False
        return ((index, reason) for index in indices)

    ringed = np.flatnonzero(good & (rings >= MIN_RING))
    if not len(ringed):
        yield from failing(outer > 0, "no wall rings its cavity")
        return
    depth = (heights - heights[ringed[0]]) / max(np.ptp(heights[ringed]), 1)
    yield from failing((depth < 0) & (cavity > 0) & (rings < ATRIAL_RING), "its cavity has no wall, like the atrium")
    yield from failing((depth > 0.25) & (depth < 1) & (cavity > 0) & (rings < MIN_RING), "its LV wall is broken")
    yield from failing(_off_centre(stack.centres[frame], good & (outer > 0)), "its LV lies away from the others")
    yield from failing((depth > 0) & (depth < 1) & (outer == 0), "it has no LV, unlike the slices around it")
    ventricular = (depth >= 0) | (cavity > 0)  # above the valve, a crescent of wall has any size
    for radii, limit in ((outer, 5), (cavity, 7)):
        yield from failing(_outliers(radii, good & ventricular, limit, 9), "its LV is out of line with the next slices")


def _outliers(radii: Floats, good: Mask, limit: float, at_ends: float) -> list[int]:
    """The worst goes first, so that it does not condemn its neighbours. An end slice can only be too large."""
    kept, found = list(np.flatnonzero(good)), []
    while len(shown := np.flatnonzero(radii[kept])) > 2:
        values = radii[kept][shown[0] : shown[-1] + 1]
        inner = excess(values[1:-1], values[:-2], values[2:]) / limit
        ends = (values[0] - values[1:3].max()) / at_ends, (values[-1] - values[-3:-1].max()) / limit
        off = np.r_[ends[0], inner, ends[1]]
        if off.max() <= 1:
            break
        found.append(int(kept.pop(shown[0] + np.argmax(off))))
    return found


def _off_centre(centres: Floats, shown: Mask) -> Ints:
    """Slices far from the line that most of the others lie along."""
    indices = np.flatnonzero(shown)
    if len(indices) < 4:
        return indices[:0]
    first, second = np.triu_indices(len(indices), 1)
    at = centres[indices]
    slope = np.median((at[second] - at[first]) / (indices[second] - indices[first])[:, None], axis=0)
    level = at - indices[:, None] * slope
    return indices[np.linalg.norm(level - np.median(level, axis=0), axis=1) > MAX_SHIFT]


def _raggedness(stack: Stack) -> Floats:
    """(frame, slice) of the cavity or of the LV with its wall, whichever is worse."""
    ratios = []
    for mask in (stack.labels == LV, stack.labels >= WALL):
        edges = sum(np.count_nonzero(np.diff(mask, axis=axis), axis=(2, 3)) for axis in (2, 3))
        ratios.append(edges / (8 * radius(np.maximum(mask.sum(axis=(2, 3)), 1))))
    return np.maximum(*ratios)


def _fills_in_systole(stack: Stack) -> Mask:
    """The base moves toward the apex, so a basal cavity that grows in systole and then shrinks is the atrium."""
    cavity = radius(stack.areas[LV])
    basal = stack.heights < np.average(stack.heights, weights=stack.areas[LV].sum(axis=0) + 1e-9) - 10
    fullness = stack.areas[LV][:, ~basal].sum(axis=1)
    cycle = np.roll(np.arange(len(cavity)), -int(np.argmax(fullness)))
    around = np.where(cavity.max(axis=1, keepdims=True) > 0, cavity, np.inf)[[*cycle, cycle[0]]]
    least = np.maximum(np.minimum.accumulate(around), np.minimum.accumulate(around[::-1])[::-1])[:-1]
    return (fullness < 0.85 * fullness.max())[:, None] & basal & (cavity > least[np.argsort(cycle)] + 6)


def _jumps(stack: Stack) -> Mask:
    centres = np.where((stack.rings >= MIN_RING)[..., None], stack.centres, np.nan)
    moves = np.linalg.norm(centres - np.roll(centres, 1, axis=0), axis=2)
    return (np.minimum(moves, np.roll(moves, -1, axis=0)) > MAX_JUMP) & (len(moves) >= MIN_FRAMES)


def refuse_if_unusable(stack: Stack, faults: Faults) -> None:
    ringed, good, poor = stack.rings >= MIN_RING, faults.whole == "", faults.poor
    diameter = 2 * radius((stack.areas[LV] + stack.areas[WALL])[ringed].max(initial=0))
    if not ringed.any():
        raise TwinError(NO_HEART)
    if not DIAMETER[0] <= diameter <= DIAMETER[1]:
        raise TwinError(f"no heart was found in it: the LV would be {diameter:.0f} mm wide. Check the voxel sizes.")
    count = int((ringed & (good | poor[:, None])).sum(axis=1).max())
    length = count * np.median(np.diff(stack.heights))
    if count < MIN_SLICES or length < 0.55 * diameter:
        raise TwinError(
            f"too few slices: {count} show the LV, over {length:.0f} mm of a heart {diameter:.0f} mm wide. "
            "Give the whole short-axis stack, from base to apex."
        )
    if poor.mean() >= 0.5:
        raise TwinError(
            f"no heart that passes the quality checks was found in {poor.sum()} of its {len(poor)} frames. "
            "Check the images, or give corrected labels."
        )


def listed(name: str, reasons: np.ndarray, numbers: Ints) -> list[str]:
    """A line for each reason that a slice's frames have. `numbers` are the frames' as the user counts them."""
    lines = []
    for reason in dict.fromkeys(reason for reason in reasons if reason):
        frames = np.sort(numbers[reasons == reason])
        runs = np.split(frames, np.flatnonzero(np.diff(frames) > 1) + 1)
        which = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
        which = "all frames" if len(frames) == len(numbers) else f"frame{'s' * (len(frames) > 1)} {which}"
        lines.append(f"{name}, {which}: {reason}")
    return lines
