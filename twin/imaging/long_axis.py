"""Long-axis views: which they are, whether their labels agree with the short axis, and their contours."""

from collections.abc import Iterator

import numpy as np

from twin.imaging.checks import MIN_CONFIDENCE, listed, radius, spikes
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.masks import bounds, dice, ring_share, tidied
from twin.imaging.outlines import long_axis_outlines
from twin.imaging.stack import Stack
from twin.imaging.tracing import Drawn
from twin.io.contours import Border, View
from twin.io.slices import Plane, Slice
from twin.io.views import TYPICAL_SEPTUM, long_axis_view
from twin_solvers.arrays import Floats, Ints, Mask, unit

MIN_AGREEMENT = 0.75  # Dice along the lines where a view cuts the short-axis slices
MIN_RING = 0.6  # the valves take up about a fifth of the cavity's outline
MAX_OVERSHOOT = 15.0  # mm that a cavity may reach past the first short-axis slice without it


def views_of(slices: tuple[Slice, ...], stack: Stack) -> dict[View, Slice]:
    """The two-, three- and four-chamber views; of several, the one nearest the LV's axis."""
    centre, to_septum = _bearings(stack)

    def offset(one: Slice) -> float:
        return float(abs((centre - one.plane.origin) @ one.plane.normal) / radius(stack.areas[LV]).max())

    views = {
        long_axis_view(one.plane.normal, offset(one), stack.to_apex, to_septum): one
        for one in sorted(slices, key=offset, reverse=True)
    }
    return {view: views[view] for view in View if view in views and view != View.OTHER}


def long_axis(one: Slice, view: View, labels: Ints, confidence: Floats, stack: Stack, good: Mask) -> Drawn:
    """`labels` is (frame, row, column), and `good` the (frame, slice) of the stack that passed their checks."""
    spacing = np.array(one.plane.spacing)
    labels = np.array([tidied(frame, spacing, long_axis=True)[0] for frame in labels])
    seen, expected = _crossings(labels, one.plane, stack, good)
    failures = {
        "its images are missing": np.isin(np.arange(len(labels)), one.missing),
        "the segmenter is unsure of it": confidence < MIN_CONFIDENCE,
        "no wall rings its cavity": np.array([ring_share(frame) < MIN_RING for frame in labels]),
        "its LV disagrees with the short axis": dice(seen >= WALL, expected >= WALL, 1, if_empty=0) < MIN_AGREEMENT,
        "its cavity runs on into the atrium": _overshoot(labels, one.plane, stack, good) > MAX_OVERSHOOT,
        "its LV is out of line with the next frames": spikes(radius((labels == LV).sum((1, 2)) * spacing.prod()), 2),
    }
    reasons = np.select(list(failures.values()), list(failures), "")
    if (reasons != "").mean() > 0.5:  # the rest passed by luck
        reasons[:] = max(failures, key=lambda reason: (reasons == reason).sum())
    has_rv = (dice(seen == RV, expected == RV, 1, if_empty=0) >= MIN_AGREEMENT) & (view != View.TWO_CHAMBER)
    bearings, pieces = _bearings(stack), []
    for frame in np.flatnonzero(reasons == "").tolist():
        outlines = _outlines(labels[frame], one.plane, stack.to_apex, view)
        pieces += [(frame, *piece) for piece in _trusted(outlines, view, has_rv[frame], *bearings)]
    lost = ~has_rv & (expected == RV).any(axis=1) & (view != View.TWO_CHAMBER)
    reasons = np.where(lost & (reasons == ""), "its RV disagrees with the short axis", reasons)
    return Drawn(one, view, pieces, listed(one.name, reasons, np.arange(len(labels))))


def _bearings(stack: Stack) -> tuple[Floats, Floats]:
    """The middle of the LV at end diastole, and the direction of its septum."""
    frame = int(np.argmax(stack.volumes))
    cavity = stack.areas[LV][frame]
    centre = np.average(stack.centres[frame, cavity > 0], axis=0, weights=cavity[cavity > 0])
    right = [unit(unit(offsets).mean(axis=0)) for offsets in stack.right_ventricle(frame).values()]
    return centre, np.mean(right, axis=0) if right else TYPICAL_SEPTUM


def _outlines(labels: Ints, plane: Plane, to_apex: Floats, view: View) -> dict[Border, Floats]:
    box = bounds(labels > 0, 2)
    to_apex = unit(unit(np.array([plane.down, plane.across])) @ to_apex)
    found = long_axis_outlines(labels[box], np.array(plane.spacing), to_apex, four_chamber=view == View.FOUR_CHAMBER)
    return {border: plane.points(pixels + np.array([box[0].start, box[1].start])) for border, pixels in found.items()}


def _trusted(
    outlines: dict[Border, Floats], view: View, has_rv: bool, centre: Floats, to_septum: Floats
) -> Iterator[tuple[Border, Floats]]:
    """Without an RV that the short axis bears out, the septum cannot be told from the epicardium beside it."""
    for border, points in outlines.items():
        septal = (points - centre) @ to_septum
        if view == View.THREE_CHAMBER and border == Border.MITRAL_VALVE:  # the opening spans both valves
            yield Border.AORTIC_VALVE, points[[np.argmax(septal)]]
            yield border, points[[np.argmin(septal)]]
        elif has_rv or border in (Border.LV_ENDOCARDIUM, Border.MITRAL_VALVE, Border.APEX):
            yield border, points
        elif border == Border.LV_EPICARDIUM:
            yield border, points if view == View.TWO_CHAMBER else points[septal < 0]


def _crossings(labels: Ints, plane: Plane, stack: Stack, good: Mask) -> tuple[Ints, Ints]:
    """(frame, point) labels of the view and of the stack where they cross; both 0 on slices left out."""
    grid = np.indices(stack.labels.shape[2:], float).transpose(1, 2, 0)
    seen, expected = [], []
    for index, one in enumerate(stack.slices):
        points = stack.points(index, grid)
        near = np.abs((points - plane.origin) @ plane.normal) < max(one.plane.spacing) / 2
        rows, columns = plane.pixels(points[near]).round().astype(int).clip(0, np.array(labels.shape[1:]) - 1).T
        seen.append(labels[:, rows, columns] * good[:, [index]])
        expected.append(stack.labels[:, index, near] * good[:, [index]])
    return np.hstack(seen), np.hstack(expected)


def _overshoot(labels: Ints, plane: Plane, stack: Stack, good: Mask) -> Floats:
    """(frame,) mm that the cavity reaches past the first basal slice that is known to have none."""
    heights = plane.points(np.indices(labels.shape[1:], float).transpose(1, 2, 0)) @ stack.to_apex
    top = np.where(labels == LV, heights, np.inf).min(axis=(1, 2))
    above = good & (np.cumsum(stack.areas[LV] * good, axis=1) == 0)
    limit = np.where(above, stack.heights, 2 * stack.heights[0] - stack.heights[1] - MAX_OVERSHOOT).max(axis=1)
    return limit - top
