"""Draw a lattice mesh onto the creases of its surface, and give it the surface's volume."""

import numpy as np
from scipy.spatial import KDTree

from twin_solvers import shell
from twin_solvers.arrays import Floats, Ints, dot, unit
from twin_solvers.mesh import area_vectors, node_shares
from twin_solvers.quality import improve, move_nodes

_CREASE = np.cos(np.radians(40))
_FLOOR, _GOAL = np.sin(np.radians([14, 16]))  # dihedral angles that no move may go below, and that cells should have
_VOLUME_ERROR = 0.002  # below this share, the nodes stay on the surface


def fit(points: Floats, tets: Ints, faces: Ints, source: Floats, triangles: Ints, resolution: float) -> None:
    """Move the points in place. `faces` bound the tetrahedra; the surface is `triangles` on the `source` nodes."""
    outer = np.unique(faces)
    leeway = np.full(len(points), 0.4 * resolution)
    leeway[outer] = 0.1 * resolution
    improve(points, tets, leeway, _GOAL)

    creases = _crease_samples(source, triangles, resolution / 4)
    if len(creases):
        distances, nearest = KDTree(points[outer]).query(creases)
        order = np.argsort(distances)
        order = order[distances[order] < resolution]
        nodes, first = np.unique(outer[nearest[order]], return_index=True)
        move_nodes(points, tets, nodes, creases[order[first]] - points[nodes], _FLOOR)

    wanted = shell.enclosed_volume(source, triangles)
    for _ in range(3):  # flat faces cut the corners of a curved wall
        lacking = wanted - shell.enclosed_volume(points, faces)
        if abs(lacking) < _VOLUME_ERROR * wanted:
            break
        normals = np.stack([node_shares(faces, part, len(points)) for part in area_vectors(points, faces).T], axis=1)
        depth = np.clip(lacking / np.linalg.norm(normals, axis=1).sum(), -0.02 * resolution, 0.02 * resolution)
        move_nodes(points, tets, outer, depth * unit(normals[outer]), _FLOOR)


def _crease_samples(points: Floats, triangles: Ints, spacing: float) -> Floats:
    pairs, normals = shell.edge_uses(triangles)[1], unit(area_vectors(points, triangles))
    sharp = pairs[dot(normals[pairs[:, 0] // 3], normals[pairs[:, 1] // 3]) < _CREASE, 0]
    starts, ends = points[shell.sides(triangles)[sharp].T]
    counts = np.ceil(np.linalg.norm(ends - starts, axis=1) / spacing).astype(int)
    edge = np.repeat(np.arange(len(counts)), counts)
    shares = (np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge] + 0.5) / counts[edge]
    return starts[edge] + shares[:, None] * (ends - starts)[edge]
