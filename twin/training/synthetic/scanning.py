"""A synthetic patient as a cine study shows it: sliced, outlined with errors, and fitted like any real one."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from twin.anatomy.motion import MovingHeart, fit_motion
from twin.anatomy.motion.atlas import atlas
from twin.imaging import tracing
from twin.imaging.checks import find_faults
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.stack import Stack
from twin.io.contours import Border, Contours, View
from twin.io.slices import Plane, Slice
from twin.training.scar_examples import Example
from twin.training.synthetic.patients import SyntheticPatient
from twin.training.synthetic.slicing import sliced
from twin_solvers.arrays import Floats, Ints

_GAPS = (5.0, 8.0, 10.0, 10.0, 10.0, 10.0)  # mm between slices
_TURNS = np.linspace(-np.pi, np.pi, 90, endpoint=False)
_HARMONICS = np.arange(6)
_SPECTRUM = np.array([1, 0.9, 0.8, 0.6, 0.45, 0.3]) / 1.75  # of an outline's error round a slice; its variance is 1
_ERROR = (0.5, 1.1)  # mm, from the most careful outliner to the least


@dataclass(frozen=True)
class Scanned:
    heart: MovingHeart
    truth: Floats  # (vertex, 3) mm, the patient's end diastole in the same frame


def scan(patient: SyntheticPatient, frames: int) -> Scanned:
    contours, truth = outline(patient, frames)
    return Scanned(fit_motion(contours), truth)


def outline(patient: SyntheticPatient, frames: int) -> tuple[Contours, Floats]:
    """The contours, and the patient's true (vertex, 3) end diastole in their frame.

    Two frames are end diastole and end systole. The patient's seed decides the errors.
    """
    random = np.random.default_rng([patient.seed, frames])
    phases = np.array([0, patient.end_systole]) if frames == 2 else np.arange(frames) / frames
    gap, tilt = random.choice(_GAPS), Rotation.from_rotvec([*random.normal(0, 0.06, 2), 0]).as_matrix()
    cycle = patient.at(phases) @ tilt.T - (0, 0, random.uniform(0, gap))
    breaths = random.normal(0, random.uniform(0.3, 2.0), (99, 3)) * (1, 1, 0.4)
    exact = sliced(cycle, gap, frames > 2 and random.random() < 0.5, breaths)
    radius = np.hypot(*cycle[:, atlas().lv, :2].T).mean(axis=0)
    return _with_errors(exact, 1 - radius / radius[0], random), cycle[0]


def scar_example(patient: SyntheticPatient, frames: int) -> Example:
    return labelled(scan(patient, frames), patient)


def labelled(scanned: Scanned, patient: SyntheticPatient) -> Example:
    """Each fitted vertex takes the scar of the nearest place on the true endocardium."""
    heart, lv = scanned.heart, atlas().lv
    depth = patient.transmurality[KDTree(scanned.truth[lv]).query(heart.points[heart.end_diastole, lv])[1]]
    return Example.of(heart, depth > 0, depth, str(patient.seed), patient.kind.value)


def _with_errors(exact: Contours, narrowing: Floats, random: np.random.Generator) -> Contours:
    """The short axes go through pixel labels. `narrowing` is the (frame,) share that the LV has lost of its radius."""
    short = [number for number, view in enumerate(exact.views) if view == View.SHORT_AXIS]
    assert exact.origins is not None
    pixel, error = random.uniform(1.2, 1.9), random.uniform(*_ERROR)
    low, high = exact.points[:, :2].min(axis=0) - 8, exact.points[:, :2].max(axis=0) + 8
    grid = np.add.outer(np.arange(low[0], high[0], pixel), 1j * np.arange(low[1], high[1], pixel))
    # Trabeculae close up in systole and are then drawn as wall.
    biases = random.normal(0, 0.4, 3) - np.outer(narrowing, (random.uniform(0, 5), 0, 0))
    labels = np.zeros((exact.frames, len(short), *grid.shape), np.uint8)
    systole = np.clip(narrowing / max(narrowing.max(), 1e-3), 0, 1)[:, None, None]
    for number in short:
        lasting, at_rest, squeezed = _wobble(random, 3)
        wobble = 0.6 * lasting + 0.7 * (np.sqrt(1 - systole) * at_rest + np.sqrt(systole) * squeezed)
        errors = biases[..., None] + error * (wobble + 0.4 * _wobble(random, exact.frames))
        for frame in range(exact.frames):
            here = (exact.slice == number) & (exact.frame == frame)
            points = exact.points[here, 0] + 1j * exact.points[here, 1]
            labels[frame, number] = _painted(points, exact.border[here], errors[frame], grid)

    def image(number: int, pixels: np.ndarray) -> Slice:
        assert exact.origins is not None
        down, across = pixel * np.delete(np.eye(3), np.argmax(exact.normals[number]), axis=0)
        corner = np.r_[low, 0] * (number in short)
        return Slice(exact.names[number], Plane(exact.origins[number] + corner, down, across), pixels)

    stack, long_axes = Stack.of(labels, tuple(image(number, labels[:, number]) for number in short)), []
    for number in range(len(short), len(exact.views)):
        pieces = []
        for frame, border in np.ndindex(exact.frames, Border.MITRAL_VALVE + 1):
            points = exact.points[(exact.slice == number) & (exact.frame == frame) & (exact.border == border)]
            if len(points):
                slip = random.normal(0, error, 3) * (1 - exact.normals[number])
                pieces.append((frame, Border(border), points + slip))
        long_axes.append(tracing.Drawn(image(number, labels[:, 0]), exact.views[number], pieces, []))
    return tracing.assembled(stack, find_faults(stack), long_axes, np.arange(exact.frames), False, [])


def _wobble(random: np.random.Generator, count: int) -> Floats:
    """(count, 3, turn) smooth errors of unit variance, for the endocardium, the epicardium and the RV."""
    waves = np.exp(1j * np.outer(_HARMONICS, _TURNS))
    return ((random.standard_normal((count, 3, len(_HARMONICS), 2)) @ (1, 1j) * _SPECTRUM) @ waves).real


def _painted(points: np.ndarray, borders: Ints, errors: Floats, grid: np.ndarray) -> Ints:
    """Labels on a grid, from one slice's contours. Both are x + iy in mm."""
    outer = points[np.isin(borders, (Border.LV_EPICARDIUM, Border.RV_SEPTUM))]
    inner, free_wall = points[borders == Border.LV_ENDOCARDIUM], points[borders == Border.RV_ENDOCARDIUM]
    labels = np.zeros(grid.shape, np.uint8)
    if len(outer) < 8 or len(inner) < 5:
        return labels
    centre = inner.mean()
    turns, radii = np.angle(grid - centre), np.abs(grid - centre)
    around = np.sort(np.angle(inner - centre))
    if np.diff(around, append=around[0] + 2 * np.pi).max() > 2:  # a tilted base cuts the ring open
        return labels

    def reach(contour: np.ndarray, error: Floats) -> Floats:
        exact = np.interp(_TURNS, np.angle(contour - centre), np.abs(contour - centre), period=2 * np.pi)
        return np.interp(turns, _TURNS, exact + error, period=2 * np.pi)

    cavity = np.maximum(reach(inner, errors[0]), 2)
    if len(free_wall) > 5:
        spread = np.abs(np.angle(centre - grid) - np.angle(centre - free_wall).mean())
        labels[(radii < reach(free_wall, 1.5 * errors[2])) & (spread < np.ptp(np.angle(centre - free_wall)) / 2)] = RV
    labels[radii < np.maximum(reach(outer, errors[1]), cavity + 2.5)] = WALL
    labels[radii < cavity] = LV
    return labels
