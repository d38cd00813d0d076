"""How the template moves when its LV endocardium does: the muscle behind keeps its volume, and so thickens."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from twin.anatomy.motion.atlas import atlas
from twin.training.synthetic.wall import wall
from twin_solvers.arrays import Floats, unit

_THINNEST = 3.2  # mm


@dataclass(frozen=True)
class Rays:
    """Every vertex lies on a ray from the long axis. Rays are level in the body of the LV, and fan out at its apex."""

    feet: Floats  # (vertex, 3) mm
    directions: Floats  # (vertex, 3)
    lengths: Floats  # (vertex,) mm
    from_wall: sparse.csr_array  # (vertex, LV vertex) carries a field from the endocardium along the rays

    @classmethod
    def through(cls, points: Floats) -> "Rays":
        lv = atlas().lv
        radius = np.hypot(*points[lv, :2].T).max()
        feet = np.zeros_like(points)
        feet[:, 2] = np.maximum(points[:, 2], points[lv, 2].min() + radius)
        directions = unit(points - feet)
        on_capsule = feet + radius * directions
        weights = _interpolation(on_capsule[lv], on_capsule).tolil()
        weights[lv] = sparse.eye_array(len(lv))
        return cls(feet, directions, np.linalg.norm(points - feet, axis=1), weights.tocsr())

    def at(self, lengths: Floats) -> Floats:
        return self.feet + lengths[..., None] * self.directions


def remodelled(points: Floats, thickness: Floats, bulge: Floats) -> Floats:
    """(vertex, 3) with the LV's wall times a (LV vertex,) factor as thick, and moved outward by (LV vertex,) mm."""
    parts, rays = atlas(), Rays.through(points)
    before = wall().blurred(KDTree(points[parts.across[parts.lv]]).query(points[parts.lv])[0], 3)
    lost = before - np.maximum(before * thickness, np.minimum(before, _THINNEST))
    lengths = rays.lengths + rays.from_wall @ (bulge - lost / 2)
    lengths[parts.lv] += np.maximum(lost, -0.35 * lengths[parts.lv])
    return rays.at(lengths)


@dataclass(frozen=True)
class Muscle:
    rays: Rays
    below: Floats  # (LV vertex, LV vertex) averages a field along the meridian from the apex
    rv_width: Floats  # (vertex, 3) mm from the RV's free wall to the septum; 0 in the LV

    @classmethod
    def of(cls, points: Floats) -> "Muscle":
        parts, at = atlas(), wall()
        below = np.exp(4 * np.cos(at.turn[:, None] - at.turn), dtype=np.float32) * (at.height <= at.height[:, None] + 2)
        free_wall, septum = np.flatnonzero(parts.from_horn > 0), np.flatnonzero(parts.from_horn <= 0)
        width = np.zeros_like(points)
        width[free_wall] = _interpolation(points[septum], points[free_wall]) @ points[septum] - points[free_wall]
        lining = np.concatenate([parts.lv, parts.rv])
        others = np.setdiff1d(np.arange(len(points)), lining)
        width[others] = _interpolation(points[lining], points[others]) @ width[lining]
        return cls(Rays.through(points), below / below.sum(axis=1, keepdims=True), width)

    def contracted(self, narrowing: Floats, shortening: Floats, rv_emptying: Floats) -> Floats:
        """(frame, vertex, 3) mm.

        Args:
            narrowing, shortening: (frame, LV vertex) shares that the endocardium loses of its radius and its length.
            rv_emptying: (frame,) the share that the RV loses of its width.
        """
        rays, lv = self.rays, atlas().lv
        ratio, stretch, summed = (
            1 - (rays.from_wall @ share.T).T for share in (narrowing, shortening, shortening @ self.below.T)
        )
        apical = rays.directions[:, 2] ** 2
        power, cavity = 2 + apical, rays.from_wall @ rays.lengths[lv]
        behind = (rays.lengths**power - cavity**power) / stretch ** (1 - apical)
        narrowed = cavity * ratio ** (1 - apical) * stretch**apical
        points = rays.at(np.maximum(narrowed**power + behind, 1) ** (1 / power))
        points[..., 2] += (summed - 1) * (rays.feet[:, 2] - rays.feet[:, 2].min())
        return points + rv_emptying[:, None, None] * self.rv_width


def _interpolation(sources: Floats, targets: Floats) -> sparse.csr_array:
    """(target, source) smooth weights on the nearest sources."""
    distances, nearest = KDTree(sources).query(targets, 8)
    weights = (distances[:, -1:] - distances + 1e-6) ** 2
    weights /= weights.sum(axis=1, keepdims=True)
    rows = np.arange(0, weights.size + 1, 8)
    return sparse.csr_array((weights.ravel(), nearest.ravel(), rows), (len(targets), len(sources)))
