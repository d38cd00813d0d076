"""Clinical ECGs in EDF, EDF+ and their 24-bit form, BDF."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from twin.errors import TwinError
from twin.io.channels import Channel, Given, pass_band, to_signals
from twin.io.signals import Signals, damaged, lead_name, refusing

_READ_BYTES = 32 * 10**6  # from the start; 5 minutes of 50 channels at 1 kHz
_RECORD_COUNT = slice(236, 244)  # the library overwrites this field with the count that it finds


def read_edf(path: Path, given: Given) -> Signals:
    import edfio

    with path.open("rb") as file:
        content = file.read(_READ_BYTES)
    read, width = (edfio.read_bdf, 3) if content.startswith(b"\xff") else (edfio.read_edf, 2)
    with refusing(damaged("EDF")):
        edf: Any = read(content, header_encoding="latin-1")
        declared, size = int(content[_RECORD_COUNT]), path.stat().st_size - edf.bytes_in_header_record
        held = size // (width * sum(signal.samples_per_data_record for signal in edf._signals))  # annotations too
        if held < max(declared, 1):
            raise TwinError(f"it is truncated: it holds {max(held, 0)} of its {declared} records. Copy it again.")
        signals = [signal for signal in edf.signals if given.leads or lead_name(signal.label)]
        channels = [_channel(signal) for signal in signals]
        corners = re.findall(r"[HL]P\w*\s*[:=]?\s*(\d*\.?\d+)", " ".join(s.prefiltering for s in signals).upper())
        notes: tuple[str, ...] = ()
        if edf.reserved[3:5] == "+D" and not edf.is_continuous:
            notes = ("The recording has pauses. Its parts were joined, so a beat at a join may be lost.",)
    found = to_signals(path, given, channels)
    return replace(found, band=pass_band(*map(float, corners)), notes=(*found.notes, *notes))


def _channel(signal: Any) -> Channel:
    if signal.digital_min == signal.digital_max or signal.physical_min == signal.physical_max:
        raise TwinError("its header gives a lead no range, so its scale is unknown. Export it again.")
    unit = signal.physical_dimension.replace("Â", "")  # µ, as UTF-8 writes it
    return Channel(signal.label, signal.data, signal.sampling_frequency, unit)
