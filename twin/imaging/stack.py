"""A short-axis stack of labels: its measures, which end is the base, and whether it is mirrored."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from twin.errors import TwinError
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.masks import bounds, ring_share, tidied, without_islands
from twin.io.nifti import is_aligned
from twin.io.slices import TYPICAL_AXIS, Plane, Slice
from twin_solvers.arrays import Floats, Ints, unit

NO_HEART = "no heart was found in it. Give the short-axis stack of a cardiac cine, or its labels."
CLEARLY = 0.35  # a `handedness` this far below 0 overrules what is usual; hearts average 1, with an SD of 0.4


@dataclass(frozen=True)
class Stack:
    labels: Ints  # (frame, slice, row, column), cropped around the heart
    corner: Ints  # (2,) the row and column of the images at which the crop starts
    slices: tuple[Slice, ...]
    second_cavity: Floats  # (frame, slice) its area as a share of the LV's
    confidence: Floats  # (frame, slice) from 0 to 1

    @classmethod
    def of(cls, labels: Ints, slices: tuple[Slice, ...], confidence: Floats | None = None) -> "Stack":
        """Tidied, and ordered from base to apex."""
        if not (labels == LV).any():
            raise TwinError(NO_HEART)
        rows, columns = bounds(labels > 0, 2)
        labels = np.array([without_islands(frame) for frame in labels[..., rows, columns]])
        second, spacing = np.zeros(labels.shape[:2]), np.array(slices[0].plane.spacing)
        for place in np.ndindex(second.shape):
            labels[place], second[place] = tidied(labels[place], spacing)
        confidence = np.ones_like(second) if confidence is None else confidence
        stack = cls(labels, np.array([rows.start, columns.start]), slices, second, confidence)
        if stack._narrows():
            return stack
        return cls(labels[:, ::-1], stack.corner, slices[::-1], second[:, ::-1], confidence[:, ::-1])

    @cached_property
    def areas(self) -> dict[int, Floats]:
        """(frame, slice) mm² of each label."""
        pixel = np.array([one.plane.pixel_area for one in self.slices])
        return {role: np.count_nonzero(self.labels == role, axis=(2, 3)) * pixel for role in (RV, WALL, LV)}

    @cached_property
    def rings(self) -> Floats:
        """(frame, slice) the share of the LV cavity's outline that has wall on it."""
        return np.array([[ring_share(labels) for labels in frame] for frame in self.labels])

    @cached_property
    def centres(self) -> Floats:
        """(frame, slice, 3) the middle of the LV with its wall; NaN where there is none."""
        left = (self.labels == LV) | (self.labels == WALL)
        sums = [profile @ np.arange(profile.shape[2]) for profile in (left.sum(axis=3), left.sum(axis=2))]
        counts = left.sum(axis=(2, 3))
        pixels = np.stack(sums, axis=-1) / np.where(counts, counts, np.nan)[..., None]
        return np.stack([self.points(index, pixels[:, index]) for index in range(len(self.slices))], axis=1)

    @cached_property
    def to_apex(self) -> Floats:
        first, last = self.slices[0].plane, self.slices[-1].plane
        return first.normal * np.sign((last.origin - first.origin) @ first.normal)

    @cached_property
    def heights(self) -> Floats:
        """(slice,) mm toward the apex."""
        middle = np.array(self.labels.shape[2:]) / 2
        return np.array([self.points(index, middle) for index in range(len(self.slices))]) @ self.to_apex

    @cached_property
    def volumes(self) -> Floats:
        """(frame,) ml of the LV cavity, by summing slices."""
        return self.areas[LV] @ np.gradient(self.heights) / 1000

    def points(self, index: int, pixels: Floats) -> Floats:
        """mm of (..., 2) rows and columns of a slice's cropped labels."""
        return self.slices[index].plane.points(pixels + self.corner)

    def right_ventricle(self, frame: int) -> dict[int, Floats]:
        """The RV's (pixel, 3) offsets from the middle of the LV, on the slices that show both well."""
        both = np.flatnonzero((self.areas[RV][frame] > 100) & (self.areas[LV][frame] > 0))
        pixels = {int(index): np.argwhere(self.labels[frame, index] == RV).astype(float) for index in both}
        return {index: self.points(index, at) - self.centres[frame, index] for index, at in pixels.items()}

    def _narrows(self) -> bool:
        """Whether the ventricles are larger over the first half of their slices than over the second."""
        areas = sum(self.areas.values(), np.zeros(1))[np.argmax(self.areas[LV].sum(axis=1))]
        areas = np.trim_zeros(areas)
        return bool(areas @ np.linspace(1, -1, len(areas)) >= 0)


def handedness(stack: Stack) -> float:
    """About 1 for a usual heart and -1 for its mirror image; 0 where the RV does not tell.

    From apex to base the RV turns toward the anterior wall, and its anterior horn is the thinner one.
    """
    scores = []
    for frame in {int(np.argmax(stack.volumes)), int(np.argmin(stack.volumes))}:
        offsets = stack.right_ventricle(frame)
        if len(offsets) < 2:
            continue
        septal = unit(np.concatenate(list(offsets.values())).mean(axis=0))
        anterior = np.cross(septal, stack.to_apex)
        angles = [np.degrees(np.arctan2(at @ anterior, at @ septal)) for at in offsets.values()]
        heights = stack.heights[list(offsets)]
        turn = -np.polyfit(heights, [np.percentile(at, [2, 98]).mean() for at in angles], 1)[0] * np.ptp(heights)
        skews = [((at - at.mean()) ** 3).mean() / (at.std() ** 3 + 1e-9) for at in angles]
        scores.append((turn / 32 + np.average(skews, weights=[len(at) for at in angles]) / 0.23) / 2)
    return float(np.mean(scores)) if scores else 0.0


def posed(stack: Stack, oriented: bool) -> tuple[Stack, bool, list[str]]:
    """The stack with true handedness, whether it lies as in the patient, and notes.

    No heart points along one of the patient's axes, so such a header says nothing. Its images are taken to be as
    scanners show them, seen from the apex, unless the anatomy clearly disagrees. A header that has the true voxel
    sizes and says otherwise is believed until the anatomy leans against it.
    """
    score = handedness(stack)
    if oriented and not is_aligned(stack.to_apex):
        notes = ["The heart looks mirrored. Check the orientation of the images."] * (score < -CLEARLY)
        if stack.to_apex @ TYPICAL_AXIS > 0:
            return stack, True, notes
        return stack, False, [*notes, "By the header the heart points up or backward, so its pose was not used."]
    notes = ["The header does not give the heart's pose in the patient."]
    from_apex = stack.slices[0].plane.normal @ stack.to_apex < 0
    if score >= (-CLEARLY if from_apex else -0.05 if oriented else CLEARLY):
        return stack, False, notes

    def mirrored(plane: Plane) -> Plane:
        return replace(plane, origin=plane.origin - 2 * (plane.origin @ plane.normal) * plane.normal)

    slices = tuple(replace(one, plane=mirrored(one.plane)) for one in stack.slices)
    return replace(stack, slices=slices), False, [*notes, "It also mirrors the heart, which was undone."]
