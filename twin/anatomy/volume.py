"""The chosen cells of a mesh file as one clean piece of muscle, in mm."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull, KDTree, QhullError

from twin.errors import TwinError
from twin.io.mesh_file import MeshFile
from twin.units import length_unit
from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.mesh import components, signed_volumes

MAX_CELLS = 30_000_000
_SIZE = (28.0, 270.0)  # mm across a heart, from a rabbit's to four dilated chambers
_LARGEST_ISLAND = 0.05  # share of the volume


@dataclass(frozen=True)
class Volume:
    points: Floats  # (node, 3) mm
    tets: Ints  # (cell, 4), positively wound
    volumes: Floats  # (cell,) mm³
    file_nodes: Ints  # each node's number in the file
    file_cells: Ints  # likewise each cell's, among the file's tetrahedra
    node_of: Ints  # for each of the file's nodes, ours, or -1

    @cached_property
    def file_order(self) -> Ints:
        """Our cells in the order of the file."""
        return np.argsort(self.file_cells)


def check_mesh(mesh: MeshFile, stated_unit: str | None) -> str:
    """Refuse what cannot be a heart's mesh, and return its unit."""
    if not len(mesh.tets) or mesh.points.shape[1] != 3:
        raise TwinError("it has no tetrahedra. If it is a surface, give it as anatomy.surface.")
    if len(mesh.tets) > MAX_CELLS:
        raise TwinError(f"it has over {MAX_CELLS:,} tetrahedra. Coarsen it; edges of 1-2 mm are enough.")
    if mesh.tets.min() < 0 or mesh.tets.max() >= len(mesh.points):
        raise TwinError(f"its cells use nodes outside 0-{len(mesh.points) - 1}. Check whether they count from 1.")
    if len(bad := np.flatnonzero(~np.isfinite(mesh.points).all(axis=1))):
        raise TwinError(f"node {bad[0]} has a NaN or infinite coordinate ({len(bad)} in all). Repair the mesh.")
    used = mesh.points[np.bincount(mesh.tets.ravel(), minlength=len(mesh.points)) > 0].astype(float)
    try:
        hull = used[ConvexHull(used).vertices]
    except QhullError as error:
        raise TwinError("it is flat. Give a three-dimensional mesh of the ventricles.") from error
    far = hull[np.linalg.norm(hull - used.mean(axis=0), axis=1).argmax()]
    return length_unit(
        np.linalg.norm(hull - far, axis=1).max(), _SIZE, "the mesh is no heart's size: it spans", stated_unit
    )


def extract(points: Floats, tets: Ints, chosen: Mask) -> Volume:
    """The main body of the chosen cells, without flat or repeated cells and small islands."""
    tets = np.ascontiguousarray(tets, np.int32)
    signed = signed_volumes(points, tets)
    cells = np.flatnonzero(chosen & (np.abs(signed) > 1e-9 * np.abs(signed).mean()))
    same_as = np.arange(len(points), dtype=np.int32)
    pieces = components(tets[cells], len(points))
    if np.ptp(pieces[tets[cells, 0]]):  # parts that were saved apart repeat the nodes between them
        pairs = KDTree(points).query_pairs(1e-4, output_type="ndarray")
        np.minimum.at(same_as, pairs[:, 1], pairs[:, 0])
        pieces = components(same_as[tets[cells]], len(points))
    piece = pieces[same_as[tets[cells, 0]]]
    sizes = np.bincount(piece, np.abs(signed[cells]))
    if sizes.max() < (1 - _LARGEST_ISLAND) * sizes.sum():
        raise TwinError(f"it falls into {np.count_nonzero(sizes)} separate pieces. Join them, or pick one by its tags.")
    cells = cells[piece == sizes.argmax()]
    nodes = _in_canonical_order(points, np.flatnonzero(np.bincount(same_as[tets[cells]].ravel())))
    node_of = np.full(len(points), -1, np.int32)
    node_of[nodes] = np.arange(len(nodes))
    node_of = node_of[same_as]
    corners = np.sort(node_of[tets[cells]], axis=1)
    order = _distinct_rows(corners)
    signed = signed_volumes(points[nodes], corners := corners[order])
    corners[signed < 0, :2] = corners[signed < 0, 1::-1]
    return Volume(points[nodes], corners, np.abs(signed), nodes, cells[order], node_of)


def _in_canonical_order(points: Floats, nodes: Ints) -> Ints:
    """By distance from the outermost node. Neighbours lie close in memory, and the file's numbering leaves no trace."""
    offsets = points[nodes] - points[nodes].mean(axis=0)
    outermost = offsets[np.linalg.norm(offsets, axis=1).argmax()]
    return nodes[np.argsort(np.linalg.norm(offsets - outermost, axis=1))]


def _distinct_rows(corners: Ints) -> Ints:
    """The order that sorts the rows, without repeats: Gmsh writes a cell once for each group that it is in."""
    halves = corners[:, ::2].astype(np.int64) << 32 | corners[:, 1::2]
    order = np.lexsort(halves.T[::-1])
    return order[np.append(True, np.diff(halves[order], axis=0).any(axis=1))]
