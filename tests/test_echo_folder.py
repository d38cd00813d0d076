import re
import shutil

import nibabel
import numpy as np
import pytest
import pyvista as pv
from scipy.spatial.transform import Rotation

from twin.errors import TwinError
from twin.imaging.lv_layout import lv_axes
from twin.training import labelled_echo
from twin.training.echo_examples import EchoExample
from twin.training.labelled_echo import prepare_folder
from twin.training.labelled_echo.folder import find_scans
from twin.training.labelled_echo.masks import fit_masks, in_roles
from twin.training.labelled_echo.turns import ANGLES, settle_turns
from twin.training.synthetic import draw_patient
from twin.training.synthetic.echo import Imaging, Probe, scan_heart
from twin_models.ghostcat.measures import cavity_volume, distances, wall_volume
from twin_models.ghostcat.template import wall_faces

MITEA = np.array([0, 2, 1], np.uint8)  # its numbers for the background, the cavity and the myocardium


@pytest.fixture(scope="module")
def scan():
    patient = draw_patient(4, "healthy")
    return scan_heart(patient.at([0, 0.15, patient.end_systole]), Probe(130, (5, -3)), Imaging(sector=76, voxel=2))


def save(path, voxels, affine):
    path.parent.mkdir(exist_ok=True)
    voxels = np.moveaxis(voxels, 0, -1) if voxels.ndim == 4 else voxels
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([-1, -1, 1, 1]) @ affine), path)


def write(folder, scan, name="MITEA_001_scan1"):
    for phase, frame in (("ED", 0), ("ES", 2)):
        save(folder / "images" / f"{name}_{phase}.nii", scan.images[frame], scan.affine)
        save(folder / "labels" / f"{name}_{phase}.nii.gz", MITEA[scan.labels[frame]], scan.affine)


def save_mesh(folder, points, name="MITEA_001_scan1_ED"):
    (folder / "meshes").mkdir(exist_ok=True)
    pv.PolyData.from_regular_faces(points.reshape(-1, 3), wall_faces()).save(folder / "meshes" / f"{name}.vtp")


@pytest.fixture
def folder(scan, tmp_path):
    write(tmp_path, scan)
    return tmp_path


def prepared(folder):
    return [EchoExample.load(file) for file in prepare_folder(folder, folder / "scratch")]


def test_masks_give_the_true_meshes_and_the_image_gives_their_turn(scan, folder):
    (example,), true = prepared(folder), scan.meshes[::2]
    assert np.array_equal(example.images, scan.images[::2]) and np.array_equal(example.labels, scan.labels[::2])
    assert (example.end_diastole, example.end_systole) == (0, 1)
    assert np.allclose(example.affine, scan.affine, atol=1e-4)
    assert all(distances(*pair).average < 0.35 for pair in zip(example.meshes, true, strict=True))
    assert cavity_volume(example.meshes) == pytest.approx(cavity_volume(true), rel=0.025)
    assert wall_volume(example.meshes) == pytest.approx(wall_volume(true), rel=0.025)
    assert lv_axes(example.meshes[0])[0] @ lv_axes(true[0])[0] > np.cos(np.radians(15))


@pytest.mark.parametrize("sizes", [((22, 44), (31, 50)), ((28, 34), (48, 42))], ids=["slender", "squat"])
def test_the_fit_finds_the_volumes_of_cut_ellipsoids_with_holes_and_specks(sizes):
    affine, random = np.eye(4), np.random.default_rng(0)
    affine[:3, :3] = Rotation.random(rng=2).as_matrix() * (1.5, -1.7, 2)
    x, y, z = np.moveaxis((np.indices((80, 70, 60)).T - (40, 35, 30)) @ affine[:3, :3].T, -1, 0).transpose(0, 3, 2, 1)
    inner, outer = (((x**2 + y**2) / a**2 + (z / c) ** 2 < 1) & (z < 20) for a, c in sizes)
    labels = np.select([inner, outer], [7, 3])
    labels[random.random(labels.shape) < 0.001] = 0
    labels[1, 1, 1] = 7
    mesh = fit_masks(in_roles(labels[None])[0], affine)
    small, large = (np.pi * a**2 * (2 * c / 3 + 20 - 20**3 / (3 * c**2)) / 1000 for a, c in sizes)
    assert cavity_volume(mesh) == pytest.approx(small, rel=0.01)
    assert wall_volume(mesh) == pytest.approx(large - small, rel=0.015)


def test_scans_are_grouped_by_patient_without_their_names_whoever_is_added(scan, folder):
    (alone,) = find_scans(folder)
    write(folder, scan, "MITEA_001_scan2")
    write(folder, scan, "Abbot_scan1")
    (folder / "labels" / "._Abbot_scan1_ED.nii.gz").write_bytes(b"what macOS leaves")
    added, first, second = (found.patient for found in find_scans(folder))
    assert first == second == alone.patient != added and "abbot" not in added.lower()


def test_a_cycle_takes_its_labelled_frames_where_they_belong(scan, folder):
    stored = np.where(scan.images, scan.images.astype(np.int16) * 9, -9999)
    save(folder / "cycles" / "MITEA_001_scan1.nii", stored[[1, 2, 0]], scan.affine)
    for phase, frame in (("ED", 0), ("ES", 2)):
        save(folder / "images" / f"MITEA_001_scan1_{phase}.nii", stored[frame], scan.affine)
    (example,) = prepared(folder)
    assert (example.end_diastole, example.end_systole, example.images.max()) == (2, 1, 255)
    assert np.corrcoef(example.images[2].ravel(), scan.images[0].ravel())[0, 1] > 0.99  # the padding is black
    assert np.isnan(example.meshes[0]).all() and np.isfinite(example.meshes[1:]).all()
    assert not example.labels[0].any() and np.array_equal(example.labels[1:], scan.labels[[2, 0]])


def test_nnunet_names_and_4d_labels_are_read(scan, tmp_path):
    save(tmp_path / "imagesTr" / "a_0000.nii", scan.images, scan.affine)
    save(tmp_path / "labelsTr" / "a.nii", scan.labels * np.float32([1, 0, 1])[:, None, None, None], scan.affine)
    (example,) = prepared(tmp_path)
    assert np.isfinite(example.meshes).all(axis=(1, 2, 3)).tolist() == [True, False, True] and example.end_systole == 2


def test_phases_on_two_grids_become_two_examples(scan, folder):
    save(folder / "images" / "MITEA_001_scan1_ES.nii", scan.images[2, 1:], scan.affine)
    save(folder / "labels" / "MITEA_001_scan1_ES.nii.gz", scan.labels[2, 1:], scan.affine)
    first, second = prepared(folder)
    assert first.patient == second.patient and len(first.images) == len(second.images) == 1


def test_a_mesh_given_in_ras_is_kept_and_numbers_the_other_frame(scan, folder):
    save_mesh(folder, scan.meshes[0] * (-1, -1, 1))
    (example,) = prepared(folder)
    assert np.allclose(example.meshes[0], scan.meshes[0], atol=1e-3)
    assert lv_axes(example.meshes[1])[0] @ lv_axes(scan.meshes[0])[0] > 0.99


def test_a_second_run_reads_nothing_again_but_notices_a_change(scan, folder, monkeypatch):
    files = prepare_folder(folder, folder / "scratch")
    with monkeypatch.context() as patch:
        patch.setattr(labelled_echo, "read_echo", None)
        assert prepare_folder(folder, folder / "scratch") == files
    assert prepare_folder(folder / "scratch", folder / "unused") == files
    save(folder / "images" / "MITEA_001_scan1_ES.nii", scan.images[2] // 2, scan.affine)
    assert np.array_equal(prepared(folder)[0].images[1], scan.images[2] // 2)


def test_the_probes_convention_overrules_a_stray_turn_only_if_there_is_one():
    def settled(degrees):
        scores = [np.sqrt(2) * np.cos(ANGLES - angle) for angle in np.radians(degrees)]
        return np.degrees(settle_turns(scores, [np.eye(3)] * len(scores)))

    assert np.abs(settled([80, 90, 100, 90, 90, 84, 96, 90, 270]) - 90).max() <= 6
    assert settled([0, 60, 120, 180, 240, 300]) == pytest.approx([0, 60, 120, 180, 240, 300])


def relabel(change):
    return lambda folder, scan: save(folder / "labels/MITEA_001_scan1_ES.nii.gz", change(scan.labels[2]), scan.affine)


def capped(labels):
    return np.where(labels > 0, labels, 2 * np.roll(labels > 0, 3, axis=2)).astype(np.uint8)


FLAWS = {
    "no labelled echo": lambda folder, scan: shutil.rmtree(folder / "labels"),
    "_ES.nii.gz have no image": lambda folder, scan: (folder / "images/MITEA_001_scan1_ES.nii").unlink(),
    "have one name": lambda folder, scan: (folder / "images/MITEA_001_scan1_ES.nrrd").touch(),
    "_ES.nii: it is blank": lambda f, scan: save(f / "images/MITEA_001_scan1_ES.nii", 0 * scan.images[0], scan.affine),
    "not its image's": relabel(lambda labels: labels[1:]),
    "labels are empty": relabel(np.zeros_like),
    "labels are 1, but": relabel(lambda labels: np.minimum(labels, 1)),
    "no opening": relabel(capped),
    "not a frame of its own": lambda f, scan: save(f / "cycles/MITEA_001_scan1.nii", scan.images[:2], scan.affine),
    "does not lie on its labels": lambda folder, scan: save_mesh(folder, scan.meshes[0] + 8),
    "another order": lambda folder, scan: save_mesh(folder, scan.meshes[0, :, ::-1]),
    "has no labels of its name": lambda folder, scan: save_mesh(folder, scan.meshes[0], "other"),
    "the cycle cycles/other.nii has no": lambda f, scan: save(f / "cycles/other.nii", scan.images, scan.affine),
    "not a prepared example": lambda folder, scan: np.savez(folder / "other.npz", images=np.zeros(3)),
}


@pytest.mark.parametrize("words", FLAWS)
def test_a_flawed_folder_is_refused_with_its_cause(scan, folder, words):
    FLAWS[words](folder, scan)
    with pytest.raises(TwinError, match=re.escape(words)):
        prepare_folder(folder, folder / "scratch")
