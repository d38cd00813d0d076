"""The cine of a DICOM study as a scanner exports it. Geometry and timing pick the images; descriptions are not read."""

import warnings
from dataclasses import replace
from pathlib import Path
from statistics import mode

import numpy as np
from scipy import ndimage

from twin.errors import TwinError
from twin.io.dicom_headers import Image, open_dicom, read_headers
from twin.io.dicom_loops import Loop, cine_loops, clustered, grouped
from twin.io.slices import MAX_PHASES, MAX_VOXELS, MIN_SLICES, TYPICAL_AXIS, Cine, Plane, Slice
from twin.io.views import CROSSING
from twin.progress import Progress, counted, silent
from twin_solvers.arrays import Floats, reject, unit

MIN_PHASES = 8  # unless the short-axis stack itself has fewer
MIN_PRESENT = 0.7  # the share of its phases that a slice needs
_NEAR_TYPICAL = np.cos(np.radians(45))


def read_dicom_study(path: Path, progress: Progress = silent) -> Cine:
    images, damaged = read_headers(path, progress)
    loops = _checked_loops(images)
    stack = _short_axis(loops)
    count = mode(sorted((len(loop.images) for loop in stack), reverse=True))
    usual = min((loop for loop in stack if len(loop.images) == count), key=lambda loop: loop.times[0])
    crossing = [
        loop
        for loop in loops
        if abs(loop.plane.normal @ usual.plane.normal) < CROSSING
        and len(loop.images) >= min(count, MIN_PHASES)
        and loop.first.contrast[1] == usual.first.contrast[1]
    ]
    short, long = _latest(stack, usual), _latest(crossing, usual)
    axis = usual.plane.normal * np.sign(usual.plane.normal @ TYPICAL_AXIS or 1)
    short.sort(key=lambda loop: loop.plane.points(np.array(loop.first.shape) / 2) @ axis)
    frames = mode(sorted((loop.phases(usual)[1] for loop in short), reverse=True))
    if frames > MAX_PHASES or frames * sum(np.prod(loop.first.shape) for loop in short + long) > MAX_VOXELS:
        raise TwinError(
            f"its cine is over the limit of {MAX_VOXELS // 10**6} million pixels and {MAX_PHASES} phases. "
            "Export only one cycle of the short-axis stack and the long-axis views."
        )
    names = {loop: f"slice {number} (series {loop.first.series_number})" for number, loop in enumerate(short, 1)}
    names |= {loop: f"long axis {number} (series {loop.first.series_number})" for number, loop in enumerate(long, 1)}
    repeats = len(stack) + len(crossing) - len(names)
    notes = [f"Slices were repeated ({repeats}); the last whole acquisition of each was used."] * bool(repeats)
    left_out = [f"{damaged} of the DICOM files: damaged headers"] * bool(damaged)
    slices = _read_slices(names, usual, frames, left_out, notes, progress)
    kept = [slices[loop] for loop in short if loop in slices]
    if len(kept) < MIN_SLICES:
        raise TwinError(
            f"too few slices: its short-axis cine has {len(kept)} that can be read, and {MIN_SLICES} are needed. "
            "Export the whole stack."
        )
    files = tuple(dict.fromkeys(image.file for loop in slices for image in loop.images))
    views = tuple(slices[loop] for loop in long if loop in slices)
    return Cine(_on_one_grid(kept), views, files, tuple(left_out), tuple(notes))


def _checked_loops(images: list[Image]) -> list[Loop]:
    if not images:
        raise TwinError("it holds no DICOM MR image with a position. Give a cine study's folder, or a NIfTI file.")
    placed = [
        image
        for image in images
        if np.isfinite(image.plane.origin).all() and image.plane.pixel_area > 0.9 * np.prod(image.plane.spacing)
    ]
    if not placed:
        raise TwinError("the orientation or pixel spacing of its images is singular. Export the study again.")
    loops = cine_loops(placed)
    if not loops:
        raise TwinError("it holds no cine: no plane is imaged through the cardiac cycle. Export the cine series.")
    studies = grouped(loops, lambda loop: loop.first.study)
    if sum(len(clustered(_short_axis(study), Loop.is_at)) >= MIN_SLICES for study in studies) > 1:
        raise TwinError("it mixes two studies or more, which may be of two patients. Give each study its own folder.")
    return loops


def _short_axis(loops: list[Loop]) -> list[Loop]:
    """The longest stack of one sequence, out of those that face the way a heart points."""

    def merit(stack: list[Loop]) -> tuple[object, ...]:
        places, facing = len(clustered(stack, Loop.is_at)), abs(stack[0].plane.normal @ TYPICAL_AXIS)
        moving = len(stack[0].images) >= MIN_PHASES
        return places >= MIN_SLICES, facing > _NEAR_TYPICAL, moving, places, stack[0].first.contrast[:2], facing

    sequences = grouped(loops, lambda loop: loop.first.contrast)
    best = max((stack for sequence in sequences for stack in clustered(sequence, Loop.is_parallel)), key=merit)
    fewest = min(MIN_PHASES, max(len(loop.images) for loop in best) // 2)
    return [loop for loop in best if len(loop.images) >= fewest or loop.first.phases >= fewest]


def _latest(loops: list[Loop], usual: Loop) -> list[Loop]:
    """One loop for each plane: a slice is repeated because the earlier one was poor, unless it was broken off."""

    def merit(loop: Loop) -> tuple[bool, bool]:
        return len(loop.images) >= MIN_PRESENT * loop.phases(usual)[1], bool(loop.first.contrast[0])

    return [max(reversed(place), key=merit) for place in clustered(loops, Loop.is_at)]


def _read_slices(
    names: dict[Loop, str], usual: Loop, frames: int, left_out: list[str], notes: list[str], progress: Progress
) -> dict[Loop, Slice]:
    pixels: dict[Image, Floats] = {}
    files = grouped((image for loop in names for image in loop.images), lambda image: image.file)
    for images in counted(files, "Reading the cine images", len(files), progress):
        pixels |= decode(images)
    slices = {}
    for loop, name in names.items():
        phases, count = loop.phases(usual)
        read = {phase: pixels.pop(image) for phase, image in zip(phases, loop.images, strict=True) if image in pixels}
        if len(read) < MIN_PRESENT * count:
            left_out.append(f"{name}: only {len(read)} of its {count} phases are there and can be decoded")
            continue
        if len(read) != count or count != frames:
            notes.append(f"{name.capitalize()} has {len(read)} of {count} phases, and was resampled to {frames}.")
        slices[loop] = Slice(name, loop.plane, *_resampled(read, count, frames))
    return slices


def decode(images: list[Image]) -> dict[Image, Floats]:
    """The wanted frames of one file; none if it is damaged."""
    from pydicom.pixels import iter_pixels

    try:
        with warnings.catch_warnings(action="ignore"):
            dataset = open_dicom(images[0].file, pixels=True)
            frames = list(iter_pixels(dataset, indices=[image.index for image in images]))
    except Exception:  # each decoder has its own errors
        return {}
    sign = -1 if dataset.PhotometricInterpretation == "MONOCHROME1" else 1
    return {
        image: sign * (frame.astype(np.float32) * image.rescale[0] + image.rescale[1])
        for image, frame in zip(images, frames, strict=True)
    }


def _resampled(images: dict[int, Floats], count: int, frames: int) -> tuple[Floats, tuple[int, ...]]:
    """`frames` even phases from some of `count`, and those that fall where two or more in a row are missing."""
    phases = sorted(images)
    around = np.array([phases[-1] - count, *phases, phases[0] + count])
    resampled, missing = [], []
    for frame in range(frames):
        time = frame * count / frames
        index = np.searchsorted(around, time, side="right")
        before, after = int(around[index - 1]), int(around[index])
        weight = (time - before) / (after - before)
        resampled.append((1 - weight) * images[before % count] + weight * images[after % count])
        missing += [frame] * (weight > 0 and after - before > 2)
    return np.array(resampled), tuple(missing)


def _on_one_grid(slices: list[Slice]) -> tuple[Slice, ...]:
    """A slice taken with another matrix or field of view gets the pixels of the rest, within its own plane."""
    model = max(clustered(slices, _same_grid), key=len)[0]
    shape = model.pixels.shape[1:]

    def regridded(one: Slice) -> Slice:
        normal, spacing = one.plane.normal, model.plane.spacing
        origin = one.plane.origin + reject(model.plane.origin - one.plane.origin, normal)
        down = unit(reject(model.plane.down, normal))
        across = unit(reject(reject(model.plane.across, normal), down))
        plane = Plane(origin, spacing[0] * down, spacing[1] * across)
        places = one.plane.pixels(plane.points(np.indices(shape, float).transpose(1, 2, 0))).transpose(2, 0, 1)
        pixels = [ndimage.map_coordinates(image, places, order=1, mode="grid-constant") for image in one.pixels]
        return replace(one, plane=plane, pixels=np.array(pixels))

    return tuple(one if _same_grid(one, model) else regridded(one) for one in slices)


def _same_grid(first: Slice, second: Slice) -> bool:
    corners = np.array([[0, 0], [0, 1], [1, 0]]) * first.pixels.shape[1:]
    moved = second.plane.pixels(first.plane.points(corners)) - corners
    return first.pixels.shape == second.pixels.shape and bool(np.abs(moved).max() < 2)
