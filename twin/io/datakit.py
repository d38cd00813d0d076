"""What the formats that ecgdatakit decodes have in common. Its records hold the patient, so only numbers leave them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from twin.errors import TwinError
from twin.io.channels import Channel, Given, machine_measures, pass_band, to_signals
from twin.io.signals import Signals, check_bytes, damaged, refusing

MAX_BYTES = 30 * 10**6


def parse(parser: Any, path: Path, kind: str) -> Any:
    from ecgdatakit import UnsupportedFormatError

    check_bytes(path, MAX_BYTES)
    with refusing(damaged(kind)):
        try:
            record = parser.parse(path)
        except UnsupportedFormatError:
            raise TwinError(
                f"its version or compression of {kind} is not supported. Export it uncompressed, or as DICOM."
            ) from None
    if record.raw_metadata.get("checksum_valid") is False:
        raise TwinError(f"it is a damaged {kind} file: its checksum is wrong. Copy or export it again.")
    return record


def channel(lead: Any, start: float = 0.0) -> Channel:
    label = lead.label.removesuffix("_2")  # the library's mark on a repeated label
    values = lead.samples * lead.resolution + lead.offset if lead.is_raw else lead.samples
    return Channel(label, values, lead.sampling_rate, lead.resolution_unit, start)


def record_signals(path: Path, given: Given, record: Any, strip: list[Channel]) -> Signals:
    filters, made, marks = record.recording.acquisition.filters, record.measurements, record.annotations
    onset, offset, end = (float(marks.get(f"median_{at}_ms", "nan")) for at in ("qrs_onset", "qrs_offset", "t_offset"))
    stated = machine_measures(
        heart_rate=made.heart_rate or (made.rr_interval and 60000 / made.rr_interval),
        qrs_duration=made.qrs_duration or offset - onset,
        qt_interval=made.qt_interval or end - onset,
        qrs_axis=made.qrs_axis,
    )
    signals = to_signals(path, given, strip, [channel(lead) for lead in record.median_beats])
    return replace(signals, band=pass_band(filters.highpass, filters.lowpass), stated=stated)
