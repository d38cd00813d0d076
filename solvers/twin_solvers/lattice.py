"""Tetrahedra for a solid given by a level set, cut from a body-centred cubic lattice (isosurface stuffing)."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from twin_solvers.arrays import Floats, Ints
from twin_solvers.mesh import cell_means, number_edges, signed_volumes

LevelSet = Callable[[Floats], Floats]  # (point, 3) mm to (point,) values, negative inside

_SNAP = 0.3  # a node moves onto the surface when that cuts one of its edges within this share of the edge
_FLAT = 0.05  # a cell that lies in the surface is dropped when less than this share of its volume is left
_CELL_PER_EDGE = 1.08  # lattice constant over mean edge length


def stuff(level_set: LevelSet, lower: Floats, upper: Floats, resolution: float) -> tuple[Floats, Ints]:
    """Points and positively wound tetrahedra, with edges of about `resolution` mm, for a solid inside the box."""
    return cut(*_lattice(level_set, lower, upper, resolution * _CELL_PER_EDGE), level_set)


def cut(points: Floats, tets: Ints, level_set: LevelSet) -> tuple[Floats, Ints]:
    """The part of a mesh that lies inside the level set. A second cut leaves a sharp edge where it meets the first."""
    unmoved, points, values = points, points.copy(), level_set(points)
    edges = number_edges(tets, len(points))[0]
    edges = edges[(values[edges] < 0).sum(axis=1) == 1]
    edges = np.where(values[edges[:, :1]] < 0, edges, edges[:, ::-1])  # inside first
    shares = _crossings(level_set, points[edges[:, 0]], points[edges[:, 1]])
    cuts = points[edges[:, 0]] + shares[:, None] * (points[edges[:, 1]] - points[edges[:, 0]])

    sides = np.where(values < 0, -1, 1)
    ends, reach = edges.T.ravel(), np.concatenate([shares, 1 - shares])
    nearest_first = np.argsort(reach, kind="stable")[: np.count_nonzero(reach < _SNAP)]
    snapped, first = np.unique(ends[nearest_first], return_index=True)
    points[snapped], sides[snapped] = cuts[nearest_first[first] % len(cuts)], 0

    on_surface = tets[(sides[tets] == 0).all(axis=1)]
    enclosed = on_surface[level_set(cell_means(on_surface, points)) < 0]
    enclosed = enclosed[np.abs(signed_volumes(points, enclosed)) > _FLAT * np.abs(signed_volumes(unmoved, enclosed))]
    used, tets = np.unique(np.concatenate([*_clip(tets, sides, edges), enclosed]), return_inverse=True)
    points, tets = np.concatenate([points, cuts])[used], tets.reshape(-1, 4).astype(np.int32)
    return points, np.where(signed_volumes(points, tets)[:, None] < 0, tets[:, [1, 0, 2, 3]], tets)


def _lattice(level_set: LevelSet, lower: Floats, upper: Floats, cell: float) -> tuple[Floats, Ints]:
    """The tetrahedra between cube corners and cube centres that reach into the solid."""
    shape = np.ceil((upper - lower) / cell).astype(int) + 4
    corners = lower + cell * (np.indices(shape).reshape(3, -1).T - 1.5)
    points = np.concatenate([corners, corners + cell / 2])
    values = level_set(points)
    strides, centre = np.array([shape[1] * shape[2], shape[2], 1]), len(corners)
    cubes = np.arange(centre).reshape(shape)[:-1, :-1, :-1].ravel()
    tets = []
    for axis in range(3):  # four tetrahedra join the centres on either side of each face
        across, u, v = np.roll(strides, axis)
        for start, end in ((0, u), (u, u + v), (u + v, v), (v, 0)):
            candidates = cubes[:, None] + [centre, centre + across, across + start, across + end]
            tets.append(candidates[(values[candidates] < 0).any(axis=1)].astype(np.int32))
    used, cells = np.unique(np.concatenate(tets), return_inverse=True)
    return points[used], cells.reshape(-1, 4).astype(np.int32)


def _crossings(level_set: LevelSet, inside: Floats, outside: Floats) -> Floats:
    shares = np.full(len(inside), 0.5)
    for halving in range(2, 14):
        shares -= np.sign(level_set(inside + shares[:, None] * (outside - inside))) / 2**halving
    return shares


def _clip(tets: Ints, sides: Ints, cut_edges: Ints) -> list[Ints]:
    """The inside part of each tetrahedron. The cut on edge k is node `len(sides) + k`.

    With i corners inside and o outside, that part is the product of two simplices, joined to the corners on the
    surface. Its staircase triangulation follows the node numbers, so neighbours agree on their shared faces.
    """
    size = len(sides)
    keys = cut_edges[:, 0].astype(np.int64) * size + cut_edges[:, 1]
    order = np.argsort(keys)
    ranked = np.sort((sides[tets] + 1) * size + tets, axis=1) % size  # inside, on the surface, outside
    insides, outsides = (sides[tets] < 0).sum(axis=1), (sides[tets] > 0).sum(axis=1)
    pieces = []
    for inside in range(1, 5):
        for outside in range(5 - inside):
            group = ranked[(insides == inside) & (outsides == outside)]
            found = np.searchsorted(keys, group[:, :inside, None] * size + group[:, None, 4 - outside :], sorter=order)
            grid = np.concatenate([group[:, :inside, None], size + order[found]], axis=2)
            steps = inside - 1 + outside
            for downs in combinations(range(steps), inside - 1):
                rows = np.cumsum([0] + [step in downs for step in range(steps)])
                path = grid[:, rows, np.arange(steps + 1) - rows]
                pieces.append(np.hstack([path, group[:, inside : 4 - outside]]))
    return pieces
