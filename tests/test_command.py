import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import twin
from tests.conftest import COARSE
from twin import examples
from twin.io import results
from validation.common import THREE_CASES, data, oxford

QUICK = ("--set", "anatomy.resolution=3")


def command(*arguments, cwd):
    return subprocess.run([Path(sys.executable).with_name("twin"), *arguments], cwd=cwd, capture_output=True, text=True)


def test_init_check_run_and_compare(tmp_path):
    assert command("init", cwd=tmp_path).returncode == 0
    assert "exists already" in command("init", cwd=tmp_path).stderr
    assert "Case: infarct" in command("check", "scenario.yaml", *QUICK, cwd=tmp_path).stdout
    first = command("run", "scenario.yaml", "-o", "a", *QUICK, cwd=tmp_path)
    assert "Simulating" in first.stderr and "QRS" in first.stdout
    assert sorted(path.name for path in (tmp_path / "a").iterdir()) == ["report.html", "result.nc"]
    command("run", "scenario.yaml", "-o", "b", "--no-report", "--set", "repolarization.apd=2.5e2", *QUICK, cwd=tmp_path)
    assert [path.name for path in (tmp_path / "b").iterdir()] == ["result.nc"]
    assert "infarct" in command("compare", "a/result.nc", "b", cwd=tmp_path).stdout
    changes = twin.compare(tmp_path / "a", tmp_path / "b")
    assert (changes.qt_interval_change < -20).all() and (changes.activation_rms_error == 0).all()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent.yaml"], "absent.yaml"),
        (["demo", "--set", "scar.depth=1"], "scar.depth"),
        (["demo", "--set", "scar"], "KEY=VALUE"),
        (["run", examples.example("starter"), "-o", "file", *QUICK], "file"),
        (["compare", "file", "file"], "netCDF"),
        (["init", "--example", "demos"], "'demo'"),
    ],
)
def test_errors_are_short_and_leave_nothing(tmp_path, arguments, words):
    (tmp_path / "file").write_text("text")
    done = command(*arguments, cwd=tmp_path)
    assert done.returncode == 1 and "Traceback" not in done.stderr and words in done.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def test_help_imports_nothing_heavy():
    code = "import sys, twin.cli; print({'numpy', 'pydantic', 'numba', 'xarray'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("path", sorted(examples.FOLDER.glob("*.yaml")), ids=lambda path: path.stem)
def test_examples_run(path):
    if path.stem in ("mri", "demo", "echo"):
        pytest.skip("it starts from images; test_build.py, test_demo.py or test_echo_twin.py runs it")
    assert twin.run(path, overrides={"anatomy.resolution": 3}).qrs_duration[:3].notnull().all()


def test_file_holds_what_run_returned_and_a_stale_report_goes(tmp_path):
    (tmp_path / "report.html").write_text("of an earlier result")
    returned = twin.run(COARSE | {"sweep": {"conduction.block": [[], ["left_bundle"]]}}, tmp_path, report=False)
    xr.testing.assert_identical(twin.open_result(tmp_path), returned)
    assert xr.load_dataset(tmp_path / "result.nc").activation_time.dtype == np.float32
    assert not (tmp_path / "report.html").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_run_leaves_the_earlier_result_whole(tmp_path, result):
    results.write_result(result, tmp_path / "result.nc")
    code = f"""
import os, signal, twin, twin.report.page
def die(result, path, *more):
    path.write_text("half a rep")
    os.kill(os.getpid(), signal.SIGKILL)
twin.report.page.write_report = die
twin.run({COARSE}, ".")
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    xr.testing.assert_identical(twin.open_result(tmp_path), result)
    assert [path.name for path in tmp_path.iterdir() if path.suffix != ".partial"] == ["result.nc"]


def test_compare_pairs_cases(result):
    changes = twin.compare(result, result, cases=("sinus", "paced"))
    assert changes.qrs_duration_change.item() == result.qrs_duration_change.sel(case="paced")
    assert "activation_rms_error" not in twin.compare(result, result.assign(points=result.points + 1))
    with pytest.raises(twin.TwinError, match="no case name in common"):
        twin.compare(result, result.assign_coords(case=["a", "b", "c"]))


@pytest.mark.real_data
def test_oxford_patient_from_the_command_line(tmp_path):
    scenario = oxford(cases=THREE_CASES, clinical_ecg=str(data("oxford-dti004/ecg.csv")))
    (tmp_path / "s.yaml").write_text(json.dumps(scenario))
    assert command("run", "s.yaml", "-o", "out", cwd=tmp_path).returncode == 0
    found = twin.open_result(tmp_path / "out")
    assert found.sizes["node"] == 36875 and found.myocardial_mass == pytest.approx(113, abs=1)
    assert found.clinical_ecg.sel(lead="II").max() == pytest.approx(1.77, abs=0.1)
    assert len(json.loads(found.input_hashes)) == 3 and "Patient: ecg.csv" in (tmp_path / "out/report.html").read_text()
