import json

import numpy as np
import pytest

import twin
from tests.conftest import COARSE, refused, same_ecg
from tests.test_comparing import save_beat
from twin.ecg.leads import INDEPENDENT
from twin.inputs import read_inputs
from twin.progress import silent
from twin.scenario.study import load
from twin.simulation import Simulator
from twin.studies.calibration import hypotheses
from twin.studies.calibration.calibrated import targets_of
from twin.studies.calibration.fitting import Fitter
from validation.calibration import SPEEDS, measures, oxford_fit

ALONE = {"calibration": {"members": 1}}
PACED = {"conduction": {"block": ["av_node"]}, "pacing": [{"site": "lv_lateral"}]}
PATIENT = {
    "conduction": {"block": ["left_bundle"], "speed": {"sheet": 0.42, "normal": 0.3}, "endocardium": {"speed": 1.2}},
    "repolarization": {"apd": 315},
    "torso": {"heart_rotation": [0, -8, 6]},
    "solver": {"conductivity": {"fibre": 0.33, "cross": 0.033}},
}


@pytest.fixture(scope="module")
def truth():
    return twin.run(COARSE | PATIENT | {"cases": {"own": {}, "paced": PACED}})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("fit")


@pytest.fixture(scope="module")
def fit(truth, folder):
    own, paced = (save_beat(folder / f"{name}.csv", truth.ecg.sel(case=name)) for name in ("own", "paced"))
    scenario = COARSE | {
        "clinical_ecg": [
            own | {"file": "own.csv", "case": "own", "calibrate": True},
            paced | {"file": "paced.csv", "case": "paced"},
        ],
        "calibration": {"members": 5},
        "search": {"cases": ["own"], "sites": 8, "vv_delays": [0]},
        "cases": {"own": {}, "paced": PACED, "slow": {"conduction": {"speed": {"fibre": 0.4}, "block": []}}},
    }
    (folder / "scenario.yaml").write_text(json.dumps(scenario))
    return twin.run(folder / "scenario.yaml", folder / "out")


class TestFit:
    def test_it_finds_the_block_the_map_and_the_gain(self, fit, truth, result):
        assert fit.fit_quality.values.tolist() == [3, 0]
        assert "block of the left bundle" in fit.attrs["notes"]
        assert abs(fit.activation_time[0] - truth.activation_time[0]).mean() < 6
        assert abs(result.activation_time[0].values - truth.activation_time[0]).mean() > 25
        assert float(fit.fitted_value.sel(member=0, parameter="gain")) == pytest.approx(1.5, rel=0.2)
        assert abs(fit.qt_interval_error[0, 0]) < 10

    def test_it_predicts_a_beat_that_it_did_not_see(self, fit):
        assert fit.clinical_qrs_correlation[1, 1, INDEPENDENT].mean() > 0.93

    def test_every_case_carries_the_spread(self, fit, truth):
        assert fit.sizes["member"] == 5 and fit.member_qrs_correlation[0, :, 0].min() > 0.95
        assert (fit.activation_time_sd.mean("node") > 0.5).all()
        np.testing.assert_array_equal(fit.member_activation_time[:, 0], fit.activation_time)
        times = truth.activation_time[0]
        assert ((fit.activation_time_low[0] <= times) & (times <= fit.activation_time_high[0])).mean() > 0.7

    def test_a_search_says_how_stable_it_is(self, fit):
        assert float(fit.search_win_share[0].sum()) == pytest.approx(1)
        assert fit.search_member_loss[0, 0] == 0 and (fit.search_member_loss[0] >= 0).all()

    def test_its_scenario_gives_the_best_fit_again(self, fit, folder):
        again = twin.run(folder / "out/calibrated.yaml")
        assert "member" not in again.dims and str(folder) not in fit.attrs["calibrated_scenario"]
        np.testing.assert_allclose(again.activation_time, fit.activation_time, atol=0.01)
        same_ecg(again.ecg, fit.ecg)
        cases = json.loads(again.attrs["scenario"])["cases"]
        assert [cases[name]["conduction"]["speed"]["fibre"] >= 0.6 for name in cases] == [True, True, False]
        assert cases["slow"]["conduction"]["block"] == [] and fit.qrs_duration[2] < fit.qrs_duration[0] - 20
        assert (folder / "out/calibrated.yaml").read_text("utf-8").count("# The fit found a block") == 1
        assert [block["site"] for block in cases["paced"]["conduction"]["block"]] == ["av_node", "left_bundle"]

    def test_the_report_shows_it(self, fit, folder):
        page = (folder / "out/report.html").read_text("utf-8")
        for words in ("The fit to own.csv is <b>good</b>", "Against paced.csv: not fitted", "conduction.speed.sheet"):
            assert words in page


def test_an_ectopic_origin_is_found_beside_a_scar(tmp_path):
    scar = {"scar": {"territory": "inferior", "transmurality": 1.0}}
    focus = PACED | {"pacing": [{"site": {"segment": 6, "surface": "epicardium"}}]}
    true = twin.run(COARSE | PATIENT | scar | focus)
    recording = save_beat(tmp_path / "ecg.csv", true.ecg[0]) | {"calibrate": True, "locate": True}
    found = twin.run(COARSE | scar | ALONE | {"clinical_ecg": recording, "sweep": {"scar.transmurality": [1.0, 0.5]}})
    assert (np.linalg.norm(found.pacing_position[:, 0].values - true.pacing_position[0, 0].values, axis=1) < 10).all()
    assert "the beat starts in AHA segment 6" in found.attrs["notes"]


def test_an_ecg_that_no_heart_gives_is_a_poor_fit(result, tmp_path):
    scrambled = result.ecg[0].values * np.array([1] * 6 + [4, -4, 3, -3, 6, -6])[:, None]
    found = twin.run(
        COARSE | ALONE | {"clinical_ecg": save_beat(tmp_path / "ecg.csv", scrambled) | {"calibrate": True}}
    )
    assert found.fit_quality[0] == 1 and "the fit is poor" in found.attrs["notes"]


@pytest.mark.parametrize("case", [{}, {"pacing": [{"site": "lv_lateral"}], "scar": {"territory": "anterior"}}])
def test_the_gradients_are_those_of_differences(result, tmp_path, case):
    recording = save_beat(tmp_path / "ecg.csv", result.ecg.sel(case="paced")) | {"calibrate": True, "locate": False}
    study = load(COARSE | case | {"clinical_ecg": recording})
    inputs, random = read_inputs(study, silent), np.random.default_rng(0)
    fitter = Fitter(Simulator(inputs), targets_of(study, inputs), random, silent)
    problem, _ = hypotheses.starts(fitter.models(fitter.anchor), fitter.anchor, [], 1, random)[0]
    start = hypotheses.lined_up(problem, np.zeros(problem.space.size))
    jacobian, errors, sizes = problem.evaluate(start, 4).jacobian(), [], []
    for key, columns in problem.space.columns.items():
        step = np.zeros(len(start))
        step[columns] = (0.005 if "lag" in key else 0.05) * random.choice([-1, 1], len(step[columns]))
        change = problem.evaluate(start + step, 4).residuals - problem.evaluate(start - step, 4).residuals
        errors.append(np.linalg.norm(change - 2 * jacobian @ step))
        sizes.append(np.linalg.norm(change))
    assert (np.array(errors) < 0.3 * np.array(sizes) + 0.03 * np.median(sizes)).all()
    assert np.median(np.array(errors) / (np.array(sizes) + 1e-9)) < 0.1


def test_fits_that_cannot_be_made_are_refused(result, tmp_path):
    recording = save_beat(tmp_path / "ecg.csv", result.ecg[0]) | {"calibrate": True}
    refused(COARSE | {"clinical_ecg": [recording, recording | {"locate": True}]}, "share a case")
    refused(COARSE | {"clinical_ecg": recording, "rhythm": {"extrastimuli": [400]}}, "extrastimuli")
    refused(COARSE | {"clinical_ecg": recording, "sweep": {"conduction.speed.sheet": [0.3, 0.4]}}, "sweep: null")


@pytest.mark.real_data
def test_the_oxford_subject_is_fitted_within_physiological_speeds():
    found = oxford_fit(members=1)
    qrs, beat, error, *_ = measures(found)
    assert qrs >= 0.97 and beat >= 0.96 and error <= 25
    speeds = found.fitted_value[0].sel(parameter=SPEEDS).values
    assert (speeds >= [0.6, 0.25, 0.2, 0.7]).all() and (speeds <= [0.7, 0.6, 0.48, 1.9]).all()
    assert "conduction.slowing" not in found.parameter
