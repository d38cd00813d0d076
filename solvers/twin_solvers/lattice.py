"""Tetrahedra for a solid given by a level set, cut from a body-centred cubic lattice (isosurface stuffing).

Clipping alone gives a manifold of positive cells, but slivers too. So nodes near the surface are snapped onto it,
except where that would flatten a cell, pinch the boundary or change the topology.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.mesh import TET_FACES, boundary, cell_means, matching_rows, number_edges, signed_volumes
from twin_solvers.peeling import peel
from twin_solvers.quality import improve, qualities
from twin_solvers.shell import pinched_nodes

LevelSet = Callable[[Floats], Floats]  # (point, 3) mm to (point,) values, negative inside

_SNAP = 0.3  # a node moves onto the surface when that cuts one of its edges within this share of the edge
_CLEARANCE = 0.15  # the share of an edge that a cut keeps from a node that could not move
_FLAT = 0.25  # sine of a dihedral angle; snapping may not flatten a cell beyond it
_SLIVER = 0.15  # likewise; the corners of a flatter cell may leave the surface a little
_CELL_PER_EDGE = 1.08  # lattice constant over mean edge length
_NARROW = 0.6  # lattice constants; a tunnel or void whose level set stays below this is the sampling's own
_MARGIN = 2.5  # cubes around the box


def stuff(level_set: LevelSet, lower: Floats, upper: Floats, resolution: float) -> tuple[Floats, Ints]:
    """Points and positively wound tetrahedra, with edges of about `resolution` mm, for a solid inside the box.

    The level set should be roughly a distance. Pinholes in walls thinner than an edge are plugged.
    """
    cell = resolution * _CELL_PER_EDGE
    shape = np.ceil((upper - lower) / cell + 2 * _MARGIN + 1).astype(int)
    corners = lower + cell * (np.indices(tuple(shape)).reshape(3, -1).T - _MARGIN)
    points = np.concatenate([corners, corners + cell / 2])
    values = np.asarray(level_set(points), float)
    inside = np.pad(np.ones((2, *shape - 4), bool), [(0, 0), (2, 2), (2, 2), (2, 2)]).ravel()
    outer = np.flatnonzero(inside & (values >= 0))
    peel(inside, shape, outer[np.argsort(-values[outer])], int(np.count_nonzero(values[outer] > _NARROW * cell)))

    def harmless(nodes: Ints) -> Mask:
        within, without = inside.copy(), ~inside
        peel(within, shape, nodes[inside[nodes]])
        peel(without, shape, nodes[~inside[nodes]])
        return ~(within | without)[nodes]

    return _cut(points, _lattice(shape, inside), level_set, values, inside, ~inside, harmless)


def cut(points: Floats, tets: Ints, level_set: LevelSet) -> tuple[Floats, Ints]:
    """The part of a mesh that lies inside the level set. A second cut leaves a sharp edge where it meets the first."""
    values, tets, outer = level_set(points), _wound(points, tets), np.zeros(len(points), bool)
    outer[boundary(tets)[0]] = True
    return _cut(points, tets, level_set, values, values < 0, outer, lambda nodes: np.ones(len(nodes), bool))


def _cut(
    points: Floats,
    tets: Ints,
    level_set: LevelSet,
    values: Floats,
    inside: Mask,
    fixed: Mask,
    harmless: Callable[[Ints], Mask],
) -> tuple[Floats, Ints]:
    """`fixed` nodes are not smoothed, and `harmless` says which nodes can snap, in order, and keep the topology."""
    edges = number_edges(tets[inside[tets].sum(axis=1) % 4 > 0], len(points))[0]
    edges = edges[inside[edges[:, 0]] != inside[edges[:, 1]]]
    edges = np.where(inside[edges[:, :1]], edges, edges[:, ::-1])  # inside first
    starts, spans = points[edges[:, 0]], points[edges[:, 1]] - points[edges[:, 0]]
    shares = _crossings(level_set, starts, spans, values[edges])

    ends, reach = edges.T.ravel(), np.concatenate([shares, 1 - shares])
    nearest_first = np.argsort(reach.round(9), kind="stable")[: np.count_nonzero(reach < _SNAP)]
    chosen = nearest_first[np.sort(np.unique(ends[nearest_first], return_index=True)[1])]
    nodes, targets = ends[chosen], (starts + shares[:, None] * spans)[chosen % len(edges)]
    points = np.concatenate([points, starts + shares.clip(_CLEARANCE, 1 - _CLEARANCE)[:, None] * spans])

    deep = inside.copy()
    deep[nodes] = False
    whole = deep[tets].all(axis=1)
    core, tets = tets[whole], tets[~whole]
    floors = np.minimum(_FLAT, qualities(points, tets) / 2)
    while True:  # each round gives up a snap, and with none left nothing can be wrong
        allowed = harmless(nodes)
        nodes, targets = nodes[allowed], targets[allowed]
        moved, sides = points.copy(), np.where(inside, -1, 1).astype(np.int8)
        moved[nodes], sides[nodes] = targets, 0
        flat, at = qualities(moved, tets) < floors, sides[tets]
        on_surface = tets[~at.any(axis=1) & ~flat]
        enclosed = on_surface[level_set(cell_means(on_surface, moved)) < 0] if len(on_surface) else on_surface
        reaching = (at < 0).any(axis=1)
        # A piece of a positive cell is positive, so winding it by its volume hides nothing.
        pieces = np.concatenate([_wound(moved, _clip(tets[reaching], sides, edges)), enclosed])
        rank = np.full(len(points), -1)
        rank[nodes] = np.arange(len(nodes))
        furthest = rank[tets[flat & reaching]].max(axis=1)
        faults = np.concatenate([furthest, rank[_pinches(pieces, np.append(sides, np.zeros(len(edges))) == 0)]])
        if not len(faults := faults[faults >= 0]):
            break
        nodes, targets = np.delete(nodes, faults), np.delete(targets, faults, axis=0)
    tets = np.concatenate([core, pieces])
    if len(edges):
        edge, free = np.linalg.norm(spans, axis=1).mean(), np.pad((sides < 0) & ~fixed, (0, len(edges)))
        improve(moved, tets, 0.3 * edge * free, _FLAT)
        improve(moved, tets, np.where(free, 0.3, 0.08) * edge, _SLIVER)
    used = np.bincount(tets.ravel(), minlength=len(moved)) > 0
    return moved[used], (np.cumsum(used, dtype=np.int32) - 1)[tets]


def _wound(points: Floats, tets: Ints) -> Ints:
    tets = np.array(tets, np.int32, order="C")
    turned = signed_volumes(points, tets) < 0
    tets[turned, :2] = tets[turned, 1::-1]
    return tets


def _pinches(tets: Ints, on_surface: Mask) -> Ints:
    corners = on_surface[tets]
    cells, faces = np.nonzero(corners.sum(axis=1)[:, None] - corners == 3)
    triangles = tets[cells[:, None], TET_FACES[faces]]
    return pinched_nodes(triangles[matching_rows(triangles) < 0]) if len(triangles) else cells


def _lattice(shape: Ints, inside: Mask) -> Ints:
    """The positively wound tetrahedra between cube corners and cube centres that reach into the solid."""
    strides, centre = np.array([shape[1] * shape[2], shape[2], 1]), shape.prod()
    tets = []
    for axis in range(3):  # four tetrahedra join the centres on either side of each face
        across, u, v = np.roll(strides, axis)
        for start, end in ((0, u), (u, u + v), (u + v, v), (v, 0)):
            offsets = np.array([centre, centre + across, across + start, across + end], np.int32)
            reaching = np.any([inside[offset : offset + centre - strides.sum()] for offset in offsets], axis=0)
            tets.append(np.flatnonzero(reaching).astype(np.int32)[:, None] + offsets)
    return np.concatenate(tets)


def _crossings(level_set: LevelSet, starts: Floats, spans: Floats, values: Floats) -> Floats:
    """The share of each edge at which it leaves the solid, by false position from the (edge, 2) values at its ends."""
    shares, bounds, values = np.full(len(starts), _SNAP + 0.01), np.tile([0.0, 1.0], (len(starts), 1)), values.copy()
    active = np.flatnonzero((values[:, 0] < 0) & (values[:, 1] >= 0))  # a plug has no crossing
    tolerance, last = 1e-4 * (values[:, 1] - values[:, 0]), np.full(len(starts), -1)
    for _ in range(30):
        if not len(active):
            break
        (low, high), (below, above) = bounds[active].T, values[active].T
        shares[active] = low + (high - low) * below / (below - above)
        found = level_set(starts[active] + shares[active, None] * spans[active])
        end = (found >= 0).astype(int)
        values[active, 1 - end] /= 1 + (last[active] == end)  # or the end that stays would slow it down
        bounds[active, end], values[active, end], last[active] = shares[active], found, end
        active = active[np.abs(found) > tolerance[active]]
    return shares


def _clip(tets: Ints, sides: Ints, cut_edges: Ints) -> Ints:
    """The inside part of each tetrahedron. The cut on edge k is node `len(sides) + k`.

    With i corners inside and o outside, that part is the product of two simplices, joined to the corners on the
    surface. Its staircase triangulation follows the node numbers, so neighbours agree on their shared faces.
    """
    size, at = len(sides), sides[tets].astype(np.int64)
    keys = cut_edges[:, 0].astype(np.int64) * size + cut_edges[:, 1]
    order = np.argsort(keys)
    ranked = np.sort((at + 1) * size + tets, axis=1) % size  # inside, on the surface, outside
    insides, outsides = (at < 0).sum(axis=1), (at > 0).sum(axis=1)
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
    return np.concatenate(pieces)
