import meshio
import numpy as np
import pytest
import pyvista as pv
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from tests.ellipsoids import SimpleHeart
from twin.anatomy.meshing import mesh_surface, read_surface, surface_labels
from twin.anatomy.surfaces import Surface
from twin.anatomy.ventricles import find_ventricles
from twin.errors import TwinError
from twin.io.meshes import read_mesh
from twin.scenario.schema import Surfaces
from twin_solvers import shell
from twin_solvers.distance import SignedDistance
from twin_solvers.lattice import cut, stuff
from twin_solvers.mesh import area_vectors, boundary, cell_means, signed_volumes
from validation.common import box
from validation.meshing import dihedral_range, measure, surface

RADIUS, WALL = 25.0, 3.0


def cup_volume(wall):
    return 2 / 3 * np.pi * (RADIUS**3 - (RADIUS - wall) ** 3)


def revolved(radii, heights, count=90):
    turns = np.linspace(0, 2 * np.pi, count + 1)
    grid = [np.outer(radii, np.cos(turns)), np.outer(radii, np.sin(turns)), np.outer(heights, np.ones(count + 1))]
    return pv.StructuredGrid(*grid).cast_to_unstructured_grid()


def cup(gap=0.0, wall=WALL, offset=0.0):
    """The three parts of a hemispherical shell, as quadrilaterals."""
    down, inner = np.linspace(0, np.pi / 2, 30), RADIUS - wall
    return {
        "lv_epi": revolved(RADIUS * np.cos(down), -RADIUS * np.sin(down)),
        "lv_endo": revolved(inner * np.cos(down), -inner * np.sin(down), 80 if gap else 90).translate((offset, 0, 0)),
        "lv_base": revolved([RADIUS - gap, inner + gap], [0, 0], 70 if gap else 90),
    }


def read(folder, parts, unit=None, given=None):
    for name, part in parts.items():
        part.save(folder / f"{name}.vtu")
    return read_surface([folder / f"{name}.vtu" for name in parts], unit, given)


def sound(points, tets, tunnels=0):
    """Checks for positive cells that neither overlap nor leave cracks, and returns their volume."""
    volumes, faces = signed_volumes(points, tets), boundary(tets)[0]
    assert volumes.min() > 0 and dihedral_range(points, tets)[0] > 2
    assert (shell.edge_uses(faces)[0] == 2).all() and not len(shell.pinched_nodes(faces))
    assert shell.euler_characteristic(faces) == 2 - 2 * tunnels and not shell.patches(faces).any()
    assert volumes.sum() == pytest.approx(shell.enclosed_volume(points, faces), rel=1e-9)
    return volumes.sum()


def brick(shape=(9, 7, 5), spacing=5.0):
    points, tets = box(shape, spacing)
    tets = np.where(signed_volumes(points, tets)[:, None] < 0, tets[:, [1, 0, 2, 3]], tets)
    return points, boundary(tets)[0]


@pytest.mark.parametrize("flaw", ["none", "inward", "mixed", "loose", "gap"])
def test_distance_to_a_brick(flaw):
    (points, triangles), random = brick(), np.random.default_rng(0)
    turned = random.random(len(triangles)) < {"inward": 1, "mixed": 0.5, "loose": 0.5}.get(flaw, 0)
    triangles = np.where(turned[:, None], triangles[:, ::-1], triangles)
    if flaw == "loose":
        points, triangles = points[triangles].reshape(-1, 3), np.arange(triangles.size).reshape(-1, 3)
    distance = SignedDistance(points, triangles[flaw == "gap" :])
    probes = np.concatenate([random.uniform(-30, 30, (20000, 3)), box((19, 15, 11), 2.5)[0], [[900, 0, 0]]])
    beyond = np.abs(probes) - (20, 15, 10)
    exact, found = np.linalg.norm(beyond.clip(0), axis=1) + beyond.max(axis=1).clip(max=0), distance(probes)
    assert ((found < 0) == (exact < 0))[exact != 0].all()
    if flaw != "gap":
        np.testing.assert_allclose(
            found[np.abs(exact) < distance.band], exact[np.abs(exact) < distance.band], atol=1e-6
        )
        np.testing.assert_allclose(found, exact, rtol=0.05, atol=1e-6)
        np.testing.assert_allclose(np.linalg.norm(distance.nearest(probes)[1] - probes, axis=1), abs(exact), atol=1e-6)


def test_an_overlap_is_inside():
    points, triangles = brick()
    distance = SignedDistance(np.vstack([points, points + 7]), np.vstack([triangles, triangles + len(points)]))
    assert list(distance(np.array([[3.0, 3, 3], [-15, 0, 0], [25, 9, 9], [25, -12, 0]])) < 0) == [1, 1, 1, 0]


def test_the_lattice_keeps_a_true_tunnel():
    def torus(x):
        return np.hypot(np.hypot(x[:, 0], x[:, 1]) - 15, x[:, 2]) - 8

    volume = sound(*stuff(torus, np.full(3, -23.0), np.full(3, 23.0), 1.5), tunnels=1)
    assert volume == pytest.approx(2 * np.pi**2 * 15 * 8**2, rel=0.01)


@pytest.mark.parametrize("resolution", [2.5, 4, 6])
def test_two_cuts_leave_a_sound_mesh(resolution):
    heart = SimpleHeart(rv_wall=3)
    lower, upper = heart.bounds()
    points, tets = stuff(lambda x: np.maximum(heart.level_set(x), x[:, 2] - 9), lower, upper + 9, resolution)
    sound(points, tets)
    sound(*cut(points, tets, heart.above_base))


@pytest.mark.parametrize("resolution", [1.5, 2, 3])
def test_a_thin_cup(tmp_path, resolution):
    source = read(tmp_path, cup())
    mesh = mesh_surface(source.points, source.triangles, resolution, source.labels)
    assert not source.notes and sound(mesh.points, mesh.tets) == pytest.approx(cup_volume(WALL), rel=0.01)
    assert dihedral_range(mesh.points, mesh.tets)[0] > 8
    away = np.abs(SignedDistance(mesh.points, mesh.triangles)(source.points[source.points[:, 2] == 0]))
    assert away.mean() < 0.12 * resolution  # the rim
    found = find_ventricles(mesh, None, surface_labels(mesh)).boundary
    for wall, radius in ((Surface.EPICARDIUM, RADIUS), (Surface.LV_ENDOCARDIUM, RADIUS - WALL)):
        assert found.areas @ (found.labels == wall) == pytest.approx(2 * np.pi * radius**2, rel=0.04)
    assert not np.isin(found.nodes(Surface.EPICARDIUM), found.nodes(Surface.LV_ENDOCARDIUM)).any()


def test_pose_numbering_and_winding_leave_no_trace(tmp_path):
    source, random = read(tmp_path, cup(wall=6)), np.random.default_rng(1)
    points = source.points * (1, 0.8, 1.7) + 0.004 * source.points[:, [1, 2, 0]] ** 2  # without symmetry
    first = mesh_surface(points, source.triangles, 3)
    turn, order = Rotation.random(random_state=2), random.permutation(len(points))
    triangles = random.permutation(np.argsort(order)[source.triangles])[:, ::-1]
    second = mesh_surface(turn.apply(points[order]) + 300, triangles, 3)
    np.testing.assert_array_equal(first.tets, second.tets)
    np.testing.assert_allclose(turn.apply(first.points) + 300, second.points, atol=1e-3)


@pytest.mark.parametrize("flaw", ["gaps", "holes", "no base", "left out"])
def test_repairs(tmp_path, flaw):
    wall = 8 if flaw == "no base" else WALL
    parts = cup(1.0 if flaw == "gaps" else 0, wall)
    if flaw == "holes":
        parts["lv_epi"] = parts["lv_epi"].remove_cells(
            KDTree(parts["lv_epi"].cell_centers().points).query((17, 0, -17), 9)[1]
        )
    if flaw == "no base":
        del parts["lv_base"]
    if flaw == "left out":
        parts["lv_epi"] += pv.Sphere(radius=1, center=(0, 0, -5))
    source = read(tmp_path, {name: part.scale(0.1) for name, part in parts.items()})
    assert source.scale == 10 and len(source.notes) == 1 and flaw in source.notes[0]
    assert shell.enclosed_volume(source.points, source.triangles) == pytest.approx(cup_volume(wall), rel=0.01)
    base = np.linalg.norm(area_vectors(source.points, source.triangles[source.labels == Surface.BASE]), axis=1).sum()
    assert base == pytest.approx(np.pi * (RADIUS**2 - (RADIUS - wall) ** 2), rel=0.01)


def test_refusals(tmp_path):
    whole = pv.merge(list(cup().values()))
    crossed = cup(offset=6)
    del crossed["lv_base"]
    spoiled = whole.copy()
    spoiled.points[5] = np.nan
    holed = whole.remove_cells(np.linalg.norm(whole.cell_centers().points / RADIUS - (0, 0, -1.3), axis=1) < 0.41)
    for words, parts in {
        "is open": {"a": cup()["lv_epi"]},
        "large holes": {"a": holed},
        "intersects itself": crossed,
        "NaN": {"a": spoiled},
        "no heart's size": {"a": whole.scale(7)},
        "separate closed pieces": {"a": whole, "b": whole.translate((0, 0, 40))},
        "branches": {"a": whole, "b": revolved([RADIUS, 30], [0, 5])},
        "no triangles": {"a": pv.PolyData(whole.points).cast_to_unstructured_grid()},
    }.items():
        with pytest.raises(TwinError, match=words):
            read(tmp_path, parts)
    thin = read(tmp_path, cup(wall=1))
    for resolution, words in ((0.01, "too large"), (5, "finer anatomy.resolution"), (200, "finer anatomy.resolution")):
        with pytest.raises(TwinError, match=words):
            mesh_surface(thin.points, thin.triangles, resolution)


@pytest.mark.parametrize("place", ["point_data", "cell_data"])
def test_labels_from_a_field(tmp_path, place):
    parts = dict(zip("abc", cup().values(), strict=True))
    for tag, part in zip((7, 8, 9), parts.values(), strict=True):
        getattr(part, place)["tag"] = tag
    assert read(tmp_path, parts).labels is None
    source = read(tmp_path, parts, given=Surfaces(field="tag", epicardium=7, lv_endocardium=8))
    radii = np.linalg.norm(cell_means(source.triangles, source.points), axis=1)
    np.testing.assert_array_equal(source.labels, np.select([radii > 24.9, radii < 22], [1, 2], Surface.BASE))
    with pytest.raises(TwinError, match="Did you mean 'tag'"):
        read(tmp_path, parts, given=Surfaces(field="tags", epicardium=7, lv_endocardium=8))


@pytest.mark.parametrize("name", ["a.stl", "a.ply", "a.obj", "a.vtp", "strips.vtp", "a.vtk", "a.inp"])
def test_faces_of_any_kind_become_triangles(tmp_path, name):
    points = np.array([[2, 0], [2, 1], [1, 1], [1, 2], [0, 2], [0, 0], [3, 0], [3, 1.0]]) @ np.eye(2, 3)
    faces, area = pv.PolyData(points, [6, 0, 1, 2, 3, 4, 5, 4, 0, 6, 7, 1]), 4  # an L and a square
    if name == "a.inp":
        meshio.write_points_cells(tmp_path / name, points, [("quad", [[0, 6, 7, 1]]), ("triangle", [[5, 0, 4]])])
        area = 3
    else:
        (faces.triangulate().strip() if "strips" in name or "stl" in name else faces).save(tmp_path / name)
    mesh = read_mesh(tmp_path / name)
    assert np.abs(area_vectors(mesh.points, mesh.triangles)).sum() == pytest.approx(area)


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["geo1", "geo2", "oxford"])
def test_real_surfaces(name):
    found = measure(surface(name), 2)
    assert found["Inverted"] == 0 and found["Least dihedral (°)"] > 5 and found["Surface to mesh, 99% (mm)"] < 0.4
    assert name == "oxford" or found["Found labels match given (%)"] > 95
