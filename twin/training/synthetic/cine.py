"""Short-axis cine images of a synthetic patient: bright blood, dark muscle and a painted chest."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from twin.anatomy.motion.atlas import atlas
from twin.anatomy.surfaces import rim_of
from twin.imaging.conventions import LV, RV, WALL
from twin.training.canvas import PIXEL, SIZE, Canvas, Point, distance_to, heading
from twin.training.synthetic.patients import SyntheticPatient
from twin_models.template import Label
from twin_solvers.arrays import Floats, Ints
from twin_solvers.distance import windings

GAP = 10.0  # mm between slices
_THROUGH = (-2.7, 0.0, 2.7)  # mm; the planes that an 8 mm slice averages
_MUSCLE = 0.22  # blood is 1
_PAPILLARY_TURNS = np.radians([112, -10])  # from the inferior wall toward the lateral


@dataclass(frozen=True)
class RenderedCine:
    images: np.ndarray  # (frame, slice, row, column); blood is about 1
    labels: Ints  # likewise, in the middle of each slice: 1 RV, 2 myocardium, 3 LV
    affine: Floats  # (4, 4) from (column, row, slice) to mm in the template's frame


def render_cine(patient: SyntheticPatient, frames: int, pixels: int = 96, noise: float = 0.02) -> RenderedCine:
    """Slices run from base to apex, are `pixels` wide, and are seen from the apex. The seed decides the chest."""
    cycle = patient.at(np.arange(frames) / frames)
    low, high = cycle[0].min(axis=0), cycle[0].max(axis=0)
    middle, levels = (low + high)[:2] / 2, np.arange(high[2] - 0.3 * GAP, low[2], -GAP)
    crop = slice((SIZE - pixels) // 2, (SIZE + pixels) // 2)
    grid = middle + (np.indices((SIZE, SIZE))[::-1].transpose(1, 2, 0) - SIZE / 2) * PIXEL
    images = np.zeros((frames, len(levels), pixels, pixels))
    labels = np.zeros(images.shape, np.uint8)
    for frame, points in enumerate(cycle):
        cuts = _cut(points, grid, np.add.outer(levels, _THROUGH))
        for index, level in enumerate(levels):
            random = np.random.default_rng([patient.seed, index])  # a slice keeps its textures through the cycle
            canvas = Canvas(np.full((SIZE, SIZE), 0.04), tuple(middle), random)
            _paint_chest(canvas, low, high, level / low[2])
            chest, textures = canvas.image, _Textures.of(canvas)
            for offset, cut in zip(_THROUGH, cuts[index], strict=True):
                canvas.image = chest
                _paint_heart(canvas, textures, cut, points, level + offset)
                images[frame, index] += ndimage.gaussian_filter(canvas.image, 0.5)[crop, crop] / len(_THROUGH)
            labels[frame, index] = cuts[index, 1, crop, crop] % 4 * (level < points[atlas().lv_rim, 2].mean())
    images = np.abs(images + np.random.default_rng(patient.seed).normal(0, noise, images.shape))
    affine = np.diag([PIXEL, PIXEL, -GAP, 1])
    affine[:3, 3] = *grid[crop.start, crop.start], levels[0]
    return RenderedCine(images, labels, affine)


def _cut(points: Floats, grid: Floats, levels: Floats) -> Ints:
    """(*levels, row, column) labels, with 4 for the RV's wall. The heart runs straight on above its base."""
    parts = atlas()
    near = ((grid > points[:, :2].min(axis=0)) & (grid < points[:, :2].max(axis=0))).all(axis=-1)
    heights = np.minimum(levels, points[parts.rim, 2].min() - 0.5)
    probes = np.column_stack([np.tile(grid[near], (levels.size, 1)), heights.repeat(near.sum())])
    inside = [_in_cavity(points, parts.faces(label), probes) for label in (Label.LV_ENDOCARDIUM, Label.RV_ENDOCARDIUM)]
    muscle, left = (windings(points, faces, probes) != 0 for faces in (parts.triangles, parts.lv_wall))
    found = np.select([*inside, muscle & left, muscle], [LV, RV, WALL, 4])
    labels = np.zeros((*levels.shape, *near.shape), np.uint8)
    labels[..., near] = found.reshape(*levels.shape, -1)
    return labels


def _in_cavity(points: Floats, faces: Ints, probes: Floats) -> np.ndarray:
    rim = rim_of(faces)
    lid = np.column_stack([rim[:, ::-1], np.full(len(rim), len(points))])
    return windings(np.vstack([points, points[rim[:, 0]].mean(axis=0)]), np.vstack([faces, lid]), probes) != 0


@dataclass(frozen=True)
class _Textures:
    muscle: Floats
    blood: Floats
    fat: Floats
    fat_depth: Floats  # mm
    trabeculae: Floats  # of unit spread

    @classmethod
    def of(cls, canvas: Canvas) -> "_Textures":
        muscle, blood, fat = canvas.tissue(_MUSCLE, 0.1), canvas.tissue(1, 0.08), canvas.tissue(0.8, 0.25)
        return cls(muscle, blood, fat, 3 + 1.2 * canvas.noise(35), canvas.noise(5))


def _paint_chest(canvas: Canvas, low: Floats, high: Floats, apical: float) -> None:
    """Liver and stomach under the heart, lung behind it, and the chest wall in front, nearer toward the apex."""
    canvas.paint(0 * canvas.u - 1, canvas.tissue(0.05, 0.5))
    floor = high[1] - 12 * apical**2
    for centre, radii, brightness in (
        ((low[0] + 10, floor + 52), (95, 55), 0.33),
        ((high[0] + 12, floor + 34), (36, 28), 0.5),
    ):
        organ = canvas.ellipse(centre, radii)
        canvas.paint(organ - 4, canvas.tissue(0.8, 0.3), edge=3)
        canvas.paint(organ, canvas.tissue(brightness, 0.15), edge=3)
    forward, along = -0.8 * canvas.u - 0.6 * canvas.v, 0.6 * canvas.u - 0.8 * canvas.v
    depth = forward + along**2 / 420 - (0.86 - 0.3 * apical**2) * -low[0] - 8
    for start, brightness in ((0, 0.9), (4, 0.2), (14, 0.7), (17, 0.24), (28, 1.3), (42, 0.02)):
        canvas.paint(start - depth + 0.7 * canvas.noise(15), canvas.tissue(brightness, 0.2))


def _paint_heart(canvas: Canvas, textures: _Textures, cut: Ints, points: Floats, level: float) -> None:
    if not cut.any():
        return
    base = points[atlas().lv_rim, 2].mean()
    apical, outline = (level - base) / (points[atlas().lv, 2].min() - base), _signed(cut > 0)
    if apical < 0:
        canvas.paint(outline + 3, 0.55 * textures.fat, edge=6)
        _paint_atria(canvas, textures, cut)
        return
    canvas.paint(outline - textures.fat_depth - 8 * apical**4, textures.fat, edge=3)
    canvas.paint(outline, textures.muscle)
    for label, brightness, lining in ((RV, 0.92, 3.0), (LV, 1.0, 2.0)):
        if (cut == label).any():
            cavity = _signed(cut == label)
            canvas.paint(cavity - 1.2 * (label == RV) * (cut == 4), brightness * textures.blood)
            thicket = np.exp(np.minimum(cavity, 0) / lining) * apical * (0.4 + 0.5 * textures.trabeculae)
            canvas.paint(cavity, textures.muscle, np.clip(thicket, 0, 0.8))
    if 0.3 < apical < 0.7:
        centre, radius = _disc(canvas, cut == LV)
        for turn in _PAPILLARY_TURNS:
            size = 1.5 + 3 * np.sin(np.pi * (apical - 0.3) / 0.4)
            muscle = canvas.ellipse(heading(centre, radius - size - 2.5, turn), (size, size))
            canvas.paint(np.maximum(muscle + 0.5 * textures.trabeculae, cavity), textures.muscle, 0.9)


def _paint_atria(canvas: Canvas, textures: _Textures, cut: Ints) -> None:
    """Thin-walled pools, with the aorta between them."""
    (u, v), radius = _disc(canvas, cut == LV)
    pools = [  # offsets and radii, in radii of the LV
        ((0.3, 0.7), (1.25, 0.7)),  # left atrium
        ((-1.6, 0.7), (0.85, 0.8)),  # right atrium
        ((-1.0, -1.0), (0.85, 0.45)),  # RV outflow
        ((-0.35, -0.25), (0.55, 0.55)),  # aorta
    ]
    for offset, radii in radius * np.array(pools):
        pool = canvas.ellipse((u + offset[0], v + offset[1]), tuple(radii))
        canvas.paint(pool - 2, textures.muscle, 0.8)
        canvas.paint(pool, 0.9 * textures.blood)


def _disc(canvas: Canvas, mask: np.ndarray) -> tuple[Point, float]:
    """The centre and radius of a disc like the mask."""
    return (canvas.u[mask].mean(), canvas.v[mask].mean()), PIXEL * float(np.sqrt(mask.sum() / np.pi))


def _signed(mask: np.ndarray) -> Floats:
    """mm from the mask's smoothed edge."""
    return ndimage.gaussian_filter(np.where(mask, PIXEL / 2 - distance_to(~mask), distance_to(mask) - PIXEL / 2), 0.7)
