"""Tetrahedra from three real ventricular surfaces: their soundness, their distance from the surface, and the time."""

import itertools
import time

import numpy as np

from twin.anatomy.meshing import mesh_surface, read_surface
from twin.anatomy.ventricles import find_ventricles
from twin.scenario.schema import Surfaces
from twin_solvers import shell
from twin_solvers.arrays import dot, unit
from twin_solvers.distance import SignedDistance
from twin_solvers.mesh import TET_FACES, area_vectors, boundary, signed_volumes
from validation.common import data, print_table


def surface(name):
    folder = data("mesh-formats/cobiveco")
    if name == "geo1":
        given = Surfaces(field="class", epicardium=2, lv_endocardium=3, rv_endocardium=4)
        return read_surface([folder / "geo1_heart.vtp"], None, given)
    paths = sorted(folder.glob("geo2_heart_*.ply")) if name == "geo2" else [data("oxford-dti004/heart.vtu")]
    return read_surface(paths, None, None)


def dihedral_range(points, tets):
    normals = [unit(area_vectors(points, tets[:, face])) for face in TET_FACES]
    angles = np.degrees([np.arccos(-dot(a, b).clip(-1, 1)) for a, b in itertools.combinations(normals, 2)])
    return angles.min(), angles.max()


def measure(source, resolution):
    start = time.process_time()
    mesh = mesh_surface(source.points, source.triangles, resolution, source.labels)
    seconds, volumes = time.process_time() - start, signed_volumes(mesh.points, mesh.tets)
    away = np.abs(SignedDistance(mesh.points, boundary(mesh.tets)[0])(source.points))
    agreement = "-"
    if source.labels is not None:
        found = find_ventricles(mesh, None, None).boundary
        given = source.labels[SignedDistance(source.points, source.triangles).nearest(found.centres)[0]]
        agreement = 100 * np.average(found.labels == given, weights=found.areas)
    least, most = dihedral_range(mesh.points, mesh.tets)
    return {
        "Nodes": len(mesh.points),
        "Inverted": np.count_nonzero(volumes <= 0),
        "Volume error (%)": 100 * (volumes.sum() / shell.enclosed_volume(source.points, source.triangles) - 1),
        "Least dihedral (°)": least,
        "Greatest (°)": most,
        "Surface to mesh, 99% (mm)": np.quantile(away, 0.99),
        "Worst (mm)": away.max(),
        "Found labels match given (%)": agreement,
        "CPU (s)": seconds,
    }


def query_rates(source, count=300_000):
    """Million points a second, in random order: across the surface's box, and within about 1 mm of it."""
    distance, random = SignedDistance(source.points, source.triangles), np.random.default_rng(0)
    across = random.uniform(source.points.min(axis=0), source.points.max(axis=0), (count, 3))
    for points in (across, random.choice(source.points, count) + random.normal(0, 0.5, (count, 3))):
        start = time.process_time()
        distance(points)
        yield count / 1e6 / (time.process_time() - start)


if __name__ == "__main__":
    sources = {name: surface(name) for name in ("geo1", "geo2", "oxford")}
    measure(sources["geo1"], 3)  # loads the kernels
    rows = [{"Surface": n, "Edge (mm)": h} | measure(s, h) for n, s in sources.items() for h in (3, 2, 1.5, 1)]
    print_table("Meshing", rows[0], [row.values() for row in rows])
    rates = [(name, *query_rates(source)) for name, source in sources.items()]
    print_table("Signed distance (million points/s)", ("Surface", "Across its box", "Near it"), rates)
