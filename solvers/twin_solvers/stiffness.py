"""The finite-element conduction operator, stored by edge so that a new scar costs one pass over the cells."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from twin_solvers.arrays import Floats, Ints
from twin_solvers.jit import kernel
from twin_solvers.mesh import TET_EDGES, incidence, number_edges, shape_gradients


@dataclass(frozen=True)
class EdgeGraph:
    """A mesh's sparsity pattern. `starts[n]:starts[n + 1]` spans node n itself, then its neighbours."""

    points: Floats
    tets: Ints
    tet_edges: Ints
    starts: Ints
    neighbours: Ints
    edges: Ints  # the edge to each neighbour

    @classmethod
    def of(cls, points: Floats, tets: Ints) -> "EdgeGraph":
        ends, tet_edges = number_edges(tets, len(points))
        starts, uses = incidence(ends, len(points))
        neighbours = np.insert(ends.ravel()[uses ^ 1], starts[:-1], np.arange(len(points))).astype(np.uint32)
        edges = np.insert(uses >> 1, starts[:-1], len(ends))  # one past the last edge, for the diagonal
        return cls(points, tets, tet_edges, starts + np.arange(len(starts)), neighbours, edges)


@dataclass(frozen=True)
class Stiffness:
    """K, with uᵀ K v = ∫ ∇u·G∇v for piecewise-linear fields. Its rows sum to zero."""

    graph: EdgeGraph
    entries: Floats  # one for each of graph.neighbours
    masses: Floats  # (node,) mm³ of conducting tissue

    @classmethod
    def assemble(cls, graph: EdgeGraph, tensors: Floats) -> "Stiffness":
        """From (cell, 3, 3) conductivities G. A cell with G = 0 is not tissue."""
        by_edge, masses = _assemble(graph.points, graph.tets, graph.tet_edges, tensors, int(graph.edges[0]) + 1)
        entries = by_edge[graph.edges]
        entries[graph.starts[:-1]] = -np.add.reduceat(entries, graph.starts[:-1])
        return cls(graph, entries, masses)

    def times(self, fields: Floats) -> Floats:
        """K applied to (node, column) fields."""
        return csr_array((self.entries, self.graph.neighbours, self.graph.starts)) @ fields


@kernel
def _assemble(points: Floats, tets: Ints, tet_edges: Ints, tensors: Floats, edge_count: int) -> tuple[Floats, Floats]:
    entries, masses = np.zeros(edge_count), np.zeros(len(points))
    for cell in range(len(tets)):
        gradients, volume = shape_gradients(points, tets[cell])
        g = tensors[cell]
        if volume == 0 or g[0, 0] + g[1, 1] + g[2, 2] == 0:
            continue
        for edge in range(6):
            a, b = gradients[TET_EDGES[edge, 0]], gradients[TET_EDGES[edge, 1]]
            coupling = 0.0
            for i in range(3):
                coupling += a[i] * (g[i, 0] * b[0] + g[i, 1] * b[1] + g[i, 2] * b[2])
            entries[tet_edges[cell, edge]] += coupling / (36 * abs(volume))
        for corner in range(4):
            masses[tets[cell, corner]] += abs(volume) / 4
    return entries, masses


@kernel
def fibre_tensors(fibres: Floats, sheets: Floats, eigenvalues: Floats, scales: Floats) -> Floats:
    """(cell, 3, 3) tensors with the given fibre, sheet and normal eigenvalues, times each cell's scale."""
    tensors = np.empty((len(fibres), 3, 3))
    along, across, normal = eigenvalues
    for cell in range(len(fibres)):
        f, s = fibres[cell], sheets[cell]
        for i in range(3):
            for j in range(3):
                entry = (along - normal) * f[i] * f[j] + (across - normal) * s[i] * s[j] + normal * (i == j)
                tensors[cell, i, j] = scales[cell] * entry
    return tensors
