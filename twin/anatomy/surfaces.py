"""The boundary of the muscle, with one label for each triangle."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np

from twin_solvers import shell
from twin_solvers.arrays import Floats, Ints
from twin_solvers.mesh import area_vectors, cell_means, matching_rows


class Surface(IntEnum):
    NONE = 0
    EPICARDIUM = 1
    LV_ENDOCARDIUM = 2
    RV_ENDOCARDIUM = 3
    BASE = 4


ENDOCARDIA = (Surface.LV_ENDOCARDIUM, Surface.RV_ENDOCARDIUM)


@dataclass(frozen=True)
class Boundary:
    points: Floats  # (node, 3) mm, of the whole volume
    triangles: Ints  # (face, 3), wound outward
    cells: Ints  # (face,) the tetrahedron behind each
    labels: Ints  # (face,) Surface; NONE on the walls of a void

    @cached_property
    def area_vectors(self) -> Floats:
        return area_vectors(self.points, self.triangles)

    @cached_property
    def areas(self) -> Floats:
        return np.linalg.norm(self.area_vectors, axis=1)

    @cached_property
    def centres(self) -> Floats:
        return cell_means(self.triangles, self.points)

    @property
    def has_rv(self) -> bool:
        return bool((self.labels == Surface.RV_ENDOCARDIUM).any())

    def nodes(self, *surfaces: Surface) -> Ints:
        """The nodes on any of the surfaces, their rims included."""
        return np.unique(self.triangles[np.isin(self.labels, surfaces)])

    def centroid(self, surface: Surface) -> Floats:
        return np.average(self.centres, axis=0, weights=self.areas * (self.labels == surface))

    def opening_centre(self, surface: Surface) -> Floats:
        """The middle of a cavity's rim, weighted by length."""
        ends = self.points[rim_of(self.triangles[self.labels == surface])]
        return np.average(ends.mean(axis=1), axis=0, weights=np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1))

    def node_labels(self) -> Ints:
        """(node,) Surface. A rim counts as base."""
        labels = np.zeros(len(self.points), np.int8)
        for surface in Surface:
            labels[self.nodes(surface)] = surface
        return labels


def rim_of(triangles: Ints) -> Ints:
    """(edge, 2) the edges at which a surface ends."""
    edges = shell.sides(triangles)
    return edges[matching_rows(edges) < 0]
