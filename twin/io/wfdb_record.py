"""Clinical ECGs in PhysioNet's WFDB format. A header's comments describe the patient, and are never kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from twin.ecg.quality import is_stretched
from twin.errors import TwinError
from twin.io.channels import Channel, Given, lead_names, millivolts, to_signals
from twin.io.signals import LONGEST, MINUS_AVR, Signals, check_bytes, refusing

# Bytes a sample in each uncompressed format.
_BYTES = {"8": 1, "80": 1, "16": 2, "61": 2, "160": 2, "24": 3, "32": 4, "212": 1.5, "310": 4 / 3, "311": 4 / 3}
_MAX_HEADER = 10**6  # bytes
_UNCALIBRATED = (
    "The WFDB header's gains stretch every lead to one range, which breaks Einthoven's law, so all leads were given "
    "one gain, the median. Durations and the axis hold; voltages and the QRS area may be off by a factor."
)


def find_header(path: Path) -> Path | None:
    """The header of the record that `path` names, by its header, data file or stem."""
    if path.suffix.lower() == ".hea":
        return path
    if path.is_file() and path.suffix.lower() not in (".dat", ".mat"):
        return None
    stem = path.stem if path.is_file() else path.name
    return next(filter(Path.is_file, (path.parent / f"{stem}{suffix}" for suffix in (".hea", ".HEA"))), None)


def read_wfdb(path: Path, given: Given) -> Signals:
    """The standard leads of the record whose header is `path`."""
    check_bytes(path, _MAX_HEADER)
    with _as_named(path) as stem:
        return _read_record(path, stem, given)


@contextmanager
def _as_named(header: Path) -> Iterator[Path]:
    """The stem of the record. The library opens exact names, so a record copied in capitals is read through links."""
    if header.with_suffix(".hea").is_file():
        yield header.absolute().with_suffix("")
        return
    with TemporaryDirectory() as folder:
        Path(folder, "record.hea").symlink_to(header.absolute())
        files = {file.name.lower(): file.absolute() for file in header.parent.iterdir()}
        for name in {fields[0] for fields in _signal_lines(header) if fields[0].lower() in files}:
            Path(folder, name).symlink_to(files[name.lower()])
        yield Path(folder, "record")


def _read_record(path: Path, stem: Path, given: Given) -> Signals:
    import wfdb  # slow to import, and few runs need it

    with refusing("it is truncated, or not a WFDB header. Copy the record again."):
        header = wfdb.rdheader(str(stem))
    if isinstance(header, wfdb.MultiRecord):
        raise TwinError("it is a record in several segments. Give the header of one segment.")
    if not header.n_sig or len(header.file_name or ()) != header.n_sig:
        raise TwinError(f"it describes {len(header.file_name or ())} of {header.n_sig} signals. Copy the record again.")
    if any(header.sig_name) and not header.sig_name[-1]:
        raise TwinError("it is truncated in its last signal. Copy the record again.")
    names = lead_names([label or "" for label in header.sig_name], given.leads)
    wanted = [channel for channel, name in enumerate(names) if name]
    files = dict.fromkeys(header.file_name[channel] for channel in wanted)
    for file in files:
        _check_length(stem.parent / file, header)
    with refusing(f"{', '.join(files)} cannot be decoded. Copy the record again."):
        last = min(header.sig_len, int((LONGEST + 1) * header.fs)) if header.sig_len else None
        record = wfdb.read_record(str(stem), layout="expanded", stop=last, channels=wanted)

    units, channels, gains = _units(path), [], {}
    for index, values in zip(wanted, record.signals.values, strict=True):
        name, unit = names[index], units[index] or given.unit or "mV"
        channels.append(Channel(name, values, header.fs * (header.samps_per_frame[index] or 1), unit))
        gains["aVR" if name == MINUS_AVR else name] = abs(header.adc_gain[index]) / millivolts(name, unit, None)
    used = [
        (stem.parent / file).resolve() if stem.parent != path.absolute().parent else path.parent / file
        for file in files
    ]
    signals = to_signals(path, replace(given, leads=()), channels)
    return _unstretched(replace(signals, files=(path, *used)), gains)


def _check_length(file: Path, header: Any) -> None:
    if not file.is_file():
        raise TwinError(f"its data file {file.name} is missing. Put it in the same folder.")
    held = [channel for channel, name in enumerate(header.file_name) if name == file.name]
    if header.sig_len and header.fmt[held[0]] in _BYTES:
        frame = _BYTES[header.fmt[held[0]]] * sum(header.samps_per_frame[channel] or 1 for channel in held)
        found = int(max(file.stat().st_size - (header.byte_offset[held[0]] or 0), 0) / frame + 1e-6)
        if found < header.sig_len:
            raise TwinError(
                f"{file.name} holds {found} samples a lead but the header says {header.sig_len}. Copy the file again."
            )


def _signal_lines(path: Path) -> list[list[str]]:
    lines = [line.split() for line in path.read_text("utf-8", "replace").splitlines()]
    return [fields for fields in lines if fields and fields[0][0] != "#"][1:]


def _units(path: Path) -> list[str]:
    """Each channel's, from the header's own text: the library drops non-ASCII, which turns µV into V."""
    return ["".join(fields[2:3]).partition("/")[2] for fields in _signal_lines(path)]


def _unstretched(signals: Signals, gains: dict[str, float]) -> Signals:
    """Undo `gains` (counts a mV) that only bring each lead to the same range, and so are no calibration."""
    gain = np.median(list(gains.values()))
    leads = {name: values * gains[name] / gain for name, values in signals.leads.items()}
    if not is_stretched(signals.leads) or is_stretched(leads):
        return signals
    return replace(signals, leads=leads, notes=(*signals.notes, _UNCALIBRATED), calibrated=False)
