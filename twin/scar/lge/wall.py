"""The twin's LV wall between end diastole and end systole: what an LGE is registered to and projected on."""

from dataclasses import dataclass, replace

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.motion import MovingHeart
from twin.anatomy.motion.atlas import around_vertices, face_areas
from twin.anatomy.surfaces import Surface, rim_of
from twin_solvers.arrays import Floats, Ints, Mask, dot, reject, unit
from twin_solvers.distance import windings
from twin_solvers.mesh import area_vectors, cell_means, node_shares
from twin_solvers.proximity import MovingSurface

# A usual systole, for a heart that was seen in one phase: the shares that its cavity's radius and its length lose.
_NARROWING, _SHORTENING = 0.3, 0.13
_SWELLING = 1.14  # of a wall as it is drawn, since the trabeculae close up
_SMOOTHINGS = 2  # of the normals, over neighbouring vertices


@dataclass(frozen=True)
class Sheet:
    points: Floats  # (2, vertex, 3) mm at end diastole and end systole
    faces: Ints

    def at(self, phase: float) -> Floats:
        """0 is end diastole and 1 end systole."""
        return self.points[0] + phase * (self.points[1] - self.points[0])

    def encloses(self, probes: Floats) -> Mask:
        """At end diastole, with the opening closed by a fan."""
        points, rim = self.points[0], rim_of(self.faces)
        fan = np.column_stack([rim[:, ::-1], np.full(len(rim), len(points))])
        return windings(np.vstack([points, points[rim[:, 0]].mean(axis=0)]), np.vstack([self.faces, fan]), probes) != 0


@dataclass(frozen=True)
class Wall:
    inner: Sheet  # the LV's endocardium
    outer: Sheet  # the same vertices, moved through the wall along their normals
    right: Sheet | None  # the endocardium of the RV's free wall, if the heart's own is known
    centre: Floats  # (3,) of the cavity
    apical: Floats  # unit directions
    septal: Floats

    @property
    def areas(self) -> Floats:
        """(vertex,) mm² of endocardium."""
        points, faces = self.inner.points[0], self.inner.faces
        return node_shares(faces, np.linalg.norm(area_vectors(points, faces), axis=1), len(points))

    @property
    def thickness(self) -> Floats:
        """(vertex,) mm at end diastole."""
        return np.linalg.norm(self.outer.points[0] - self.inner.points[0], axis=1)


def wall_of(heart: Heart | MovingHeart) -> Wall:
    """On the template's `atlas().lv` if the heart was scanned, else on the nodes of its endocardium."""
    if isinstance(heart, MovingHeart):
        frames = list(dict.fromkeys([heart.end_diastole, heart.end_systole]))
        return _wall(heart.points[frames], heart.triangles, heart.labels, heart.has_rv)
    if heart.motion:
        return wall_of(heart.motion.surface)
    boundary = heart.boundary
    return _wall(boundary.points[None], boundary.triangles, boundary.labels, boundary.has_rv, heart.frame.septal)


def _wall(points: Floats, triangles: Ints, labels: Ints, has_rv: bool, septal: Floats | None = None) -> Wall:
    """From one or two frames of the muscle's surface."""
    points = np.asarray(points, float)
    inner = _part(points, triangles[labels == Surface.LV_ENDOCARDIUM])
    vectors, smooth = face_areas(inner.points, inner.faces), inner.faces
    for _ in range(_SMOOTHINGS):
        vectors = unit(around_vertices(vectors, smooth))[:, smooth].mean(axis=2)
    beyond = MovingSurface(points[0], triangles[np.isin(labels, (Surface.EPICARDIUM, Surface.RV_ENDOCARDIUM))])
    thickness = np.array([beyond.distances(*pair) for pair in zip(points, inner.points, strict=True)])
    outer = replace(inner, points=inner.points - thickness[..., None] * unit(around_vertices(vectors, smooth)))
    centre = _centroid(inner.points[0], inner.faces)
    apical = unit(centre - inner.points[0, rim_of(inner.faces)[:, 0]].mean(axis=0))
    rv, right = triangles[labels == Surface.RV_ENDOCARDIUM], None
    septal = unit(reject(_centroid(points[0], rv) - centre, apical)) if septal is None else septal
    if has_rv:
        outward = unit(reject(cell_means(rv, points[0]) - centre, apical))
        right = _part(points, rv[dot(unit(area_vectors(points[0], rv)), outward) < 0.3])
    wall = Wall(inner, outer, right, centre, apical, septal)
    return wall if len(points) > 1 else _contracting(wall)


def _part(points: Floats, triangles: Ints) -> Sheet:
    vertices, faces = np.unique(triangles, return_inverse=True)
    return Sheet(points[:, vertices], faces.reshape(-1, 3))


def _centroid(points: Floats, faces: Ints) -> Floats:
    return np.average(cell_means(faces, points), axis=0, weights=np.linalg.norm(area_vectors(points, faces), axis=1))


def _contracting(wall: Wall) -> Wall:
    """The base descends toward the apex and the cavity narrows, and the wall thickens to match."""
    inner, outer = wall.inner.points[0], wall.outer.points[0]
    tip = ((outer - wall.centre) @ wall.apical).max()

    def radii(points: Floats) -> Floats:
        return np.linalg.norm(reject(points - wall.centre, wall.apical), axis=1)

    def moved(sheet: Sheet, narrowing: Floats | float) -> Sheet:
        offsets = sheet.points[0] - wall.centre
        descent = _SHORTENING * (tip - offsets @ wall.apical)[:, None] * wall.apical
        end = sheet.points[0] + descent - np.reshape(narrowing, (-1, 1)) * reject(offsets, wall.apical)
        return replace(sheet, points=np.array([sheet.points[0], end]))

    cavity = np.minimum(radii(inner) / np.maximum(radii(outer), 1e-6), 1) ** 2
    outside = 1 - np.sqrt(cavity * (1 - _NARROWING) ** 2 + _SWELLING * (1 - cavity) / (1 - _SHORTENING))
    right = moved(wall.right, _NARROWING / 2) if wall.right else None
    return replace(wall, inner=moved(wall.inner, _NARROWING), outer=moved(wall.outer, outside), right=right)
