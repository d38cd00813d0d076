"""A scenario's clinical ECG beside the simulated ones, without a fit."""

import json

import numpy as np
import pytest

import twin
from tests.conftest import COARSE, refused, same_ecg
from twin.ecg.leads import INDEPENDENT, LEADS
from twin.scenario.schema import Settings
from twin.simulation import recorded


def save_beat(path, ecg, cycle=None, gain=1.0):
    beat = gain * np.nan_to_num(np.asarray(ecg))[:, :600]
    strip = np.pad(beat, ((0, 0), (150, (cycle or 800) - 150 - beat.shape[1])))
    np.savetxt(path, np.tile(strip, 6 if cycle else 1).T, delimiter=",", header=",".join(LEADS), comments="")
    return {"file": str(path), "rate": 1000, "unit": "mV"}


def test_a_beat_agrees_with_itself_and_errors_are_in_millivolts(result, tmp_path):
    own = result.ecg.sel(case="sinus")
    recordings = [save_beat(tmp_path / "same.csv", own), save_beat(tmp_path / "double.csv", own, gain=2)]
    pairs = twin.run(COARSE | {"clinical_ecg": recordings}).isel(case=0)
    assert pairs.clinical_qrs_correlation.min() > 0.999 and pairs.clinical_beat_correlation.min() > 0.999
    np.testing.assert_allclose(pairs.clinical_relative_error, [0, 50], atol=1)
    size = np.sqrt((own[:, : int(pairs.qt_interval)] ** 2).mean("time"))
    np.testing.assert_allclose(pairs.clinical_rms_error[1], size, rtol=0.03)
    assert abs(pairs.qrs_duration_error).max() < 6 and abs(pairs.qrs_axis_error).max() < 1
    assert "fit_quality" not in pairs


def test_another_beat_does_not_agree(result, tmp_path):
    pairs = twin.run(COARSE | {"clinical_ecg": save_beat(tmp_path / "ecg.csv", result.ecg.sel(case="paced"))})
    assert pairs.clinical_qrs_correlation[0, 0, INDEPENDENT].mean() < 0.5
    widening = result.qrs_duration.sel(case="paced") - result.qrs_duration.sel(case="sinus")
    assert float(pairs.qrs_duration_error[0, 0]) == pytest.approx(-float(widening), abs=6)


def test_cases_take_the_recorded_heart_rate_unless_they_set_one(result, tmp_path):
    cases = {"as recorded": {}, "slow": {"rhythm": {"heart_rate": 60}}}
    recording = save_beat(tmp_path / "ecg.csv", result.ecg.sel(case="sinus"), cycle=750)
    found = twin.run(COARSE | {"clinical_ecg": recording, "cases": cases})
    rates = [case["rhythm"]["heart_rate"] for case in json.loads(found.attrs["scenario"])["cases"].values()]
    assert rates == pytest.approx([80, 60], abs=0.1)
    assert found.qt_interval[0] < found.qt_interval[1] - 15
    same_ecg(found.ecg[1, :, :500], result.ecg[0, :, :500])


def test_the_high_pass_filter_halves_a_wave_at_its_corner():
    wave = np.tile(np.sin(2 * np.pi * np.arange(2000) / 2000), (8, 1))
    filtered = recorded(wave, Settings.model_validate({"solver": {"highpass": 1}}))
    np.testing.assert_allclose(filtered[0], wave[0, ::2] / 2, atol=0.005)


def test_turning_the_heart_in_the_frontal_plane_turns_the_axis(result):
    turned = twin.run(COARSE | {"torso": {"heart_rotation": [0, 20, 0]}})
    assert 10 < turned.qrs_axis[0] - result.qrs_axis[0] < 30
    np.testing.assert_array_equal(turned.activation_time[0], result.activation_time[0])


def test_wall_tables_act_where_they_say(result):
    tables = {"repolarization": {"lv_apd": [[0], [40]]}, "conduction": {"purkinje": {"rv_delays": [[15]]}}}
    changed = twin.run(COARSE | tables).isel(case=0)
    plain, in_lv = result.isel(case=0), (result.transventricular == 0) & (result.rotational < 0.6)
    longer = (changed.apd - plain.apd - 40 * plain.apicobasal).where(in_lv)
    assert abs(longer).median() < 1
    later = changed.activation_time - plain.activation_time
    assert (
        later.where(result.aha_segment == 0).median() == pytest.approx(15, abs=1) and later.where(in_lv).median() == 0
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"calibration": {"members": 4}}, ("calibration", "calibrate: true")),
        ({"clinical_ecg": {"file": "a.csv", "leave_out": "V1"}}, ("leave_out", "only to a fit")),
        ({"repolarization": {"lv_apd": [[1, 2], [3]]}}, ("lv_apd", "every row")),
        ({"torso": {"heart_shift": [0, -40, 0], "heart_rotation": [0, 0, -40]}}, ("heart_shift", "electrode")),
    ],
)
def test_keys_that_cannot_apply_are_refused(keys, words):
    refused(COARSE | keys, *words)
