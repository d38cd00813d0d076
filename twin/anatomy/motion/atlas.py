"""The parts of the template that the fit and the measures refer to."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from twin.anatomy.surfaces import rim_of
from twin_models import template
from twin_models.template import Label
from twin_solvers.arrays import Floats, Ints, unit

UP = np.array([0.0, 0, 1])  # toward the base
_HORN_ROWS = 2  # on each side of the horn's tip


@dataclass(frozen=True)
class Atlas:
    points: Floats  # (vertex, 3) mm, in the template's frame
    triangles: Ints
    labels: Ints
    from_horn: Floats  # (vertex,) see `template.rows_from_horn`
    # Vertex numbers. The RV's horn is in neither its free wall nor its septum.
    lv: Ints
    rv: Ints
    free_wall: Ints
    septum: Ints
    lv_epicardium: Ints
    rv_epicardium: Ints
    lv_rim: Ints
    rv_rim: Ints
    rim: Ints  # of every wall
    across: Ints  # (vertex,) from an endocardium, the vertex on the other side of its wall

    @property
    def epicardium(self) -> Ints:
        return np.concatenate([self.lv_epicardium, self.rv_epicardium])

    def faces(self, *labels: Label) -> Ints:
        return self.triangles[np.isin(self.labels, labels)]

    def wall_behind(self, inner: Ints) -> Ints:
        """(face, 3) a closed surface, wound outward, round the muscle behind some faces of the LV's endocardium."""
        (start, end), across = rim_of(inner).T, self.across
        sides = np.column_stack([end, start, across[start], end, across[start], across[end]]).reshape(-1, 3)
        return np.vstack([inner, across[inner[:, ::-1]], sides])

    @cached_property
    def lv_wall(self) -> Ints:
        """With the septum."""
        return self.wall_behind(self.faces(Label.LV_ENDOCARDIUM))


@cache
def atlas() -> Atlas:
    heart, from_horn = template.build(template.Shape()), template.rows_from_horn()
    points, triangles, labels = heart.points, heart.triangles, heart.labels
    epicardium, lv, rv, base = (np.unique(triangles[labels == label]) for label in Label)

    def closest(vertices: Ints, among: Ints) -> Ints:
        return among[KDTree(points[among]).query(points[vertices] + 1e-4)[1]]  # the nudge settles ties

    over_rv = np.isin(closest(epicardium, np.concatenate([lv, rv])), rv)
    free_wall, septum = np.flatnonzero(from_horn >= _HORN_ROWS), np.flatnonzero(from_horn <= -_HORN_ROWS)
    outer, lv_rim = np.concatenate([epicardium, septum]), np.intersect1d(lv, base)
    across = np.arange(len(points))
    across[lv], across[lv_rim] = closest(lv, outer), closest(lv_rim, np.intersect1d(outer, base))
    across[rv] = closest(rv, epicardium)
    return Atlas(
        points,
        triangles,
        labels,
        from_horn,
        lv=lv,
        rv=rv,
        free_wall=free_wall,
        septum=septum,
        lv_epicardium=epicardium[~over_rv],
        rv_epicardium=epicardium[over_rv],
        lv_rim=lv_rim,
        rv_rim=np.intersect1d(rv, base),
        rim=np.intersect1d(np.concatenate([epicardium, lv, rv]), base),
        across=across,
    )


def face_areas(points: Floats, triangles: Ints) -> Floats:
    """(frame, face, 3) normals whose lengths are the areas, from (frame, vertex, 3) points."""
    a, b, c = (points.take(corner, axis=1) for corner in triangles.T)
    return np.cross(b - a, c - a) / 2


def around_vertices(values: Floats, triangles: Ints) -> Floats:
    """(frame, vertex, k) sums of (frame, face, k) values over the triangles at each vertex."""
    starts = np.arange(0, triangles.size + 1, 3)
    incidence = sparse.csc_array((np.ones(triangles.size, values.dtype), triangles.ravel(), starts))
    sums = incidence @ values.swapaxes(0, 1).reshape(len(triangles), -1)
    return sums.reshape(len(sums), len(values), -1).swapaxes(0, 1)


def wall_normals(areas: Floats) -> Floats:
    """(frame, vertex, 3) out of the muscle, from `face_areas`. At the rim they are the wall's, not the cut face's."""
    walls = atlas().labels != Label.BASE
    return unit(around_vertices(areas * walls[:, None], atlas().triangles))
