"""Points on the borders of one slice's labels, between the pixels."""

from collections.abc import Iterator

import numpy as np
from contourpy import contour_generator
from scipy import ndimage
from scipy.spatial import KDTree

from twin.imaging.conventions import LV, RV, WALL
from twin.io.contours import Border, enclosed_area
from twin_solvers.arrays import Floats, Ints, Mask, dot, unit

STEP = 2.0  # mm between points
RIM = 3.0  # mm of wall beside an opening that are the cut edge, not the epicardium
MIN_OPENING = 8.0  # mm; a shorter gap in the wall is a flaw of the labels
MIN_SEPTUM = 8.0  # mm
Outlines = dict[Border, Floats]  # (point, 2) rows and columns


def outline(mask: Mask, spacing: Floats) -> tuple[Floats, Floats]:
    """Evenly spaced points, in mm, around one piece without holes, and their outward normals.

    The polygon's area is that of the pixels, which makes up for what smoothing and chords take off a convex shape.
    """
    soft = ndimage.gaussian_filter(np.pad(mask, 2).astype(float), 0.7, radius=2)
    lines = list(map(np.asarray, contour_generator(z=soft).lines(min(0.5, 0.9 * soft.max()))))
    line = (max(lines, key=len)[:, ::-1] - 2) * spacing
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))]
    even = np.linspace(0, along[-1], max(round(along[-1] / STEP), 6), endpoint=False)
    points = np.column_stack([np.interp(even, along, column) for column in line.T])
    points = points if enclosed_area(points) > 0 else points[::-1]
    chords = np.roll(points, -1, axis=0) - np.roll(points, 1, axis=0)
    normals = unit(_turned(chords))
    for _ in range(4):
        lacking = mask.sum() * spacing.prod() - enclosed_area(points)
        points = points + normals * lacking / (np.linalg.norm(chords, axis=1).sum() / 2)
        chords = np.roll(points, -1, axis=0) - np.roll(points, 1, axis=0)
    return points, normals


def short_axis_outlines(labels: Ints, spacing: Floats) -> Outlines:
    return _in_pixels(_Walls(labels, spacing).short_axis(), spacing)


def long_axis_outlines(labels: Ints, spacing: Floats, to_apex: Floats, *, four_chamber: bool) -> Outlines:
    """`to_apex` is the unit direction, in mm along rows and columns, of the LV's axis."""
    return _in_pixels(_Walls(labels, spacing).long_axis(to_apex, four_chamber), spacing)


def _in_pixels(found: Iterator[tuple[Border, Floats]], spacing: Floats) -> Outlines:
    outlines: Outlines = {}
    for border, points in found:
        if len(points):
            outlines[border] = np.concatenate([outlines.get(border, points[:0]), points / spacing])
    return outlines


class _Walls:
    """The LV's two outlines, in mm, and what lies beside each of their points."""

    def __init__(self, labels: Ints, spacing: Floats) -> None:
        self.labels, self.spacing = labels, spacing
        self.inner, normals = self._around(labels == LV)
        self.walled = self._meets(WALL, self.inner, normals)
        self.opening = _longest_run(~self.walled)
        if len(self.opening) * STEP < MIN_OPENING:
            self.opening = self.opening[:0]
        self.outer, normals = self._around((labels == LV) | (labels == WALL))
        self.solid = self._meets(WALL, self.outer, -normals) & ~self._cut_edge(normals)
        self.septal = self._meets(RV, self.outer, normals)

    def short_axis(self) -> Iterator[tuple[Border, Floats]]:
        lateral = _longest_run(~self.septal)  # a gap between two stretches of septum is no epicardium
        yield from self._left(self.solid & (self.septal | np.isin(np.arange(len(self.outer)), lateral)))
        for points, free in self._right():
            yield Border.RV_ENDOCARDIUM, points[free]
        if self.septal.sum() * STEP >= MIN_SEPTUM and len(lateral):
            for inside, outside in ((lateral[0] - 1, lateral[0]), ((lateral[-1] + 1) % len(self.outer), lateral[-1])):
                if self.solid[inside] and self.solid[outside]:
                    yield Border.RV_INSERTION, self.outer[[inside, outside]].mean(axis=0, keepdims=True)

    def long_axis(self, to_apex: Floats, four_chamber: bool) -> Iterator[tuple[Border, Floats]]:
        if not len(self.opening):  # the wall closes over the valves, so its basal cap is no wall
            height = self.inner @ to_apex
            self.opening = _longest_run(height < height.min() + 2 * STEP)
            self.walled[self.opening] = False
        hinges = self.inner[self.opening[[0, -1]]]
        inward = unit(_turned(hinges[1] - hinges[0]))
        inward *= np.sign(inward @ to_apex)
        solid = self.solid & ((self.outer - hinges[0]) @ inward > RIM)
        if self.septal.any():  # above the RV, the septum faces the atrium
            side = np.sign((self.outer - self.inner.mean(axis=0)) @ _turned(to_apex))
            above = self.outer @ to_apex < np.median(self.outer[self.septal] @ to_apex)
            solid &= self.septal | ~above | (side != np.sign(side[self.septal].sum()))
        yield from self._left(solid)
        yield Border.MITRAL_VALVE, hinges
        reach = np.linalg.norm(self.outer - hinges.mean(axis=0), axis=1)
        tip = self.outer[reach > reach.max() - 1].mean(axis=0)  # the farthest point alone wanders over a blunt apex
        yield Border.APEX, self.outer[[np.argmin(np.linalg.norm(self.outer - tip, axis=1))]]
        for points, free in self._right():
            valve = _valve_edge(points, to_apex)
            free[valve] = False
            if four_chamber and self._spans(points[valve], points, to_apex):
                yield Border.TRICUSPID_VALVE, points[valve[[0, -1]]]
            elif four_chamber:  # the label has run on into the atrium, or stopped short
                free &= ~_basal(points, to_apex)
            yield Border.RV_ENDOCARDIUM, points[free]

    def _spans(self, valve: Floats, cavity: Floats, to_apex: Floats) -> bool:
        """Whether an edge starts at the septum and crosses most of the RV, as the tricuspid valve does."""
        if len(valve) < 2:
            return False
        ends, width = valve[[0, -1]], np.ptp(cavity[_basal(cavity, to_apex)] @ _turned(to_apex))
        at_septum = KDTree(self.outer).query(ends)[0].min() < 2 * RIM
        return bool(at_septum and np.linalg.norm(ends[1] - ends[0]) > 0.55 * width - STEP)

    def _cut_edge(self, normals: Floats) -> Mask:
        """The outer points at the opening, and on the ends of the wall, which do not face away from the cavity."""
        if not len(self.opening):
            return np.zeros(len(self.outer), bool)
        gaps = KDTree(self.inner[self.opening]).query(self.outer)[0]
        away = unit(self.outer - self.inner[KDTree(self.inner).query(self.outer)[1]])
        return (gaps < RIM) | ((gaps < 6 * RIM) & (dot(away, normals) < 0.8))

    def _left(self, solid: Mask) -> Iterator[tuple[Border, Floats]]:
        yield Border.LV_ENDOCARDIUM, self.inner[self.walled]
        yield Border.LV_EPICARDIUM, self.outer[solid & ~self.septal]
        yield Border.RV_SEPTUM, self.outer[solid & self.septal]

    def _right(self) -> Iterator[tuple[Floats, Mask]]:
        """Each piece of the RV's outline, and where it is free wall."""
        pieces, count = ndimage.label(self.labels == RV, np.ones((3, 3)))
        for piece in range(1, count + 1):
            points, normals = self._around(pieces == piece)
            if len(points):
                yield points, ~self._meets(WALL, points, normals) & ~self._meets(LV, points, normals)

    def _around(self, mask: Mask) -> tuple[Floats, Floats]:
        """Where a shape runs off the image, its outline is no border."""
        if not mask.any():
            return np.empty((0, 2)), np.empty((0, 2))
        points, normals = outline(mask, self.spacing)
        pixels = points / self.spacing
        inside = ((pixels > 0) & (pixels < np.array(mask.shape) - 1)).all(axis=1)
        return points[inside], normals[inside]

    def _meets(self, label: int, points: Floats, directions: Floats) -> Mask:
        """Whether a label lies within a pixel or two of each point, in its direction."""
        steps = self.spacing.max() * np.array([0.3, 0.8, 1.5])[:, None, None]
        pixels = np.round((points + steps * directions) / self.spacing).astype(int)
        rows, columns = np.moveaxis(pixels.clip(0, np.array(self.labels.shape) - 1), -1, 0)
        return (self.labels[rows, columns] == label).any(axis=0)


def _valve_edge(points: Floats, to_apex: Floats) -> Ints:
    """The RV has no labelled free wall to end. Its valve is the basal stretch of outline that faces the atrium."""
    chords = unit(np.roll(points, -1, axis=0) - np.roll(points, 1, axis=0))
    facing = _turned(chords) @ to_apex < -np.cos(np.radians(50))
    facing |= np.roll(facing, 1) & np.roll(facing, -1)
    return _longest_run(facing & _basal(points, to_apex))


def _basal(points: Floats, to_apex: Floats) -> Mask:
    height = points @ to_apex
    return height < height.min() + 0.4 * np.ptp(height)


def _turned(vectors: Floats) -> Floats:
    """(..., 2) by a right angle: from along an outline to out of it."""
    return vectors[..., ::-1] * [1, -1]


def _longest_run(flags: Mask) -> Ints:
    """The indices, in order, of the longest unbroken stretch of a closed outline that is flagged."""
    if flags.all() or not flags.any():
        return np.flatnonzero(flags)
    order = np.roll(np.arange(len(flags)), -int(np.argmin(flags)))
    runs = ndimage.label(flags[order])[0]
    return order[runs == 1 + np.argmax(np.bincount(runs)[1:])]
