"""A twin's scar drawn back onto image slices."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from twin.io.slices import Plane
from twin.scar.maps import OUTSIDE, LgeSlice, ScarMap
from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.mesh import cell_means

_CANDIDATES = 16  # the cell that holds a pixel is among so many of those whose middles are nearest


@dataclass(frozen=True)
class Cut:
    """Where a slice meets the twin. It serves every case."""

    muscle: Mask  # (row, column)
    cells: Ints  # (pixel,) the tetrahedron at each pixel of the muscle
    positions: Floats  # (pixel, 3) mm at end diastole

    def tissue(self, classes: Ints) -> Ints:
        """(row, column) Class or OUTSIDE, from a case's (cell,) classes."""
        drawn = np.full(self.muscle.shape, OUTSIDE, np.int8)
        drawn[self.muscle] = classes[self.cells]
        return drawn

    def map(self, found: ScarMap, values: Floats | Mask) -> Floats:
        """(row, column) a map's (vertex,) values, such as its probability, carried through the wall; else NaN."""
        drawn = np.full(self.muscle.shape, np.nan)
        drawn[self.muscle] = values[KDTree(found.points).query(self.positions)[1]]
        return drawn


def cut_by_lge(points: Floats, tets: Ints, slices: tuple[LgeSlice, ...]) -> list[Cut]:
    """The twin is drawn inside the LGE's own wall, whichever phase of the beat that shows."""
    middles, cuts = KDTree(cell_means(tets, points), balanced_tree=False), []
    for one in slices:
        muscle = np.isfinite(one.positions[..., 0])
        cuts.append(Cut(muscle, middles.query(one.positions[muscle])[1], one.positions[muscle]))
    return cuts


def cut_by_plane(points: Floats, tets: Ints, plane: Plane, shape: tuple[int, ...]) -> Cut:
    """For a (row, column) image at end diastole. A cine's plane is first moved by its `MovingHeart.shifts`."""
    above = ((points - plane.origin) @ plane.normal > 0)[tets]
    crossed = np.flatnonzero(above.any(axis=1) & ~above.all(axis=1))
    muscle, places = np.zeros(shape, bool), plane.points(np.indices(shape, float).reshape(2, -1).T)
    if len(crossed) < _CANDIDATES:
        return Cut(muscle, crossed[:0], places[:0])
    corners = points[tets[crossed]].astype(float)
    middles = corners.mean(axis=1)
    tree, reach = KDTree(middles), np.linalg.norm(corners - middles[:, None], axis=2).max()
    near = np.flatnonzero(np.isfinite(tree.query(places, distance_upper_bound=reach)[0]))
    candidates = tree.query(places[near], _CANDIDATES)[1]
    inverses = np.linalg.inv(corners[:, 1:] - corners[:, :1])
    shares = np.einsum("pci,pcij->pcj", places[near, None] - corners[candidates, 0], inverses[candidates])
    holds = (shares.min(axis=2) > -1e-6) & (shares.sum(axis=2) < 1 + 1e-6)
    inside = holds.any(axis=1)
    muscle.flat[near[inside]] = True
    return Cut(muscle, crossed[candidates[inside, holds[inside].argmax(axis=1)]], places[near[inside]])
