"""What every reader of clinical ECGs returns, and the names and units that they all know."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twin.ecg.leads import LEADS
from twin.errors import TwinError
from twin_solvers.arrays import Floats

MILLIVOLTS = {"mv": 1.0, "uv": 0.001, "v": 1000.0}
_PLAUSIBLE_MV = (0.1, 20.0)  # peak to peak
_NAMES = (
    {lead.lower(): lead for lead in LEADS}
    | {prefix + lead.lower(): lead for prefix in ("d", "ml") for lead in LEADS[:3]}
    | {f"d{number}": lead for number, lead in enumerate(LEADS[:3], 1)}
    | {f"c{number}": lead for number, lead in enumerate(LEADS[6:], 1)}
)


@dataclass(frozen=True)
class Signals:
    leads: dict[str, Floats]  # (sample,) mV; NaN where a sample is missing
    step: float  # ms between samples
    files: tuple[Path, ...]  # all that were read
    notes: tuple[str, ...] = ()  # what was repaired, for the user to see


def lead_name(label: str) -> str:
    """The standard name for a label such as 'Lead avf' or 'MLII'; empty if it is none of the twelve leads."""
    return _NAMES.get(re.sub(r"^(lead|ecg)|[\s_'-]", "", label.strip().lower()), "")


def check_size(leads: dict[str, Floats]) -> None:
    size = max(np.nanmax(values) - np.nanmin(values) for values in leads.values())
    if not _PLAUSIBLE_MV[0] <= size <= _PLAUSIBLE_MV[1]:
        raise TwinError(f"its largest lead spans {size:.3g} mV, which is no ECG. Check the unit.")
