"""Checked labels, turned into contours."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from twin.imaging.checks import Faults
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.outlines import short_axis_outlines
from twin.imaging.stack import Stack
from twin.io.contours import Border, Contours, View
from twin.io.slices import Slice
from twin_solvers.arrays import Floats, Ints

Piece = tuple[int, Border, Floats]  # a frame, and the (point, 3) points of one border in it


@dataclass(frozen=True)
class Drawn:
    """What one slice adds to the contours."""

    slice: Slice
    view: View
    pieces: list[Piece]
    left_out: list[str]


def _pieces(stack: Stack, faults: Faults, index: int) -> Iterator[Piece]:
    spacing = np.array(stack.slices[index].plane.spacing)
    for frame in np.flatnonzero(faults.whole[:, index] == ""):
        labels = stack.labels[frame, index]
        if not labels.any():
            continue
        above_valve = not stack.areas[LV][frame, : index + 1].any()  # a crescent of wall there has no one outside
        for border, pixels in short_axis_outlines(labels, spacing).items():
            if faults.right[frame, index] and border != Border.LV_ENDOCARDIUM:  # the septum is not known either
                continue
            if border == Border.RV_ENDOCARDIUM or not above_valve:
                yield int(frame), border, stack.points(index, pixels)


def assembled(
    stack: Stack, faults: Faults, long_axis: list[Drawn], numbers: Ints, in_patient_frame: bool, notes: list[str]
) -> Contours:
    """The stack's slices come first. `numbers` are the frames' as the user counts them."""
    drawn = [Drawn(one, View.SHORT_AXIS, list(_pieces(stack, faults, n)), []) for n, one in enumerate(stack.slices)]
    drawn += long_axis
    pieces = [(index, *piece) for index, one in enumerate(drawn) for piece in one.pieces]
    slices, frames, borders, points = zip(*pieces, strict=True)
    counts = [len(piece) for piece in points]
    has_rv = bool(stack.areas[RV].any())

    def area(role: int, known: np.ndarray) -> Floats:
        others = (0, len(long_axis))
        return np.pad(np.where(known, stack.areas[role], np.nan), ((0, 0), others), constant_values=np.nan)

    good = faults.whole == ""
    planes = [one.slice.plane for one in drawn]
    return Contours(
        points=np.concatenate(points),
        border=np.repeat(borders, counts),
        frame=np.repeat(frames, counts),
        slice=np.repeat(slices, counts),
        names=tuple(one.slice.name for one in drawn),
        views=tuple(one.view for one in drawn),
        normals=np.array([plane.normal for plane in planes]),
        frames=len(numbers),
        in_patient_frame=in_patient_frame,
        left_out=(*faults.listed(stack, numbers), *(line for one in drawn for line in one.left_out)),
        notes=(*notes, *["No RV is labelled."] * (not has_rv)),
        origins=np.array([one.slice.plane.points(np.array(one.slice.pixels.shape[1:]) / 2) for one in drawn]),
        lv_area=area(LV, good),
        rv_area=area(RV, good & (faults.right == "") & has_rv),
        wall_area=area(WALL, good),
    )
