"""Topology and geometry of tetrahedral meshes and their boundaries."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from twin_solvers.arrays import Floats, Ints
from twin_solvers.jit import inlined, kernel

# Corners of each edge. Edges 2k and 2k + 1 are opposite, and the corners of both differ by XOR with k + 1.
TET_EDGES = np.array([[0, 1], [2, 3], [0, 2], [1, 3], [0, 3], [1, 2]])
# The face opposite each corner, wound outward for a tetrahedron of positive volume.
TET_FACES = np.array([[1, 2, 3], [0, 3, 2], [0, 1, 3], [0, 2, 1]])

Vector = tuple[float, float, float]


@inlined
def between(points: Floats, start: int, end: int) -> Vector:
    return points[end, 0] - points[start, 0], points[end, 1] - points[start, 1], points[end, 2] - points[start, 2]


@inlined
def cross3(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def shape_gradients(points: Floats, tet: Ints) -> tuple[tuple[Vector, Vector, Vector, Vector], float]:
    """Gradients of a tetrahedron's four hat functions, each times 6 V, and its signed volume V."""
    a, b, c = between(points, tet[0], tet[1]), between(points, tet[0], tet[2]), between(points, tet[0], tet[3])
    p, q, r = cross3(b, c), cross3(c, a), cross3(a, b)
    first = (-p[0] - q[0] - r[0], -p[1] - q[1] - r[1], -p[2] - q[2] - r[2])
    return (first, p, q, r), (a[0] * p[0] + a[1] * p[1] + a[2] * p[2]) / 6


@kernel
def signed_volumes(points: Floats, tets: Ints) -> Floats:
    """Volume of each tetrahedron, negative where it is wound inside out."""
    volumes = np.empty(len(tets))
    for cell in range(len(tets)):
        volumes[cell] = shape_gradients(points, tets[cell])[1]
    return volumes


@kernel
def node_gradients(points: Floats, tets: Ints, values: Floats) -> Floats:
    """(node, 3) gradient of a node field: the volume-weighted mean over each node's tetrahedra."""
    total, weight = np.zeros((len(points), 3)), np.full((len(points), 1), 1e-300)
    for cell in range(len(tets)):
        tet = tets[cell]
        gradients, volume = shape_gradients(points, tet)
        for axis in range(3):
            slope = 0.0
            for corner in range(4):
                slope += values[tet[corner]] * gradients[corner][axis]
            for corner in range(4):
                total[tet[corner], axis] += slope * np.sign(volume) / 6
        for corner in range(4):
            weight[tet[corner], 0] += abs(volume)
    return total / weight


def cell_means(cells: Ints, values: Floats) -> Floats:
    """Mean of a (node, ...) field over the corners of each cell."""
    total = np.take(values, cells[:, 0], axis=0).astype(float)
    for corner in range(1, cells.shape[1]):
        total += np.take(values, cells[:, corner], axis=0)
    return total / cells.shape[1]


def node_shares(cells: Ints, amounts: Floats, node_count: int) -> Floats:
    """Share an amount a cell, such as its volume, equally among its corners."""
    corners = cells.shape[1]
    return np.bincount(cells.ravel(), np.repeat(amounts / corners, corners), minlength=node_count).astype(float)


def area_vectors(points: Floats, triangles: Ints) -> Floats:
    """(triangle, 3) normals whose lengths are the areas."""
    a, b, c = points[triangles.T]
    return np.cross(b - a, c - a) / 2


@kernel
def incidence(cells: Ints, node_count: int) -> tuple[Ints, Ints]:
    """Where each node is used: `uses[starts[n]:starts[n + 1]]` are its positions in `cells.ravel()`."""
    flat = cells.ravel()
    starts = np.zeros(node_count + 2, np.int64)
    for node in flat:
        starts[node + 2] += 1
    for slot in range(2, node_count + 2):
        starts[slot] += starts[slot - 1]
    uses = np.empty(len(flat), np.uint32)
    for position in range(len(flat)):
        slot = flat[position] + 1
        uses[starts[slot]] = position
        starts[slot] += 1
    return starts[:-1], uses


@kernel
def number_edges(tets: Ints, node_count: int) -> tuple[Ints, Ints]:
    """The (edge, 2) distinct edges, lower node first, and each tetrahedron's (cell, 6) edges in TET_EDGES order."""
    starts, uses = incidence(tets, node_count)
    edges = np.empty((6 * len(tets), 2), np.int32)
    tet_edges = np.empty((len(tets), 6), np.int32)
    edge_to = np.full(node_count, -1, np.int32)
    count = 0
    for node in range(node_count):
        first = count
        for use in uses[starts[node] : starts[node + 1]]:
            cell, corner = use >> 2, use & 3
            for step in range(1, 4):
                other = tets[cell, corner ^ step]
                if other > node:
                    if edge_to[other] < first:
                        edge_to[other] = count
                        edges[count, 0], edges[count, 1] = node, other
                        count += 1
                    tet_edges[cell, edge_index(corner, step)] = edge_to[other]
    return edges[:count].copy(), tet_edges


@inlined
def edge_index(corner: Any, step: int) -> int:
    """Row of TET_EDGES that joins `corner` and `corner ^ step`."""
    return 2 * step - 2 + (((0b1110 ^ (1 << step)) >> corner) & 1)  # odd unless either corner is 0


def components(cells: Ints, node_count: int) -> Ints:
    """(node,) the number of the connected piece that each node is in."""
    links = (np.repeat(cells[:, 0], cells.shape[1] - 1), cells[:, 1:].ravel())
    graph = coo_array((np.ones(len(links[0]), bool), links), shape=(node_count, node_count))
    return connected_components(graph, directed=False)[1]


def matching_rows(rows: Ints) -> Ints:
    """For each row of nodes, another row that has the same nodes in any order, or -1."""
    ordered = np.sort(rows, axis=1).astype(np.int64)
    size = int(ordered.max()) + 1
    return _match(*incidence(ordered[:, :1].astype(np.int32), size), ordered[:, 1] * size + ordered[:, -1])


@kernel
def _match(starts: Ints, members: Ints, keys: Ints) -> Ints:
    partner = np.full(len(keys), -1)
    for group in range(len(starts) - 1):
        for i in range(starts[group], starts[group + 1]):
            row = members[i]
            for j in range(i + 1, starts[group + 1]):
                if keys[members[j]] == keys[row]:
                    partner[row], partner[members[j]] = members[j], row
                    break
    return partner


def boundary(tets: Ints) -> tuple[Ints, Ints]:
    """The (face, 3) outward boundary triangles of positively wound tetrahedra, and the cell behind each."""
    faces = tets[:, TET_FACES].reshape(-1, 3)
    alone = np.flatnonzero(matching_rows(faces) < 0)
    return faces[alone], alone // 4
