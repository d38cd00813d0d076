"""The torso's surface and the coronary veins."""

from pathlib import Path

import numpy as np

from twin.errors import TwinError
from twin.io.electrodes import coordinate_columns
from twin.io.meshes import read_mesh
from twin.io.tables import is_number, numbers, read_rows
from twin.units import MILLIMETRES, length_unit
from twin_solvers.arrays import Floats, Ints
from twin_solvers.mesh import boundary

_TORSO_SIZE = (280.0, 2600.0)  # mm across, from a child's chest to a whole body
_TABLES = (".csv", ".tsv", ".txt")


def read_skin(path: Path) -> tuple[Floats, Ints]:
    """(vertex, 3) mm and triangles. A volume mesh stands for its boundary."""
    mesh = read_mesh(path)
    triangles = boundary(mesh.tets)[0] if len(mesh.tets) else mesh.triangles
    if not len(triangles) or not np.isfinite(mesh.points).all() or triangles.max() >= len(mesh.points):
        raise TwinError("it has no whole triangles with finite corners. Give a surface mesh of the skin.")
    size = 2 * np.linalg.norm(mesh.points - mesh.points.mean(axis=0), axis=1).max()
    return mesh.points.astype(float) * MILLIMETRES[length_unit(size, _TORSO_SIZE, "the torso spans")], triangles


def read_points(path: Path, scale: float) -> Floats:
    """(point, 3) mm from a table (in mm unless its header says otherwise), or a mesh with `scale` mm to its unit."""
    if path.suffix.lower() not in _TABLES:
        return read_mesh(path).points * scale
    rows = read_rows(path)
    body = [row for row in rows if sum(map(is_number, row.cells)) >= 3]
    if not body:
        raise TwinError("it has no rows of x, y, z. Add some.")
    columns, unit = coordinate_columns(rows, body[0])
    return numbers([row for row in rows if row.line >= body[0].line], columns) * MILLIMETRES[unit or "mm"]
