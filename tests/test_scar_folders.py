import json
import shutil

import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import twin
from twin.cli import app
from twin.training.paired_scans import read_paired_scans
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.lge import CONVENTION
from validation.paired import save_paired_scan

PATIENTS = {"<b>one": (FIRST_TEST_SEED + 1, "infarct"), "two/visit 1": (FIRST_TEST_SEED + 2, "healthy")}
KEYS = {"scar.convention": CONVENTION}
SET = ["--set", f"scar.convention={json.dumps(CONVENTION)}"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Two patients, one of whom has a second visit under other spellings; and a scan that lacks its LGE."""
    folder = tmp_path_factory.mktemp("paired")
    for name, (seed, kind) in PATIENTS.items():
        save_paired_scan(draw_patient(seed, kind), 2, folder / name)
    again = shutil.copytree(folder / "two/visit 1", folder / "Two_Visit2")
    (again / "lge_labels.nii.gz").rename(again / "LGE-Labels.NII.GZ")
    shutil.copytree(again / "contours", folder / "three/contours")
    return folder


def test_a_folder_gives_each_scans_scar_and_keeps_a_patients_visits_together(folder):
    cohort = read_paired_scans(folder, KEYS)
    assert {name: one.patient for name, one in cohort.examples.items()} == {
        "<b>one": "<b>one",
        "Two_Visit2": "two",
        "two/visit 1": "two",
    }
    assert cohort.left_out[0].startswith("three: it has no lge_labels") and len(cohort.left_out) == 1
    assert (cohort.examples["<b>one"].scarred == draw_patient(*PATIENTS["<b>one"]).scarred).mean() > 0.85
    assert not cohort.examples["Two_Visit2"].scarred.any()


def test_a_scenario_can_say_where_a_scans_files_are(folder, tmp_path):
    (tmp_path / "scan").mkdir()
    source = folder / "<b>one"
    keys = {"anatomy": {"contours": str(source / "contours")}, "scar": {"lge": str(source / "lge_labels.nii.gz")}}
    (tmp_path / "scan/scenario.yaml").write_text(json.dumps(keys))
    found, by_name = (read_paired_scans(place, KEYS).examples for place in (tmp_path, folder))
    np.testing.assert_array_equal(found["scan"].transmurality, by_name["<b>one"].transmurality)


def test_weights_are_trained_and_scored_from_the_command_line(folder, tmp_path):
    options = ["-o", str(tmp_path), *SET]
    trained = CliRunner().invoke(
        app, ["train", "scar", str(folder), "--from", "shipped", "--folds", "2", "--epochs", "1", *options]
    )
    assert "then paired cine and LGE (2 patients)" in trained.output and "Left out three" in trained.output
    scored = CliRunner().invoke(
        app, ["evaluate", str(folder), "--weights", str(tmp_path / "geomo.safetensors"), *options]
    )
    assert "3 of 2 patients; 1 scarred" in scored.output
    scan = xr.load_dataset(tmp_path / "evaluation.nc").sel(scan="<b>one")
    assert scan.dice == pytest.approx(2 * (scan.scar & scan.true_scar).sum() / (scan.scar.sum() + scan.true_scar.sum()))
    page = (tmp_path / "evaluation.html").read_text()
    assert "&lt;b&gt;one" in page and "<b>" not in page and page.count("<img") == 2
    with pytest.raises(twin.TwinError, match="exists already"):
        twin.train_scar(folder, tmp_path)


def test_folders_with_nothing_to_use_are_refused(folder, tmp_path):
    with pytest.raises(twin.TwinError, match="holds no scans"):
        read_paired_scans(tmp_path)
    (tmp_path / "1.npz").write_bytes(b"PK")
    with pytest.raises(twin.TwinError, match=r"none of its 1 scans.*not a prepared scan"):
        read_paired_scans(tmp_path)
