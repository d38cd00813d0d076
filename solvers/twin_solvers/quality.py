"""The shape of tetrahedra, and moves of their nodes that do not spoil it."""

import numpy as np

from twin_solvers.arrays import Floats, Ints
from twin_solvers.jit import inlined, kernel
from twin_solvers.mesh import incidence, shape_gradients


@inlined
def _quality(points: Floats, tet: Ints) -> float:
    normals, volume = shape_gradients(points, tet)
    cosine = 0.0  # squared
    for i in range(3):
        for j in range(i + 1, 4):
            a, b = normals[i], normals[j]
            lengths = (a[0] ** 2 + a[1] ** 2 + a[2] ** 2) * (b[0] ** 2 + b[1] ** 2 + b[2] ** 2)
            cosine = max(cosine, (a[0] * b[0] + a[1] * b[1] + a[2] * b[2]) ** 2 / (lengths + 1e-300))
    return np.sign(volume) * np.sqrt(max(1 - cosine, 0.0))


@kernel
def qualities(points: Floats, tets: Ints) -> Floats:
    """(cell,) the least sine of the six dihedral angles; negative where the cell is inside out."""
    found = np.empty(len(tets))
    for cell in range(len(tets)):
        found[cell] = _quality(points, tets[cell])
    return found


def move_nodes(points: Floats, tets: Ints, nodes: Ints, moves: Floats, floor: float) -> None:
    """Move nodes in place, each as far along its move as leaves no cell worse than both `floor` and before."""
    _move(points, tets, *incidence(tets, len(points)), nodes, np.ascontiguousarray(moves), floor)


def improve(points: Floats, tets: Ints, leeway: Floats, goal: float) -> None:
    """Shift the corners of cells below the goal, in place, each by at most its (node,) leeway along every axis."""
    starts, uses = incidence(tets, len(points))
    poor = tets[qualities(points, tets) < goal]
    for share in (0.3, 0.3, 0.2, 0.1, 0.1):
        nodes = np.unique(poor)
        for axis in np.eye(3):
            both = np.repeat(nodes[leeway[nodes] > 0], 2)
            moves = share * (leeway[both] * np.resize([1, -1], len(both)))[:, None] * axis
            _move(points, tets, starts, uses, both, moves, 1.0)
        poor = poor[qualities(points, poor) < goal]


@inlined
def _worst(points: Floats, tets: Ints, uses: Ints, start: int, end: int) -> float:
    worst = 1.0
    for use in range(start, end):
        worst = min(worst, _quality(points, tets[uses[use] >> 2]))
    return worst


@kernel
def _move(points: Floats, tets: Ints, starts: Ints, uses: Ints, nodes: Ints, moves: Floats, floor: float) -> None:
    for i, node in enumerate(nodes):
        x, y, z = points[node, 0], points[node, 1], points[node, 2]
        least = min(floor, _worst(points, tets, uses, starts[node], starts[node + 1]) + 1e-6)
        for share in (1.0, 0.6, 0.3, 0.0):
            points[node, 0] = x + share * moves[i, 0]
            points[node, 1] = y + share * moves[i, 1]
            points[node, 2] = z + share * moves[i, 2]
            if share == 0 or _worst(points, tets, uses, starts[node], starts[node + 1]) >= least:
                break
