"""Fibre and sheet directions in each cell: by rule, after Bayer 2012, or from the user's fields."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy.coordinates import Coordinates, fixed_values
from twin.anatomy.frame import Frame
from twin.anatomy.surfaces import Boundary, Surface
from twin.anatomy.volume import Volume
from twin.errors import TwinError, suggest
from twin.io import opencarp
from twin.io.mesh_file import MeshFile
from twin.io.meshes import read_mesh
from twin.scenario import schema
from twin_solvers.arrays import Floats, dot, reject, unit
from twin_solvers.laplace import LaplaceSolver
from twin_solvers.mesh import cell_means, node_gradients

_USUAL_NAMES = {"fibre": "(fibre|fiber)s?(direction|orientation|long|0)?|f0|lon", "sheet": "sheets?(direction|0)?|s0"}


@dataclass(frozen=True)
class Fibres:
    fibre: Floats  # (cell, 3) unit vectors
    sheet: Floats  # (cell, 3) unit vectors, perpendicular to the fibres
    notes: tuple[str, ...] = ()


def rule_based(
    volume: Volume, boundary: Boundary, frame: Frame, at: Coordinates, laplace: LaplaceSolver, rule: schema.Fibres
) -> Fibres:
    """Angles vary linearly through the wall, and pass through zero in mid-septum."""
    points, tets = volume.points, volume.tets
    walls = {Surface.EPICARDIUM: 0, Surface.LV_ENDOCARDIUM: -1, Surface.RV_ENDOCARDIUM: 1}
    across = laplace.solve(fixed_values(len(points), *((boundary.nodes(wall), value) for wall, value in walls.items())))
    # Gradients go by way of the nodes, so a cell that lies wholly on one surface still has one.
    outward = cell_means(tets, unit(node_gradients(points, tets, across)))
    outward[cell_means(tets, at.in_rv.astype(float)) > 0.5] *= -1
    outward = _perpendicular(np.zeros_like(outward), outward, frame.apical)
    basal = _perpendicular(outward, cell_means(tets, node_gradients(points, tets, at.apicobasal)), frame.septal)
    around = np.cross(basal, outward)
    inner, free_wall = cell_means(tets, at.transmural), np.clip(2 - 3 * cell_means(tets, at.septalness), 0, 1)
    helix, tilt = (
        np.radians(endocardial * inner + epicardial * (1 - inner) * free_wall)[:, None]
        for endocardial, epicardial in (rule.helix, rule.sheet)
    )
    fibre = np.cos(helix) * around + np.sin(helix) * basal
    return Fibres(fibre, np.cos(tilt) * outward + np.sin(tilt) * np.cross(outward, fibre))


def _perpendicular(direction: Floats, wanted: Floats, *fallbacks: Floats) -> Floats:
    """`wanted` made a unit vector perpendicular to `direction`; where nothing is left of it, the next choice."""
    result = reject(unit(wanted), direction)
    for fallback in (*fallbacks, *np.eye(3)[:2]):
        lost = np.flatnonzero(dot(result, result) < 1e-8)
        result[lost] = reject(np.broadcast_to(fallback, result.shape)[lost], direction[lost])
    return unit(result)


def read_fibres(file: Path, mesh: MeshFile, scale: float) -> MeshFile:
    """A separate file of fibres, in mm. `scale` is mm per unit of the user's files."""
    if file.suffix.lower() in opencarp.FIBRE_SUFFIXES:
        return MeshFile(mesh.points, mesh.tets, cell_data=opencarp.read_fibres(file, len(mesh.tets)))
    cloud = read_mesh(file)
    return replace(cloud, points=cloud.points * scale)


def with_users_own(rule: Fibres, volume: Volume, mesh: MeshFile, file: MeshFile | None, keys: schema.Fibres) -> Fibres:
    """The fibres and sheets of the separate file or of the mesh where there are any, and the rule's elsewhere."""
    source = file or mesh
    fibre, sheet = (
        _on_cells(source, name, volume, by_position=source.points is not mesh.points) if name else None
        for name in (_field_name(source, "fibre", keys.field), _field_name(source, "sheet", keys.sheet_field))
    )
    if fibre is None:
        if file:
            raise TwinError("it has no field with a usual name for fibres. Name one with `field`.")
        return rule
    if not (file or keys.field) and np.ptp(np.abs(fibre), axis=0).max() < 1e-6:
        return Fibres(rule.fibre, rule.sheet, ("The mesh's fibres all point one way, so the rule's replace them.",))
    if keys.helix != schema.Fibres().helix:
        raise TwinError("the mesh has its own fibres, so `helix` would do nothing. Add `source: rule`, or remove it.")
    missing = dot(fibre, fibre) == 0
    fibre = np.where(missing[:, None], rule.fibre, unit(fibre))
    note = "The mesh's own fibres were used" + (f", and the rule's in {missing.sum()} cells." if missing.any() else ".")
    return Fibres(fibre, _perpendicular(fibre, rule.sheet if sheet is None else sheet, rule.sheet), (note,))


def _field_name(source: MeshFile, kind: str, given: str | None) -> str | None:
    names = [name for data in (source.cell_data, source.point_data) for name in data if data[name].shape[1:] == (3,)]
    if given and given not in names:
        raise TwinError(f"there is no vector field '{given}'. {suggest(given, names)}")
    usual = (name for name in names if re.fullmatch(_USUAL_NAMES[kind], re.sub(r"[\s_-]", "", name.lower())))
    return given or next(usual, None)


def _on_cells(source: MeshFile, name: str, volume: Volume, by_position: bool) -> Floats:
    """(cell, 3) vectors, zero where there is none."""
    by_cell = name in source.cell_data
    vectors = unit(np.nan_to_num((source.cell_data if by_cell else source.point_data)[name].astype(float), posinf=0))
    index = volume.file_cells if by_cell else volume.file_nodes
    if by_position:
        theirs = cell_means(source.tets, source.points) if by_cell else source.points
        gaps, index = KDTree(theirs).query(cell_means(volume.tets, volume.points) if by_cell else volume.points)
        if np.median(gaps) > 3:
            raise TwinError(f"its points lie {np.median(gaps):.0f} mm from the mesh's. Use the mesh's frame and unit.")
    if by_cell:
        return vectors[index]
    # A fibre has no sign, so the mean is the corners' principal direction, found by power iteration.
    corners = vectors[index][volume.tets]
    overlaps = np.einsum("cik,cjk->cij", corners, corners)
    mean = corners[np.arange(len(corners)), (overlaps**2).sum(axis=2).argmax(axis=1)]
    for _ in range(4):
        mean = unit(np.einsum("cik,ci->ck", corners, dot(corners, mean[:, None])))
    return mean
