"""The template's mesh. Its layout is chosen once, on a heart of ordinary size; a shape only moves the vertices."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from itertools import pairwise

import numpy as np

from twin_models.template.rows import Array, Ints, arc_lengths, even_rows, resample, stitch, unit
from twin_models.template.shape import Shape
from twin_models.template.walls import HORN_RADIUS, Heart, LeftVentricle, angle_of

_EDGE = 3.6  # mm between the vertices of a row, on the heart that sets the layout
_EPICARDIAL_ROWS, _LV_ROWS, _FREE_WALL_ROWS, _SEPTAL_ROWS = 35, 30, 20, 16
_HORN_TIP = _FREE_WALL_ROWS + 2  # the row of the RV that runs along the tip of its horn


class Label(IntEnum):
    EPICARDIUM = 1
    LV_ENDOCARDIUM = 2
    RV_ENDOCARDIUM = 3
    BASE = 4


@dataclass(frozen=True)
class Template:
    points: Array  # (vertex, 3) mm
    triangles: Ints  # (face, 3), wound outward from the muscle; shared by all shapes, so read-only
    labels: Ints  # (face,) Label; likewise


@dataclass(frozen=True)
class Volumes:
    lv: float  # ml
    rv: float
    muscle: float


def build(shape: Shape) -> Template:
    lv = LeftVentricle(shape)
    layout = _layout()
    low, high = lv.rv_depths
    depth, last = min(31.0, high), None
    for _ in range(20):  # secant steps; the volume is nearly quadratic in the depth
        points = _place(Heart(lv, depth), layout.segments)[0][layout.kept]
        volume = measure(points).rv
        if abs(volume / shape.rv_volume - 1) < 1e-3:
            _refuse_folded_base(shape, points[layout.triangles[layout.labels == Label.BASE]])
            return Template(points, layout.triangles, layout.labels)
        if depth == (low if volume > shape.rv_volume else high):
            break
        size = np.sqrt(volume)
        slope = (size - last[1]) / (depth - last[0]) if last else size / (1.5 * depth)
        last = depth, size
        depth = float(np.clip(depth + (np.sqrt(shape.rv_volume) - size) / slope, low, high))
    raise ValueError(
        f"rv_volume is {shape.rv_volume:g} ml; the nearest that fits on an LV of {shape.lv_volume:g} ml "
        f"with these walls is {volume:.0f} ml"
    )


def _refuse_folded_base(shape: Shape, corners: Array) -> None:
    if np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])[:, 2].min() <= 0:
        raise ValueError(
            f"rv_wall is {shape.rv_wall:g} mm, too thin to join an RV of {shape.rv_volume:g} ml to an LV of "
            f"{shape.lv_volume:g} ml with these walls; thicken it"
        )


def measure(points: Array) -> Volumes:
    """The volumes inside any (vertex, 3) positions of the template's vertices, however posed or deformed.

    Each cavity is closed by a fan from the middle of its rim.
    """
    layout = _layout()
    if np.shape(points) != (len(layout.kept), 3):
        raise ValueError(f"points has shape {np.shape(points)}; the template's is ({len(layout.kept)}, 3)")

    def enclosed(faces: Ints, origin: Array) -> float:
        a, b, c = (points - origin)[faces.T]
        return float(np.vdot(a, np.cross(b, c))) / 6000

    lv, rv = (
        -enclosed(layout.triangles[layout.labels == label], points[rim].mean(axis=0))
        for label, rim in layout.rims.items()
    )
    return Volumes(lv, rv, enclosed(layout.triangles, points[0]))


def rows_from_horn() -> Array:
    """(vertex,) rows from the tip of the RV's horn: above 0 on its free wall, below on the septum, NaN elsewhere."""
    return _layout().rows_from_horn.copy()


@dataclass(frozen=True)
class _Layout:
    segments: dict[str, list[int]]  # in each row of each patch
    kept: Ints  # (vertex,) among the patches' points, which repeat along their seams
    triangles: Ints
    labels: Ints
    rims: dict[Label, Ints]  # the vertices round each cavity's opening
    rows_from_horn: Array


def _place(heart: Heart, segments: dict[str, list[int]] | None) -> tuple[Array, dict[str, list[Array]]]:
    """Every patch's rows, and all their points in order. Without `segments`, rows are divided by their length."""

    def divided(name: str, curves: Array, guides: Array | None = None) -> list[Array]:
        guides = curves if guides is None else guides
        counts = segments[name] if segments else np.ceil(arc_lengths(guides)[:, -1] / _EDGE - 0.1).astype(int)
        return [resample(*row) for row in zip(curves, counts, guides, strict=True)]

    free_wall, horn, septum = heart.rv_endocardium()
    rv = np.vstack([even_rows(free_wall, _FREE_WALL_ROWS), horn[1:-1], even_rows(septum, _SEPTAL_ROWS)])
    guides = rv.copy()
    guides[_HORN_TIP - 2 : _HORN_TIP + 3] = horn[2]  # rows this close together must not slide past each other
    patches = {"rv": divided("rv", rv, guides)}

    # The other surfaces are split at the horns, so that a vertex keeps to its own wall in every shape.
    tips = horn[2, [0, -1]]
    ahead = tips + (heart.lv.shape.rv_wall + HORN_RADIUS) * unit(2 * tips - horn[1, [0, -1]] - horn[3, [0, -1]])
    level = np.linspace(0, 1, 61)[:, None]
    for name, wall, (inferior, anterior), rows in (
        ("epi", heart.epicardium, angle_of(ahead) + np.array([0.04, -0.04]), _EPICARDIAL_ROWS),
        ("lv", heart.lv.point, angle_of(ahead), _LV_ROWS),
    ):
        for side, start, end in (("septal", anterior, inferior), ("lateral", inferior, anterior + 2 * np.pi)):
            grid = even_rows(wall(level, np.linspace(start, end, 71)), rows)
            patches[f"{name} {side}"] = divided(f"{name} {side}", grid)

    # The base is three walls that meet at two junctions. A row along the middle of each halves its long triangles.
    sides = _basal_walls(patches)
    # Close to the horn, a junction is in sight of its whole tip however thick the LV is.
    inner, outer = sides["septum"][1][[0, -1]] - tips[::-1], sides["rv wall"][0][[0, -1]] - tips[::-1]
    junctions = tips[::-1] + 0.45 * outer + HORN_RADIUS * unit(inner)
    for name, (left, right) in sides.items():
        middle = (resample(left, 60) + resample(right, 60)) / 2
        ends = junctions[::-1] if name == "lv wall" else junctions
        fade = np.maximum(1 - np.linspace(0, 10, 61), 0)[:, None]
        middle += fade * (ends[0] - middle[0]) + fade[::-1] * (ends[1] - middle[-1])
        patches[name] = divided(name, middle[None])
    return np.vstack([row for rows in patches.values() for row in rows]), patches


def _basal_walls(patches: dict[str, list[np.ndarray]]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The outer and inner edge of each wall's cut face, by increasing angle; of points or of vertex numbers."""
    inferior, anterior = (np.array([row[end] for row in patches["rv"]]) for end in (0, -1))
    free_wall = np.concatenate([anterior[_HORN_TIP:0:-1], inferior[: _HORN_TIP + 1]])
    septum = np.concatenate([anterior[_HORN_TIP:-1], inferior[: _HORN_TIP - 1 : -1]])
    return {
        "rv wall": (patches["epi septal"][-1], free_wall),
        "septum": (septum, patches["lv septal"][-1]),
        "lv wall": (patches["epi lateral"][-1], patches["lv lateral"][-1]),
    }


@cache
def _layout() -> _Layout:
    ordinary = Shape(135, 135, 8.5, 9, 4, 4.5, 0.6)  # spelled out, so that new defaults do not renumber the vertices
    placed, patches = _place(Heart(LeftVentricle(ordinary), rv_depth=31.0), None)
    # Points that coincide, on the seams between patches, become one vertex.
    first = np.arange(len(placed))
    stops = np.cumsum([len(row) for rows in patches.values() for row in rows])
    seams = np.union1d(stops - 1, stops % len(placed))
    first[seams] = seams[(np.linalg.norm(placed[seams, None] - placed[seams], axis=-1) < 1e-6).argmax(axis=1)]
    kept, numbers = np.unique(first, return_inverse=True)
    chains = iter(np.split(numbers, stops[:-1]))
    vertices = {name: [next(chains) for _ in rows] for name, rows in patches.items()}

    strips = [(Label.RV_ENDOCARDIUM, a, b) for a, b in pairwise(vertices["rv"])]
    for side in ("septal", "lateral"):
        strips += [(Label.EPICARDIUM, b, a) for a, b in pairwise(vertices[f"epi {side}"])]
        strips += [(Label.LV_ENDOCARDIUM, a, b) for a, b in pairwise(vertices[f"lv {side}"])]
    for name, (outer, inner) in _basal_walls(vertices).items():
        strips += [(Label.BASE, vertices[name][0], outer), (Label.BASE, inner, vertices[name][0])]
    faces = [stitch(placed[kept], a, b) for _, a, b in strips]
    triangles = np.vstack(faces)
    labels = np.repeat([label for label, _, _ in strips], [len(strip) for strip in faces]).astype(np.int8)
    triangles.flags.writeable = labels.flags.writeable = False
    rims = {
        label: np.intersect1d(triangles[labels == label], triangles[labels == Label.BASE])
        for label in (Label.LV_ENDOCARDIUM, Label.RV_ENDOCARDIUM)
    }
    segments = {name: [len(row) - 1 for row in rows] for name, rows in patches.items()}
    from_horn = np.full(len(kept), np.nan)
    for number, row in enumerate(vertices["rv"]):
        from_horn[row] = _HORN_TIP - number
    return _Layout(segments, kept, triangles, labels, rims, from_horn)
