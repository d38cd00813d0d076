"""The medium that the wave travels in: anisotropic muscle, a fast endocardial layer and the His-Purkinje tree.

Its nodes are the heart's, followed by the tree's.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import ENDOCARDIA
from twin.physiology.purkinje import Tree
from twin.scar.tissue import Tissue
from twin.scenario.schema import Conduction
from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.mesh import cell_means
from twin_solvers.stiffness import fibre_tensors


@dataclass(frozen=True)
class Pathways:
    heart: Heart
    tree: Tree
    muscle_speeds: Floats  # (3,) fibre, sheet and normal
    cell_shares: Floats  # (cell,) of those speeds
    triangles: Ints
    triangle_speeds: Floats
    edges: Ints
    edge_times: Floats

    @property
    def heart_nodes(self) -> int:
        return len(self.heart.volume.points)

    @cached_property
    def in_muscle(self) -> Mask:
        """(heart node,) part of an excitable cell."""
        return np.bincount(self.heart.volume.tets[self.cell_shares > 0].ravel(), minlength=self.heart_nodes) > 0

    @cached_property
    def excitable(self) -> Mask:
        """(heart node,) that, or part of the fast layer."""
        return self.in_muscle | (
            np.bincount(self.triangles[self.triangle_speeds > 0].ravel(), minlength=self.heart_nodes) > 0
        )

    @cached_property
    def rested(self) -> EikonalSolver:
        return self.solver(None)

    def solver(self, readiness: Floats | None) -> EikonalSolver:
        """`readiness` is each node's share of its rested speed. An element that has a node at 0 does not conduct."""

        def shares(cells: Ints) -> Floats | float:
            return (
                1.0
                if readiness is None
                else cell_means(cells, readiness) * (cell_means(cells, 1.0 * (readiness == 0)) == 0)
            )

        volume, fibres = self.heart.volume, self.heart.fibres
        # A cable is given by its time, so the tree's nodes are put anywhere distinct.
        points = np.vstack([volume.points, volume.points.max(axis=0) + 1 + np.arange(len(self.tree.points))[:, None]])
        lengths = np.linalg.norm(points[self.edges[:, 0]] - points[self.edges[:, 1]], axis=1)
        return EikonalSolver(
            points,
            volume.tets,
            fibre_tensors(
                fibres.fibre, fibres.sheet, self.muscle_speeds**2, (self.cell_shares * shares(volume.tets)) ** 2
            ),
            triangles=self.triangles,
            triangle_speeds=self.triangle_speeds * shares(self.triangles),
            edges=self.edges,
            edge_speeds=lengths / np.maximum(self.edge_times, 0.01) * shares(self.edges),
        )


def build_pathways(heart: Heart, tissue: Tissue, tree: Tree, keys: Conduction) -> Pathways:
    boundary, size, left = heart.boundary, len(heart.volume.points), 1 - keys.slowing
    cell_shares = tissue.speeds
    lining = np.where(tissue.scar.endocardium_survives, 1.0, cell_shares[boundary.cells])
    fast = np.isin(boundary.labels, ENDOCARDIA)
    fast &= cell_means(boundary.triangles, heart.coordinates.apicobasal) < keys.endocardium.extent

    alive = np.zeros(size)
    np.maximum.at(alive, boundary.triangles, lining[:, None])
    nodes, parents, around = np.arange(len(tree.points)), tree.layout.parents, alive[tree.beside]
    edges = np.vstack([size + np.stack([nodes, parents], axis=1)[1:], tree.feet + np.array([size, 0])])
    times = np.concatenate([tree.cable_times[1:], tree.foot_times])
    shares = left * np.concatenate([np.minimum(around, around[parents])[1:], alive[tree.feet[:, 1]]])
    conducting = np.isfinite(times) & (shares > 0)
    seam = cell_means(heart.volume.tets, heart.coordinates.septalness * (1 - heart.coordinates.transmural) ** 2)
    cell_shares = cell_shares * keys.speed.mid_septum**seam
    speeds = left * np.array([keys.speed.fibre, keys.speed.sheet, keys.speed.normal])
    layer_speeds = left * keys.endocardium.speed * lining[fast]
    return Pathways(
        heart,
        tree,
        speeds,
        cell_shares,
        boundary.triangles[fast],
        layer_speeds,
        edges[conducting],
        times[conducting] / shares[conducting],
    )
