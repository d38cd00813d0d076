"""Synthetic long-axis cine images, since the public labelled data is all short axis.

Each is a random heart painted into the chest of a real training image. They need not fool a reader, only vary more
than real views do.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from twin.training.canvas import PIXEL, SIZE, Canvas, Point, distance_to, heading
from twin.training.sections import AZIMUTHS, Section, cut, random_heart
from twin_models.segmenter.stacks import LabelledStack
from twin_solvers.arrays import Floats

_WITHOUT_HEART = 0.08


def render(stacks: Sequence[LabelledStack], seed: int) -> LabelledStack:
    """One labelled view, with its surroundings taken from one of the stacks. A few hold no heart."""
    random = np.random.default_rng(seed)
    if random.random() < _WITHOUT_HEART:
        return _stack(_decoy(random), np.zeros((SIZE, SIZE), np.uint8), "no heart")
    chambers = int(random.choice(list(AZIMUTHS)))
    canvas = Canvas(_chest(stacks[int(random.integers(len(stacks)))], random), (-10, -25), random)
    _distort(canvas)
    section = cut(random_heart(random), chambers, canvas)
    muscle = random.uniform(0.12, 0.4)
    _paint_surroundings(canvas, section, muscle)
    _paint_heart(canvas, section, muscle)
    image = ndimage.gaussian_filter(canvas.image, random.uniform(0.2, 0.9))
    image = np.abs(image + random.uniform(0.005, 0.04) * canvas.noise(random.uniform(1.5, 3)))
    return _stack(image, section.labels, f"{chambers}-chamber")


def _distort(canvas: Canvas) -> None:
    """Real hearts have a tilted annulus, a bent axis, a waist at the valves and a blunter apex than the template."""
    random = canvas.random
    canvas.v = canvas.v + random.normal(0, 0.08) * canvas.u
    depth = np.clip(-canvas.v, 0, 110)
    waist = 1 + random.uniform(0, 0.3) * np.exp(-(((canvas.v - 3) / 16) ** 2))
    fullness = 1 + random.uniform(0, 0.4) * (depth / 90) ** 2
    canvas.u = (canvas.u + random.normal(0, 0.001) * depth**2) * waist / fullness


def _stack(image: Floats, labels: np.ndarray, view: str) -> LabelledStack:
    return LabelledStack("synthetic", view, image[None].astype(np.float32), labels[None], (PIXEL, PIXEL))


def _chest(stack: LabelledStack, random: np.random.Generator) -> Floats:
    """A real slice, turned at random about its heart, which is blotted out. Blood has an intensity of about 1."""
    areas = np.count_nonzero(stack.labels, axis=(1, 2))
    index = min(random.choice(np.flatnonzero(areas), 3), key=lambda index: areas[index])
    image = stack.images[index] - stack.images.min()
    heart = stack.labels[index] > 0
    image = image / max(np.percentile(image[heart], 85), 0.4 * np.percentile(image, 99), 1e-12)
    elsewhere = np.roll(image, np.array(image.shape) // 3, (0, 1))
    image = np.where(ndimage.binary_dilation(heart, iterations=4), 0.5 * elsewhere, image)
    angle = random.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    matrix = turn * random.uniform(0.7, 1) * PIXEL / np.array(stack.spacing)[:, None]
    offset = np.argwhere(heart).mean(axis=0) - matrix @ (SIZE / 2, SIZE / 2)
    return ndimage.affine_transform(image, matrix, offset, (SIZE, SIZE), order=1, mode="mirror")


def _paint_surroundings(canvas: Canvas, section: Section, muscle: float) -> None:
    """Lung, liver, chest wall, vessels, and the fat and pericardium that wrap the heart."""
    random = canvas.random
    inside = np.min([section.lv_wall, section.rv_wall, *section.pools], axis=0) < 0
    away = distance_to(inside)
    for brightness in random.permutation([random.uniform(0.02, 0.1), random.uniform(0.02, 0.1), muscle * 1.3]):
        organ = canvas.ellipse(heading((-10, -25), 70, random.uniform(0, 2 * np.pi)), tuple(random.uniform(30, 70, 2)))
        if random.random() < 0.7:
            canvas.paint(organ, canvas.tissue(brightness, 0.6 if brightness < 0.1 else 0.2), edge=4)
    if random.random() < 0.6:
        angle = np.pi + random.uniform(-1, 1)
        depth = canvas.u * np.sin(angle) + canvas.v * np.cos(angle) + (canvas.u * np.cos(angle)) ** 2 / 500
        start = depth[inside].max() + random.uniform(0, 6)
        for brightness in (muscle, random.uniform(0.5, 1.5), muscle, random.uniform(0.8, 1.8), 0.02):
            canvas.paint(start - depth + canvas.noise(15), canvas.tissue(brightness, 0.3))
            start += random.uniform(2, 14)
    for _ in range(random.integers(5)):
        place = heading((0, 20), random.uniform(35, 70), random.uniform(-1.6, 1.6))
        end = heading(place, random.exponential(20), random.uniform(0, 2 * np.pi))
        vessel = canvas.tube([place, end], random.uniform(4, 14))
        canvas.paint(vessel - 2, muscle)
        canvas.paint(vessel, canvas.tissue(random.uniform(0.6, 1.1), 0.15))
    groove = random.uniform(0, 7) * np.exp(-((canvas.v / 14) ** 2))
    fat = away - groove - random.uniform(-2, 5) - random.uniform(1, 4) * canvas.noise(35)
    canvas.paint(fat - 2, muscle * random.uniform(0.3, 1), random.uniform(0, 1))
    canvas.paint(fat, canvas.tissue(random.uniform(0.6, 1.6), 0.25))


def _paint_heart(canvas: Canvas, section: Section, muscle: float) -> None:
    random = canvas.random
    wall, blood = canvas.tissue(muscle, 0.2), canvas.tissue(1, 0.16)
    ventricles = np.minimum(section.lv_wall, section.rv_wall + random.uniform(0, 1.5))
    for pool in section.pools[::-1]:
        canvas.paint(pool - random.uniform(1, 3), wall, random.uniform(0.5, 1))
    canvas.paint(ventricles - 0.7, 0.3 * muscle, random.uniform(0, 1))  # fat and water cancel where they meet
    canvas.paint(ventricles, wall)
    right = blood * random.uniform(0.8, 1.1)
    for pool in section.pools[::-1]:
        rim = np.maximum(np.abs(pool - 1) - 1, 5 - canvas.v)
        canvas.paint(rim, wall, np.clip(random.uniform(0.3, 1) + 0.3 * canvas.noise(20), 0, 1))
        canvas.paint(np.maximum(pool, -np.maximum(section.lv_wall, -section.lv)), blood * random.uniform(0.88, 1.08))
    for cavity, intensity in ((section.rv, right), (section.lv, blood)):
        canvas.paint(cavity, intensity, edge=random.uniform(1.5, 4))
        # Trabeculae line the walls, most thickly at the apex, and count as cavity.
        apical = np.clip(-canvas.v / 80, 0, 1.2)
        lining = np.exp(np.minimum(cavity, 0) / random.uniform(2, 7)) * apical * random.uniform(0.2, 1.2)
        canvas.paint(cavity, wall, np.clip(lining * (0.6 + 0.6 * canvas.noise(random.uniform(3, 6))), 0, 0.9))
    _paint_papillary_muscles(canvas, section, wall)
    closed = random.random() < 0.6
    for hinges in section.valves:
        _paint_valve(canvas, hinges, closed, wall)


def _paint_papillary_muscles(canvas: Canvas, section: Section, wall: Floats) -> None:
    random = canvas.random
    feet = np.flatnonzero((section.lv < 0) & (section.lv > -7) & (canvas.v < -30) & (canvas.v > -65))
    for foot in random.choice(feet, random.integers(3)) if len(feet) else ():
        start = canvas.u.flat[foot], canvas.v.flat[foot]
        tip = heading(start, random.uniform(4, 25), -np.sign(start[0]) * random.uniform(0, 0.5))
        body = canvas.tube([start, tip], random.uniform(1.5, 4.5)) + 0.7 * canvas.noise(6)
        canvas.paint(np.maximum(body, section.lv), wall, random.uniform(0.5, 1), edge=3)


def _paint_valve(canvas: Canvas, hinges: tuple[Point, Point], closed: bool, wall: Floats) -> None:
    """Two thin leaflets, which meet a little inside the ventricle or hang open into it."""
    random = canvas.random
    ends = np.array(hinges)
    meeting = ends[0] + random.uniform(0.35, 0.65) * (ends[1] - ends[0]) - (0, random.uniform(0, 9))
    for hinge in ends:
        tip = meeting if closed else hinge + random.uniform(0.1, 0.7) * (meeting - hinge) - (0, random.uniform(6, 20))
        leaflet = canvas.tube([tuple(hinge), tuple(tip)], random.uniform(0.5, 1.2))
        canvas.paint(leaflet, wall, np.clip(random.uniform(0.15, 0.9) + 0.2 * canvas.noise(8), 0, 1))


def _decoy(random: np.random.Generator) -> Floats:
    """Noise, or blobs and tubes that belong to no heart."""
    canvas = Canvas(np.full((SIZE, SIZE), 0.05), (0, 0), random)
    for size in np.sort(random.lognormal(3, 0.8, random.choice([0, 2, 8, 25])))[::-1]:
        place = tuple(random.normal(0, 40, 2))
        blob = canvas.ellipse(place, tuple(size * random.uniform(0.6, 1.3, 2)))
        tube = canvas.tube([place, tuple(random.normal(0, 50, 2))], size / 3)
        canvas.paint(
            blob if random.random() < 0.7 else tube, canvas.tissue(random.uniform(0, 1), random.uniform(0, 0.4))
        )
    return np.abs(canvas.image + random.uniform(0.005, 0.08) * canvas.noise(random.lognormal(1, 0.8)))
