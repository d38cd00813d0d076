"""Clinical ECGs in GE's MUSE XML."""

from pathlib import Path

from twin.errors import TwinError
from twin.io.channels import Given
from twin.io.datakit import MAX_BYTES, channel, parse, record_signals
from twin.io.signals import Signals, damaged, refusing


def read_muse(path: Path, given: Given) -> Signals:
    from ecgdatakit.parsing.parsers.ge_muse_xml import GEMuseXMLParser

    with path.open("rb") as file:
        content = file.read(MAX_BYTES).lower()
    if b"</restingecg>" in content and b">median<" in content and b">rhythm<" not in content:
        raise TwinError("it is a GE MUSE file with only a median beat. Export it with the rhythm strip.")
    record = parse(GEMuseXMLParser(), path, "GE MUSE")
    with refusing(damaged("GE MUSE")):
        strip = [channel(lead, int(lead.annotations.get("LeadTimeOffset", 0))) for lead in record.leads]
    return record_signals(path, given, record, strip)
