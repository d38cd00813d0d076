"""Each source of anatomy, brought to tetrahedra in mm."""

import glob
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from twin.anatomy import meshing
from twin.anatomy.frame import posed
from twin.anatomy.volume import check_mesh
from twin.cache import cached
from twin.errors import TwinError
from twin.io.mesh_file import MeshFile
from twin.io.meshes import read_mesh
from twin.scenario.schema import Anatomy, Surfaces
from twin.scenario.study import Study
from twin.units import MILLIMETRES
from twin_models import template
from twin_solvers.arrays import Floats, Ints

DEFAULT_RESOLUTION = 1.5  # mm


@dataclass(frozen=True)
class Source:
    mesh: MeshFile  # in mm
    scale: float  # mm per unit of the user's file
    surfaces: Surfaces | None  # how the mesh labels its boundary
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Filled:
    points: Floats
    tets: Ints
    triangles: Ints
    labels: Ints


def key_of(anatomy: Anatomy) -> tuple[str, str]:
    """The scenario key and the file that errors about the heart refer to."""
    if anatomy.mesh:
        return "anatomy.mesh", anatomy.mesh
    return (
        ("anatomy.surface", anatomy.surface[0] * (len(anatomy.surface) == 1))
        if anatomy.surface
        else ("anatomy.shape", "")
    )


def load_source(study: Study) -> Source:
    anatomy = study.shared.anatomy
    if anatomy.mesh:
        mesh = read_mesh(study.path(anatomy.mesh))
        scale = MILLIMETRES[check_mesh(mesh, anatomy.units)]
        return Source(replace(mesh, points=np.array(mesh.points, float, order="C") * scale), scale, anatomy.surfaces)
    resolution = anatomy.resolution or DEFAULT_RESOLUTION
    if anatomy.surface:
        surface = meshing.read_surface(_parts(study), anatomy.units, anatomy.surfaces)
        mesh = replace(_fill(surface.points, surface.triangles, surface.labels, resolution), files=surface.files)
        return Source(mesh, surface.scale, meshing.surface_labels(mesh), surface.notes)
    try:
        shape = template.build(template.Shape(**(anatomy.shape.model_dump(exclude_none=True) if anatomy.shape else {})))
    except ValueError as error:
        raise TwinError(f"{str(error).rstrip('.')}. Choose numbers that suit each other.") from error
    mesh = _fill(shape.points, shape.triangles, shape.labels, resolution)
    return Source(replace(mesh, points=mesh.points @ posed(anatomy.axis).axes), 1.0, meshing.surface_labels(mesh))


def _parts(study: Study) -> list[Path]:
    paths = []
    for name in study.shared.anatomy.surface:
        matches = sorted(glob.glob(name, root_dir=study.folder)) if "*" in name else []  # noqa: PTH207 (may be absolute)
        paths += [study.path(match) for match in matches or [name]]
    return paths


def _fill(points: Floats, triangles: Ints, labels: Ints | None, resolution: float) -> MeshFile:
    def build() -> _Filled:
        mesh = meshing.mesh_surface(points, triangles, resolution, labels)
        return _Filled(
            mesh.points, mesh.tets, mesh.triangles, mesh.triangle_data.get(meshing.LABEL_FIELD, np.empty(0, int))
        )

    filled = cached(_Filled, (points, triangles, labels, float(resolution)), build)
    return MeshFile(
        filled.points, filled.tets, triangles=filled.triangles, triangle_data={meshing.LABEL_FIELD: filled.labels}
    )
