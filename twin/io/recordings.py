"""A clinical ECG in any format that we read."""

from pathlib import Path

from twin.errors import TwinError
from twin.io.ecg_table import read_ecg_table
from twin.io.signals import Signals
from twin.io.wfdb_record import read_wfdb


def read_recording(
    path: Path, *, rate: float | None = None, unit: str | None = None, leads: tuple[str, ...] = ()
) -> Signals:
    """A WFDB record, named by its header, data file or stem; or else a table.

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
    else:
        return read_ecg_table(path, rate=rate, unit=unit, leads=leads)
    return read_wfdb(header, rate=rate, unit=unit, leads=leads)
