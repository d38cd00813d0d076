"""A heart, ready to simulate."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from twin.anatomy import fibres, segments
from twin.anatomy.coordinates import Coordinates, find_coordinates
from twin.anatomy.electrodes import axes_of
from twin.anatomy.frame import PATIENT_FRAMES, Frame, find_frame
from twin.anatomy.sources import Source, key_of, load_source
from twin.anatomy.surfaces import Boundary
from twin.anatomy.ventricles import find_ventricles
from twin.anatomy.volume import Volume
from twin.cache import cached
from twin.errors import located
from twin.imaging.segmenters import check_device
from twin.io.mesh_file import MeshFile
from twin.progress import Progress, silent
from twin.scenario.schema import Anatomy
from twin.scenario.study import Study
from twin_solvers.arrays import Floats, Ints
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.laplace import LaplaceSolver
from twin_solvers.mesh import cell_means

if TYPE_CHECKING:
    from twin.anatomy.scans import Motion

_COARSE = 4.0  # mm; the cube root of the volume for each node


@dataclass(frozen=True)
class Structure:
    """What is worked out from a mesh, and cached."""

    volume: Volume
    boundary: Boundary
    frame: Frame
    coordinates: Coordinates
    node_surfaces: Ints
    node_segments: Ints
    cell_segments: Ints
    fibres: fibres.Fibres
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Heart(Structure):
    file: MeshFile  # in mm
    scale: float  # mm per unit of the user's file
    patient_frame: str | None = None  # that it lies in, if known
    motion: "Motion | None" = None  # the beat that a scan showed

    @cached_property
    def ruler(self) -> EikonalSolver:
        """Gives distances through the muscle, in mm."""
        return _ruler(self.volume)

    @cached_property
    def seam(self) -> Floats:
        """(cell,) 1 in the middle of the septum, where the two ventricles' muscle meets, and 0 far from it."""
        at = self.coordinates
        return cell_means(self.volume.tets, at.septalness * (1 - at.transmural) ** 2).astype(np.float32)


def build_heart(
    study: Study, electrodes: Floats | None = None, progress: Progress = silent, device: str = "auto"
) -> Heart:
    """The patient's (9, 3) electrodes, if known, orient an LV that comes alone."""
    check_device(device)
    anatomy = study.shared.anatomy
    with located(*key_of(anatomy)):
        source = load_source(study, device, progress)
    with located("anatomy.fibres", anatomy.fibres.file):
        file = study.path(anatomy.fibres.file) if anatomy.fibres.file else None
        given = fibres.read_fibres(file, source.mesh, source.scale) if file else None
    axes = PATIENT_FRAMES.get(source.frame or "") if electrodes is None else axes_of(electrodes)
    inputs = (source, given, anatomy.tags, anatomy.fibres.model_copy(update={"file": None}), axes)
    structure = cached(Structure, inputs, lambda: _work_out(source, anatomy, given, axes, progress))
    motion = source.scan.measured(structure.volume.points, structure.node_segments, progress) if source.scan else None
    return Heart(**vars(structure), file=source.mesh, scale=source.scale, patient_frame=source.frame, motion=motion)


def _work_out(
    source: Source, anatomy: Anatomy, given: MeshFile | None, axes: Floats | None, progress: Progress
) -> Structure:
    with located(*key_of(anatomy)):
        progress("Finding the surfaces", 0, 0)
        found = find_ventricles(source.mesh, anatomy.tags, source.surfaces)
        volume, boundary = found.volume, found.boundary
        progress("Computing coordinates and fibres", 0, 0)
        frame, laplace = find_frame(volume, boundary, axes), LaplaceSolver(volume.points, volume.tets)
        at = find_coordinates(volume, boundary, frame, laplace, _ruler(volume))
    directions = fibres.rule_based(volume, boundary, frame, at, laplace, anatomy.fibres)
    if anatomy.fibres.source != "rule":
        with located("anatomy.fibres", anatomy.fibres.file):
            directions = fibres.with_users_own(directions, volume, source.mesh, given, anatomy.fibres)
    notes = (*source.notes, *found.notes, *_remarks(volume, boundary, axes is not None), *directions.notes)
    by_node, by_cell = segments.node_segments(at), segments.cell_segments(at, volume.tets)
    return Structure(volume, boundary, frame, at, boundary.node_labels(), by_node, by_cell, directions, notes)


def _ruler(volume: Volume) -> EikonalSolver:
    return EikonalSolver(volume.points, volume.tets, np.eye(3))


def _remarks(volume: Volume, boundary: Boundary, has_patient_frame: bool) -> list[str]:
    remarks = []
    if unused := np.count_nonzero(volume.node_of < 0):
        remarks.append(f"{unused} nodes of the mesh are not in the ventricles; their values are NaN.")
    if not boundary.has_rv:
        side = "where the patient's frame suggests" if has_patient_frame else "on its thicker side"
        remarks.append(f"The mesh is an LV alone. Its septum was placed {side}, and the ECG lacks the RV's share.")
    if (spacing := np.cbrt(volume.volumes.sum() / len(volume.points))) > _COARSE:
        remarks.append(f"The mesh is coarse, with nodes {spacing:.1f} mm apart, so the ECG will be jagged.")
    return remarks
