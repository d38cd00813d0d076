"""DICOM images sorted into loops, each one acquisition of one plane through the cardiac cycle."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.spatial import KDTree

from twin.io.dicom_headers import Image
from twin.io.slices import Plane
from twin_solvers.arrays import Floats, Ints

Item = TypeVar("Item")
CYCLE = (150.0, 2500.0)  # ms that the trigger times of a cine can span
SAME_PLACE = 2.0  # mm
PARALLEL = np.cos(np.radians(5))


@dataclass(frozen=True, eq=False)
class Loop:
    images: tuple[Image, ...]  # in order of time

    @property
    def first(self) -> Image:
        return self.images[0]

    @property
    def plane(self) -> Plane:
        return self.first.plane

    @property
    def times(self) -> Floats:
        """ms, or a plain count where the headers have no trigger times."""
        if _is_timed(self.images):
            return np.array([image.trigger for image in self.images], float)
        return np.arange(len(self.images), dtype=float)

    @property
    def step(self) -> float:
        steps = np.diff(self.times)
        return float(steps[steps < 1.5 * np.quantile(steps, 0.25)].mean())

    def is_parallel(self, other: "Loop") -> bool:
        return bool(abs(self.plane.normal @ other.plane.normal) > PARALLEL)

    def is_at(self, other: "Loop") -> bool:
        centre = self.plane.points(np.array(self.first.shape) / 2)
        apart = float((centre - other.plane.origin) @ other.plane.normal)
        return self.is_parallel(other) and abs(apart) < SAME_PLACE

    def phases(self, usual: "Loop") -> tuple[Ints, int]:
        """Each image's phase, and the phases in the cycle. `usual` is a whole loop of the same study."""
        times, step, declared = self.times, self.step, self.first.phases
        if declared == len(times):
            return np.arange(declared), declared
        late = max(round((times[0] - usual.times[0]) / step), 0)
        phases = late + np.r_[0, np.cumsum(np.round(np.diff(times) / step).clip(1))].astype(int)
        count, expected = int(phases[-1]) + 1, len(usual.images)
        if count <= declared <= 4 * count:
            return phases, declared
        cycle = usual.step * expected  # the last phases may be missing, or this loop may have fewer and longer ones
        cut_short = count < expected and abs(step * expected - cycle) < abs(step * count - cycle)
        return phases, expected if cut_short and _is_timed(self.images) else count


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def clustered(items: Iterable[Item], alike: Callable[[Item, Item], bool]) -> list[list[Item]]:
    """Each item joins the first group whose first member it is like."""
    groups: list[list[Item]] = []
    for item in items:
        group = next((group for group in groups if alike(item, group[0])), None)
        if group is None:
            groups.append([item])
        else:
            group.append(item)
    return groups


def cine_loops(images: list[Image]) -> list[Loop]:
    """In the order of their acquisition, whatever the files are called."""
    once = {(image.identity, image.order, image.trigger, *image.plane.origin): image for image in images}
    ordered = sorted(once.values(), key=lambda image: (image.series_number, image.series, image.order))
    loops = []
    for series in grouped(ordered, lambda image: (image.series, image.series_number, image.kind, image.shape)):
        for place in _by_plane(series) if series[0].kind != "other" else ():
            loops += [loop for loop in map(_loop, _acquisitions(place)) if _is_cycle(loop)]
    flows = [loop for loop in loops if loop.first.kind == "flow"]
    cines = [loop for loop in loops if not any(_same_scan(loop, flow) for flow in flows)]
    dated = all(loop.first.acquired for loop in cines)
    return sorted(
        cines, key=lambda loop: (loop.first.acquired * dated, loop.first.series_number, loop.first.acquisition)
    )


def _by_plane(images: list[Image]) -> list[list[Image]]:
    """The positions that a scanner writes for one slice may differ in their last digits."""
    corners = [(*image.plane.origin, *(image.plane.origin + 10 * image.plane.down)) for image in images]
    distinct, which = np.unique(corners, axis=0, return_inverse=True)
    lowest = np.array([min(near) for near in KDTree(distinct).query_ball_point(distinct, 0.1)])
    return grouped(images, dict(zip(images, lowest[which], strict=True)).__getitem__)


def _same_scan(loop: Loop, flow: Loop) -> bool:
    """A flow scan's magnitude images look like a cine, but share their plane and times with its phase images."""
    return loop.first.contrast[1:] == flow.first.contrast[1:] and (
        np.array_equal(loop.times, flow.times) and loop.is_at(flow)
    )


def _is_timed(images: Iterable[Image]) -> bool:
    triggers = {image.trigger for image in images}
    return None not in triggers and triggers != {0}


def _acquisitions(images: list[Image]) -> list[list[Image]]:
    """Split the images of one plane and series where the slice was taken again."""
    if not _is_timed(images):
        size = images[0].phases if images[0].phases > 1 else len(images)
        return [images[start : start + size] for start in range(0, len(images), size)]
    times = np.array([image.trigger for image in images], float)
    restarts = dict(zip(images, np.r_[0, np.cumsum(np.diff(times) < 0)], strict=True))
    early = times.min() + 0.2 * np.ptp(times)
    keys: list[Callable[[Image], Hashable]] = [lambda i: i.acquisition, lambda i: i.acquired, restarts.__getitem__]
    for key in keys:
        parts = grouped(images, key)
        if len(parts) > 1 and all(len(part) > 3 and min(i.trigger or 0 for i in part) <= early for part in parts):
            return parts
    return [images]


def _loop(images: list[Image]) -> Loop:
    if not _is_timed(images):
        return Loop(tuple(images))
    latest = {image.trigger or 0: image for image in images}
    return Loop(tuple(latest[time] for time in sorted(latest)))


def _is_cycle(loop: Loop) -> bool:
    return len(loop.images) > 1 and (not _is_timed(loop.images) or CYCLE[0] <= float(np.ptp(loop.times)) <= CYCLE[1])
