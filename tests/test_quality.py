import numpy as np
import pytest

from tests import ecg_files as files
from twin import TwinError
from twin.ecg.leads import LEADS, complete
from twin.ecg.quality import trusted_leads
from twin.io.recordings import read_recording
from validation.common import data
from validation.formats import against_faults, faults, outcome

LIMBS, CHEST = LEADS[:6], LEADS[6:]
ECG = files.ECG
EIGHT = {name: ECG[name] for name in ("I", "II", *CHEST)}
NOISE = np.random.default_rng(0).normal(0, 1, (12, 5000))


def check(leads, lost=(), note="", truth=ECG):
    """The leads that are kept are the true ones."""
    found = trusted_leads(leads, 2.0)
    assert (
        set(leads) - set(found.leads) == set(lost) and note in " ".join(found.notes) and bool(note) == bool(found.notes)
    )
    for name, values in found.leads.items():
        np.testing.assert_allclose(np.where(np.isnan(values), truth[name], values), truth[name], atol=0.016)
    return found


def test_sound_recordings_are_left_alone():
    noisy = {
        name: values + 0.06 * noise + 3 * noise[0] for (name, values), noise in zip(ECG.items(), NOISE, strict=True)
    }
    for leads in (ECG, EIGHT, files.BEAT, noisy, {"II": ECG["II"]}):
        check(leads, truth=leads)


@pytest.mark.parametrize("name", LIMBS)
@pytest.mark.parametrize("gain", [0, -1, 0.5, 3])
def test_one_wrong_limb_lead_is_rebuilt(name, gain):
    check(ECG | {name: gain * ECG[name]}, note=f"Rebuilt {name} from")


def test_swapped_labels_and_unaugmented_leads_are_rebuilt():
    check(ECG | {"aVL": ECG["aVF"], "aVF": ECG["aVL"]}, note="Rebuilt aVL, aVF")
    check(ECG | {name: ECG[name] / 1.5 for name in LIMBS[3:]}, note="Rebuilt aVR, aVL, aVF")


def test_three_limb_leads_cannot_outvote_one():
    check(EIGHT | {"III": -ECG["III"]}, LIMBS[:3], "nothing shows which")


def test_chest_leads_under_limb_labels_are_refused():
    order = ("I", "II", *CHEST, *LIMBS[2:])
    with pytest.raises(TwinError, match="order of `leads`"):
        trusted_leads({label: ECG[name] for label, name in zip(LEADS, order, strict=True)}, 2.0)


@pytest.mark.parametrize("size", [np.ptp, np.std, lambda values: np.abs(values).max()])
def test_leads_scaled_one_by_one_keep_their_axis_and_lose_the_chest(size):
    found = trusted_leads({name: values / size(values) for name, values in ECG.items()}, 2.0)
    ratios = [np.ptp(found.leads[name]) / np.ptp(ECG[name]) for name in LIMBS]
    assert tuple(found.leads) == LIMBS and not found.calibrated and ratios == pytest.approx([ratios[0]] * 6, rel=0.02)
    with pytest.raises(TwinError, match="same size"):
        trusted_leads({name: values / size(values) for name, values in EIGHT.items()}, 2.0)


def test_flat_huge_and_copied_leads_are_left_out():
    check(ECG | {"V3": 0.4 + 0.002 * NOISE[0]}, ["V3"], "flat")
    check(ECG | {"V3": 1000 * ECG["V3"]}, ["V3"], "another unit")
    check(ECG | {"V3": ECG["V4"]}, ["V3", "V4"], "same signal")
    check(ECG | {"V3": ECG["II"]}, ["V3"], "same signal")
    check(EIGHT | {"I": 0 * ECG["I"]}, ["I", "II"], "flat")
    check(EIGHT | {"I": ECG["II"]}, ["I", "II"], "III is flat")


def test_a_lead_that_falls_off_is_used_until_then():
    found = check(ECG | {"V3": ECG["V3"] * (np.arange(5000) < 3500)}, note="without signal in V3")
    assert np.isnan(found.leads["V3"][3500:]).all()


def test_clipped_leads():
    check(ECG | {"V4": ECG["V4"].clip(max=0.7)}, ["V4"], "clipped")
    check(ECG | {"II": ECG["II"].clip(max=0.7)}, note="Rebuilt II")
    derived = dict(zip(LEADS, complete(EIGHT | {"II": ECG["II"].clip(max=0.7)}), strict=True))
    check(derived, LIMBS[1:], "derived from a clipped lead")
    once = ECG["V4"] + 1.85 * (np.abs(np.arange(5000) - 1030) < 60)
    found = trusted_leads(ECG | {"V4": once.clip(max=2)}, 2.0)
    assert "few clipped" in found.notes[0] and 0 < np.isnan(found.leads["V4"]).sum() < 50


def test_reversed_arms_are_put_right_but_a_mirrored_heart_is_kept():
    one, two = -ECG["I"], ECG["III"]
    check(EIGHT | {"I": one, "II": two}, note="arm electrodes")
    mirrored = EIGHT | {"I": one, "II": two, "V5": -0.3 * ECG["V5"], "V6": -0.3 * ECG["V6"]}
    check(mirrored, truth=mirrored)


def test_no_fault_passes_or_gives_a_wrong_lead():
    for fault, leads in faults(ECG, np.random.default_rng(0)).items():
        expected = ["passed"] if fault.startswith("none") else ["repaired", "left out", "refused"]
        assert outcome(ECG, leads, 2.0) in expected, fault


def test_the_checks_run_on_reading(tmp_path):
    files.dicom(tmp_path / "ecg", ECG | {"I": -ECG["I"], "V1": 0 * ECG["V1"]})
    signals = read_recording(tmp_path / "ecg")
    assert "V1" not in signals.leads and len(signals.notes) == 2
    np.testing.assert_allclose(signals.leads["I"], ECG["I"], atol=0.01)


@pytest.mark.real_data
def test_no_false_alarms_on_public_records():
    for path in [*data("ptbxl").glob("*.hea"), *data("ludb").glob("*.hea"), data("oxford-dti004/ecg.csv")]:
        signals, stretched = read_recording(path), path.parent.name == "ludb"
        assert len(signals.notes) == stretched and signals.calibrated != stretched, path


@pytest.mark.real_data
def test_faults_made_in_public_records_give_no_wrong_lead():
    found = against_faults(sorted(data("ptbxl").glob("*.hea"))[::13])
    assert not any(count["wrong"] for count in found.values())
    assert found["arms reversed"]["passed"] == found["right arm and left leg reversed"]["passed"] == 1  # the paced one
