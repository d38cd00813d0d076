import json
import shutil
import subprocess
import sys
from base64 import b64decode
from io import BytesIO

import nibabel
import numpy as np
import pytest
import xarray as xr
from PIL import Image
from scipy import ndimage
from scipy.spatial import KDTree
from typer.testing import CliRunner

import twin
from tests import phantoms
from tests.conftest import COARSE, refused
from tests.phantoms import Shape, save_nifti
from twin import examples
from twin.anatomy import sources
from twin.anatomy.heart import build_heart
from twin.cli import app
from twin.imaging import conventions, segmenters
from twin.io.hashes import file_hash
from twin.physiology.purkinje import lay_branches, plan_of
from twin.scenario.schema import Conduction
from twin.scenario.schema.anatomy import Convention
from twin.scenario.study import load
from validation.common import THREE_CASES, data
from validation.image_keys import lifelike, save_cine
from validation.surface_fit import label_files

LABELS, AFFINE = phantoms.stack_labels([0, 0.5])
MARKUP = "<img src=x onerror=\"document.title='run'\">"
PATIENT = "Doe_Jane_19610203"


def scan(**keys):
    return {"anatomy": {"resolution": 3, **keys}}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("build")


@pytest.fixture(scope="module")
def labelled(folder):
    return scan(labels=[save_nifti(folder / f"{name}.nii", LABELS[i], AFFINE) for i, name in enumerate(("ed", "es"))])


@pytest.fixture(scope="module")
def built(labelled):
    return twin.build(labelled)


@pytest.fixture(scope="module")
def imaged(folder):
    """The scenario of a DICOM study, after `twin build` into the folder `imaged`."""
    scenario = scan(cine=str(save_cine(folder / PATIENT))) | {"cases": {MARKUP: {"scar": {"territory": "lateral"}}}}
    twin.build(scenario, folder / "imaged")
    return scenario


def test_measures_are_the_phantoms(built):
    full, empty = Shape.at(0), Shape.at(0.5)
    assert built.surface_points.dims == ("frame", "vertex", "xyz") and built.lv_volume.dims == ("frame",)
    assert [built[name].units for name in ("lv_edv", "rv_edv", "lv_ef", "lv_mass")] == ["ml", "ml", "%", "g"]
    assert built.lv_edv == pytest.approx(full.lv_volume, rel=0.05)
    assert built.lv_ef == pytest.approx(100 * (1 - empty.lv_volume / full.lv_volume), abs=4)
    assert built.lv_mass == pytest.approx(1.055 * full.wall_volume, rel=0.1)
    middle = built.sel(segment=[10, 11, 12]).mean("segment")
    assert middle.segment_wall_thickness[0] == pytest.approx(9, abs=1) and middle.segment_radial_strain[1] > 30
    assert -30 < middle.segment_circumferential_strain[1] < -12 and built.longitudinal_strain[0] == pytest.approx(
        0, abs=1e-6
    )
    assert built.mean_fit_error < 1 and built.fit_error.notnull().equals(built.slice_used == 1)
    assert "ecg" not in built and list(json.loads(built.input_hashes)) == ["ed.nii", "es.nii"]


def test_the_tetrahedra_fill_end_diastole_where_it_lies_in_the_patient(built):
    inner = built.points.values[built.surface == 2]
    assert np.abs(Shape.at(0).distance(inner, *Shape.at(0).inner)).mean() < 1
    assert KDTree(built.surface_points[int(built.end_diastole)]).query(inner)[0].max() < 3


def test_run_holds_the_same_twin_and_shares_a_folder_with_build(labelled, built, tmp_path):
    twin.build(labelled, tmp_path)
    result = twin.run(labelled, tmp_path)
    xr.testing.assert_equal(result[list(built.data_vars)], built)
    xr.testing.assert_identical(twin.open_twin(tmp_path), built)
    assert 'id="motion"' in (tmp_path / "report.html").read_text("utf-8")
    right_arm, left_arm = result.electrode_position.values[0, :2]
    np.testing.assert_allclose((left_arm - right_arm)[1:], 0, atol=1e-6)
    assert "no patient frame" not in result.notes and result.ecg.sel(lead="V6").max() > 0.3
    twin.build(COARSE, tmp_path, report=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "result.nc", "twin.nc"]
    with pytest.raises(twin.TwinError, match="no simulation"):
        twin.open_result(tmp_path / "twin.nc")


def test_junctions_reach_their_share_of_a_scanned_hearts_muscle(labelled):
    heart = build_heart(load(labelled))
    branches = lay_branches(heart, plan_of(Conduction(purkinje={"lv_extent": 0.5})))
    network = branches.layout.is_junction[branches.layout.parents] & ~branches.layout.in_rv
    levels, lv = heart.coordinates.apicobasal, heart.coordinates.in_lv_wall
    assert (levels[lv] < levels[branches.beside[network]].max()).mean() == pytest.approx(0.5**1.2, abs=0.04)


def test_storage_order_changes_nothing(labelled, built, tmp_path):
    files = [tmp_path / file.name for file in labelled["anatomy"]["labels"]]
    for source, file in zip(labelled["anatomy"]["labels"], files, strict=True):
        nibabel.load(source).as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(file)
    turned = twin.build(scan(labels=files[::-1], convention={"rv": 1, "myocardium": 2, "lv": 3}))
    np.testing.assert_allclose(turned.surface_points, built.surface_points, atol=0.02)
    assert "taken as end diastole" in turned.notes


def test_a_scan_without_a_pose_is_posed_and_what_is_left_out_is_listed(tmp_path):
    labels = LABELS[0].copy()
    labels[5] = 0
    file = save_nifti(tmp_path / "one.nii", labels, np.eye(4), pixdim=(1.6, 1.8, 10))
    result = twin.run(examples.example("mri"), overrides=scan(cine=None, labels=file))
    assert "posed at the typical axis" in result.notes and "Left out: slice 6" in result.notes
    assert result.lv_ef.isnull() and result.radial_strain.isnull().all() and result.qrs_duration.notnull().all()


def test_finer_tetrahedra_are_tried_where_the_default_ones_fail(labelled, built, monkeypatch):
    monkeypatch.setattr(sources, "DEFAULT_RESOLUTION", 40)
    monkeypatch.setattr(sources, "_FINER", (3,))
    finer = twin.build(labelled, overrides={"anatomy.resolution": None})
    assert "edges of 3 mm" in finer.notes and finer.points.equals(built.points)


def test_any_anatomy_can_be_built_with_the_scar_that_a_run_has(result, tmp_path):
    (tmp_path / "s.yaml").write_text(json.dumps(COARSE | {"cases": THREE_CASES}))
    assert "Scar burden" in command("build", tmp_path / "s.yaml", "-o", tmp_path)
    found = twin.open_twin(tmp_path)
    xr.testing.assert_equal(found, result[list(found.data_vars)])
    assert found.scar_burden[2] > 20 and (tmp_path / "twin.html").exists()


def test_nothing_names_the_patient_and_the_weights_are_credited(imaged, folder):
    found = twin.open_twin(folder / "imaged")
    assert found.lv_edv == pytest.approx(Shape.at(0).lv_volume, rel=0.15)
    weights = json.loads(found.weights)["segmenter"]
    assert weights["sha256"] == file_hash(segmenters.SHIPPED_WEIGHTS) and "ACDC" in weights["trained on"]
    assert list(json.loads(found.input_hashes)) == ["DICOM study"]
    for file in (folder / "imaged").iterdir():
        assert not any(word.encode() in file.read_bytes() for word in (PATIENT, "Phantom^", "PH-0451"))


def test_a_renamed_study_gives_the_same_files_without_torch(imaged, folder, tmp_path):
    scenario = imaged | scan(cine=str(shutil.copytree(folder / PATIENT, tmp_path / "copy")))
    next((tmp_path / "copy").rglob("IM*")).rename(tmp_path / "copy" / "moved")
    code = f"import sys, twin; twin.build({scenario}, 'again'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    xr.testing.assert_identical(twin.open_twin(tmp_path / "again"), twin.open_twin(folder / "imaged"))
    assert file_hash(tmp_path / "again" / "twin.html") == file_hash(folder / "imaged" / "twin.html")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium on the PATH")
def test_the_report_draws_the_surface_over_the_blood(imaged, folder):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader", "--disable-background-networking"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page(offline=True)
        problems = []
        page.on("pageerror", problems.append)
        page.goto((folder / "imaged" / "twin.html").as_uri())
        page.wait_for_selector("#motion .scene canvas")

        def picture():
            address = page.locator(".pictures canvas").nth(3).evaluate("canvas => canvas.toDataURL()")
            return np.array(Image.open(BytesIO(b64decode(address.split(",")[1]))), int)

        page.uncheck("[name=contours]")
        page.fill("#motion [name=frame]", "1")
        drawn = picture()
        page.uncheck("[name=cuts]")
        grey = picture()[..., 0]
        assert page.inner_text("#motion output").startswith("Frame 1")
        assert page.inner_text("#case-0 h2") == MARKUP and page.title() != "run" and not problems
    inside = ndimage.binary_fill_holes(drawn[..., 0] > drawn[..., 1] + 80)
    rim = ndimage.binary_dilation(inside, iterations=14) & ~ndimage.binary_dilation(inside, iterations=6)
    assert np.percentile(grey[ndimage.binary_erosion(inside, iterations=8)], 2) > 180 > np.percentile(grey[rim], 98)


def test_scans_that_are_no_heart_are_refused_by_name(tmp_path):
    def study(name, depths, **other):
        planes = [phantoms.short_axis_plane(depth) for depth in depths]
        datasets = phantoms.classic_series(planes, 3, 1)
        phantoms.save_dicom(
            tmp_path / name, datasets + (phantoms.classic_series(planes, 3, 2, **other) if other else [])
        )
        return scan(cine=tmp_path / name)

    noise = np.random.default_rng(0).integers(0, 900, LABELS[0].shape, np.uint16)
    refused(scan(cine=save_nifti(tmp_path / "noise.nii", noise, AFFINE)), "anatomy.cine", "no heart")
    refused(study("two", (0, 10)), "too few slices")
    refused(scan(labels=save_nifti(tmp_path / "few.nii", LABELS[0, 3:5], AFFINE)), "few.nii", "too few slices")
    with pytest.raises(twin.TwinError, match="two patients") as caught:
        twin.build(study(PATIENT, (0, 10, 20), PatientID="PH-0452"), tmp_path / "out")
    assert PATIENT not in str(caught.value) and not (tmp_path / "out").exists()
    flat = nibabel.Nifti1Image(lifelike(LABELS[0]).T, None)
    flat.header.set_sform(AFFINE[:, [0, 1, 1, 3]], "scanner")
    flat.to_filename(tmp_path / "flat.nii")
    refused(scan(cine=tmp_path / "flat.nii"), "singular")
    refused(scan(cine=tmp_path / "noise.nii", long_axis=False), "only a DICOM study")
    refused(scan(cine=[tmp_path / "noise.nii", tmp_path / "two"]), "one folder")
    refused(scan(cine=tmp_path / "noise.nii", weights=tmp_path / "few.nii"), "few.nii", "safetensors")


def test_keys_that_cannot_apply_are_refused(labelled):
    refused(scan(cine="a", labels="b"), "cine and labels")
    refused(scan(cine="a", convention="acdc"), "anatomy.convention", "only to anatomy.labels")
    refused(scan(labels="a", weights="b"), "anatomy.weights")
    refused(scan(contours="a", long_axis=False), "anatomy.long_axis")
    refused(scan(cine="a", frame="ras"), "anatomy.frame")
    refused(scan(labels="a", convention={"lv": 1}), "anatomy.convention", "myocardium")
    refused(scan(labels="a", convention="acdd"), "'acdc'")
    refused(labelled, "swapped", overrides={"anatomy.convention": "ukbb"})
    refused(labelled, "anatomy.axis", overrides={"anatomy.axis.roll": 10})
    refused(COARSE, "'gpu' is not a device", device="gpu")
    assert all(Convention(name=name) for name in conventions.CONVENTIONS)


def test_segment_and_train_from_the_command_line(tmp_path):
    image = save_nifti(tmp_path / "a.nii", lifelike(LABELS[0]), AFFINE)
    save_nifti(tmp_path / "a_gt.nii", LABELS[0], AFFINE)
    options = (
        "--from",
        "shipped",
        "--steps",
        1,
        "--convention",
        "{lv: 3, myocardium: 2, rv: 1}",
        "--data-name",
        "mine",
    )
    assert "then mine" in command("train", "segmenter", tmp_path, "-o", tmp_path / "net", *options)
    weights = tmp_path / "net" / "segmenter.safetensors"
    assert "then mine" in command(
        "segment", image, "-o", tmp_path / "b.nii.gz", "--weights", weights, "--device", "cpu"
    )
    found = nibabel.load(tmp_path / "b.nii.gz")
    ours, theirs = np.asarray(found.dataobj).T == 3, LABELS[0] == 3
    assert np.allclose(found.affine, AFFINE, atol=1e-4) and 2 * (ours & theirs).sum() > 0.85 * (
        ours.sum() + theirs.sum()
    )
    with pytest.raises(twin.TwinError, match="overwrite"):
        twin.segment(image, image)
    with pytest.raises(twin.TwinError, match="exists already"):
        twin.train_segmenter(tmp_path, tmp_path / "net")


@pytest.mark.real_data
def test_a_real_patients_pose_gives_a_believable_ecg():
    result = twin.run(scan(cine=data("sunnybrook/dicom")), overrides={"anatomy.resolution": 2.5})
    qrs = result.ecg.isel(case=0, time=slice(100)).sum("time")
    assert result.lv_ef < 40 and 0 < result.qrs_axis < 90 and qrs.sel(lead="V1") < 0 < qrs.sel(lead="V6")


@pytest.mark.real_data
def test_a_normal_heart_with_much_muscle_at_its_base_has_a_normal_axis():
    result = twin.run(scan(labels=label_files(data("acdc/patient074"))), overrides={"anatomy.resolution": 2.5})
    assert 0 < result.qrs_axis < 90 and 69 < result.qrs_duration < 109
