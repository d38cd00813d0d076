"""Clinical ECGs in GE's MUSE XML."""

from pathlib import Path

from twin.io.channels import Given
from twin.io.datakit import channel, parse, record_signals
from twin.io.signals import Signals


def read_muse(path: Path, given: Given) -> Signals:
    from ecgdatakit.parsing.parsers.ge_muse_xml import GEMuseXMLParser

    record = parse(GEMuseXMLParser(), path, "GE MUSE")
    strip = [channel(lead, float(lead.annotations.get("LeadTimeOffset", 0))) for lead in record.leads]
    return record_signals(path, given, record, strip)
