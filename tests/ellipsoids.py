"""Two ventricles made of ellipsoids and cut flat at the base, whose surfaces and coordinates are known exactly.

In the heart's own frame, in mm: x runs from the RV to the LV, y from the anterior wall to the inferior wall, and z from
the apex to the base, which is the plane z = 0.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from twin.anatomy.frame import posed
from twin.io.mesh_file import MeshFile
from twin.scenario.schema import Axis
from twin_solvers.lattice import cut, stuff

Array = NDArray[np.floating]
Triple = tuple[float, float, float]


@dataclass(frozen=True)
class SimpleHeart:
    lv_centre: Triple = (0.0, 0.0, -16.0)
    lv_cavity: Triple = (25.0, 24.0, 58.0)  # semi-axes
    lv_wall: Triple = (9.0, 9.0, 7.0)
    rv_centre: Triple = (-18.0, -2.0, -8.0)
    rv_cavity: Triple | None = (44.0, 35.0, 58.0)  # before the LV is taken out of it; None for an LV alone
    rv_wall: float = 4.0

    def level_set(self, points: Array) -> Array:
        """Roughly the distance from each of the (point, 3) positions to the uncut surface; negative in the muscle."""
        lv_inside = _ellipsoid(points, self.lv_centre, np.array(self.lv_cavity))
        lv_outside = _ellipsoid(points, self.lv_centre, np.add(self.lv_cavity, self.lv_wall))
        outside, cavities = lv_outside, lv_inside
        if self.rv_cavity is not None:
            rv_inside = np.maximum(_ellipsoid(points, self.rv_centre, np.array(self.rv_cavity)), -lv_outside)
            outside = np.minimum(outside, _ellipsoid(points, self.rv_centre, np.add(self.rv_cavity, self.rv_wall)))
            cavities = np.minimum(cavities, rv_inside)
        return np.maximum(outside, -cavities)

    @staticmethod
    def above_base(points: Array) -> Array:
        return points[:, 2]

    def bounds(self) -> tuple[Array, Array]:
        """Opposite corners of a box that holds the muscle."""
        centres = np.array([self.lv_centre, self.rv_centre])
        radii = np.array([np.add(self.lv_cavity, self.lv_wall), np.add(self.rv_cavity or 0, np.full(3, self.rv_wall))])
        return (centres - radii).min(axis=0), (centres + radii).max(axis=0) * (1, 1, 0)


def _ellipsoid(points: Array, centre: Triple, radii: Array) -> Array:
    scaled = (points - centre) / radii
    size = np.linalg.norm(scaled, axis=1) + 1e-12
    return size * (size - 1) / (np.linalg.norm(scaled / radii, axis=1) + 1e-12)


AXES = posed(Axis()).axes


def meshed(resolution, shape):
    """Tetrahedra of the shape, posed at the typical axis."""
    points, tets = cut(*stuff(shape.level_set, *shape.bounds(), resolution), shape.above_base)
    return MeshFile(points @ AXES, tets)
