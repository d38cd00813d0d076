import numpy as np
import pytest

import twin
from tests.conftest import COARSE, refused
from twin.physiology import restitution
from twin.scenario.schema import Restitution

LBBB, PACED = {"block": ["left_bundle"]}, {"conduction": {"block": ["av_node"]}, "pacing": [{"site": "rv_apex"}]}


def run(**cases):
    return twin.run(COARSE | {"cases": cases})


def maps(**cases):
    return run(**cases).activation_time.values


def test_a_growing_delay_turns_a_normal_beat_into_complete_block():
    delayed = {
        str(delay): {"conduction": {"block": [{"site": "left_bundle", "delay": delay}]}} for delay in (15, 30, 300)
    }
    found = run(healthy={}, **delayed, complete={"conduction": LBBB})
    assert (np.diff(found.lv_activation_sd[:4]) > 0).all()
    np.testing.assert_allclose(found.activation_time[3], found.activation_time[4], atol=0.05)


def test_a_paced_wave_climbs_the_tree_to_the_his_bundle_unless_blocked():
    both = {"block": ["av_node", "right_bundle", "left_bundle"]}
    his = run(open=PACED, blocked=PACED | {"conduction": both}).purkinje_time.isel(purkinje_node=0).values
    assert 10 < his[0] < 100 and np.isnan(his[1])


def test_selective_his_pacing_gives_the_normal_beat_after_the_hv_interval():
    normal, paced = maps(normal={}, paced={"conduction": {"block": ["av_node"]}, "pacing": [{"site": "his"}]})
    assert 15 < paced.min() < 55
    np.testing.assert_allclose(paced - paced.min(), normal, atol=0.1)


def test_left_bundle_capture_bypasses_a_proximal_block_only():
    pacing = {"pacing": [{"site": "left_bundle", "selective": True, "at": -20}]}
    distal = {"conduction": {"block": [{"site": "left_bundle", "level": "distal"}]}}
    found = run(healthy={}, proximal={"conduction": LBBB} | pacing, distal=distal | pacing, unpaced=distal)
    healthy, proximal, distal, unpaced = found.lv_activation_sd.values
    assert (
        proximal == pytest.approx(healthy, abs=2)
        and distal == pytest.approx(unpaced, abs=0.5)
        and unpaced > healthy + 5
    )


def test_his_pacing_corrects_only_a_block_within_the_his_bundle():
    def paced(level):
        return {
            "conduction": {"block": [{"site": "left_bundle", "level": level}]},
            "pacing": [{"site": "his", "at": -80}],
        }

    healthy, blocked, within, below = run(
        a={}, b={"conduction": LBBB}, c=paced("his"), d=paced("proximal")
    ).qrs_duration.values
    assert within == pytest.approx(healthy, abs=1) and below == pytest.approx(blocked, abs=1) and blocked > healthy + 30


def test_diffuse_slowing_stretches_time():
    normal, slowed = maps(normal={}, slowed={"conduction": {"slowing": 0.2}})
    assert np.abs(0.8 * slowed - normal).mean() < 0.2


def test_av_delay_goes_from_pure_pacing_through_fusion_to_the_patients_own_beat():
    def paced(av_delay, **keys):
        return {"pacing": [{"site": "lv_lateral"}], "rhythm": {"av_delay": av_delay, "pr_interval": 240}, **keys}

    slow_node = {"block": [{"site": "av_node", "delay": 30}]}
    own, pure, early, fused, late, delayed = maps(
        own={},
        pure=paced(0, conduction={"block": ["av_node"]}),
        early=paced(0),
        fused=paced(200),
        late=paced(400),
        delayed=paced(230, conduction=slow_node),
    )
    assert np.abs(np.subtract([early, late, delayed], [pure, own, fused])).mean() < 0.02
    assert np.abs(fused - np.minimum(pure, own + 40)).mean() < 0.3


def test_vv_delay_holds_back_one_ventricle():
    both = PACED | {"pacing": [{"site": "biventricular"}]}
    found = run(lv_first=both | {"rhythm": {"vv_delay": 30}}, rv_first=both | {"rhythm": {"vv_delay": -20}})
    assert found.pacing_time.values.tolist() == [[30, 0], [0, 20]]


def test_qt_follows_fridericia():
    found = twin.run(COARSE | {"sweep": {"rhythm.heart_rate": [45, 60, 90, 120]}})
    corrected = found.qt_interval * (found["rhythm.heart_rate"] / 60) ** (1 / 3)
    assert (np.diff(found.qt_interval) < -20).all() and np.abs(corrected / corrected[1] - 1).max() < 0.1


def test_steady_interval_and_apd_fill_the_cycle():
    resting = np.linspace(200, 400, 50)
    interval = restitution.steady_interval(500, resting, Restitution())
    np.testing.assert_allclose(interval + restitution.apd_after(interval, resting, Restitution()), 500, atol=0.05)


@pytest.fixture(scope="module")
def trains():
    rhythm = {"heart_rate": 100, "beats": 3}
    return twin.run(
        COARSE
        | PACED
        | {"rhythm": rhythm, "solver": {"vm_step": 20}, "sweep": {"rhythm.extrastimuli": [600, 290, 150]}}
    )


def test_a_regular_train_stays_in_its_steady_state(trains):
    regular = trains.isel(case=0)
    assert regular.beat_time.values.tolist() == [0, 600, 1200, 1800]
    assert np.ptp(regular.beat_apd.values) < 0.1
    np.testing.assert_allclose(regular.ecg[:, 1810:2300], regular.ecg[:, 10:500], atol=0.01)


def test_an_early_beat_is_shorter_and_slower(trains):
    early = trains.isel(case=1)
    assert early.beat_apd[-1] < early.beat_apd[0] - 50
    assert early.total_activation_time > trains.total_activation_time[0] + 5
    np.testing.assert_array_equal(early.activation_time, early.beat_activation_time[-1])
    upstrokes = (early.vm > -30).astype(int).diff("vm_time") == 1
    assert (upstrokes.sum("vm_time") == 4).mean() > 0.9 and early.vm.max() < 45


def test_a_stimulus_in_the_refractory_period_does_not_capture(trains):
    lost = trains.isel(case=2)
    assert lost.beat_captured.values.tolist() == [1, 1, 1, 0] and "beat 3 did not capture" in trains.notes
    assert lost.activation_time.isnull().all() and np.isnan(lost.qrs_duration)
    np.testing.assert_allclose(lost.ecg[:, :1700], trains.ecg[0, :, :1700], atol=0.01)


def test_rhythms_that_cannot_be():
    refused(COARSE | {"conduction": {"block": ["left_bundle", "right_bundle"]}}, "conduction.block", "no wave")
    refused(
        COARSE | {"rhythm": {"heart_rate": 250}, "repolarization": {"restitution": {"apd_exponent": 0}}}, "heart_rate"
    )
