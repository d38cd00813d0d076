"""Each source of anatomy, brought to tetrahedra in mm."""

import glob
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from twin.anatomy import meshing
from twin.anatomy.frame import posed
from twin.anatomy.volume import check_mesh
from twin.cache import cached
from twin.errors import TwinError
from twin.io.echo.voxels import is_volume_file
from twin.io.mesh_file import MeshFile
from twin.io.meshes import read_mesh
from twin.io.nifti import is_nifti
from twin.progress import Progress, silent
from twin.scenario.fields import changed
from twin.scenario.schema import Anatomy, Axis, Surfaces
from twin.scenario.schema.anatomy import SCANS
from twin.scenario.study import Study
from twin.units import MILLIMETRES
from twin_models import template
from twin_solvers.arrays import Floats, Ints

if TYPE_CHECKING:
    from twin.anatomy.scans import Scan

DEFAULT_RESOLUTION = 1.5  # mm
_FINER = (1.3, 1.1, 0.9)  # for a scanned heart whose walls are too thin or too close for that


@dataclass(frozen=True)
class Source:
    mesh: MeshFile  # in mm
    scale: float  # mm per unit of the user's file
    surfaces: Surfaces | None  # how the mesh labels its boundary
    notes: tuple[str, ...] = ()
    frame: str | None = None  # the patient frame that the mesh is in
    scan: "Scan | None" = field(default=None, compare=False)


@dataclass(frozen=True)
class _Filled:
    points: Floats
    tets: Ints
    triangles: Ints
    labels: Ints
    resolution: float


def key_of(anatomy: Anatomy) -> tuple[str, str]:
    """The scenario key and the file that errors about the heart refer to."""
    given = getattr(anatomy, anatomy.source)
    names = [given] if isinstance(given, str) else given if isinstance(given, tuple) else []
    shown = len(names) == 1 and not _names_dicom(anatomy)
    return f"anatomy.{anatomy.source}", names[0] if shown else ""


def without_dicom_path(study: Study) -> Study:
    """The study as a result may record it."""
    if not _names_dicom(study.shared.anatomy):
        return study
    hidden = {"anatomy.echo": ("<echo export>",)} if study.shared.anatomy.echo else {"anatomy.cine": ("<DICOM study>",)}
    return replace(study, shared=changed(study.shared, hidden))


def _names_dicom(anatomy: Anatomy) -> bool:
    """Such a path is never shown, since exports are often named after the patient."""
    return not (all(map(is_nifti, map(Path, anatomy.cine))) and all(map(is_volume_file, map(Path, anatomy.echo))))


def load_source(study: Study, device: str = "auto", progress: Progress = silent) -> Source:
    anatomy = study.shared.anatomy
    if anatomy.source in SCANS:
        from twin.anatomy.scans import read_scan  # its imports would slow every other source

        return _end_diastole(read_scan(study, device, progress), anatomy, progress)
    progress("Reading the mesh" if anatomy.mesh else "Making the tetrahedra", 0, 0)
    if anatomy.mesh:
        mesh = read_mesh(study.path(anatomy.mesh))
        scale = MILLIMETRES[check_mesh(mesh, anatomy.units)]
        mesh = replace(mesh, points=np.array(mesh.points, float, order="C") * scale)
        return Source(mesh, scale, anatomy.surfaces, frame=anatomy.frame)
    resolution = anatomy.resolution or DEFAULT_RESOLUTION
    if anatomy.surface:
        surface = meshing.read_surface(_parts(study), anatomy.units, anatomy.surfaces)
        mesh = replace(_fill(surface.points, surface.triangles, surface.labels, resolution)[0], files=surface.files)
        return Source(mesh, surface.scale, meshing.surface_labels(mesh), surface.notes, anatomy.frame)
    try:
        shape = template.build(template.Shape(**(anatomy.shape.model_dump(exclude_none=True) if anatomy.shape else {})))
    except ValueError as error:
        raise TwinError(f"{str(error).rstrip('.')}. Choose numbers that suit each other.") from error
    mesh = _fill(shape.points, shape.triangles, shape.labels, resolution)[0]
    return Source(replace(mesh, points=mesh.points @ posed(anatomy.axis).axes), 1.0, meshing.surface_labels(mesh))


def _end_diastole(scan: "Scan", anatomy: Anatomy, progress: Progress) -> Source:
    heart, in_patient_frame = scan.surface, scan.drawing.contours.in_patient_frame
    if in_patient_frame and anatomy.axis != Axis():
        raise TwinError("it gives the heart's own pose in the patient. Remove anatomy.axis.")
    progress("Making the tetrahedra", 0, 0)
    choices = (anatomy.resolution,) if anatomy.resolution else (DEFAULT_RESOLUTION, *_FINER)
    mesh, used = _fill(heart.points[heart.end_diastole], heart.triangles, heart.labels, *choices)
    notes = (*scan.notes, *[f"The walls are thin, so the tetrahedra have edges of {used:g} mm."] * (used != choices[0]))
    return Source(mesh, 1.0, meshing.surface_labels(mesh), notes, "lps" if in_patient_frame else None, scan)


def _parts(study: Study) -> list[Path]:
    paths = []
    for name in study.shared.anatomy.surface:
        matches = sorted(glob.glob(name, root_dir=study.folder)) if "*" in name else []  # noqa: PTH207 (may be absolute)
        paths += [study.path(match) for match in matches or [name]]
    return paths


def _fill(points: Floats, triangles: Ints, labels: Ints | None, *resolutions: float) -> tuple[MeshFile, float]:
    """The mesh at the first of the resolutions that keeps the walls whole, and that resolution."""

    def build(resolution: float, *finer: float) -> _Filled:
        try:
            mesh = meshing.mesh_surface(points, triangles, resolution, labels)
        except TwinError:
            if not finer:
                raise
            return build(*finer)
        found = mesh.triangle_data.get(meshing.LABEL_FIELD, np.empty(0, int))
        return _Filled(mesh.points, mesh.tets, mesh.triangles, found, resolution)

    filled = cached(_Filled, (points, triangles, labels, np.array(resolutions, float)), lambda: build(*resolutions))
    fields = {meshing.LABEL_FIELD: filled.labels}
    return MeshFile(filled.points, filled.tets, triangles=filled.triangles, triangle_data=fields), filled.resolution
