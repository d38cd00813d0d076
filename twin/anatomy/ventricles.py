"""Pick the ventricles out of a mesh file, and label their boundary."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from twin.anatomy.given_surfaces import apply_surfaces, named_surfaces
from twin.anatomy.labelling import find_surfaces
from twin.anatomy.surfaces import Boundary, Surface
from twin.anatomy.volume import Volume, extract
from twin.errors import TwinError, located
from twin.io.mesh_file import MeshFile
from twin.scenario.schema import Surfaces, Tags
from twin_solvers import mesh as topology
from twin_solvers.arrays import Mask

_CANDIDATE_REGIONS = 4  # the ventricles are among this many of the largest


@dataclass(frozen=True)
class Ventricles:
    volume: Volume
    boundary: Boundary
    notes: tuple[str, ...] = ()


def find_ventricles(mesh: MeshFile, tags: Tags | None, given: Surfaces | None) -> Ventricles:
    """The mesh is in mm."""
    surfaces = given or named_surfaces(mesh)
    if tags:
        with located("anatomy.tags"):
            if not tags.lv:
                raise TwinError("lv is missing. Give the left ventricle's tags.")
            lv, rv = (mesh.tagged(tags.field, wanted) for wanted in (tags.lv, tags.rv))
        return _labelled(mesh, lv | rv, surfaces, lv if (lv ^ rv).any() and rv.any() else None)
    try:
        return _labelled(mesh, np.ones(len(mesh.tets), bool), surfaces)
    except TwinError:
        if not given and (picked := _largest_two_chambers(mesh)):
            return picked
        raise


def _labelled(mesh: MeshFile, chosen: Mask, surfaces: Surfaces | None = None, lv: Mask | None = None) -> Ventricles:
    volume = extract(mesh.points, mesh.tets, chosen)
    triangles, cells = topology.boundary(volume.tets)
    boundary = Boundary(volume.points, triangles, cells, np.zeros(len(cells), np.int8))
    if surfaces:
        with located("anatomy.surfaces"):
            boundary = apply_surfaces(boundary, volume, mesh, surfaces)
    else:
        boundary = find_surfaces(boundary, None if lv is None else lv[volume.file_cells])
    dropped = np.count_nonzero(chosen) - len(volume.tets)
    notes = [f"{dropped} flat, repeated or detached tetrahedra were left out."] if dropped else []
    return Ventricles(volume, boundary, tuple(notes))


def _largest_two_chambers(mesh: MeshFile) -> Ventricles | None:
    """In a tagged whole heart, the largest pair of regions that each wall a cavity of their own."""
    volumes = np.abs(topology.signed_volumes(mesh.points, np.ascontiguousarray(mesh.tets, np.int32)))
    for field, tags in mesh.tag_fields().items():
        values, index = np.unique(tags, return_inverse=True)
        largest = values[np.argsort(-np.bincount(index, volumes))[:_CANDIDATE_REGIONS]]
        for first, second in combinations(largest, 2) if len(values) > 2 else ():
            try:
                found = _labelled(mesh, (tags == first) | (tags == second))
            except TwinError:
                continue
            boundary = found.boundary
            in_first = tags[found.volume.file_cells[boundary.cells]] == first
            walls = [boundary.areas * (boundary.labels == s) for s in (Surface.LV_ENDOCARDIUM, Surface.RV_ENDOCARDIUM)]
            # The larger region is the LV, and lines the septal side of the RV as well.
            if (
                boundary.has_rv
                and walls[0] @ in_first > 0.9 * walls[0].sum()
                and walls[1] @ ~in_first > 0.4 * walls[1].sum()
            ):
                note = (
                    f"The ventricles were taken to be {field} {first} (LV) and {second} (RV); anatomy.tags overrides."
                )
                return Ventricles(found.volume, boundary, (*found.notes, note))
    return None
