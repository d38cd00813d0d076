"""Clinical ECGs in PhysioNet's WFDB format. A header's comments describe the patient, and are never kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from twin.ecg.einthoven import limb_misfit
from twin.ecg.leads import LEADS
from twin.errors import TwinError
from twin.io.signals import MILLIVOLTS, Signals, check_size, lead_name
from twin_solvers.arrays import Floats

# Bytes a sample in each uncompressed format.
_BYTES = {"8": 1, "80": 1, "16": 2, "61": 2, "160": 2, "24": 3, "32": 4, "212": 1.5, "310": 4 / 3, "311": 4 / 3}
_LONGEST = 300  # s read; minutes of beats are enough for a median, and a Holter record would fill the memory
_UNCALIBRATED = (
    "The WFDB header's gains break Einthoven's law and the raw counts obey it, so {} were given one gain, the median. "
    "Durations and the axis hold; voltages and the QRS area may be off by a factor."
)


def read_wfdb(
    path: Path, *, rate: float | None = None, unit: str | None = None, leads: tuple[str, ...] = ()
) -> Signals:
    """The standard leads of the record whose header is `path`. `leads` names the channels if the header does not."""
    import wfdb  # slow to import, and few runs need it

    text = path.read_text(errors="replace")
    stem = str(path.absolute().with_suffix(""))
    with _refusing("it is not a WFDB header"):
        header = wfdb.rdheader(stem)
    if isinstance(header, wfdb.MultiRecord):
        raise TwinError("it is a record in several segments. Give the header of one segment.")
    if not header.n_sig or len(header.file_name or ()) != header.n_sig:
        raise TwinError(f"it describes {len(header.file_name or ())} of {header.n_sig} signals. Copy the record again.")
    channels = _channels(header, leads)
    step = _step(header, channels, rate)
    names = dict.fromkeys(header.file_name[channel] for channel in channels.values())
    for name in names:
        _check_length(path.parent / name, header)
    last = min(header.sig_len, int(_LONGEST * header.fs)) if header.sig_len else None
    with _refusing(f"{', '.join(names)} cannot be decoded"):
        record = wfdb.read_record(stem, layout="expanded", stop=last, channels=list(channels.values()))

    lines = [line.split() for line in text.splitlines() if line.strip() and not line.lstrip().startswith("#")][1:]
    signals, gains = {}, {}
    for (name, channel), values in zip(channels.items(), record.signals.values, strict=True):
        scale = _millivolts(name, lines[channel], unit)
        if np.isfinite(values).mean() > 0.5:  # otherwise the electrode was off
            signals[name], gains[name] = values * scale, header.adc_gain[channel] / scale
    if not signals:
        raise TwinError("most samples of every lead are marked as missing. Use another recording.")
    signals, notes = _with_lawful_gains(signals, gains)
    check_size(signals)
    return Signals(signals, step, (path, *(path.parent / name for name in names)), notes)


@contextmanager
def _refusing(cause: str) -> Iterator[None]:
    """The library raises many kinds of error for a damaged record, and their text can quote the header."""
    try:
        yield
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise TwinError(f"{cause}. Copy the record again.") from error


def _channels(header: Any, given: tuple[str, ...]) -> dict[str, int]:
    names = [lead_name(label or "") for label in header.sig_name]
    if given and any(names):
        raise TwinError("the header names its leads. Remove `leads`.")
    if given:
        names = [lead_name(label) for label in given]
        if len(names) != header.n_sig or not all(names):
            raise TwinError(f"it has {header.n_sig} signals. Give `leads` one name for each, from: {', '.join(LEADS)}.")
    if not any(names):
        raise TwinError("none of its signals is named as a standard lead. List them in order under `leads`.")
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise TwinError(f"{twice[0]} appears twice. Keep one.")
    return {name: channel for channel, name in enumerate(names) if name}


def _step(header: Any, channels: dict[str, int], rate: float | None) -> float:
    found, *others = {header.fs * (header.samps_per_frame[channel] or 1) for channel in channels.values()}
    if others:
        raise TwinError("its leads have different sampling rates. Resample them to one.")
    if not 100 <= found <= 32000:
        raise TwinError(f"its header gives {found:g} samples a second. Use a recording with 100 to 32000.")
    if rate and abs(rate / found - 1) > 0.01:
        raise TwinError(f"its header gives {found:g} samples a second but `rate` says {rate:g}. Correct one.")
    return float(1000 / found)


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


def _millivolts(lead: str, fields: list[str], given: str | None) -> float:
    """mV in a channel's unit, read from its header line: the library drops non-ASCII, which turns µV into V."""
    stated = "".join(fields[2:3]).partition("/")[2].lower()
    stated = "uv" if len(stated) == 2 and stated[0] in "µμ\ufffd" and stated[1] == "v" else stated
    if stated and stated not in MILLIVOLTS:
        raise TwinError(f"its header gives {lead} in '{stated}'. Correct it to mV, uV or V.")
    if stated and given and stated != given:
        raise TwinError(f"its header gives {lead} in {stated} but `unit` says {given}. Correct one.")
    return MILLIVOLTS[stated or given or "mv"]


def _with_lawful_gains(leads: dict[str, Floats], gains: dict[str, float]) -> tuple[dict[str, Floats], tuple[str, ...]]:
    """Undo `gains` (counts a mV) that differ between limb leads whose raw counts were plainly on one scale."""
    counts = {name: values * gains[name] for name, values in leads.items()}
    if not _misfit(counts) < min(0.03, 0.5 * _misfit(leads)):
        return leads, ()
    # Where every lead was stretched to the same range, the chest leads' gains are no calibration either.
    spans = [np.nanmax(values) - np.nanmin(values) for values in leads.values()]
    stretched = np.ptp(spans) < 0.02 * max(spans)
    wrong = [name for name in leads if stretched or name in LEADS[:6]]
    gain = np.median([gains[name] for name in wrong])
    note = _UNCALIBRATED.format("all leads" if stretched else "the limb leads")
    return leads | {name: counts[name] / gain for name in wrong}, (note,)


def _misfit(leads: dict[str, Floats]) -> float:
    whole = np.isfinite(list(leads.values())).all(axis=0)
    if not whole.any():
        return 0.0
    limbs = np.array([leads[name][whole] if name in leads else np.full(whole.sum(), np.nan) for name in LEADS[:6]])
    return limb_misfit(limbs - limbs.mean(axis=1, keepdims=True))
