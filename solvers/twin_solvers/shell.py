"""Topology of triangle surfaces: winding, rims, pinches, and patches over their openings."""

import numpy as np

from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.jit import kernel
from twin_solvers.mesh import area_vectors, cell_means, components

_LONGEST_POLYGON = 700  # corners; the work of spanning one grows as the cube


def sides(triangles: Ints) -> Ints:
    """(3 triangle, 2) nodes. Side 3 t + k runs from corner k of triangle t to the next."""
    return triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


def edge_uses(triangles: Ints) -> tuple[Ints, Ints]:
    """How many triangles meet at each side, and the (pair, 2) sides at the edges where just two do."""
    keys = _keys(sides(triangles))
    order = np.argsort(keys)
    _, first, counts = np.unique(keys[order], return_index=True, return_counts=True)
    uses = np.empty(len(keys), int)
    uses[order] = np.repeat(counts, counts)
    return uses, order[first[counts == 2, None] + np.arange(2)]


def patches(triangles: Ints) -> Ints:
    """(triangle,) the number of the piece that each is in. Pieces end at edges that are not shared by two."""
    return components(edge_uses(triangles)[1] // 3, len(triangles))


def wound_alike(triangles: Ints) -> Ints:
    """Each piece, wound throughout as most of it is."""
    pairs, size = edge_uses(triangles)[1], len(triangles)
    starts = triangles.ravel()[pairs]
    links = pairs // 3 + np.outer(starts[:, 0] == starts[:, 1], [0, size])  # t + size stands for t turned over
    group = components(np.concatenate([links, (links + size) % (2 * size)]), 2 * size).reshape(2, size)
    votes = np.bincount(group[0], minlength=2 * size) + np.arange(2 * size) / (2 * size)
    return np.where((votes[group[0]] < votes[group[1]])[:, None], triangles[:, ::-1], triangles)


def enclosed_volume(points: Floats, triangles: Ints) -> float:
    """Positive for a closed surface that is wound outward."""
    return float(np.sum(area_vectors(points, triangles) * cell_means(triangles, points - points.mean(axis=0))) / 3)


def pinched_nodes(triangles: Ints) -> Ints:
    """The nodes whose triangles do not form one fan, in a surface that is wound alike."""
    pairs = edge_uses(triangles)[1]
    following = pairs - pairs % 3 + (pairs + 1) % 3
    fans = components(np.stack([pairs.ravel(), following[:, ::-1].ravel()], axis=1), triangles.size)
    return np.flatnonzero(np.bincount(triangles.ravel()[np.unique(fans, return_index=True)[1]]) > 1)


def euler_characteristic(triangles: Ints) -> int:
    """Of a closed manifold: 2 for each piece, less 2 for each tunnel."""
    return int(np.count_nonzero(np.bincount(triangles.ravel()))) - len(triangles) // 2


def rims(triangles: Ints) -> list[Ints]:
    """The nodes around each opening, in order. Edges must have one triangle or an even number."""
    links: dict[int, list[int]] = {}
    for start, end in sides(triangles)[edge_uses(triangles)[0] == 1].tolist():
        links.setdefault(start, []).append(end)
        links.setdefault(end, []).append(start)
    loops = []
    for start in links:
        path = {start: None}  # an ordered set
        while links[here := next(reversed(path))]:
            links[node := links[here].pop()].remove(here)
            if node in path:
                loop = [node]
                while next(reversed(path)) != node:
                    loop.append(path.popitem()[0])
                loops.append(np.array(loop))
            path[node] = None
    return loops


def span(points: Floats, polygon: Ints, triangles: Ints) -> Ints:
    """The patch of least area over a closed path of nodes, using no edge that the triangles already have."""
    ears = []
    while len(polygon) > _LONGEST_POLYGON:
        corners = np.stack([polygon[:-2:2], polygon[1:-1:2], polygon[2::2]], axis=1)
        corners = corners[np.bincount(polygon)[corners[:, 1]] == 1]
        ears.append(corners)
        polygon = polygon[~np.isin(polygon, corners[:, 1])]
    chords = np.stack(np.meshgrid(polygon, polygon), axis=2).reshape(-1, 2)
    near = np.concatenate([triangles[np.isin(triangles, polygon).any(axis=1)], *ears])
    taken = np.isin(_keys(chords), _keys(sides(near))) | (chords[:, 0] == chords[:, 1])
    apexes = _least_area(points[polygon], taken.reshape(len(polygon), -1))
    patch, spans = [], [(0, len(polygon) - 1)]
    while spans:
        first, last = spans.pop()
        if last - first > 1:
            patch.append((first, apex := apexes[first, last], last))
            spans += [(first, apex), (apex, last)]
    return np.concatenate([polygon[np.array(patch)], *ears])


@kernel
def _least_area(corners: Floats, taken: Mask) -> Ints:
    """For each chord, the third corner of its triangle in the best patch behind it."""
    size = len(corners)
    costs, apexes = np.zeros((size, size)), np.zeros((size, size), np.int32)
    squares = np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            for axis in range(3):
                squares[i, j] += (corners[i, axis] - corners[j, axis]) ** 2
    for reach in range(2, size):
        for i in range(size - reach):
            j, best = i + reach, np.inf
            for k in range(i + 1, j):
                a, b, c = squares[i, k], squares[j, k], squares[i, j]
                cost = costs[i, k] + costs[j, k] + np.sqrt(max(4 * a * b - (a + b - c) ** 2, 0.0)) / 4
                if cost < best:
                    best, apexes[i, j] = cost, k
            # Every flat patch has the same area, so short chords break the tie. More weight would buy them with folds.
            costs[i, j] = costs[j, i] = best + 1e-4 * squares[i, j] + 1e6 * taken[i, j]
    return apexes


def _keys(edges: Ints) -> Ints:
    start, end = edges.T.astype(np.int64)
    return np.minimum(start, end) << 32 | np.maximum(start, end)
