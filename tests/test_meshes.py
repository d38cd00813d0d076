import meshio
import numpy as np
import pytest
import pyvista as pv

import twin
from tests.conftest import refused, same_ecg
from twin.io.meshes import read_mesh
from validation.common import box, data, save_mesh


def write_opencarp(stem, points, tets, fibres, binary):
    tags = np.full((len(tets), 1), 3)
    if binary:
        parts = {
            "bpts": (f"{len(points)} 0 666", points.astype("<f4")),
            "belem": (f"{len(tets)} 1 666", np.hstack([0 * tags, tets, tags]).astype(">i4")),
            "blon": (f"{fibres.shape[1] // 3} {len(tets)} 0 666", fibres.astype("<f4")),
        }
        for suffix, (header, values) in parts.items():
            stem.with_suffix(f".{suffix}").write_bytes(header.encode().ljust(1024, b"\0") + values.tobytes())
    else:
        np.savetxt(stem.with_suffix(".pts"), points, header=str(len(points)), comments="")
        np.savetxt(
            stem.with_suffix(".elem"), np.hstack([tets, tags]), "Tt %d %d %d %d %d", header=str(len(tets)), comments=""
        )
        np.savetxt(stem.with_suffix(".lon"), fibres, header=str(fibres.shape[1] // 3), comments="")


@pytest.mark.parametrize("name", ["a.vtk", "a.vtu", "a.msh", "a.mesh", "a.inp", "A.VTU", "a.vol.gz"])
def test_formats(tmp_path, name):
    points, tets = box((3, 4, 5))
    meshio.write(tmp_path / name, meshio.Mesh(points, {"tetra": tets}), "gmsh" if name == "a.msh" else None)
    read = read_mesh(tmp_path / name)
    np.testing.assert_allclose(read.points, points)
    np.testing.assert_array_equal(np.sort(read.tets), np.sort(tets))


@pytest.mark.parametrize(("binary", "name"), [(False, "heart.pts"), (False, "heart"), (True, "heart.belem")])
def test_opencarp_in_micrometres_with_its_own_fibres(tmp_path, result, mesh, binary, name):
    turned = np.hstack([result.sheet, result.fibre])
    write_opencarp(tmp_path / "heart", mesh[0] * 1000, mesh[1], turned, binary)
    read = twin.run({"anatomy": {"mesh": tmp_path / name}})
    np.testing.assert_allclose(read.points, mesh[0], atol=1e-4)
    np.testing.assert_allclose(np.hstack([read.fibre, read.sheet]), turned, atol=1e-5)


@pytest.mark.parametrize("suffix", [".pts", ".elem", ".lon", ".bpts", ".belem", ".blon"])
def test_truncated_opencarp_names_the_file(tmp_path, suffix):
    points, tets = box((5, 5, 5))
    write_opencarp(tmp_path / "heart", points, tets, np.ones((len(tets), 3)), suffix.startswith(".b"))
    path = tmp_path / f"heart{suffix}"
    path.write_bytes(path.read_bytes()[:-200])
    refused({"anatomy": {"mesh": tmp_path / "heart"}}, path.name, "Export it again")


@pytest.mark.parametrize("name", ["a.vtu", "a.vtk", "a.msh", "a.node", "a.xyz", "a.mesh"])
def test_damaged_files(tmp_path, name, capfd):
    (tmp_path / name).write_text("not a mesh\n")
    refused({"anatomy": {"mesh": tmp_path / name}}, "anatomy.mesh", name)
    assert capfd.readouterr() == ("", "")


def test_meshes_that_are_no_heart(tmp_path, mesh):
    points, tets = box((21, 21, 21), 4)
    centres = points[tets].mean(axis=1)
    broken = mesh[0].copy()
    broken[17, 1] = np.nan
    shapes = {
        "no cavities": (points, tets),
        "no opening": (points, tets[np.linalg.norm(centres, axis=1) > 25]),
        "no apex": (points, tets[np.linalg.norm(centres[:, :2], axis=1) > 25]),
        "node 17 has a NaN": (broken, mesh[1]),
        "no heart's size": (mesh[0] * 10, mesh[1]),
        "2 separate pieces": (np.vstack([mesh[0], mesh[0] + (0, 0, 110)]), np.vstack([mesh[1], mesh[1] + len(broken)])),
    }
    for words, shape in shapes.items():
        refused({"anatomy": {"mesh": save_mesh(tmp_path / "a.vtu", *shape)}}, "anatomy.mesh", "a.vtu", words)
    pv.Sphere(radius=50).save(tmp_path / "a.stl")
    refused({"anatomy": {"mesh": tmp_path / "a.stl"}}, "no tetrahedra")


def test_stated_unit_that_is_ten_times_off(mesh_file):
    refused({"anatomy": {"mesh": mesh_file, "units": "cm"}}, "fit mm")


def test_stray_nodes_and_islands_are_reported_and_keep_their_places(tmp_path, bare, mesh):
    points, tets = mesh
    island = points.max(axis=0) + np.vstack([np.eye(3), np.zeros((2, 3))])
    path = save_mesh(
        tmp_path / "a.vtu", np.vstack([island, points]), np.vstack([[[0, 1, 2, 3]], tets + 5, tets[:2] + 5])
    )
    found = twin.run({"anatomy": {"mesh": path}})
    assert "5 nodes" in found.notes and "3 flat, repeated or detached" in found.notes
    assert found.activation_time[0, :5].isnull().all()
    np.testing.assert_allclose(found.activation_time[0, 5:], bare.activation_time[0], atol=0.01)


def test_parts_saved_apart_are_joined(tmp_path, bare, mesh):
    points, tets = mesh
    doubled = np.where(points[tets[:, :1], 0] > 0, tets + len(points), tets)
    found = twin.run({"anatomy": {"mesh": save_mesh(tmp_path / "a.vtu", np.vstack([points, points]), doubled)}})
    same_ecg(found.ecg[0], bare.ecg[0])


@pytest.mark.real_data
def test_binary_opencarp_slab_is_read_and_refused_as_no_heart():
    path = data("mesh-formats/carp-slab/mesh_1000um.bpts")
    slab = read_mesh(path)
    assert slab.points.shape == (16250, 3) and slab.cell_data["fibre"].shape == (48794, 3)
    refused({"anatomy": {"mesh": path}}, "not one or two ventricles")
