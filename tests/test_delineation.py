import numpy as np
import pytest
import wfdb

from tests.test_tables import drawn_beat, ecg_table
from twin import TwinError
from twin.ecg.clinical import representative_beat
from twin.ecg.leads import INDEPENDENT, LEADS, twelve_leads
from twin.ecg.measures import measure
from twin.io.recordings import read_recording
from validation.common import data
from validation.delineation import against_ludb

STRIP = np.tile(drawn_beat(45), 12)  # 75 a minute
CLEAN = measure(drawn_beat(45))


def beat_of(strip):
    return representative_beat(dict(zip(LEADS, strip, strict=True)), 1.0)


def drawn(times, heights):
    return twelve_leads(np.outer([1, 0.6, -0.5, -0.3, 0.2, 0.8, 1, 0.7], np.interp(np.arange(800), times, heights)))


def save_record(folder, counts=None, gains=("1000/mV",) * 12, names=LEADS):
    """A format 16 record at 500 Hz, written without the library that reads it."""
    counts = np.round(1000 * STRIP[:, ::2]) if counts is None else counts
    (folder / "r.dat").write_bytes(counts.T.astype("<i2").tobytes())
    lines = [f"r.dat 16 {gain} 16 0 0 0 0 {name}" for gain, name in zip(gains, names, strict=True)]
    text = "\n".join([f"r {len(counts)} 500 {counts.shape[1]}", *lines, "# Name: Jane Roe\n"])
    (folder / "r.hea").write_text(text, encoding="utf-8")
    return folder / "r.hea"


@pytest.mark.parametrize("name", ["r.hea", "r.dat", "r"])
def test_wfdb_leads_are_found_by_name_each_in_its_unit(tmp_path, name):
    counts = np.round(1000 * STRIP[[10, 0, 1, 0, 6], ::2])
    save_record(
        tmp_path, counts, ("1/uV", "1/mmHg", "1000", "1/µV", "1000000/V"), ("v5", "ABP", "MLII", "Lead i", "C1")
    )
    signals = read_recording(tmp_path / name)
    assert list(signals.leads) == ["V5", "II", "I", "V1"] and signals.step == 2
    np.testing.assert_allclose(list(signals.leads.values()), STRIP[[10, 1, 0, 6], ::2], atol=6e-4)
    assert signals.files == (tmp_path / "r.hea", tmp_path / "r.dat")
    assert "Roe" not in repr(signals) and not signals.notes


def test_packed_samples_are_not_taken_for_a_short_file(tmp_path):
    keys = {"units": ["mV"] * 3, "sig_name": list(LEADS[:3]), "fmt": ["212"] * 3, "write_dir": str(tmp_path)}
    wfdb.wrsamp("r", 1000, p_signal=STRIP[:3, :1001].T, **keys)
    np.testing.assert_allclose(read_recording(tmp_path / "r").leads["II"], STRIP[1, :1001], atol=1e-3)


def test_a_table_is_read_whatever_its_suffix(tmp_path):
    (tmp_path / "ecg.dat").write_text(ecg_table())
    assert read_recording(tmp_path / "ecg.dat").files == (tmp_path / "ecg.dat",)


@pytest.mark.parametrize(
    ("name", "damage", "keys", "message"),
    [
        ("r.dat", lambda old: old[:24010], {}, r"r\.dat holds 1000 samples a lead but the header says 4800"),
        ("r.dat", None, {}, r"r\.dat is missing"),
        ("r.hea", lambda old: b"", {}, "not a WFDB header"),
        ("r.hea", lambda old: b"\n".join(old.split(b"\n")[:5]), {}, "4 of 12 signals"),
        ("r.hea", lambda old: old.replace(b"V6", b"v5"), {}, "V5 appears twice"),
        ("r.hea", lambda old: old.replace(b"/mV", b"/NU"), {}, "I in 'nu'"),
        ("r.hea", lambda old: old.replace(b"/mV", b"/V"), {}, "Check the unit"),
        ("r.hea", bytes, {"rate": 1000}, "500 samples a second"),
        ("r.hea", bytes, {"unit": "uv"}, "`unit` says uv"),
        ("r.hea", bytes, {"leads": LEADS}, "Remove `leads`"),
    ],
)
def test_bad_wfdb_records(tmp_path, name, damage, keys, message):
    header, file = save_record(tmp_path), tmp_path / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with pytest.raises(TwinError, match=message):
        read_recording(header, **keys)


def test_missing_samples_and_a_lost_lead(tmp_path):
    counts = np.round(1000 * STRIP[:, ::2])
    counts[7] = counts[1, 460:1300] = -32768
    signals = read_recording(save_record(tmp_path, counts))
    beat = representative_beat(signals.leads, signals.step)
    assert "V2" not in signals.leads and beat.beats <= 9
    assert beat.measures.qrs_axis == pytest.approx(45, abs=1) and np.isnan(beat.measures.qrs_area)


def test_gains_that_stretch_each_lead_are_undone(tmp_path):
    gains = [f"{span:.0f}/mV" for span in 1000 * np.ptp(STRIP, axis=1)]
    signals = read_recording(save_record(tmp_path, gains=gains))
    assert "Einthoven" in signals.notes[0]
    assert representative_beat(signals.leads, signals.step).measures.qrs_axis == pytest.approx(45, abs=1)
    assert np.ptp(signals.leads["V5"]) / np.ptp(signals.leads["V3"]) == pytest.approx(5, rel=0.01)


def test_limb_leads_that_disagree_give_no_axis():
    found = beat_of(STRIP * np.array([2] + [1] * 11)[:, None]).measures
    assert np.isnan([found.qrs_axis, found.qrs_area]).all()
    assert found.qrs_duration == pytest.approx(CLEAN.qrs_duration, abs=2)


@pytest.mark.parametrize("mains", [50, 60])
def test_wander_and_mains_go_and_the_st_segment_stays(mains):
    shape = drawn([100, 145, 190, 330, 410, 480], [0, 1.5, 0.2, 0.25, 0.5, 0])
    strip = np.tile(np.pad(shape, ((0, 0), (0, 13))), 12)  # out of step with the mains
    seconds = np.arange(strip.shape[1]) / 1000
    dirt = 0.5 * np.sin(2 * np.pi * 0.2 * seconds) + 0.1 * np.sin(2 * np.pi * mains * seconds)
    beat = beat_of(strip + twelve_leads(np.outer(np.linspace(1, -1, 8), dirt)))
    times = np.arange(beat.ecg.shape[1]) - beat.ecg[0].argmax() + 145
    np.testing.assert_allclose(beat.ecg, shape[:, np.clip(times, 0, 799)], atol=0.02)
    assert beat.heart_rate == pytest.approx(60000 / 813, abs=0.2)


def test_ectopic_beats_are_left_out():
    strip = STRIP.copy()
    for start in (1600, 4000, 6400):
        strip[:, start : start + 800] = drawn([30, 120, 190, 330, 480], [0, -3, 0, 1, 0])
    beat = beat_of(strip)
    assert 7 <= beat.beats <= 9
    assert beat.measures.qrs_area == pytest.approx(CLEAN.qrs_area, rel=0.02)


@pytest.mark.parametrize(("spike", "added"), [(70, 27), (760, 0)], ids=["ventricular", "atrial"])
def test_spikes_are_removed_and_a_paced_qrs_starts_at_its_spike(spike, added):
    strip = STRIP.copy()
    strip[:, spike::800] += 4 * drawn_beat(-60)[:, 145:146]
    beat = beat_of(strip)
    assert np.abs(beat.ecg).max() == pytest.approx(1.5, abs=0.02)
    assert beat.measures.qrs_duration == pytest.approx(CLEAN.qrs_duration + added, abs=2)


def test_a_single_beat_has_no_rate():
    beat = beat_of(drawn_beat() + 0.4)
    assert beat.beats == 1 and np.isnan(beat.heart_rate)
    np.testing.assert_allclose(beat.ecg, drawn_beat(), atol=1e-6)


@pytest.mark.parametrize("length", [40, 800, 9600])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_recording_without_beats_is_refused(noise, length):
    with pytest.raises(TwinError, match="no whole"):
        beat_of(twelve_leads(np.random.default_rng(0).normal(0, noise, (8, length))))


def test_qrs_area_of_a_triangle_in_one_lead():
    leads = np.zeros((8, 800))
    leads[7] = np.interp(np.arange(800), [100, 150, 200], [0, 1, 0])  # 50 µV·s in V6
    assert measure(twelve_leads(leads)).qrs_area == pytest.approx(50 * np.linalg.norm([0.54, 0.13, 0.31]), rel=1e-3)


@pytest.mark.parametrize(
    ("times", "heights"),
    [
        ([0, 40, 90, 300, 380, 450], [0, 1, 0, 0, 0.3, 0]),
        ([200, 240, 265, 300, 350, 550, 620], [0, 1, 1, 1.4, 0, 0.4, 0]),
        ([50, 110, 150, 270, 400, 480, 540], [0, 0.15, 1.5, 0, -0.2, -0.6, 0]),
        ([50, 110, 190, 290, 360, 430], [0, 1, 0, -0.3, -1.6, 0]),
    ],
    ids=["from the first sample", "lull", "slow start", "steep T wave"],
)
def test_awkward_beats(times, heights):
    ecg = drawn(times, heights)
    if heights[-2] < -1:  # a T wave is round
        ecg[:, 240:] = [np.convolve(lead, np.ones(31) / 31, "same")[240:] for lead in ecg]
    found = measure(ecg)
    assert (found.qrs_onset, found.qrs_offset) == pytest.approx((times[0], times[heights.index(0, 1)]), abs=8)


def test_a_steep_st_segment_does_not_lengthen_the_qrs():
    level, rising = (measure(drawn([100, 145, 190, 330, 480], [0, -1.5, 0, top, 0])) for top in (0.1, 0.9))
    assert rising.qrs_duration == pytest.approx(level.qrs_duration, abs=5)


@pytest.mark.parametrize(
    ("times", "heights", "end"),
    [([440, 500, 600], [0.3, 0.28, 0], 600), ([450, 480, 540, 640], [0, 0, 0.1, 0], 450)],
    ids=["shoulder", "U wave"],
)
def test_the_t_wave_ends_after_a_shoulder_and_before_a_u_wave(times, heights, end):
    ecg = drawn([100, 145, 190, 300, 380, *times], [0, 1.5, 0, 0, 0.9, *heights])
    assert measure(ecg).t_end == pytest.approx(end, abs=30)


def test_a_simulated_beat_reads_the_same_as_a_recording(result):
    for name in ("sinus", "paced"):
        case = result.sel(case=name)
        found = beat_of(case.ecg.dropna("time").values).measures
        assert found.qrs_duration == pytest.approx(case.qrs_duration.item(), abs=6)
        assert found.qt_interval == pytest.approx(case.qt_interval.item(), abs=6)


def test_simulated_qrs_spans_the_activation(result):
    for name in ("sinus", "paced"):
        case = result.sel(case=name)
        assert case.qrs_duration.item() == pytest.approx(case.total_activation_time.item(), abs=10)


def test_bounds_slide_as_one_simulated_beat_turns_into_another(result):
    sinus, paced = (result.ecg.sel(case=name).values for name in ("sinus", "paced"))
    durations = [measure(sinus + share * (paced - sinus)).qrs_duration for share in np.linspace(0, 1, 500)]
    assert np.ptp(durations) > 30 and np.abs(np.diff(durations)).max() < 3


def test_measures_do_not_depend_on_size_or_delay(result):
    ecg = result.ecg.sel(case="paced").values
    first, second = measure(np.pad(ecg, ((0, 0), (20, 0)))), measure(3 * np.pad(ecg, ((0, 0), (200, 0))))
    assert (second.qrs_duration, second.qt_interval) == pytest.approx((first.qrs_duration, first.qt_interval), abs=0.5)


@pytest.mark.real_data
def test_ludb_intervals_agree_with_the_cardiologists():
    _, errors, _ = against_ludb()
    assert (np.abs(errors.mean(axis=0)) < (12, 20)).all()
    assert (errors.std(axis=0, ddof=1) < (10, 25)).all()


@pytest.mark.real_data
@pytest.mark.parametrize("name", ["wfdb_mat/E07506.mat", "wfdb_mat/HR06004", "wfdb_ptbdb/s0010_re.dat"])
def test_published_wfdb_records(name):
    signals = read_recording(data("ecg-formats") / name)
    beat = representative_beat(signals.leads, signals.step)
    assert len(signals.files) == 2 and not signals.notes and np.isfinite(beat.ecg[INDEPENDENT]).all()
    assert (
        70 < beat.measures.qrs_duration < 150 and 320 < beat.measures.qt_interval < 480 and 50 < beat.heart_rate < 100
    )
