"""What every reader of clinical ECGs returns, and the names and units that they all know."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from twin.ecg.leads import LEADS
from twin.errors import TwinError
from twin_solvers.arrays import Floats

MILLIVOLTS = {"mv": 1.0, "uv": 0.001, "v": 1000.0, "nv": 1e-6}
LONGEST = 300  # s read; minutes of beats are enough for a median, and a Holter record would fill the memory
MINUS_AVR = "-aVR"
_PLAUSIBLE_MV = (0.05, 20.0)  # peak to peak in the median lead
_PREFIXES = {"milli": "m", "micro": "u", "nano": "n", "µ": "u", "μ": "u", "\ufffd": "u"}
_CODES = {1: "I", 2: "II", 61: "III", 62: "aVR", 63: "aVL", 64: "aVF", 65: MINUS_AVR} | dict(enumerate(LEADS[6:], 3))
_NAMES = (
    {lead.lower(): lead for lead in LEADS}
    | {prefix + lead.lower(): lead for prefix in ("d", "ml") for lead in LEADS[:3]}
    | {f"d{number}": lead for number, lead in enumerate(LEADS[:3], 1)}
    | {f"c{number}": lead for number, lead in enumerate(LEADS[6:], 1)}
    | dict.fromkeys(("avrneg", "negavr", "minusavr", "invertedavr"), MINUS_AVR)
)
_AROUND_NAME = re.compile(r"^((mdc|ecg|ekg|lead)[\s_:.-]*)+|\((einthoven|goldberger|wilson)\)|[\s_'\"-]|(lead|ecg)$")


@dataclass(frozen=True)
class Signals:
    leads: dict[str, Floats]  # (sample,) mV; NaN where a sample is missing
    step: float  # ms between samples
    files: tuple[Path, ...]  # all that were read
    notes: tuple[str, ...] = ()  # what was repaired, for the user to see
    band: tuple[float | None, float | None] = (None, None)  # Hz; the high-pass and low-pass that the file states
    stated: dict[str, float] = field(default_factory=dict)  # the machine's own measures, named as `twin ecg` does
    format: str = ""
    waveform: str = "rhythm"  # or "median", for the beat that the machine stored
    calibrated: bool = True  # otherwise the leads share one scale, but it is not known to be mV


def lead_name(label: str) -> str:
    """The standard name for a label or code such as 'Lead avf', 'MLII' or '2:61'; empty if it is no standard lead."""
    text = label.strip().lower()
    if code := re.fullmatch(r"(?:5\.6\.3-9-|2:)(\d{1,3})", text):  # SCP-ECG and MDC number the leads alike
        return _CODES.get(int(code[1]), "")
    if re.search(r"(^|[\s_(])[-−–]\)?\s*avr$", text):
        return MINUS_AVR
    return "" if text.startswith("-") else _NAMES.get(_AROUND_NAME.sub("", text), "")


def unit_name(label: str) -> str:
    """'uv' for 'µV' or 'MICROVOLTS', and so on."""
    text = re.sub(r"volts?$", "v", label.strip().lower())
    return _PREFIXES.get(text[:-1], text[:-1]) + text[-1:]


def check_size(leads: dict[str, Floats]) -> None:
    spans = [np.ptp(values[np.isfinite(values)]) for values in leads.values() if np.isfinite(values).any()]
    if not any(spans):
        raise TwinError("every lead is flat or marked as missing. Use another recording.")
    size = np.median([span for span in spans if span > 0.02 * np.median(spans)])
    if not _PLAUSIBLE_MV[0] <= size <= _PLAUSIBLE_MV[1]:
        raise TwinError(f"its leads span about {size:.3g} mV, which is no ECG. Check the unit.")


def check_bytes(path: Path, limit: int) -> None:
    if path.stat().st_size > limit:
        raise TwinError(f"it is over {limit / 10**6:g} MB. Export a shorter strip.")


def damaged(kind: str) -> str:
    return f"it is a truncated or damaged {kind} file. Copy or export it again."


@contextmanager
def refusing(message: str) -> Iterator[None]:
    """Libraries raise and warn in many ways over a damaged file, and their words can quote the patient's details."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (TwinError, PermissionError):
        raise
    except Exception:
        raise TwinError(message) from None
