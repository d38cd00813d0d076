"""Read any tetrahedral mesh: openCARP ourselves, VTK's formats with PyVista and the rest with meshio."""

import contextlib
import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from twin.errors import TwinError
from twin.io import opencarp
from twin.io.mesh_file import Fields, MeshFile

MAX_BYTES = 4 * 10**9
_VTK_SUFFIXES = {".vtk", ".vtu", ".vtp", ".pvtu", ".pvtk", ".vtm", ".vtmb", ".pvd", ".vtkhdf"}
_VTK_TETS, _VTK_TRIANGLES = [10, 24, 71], [5, 22, 69]  # linear, quadratic, Lagrange; the corners come first
_VTK_OTHER_SOLIDS = [11, 12, 13, 14, 25, 26, 27, 29, 42]


def read_mesh(path: Path) -> MeshFile:
    if path.suffix.lower() in opencarp.SUFFIXES or not path.is_file():
        return opencarp.read_mesh(path)
    if not 0 < path.stat().st_size <= MAX_BYTES:
        raise TwinError(
            f"the file is empty or over {MAX_BYTES // 10**9} GB. Export the mesh again, coarser if need be."
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            return _with_meshio(path) if _meshio_formats(path) else _with_pyvista(path)
    except TwinError:
        raise
    except Exception as error:  # both libraries pass on whatever their parsers raise
        reason = (str(error).splitlines() or [type(error).__name__])[0][:100]
        raise TwinError(f"cannot be read as a mesh ({reason}). Export it again, for example as .vtu.") from error


def _meshio_formats(path: Path) -> list[str]:
    if path.suffix.lower() in _VTK_SUFFIXES:
        return []
    import meshio

    endings = (path.suffix.lower(), "".join(path.suffixes[-2:]).lower())
    return [name for ending in endings for name in meshio.extension_to_filetypes.get(ending, [])]


def _with_meshio(path: Path) -> MeshFile:
    import meshio

    mesh = None
    for name in sorted(_meshio_formats(path), key=lambda name: name != "gmsh"):
        # meshio prints a parser's complaint and then exits.
        silenced = io.StringIO()
        with (
            contextlib.suppress(SystemExit),
            contextlib.redirect_stdout(silenced),
            contextlib.redirect_stderr(silenced),
        ):
            mesh = meshio.read(path, name)
            break
    if mesh is None:
        raise ValueError(f"not a valid {path.suffix} file")
    if any(block.dim == 3 and not block.type.startswith("tetra") for block in mesh.cells):
        raise _not_only_tetrahedra()

    def cells(kind: str, corners: int) -> tuple[np.ndarray, Fields]:
        blocks = [i for i, block in enumerate(mesh.cells) if block.type.startswith(kind)]
        if not blocks:
            return np.empty((0, corners), int), {}
        data = {name: np.concatenate([values[i] for i in blocks]) for name, values in mesh.cell_data.items()}
        return np.concatenate([mesh.cells[i].data[:, :corners] for i in blocks]).astype(int), data

    (tets, cell_data), (triangles, triangle_data) = cells("tetra", 4), cells("triangle", 3)
    groups = mesh.field_data.items() if "gmsh:physical" in triangle_data else ()
    names = {name: int(tag) for name, (tag, dimension) in groups if dimension == 2}
    partner = {".node": [".ele"], ".ele": [".node"], ".xdmf": [".h5"]}.get(path.suffix, [])
    files = (path, *filter(Path.exists, map(path.with_suffix, partner)))
    return MeshFile(mesh.points, tets, dict(mesh.point_data), cell_data, triangles, triangle_data, names, files)


def _with_pyvista(path: Path) -> MeshFile:
    import pyvista

    with pyvista.vtk_verbosity("off"):
        data = pyvista.read(path)
    data = data.combine() if isinstance(data, pyvista.MultiBlock) else data
    if not data.n_points:
        raise ValueError("it is damaged or has no points")
    if not data.n_cells:  # a point cloud, which VTK cannot cast
        return MeshFile(np.array(data.points), np.empty((0, 4), int), _arrays(data.point_data), files=(path,))
    grid = data.cast_to_unstructured_grid()
    if np.isin(grid.celltypes, _VTK_OTHER_SOLIDS).any():
        raise _not_only_tetrahedra()

    def cells(types: list[int], corners: int) -> tuple[np.ndarray, Fields]:
        chosen = np.flatnonzero(np.isin(grid.celltypes, types))
        if not len(chosen):
            return np.empty((0, corners), int), {}
        offsets = pyvista.convert_array(grid.GetCells().GetOffsetsArray())
        nodes = grid.cell_connectivity[offsets[chosen, None] + np.arange(corners)]
        return nodes, {name: values[chosen] for name, values in _arrays(grid.cell_data).items()}

    (tets, cell_data), (triangles, triangle_data) = cells(_VTK_TETS, 4), cells(_VTK_TRIANGLES, 3)
    points = np.array(grid.points)
    return MeshFile(points, tets, _arrays(grid.point_data), cell_data, triangles, triangle_data, files=(path,))


def _arrays(attributes: Any) -> Fields:
    return {name: np.array(values) for name, values in attributes.items()}


def _not_only_tetrahedra() -> TwinError:
    return TwinError("it has hexahedra, prisms or pyramids. Split them into tetrahedra (Tetrahedralize in ParaView).")
