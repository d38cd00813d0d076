"""A heart, ready to simulate."""

from dataclasses import dataclass

import numpy as np

from twin.anatomy import fibres, segments
from twin.anatomy.coordinates import Coordinates, find_coordinates
from twin.anatomy.frame import TYPICAL, Frame, find_frame
from twin.anatomy.surfaces import Boundary
from twin.anatomy.ventricles import find_ventricles
from twin.anatomy.volume import Volume, check_mesh
from twin.errors import located
from twin.io.mesh_file import MeshFile
from twin.io.meshes import read_mesh
from twin.progress import Progress, silent
from twin.scenario.study import Study
from twin.units import MILLIMETRES
from twin_models.simple_heart import SimpleHeart
from twin_solvers.arrays import Floats, Ints
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.laplace import LaplaceSolver
from twin_solvers.lattice import cut, stuff

DEFAULT_RESOLUTION = 2.0  # mm
_COARSE = 4.0  # mm; the cube root of the volume for each node


@dataclass(frozen=True)
class Heart:
    file: MeshFile
    scale: float  # mm per unit of the file
    volume: Volume
    boundary: Boundary
    frame: Frame
    coordinates: Coordinates
    node_segments: Ints
    cell_segments: Ints
    fibres: fibres.Fibres
    ruler: EikonalSolver  # gives distances through the muscle, in mm
    notes: tuple[str, ...]


def built_in_mesh(resolution: float = DEFAULT_RESOLUTION, shape: SimpleHeart | None = None) -> MeshFile:
    """The simple heart, posed at the typical angle in the LPS frame."""
    shape = shape or SimpleHeart()
    points, tets = cut(*stuff(shape.level_set, *shape.bounds(), resolution), shape.above_base)
    return MeshFile(points @ TYPICAL.axes, tets)


def build_heart(study: Study, electrodes: Floats | None = None, progress: Progress = silent) -> Heart:
    """The patient's (9, 3) electrodes, if known, orient an LV that comes alone."""
    anatomy = study.shared.anatomy
    with located("anatomy.mesh", anatomy.mesh):
        progress("Reading the mesh" if anatomy.mesh else "Meshing the built-in heart", 0, 0)
        mesh = (
            read_mesh(study.path(anatomy.mesh))
            if anatomy.mesh
            else built_in_mesh(anatomy.resolution or DEFAULT_RESOLUTION)
        )
        scale = MILLIMETRES[check_mesh(mesh, anatomy.units)]
        progress("Finding the surfaces", 0, 0)
        found = find_ventricles(mesh, np.array(mesh.points, float, order="C") * scale, anatomy)
        volume, boundary = found.volume, found.boundary
        progress("Computing coordinates and fibres", 0, 0)
        frame = find_frame(volume, boundary, electrodes)
        laplace, ruler = LaplaceSolver(volume.points, volume.tets), EikonalSolver(volume.points, volume.tets, np.eye(3))
        at = find_coordinates(volume, boundary, frame, laplace, ruler)
    directions = fibres.rule_based(volume, boundary, frame, at, laplace, anatomy.fibres)
    if anatomy.fibres.source != "rule":
        with located("anatomy.fibres", anatomy.fibres.file):
            file = study.path(anatomy.fibres.file) if anatomy.fibres.file else None
            directions = fibres.with_users_own(directions, volume, mesh, scale, file, anatomy.fibres)
    notes = (*found.notes, *_remarks(volume, boundary, electrodes is not None), *directions.notes)
    by_node, by_cell = segments.node_segments(at), segments.cell_segments(at, volume.tets)
    return Heart(mesh, scale, volume, boundary, frame, at, by_node, by_cell, directions, ruler, notes)


def _remarks(volume: Volume, boundary: Boundary, has_electrodes: bool) -> list[str]:
    remarks = []
    if unused := np.count_nonzero(volume.node_of < 0):
        remarks.append(f"{unused} nodes of the mesh are not in the ventricles; their values are NaN.")
    if not boundary.has_rv:
        side = "where the electrodes suggest" if has_electrodes else "on its thicker side"
        remarks.append(f"The mesh is an LV alone. Its septum was placed {side}, and the ECG lacks the RV's share.")
    if (spacing := np.cbrt(volume.volumes.sum() / len(volume.points))) > _COARSE:
        remarks.append(f"The mesh is coarse, with nodes {spacing:.1f} mm apart, so the ECG will be jagged.")
    return remarks
