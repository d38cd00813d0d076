"""The medium that the wave travels in: anisotropic muscle, a fast endocardial layer and the His-Purkinje tree.

Its nodes are the heart's, followed by the tree's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import ENDOCARDIA
from twin.physiology.purkinje import Tree, lay_branches, plan_of, time_tree
from twin.scar.tissue import Tissue
from twin.scenario.schema import Conduction, Scar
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
    in_muscle: Mask  # (heart node,) part of an excitable cell
    triangles: Ints
    triangle_speeds: Floats
    edges: Ints
    edge_times: Floats  # (edge, 2) ms from each end

    @property
    def heart_nodes(self) -> int:
        return len(self.heart.volume.points)

    @cached_property
    def excitable(self) -> Mask:
        """(heart node,) in the muscle, or part of the fast layer."""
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
            edge_speeds=(lengths * shares(self.edges))[:, None] / np.maximum(self.edge_times, 0.01),
        )


@dataclass(frozen=True)
class Substrate:
    """What the heart and its scar settle, whatever the speeds."""

    heart: Heart
    cell_shares: Floats  # (cell,) of the healthy speeds
    lining: Floats  # (boundary triangle,) likewise, for the fast layer
    alive: Floats  # (node,) likewise, for the tree over it
    in_muscle: Mask

    @classmethod
    def of(cls, heart: Heart, tissue: Tissue) -> "Substrate":
        boundary, cell_shares, alive = heart.boundary, tissue.speeds, np.zeros(len(heart.volume.points))
        lining = np.where(tissue.scar.endocardium_survives, 1.0, cell_shares[boundary.cells])
        np.maximum.at(alive, boundary.triangles, lining[:, None])
        in_muscle = np.zeros(len(alive), bool)
        in_muscle[np.compress(cell_shares > 0, heart.volume.tets, axis=0)] = True
        return cls(heart, cell_shares, lining, alive, in_muscle)


def build_pathways(substrate: Substrate, tree: Tree, keys: Conduction) -> Pathways:
    heart, lining, alive = substrate.heart, substrate.lining, substrate.alive
    boundary, size, left = heart.boundary, len(heart.volume.points), 1 - keys.slowing
    fast = np.isin(boundary.labels, ENDOCARDIA)
    fast &= cell_means(boundary.triangles, heart.coordinates.apicobasal) < keys.endocardium.extent

    nodes, parents, around = np.arange(len(tree.points)), tree.layout.parents, alive[tree.beside]
    edges = np.vstack([size + np.stack([nodes, parents], axis=1)[1:], tree.feet + np.array([size, 0])])
    times = np.concatenate([np.repeat(tree.cable_times[1:, None], 2, axis=1), tree.foot_times])
    shares = left * np.concatenate([np.minimum(around, around[parents])[1:], alive[tree.feet[:, 1]]])
    conducting = np.isfinite(times[:, 0]) & (shares > 0)
    cell_shares = substrate.cell_shares * np.exp(np.float32(np.log(keys.speed.mid_septum)) * heart.seam)
    speeds = left * np.array([keys.speed.fibre, keys.speed.sheet, keys.speed.normal])
    layer_speeds = left * keys.endocardium.speed * lining[fast]
    return Pathways(
        heart,
        tree,
        speeds,
        cell_shares,
        substrate.in_muscle,
        boundary.triangles[fast],
        layer_speeds,
        edges[conducting],
        times[conducting] / shares[conducting, None],
    )


class Wiring:
    """Builds one heart's pathways, and keeps the parts that neighbouring cases share. Safe across threads."""

    def __init__(self, heart: Heart, tissue: Callable[[Scar], Tissue]) -> None:
        self.heart = heart
        self._branches = lru_cache(32)(partial(lay_branches, heart))  # enough for an ensemble
        self.substrate = lru_cache(4)(lambda scar: Substrate.of(heart, tissue(scar)))

    def tree(self, keys: Conduction) -> Tree:
        return time_tree(self._branches(plan_of(keys)), keys)

    def pathways(self, scar: Scar, keys: Conduction) -> Pathways:
        return build_pathways(self.substrate(scar), self.tree(keys), keys)
