"""A clinical ECG in any format that we read, checked before it is trusted."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from twin.ecg.quality import trusted_leads
from twin.errors import TwinError
from twin.io.aecg import read_aecg
from twin.io.channels import Given
from twin.io.dicom_waveform import read_dicom_waveform
from twin.io.ecg_table import read_ecg_table
from twin.io.edf import read_edf
from twin.io.muse import read_muse
from twin.io.scp import read_scp
from twin.io.sierra import read_sierra
from twin.io.signals import Signals, damaged
from twin.io.wfdb_record import find_header, read_wfdb
from twin.io.xlsx import ZIP


def _read_table(path: Path, given: Given) -> Signals:
    return read_ecg_table(path, rate=given.rate, unit=given.unit, leads=given.leads)


_READERS: dict[str, Callable[[Path, Given], Signals]] = {
    "WFDB": read_wfdb,
    "DICOM": read_dicom_waveform,
    "GE MUSE": read_muse,
    "Philips Sierra": read_sierra,
    "HL7 aECG": read_aecg,
    "SCP-ECG": read_scp,
    "EDF": read_edf,
    "CSV": _read_table,
    "xlsx": _read_table,
}
_EXPORT = f"Export the signals as one of: {', '.join(_READERS)}."
_SIGNATURES = {
    "DICOM": rb".{128}DICM|[\x02\x08]\0[\0-\x16]\0(UL|CS|UI|OB|DA|.\0\0\0)",  # the second has no preamble
    "SCP-ECG": rb".{8}\0\0.{12}\0\0.{4}\x07\0\0\0",  # section 0 first points at itself
    "EDF": rb"0 {7}[^\n]{160}\d\d\D\d\d|\xffBIOSEMI",
    "xlsx": re.escape(ZIP),
}
_FOREIGN = {
    "a PDF, which holds no signals": rb"%PDF",
    "an image, which holds no signals": rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*|BM.{4}\0{4}|RIFF.{4}WEBP",
    "a compressed archive": rb"\x1f\x8b|7z\xbc\xaf|Rar!|BZh\d|\xfd7zXZ",
    "an old or password-protected Office file": rb"\xd0\xcf\x11\xe0",
    "a MATLAB, NumPy or HDF5 file": rb"MATLAB|\x93NUMPY|\x89HDF",
    "an ISHNE Holter file": rb"ISHNE",
}
_XML_ROOTS = {"restingecg": "GE MUSE", "restingecgdata": "Philips Sierra", "annotatedecg": "HL7 aECG"}
_SUFFIXES = {".dcm": "DICOM", ".scp": "SCP-ECG", ".edf": "EDF", ".bdf": "EDF", ".xlsx": "xlsx", ".xml": "XML"}
_HEAD = 65536  # bytes that are enough to tell the format


def read_recording(
    path: Path, *, rate: float | None = None, unit: str | None = None, leads: tuple[str, ...] = ()
) -> Signals:
    """The leads of an ECG that can be trusted, with a note on each that was repaired or left out.

    The format is told from the content. A WFDB record is named by its header, data file or stem.
    `rate` (Hz), `unit` and `leads` supply what the file does not say, and may not contradict what it does.
    """
    header = find_header(path)
    kind = "WFDB" if header else _format(path)
    signals = _READERS[kind](header or path, Given(rate, unit, tuple(leads)))
    checked = trusted_leads(signals.leads, signals.step)
    notes, calibrated = (*signals.notes, *checked.notes), signals.calibrated and checked.calibrated
    return replace(signals, leads=checked.leads, notes=notes, format=kind, calibrated=calibrated)


def _format(path: Path) -> str:
    if path.is_dir():
        raise TwinError("it is a folder. Name the ECG file in it.")
    with path.open("rb") as file:
        head, suffix = file.read(_HEAD), path.suffix.lower()
    if not head:
        raise TwinError("it is empty. Copy or export it again.")
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    for kind, signature in _FOREIGN.items():
        if re.match(signature, head, re.DOTALL):
            raise TwinError(f"it is {kind}. {_EXPORT}")
    text = head.decode("utf-16" if head[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    if text.lstrip().startswith("<"):
        return _xml_format(text, whole=len(head) < _HEAD)
    if suffix in _SUFFIXES and ("\0" in text or "\n" not in text):
        raise TwinError(damaged(_SUFFIXES[suffix]))
    if "\0" in text and suffix in (".dat", ".mat"):  # text tables are called .dat too
        raise TwinError(f"its WFDB header {path.stem}.hea is missing. Put it in the same folder.")
    if "\0" in text:
        raise TwinError(f"its format is unknown. {_EXPORT}")
    return "CSV"


def _xml_format(text: str, whole: bool) -> str:
    text = re.sub(r"<!--.*?(-->|$)", "", text, flags=re.DOTALL)
    if "<!ENTITY" in text:
        raise TwinError("it declares XML entities, which are not read. Export it again without them.")
    root = re.search(r"<(?:[\w.-]+:)?([\w.-]+)[\s>/]", text)
    if root and root[1].lower() in _XML_ROOTS:
        return _XML_ROOTS[root[1].lower()]
    if whole and not root:
        raise TwinError(damaged("XML"))
    raise TwinError(f"it is XML of an unknown format. {_EXPORT}")
