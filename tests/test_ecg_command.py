import json
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import twin
from tests.test_beats import REGULAR, strip
from twin.cli import app
from validation.common import data

NAMES = "I,II,V1,V2,V3,V4,V5,V6"
AXIS = np.degrees(np.arctan2((2 * 0.6 - 1) / np.sqrt(3), 1))  # of a wave with I = 1 and II = 0.6


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ecgs")
    ecg = strip(np.delete(REGULAR, 5), [REGULAR[4] + 500], step=2)
    header = ",".join(["time (ms)", *(f"{name} (mV)" for name in NAMES.split(","))])
    rows = np.column_stack([2 * np.arange(ecg.shape[1]), ecg.T])
    np.savetxt(folder / "strip.csv", rows, "%.4f", ",", header=header, comments="")
    np.savetxt(folder / "one $^$.csv", rows[100:500], "%.4f", ",", header=header, comments="")
    np.savetxt(folder / "bare.csv", 1000 * ecg.T, "%d", ",")
    return folder


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def ecg(*arguments):
    return CliRunner().invoke(app, ["ecg", *arguments], catch_exceptions=False)


def test_json_is_strict_and_a_bad_file_does_not_lose_the_others():
    done = ecg("strip.csv", "absent.csv", "one $^$.csv", "--json")
    whole, absent, single = json.loads(done.stdout, parse_constant=pytest.fail)
    assert done.exit_code == 1 and "absent.csv" in done.stderr
    assert list(whole)[:5] == ["file", "heart_rate", "qrs_duration", "qt_interval", "qrs_axis"]
    assert [whole[key] for key in ("heart_rate", "qrs_axis")] == pytest.approx([75, AXIS], abs=1)
    assert [whole[key] for key in ("qrs_duration", "qt_interval", "qtc")] == pytest.approx([90, 380, 409], abs=12)
    assert absent["qrs_duration"] is None and "No such file" in absent["error"]
    assert single["heart_rate"] is None and single["qrs_duration"] == pytest.approx(whole["qrs_duration"], abs=5)


def test_table_and_options():
    done = ecg("bare.csv", "--rate", "500", "--unit", "µV", "--leads", NAMES, "--beat", "ectopic")
    rate, qrs = map(float, done.stdout.splitlines()[1].split()[1:3])
    assert done.exit_code == 0 and rate == 75 and qrs == pytest.approx(160, abs=10)
    assert "holds one beat" in ecg("one $^$.csv").stdout


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"rate": 0}, "rate of 0"), ({"unit": "mm"}, "no unit 'mm'"), ({"plot": "a.doc"}, r"\.png")],
)
def test_bad_options(keys, words):
    with pytest.raises(twin.TwinError, match=words):
        twin.measure_ecg("strip.csv", **keys)


@pytest.mark.parametrize(
    ("suffix", "mark", "count"), [("png", b"PNG", 1), ("svg", b"<svg", 1), ("pdf", b"/Type /Page ", 2)]
)
def test_plots(tmp_path, suffix, mark, count):
    path = tmp_path / "new" / f"plot.{suffix}"
    assert len(json.loads(ecg("strip.csv", "one $^$.csv", "--json", "--plot", str(path)).stdout)) == 2
    assert path.read_bytes().count(mark) == count


def test_many_files_go_on_in_further_images(tmp_path, monkeypatch):
    monkeypatch.setattr("twin.report.recordings._PANELS", 1)
    twin.measure_ecg(["one $^$.csv"] * 2, plot=tmp_path / "plot.svg")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plot-2.svg", "plot.svg"]


def test_python_gives_the_same_and_the_beats(tmp_path):
    found = twin.measure_ecg(["strip.csv", "absent.csv"], keep_going=True)
    first = found.sel(file="strip.csv")
    assert first.qt_interval == pytest.approx(json.loads(ecg("strip.csv", "--json").stdout)[0]["qt_interval"], abs=0.05)
    assert first.ecg.sel(lead="I").max() == pytest.approx(1.5, abs=0.03)
    assert first.ecg.sel(lead="I").idxmax() == pytest.approx(35, abs=6)
    assert found.ecg.sel(file="absent.csv").isnull().all() and "No such" in found.error.values[1]
    found.to_netcdf(tmp_path / "measures.nc")
    with pytest.raises(twin.TwinError, match=r"absent\.csv"):
        twin.measure_ecg(["strip.csv", "absent.csv"])


def test_the_command_imports_nothing_heavy():
    code = "import sys, twin.cli; twin.cli.app(['ecg', 'strip.csv'], standalone_mode=False); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "twin.measuring" in loaded and not {"numba", "vtkmodules", "xarray", "matplotlib", "torch"} & set(loaded)


@pytest.mark.real_data
def test_muse_files_agree_with_their_machine():
    found = twin.measure_ecg(sorted(data("ecg-formats/ge_muse").iterdir()))
    for name, tolerance in {"heart_rate": 1, "qrs_duration": 12, "qt_interval": 20, "qrs_axis": 5}.items():
        np.testing.assert_allclose(found[name], found[f"stated_{name}"], atol=tolerance)
