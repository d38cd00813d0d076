"""The finite-element conduction operator, stored by edge so that a new scar costs one pass over the cells."""

from dataclasses import dataclass

import numpy as np

from twin_solvers.arrays import Floats, Ints
from twin_solvers.jit import kernel
from twin_solvers.mesh import TET_EDGES, incidence, number_edges, shape_gradients


@dataclass(frozen=True)
class EdgeGraph:
    """A mesh's edges. Node n's neighbours and the edges to them are at `starts[n]:starts[n + 1]`."""

    points: Floats
    tets: Ints
    tet_edges: Ints
    starts: Ints
    neighbours: Ints
    edges: Ints

    @classmethod
    def of(cls, points: Floats, tets: Ints) -> "EdgeGraph":
        ends, tet_edges = number_edges(tets, len(points))
        starts, uses = incidence(ends, len(points))
        return cls(points, tets, tet_edges, starts, ends.ravel()[uses ^ 1].astype(np.uint32), uses >> 1)


@dataclass(frozen=True)
class Stiffness:
    """K, with uᵀ K v = ∫ ∇u·G∇v for piecewise-linear fields, as (K v)ᵢ = Σⱼ conductanceᵢⱼ (vᵢ − vⱼ)."""

    graph: EdgeGraph
    conductances: Floats  # one for each of graph.neighbours
    masses: Floats  # (node,) mm³ of conducting tissue

    @classmethod
    def assemble(cls, graph: EdgeGraph, tensors: Floats) -> "Stiffness":
        """From (cell, 3, 3) conductivities G. A cell with G = 0 is not tissue."""
        by_edge, masses = _assemble(graph.points, graph.tets, graph.tet_edges, tensors, len(graph.edges) // 2)
        return cls(graph, by_edge[graph.edges], masses)

    def times(self, fields: Floats) -> Floats:
        """K applied to (node, column) fields."""
        return _apply(self.graph.starts, self.graph.neighbours, self.conductances, np.ascontiguousarray(fields, float))


@kernel
def _assemble(points: Floats, tets: Ints, tet_edges: Ints, tensors: Floats, edge_count: int) -> tuple[Floats, Floats]:
    conductances, masses = np.zeros(edge_count), np.zeros(len(points))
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
            conductances[tet_edges[cell, edge]] -= coupling / (36 * abs(volume))
        for corner in range(4):
            masses[tets[cell, corner]] += abs(volume) / 4
    return conductances, masses


@kernel
def _apply(starts: Ints, neighbours: Ints, conductances: Floats, fields: Floats) -> Floats:
    currents = np.zeros_like(fields)
    for node in range(len(fields)):
        for slot in range(starts[node], starts[node + 1]):
            other, conductance = neighbours[slot], conductances[slot]
            for column in range(fields.shape[1]):
                currents[node, column] += conductance * (fields[node, column] - fields[other, column])
    return currents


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
