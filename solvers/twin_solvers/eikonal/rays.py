"""The rays behind a solution, which give its derivatives.

By Fermat's principle a small change of speed does not move a ray to first order. So the derivative of an arrival time
with respect to the logarithm of a speed is minus the time that its ray spends at that speed, and with respect to a
delay it is 1 if the ray passes that delay.
"""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.eikonal.march import Medium
from twin_solvers.jit import inlined, kernel
from twin_solvers.mesh import edge_index


class Through(IntEnum):
    """The kind of element that a ray crosses last."""

    NOTHING = 0  # the node is a source, or is never reached
    TETRAHEDRON = 1
    TRIANGLE = 2
    EDGE = 3


@dataclass(frozen=True)
class Rays:
    """Each node's ray comes from a point between up to three parents, and takes `steps` ms from there."""

    times: Floats  # (node,) ms; infinite where never reached
    through: Ints  # (node,) Through
    elements: Ints  # (node,) the row of that element in the solver's arguments
    parents: Ints  # (node, 3), the heaviest first
    weights: Floats  # (node, 3), summing to 1, or all 0 where there is no ray
    steps: Floats  # (node,)
    order: Ints  # the nodes that are reached, parents first

    def total(self, values: Floats) -> Floats:
        """(node, column) sums, along each ray, of the values that its steps have."""
        return _total(self.order, self.parents, self.weights, np.array(values, np.float32))

    def last(self, marked: Mask) -> Ints:
        """(node,) the last marked node on each ray, its end included, or else its source."""
        return _last(self.order, self.parents, marked)

    def steps_along(self, points: Floats, fibres: Floats, sheets: Floats, speeds: Floats) -> Floats:
        """(node, 3) each step through a tetrahedron, split among its fibre, sheet and normal speeds."""
        crossed = np.flatnonzero(self.through == Through.TETRAHEDRON)
        return _split(crossed, self.elements, self.parents, self.weights, self.steps, points, fibres, sheets, speeds)


def trace(medium: Medium, times: Floats, via: Ints) -> Rays:
    """From what `march` returns, with infinity for never."""
    rows = np.concatenate([np.flatnonzero(kind.conducting) for kind in medium[:3]] + [[0]])
    through, parents, weights = _look_upwind(medium, times, via)
    order, steps = _put_in_order(times, parents, weights)
    return Rays(times, through, rows[via], parents, weights, steps, order)


@inlined
def _directions(gram: Floats, leads: Floats, used: Mask) -> tuple[float, float, float]:
    """Solves gram · x = leads for the used entries of x."""
    a, b, c = (gram[0, 0] if used[0] else 1.0), (gram[1, 1] if used[1] else 1.0), (gram[2, 2] if used[2] else 1.0)
    ab, ac, bc = gram[0, 1] * (used[0] & used[1]), gram[0, 2] * (used[0] & used[2]), gram[1, 2] * (used[1] & used[2])
    a, b, c = 1.001 * a, 1.001 * b, 1.001 * c  # for slivers
    p, q, r = (leads[0] if used[0] else 0.0), (leads[1] if used[1] else 0.0), (leads[2] if used[2] else 0.0)
    return (
        (b * c - bc * bc) * p + (ac * bc - ab * c) * q + (ab * bc - ac * b) * r,
        (ac * bc - ab * c) * p + (a * c - ac * ac) * q + (ab * ac - a * bc) * r,
        (ab * bc - ac * b) * p + (ab * ac - a * bc) * q + (a * b - ab * ab) * r,
    )


@kernel
def _look_upwind(medium: Medium, times: Floats, via: Ints) -> tuple[Ints, Ints, Floats]:
    """The ray runs back along Σ xⱼ eⱼ over the edges eⱼ from its node, where eⱼ·ray is how much earlier corner j is."""
    size, tets, triangles, edges = len(times), medium.tets, medium.triangles, medium.edges
    through, parents, weights = np.zeros(size, np.int8), np.empty((size, 3), np.int32), np.zeros((size, 3), np.float32)
    gram, leads, used = np.ones((3, 3)), np.zeros(3), np.zeros(3, np.bool_)
    for node in range(size):
        for j in range(3):
            parents[node, j] = node
        cell = via[node]
        if cell < 0:
            continue
        if cell < len(tets.cells):
            through[node], corner = Through.TETRAHEDRON, 0
            while tets.cells[cell, corner] != node:
                corner += 1
            for j in range(3):
                parents[node, j] = tets.cells[cell, corner ^ (j + 1)]
                gram[j, j] = tets.metric[cell, edge_index(corner, j + 1)]
            for j, k in ((0, 1), (0, 2), (1, 2)):
                gram[j, k] = (gram[j, j] + gram[k, k] - tets.metric[cell, edge_index(corner, 4 - j - k) ^ 1]) / 2
        elif (cell := cell - len(tets.cells)) < len(triangles.cells):
            through[node], corner = Through.TRIANGLE, 0
            while triangles.cells[cell, corner] != node:
                corner += 1
            for j in range(2):
                parents[node, j] = triangles.cells[cell, (corner + 1 + j) % 3]
                gram[j, j] = triangles.metric[cell, (corner + 2 - j) % 3]
            gram[0, 1] = (gram[0, 0] + gram[1, 1] - triangles.metric[cell, corner]) / 2
        else:
            ends = edges.cells[cell - len(triangles.cells)]
            through[node], parents[node, 0], weights[node, 0] = Through.EDGE, ends[0] + ends[1] - node, 1
            continue
        for j in range(3):
            leads[j] = times[node] - times[parents[node, j]]
            used[j] = parents[node, j] != node and leads[j] > -np.inf
        for _ in range(3):  # a ray that would leave the element runs along its face or edge
            x = _directions(gram, leads, used)
            if min(x) >= 0:
                break
            used[0 if x[0] == min(x) else 1 if x[1] == min(x) else 2] = False
        for j in range(3):
            weights[node, j] = max(x[j], 0.0)
    return through, parents, weights


@kernel
def _put_in_order(times: Floats, parents: Ints, weights: Floats) -> tuple[Ints, Floats]:
    """A depth-first search, since in anisotropic tissue a parent may be the later node. It also sorts and scales the
    weights, less any that would close a loop."""
    size, count = len(times), 0
    order, stack, steps = np.empty(size, np.int32), np.empty(size, np.int32), np.zeros(size, np.float32)
    seen, done = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    for start in range(size):
        if seen[start] or times[start] == np.inf:
            continue
        stack[0], seen[start], depth = start, True, 0
        while depth >= 0:
            node, waits = stack[depth], False
            for j in range(3):
                if weights[node, j] > 0 and not seen[parents[node, j]] and not waits:
                    depth, waits = depth + 1, True
                    stack[depth], seen[parents[node, j]] = parents[node, j], True
            if waits:
                continue
            for j in range(3):
                weights[node, j] *= done[parents[node, j]]
            total = weights[node, 0] + weights[node, 1] + weights[node, 2]
            for j in range(3):
                if weights[node, j] > 0:
                    weights[node, j] /= total
                    steps[node] += weights[node, j] * (times[node] - times[parents[node, j]])
                else:
                    parents[node, j] = node
                if weights[node, j] > weights[node, 0]:
                    weights[node, 0], weights[node, j] = weights[node, j], weights[node, 0]
                    parents[node, 0], parents[node, j] = parents[node, j], parents[node, 0]
            order[count], done[node], count, depth = node, True, count + 1, depth - 1
    return order[:count], steps


@kernel
def _total(order: Ints, parents: Ints, weights: Floats, values: Floats) -> Floats:
    for node in order:
        for j in range(3):
            for column in range(values.shape[1]):
                values[node, column] += weights[node, j] * values[parents[node, j], column]
    return values


@kernel
def _last(order: Ints, parents: Ints, marked: Mask) -> Ints:
    found = np.arange(len(marked)).astype(np.int32)
    for node in order:
        if not marked[node]:
            found[node] = found[parents[node, 0]]
    return found


@kernel
def _split(
    nodes: Ints,
    cells: Ints,
    parents: Ints,
    weights: Floats,
    steps: Floats,
    points: Floats,
    fibres: Floats,
    sheets: Floats,
    speeds: Floats,
) -> Floats:
    parts = np.zeros((len(steps), 3), np.float32)
    for node in nodes:
        along = across = whole = 0.0
        for axis in range(3):
            run = 0.0
            for j in range(3):
                run += weights[node, j] * (points[node, axis] - points[parents[node, j], axis])
            along, across = along + run * fibres[cells[node], axis], across + run * sheets[cells[node], axis]
            whole += run * run
        shares = (along / speeds[0]) ** 2, (across / speeds[1]) ** 2, (whole - along**2 - across**2) / speeds[2] ** 2
        for axis in range(3):
            parts[node, axis] = steps[node] * shares[axis] / (shares[0] + shares[1] + shares[2] + 1e-30)
    return parts
