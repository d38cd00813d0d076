"""A coarse copy of a heart, for work that takes hundreds of beats."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy import meshing
from twin.anatomy.coordinates import Coordinates
from twin.anatomy.fibres import Fibres
from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import ENDOCARDIA, Surface
from twin.anatomy.ventricles import Ventricles, find_ventricles
from twin.errors import TwinError
from twin_solvers.arrays import Floats, Ints
from twin_solvers.mesh import cell_means

_RESOLUTIONS = (3.0, 2.5, 2.1)  # mm; thin walls need the finer ones
_NODE_VOLUME = 0.3  # over the cube of the resolution; a heart whose nodes have more is coarse already


@dataclass(frozen=True)
class Coarse:
    heart: Heart
    nodes: Ints  # for each of its nodes, the original's that it takes after
    cells: Ints  # likewise


def coarsen(heart: Heart) -> Coarse:
    """New tetrahedra with the original's coordinates and fibres; or the original, if it is coarse or will not mesh."""
    volume, boundary = heart.volume, heart.boundary
    nodes, triangles = np.unique(boundary.triangles, return_inverse=True)
    for resolution in _RESOLUTIONS:
        if volume.volumes.sum() / len(volume.points) < _NODE_VOLUME * resolution**3:
            with suppress(TwinError):
                mesh = meshing.mesh_surface(volume.points[nodes], triangles.reshape(-1, 3), resolution, boundary.labels)
                return _sampled(heart, find_ventricles(mesh, None, meshing.surface_labels(mesh)))
    return Coarse(heart, np.arange(len(volume.points)), np.arange(len(volume.tets)))


def nearest(points: Floats, among: Floats) -> Ints:
    return KDTree(among, balanced_tree=False, compact_nodes=False).query(points)[1]


def _sampled(heart: Heart, coarse: Ventricles) -> Coarse:
    fine, volume, boundary = heart.volume, coarse.volume, coarse.boundary
    nodes = nearest(volume.points, fine.points)
    for surface in (Surface.EPICARDIUM, *ENDOCARDIA[: 1 + boundary.has_rv]):
        ours, theirs = boundary.nodes(surface), heart.boundary.nodes(surface)
        nodes[ours] = theirs[nearest(volume.points[ours], fine.points[theirs])]
    cells = nearest(cell_means(volume.tets, volume.points), cell_means(fine.tets, fine.points))
    at = {name: values if name == "apex" else values[nodes] for name, values in vars(heart.coordinates).items()}
    copy = replace(
        heart,
        volume=volume,
        boundary=boundary,
        coordinates=Coordinates(**at),
        node_surfaces=boundary.node_labels(),
        node_segments=heart.node_segments[nodes],
        cell_segments=heart.cell_segments[cells],
        fibres=Fibres(heart.fibres.fibre[cells], heart.fibres.sheet[cells]),
    )
    return Coarse(copy, nodes, cells)
