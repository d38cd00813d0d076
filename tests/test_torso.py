import numpy as np
import pytest
import pyvista as pv

import twin
from tests.conftest import COARSE, refused
from twin.ecg.leads import ELECTRODES
from twin.ecg.measures import correlations
from validation import torso as study
from validation.common import save_electrodes
from validation.ecg import against_ecgsim


def test_dipole_in_a_sphere():
    assert max(error for *_, error in study.sphere()) < 2


def test_dipole_in_a_blood_core():
    assert study.sphere(30)[0][-1] < 5


@pytest.mark.real_data
def test_qrs_follows_ecgsim(tmp_path):
    assert against_ecgsim(study.ecgsim_lead_field(tmp_path)).mean() >= 0.97


def test_weight_lowers_the_voltages_and_torso_electrodes_turn_the_axis_right(result):
    found = twin.run(
        COARSE | {"cases": {"heavy": {"torso": {"weight": 110}}, "torso": {"torso": {"limb_electrodes": "torso"}}}}
    )
    assert np.ptp(found.ecg[0, 6:].values) < 0.8 * np.ptp(result.ecg[0, 6:].values)
    assert found.qrs_axis[1] > result.qrs_axis[0]
    assert "posed at the typical axis" in found.notes


def test_a_stated_frame_keeps_the_hearts_own_axis(tmp_path):
    upright = twin.run({"anatomy": {"resolution": 3, "axis": {"frontal": 65}}})
    grid = pv.UnstructuredGrid({10: upright.tets.values}, upright.points.values * (-1, -1, 1))
    grid.save(tmp_path / "ras.vtu")
    kept, posed = (twin.run({"anatomy": {"mesh": tmp_path / "ras.vtu", "frame": frame}}) for frame in ("ras", None))
    assert kept.qrs_axis.item() == pytest.approx(upright.qrs_axis.item(), abs=5) and "posed" not in kept.notes
    assert posed.qrs_axis < kept.qrs_axis - 10


@pytest.fixture
def own_torso(tmp_path, result):
    """Our torso's rings, joined into a tube with open ends, in cm."""
    rings = result.torso_outline.values[0].astype(float)
    skin = pv.StructuredGrid(*np.moveaxis(rings / 10, 2, 0)).extract_surface(algorithm="dataset_surface").triangulate()
    electrodes = save_electrodes(tmp_path / "e.csv", ELECTRODES, result.electrode_position.values[0])
    return skin, COARSE | {"electrodes": electrodes, "torso": {"surface": tmp_path / "skin.stl"}}


def test_the_same_body_given_by_electrodes_or_by_a_surface_gives_the_same_ecg(result, own_torso):
    skin, scenario = own_torso
    skin.save(scenario["torso"]["surface"])
    found = twin.run(scenario | {"cases": {"surface": {}, "electrodes": {"torso": None}}})
    assert correlations(found.ecg.values, result.ecg.values[0]).mean(axis=1).min() > 0.97
    np.testing.assert_allclose(np.ptp(found.ecg.values, axis=(1, 2)), np.ptp(result.ecg.values[0]), rtol=0.15)


def test_a_heart_outside_its_torso_is_refused(own_torso):
    skin, scenario = own_torso
    skin.translate((0, 8, 0)).save(scenario["torso"]["surface"])
    refused(scenario, "torso.surface", "skin.stl", "outside this torso")
    refused(scenario | {"electrodes": None}, "torso.surface", "electrodes")


def test_electrodes_at_an_unlikely_level_are_noted(tmp_path, result):
    raised = save_electrodes(tmp_path / "e.csv", ELECTRODES, result.electrode_position.values[0] + (0, 0, 120))
    assert "above or below the heart" in twin.run(COARSE | {"electrodes": raised}).notes


def test_swapped_arm_electrodes_are_refused(tmp_path, result):
    names = ("LA", "RA", *ELECTRODES[2:])
    refused(
        COARSE | {"electrodes": save_electrodes(tmp_path / "e.csv", names, result.electrode_position.values[0])},
        "swapped",
    )
