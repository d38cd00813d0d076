import numpy as np
import pytest
import pyvista as pv
from scipy.spatial import KDTree

import twin
from tests.conftest import COARSE, refused, same_ecg
from tests.ellipsoids import AXES, SimpleHeart, meshed
from twin.ecg.leads import ELECTRODES
from twin.ecg.measures import correlations
from twin_solvers.arrays import dot, unit
from twin_solvers.lattice import stuff
from twin_solvers.mesh import boundary, signed_volumes
from validation import anatomy as study
from validation import invariance
from validation.common import THREE_CASES, box, data, oxford, save_electrodes, save_mesh

SHAPES = {
    "usual": SimpleHeart(),
    "dilated": SimpleHeart(lv_cavity=(37, 36, 60), lv_wall=(6, 6, 5), rv_cavity=(52, 42, 55), rv_wall=5),
    "hypertrophic": SimpleHeart(lv_cavity=(15, 15, 52), lv_wall=(19, 17, 12), rv_cavity=(42, 35, 55), rv_wall=6),
    "large rv": SimpleHeart(lv_cavity=(19, 21, 52), rv_centre=(-32, 0, -8), rv_cavity=(46, 40, 58), rv_wall=7),
    "lv alone": SimpleHeart(rv_cavity=None),
}


def true_labels(shape, points):
    """From the ellipsoids' own equations."""

    def size(centre, radii):
        return np.linalg.norm((points - centre) / radii, axis=1)

    in_lv = size(shape.lv_centre, np.add(shape.lv_cavity, np.divide(shape.lv_wall, 2))) < 1
    in_rv = shape.rv_cavity is not None and size(shape.rv_centre, np.add(shape.rv_cavity, shape.rv_wall / 2)) < 1
    return np.where(in_lv, 2, np.where(in_rv, 3, 1))


@pytest.mark.parametrize("name", SHAPES)
def test_surfaces_of_varied_hearts(tmp_path, name):
    mesh = meshed(2.8, SHAPES[name])
    found = twin.run({"anatomy": {"mesh": save_mesh(tmp_path / "a.vtu", mesh.points, mesh.tets)}})
    local, labels = mesh.points @ AXES.T, found.surface.values
    below = (labels > 0) & (local[:, 2] < -3)
    assert np.mean((labels == true_labels(SHAPES[name], local))[below]) > 0.99
    assert (labels[local[:, 2] > -0.01] == 4).mean() > 0.99
    assert set(np.unique(found.face_surface)) == ({1, 2, 4} if name == "lv alone" else {1, 2, 3, 4})
    assert set(np.unique(found.aha_segment)) >= set(range(1, 18))
    assert found.activation_time.notnull().all()


def test_surfaces_of_a_voxel_mesh(tmp_path):
    points, tets = box((64, 64, 64), 2)
    local = points @ AXES.T - (12, 0, 35)
    centres = local[tets].mean(axis=1)
    inside = (np.maximum(SimpleHeart(rv_wall=6).level_set(centres), centres[:, 2]) < 0).reshape(6, -1)[0]
    found = twin.run({"anatomy": {"mesh": save_mesh(tmp_path / "a.vtu", points, tets[np.tile(inside, 6)])}})
    below = (found.surface.values > 0) & (local[:, 2] < -6)
    assert np.mean((found.surface.values == true_labels(SimpleHeart(rv_wall=6), local))[below]) > 0.95


@pytest.fixture(scope="module")
def lv(tmp_path_factory):
    """An axisymmetric LV, in its own frame."""
    mesh = meshed(2.5, SimpleHeart(lv_cavity=(25, 25, 58), rv_cavity=None))
    path = save_mesh(tmp_path_factory.mktemp("lv") / "a.vtu", mesh.points @ AXES.T, mesh.tets)
    return twin.run({"anatomy": {"mesh": path}})


def test_transmural_coordinate_rises_evenly_through_a_cylinder(lv):
    points = lv.points.values
    equator = np.abs(points[:, 2] + 16) < 3
    np.testing.assert_allclose(lv.transmural[equator], (34 - np.hypot(*points[equator, :2].T)) / 9, atol=0.05)


def test_helix_is_right_handed_inside_and_left_handed_outside(lv):
    centres = lv.points.values[lv.tets.values].mean(axis=1)
    equator = np.abs(centres[:, 2] + 16) < 3
    centres, fibres = centres[equator], lv.fibre.values[equator]
    helix = np.degrees(np.arctan(fibres[:, 2] / dot(fibres, unit(np.cross((0, 0, 1), centres)))))
    np.testing.assert_allclose(helix, 60 - 120 * (np.hypot(*centres[:, :2].T) - 25) / 9, atol=8)


def test_fibres_and_sheets_are_orthonormal(result):
    fibre, sheet = result.fibre.values, result.sheet.values
    np.testing.assert_allclose([dot(fibre, fibre), dot(sheet, sheet), 1 + dot(fibre, sheet)], 1, atol=1e-4)


def test_segments_face_the_way_their_names_say(result):
    centre = {s: result.points.values[result.aha_segment == s].mean(axis=0) for s in range(1, 18)}
    assert centre[7][2] > centre[10][2] + 20, "the anterior wall is above the inferior one"
    assert centre[11][0] > centre[8][0] + 20, "the lateral wall is left of the septum"
    assert centre[17][1] < centre[5][1] - 30, "the apex is in front of the base"


def test_depth_runs_across_the_whole_septum(result):
    septum = result.aha_segment.isin([8, 9]).values
    assert (result.wall_depth[septum & (result.surface == 2)] == 0).all()
    assert (result.wall_depth[septum & (result.surface == 3)] == 1).all()
    assert (result.transmural[result.surface.isin([2, 3])] == 1).all()


def test_node_fibres_of_any_sign_length_and_order(tmp_path, lv):
    points, tets = lv.points.values, lv.tets.values
    random = np.random.default_rng(0)
    around, order = (
        np.cross((0, 0, 1), points) * random.choice([-20, 20], (len(points), 1)),
        random.permutation(len(points)),
    )
    cloud = save_mesh(tmp_path / "f.vtk", points[order], np.argsort(order)[tets], {"Fibers": around[order]})
    found = twin.run({"anatomy": {"mesh": save_mesh(tmp_path / "a.vtu", points, tets), "fibres": {"file": cloud}}})
    expected = unit(np.cross((0, 0, 1), points[tets].mean(axis=1)))
    assert np.quantile(np.abs(dot(found.fibre.values, expected)), 0.02) > 0.99


def test_tags_pick_the_ventricles_and_mark_scar(tmp_path, bare, mesh):
    points, tets = mesh
    block, cells = box((8, 8, 8), 5)
    scarred = bare.tissue.values[2] == 2
    tags = np.concatenate([np.where(scarred, 9, 1 + bare.transventricular.values[tets[:, 0]]), np.full(len(cells), 5)])
    whole = np.vstack([points, block + points.max(axis=0)]), np.vstack([tets, cells + len(points)])
    anatomy = {"mesh": save_mesh(tmp_path / "a.vtu", *whole, cell_data={"part": tags}), "tags": {"lv": [1, 9], "rv": 2}}
    same_ecg(twin.run({"anatomy": anatomy, "scar": {"tags": {"core": 9}}}).ecg[0], bare.ecg[2])
    refused({"anatomy": anatomy | {"tags": {"lv": 4}}}, "anatomy.tags", "1, 2, 5, 9")


def test_electrodes_in_the_muscle_or_in_another_frame(tmp_path, result):
    positions = result.electrode_position.values[0]
    sunk = np.where(np.arange(9)[:, None] == 4, result.points.values[result.surface == 0][0], positions)
    refused(COARSE | {"electrodes": save_electrodes(tmp_path / "e.csv", ELECTRODES, sunk)}, "e.csv", "V2: inside")
    refused(COARSE | {"electrodes": save_electrodes(tmp_path / "e.csv", ELECTRODES, positions + 900)}, "e.csv", "frame")


def test_pose_numbering_unit_and_winding_do_not_matter(tmp_path, mesh_file):
    for name, ecg_change, _ in invariance.changes({"anatomy": {"mesh": mesh_file}, "cases": THREE_CASES}, tmp_path):
        assert ecg_change < 0.1, name


def test_clinical_numbers_shape_the_reference_heart(result):
    thick = twin.run({"anatomy": {"resolution": 3, "shape": {"lv_wall": 14, "septum": 16}}})
    assert thick.myocardial_mass > 1.5 * result.myocardial_mass
    refused({"anatomy": {"shape": {"lv_volume": 60, "rv_volume": 280}}}, "anatomy.shape", "rv_volume")


def test_a_surface_in_labelled_parts_or_whole_gives_the_same_twin(tmp_path, result):
    for label, name in enumerate(("epi", "endo_lv", "endo_rv", "base"), 1):
        part = pv.PolyData.from_regular_faces(
            result.points.values / 10, result.faces.values[result.face_surface == label]
        )
        part.clean().save(tmp_path / f"heart_{name}.ply")
    pv.PolyData.from_regular_faces(result.points.values, result.faces.values).clean().save(tmp_path / "whole.stl")
    for surface in ("heart_*.ply", "whole.stl"):
        found = twin.run({"anatomy": {"surface": tmp_path / surface, "resolution": 2.7}})
        assert found.myocardial_mass.item() == pytest.approx(result.myocardial_mass.item(), rel=0.01)
        assert correlations(found.ecg.values[0], result.ecg.values[0]).mean() > 0.97


def test_lattice_fills_a_ball():
    points, tets = stuff(lambda x: np.linalg.norm(x, axis=1) - 20, np.full(3, -20.0), np.full(3, 20.0), 2)
    volumes, triangles = signed_volumes(points, tets), boundary(tets)[0]
    assert volumes.min() > 0 and volumes.sum() == pytest.approx(4 / 3 * np.pi * 20**3, rel=0.01)
    np.testing.assert_allclose(np.linalg.norm(points[triangles], axis=2), 20, atol=0.01)


@pytest.mark.real_data
def test_oxford_heart_agrees_with_its_authors():
    labels, apicobasal, ventricle, rotational, fibres = study.agreement().values()
    assert labels >= 95 and apicobasal >= 0.97 and ventricle > 97 and rotational < 10 and fibres < 25


@pytest.mark.real_data
def test_oxford_ecg_is_invariant(tmp_path):
    assert max(change for _, change, _ in invariance.changes(oxford(), tmp_path)) < 0.01


@pytest.mark.real_data
def test_four_chamber_mesh_needs_no_tags():
    anatomy = {"mesh": data("mesh-formats/four-chamber/heartT4.node")}
    tagged = twin.run({"anatomy": anatomy | {"tags": {"lv": 31, "rv": 30}}})
    assert tagged.sizes["cell"] == 27862 + 49935 and tagged.sizes["node"] == 32505
    same_ecg(twin.run({"anatomy": anatomy}).ecg, tagged.ecg)


@pytest.mark.real_data
def test_gmsh_labels_equal_those_found_without_them(tmp_path):
    named = twin.run({"anatomy": {"mesh": data("mesh-formats/gmsh-lv/mesh.msh")}})
    assert np.bincount(named.face_surface).tolist() == [0, 386, 338, 0, 52]
    bare = twin.run({"anatomy": {"mesh": save_mesh(tmp_path / "a.vtu", named.points, named.tets)}})
    assert (bare.face_surface == named.face_surface).mean() > 0.97


@pytest.mark.real_data
def test_crt_demo_with_its_fibres_in_another_order():
    from twin.io.meshes import read_mesh

    fibres = data("crt-demo/crtdemo_f0_oriented.vtk")
    anatomy = {"mesh": data("crt-demo/crtdemo_mesh_oriented.vtk"), "fibres": {"file": fibres}}
    found, cloud = twin.run({"anatomy": anatomy, "electrodes": data("crt-demo/electrodes_mm.csv")}), read_mesh(fibres)
    nearest = KDTree(cloud.points).query(found.points.values[found.tets.values].mean(axis=1))[1]
    assert np.median(np.abs(dot(found.fibre.values, unit(cloud.point_data["fiber"][nearest])))) > 0.95
