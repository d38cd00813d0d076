"""Queries on a surface that is used once, for which `SignedDistance`'s grid would not pay."""

import numpy as np

from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.distance import Tree, _build_tree, _dot, _feet, _search, _skip
from twin_solvers.jit import inlined, kernel
from twin_solvers.mesh import Vector, _between, _cross
from twin_solvers.shell import sides


def nearest(points: Floats, triangles: Ints, probes: Floats) -> tuple[Ints, Floats]:
    """The triangle that is nearest to each probe, and the (probe, 3) nearest position on it."""
    order, tree = _build_tree(points[triangles])
    probes = np.ascontiguousarray(probes, float)
    found = _search(tree, probes, np.full(len(probes), -1), np.full(len(probes), np.inf))[0]
    return order[found], _feet(tree[0], probes, found)


def crossing_edges(points: Floats, triangles: Ints) -> Ints:
    """(edge, 2) the edges of a closed, consistently wound surface that pass through one of its triangles."""
    edges = sides(triangles)
    edges = edges[edges[:, 0] < edges[:, 1]]
    order, tree = _build_tree(points[triangles])
    return edges[_pierce(tree, np.ascontiguousarray(points), triangles[order], edges)]


@inlined
def _turn(a: Vector, b: Vector, c: Vector) -> float:
    return _dot(a, _cross(b, c))


@inlined
def _pierces(points: Floats, p: int, q: int, a: int, b: int, c: int) -> bool:
    if p in (a, b, c) or q in (a, b, c):
        return False
    normal = _cross(_between(points, a, b), _between(points, a, c))
    if _dot(normal, _between(points, a, p)) * _dot(normal, _between(points, a, q)) > -1e-12:
        return False
    way, u, v, w = _between(points, p, q), _between(points, p, a), _between(points, p, b), _between(points, p, c)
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
            box = _skip(box)
            if box == 1:
                break
    return found
