"""Queries on a surface that moves, for which building a `SignedDistance` in every frame would not pay."""

import numpy as np

from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.distance import Tree, build_tree, dot3, feet_on, search_tree, skip_box
from twin_solvers.jit import inlined, kernel
from twin_solvers.mesh import Vector, between, cross3
from twin_solvers.shell import sides

_SCOUTS = 8  # one probe in this many is searched for first, and bounds the search for the next few


class MovingSurface:
    """Triangles are sorted into boxes once. Answers are exact for any (node, 3) points, and quick for like ones."""

    def __init__(self, points: Floats, triangles: Ints) -> None:
        self._order, (_, boxes) = build_tree(points[triangles])
        self._triangles, self._boxes = triangles[self._order], len(boxes)
        edges = sides(triangles)
        self._edges = edges[edges[:, 0] < edges[:, 1]]

    def nearest(self, points: Floats, probes: Floats) -> tuple[Ints, Floats]:
        """The triangle that is nearest to each probe, and the (probe, 3) nearest position on it."""
        tree, probes = self._tree(points), np.ascontiguousarray(probes, float)
        scouts = np.ascontiguousarray(probes[::_SCOUTS])
        hints = search_tree(tree, scouts, np.zeros(len(scouts), np.int64), np.full(len(scouts), np.inf))[0]
        hints = np.repeat(hints, _SCOUTS)[: len(probes)]
        found = search_tree(tree, probes, hints, np.linalg.norm(feet_on(tree[0], probes, hints) - probes, axis=1))[0]
        return self._order[found], feet_on(tree[0], probes, found)

    def distances(self, points: Floats, probes: Floats) -> Floats:
        return np.linalg.norm(self.nearest(points, probes)[1] - probes, axis=1)

    def crossing_edges(self, points: Floats) -> Ints:
        """(edge, 2) the edges of a closed, consistently wound surface that pass through one of its triangles."""
        points = np.ascontiguousarray(points, float)
        return self._edges[_pierce(self._tree(points), points, self._triangles, self._edges)]

    def _tree(self, points: Floats) -> Tree:
        corners = np.asarray(points, float)[self._triangles].reshape(-1, 9)
        return corners, _bound(corners, self._boxes)


@kernel
def _bound(corners: Floats, count: int) -> Floats:
    boxes, leaves = np.empty((count, 6)), count // 2
    boxes[:, :3], boxes[:, 3:] = np.inf, -np.inf
    for t in range(len(corners)):
        box = leaves + t // (len(corners) // leaves)
        for k in range(9):
            boxes[box, k % 3] = min(boxes[box, k % 3], corners[t, k])
            boxes[box, k % 3 + 3] = max(boxes[box, k % 3 + 3], corners[t, k])
    for box in range(leaves - 1, 0, -1):
        for axis in range(3):
            boxes[box, axis] = min(boxes[2 * box, axis], boxes[2 * box + 1, axis])
            boxes[box, axis + 3] = max(boxes[2 * box, axis + 3], boxes[2 * box + 1, axis + 3])
    return boxes


@inlined
def _turn(a: Vector, b: Vector, c: Vector) -> float:
    return dot3(a, cross3(b, c))


@inlined
def _pierces(points: Floats, p: int, q: int, a: int, b: int, c: int) -> bool:
    if p in (a, b, c) or q in (a, b, c):
        return False
    normal = cross3(between(points, a, b), between(points, a, c))
    if dot3(normal, between(points, a, p)) * dot3(normal, between(points, a, q)) > -1e-12:
        return False
    way, u, v, w = between(points, p, q), between(points, p, a), between(points, p, b), between(points, p, c)
    first = _turn(way, u, v)
    return first * _turn(way, v, w) > 0 and first * _turn(way, w, u) > 0


@kernel
def _pierce(tree: Tree, points: Floats, triangles: Ints, edges: Ints) -> Mask:
    boxes, found = tree[1], np.zeros(len(edges), np.bool_)
    leaves = len(boxes) // 2
    held = len(triangles) // leaves
    for e in range(len(edges)):
        p, q, box = edges[e, 0], edges[e, 1], 1
        while True:
            overlaps = True
            for axis in range(3):
                overlaps &= min(points[p, axis], points[q, axis]) <= boxes[box, axis + 3]
                overlaps &= max(points[p, axis], points[q, axis]) >= boxes[box, axis]
            if overlaps:
                if box < leaves:
                    box *= 2
                    continue
                for t in range((box - leaves) * held, (box - leaves + 1) * held):
                    found[e] |= _pierces(points, p, q, triangles[t, 0], triangles[t, 1], triangles[t, 2])
            box = skip_box(box)
            if box == 1:
                break
    return found
