"""The bundled synthetic patient, from its images to the report. The suite runs it here alone."""

import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import twin
from twin import examples
from twin.cli import app
from twin.training.synthetic.cine import GAP, render_cine
from twin_models.template import measure
from validation.demo_patient import demo_patient, true_scar


@pytest.fixture(scope="module")
def patient():
    return demo_patient()


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    done = CliRunner().invoke(app, ["demo", "-o", str(folder), "--set", "anatomy.resolution=3"], catch_exceptions=False)
    return twin.open_result(folder), (folder / "report.html").read_text("utf-8"), done.stdout


def test_the_twin_is_the_patient(demo, patient):
    result, (relaxed, squeezed) = demo[0], (measure(points).lv for points in patient.at([0, patient.end_systole]))
    assert result.lv_edv == pytest.approx(relaxed, rel=0.1)
    assert result.lv_ef == pytest.approx(100 - 100 * squeezed / relaxed, abs=5)
    lining = result.isel(node=result.surface.values == 2)
    truth = true_scar(patient, lining.points.values) > 0
    for name, least in (("lge", 0.85), ("predicted", 0.5)):
        found = lining.scar_transmurality.sel(case=name).values > 0
        assert 2 * (found & truth).sum() / (found.sum() + truth.sum()) > least
    probability = lining.scar_probability.sel(case="predicted").values
    assert probability[truth].mean() > 3 * probability[~truth].mean()
    assert result.scar_probability.notnull().any("node").values.tolist() == [False] * 3 + [True] * 2
    assert result.ecg_relative_difference.sel(case="predicted_50") < result.ecg_relative_difference.sel(case="healthy")


def test_it_says_what_is_synthetic(demo):
    result, page, printed = demo
    assert "synthetic" in json.loads(result.weights)["scar"]["trained on"]
    for text in (result.notes, page, printed):
        assert "The patient is synthetic" in text and "not been validated on real patients" in text


def test_the_twins_scar_is_drawn_where_the_lge_shows_it(demo):
    def middle(kind):
        paths = re.findall(rf'<path class="{kind}" d="([^"]*)"', demo[1].split('aria-label="Cine')[0])
        return np.median(np.array(re.findall(r"([\d.]+) ([\d.]+)", "".join(paths)), float), axis=0)

    assert demo[1].count('aria-label="LGE, ') >= 7 and demo[1].count('aria-label="Cine, ') >= 7
    assert np.abs(middle("case-2 reference") - middle("marked")).max() < 8 and middle("marked")[1] < 50  # anterior


def test_init_copies_the_images(tmp_path):
    scenario = examples.start_from("demo", tmp_path)
    named = set(re.findall(r"demo-[\w-]+\.nii\.gz", scenario.read_text()))
    assert named == {path.name for path in tmp_path.glob("*.nii.gz")} and len(named) == 3
    assert sum((tmp_path / name).stat().st_size for name in named) < 1.5e6


def test_the_rendered_cine_holds_the_patients_volume(patient):
    cine = render_cine(patient, 1)
    blood, muscle = cine.labels == 3, cine.labels == 2
    assert blood.sum() * 1.5**2 * GAP / 1000 == pytest.approx(measure(patient.at([0])[0]).lv, rel=0.08)
    assert cine.images[blood].mean() > 2.5 * cine.images[muscle].mean()
