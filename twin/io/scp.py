"""Clinical ECGs in SCP-ECG (EN 1064)."""

from pathlib import Path

from twin.io.channels import Given
from twin.io.datakit import channel, parse, record_signals
from twin.io.signals import Signals


def read_scp(path: Path, given: Given) -> Signals:
    from ecgdatakit.parsing.parsers.scp_ecg import SCPECGParser

    record = parse(SCPECGParser(), path, "SCP-ECG")
    starts = [1000 * (int(lead.annotations.get("start_sample", 1)) - 1) / lead.sampling_rate for lead in record.leads]
    return record_signals(path, given, record, list(map(channel, record.leads, starts)))
