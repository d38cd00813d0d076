"""The variables and the report that compare scars."""

import json
import re
from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import twin
from tests.conftest import COARSE
from tests.test_report import NAME
from twin import terminal
from twin.dataset.scar import caveats, credits
from twin.report import bullseye, views
from twin.report.page import write_report
from twin.report.scar import MOST_COLUMNS, rebuilt_vm, scar_panel
from twin.scar.maps import ScarMap

ANTERIOR = [1, 2, 7, 8, 13, 14, 17]


@pytest.fixture(scope="module")
def study():
    cases = {
        "paced": {"pacing": [{"site": "rv_apex"}]},
        "healthy": {},
        "deep": {"scar": {"territory": "anterior"}},
        NAME: {"scar": {"territory": "anterior", "transmurality": 0.5}, "solver": {"vm_step": 10}},
        "basal": {"scar": {"segments": [1, 2]}},
        "lateral": {"scar": {"territory": "lateral"}, "conduction": {"block": ["left_bundle"]}},
    }
    return twin.run(COARSE | {"reference": "deep", "cases": cases})


def test_transmurality_and_burden_are_those_asked_for(study):
    assert study.scar_source.values.tolist() == ["none", "none", "territory", "territory", "segments", "territory"]
    for name, depth in (("deep", 1), (NAME, 0.5), ("healthy", 0)):
        case = study.sel(case=name)
        assert case.segment_transmurality.sel(segment=[1, 7, 8]).values == pytest.approx(depth, abs=0.1)
        assert case.scar_transmurality[case.aha_segment == 7].median() == pytest.approx(depth, abs=0.05)
        assert case.scar_transmurality[case.aha_segment == 11].max() == 0
        assert (case.segment_scar_burden.sel(segment=ANTERIOR) >= 90 * (depth > 0)).all()
        assert case.segment_scar_burden.drop_sel(segment=ANTERIOR).max() == 0
    assert study.scar_transmurality[:, study.aha_segment == 0].isnull().all() and "scar_probability" not in study


def test_overlap_follows_from_the_areas_and_the_places(study):
    dice = study.scar_dice.to_series()
    part, whole = study.scar_burden.sel(case=["basal", "deep"]).values
    assert dice["basal"] == pytest.approx(2 * part / (part + whole), abs=0.04)
    assert dice["deep"] == 1 and dice[NAME] > 0.95 and dice["healthy"] == 0 and dice["lateral"] < 0.1
    basal, half = study.sel(case="basal"), study.sel(case=NAME)
    assert basal.scar_burden_change == part - whole and basal.scar_longitudinal_shift > 20
    lining = study.points.values[study.surface == 2]
    centres = [lining[np.isin(study.aha_segment[study.surface == 2], own)].mean(axis=0) for own in ([1, 2], ANTERIOR)]
    assert basal.scar_centroid_shift == pytest.approx(np.linalg.norm(np.subtract(*centres)), abs=2)
    assert half.scar_boundary_distance < 1 < 5 < basal.scar_boundary_distance
    assert study.scar_boundary_distance.sel(case="healthy").isnull()


def test_differences_of_the_beat(study):
    compared = twin.compare(study, study, cases=("deep", "lateral")).isel(case=0)
    blocked, independent = study.sel(case="lateral"), ["I", "II", "V1", "V2", "V3", "V4", "V5", "V6"]
    np.testing.assert_allclose(blocked.ecg_rms_difference, compared.ecg_rms_error, rtol=1e-4)
    ours, theirs = study.ecg.sel(case=["lateral", "deep"], lead=independent).dropna("time").values
    assert blocked.ecg_relative_difference == pytest.approx(
        100 * np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)
    )
    tets = study.tets.values[(study.tissue.sel(case=["lateral", "deep"]) < 2).all("case")]
    delays = np.abs(compared.activation_time_change.values)[tets].mean(axis=1)
    volumes = np.abs(np.linalg.det(np.diff(study.points.values[tets], axis=1)))
    assert blocked.activation_difference == pytest.approx(np.average(delays, weights=volumes), rel=0.02)
    assert study.activation_difference.sel(case="deep") == study.ecg_relative_difference.sel(case="deep") == 0


def test_rebuilt_vm_is_the_solvers(study):
    case = study.sel(case=NAME, vm_time=[30, 50, 70, 300])
    cell = json.loads(study.scenario)["cases"][NAME]["solver"]["cell"]
    errors = np.abs(rebuilt_vm(case, case.vm_time.values, cell) - case.vm.values)
    assert np.nanmax(errors[:, :3]) < 1 and np.nanmean(errors[:, 3]) < 3


def test_panel_shows_each_scar_once_in_the_case_most_like_the_reference(study):
    panel = scar_panel(study, None, ())
    assert panel["names"] == ["healthy", "deep", NAME, "basal", "lateral"] and panel["reference"] == 1
    assert [name for name, keys in panel["besides"].items() if keys] == ["lateral"]
    unrolled = next(row for row in panel["scar"] if row.kind == "unrolled")
    for address, scarred in zip(unrolled.cells, ([], [1, 7], [1, 7], [1], [11]), strict=True):
        green = np.asarray(Image.open(BytesIO(b64decode(address.split(",")[1]))))[..., 1]
        places = {
            s: (np.array(bullseye.shape(s)[:0:-1]) + views.DISC) * views.PIXELS / 2 / views.DISC for s in (1, 7, 11)
        }
        assert [segment for segment, place in places.items() if green[tuple(place.astype(int))] < 180] == scarred


def test_views_put_each_node_where_it_is(study):
    points, axes = study.points.values, study.heart_axes.values
    window = views.window(points.mean(axis=0), axes[1], -axes[2], points, 2)
    view = views.outside(study, window)
    seen = np.column_stack([view.sample(axis) for axis in points.T])
    assert np.median(np.abs(window.pixels(seen) - np.argwhere(view.seen) - 0.5)) < 0.01
    assert np.median((seen - points.mean(axis=0)) @ axes[1]) < -15  # the near side


def test_page_and_terminal_keep_names_as_text(study, tmp_path, capsys):
    write_report(study, tmp_path / "report.html")
    section = re.search(r'<section id="scars".*?</section>', (tmp_path / "report.html").read_text(), re.DOTALL)[0]
    assert "<img" not in section and "&lt;img" in section and len(section) < 1.2e6
    terminal.print_result(study)
    against = capsys.readouterr().out.split("Against deep:")[1]
    assert NAME in against and "Dice" in against


def test_a_sweep_is_thinned_out_and_one_scar_stands_alone(result):
    depths = np.linspace(0.3, 1, 9).tolist()
    built = twin.build(COARSE | {"scar": {"territory": "inferior"}, "sweep": {"scar.transmurality": depths}})
    assert built.segment_transmurality.sel(segment=10).values == pytest.approx(depths, abs=0.1)
    panel = scar_panel(built, None, ())
    assert len(panel["names"]) == MOST_COLUMNS and panel["names"][-1] == built.case[-1] and not panel["vm"]
    assert len(scar_panel(twin.build(COARSE | {"scar": {"segments": [5]}}), None, ())["names"]) == 1
    assert scar_panel(twin.build(COARSE), None, ()) is None
    assert "Dice" not in [title for title, *_ in scar_panel(result, None, ())["table"]["columns"]]


def test_each_set_of_weights_is_credited():
    def predicted(name, data):
        weights = json.dumps({"scar": {"name": name, "trained on": data}})
        return ScarMap(np.zeros((1, 3)), np.ones(1, bool), np.ones(1), weights=weights)

    shipped, own = predicted("a", "synthetic hearts"), predicted("b", "our patients")
    used = json.loads(credits('{"segmenter": {}}', [shipped, own, shipped]))
    assert {key: value.get("name") for key, value in used.items()} == {"segmenter": None, "scar": "a", "scar 2": "b"}
    assert caveats([own, shipped]) and not caveats([own])
