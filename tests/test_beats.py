"""Beats are drawn into strips at known times, and have to come out as they went in."""

import csv

import numpy as np
import pytest
from scipy.signal import butter, sosfilt

from twin import TwinError
from twin.ecg.clinical import representative_beat
from twin.ecg.leads import INDEPENDENT, LEADS, twelve_leads
from twin.io.recordings import read_recording
from validation.common import data

NORMAL, SIDEWAYS = np.array([[1, 0.6, -0.5, -0.3, 0.2, 0.8, 1, 0.7], [-0.6, -1, 1, 1, 0.7, 0.2, -0.4, -0.8]])


def hump(times, start, end):
    return np.sin(np.pi * np.clip((times - start) / (end - start), 0, 1)) ** 2


def normal(times, qt=380):
    qrs = 1.5 * hump(times, 0, 70) - 0.5 * hump(times, 50, 90)
    return np.outer(NORMAL, qrs + 0.4 * hump(times, 0.4 * qt, qt))


def ectopic(times, size=1.5):
    return np.outer(SIDEWAYS, size * (hump(times, 0, 160) - 0.3 * hump(times, 160, 400)))


def strip(normals, ectopics=(), *, length=10_000, step=1.0, qt=380, size=1.5, noise=0.01):
    times = np.arange(0, length, step)
    ecg = np.random.default_rng(0).normal(0, noise, (8, len(times)))
    for start in normals:
        near = slice(*np.searchsorted(times, [start, start + qt]))
        ecg[:, near] += normal(times[near] - start, qt)
    return ecg + sum(ectopic(times - start, size) for start in ectopics)


def beat_of(ecg, step=1.0, names=LEADS, **keys):
    leads = dict(zip(LEADS, twelve_leads(ecg), strict=True))
    return representative_beat({name: leads[name] for name in names}, step, **keys)


def misfit(beat, shape):
    """The largest error in mV over the QRS and T wave, at the best lag."""
    during = (beat.times >= 0) & (beat.times < 330)
    errors = (beat.ecg[INDEPENDENT][:, during] - shape(beat.times[during] + lag) for lag in np.arange(-20, 20, 0.5))
    return min(np.abs(error).max() for error in errors)


REGULAR = np.arange(400, 9500, 800)


@pytest.mark.parametrize(("rate", "qt"), [(30, 560), (45, 470), (100, 330), (150, 270), (200, 230)])
def test_rates(rate, qt):
    beat = beat_of(strip(np.arange(300, 9700, 60000 / rate), qt=qt))
    assert beat.heart_rate == pytest.approx(rate, abs=0.5) and not beat.paced
    assert beat.measures.qrs_duration == pytest.approx(90, abs=8)
    assert beat.measures.qt_interval == pytest.approx(qt, abs=15)


@pytest.mark.parametrize("hertz", [250, 360, 2000])
def test_sampling_rates(hertz):
    beat = beat_of(strip(REGULAR, step=1000 / hertz), 1000 / hertz)
    assert misfit(beat, normal) < 0.05 and beat.measures.qrs_duration == pytest.approx(90, abs=6)


@pytest.mark.parametrize("names", [["III"], ["aVR"], ["V5"], ["aVL", "aVF"], ["II", "V1"]])
def test_any_leads(names):
    beat = beat_of(strip(REGULAR), names=names)
    assert beat.heart_rate == pytest.approx(75, abs=0.3) and beat.measures.qt_interval == pytest.approx(380, abs=15)
    assert beat.measures.qrs_duration == pytest.approx(90, abs=6)
    assert np.isfinite(beat.measures.qrs_axis) == (names == ["aVL", "aVF"])


@pytest.mark.parametrize("size", [1.5, 6])
@pytest.mark.parametrize("first", [0, 1], ids=["starts ectopic", "starts normal"])
def test_bigeminy(first, size):
    starts = np.arange(300, 9000, 1600)
    ecg = strip(starts[1 - first :], starts + 460, size=size)
    dominant, other = beat_of(ecg), beat_of(ecg, beat="ectopic")
    assert misfit(dominant, normal) < 0.05 and misfit(other, lambda times: ectopic(times, size)) < 0.05
    assert dominant.heart_rate == pytest.approx(75, abs=5)
    assert other.beats >= 5 and other.beats + other.dropped == 11 + first


def test_an_ectopic_beat_is_lifted_off_the_t_wave():
    early = REGULAR[[3, 8]] + 330
    beat = beat_of(strip(np.delete(REGULAR, [4, 9]), early), beat="ectopic")
    assert beat.beats == 2 and misfit(beat, ectopic) < 0.06
    assert beat.measures.qrs_duration == pytest.approx(160, abs=10)


def test_the_commonest_ectopic_shape_is_chosen():
    ecg = strip(np.delete(REGULAR, [2, 5, 9]), REGULAR[[1, 8]] + 500) - ectopic(np.arange(10_000) - REGULAR[4] - 500)
    assert misfit(beat_of(ecg, beat="ectopic"), ectopic) < 0.06


def test_an_early_beat_of_the_usual_shape_or_a_loose_electrode_is_no_ectopic():
    ecg = strip(np.sort(np.append(np.delete(REGULAR, 4), REGULAR[3] + 500)))
    ecg[3] += 3 * hump(np.arange(10_000), REGULAR[7], REGULAR[7] + 60)
    with pytest.raises(TwinError, match="no ectopic beat"):
        beat_of(ecg, beat="ectopic")
    with pytest.raises(TwinError, match="Did you mean 'ectopic'"):
        beat_of(ecg, beat="ectopics")


def test_atrial_fibrillation():
    starts = 300 + np.cumsum(np.random.default_rng(1).uniform(430, 1000, 13))
    seconds = np.arange(10_000) / 1000
    waves = 0.08 * np.sin(2 * np.pi * 6 * seconds + 2 * np.sin(3 * seconds))
    beat = beat_of(strip(starts[starts < 9600]) + np.outer(SIDEWAYS, waves))
    assert beat.heart_rate == pytest.approx(60000 / np.diff(starts[starts < 9600]).mean(), abs=0.5)
    assert misfit(beat, normal) < 0.12 and beat.measures.qrs_duration == pytest.approx(90, abs=8)


@pytest.mark.parametrize(("spikes", "paced"), [([(-160, 2)], False), ([(-160, 2), (-2, 2)], True), ([(-2, 26)], True)])
def test_only_a_ventricular_spike_makes_a_beat_paced(spikes, paced):
    ecg = strip([], REGULAR)
    for lead, width in spikes:
        ecg[:, (REGULAR[:, None] + lead + np.arange(width)).ravel()] += 3 * NORMAL[:, None]
    beat = beat_of(ecg)
    assert beat.paced == paced and beat.heart_rate == pytest.approx(75, abs=0.3) and misfit(beat, ectopic) < 0.15


@pytest.mark.parametrize("starts", [REGULAR, [200]], ids=["strip", "one beat"])
def test_noise_is_what_is_left_in_the_median(starts):
    length = starts[-1] + 700
    noisy, clean = (beat_of(strip(starts, length=length, noise=noise)) for noise in (0.03, 0))
    after_t = noisy.ecg[:, (noisy.times > 400) & (noisy.times < 550)]
    assert noisy.noise == pytest.approx(np.sqrt(after_t.var(axis=1).mean()), rel=0.3) and clean.noise < 0.002


def test_a_long_record_with_a_calibration_pulse():
    ecg = strip(np.arange(1400, 119_500, 800), length=120_000, step=4)
    ecg[:, 50:100] += 1
    beat = beat_of(ecg, 4)
    assert beat.beats >= 147 and beat.heart_rate == pytest.approx(75, abs=0.3) and misfit(beat, normal) < 0.04


@pytest.mark.parametrize("names", [["II"], LEADS])
@pytest.mark.parametrize("band", [(0.5, 5), (0.5, 40), (20, 200)])
def test_noise_alone_is_refused(band, names):
    noise = sosfilt(butter(2, band, "band", fs=1000, output="sos"), np.random.default_rng(0).normal(0, 1, (8, 10_000)))
    with pytest.raises(TwinError, match=r"no usable beat.*noise"):
        beat_of(noise, names=names)


@pytest.mark.parametrize(("width", "cause"), [(0, "flat"), (100, "calibration"), (200, "calibration")])
def test_a_flat_line_and_calibration_pulses_are_refused(width, cause):
    with pytest.raises(TwinError, match=f"no usable beat.*{cause}"):
        beat_of(np.tile((np.arange(10_000) + 500) % 1000 < width, (8, 1)).astype(float))


@pytest.mark.real_data
def test_every_ptbxl_record_gives_a_beat_that_suits_its_class():
    with data("ptbxl/labels.csv").open() as file:
        for label in csv.DictReader(file):
            signals = read_recording(data("ptbxl") / label["record"])
            beat = representative_beat(signals.leads, signals.step)
            least, most = (125, 200) if "bbb" in label["class"] or beat.paced else (75, 125)
            assert least < beat.measures.qrs_duration < most and 330 < beat.measures.qt_interval < 500, label["record"]
            assert beat.beats >= 6 and (label["class"] == "paced" or not beat.paced), label["record"]
