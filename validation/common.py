"""What the studies share: the public data, simple meshes and table printing."""

import itertools
import os
from pathlib import Path

import numpy as np
import pyvista as pv

from twin_solvers.mesh import number_edges

THREE_CASES = {
    "sinus": {},
    "paced": {"conduction": {"block": ["av_node"]}, "pacing": [{"site": "rv_apex"}]},
    "infarct": {"scar": {"territory": "anterior", "transmurality": 1.0}},
}


def has_data():
    return bool(os.environ.get("TWIN_DATA")) and Path(os.environ["TWIN_DATA"]).is_dir()


def data(name):
    if not has_data():
        raise SystemExit("Set TWIN_DATA to the folder of public data; see docs/validation.md.")
    return Path(os.environ["TWIN_DATA"]).resolve() / name


def oxford(**keys):
    folder = data("oxford-dti004")
    return {"anatomy": {"mesh": str(folder / "heart.vtu")}, "electrodes": str(folder / "electrodes.csv")} | keys


def box(shape, spacing=1.0):
    """A grid of nodes centred on the origin, with six tetrahedra in each cube."""
    points = (np.indices(shape).reshape(3, -1).T - (np.array(shape) - 1) / 2) * spacing
    corners = np.arange(len(points)).reshape(shape)[:-1, :-1, :-1].reshape(-1, 1)
    strides = (shape[1] * shape[2], shape[2], 1)
    tets = [corners + np.cumsum((0, *order)) for order in itertools.permutations(strides)]
    return points, np.concatenate(tets).astype(np.int32)


def refine(points, tets):
    """Split each tetrahedron in eight. Old nodes keep their numbers, and child k of cell c is k * len(tets) + c."""
    edges, tet_edges = number_edges(np.ascontiguousarray(tets, np.int32), len(points))
    middles, points = tet_edges + len(points), np.vstack([points, points[edges].mean(axis=1)])
    ab, cd, ac, bd, ad, bc = middles.T
    a, b, c, d = tets.T
    children = [(a, ab, ac, ad), (b, ab, bc, bd), (c, ac, bc, cd), (d, ad, bd, cd)]
    shortest = np.linalg.norm(points[middles[:, ::2]] - points[middles[:, 1::2]], axis=2).argmin(axis=1)

    def end(diagonal, side):
        return middles[np.arange(len(tets)), 2 * ((shortest + diagonal) % 3) + side]

    children += [(end(0, 0), end(0, 1), end(1, i), end(2, j)) for i in (0, 1) for j in (0, 1)]
    return points, np.concatenate([np.stack(child, axis=1) for child in children]).astype(np.int32)


def save_mesh(path, points, tets, point_data=None, cell_data=None):
    grid = pv.UnstructuredGrid({pv.CellType.TETRA: np.asarray(tets)}, np.asarray(points))
    grid.point_data.update(point_data or {})
    grid.cell_data.update(cell_data or {})
    grid.save(path)
    return str(path)


def save_electrodes(path, names, positions):
    rows = [",".join([name, *map(repr, map(float, xyz))]) for name, xyz in zip(names, positions, strict=True)]
    Path(path).write_text("\n".join(["name,x,y,z", *rows]) + "\n")
    return str(path)


def rms(values):
    return float(np.sqrt(np.mean(np.square(values))))


def print_table(title, header, rows):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(
            "| "
            + " | ".join(f"{cell:.4g}" if isinstance(cell, float | np.floating) else str(cell) for cell in row)
            + " |"
        )
