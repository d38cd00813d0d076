"""A clinical ECG in any format that we read."""

import re
from dataclasses import replace
from pathlib import Path

from twin.errors import TwinError
from twin.io.channels import Given
from twin.io.ecg_table import read_ecg_table
from twin.io.muse import read_muse
from twin.io.scp import read_scp
from twin.io.sierra import read_sierra
from twin.io.signals import Signals
from twin.io.wfdb_record import read_wfdb


def read_recording(
    path: Path, *, rate: float | None = None, unit: str | None = None, leads: tuple[str, ...] = ()
) -> Signals:
    """A WFDB record, named by its header, data file or stem; GE MUSE, Philips Sierra or SCP-ECG; or else a table.

    `rate` (Hz), `unit` and `leads` supply what the file does not say, and may not contradict what it does.
    """
    suffix, from_stem = path.suffix.lower(), path.with_name(f"{path.name}.hea")
    if suffix == ".hea":
        header = path
    elif suffix in (".dat", ".mat") and path.with_suffix(".hea").is_file():
        header = path.with_suffix(".hea")
    elif not path.is_file() and from_stem.is_file():
        header = from_stem
    elif suffix == ".dat" and b"\0" in path.read_bytes():  # text tables are called .dat too
        raise TwinError(f"its WFDB header {path.stem}.hea is missing. Put it in the same folder.")
    elif suffix == ".scp":
        return replace(read_scp(path, Given(rate, unit, leads)), format="SCP-ECG")
    elif suffix == ".xml" and re.search(rb"<RestingECG>", path.read_bytes()):
        return replace(read_muse(path, Given(rate, unit, leads)), format="GE MUSE")
    elif suffix == ".xml":
        return replace(read_sierra(path, Given(rate, unit, leads)), format="Philips Sierra")
    else:
        return replace(read_ecg_table(path, rate=rate, unit=unit, leads=leads), format="CSV")
    return replace(read_wfdb(header, rate=rate, unit=unit, leads=leads), format="WFDB")
