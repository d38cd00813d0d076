"""Clinical ECGs in Philips' Sierra XML."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from twin.io.channels import Channel, Given
from twin.io.datakit import channel, parse, record_signals
from twin.io.signals import Signals


def read_sierra(path: Path, given: Given) -> Signals:
    from ecgdatakit.parsing.parsers.sierra_xml import SierraXMLParser

    record = parse(SierraXMLParser(), path, "Philips Sierra")
    return record_signals(path, given, record, _without_pulse([channel(lead) for lead in record.leads]))


def _without_pulse(strip: list[Channel]) -> list[Channel]:
    """Philips adds a second to the strip and ends it with a square calibration pulse, which would pass for a beat."""
    second = round(strip[0].rate)
    steps = np.diff([lead.values[-second // 3 :] for lead in strip])
    if len(strip[0].values) <= second or np.median(np.mean(steps == 0, axis=1)) < 0.95:
        return strip
    return [replace(lead, values=lead.values[:-second]) for lead in strip]
