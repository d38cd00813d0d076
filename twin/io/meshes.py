"""Read any tetrahedral or surface mesh: openCARP ourselves, VTK's formats with PyVista and the rest with meshio."""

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
_VTK_SUFFIXES = {".vtk", ".vtu", ".vtp", ".pvtu", ".pvtk", ".vtm", ".vtmb", ".pvd", ".vtkhdf", ".stl", ".obj"}
_VTK_TETS, _VTK_TRIANGLES = [10, 24, 71], [5, 22, 69]  # linear, quadratic, Lagrange; the corners come first
_VTK_OTHER_FACES = [6, 7, 8, 9, 23, 28]  # strips, polygons, pixels and quadrilaterals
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

    def cells(kinds: tuple[str, ...], corners: int) -> tuple[np.ndarray, Fields]:
        blocks = {i: _simplices(mesh.points, b, corners) for i, b in enumerate(mesh.cells) if b.type.startswith(kinds)}
        if not blocks:
            return np.empty((0, corners), int), {}
        data = {
            name: np.concatenate([values[i][origins] for i, (_, origins) in blocks.items()])
            for name, values in mesh.cell_data.items()
        }
        return np.concatenate([nodes for nodes, _ in blocks.values()]).astype(int), data

    (tets, cell_data), (triangles, triangle_data) = cells(("tetra",), 4), cells(("triangle", "quad", "polygon"), 3)
    groups = mesh.field_data.items() if "gmsh:physical" in triangle_data else ()
    names = {name: int(tag) for name, (tag, dimension) in groups if dimension == 2}
    partner = {".node": [".ele"], ".ele": [".node"], ".xdmf": [".h5"]}.get(path.suffix, [])
    files = (path, *filter(Path.exists, map(path.with_suffix, partner)))
    return MeshFile(mesh.points, tets, dict(mesh.point_data), cell_data, triangles, triangle_data, names, files)


def _simplices(points: np.ndarray, block: Any, corners: int) -> tuple[np.ndarray, np.ndarray]:
    """The corners of a meshio block's tetrahedra or triangles, and the cell of the block that each comes from."""
    if block.type.startswith(("tetra", "triangle")):
        return block.data[:, :corners], np.arange(len(block.data))
    import pyvista

    polygons = np.asarray(block.data, int)[:, : 4 if block.type.startswith("quad") else None]
    grid = pyvista.PolyData.from_regular_faces(np.pad(points, [(0, 0), (0, 3 - points.shape[1])]), polygons)
    return _triangulated(grid.cast_to_unstructured_grid(), np.arange(len(polygons)))


def _triangulated(grid: Any, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangles for the chosen faces of a VTK grid, which may be concave, and the cell that each comes from."""
    if grid.cell_connectivity.min() < 0 or grid.cell_connectivity.max() >= grid.n_points:  # VTK would crash
        raise ValueError("its cells use nodes that it does not have")
    grid = grid.copy(deep=False)
    grid.clear_data()
    grid.point_data["node"], grid.cell_data["cell"] = np.arange(grid.n_points), np.arange(grid.n_cells)
    split = grid.extract_cells(chosen).linear_copy().triangulate()
    return np.array(split.point_data["node"])[split.cell_connectivity.reshape(-1, 3)], np.array(split.cell_data["cell"])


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

    def cells(types: list[int], corners: int, to_split: list[int]) -> tuple[np.ndarray, Fields]:
        chosen = np.flatnonzero(np.isin(grid.celltypes, types))
        offsets = pyvista.convert_array(grid.GetCells().GetOffsetsArray())
        nodes = grid.cell_connectivity[offsets[chosen, None] + np.arange(corners)]
        if len(others := np.flatnonzero(np.isin(grid.celltypes, to_split))):
            pieces, origins = _triangulated(grid, others)
            nodes, chosen = np.concatenate([nodes, pieces]), np.concatenate([chosen, origins])
        return nodes, {name: values[chosen] for name, values in _arrays(grid.cell_data).items() if len(chosen)}

    tets, cell_data = cells(_VTK_TETS, 4, [])
    triangles, triangle_data = cells(_VTK_TRIANGLES, 3, _VTK_OTHER_FACES)
    points = np.array(grid.points)
    return MeshFile(points, tets, _arrays(grid.point_data), cell_data, triangles, triangle_data, files=(path,))


def _arrays(attributes: Any) -> Fields:
    return {name: np.array(values) for name, values in attributes.items()}


def _not_only_tetrahedra() -> TwinError:
    return TwinError("it has hexahedra, prisms or pyramids. Split them into tetrahedra (Tetrahedralize in ParaView).")
