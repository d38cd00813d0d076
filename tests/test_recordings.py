import contextlib
import traceback
import warnings
import zipfile
from pathlib import Path

import edfio
import numpy as np
import pydicom
import pytest
import wfdb

from tests import ecg_files as files
from tests.ecg_files import BEAT, ECG, IDENTIFIER, PATIENT
from twin import TwinError
from twin.ecg.clinical import representative_beat
from twin.ecg.leads import ELECTRODES, LEADS, complete
from twin.io.electrodes import read_electrodes
from twin.io.recordings import read_recording
from twin.io.signals import lead_name
from validation import formats

MACHINES = {
    "GE MUSE": files.muse,
    "Philips Sierra": files.sierra,
    "HL7 aECG": files.aecg,
    "SCP-ECG": files.scp,
    "DICOM": files.dicom,
}
WRITERS = MACHINES | {"EDF": files.edf, "CSV": files.csv, "xlsx": files.xlsx}
SUFFIXES = {"SCP-ECG": "SCP", "DICOM": "dcm", "EDF": "Edf", "CSV": "csv", "xlsx": "XLSX"}
BACKWARDS = dict(reversed(ECG.items()))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The bytes of each format."""
    path = tmp_path_factory.mktemp("formats") / "ecg"
    return {kind: write(path, BACKWARDS) or path.read_bytes() for kind, write in WRITERS.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "ecg"


def same(signals, leads=ECG, tolerance=1e-9):
    np.testing.assert_allclose([signals.leads[name] for name in leads], list(leads.values()), atol=tolerance)


def is_private(text):
    return PATIENT not in text and IDENTIFIER not in text


def refusal(path, **keys):
    with warnings.catch_warnings(action="error"), pytest.raises(TwinError) as caught:
        read_recording(path, **keys)
    assert is_private("".join(traceback.format_exception(caught.value)))
    return str(caught.value)


@pytest.mark.parametrize("kind", WRITERS)
def test_each_format_is_told_by_content_and_gives_the_signal(saved, path, kind):
    path.write_bytes(saved[kind])
    signals = read_recording(path)
    same(signals)
    assert (signals.format, signals.step, signals.waveform, signals.notes) == (kind, 2, "rhythm", ())
    assert is_private(repr(signals)) and signals.calibrated
    assert signals.band == ((None, None) if kind in ("CSV", "xlsx") else (0.05, 150))
    stated = {"heart_rate": 70, "qrs_duration": 88, "qt_interval": 390, "qrs_axis": 35}
    assert signals.stated == pytest.approx(stated if kind in MACHINES else {})


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind != "CSV"])
def test_a_file_cut_anywhere_is_called_truncated(saved, tmp_path, kind):
    path, size = tmp_path / f"ecg.{SUFFIXES.get(kind, 'XML')}", len(saved[kind])
    for length in {*np.geomspace(4, size - 2, 40).astype(int), *range(size // 10, size - 2, size // 10)}:
        path.write_bytes(saved[kind][:length])
        assert "truncated" in refusal(path), length


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind not in ("CSV", "xlsx")])
def test_damaged_headers_are_read_or_refused_in_private(saved, path, kind, capfd):
    random = np.random.default_rng(0)
    for _ in range(25):
        content = bytearray(saved[kind])
        content[random.integers(3400 if kind in ("EDF", "DICOM") else 900)] = random.choice(list(b"09-. \0\xff"))
        path.write_bytes(content)
        with warnings.catch_warnings(action="error"):
            try:
                assert is_private(repr(read_recording(path)))
            except TwinError as error:
                assert is_private(str(error)) and str(error).endswith(".")
    assert is_private("".join(capfd.readouterr()))


@pytest.mark.parametrize("kind", ["GE MUSE", "SCP-ECG"])
def test_a_changed_sample_fails_the_checksum(saved, path, kind):
    content = bytearray(saved[kind])
    content[5000] = ord("B") if content[5000] != ord("B") else ord("C")
    path.write_bytes(content)
    assert "checksum" in refusal(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"%PDF-1.7\n", "a PDF"),
        (b"\x89PNG\r\n", "an image"),
        (b"\x1f\x8b\x08", "archive"),
        (b"\xd0\xcf\x11\xe0", "Office"),
        (bytes(range(256)), "format is unknown"),
        (b"<Roe><a/></Roe>", "XML of an unknown format"),
        (b'<!DOCTYPE a [<!ENTITY b "bb">]><RestingECG>&b;</RestingECG>', "entities"),
        (b"Dear Ms Roe,\nyour ECG is attached.\n", "format is unknown"),
    ],
)
def test_other_files_are_named_for_what_they_are(path, content, message):
    path.write_bytes(content)
    assert message in refusal(path)


def test_wfdb_in_capitals_or_cut_anywhere(tmp_path):
    keys = {"units": ["mV"] * 12, "sig_name": list(LEADS), "fmt": ["16"] * 12, "comments": [PATIENT]}
    wfdb.wrsamp("r", 500, p_signal=files.strip().T, write_dir=str(tmp_path), **keys)
    header, samples = ((tmp_path / name).rename(tmp_path / name.upper()) for name in ("r.hea", "r.dat"))
    signals = read_recording(samples)
    same(signals, tolerance=1e-4)
    assert signals.format == "WFDB" and all(map(Path.samefile, signals.files, (header, samples)))
    for file, end in ((header, header.read_bytes().rindex(b" V6")), (samples, 119999)):
        content = file.read_bytes()
        for length in np.linspace(0, end, 25).astype(int):
            file.write_bytes(content[:length])
            assert "again" in refusal(header), length
        file.write_bytes(content)


def test_muse_without_its_strip(saved, path):
    path.write_bytes(saved["GE MUSE"].replace(b"Rhythm", b"Median"))
    assert "only a median beat" in refusal(path)


def test_a_dicom_image_is_no_ecg(path):
    image = files.item(SOPClassUID=pydicom.uid.MRImageStorage, SOPInstanceUID="1.2", PatientName=PATIENT, Rows=2)
    image.save_as(path, implicit_vr=True, enforce_file_format=True)
    assert "DICOM image" in refusal(path)


@pytest.mark.parametrize("syntax", ["ImplicitVRLittleEndian", "ExplicitVRBigEndian", "DeflatedExplicitVRLittleEndian"])
def test_dicom_transfer_syntaxes(path, syntax):
    files.dicom(path, syntax=getattr(pydicom.uid, syntax))
    same(read_recording(path))


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("I", ["Lead I (Einthoven)", "MDC_ECG_LEAD_I", "5.6.3-9-1", "DI", "EKG I", "lead_i"]),
        ("aVF", ["AVF", "2:64", "ECG Lead aVF"]),
        ("-aVR", ["-aVR", "Lead -aVR", "(-)aVR", "aVRneg", "2:65"]),
        ("V1", ["C1", "ECG-V1", "2:3"]),
        ("", ["V4R", "V7", "ABP", "2:9", "-I", "ECG", "1"]),
    ],
)
def test_lead_names(name, labels):
    assert {lead_name(label) for label in labels} == {name}


def test_cabrera_leads_and_a_slower_channel(path):
    slow = files.strip(250)[LEADS.index("V5")]
    files.edf(path, {"aVL": ECG["aVL"], "-aVR": -ECG["aVR"], "Resp": np.zeros(100), "V5": slow})
    ecg = complete(read_recording(path).leads)
    np.testing.assert_allclose(ecg[[0, 1, 2, 10]], [ECG[name] for name in ("I", "II", "III", "V5")], atol=0.015)


def test_unnamed_channels_ask_for_leads(path):
    files.edf(path, {"a": ECG["II"], "b": ECG["V1"], "c": ECG["I"]})
    assert "`leads`" in refusal(path) and "`rate` says" in refusal(path, rate=250, leads=("II", "skip", "I"))
    assert list(read_recording(path, leads=("II", "skip", "I")).leads) == ["II", "I"]


@pytest.mark.parametrize(("whole", "part"), [(edfio.Edf, edfio.EdfSignal), (edfio.Bdf, edfio.BdfSignal)])
def test_edf_plus_and_bdf(path, whole, part):
    signals = [part(values, 500, label=name, physical_dimension="mV") for name, values in ECG.items()]
    whole(signals, annotations=[edfio.EdfAnnotation(1, None, PATIENT)]).write(path)
    same(read_recording(path), tolerance=1e-4)


def test_only_the_start_of_a_holter_is_read(path):
    files.edf(path, dict(zip(LEADS[:2], files.strip(500, 310), strict=False)), seconds=310, declared=86400)
    with path.open("ab") as file:
        file.truncate(768 + 86400 * 2000)
    signals = read_recording(path)
    assert len(signals.leads["I"]) == 300 * 500 and "first 5 minutes" in signals.notes[0]


@pytest.mark.parametrize("kind", [*MACHINES, "CSV", "xlsx"])
def test_huge_files_are_refused_by_size(saved, path, kind):
    with path.open("wb") as file:
        file.write(saved[kind])
        file.truncate(10**9)
    assert "MB" in refusal(path)


def test_median_beat_is_read_where_there_is_no_whole_strip(path):
    for write in (
        lambda: files.dicom(path, groups=files.columns()),
        lambda: files.aecg(path, BEAT, None, "REPRESENTATIVE_BEAT"),
    ):
        write()
        signals = read_recording(path)
        same(signals, BEAT)
        assert signals.waveform == "median" and "median beat" in signals.notes[0]


def page_as_table(path, groups):
    page = {name: np.zeros(5000) for name in LEADS}
    for leads, first in groups:
        for name, values in leads.items():
            page[name][first : first + len(values)] = values
    files.csv(path, page)


@pytest.mark.parametrize(
    "write", [files.aecg, files.scp, lambda p, groups: files.dicom(p, None, groups, None), page_as_table]
)
def test_columns_of_a_page_are_aligned_on_the_rhythm_lead(path, write):
    write(path, groups=files.columns())
    signals = read_recording(path)
    found, shift = complete(signals.leads), signals.leads["II"].argmax() - ECG["II"].argmax()
    np.testing.assert_allclose(found, files.strip()[:, -shift:][:, : found.shape[1]], atol=0.011)
    write(path, groups=files.columns(rhythm=False))
    assert "no rhythm lead" in refusal(path)


def test_workbooks_as_people_save_them(path):
    two = {name: values[:1000] for name, values in ECG.items()}
    across = [[None, f"{name} (µV)", *(1000 * values).tolist()] for name, values in two.items()]
    files.workbook(path, [[PATIENT, 70]], [], [[IDENTIFIER], [], *across], files.rows({"II": BEAT["II"]}))
    assert "`rate`" in refusal(path)
    signals = read_recording(path, rate=500)
    same(signals, two)
    assert "Sheet 3" in signals.notes[0]
    files.workbook(path, files.rows(BEAT), files.rows(BEAT))
    assert "sheets 1 and 2" in refusal(path)


def test_electrodes_in_a_workbook(path):
    positions = np.random.default_rng(0).uniform(-200, 200, (9, 3))
    files.workbook(path, [["Notes"]], [[name, *xyz] for name, xyz in zip(ELECTRODES, positions, strict=True)])
    np.testing.assert_allclose(read_electrodes(path), positions)


def test_workbooks_that_would_fill_the_memory(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(101 * 10**6))
    assert "unpacks to over" in refusal(path)
    files.workbook(path, [[None] * 16000 + [1], *[[1]] * 200])
    assert "million cells" in refusal(path)


def test_text_in_a_table_is_not_quoted(path):
    files.csv(path, BEAT)
    path.write_text(path.read_text() + f"Signed for {PATIENT}\n")
    assert "line 433" in refusal(path)


def test_a_cut_table_is_refused_or_is_a_shorter_strip(saved, path):
    for length in range(3, 60000, 2999):
        path.write_bytes(saved["CSV"][:length])
        with contextlib.suppress(TwinError):
            found = read_recording(path).leads["V1"]
            np.testing.assert_allclose(found[:-1], ECG["V1"][: len(found) - 1])


@pytest.mark.real_data
def test_one_ecg_in_three_formats():
    assert formats.largest_difference() < 1e-9
    for name in formats.COPIES:
        assert formats.read(name).stated == {"qrs_duration": 120, "qt_interval": 420, "qrs_axis": -61}


@pytest.mark.real_data
@pytest.mark.parametrize("name", formats.FILES)
def test_published_files(name):
    signals = formats.read(name)
    notes = {"edf": "V1, V2, V3, V4, V5, V6: flat", "csv": "only roughly"}.get(name.split("/")[0], "")
    assert len(signals.notes) == bool(notes) and notes in "".join(signals.notes)
    beat = representative_beat(signals.leads, signals.step)
    assert beat.heart_rate == pytest.approx(signals.stated.get("heart_rate", beat.heart_rate), abs=3)


@pytest.mark.real_data
def test_philips_scale_matches_the_machines_own_amplitudes():
    """The file gives the QRS of lead I as 1.032 mV from peak to peak."""
    signals = formats.read("philips_sierra/129DYPRG.XML")
    assert np.ptp(signals.leads["I"]) == pytest.approx(1.032, abs=0.05) and len(signals.leads["I"]) == 5000
