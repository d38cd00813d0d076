import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import twin
from twin.cli import app
from twin.training.paired_scans import read_paired_scans
from twin.training.patient_names import are_plain, patients_of
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.lge import CONVENTION
from validation.paired import save_paired_scan

PATIENTS = {"Doe_Ann": (FIRST_TEST_SEED + 1, "infarct"), "Roe/visit 1": (FIRST_TEST_SEED + 2, "healthy")}
KEYS = {"scar.convention": CONVENTION}
SET = ["--set", f"scar.convention={json.dumps(CONVENTION)}"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two patients, one of whom is there again under other names; and a scan that lacks its LGE."""
    folder = tmp_path_factory.mktemp("paired")
    for name, (seed, kind) in PATIENTS.items():
        save_paired_scan(draw_patient(seed, kind), 2, folder / name)
    again = shutil.copytree(folder / "Roe/visit 1", folder / "Smith")
    (again / "lge_labels.nii.gz").rename(again / "Smith_LGE-Mask.NII.GZ")
    for unread in ("Smith_LGE-Mask.json", "lge.nii"):
        (again / unread).touch()
    (folder / "Tell").mkdir()
    (folder / "Tell/other.nii").touch()
    return folder


def test_a_folder_gives_each_scans_scar_and_keeps_a_patients_visits_together(folder):
    cohort = read_paired_scans(folder, KEYS)
    assert {name: one.patient for name, one in cohort.examples.items()} == {
        "scan 1": "patient 1",
        "scan 2": "patient 2",
        "scan 3": "patient 2",
    }
    assert cohort.left_out[0].startswith("scan 4: it has no cine") and len(cohort.left_out) == 1
    assert (cohort.examples["scan 1"].scarred == draw_patient(*PATIENTS["Doe_Ann"]).scarred).mean() > 0.9
    assert not cohort.examples["scan 3"].scarred.any()


@pytest.mark.parametrize(
    ("paths", "patients"),
    [
        ("baseline/p01 followup/p01 baseline/p02", "aab"),
        ("20110304/visit1 20110304/visit2 20110305/visit1", "aab"),
        ("early/p01 late/p01 late/p02", "aab"),
        ("train/Doe train/Roe test/Doe_2021-03-04", "aba"),
        ("p01_1 p01_2 P01-post patient_1 patient_2", "aaabc"),
        ("sub-01/ses-1 sub-01/ses-2 Doe/mri Doe/later Roe/mri", "aabbc"),
        (" ".join(f"MINF/{number}" for number in range(9)) + " NOR/0 NOR/9", "abcdefghiaj"),
        (" ".join(f"cmr_scan_{number}" for number in range(9)), "abcdefghi"),
    ],
)
def test_scans_are_grouped_by_patient_however_they_are_filed(paths, patients):
    found = patients_of([Path(path) for path in paths.split()])
    assert list(map(found.index, found)) == list(map(patients.index, patients))


def test_only_names_that_identify_nobody_are_kept():
    assert are_plain([Path("train/patient001/visit 2"), Path("sub-01/ses-1")])
    assert not any(are_plain([Path("p1"), Path(name)]) for name in ("Doe", "p4711008", "p2/2021-03-04", "Müller1"))


def test_a_scenario_can_say_where_a_scans_files_are(folder, tmp_path):
    (tmp_path / "scan").mkdir()
    source = folder / "Doe_Ann"
    keys = {"anatomy": {"contours": str(source / "contours")}, "scar": {"lge": str(source / "lge_labels.nii.gz")}}
    (tmp_path / "scan/scenario.yaml").write_text(json.dumps(keys))
    found, by_name = (read_paired_scans(place, KEYS).examples for place in (tmp_path, folder))
    np.testing.assert_array_equal(found["scan"].transmurality, by_name["scan 1"].transmurality)
    shutil.copytree(tmp_path / "scan", tmp_path / "Doe")
    (tmp_path / "Doe/scenario.yaml").write_text("scars: {}")
    assert read_paired_scans(tmp_path, KEYS).left_out[0].startswith("scan 1: scenario: scars")


def test_weights_are_trained_and_scored_from_the_command_line(folder, tmp_path):
    options = ["-o", str(tmp_path), *SET]
    tuning = ["--from", "shipped", "--folds", "2", "--epochs", "1", "--data-name", "<b>ours"]
    trained = CliRunner().invoke(app, ["train", "scar", str(folder), *tuning, *options])
    assert "then <b>ours (2 patients)" in trained.output and "Left out scan 4" in trained.output
    scored = CliRunner().invoke(
        app, ["evaluate", str(folder), "--weights", str(tmp_path / "geomo.safetensors"), *options]
    )
    assert "3, of 2 patients; 1 scarred" in scored.output
    scores = xr.load_dataset(tmp_path / "evaluation.nc")
    scan = scores.sel(scan="scan 1")
    assert scan.dice == pytest.approx(2 * (scan.scar & scan.true_scar).sum() / (scan.scar.sum() + scan.true_scar.sum()))
    page = (tmp_path / "evaluation.html").read_text()
    assert "&lt;b&gt;ours" in page and "<b>" not in page and page.count("<img") == 2
    assert not any(name in f"{scores.attrs}{scores.coords}{scored.output}" for name in ("Doe", "Smith", "Tell"))
    with pytest.raises(twin.TwinError, match="exists already"):
        twin.train_scar(folder, tmp_path)


def test_folders_with_nothing_to_use_are_refused(folder, tmp_path):
    with pytest.raises(twin.TwinError, match="holds no scans"):
        read_paired_scans(tmp_path)
    (tmp_path / "1.npz").write_bytes(b"PK")
    with pytest.raises(twin.TwinError, match=r"none of its 1 scans.*not a prepared scan"):
        read_paired_scans(tmp_path)
