"""What an apical view shows beside the ventricles' walls, as surfaces that follow them.

Lengths are in mm. Angles run round the LV's axis from the lateral wall toward the inferior wall.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cache

import numpy as np

from twin.anatomy.motion.atlas import atlas, face_areas, wall_normals
from twin.anatomy.surfaces import rim_of
from twin.imaging.lv_layout import lv_axes, rings_of
from twin_models.template import Label
from twin_solvers.arrays import Floats, Ints, reject, unit


class Layer(IntEnum):
    """Solids in the order in which they are painted, then thin sheets."""

    FAT = 0
    PERICARDIUM = 1
    BLOOD = 2
    MUSCLE = 3
    INTERFACE = 4  # echoes only where it faces the beam
    LEAFLET = 5


@dataclass(frozen=True)
class Surface:
    layer: Layer
    points: Floats  # (vertex, 3)
    faces: Ints  # closed, for a solid
    strength: float = 1.0  # a solid's share of its layer's echo; a sheet's power against the myocardium's


class Structures:
    """One subject's papillary muscles, trabeculae, valves, atria, great vessels and pericardium."""

    def __init__(self, points: Floats, mesh: Floats, random: np.random.Generator) -> None:
        """From the template's (vertex, 3) points and the (2, vertex, 3) LV mesh, at end diastole."""
        parts, uniform = atlas(), random.uniform
        self._axes, self._base = lv_axes(mesh), rings_of(mesh)[0, -1].mean(axis=0)
        self._radius = _radius(rings_of(mesh)[0, -1])
        self._girth = _radius(rings_of(mesh)[0, 12])
        size = np.sqrt(self._radius / 26)
        self._outflow = self._toward(np.radians(random.normal(-135, 8)))
        self._aorta, self._lean = uniform(10, 13) * size, uniform(0.3, 0.7)
        self._atrium = uniform(20, 27) * size, uniform(36, 54) * size  # its radius and its height
        self._tenting, self._leaflets, self._gloss = uniform(3, 9), 10 ** uniform(0.5, 1.3), 10 ** uniform(0.1, 0.9)
        # Each papillary muscle has two heads: their angle, the levels of foot and tip, and radius.
        angles = np.repeat(random.normal((-35, 95), 10), 2) + uniform(0, 16, 4) * (-1, 1, -1, 1)
        self._heads = np.column_stack([angles, uniform(0.25, 0.4, 4), uniform(0.6, 0.75, 4), uniform(2.8, 5.2, 4)])
        height = np.clip(-(atlas().points[:, 2]) / 80, 0, 1)
        septal = np.clip(-unit(parts.points * (1, 1, 0))[:, 0], 0, 1)
        lining = np.zeros(len(points))
        lining[parts.lv] = (uniform(0.8, 4) * height**0.7 * (1 - 0.7 * septal))[parts.lv]
        lining[parts.rv] = (uniform(1, 4) * height * np.clip(abs(parts.from_horn) / 6, 0, 1))[parts.rv]
        self._lining = lining * np.exp(0.6 * _ripples(random, (5, 5, 12)))
        self._sponginess = uniform(0.35, 0.85)
        self._fat = uniform(0.2, 2.5) * np.exp(0.5 * _ripples(random, (18, 18, 18))) + uniform(0, 4) * (1 - height) ** 6
        self._sac = uniform(1.2, 2.6) * np.exp(0.35 * _ripples(random, (15, 15, 15)))

    def at(self, points: Floats, mesh: Floats, inflow: float, outflow: float) -> Iterator[Surface]:
        """With the mitral and the aortic valve open by shares from 0 to 1."""
        rings = rings_of(mesh)[0]
        squeeze = self._girth / _radius(rings[12])
        yield from self._walls(points, squeeze)
        yield from self._papillary_muscles(rings, squeeze)
        yield from self._left_atrium(rings[-1], inflow)
        yield from self._aortic_root(rings[-1], outflow)
        yield from self._right_heart(points[atlas().rv_rim], inflow)

    def _toward(self, angle: Floats | float) -> Floats:
        return np.stack([np.cos(angle), np.sin(angle)], axis=-1) @ self._axes[:2]

    def _circles(self, centres: Floats, radii: Floats, axis: Floats, count: int = 12) -> Floats:
        """(circle, count, 3) square to an axis."""
        first = unit(np.cross(self._axes[1], axis))
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)[:, None]
        return centres[:, None] + radii[:, None, None] * (
            np.cos(angles) * first + np.sin(angles) * unit(np.cross(axis, first))
        )

    def _walls(self, points: Floats, squeeze: float) -> Iterator[Surface]:
        parts = atlas()
        normals = wall_normals(face_areas(points[None], parts.triangles))[0]
        lined = points + normals * (squeeze * self._lining)[:, None]  # trabeculae crowd together in systole
        fat = points + normals * self._fat[:, None]
        yield Surface(Layer.MUSCLE, points, parts.triangles)
        for cavity in (Label.LV_ENDOCARDIUM, Label.RV_ENDOCARDIUM):
            rim = parts.lv_rim if cavity == Label.LV_ENDOCARDIUM else parts.rv_rim
            yield Surface(Layer.BLOOD, np.vstack([points, points[rim].mean(axis=0)]), _capped(cavity))
            yield Surface(Layer.MUSCLE, np.vstack([points, lined]), _shell(cavity), self._sponginess)
            yield Surface(Layer.INTERFACE, (points + lined) / 2, parts.faces(cavity), self._gloss)
        yield Surface(Layer.FAT, np.vstack([points, fat]), _shell(Label.EPICARDIUM))
        fat[parts.rim] += 14 * self._axes[2] - 3 * normals[parts.rim]  # the sac runs on over the atria
        sac = np.vstack([fat, fat + normals * self._sac[:, None]])
        yield Surface(Layer.PERICARDIUM, sac, _shell(Label.EPICARDIUM))
        yield Surface(Layer.INTERFACE, fat, parts.faces(Label.EPICARDIUM), 2 * self._gloss)

    def _papillary_muscles(self, rings: Floats, squeeze: float) -> Iterator[Surface]:
        for angle, foot, tip, radius in self._heads:
            levels = np.rint(np.linspace(foot, tip, 6) * len(rings)).astype(int)
            wall = rings[levels, round(angle / 360 * len(rings))]
            radii = radius * np.sqrt(squeeze) * np.array([0.5, 0.95, 1, 0.95, 0.75, 0.3])
            inward = unit(rings[levels].mean(axis=1) - wall)
            centres = wall + inward * radius * np.linspace(0.3, 1.9, 6)[:, None]
            yield _solid(Layer.MUSCLE, self._circles(centres, radii, centres[-1] - centres[0], 8))

    def _left_atrium(self, rim: Floats, opening: float) -> Iterator[Surface]:
        up, middle, (radius, height) = self._axes[2], rim.mean(axis=0), self._atrium
        # The aorta takes one side of the base, which leaves the annulus the shape of a D.
        spokes = 0.92 * (rim - middle)
        forward = spokes @ self._outflow
        annulus = middle + spokes - np.outer(np.maximum(forward - (_radius(rim) - 1.7 * self._aorta), 0), self._outflow)
        centre = annulus.mean(axis=0)
        roof = (
            self._base + height * up - 11 * self._outflow + 3 * self._axes[1]
        )  # it stays, so the atrium fills as the base descends
        rise = np.array([0.12, 0.3, 0.5, 0.7, 0.88, 1])
        swell = radius * np.sqrt((roof - centre) @ up / height) * np.sqrt(1 - ((rise - 0.42) / 0.61) ** 2)
        body = self._circles(centre + np.outer(rise, roof - centre), swell, up, len(rim))
        body[0] = (body[0] + annulus + 5 * up) / 2
        yield _solid(Layer.BLOOD, np.array([annulus - 3 * up, annulus, *body]))
        yield _sheet(Layer.INTERFACE, body, 2 * self._gloss)
        outside = self._circles(body.mean(axis=1), swell + 3, up, len(rim))
        yield _solid(Layer.MUSCLE, np.array([*body[1:], *outside[:0:-1], body[1]]), 0.8)
        # The leaflets meet on a line near the back, so the anterior one is the longer.
        line = annulus - np.outer((annulus - centre) @ self._outflow + 4, self._outflow)
        closed = centre + 0.75 * (line - centre) - 1.5 * self._outflow - self._tenting * up
        reach = np.linalg.norm(closed - annulus, axis=1, keepdims=True)
        edge = closed + opening * (annulus + 0.25 * (closed - annulus) - reach * up - closed)
        belly = (annulus + edge) / 2 + 1.5 * (1 - opening) * up
        yield _sheet(Layer.LEAFLET, np.array([annulus, belly, edge]), self._leaflets)

    def _aortic_root(self, rim: Floats, opening: float) -> Iterator[Surface]:
        axis = unit(self._axes[2] + self._lean * self._outflow)
        inlet = rim.mean(axis=0) + (_radius(rim) - 0.75 * self._aorta) * self._outflow
        centres = inlet + np.outer([-6, 2, 8, 15, 23, 32, 50, 75], axis)
        radii = self._aorta * np.array([0.8, 1, 1, 1.25, 1.3, 1.08, 1.1, 1.1])
        lumen = self._circles(centres, radii, axis)
        yield _solid(Layer.BLOOD, lumen)
        outside = self._circles(centres, radii + 2.5, axis)
        yield _solid(Layer.MUSCLE, np.array([*lumen[1:], *outside[:0:-1], lumen[1]]))
        edge = centres[2] + 0.85 * opening * (lumen[2] - centres[2]) + (3 + 9 * opening) * axis
        yield _sheet(Layer.LEAFLET, np.array([lumen[2], edge]), 0.6 * self._leaflets)

    def _right_heart(self, rim: Floats, opening: float) -> Iterator[Surface]:
        lateral, inferior, up = self._axes
        along = rim @ inferior
        inlet, outlet = rim[along > np.quantile(along, 0.35)].mean(axis=0), rim[along < np.quantile(along, 0.3)]
        height = 0.85 * self._atrium[1] + (self._base - inlet) @ up
        middle = self._base - (1.75 * self._atrium[0] - 1) * lateral + 14 * inferior  # beside the left atrium
        centres = inlet + np.outer([-0.1, 0.05, 0.3, 0.6, 0.85, 1], height * up)
        centres += np.outer([0, 0.3, 1, 1, 1, 1], reject(middle - inlet, up))
        atrium = self._circles(centres, self._atrium[0] * np.array([0.7, 0.78, 0.9, 0.88, 0.68, 0.25]), up)
        yield _solid(Layer.BLOOD, atrium)
        edge = centres[0] + 0.7 * opening * (atrium[0] - centres[0]) - (3 + 10 * opening) * up
        yield _sheet(Layer.LEAFLET, np.array([atrium[0], edge]), 0.5 * self._leaflets)
        axis = unit(up + 0.45 * lateral - 0.45 * inferior)
        centres = outlet.mean(axis=0) + np.outer([-5, 8, 25, 55], axis)
        yield _solid(Layer.BLOOD, self._circles(centres, self._aorta * np.array([0.6, 0.9, 1, 1]), axis))


def _radius(ring: Floats) -> float:
    return float(np.linalg.norm(ring - ring.mean(axis=0), axis=1).mean())


def _ripples(random: np.random.Generator, lengths: tuple[float, float, float]) -> Floats:
    """(vertex,) of about unit variance, and smooth over these lengths along the template's axes."""
    phases = atlas().points @ (random.normal(0, 1.5, (12, 3)) / lengths).T + random.uniform(0, 2 * np.pi, 12)
    return np.clip(np.cos(phases).sum(axis=1) / np.sqrt(6), -2, 2)


@cache
def _tube(rings: int, columns: int) -> Ints:
    here = np.arange((rings - 1) * columns).reshape(-1, columns)
    onward = np.roll(here, -1, axis=1)
    return np.stack([here, onward, onward + columns, here, onward + columns, here + columns], axis=-1).reshape(-1, 3)


def _sheet(layer: Layer, rings: Floats, strength: float = 1.0) -> Surface:
    return Surface(layer, rings.reshape(-1, 3), _tube(*rings.shape[:2]), strength)


def _solid(layer: Layer, rings: Floats, strength: float = 1.0) -> Surface:
    """Closed by a ring of no width at each end."""
    ends = np.broadcast_to(rings[[0, -1]].mean(axis=1, keepdims=True), (2, *rings.shape[1:]))
    return _sheet(layer, np.array([ends[0], *rings, ends[1]]), strength)


@cache
def _capped(label: Label) -> Ints:
    """A cavity's faces, closed by a fan from one more vertex."""
    faces = atlas().faces(label)
    rim = rim_of(faces)[:, ::-1]
    return np.vstack([faces, np.column_stack([rim, np.full(len(rim), len(atlas().points))])])


@cache
def _shell(label: Label) -> Ints:
    """The solid between some faces and the same faces on a second copy of the template's vertices."""
    parts = atlas()
    faces, count = parts.faces(label), len(parts.points)
    start, end = rim_of(faces).T
    sides = np.column_stack([end, start, start + count, end, start + count, end + count]).reshape(-1, 3)
    return np.vstack([faces, faces[:, ::-1] + count, sides])
