import json

import numpy as np
import pytest

import twin
from tests.conftest import COARSE, refused, same_ecg
from validation import keys

BLOCKED = {"block": ["av_node"]}


def paced(*stimuli, **others):
    return {"conduction": BLOCKED, "pacing": list(stimuli), **others}


def run(**cases):
    return twin.run(COARSE | {"cases": cases})


def test_every_key_changes_the_result(tmp_path):
    trials = keys.trials(tmp_path)
    assert trials.keys() == set(keys.schema_keys()) - keys.ONE_VALUE
    # Each of these takes a whole fit, and test_calibration.py already depends on it.
    fitting = ("clinical_ecg.0.calibrate", "clinical_ecg.0.locate", "calibration.members")
    effects = keys.effects({key: trial for key, trial in trials.items() if key not in fitting})
    assert [key for key, changed in effects.items() if not changed] == []


def test_names_dimensions_and_units(result):
    assert result.activation_time.dims == ("case", "node") and result.ecg.dims == ("case", "lead", "time")
    assert [result[name].units for name in ("points", "ecg", "qrs_duration", "scar_burden")] == ["mm", "mV", "ms", "%"]
    np.testing.assert_allclose(
        result.ecg.sel(lead="III"), result.ecg.sel(lead="II") - result.ecg.sel(lead="I"), atol=1e-5
    )
    assert "vm" not in result and list(json.loads(result.scenario)["cases"]) == ["sinus", "paced", "infarct"]


def test_pacing_widens_the_qrs_and_turns_its_axis_upward(result):
    assert result.qrs_duration_change.sel(case="paced") > 30
    assert result.qrs_axis.sel(case="paced") < 0


def test_a_case_does_not_depend_on_its_neighbours(result):
    same_ecg(run(infarct={"scar": {"territory": "anterior"}}).ecg[0], result.ecg[2], 1e-6)


def test_each_way_of_naming_a_site_starts_the_beat_there(result):
    node = int(np.flatnonzero(result.surface == 1)[500])
    found = run(
        xyz=paced({"site": {"xyz": result.points.values[node]}}),
        segment=paced({"site": {"segment": 5, "surface": "epicardium"}}),
        septum=paced({"site": {"segment": 9, "surface": "epicardium"}}),
        coordinates=paced({"site": {"ventricle": "rv", "apicobasal": 0.6, "rotational": 0.3, "transmural": 0}}),
        name=paced({"site": "rv_apex"}),
    )
    xyz, segment, septum, coordinates, name = (found.isel(node=i) for i in found.activation_time.argmin("node").values)
    np.testing.assert_array_equal(xyz.points, result.points[node])
    assert (segment.aha_segment, segment.surface, septum.aha_segment, septum.surface) == (5, 1, 9, 3)
    np.testing.assert_allclose(
        [coordinates.apicobasal, coordinates.rotational, coordinates.transventricular], [0.6, 0.3, 1], atol=0.03
    )
    assert name.surface == 3 and name.apicobasal < 0.2


def test_two_sites_give_the_earlier_of_their_maps_from_the_first_stimulus():
    rv, lv = {"site": "rv_apex"}, {"site": "lv_lateral"}
    times = run(rv=paced(rv), lv=paced(lv), both=paced(rv | {"at": 10}, lv | {"at": -15})).activation_time.values
    assert np.abs(times[2] - np.minimum(times[0] + 25, times[1])).mean() < 0.3


def test_a_stimulus_behind_the_wave_is_reported():
    found = run(late=paced({"site": "rv_apex"}, {"site": "lv_apex", "at": 120}))
    assert found.pacing_captured.values.tolist() == [[1, 0]] and "pacing.1 (lv_apex) captured nothing" in found.notes


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"conduction": BLOCKED}, ["conduction.block", "nothing starts"]),
        (paced({"site": {"xyz": [500, 0, 0]}}), ["pacing.0.site", "captures nothing"]),
        (
            paced({"site": {"segment": 7, "surface": "epicardium"}}, scar={"territory": "anterior"}),
            ["pacing.0.site", "scar"],
        ),
        (paced({"site": "rv_apex"}, {"site": "rv_apex", "at": 600}), ["pacing.1.at", "second beat"]),
        ({"repolarization": {"apd": 100, "transmural": 200}}, ["repolarization"]),
    ],
)
def test_cases_that_cannot_run_are_refused_by_run_and_by_check(case, words):
    scenario = COARSE | {"cases": {"fine": {}, "odd": case}}
    refused(scenario, "case 'odd'", *words)
    with pytest.raises(twin.TwinError, match=words[0]):
        twin.check(scenario)


def test_scar_follows_its_territory_and_depth():
    found = twin.run(COARSE | {"scar": {"territory": "inferior"}, "sweep": {"scar.transmurality": [0, 0.5, 1]}})
    none, half, full = (found.swap_dims(case="scar.transmurality").sel({"scar.transmurality": t}) for t in (0, 0.5, 1))
    assert full.segment.values[full.segment_scar > 99].tolist() == [
        3,
        4,
        9,
        10,
        15,
    ] and full.segment_scar.sum() == pytest.approx(500)
    assert none.scar_mass == 0 and 0.35 < half.scar_mass / full.scar_mass < 0.55
    assert half.scar_burden == pytest.approx(float(full.scar_burden), abs=1) and 20 < full.scar_burden < 40
    assert half.activation_time[found.surface.isin([1, 3])].notnull().all(), "the far side of the septum is spared"
    assert full.activation_time[(found.aha_segment == 10) & (found.surface == 1)].isnull().mean() > 0.7
    assert (full.activation_time.isnull() == full.repolarization_time.isnull()).all()


def test_border_zone_has_its_width():
    found = run(a={"scar": {"centre": {"segment": 11}, "radius": 12, "border_zone": {"width": 6}}}).isel(case=0)
    assert np.sqrt(1 + found.border_zone_mass / found.scar_mass) * 12 == pytest.approx(19, abs=1.5)


def test_paper_preset_conducts_slowly_and_the_endocardium_can_die(result):
    scar = {"territory": "anterior"}
    found = run(paper={"scar": scar | {"preset": "paper"}}, dead={"scar": scar | {"endocardium_survives": False}})
    lining = ((result.aha_segment == 7) & (result.surface == 2)).values
    assert (
        found.activation_time[0].notnull().all()
        and found.total_activation_time[0] > 1.5 * result.total_activation_time[0]
    )
    assert found.activation_time[1, lining].isnull().mean() > 0.7 > result.activation_time[2, lining].isnull().mean()


def test_vm_agrees_with_the_maps_and_shorter_ecgs_are_padded():
    found = run(a={"solver": {"vm_step": 2}}, b={"solver": {"duration": 800}})
    vm = found.vm[0]
    assert vm.min() == pytest.approx(-85, abs=1) and 20 < vm.max() < 30 and found.vm[1].isnull().all()
    assert np.abs(found.vm_time[(vm > -30).argmax("vm_time")] - found.activation_time[0] - 2).max() < 1.5
    recovered = found.vm_time[::-1][(vm[:, ::-1] > -73.5).argmax("vm_time")]
    assert np.abs(recovered - found.repolarization_time[0] + 1).max() < 1.5
    assert found.ecg[0, :, 601:].isnull().all() and found.ecg[1].notnull().all()


def test_without_smoothing_the_apd_is_as_asked_and_the_qrs_is_the_same(result):
    flat = dict.fromkeys(["transmural", "apicobasal", "interventricular", "anteroposterior"], 0)
    found = run(
        even={"solver": {"smoothing": 0}, "repolarization": flat | {"apd": 271}}, rough={"solver": {"smoothing": 0}}
    )
    np.testing.assert_allclose(found.apd[0], 271, atol=1)
    same_ecg(found.ecg[1, :, :70], result.ecg[0, :, :70], 1e-4)


def test_an_oversized_result_is_refused():
    sweep = {"repolarization.apd": list(range(200, 400))}
    refused(COARSE | {"solver": {"vm_step": 0.5}, "sweep": sweep}, "solver.vm_step", "GB")
