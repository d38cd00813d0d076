"""Surface labels that come with a mesh."""

import re
from dataclasses import replace

import numpy as np

from twin.anatomy.surfaces import ENDOCARDIA, Boundary, Surface
from twin.anatomy.volume import Volume
from twin.errors import TwinError, suggest
from twin.io.mesh_file import MeshFile, has_labels
from twin.scenario.schema import Surfaces
from twin_solvers.arrays import Ints
from twin_solvers.mesh import matching_rows

SURFACE_NAMES = {
    "epicardium": "epi(cardium)?",
    "lv_endocardium": "lv|(lv)?endo(cardium)?|endo(cardium)?lv",
    "rv_endocardium": "rv|rvendo(cardium)?|endo(cardium)?rv",
}


def named_surfaces(mesh: MeshFile) -> Surfaces | None:
    """The labels of a Gmsh file whose physical surfaces have names such as ENDO_LV, ENDO_RV, EPI and BASE."""
    names = {re.sub("[^a-z]", "", name.lower()): tag for name, tag in mesh.surface_names.items()}
    found = {
        key: [names[name] for name in names if re.fullmatch(pattern, name)] for key, pattern in SURFACE_NAMES.items()
    }
    if (
        not found["epicardium"]
        or not found["lv_endocardium"]
        or sum(map(len, found.values())) + ("base" in names) < len(names)
    ):
        return None
    return Surfaces.model_validate({"field": "gmsh:physical", **found})


def apply_surfaces(boundary: Boundary, volume: Volume, mesh: MeshFile, given: Surfaces) -> Boundary:
    on_triangles = given.field in mesh.triangle_data
    values = (mesh.triangle_data if on_triangles else mesh.point_data).get(given.field)
    if values is None or values.size != len(values):
        fields = [*mesh.point_data, *mesh.triangle_data]
        raise TwinError(
            f"the mesh has no labels '{given.field}' on its nodes or triangles. {suggest(given.field, fields)}"
        )
    labels: Ints = np.full(len(values), Surface.BASE, np.int8)
    for surface in (Surface.EPICARDIUM, *ENDOCARDIA):
        labels[has_labels(values.ravel(), getattr(given, surface.name.lower()))] = surface
    if on_triangles:
        count = len(boundary.triangles)
        partner = matching_rows(np.concatenate([boundary.triangles, volume.node_of[mesh.triangles].clip(0)]))[:count]
        labels = np.where(partner >= count, labels[(partner - count).clip(0)], Surface.BASE).astype(np.int8)
    else:
        labels = label_from_corners(labels[volume.file_nodes][boundary.triangles])
    for surface in (Surface.EPICARDIUM, Surface.LV_ENDOCARDIUM, Surface.BASE):
        if not (labels == surface).any():
            raise TwinError(f"the labels leave no {surface.name.lower()}. Correct them, or remove anatomy.surfaces.")
    return replace(boundary, labels=labels)


def label_from_corners(corners: Ints) -> Ints:
    """The majority's label; a face that joins two walls is base."""
    low, middle, high = np.sort(corners, axis=1).T
    bridging = ((low != middle) & (middle != Surface.BASE)) | ((middle != high) & (high != Surface.BASE))
    return np.where(bridging, Surface.BASE, middle).astype(np.int8)
