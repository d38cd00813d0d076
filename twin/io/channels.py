"""From a file's channels, each with its own label, unit, rate and start, to leads in mV on one clock."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from twin.ecg.leads import LEADS
from twin.errors import TwinError
from twin.io.signals import LONGEST, MILLIVOLTS, MINUS_AVR, Signals, check_size, lead_name, unit_name
from twin_solvers.arrays import Floats

SKIP = "skip"  # in `leads`, a channel that is no lead
_RATES = (100, 32000)  # Hz


@dataclass(frozen=True)
class Channel:
    label: str
    values: Floats  # (sample,) in `unit`
    rate: float  # Hz
    unit: str  # empty where the file gives none
    start: float = 0.0  # ms


@dataclass(frozen=True)
class Given:
    """What the user says of a file. It supplies what the file leaves out, and may not contradict the rest."""

    rate: float | None = None
    unit: str | None = None
    leads: tuple[str, ...] = ()


def to_signals(path: Path, given: Given, strip: Sequence[Channel], beat: Sequence[Channel] = ()) -> Signals:
    """The rhythm strip, or else the stored median beat: where there is no strip, or it has fewer leads at a time."""
    channels, waveform, notes = strip, "rhythm", []
    if beat and (not strip or _leads_at_once(strip) < _leads_at_once(beat)):
        channels, waveform = beat, "median"
        notes.append("The machine's median beat was read, since the file has no strip of all its leads at once.")
    found: dict[str, Channel] = {}
    for name, channel in zip(lead_names([channel.label for channel in channels], given.leads), channels, strict=True):
        if not name:
            continue
        scale = millivolts(name, channel.unit, given.unit)
        name, scale = ("aVR", -scale) if name == MINUS_AVR else (name, scale)
        channel = replace(channel, values=scale * channel.values)
        if name in found and len(found[name].values) == len(channel.values):
            if not np.allclose(found[name].values, channel.values, atol=0.01, equal_nan=True):
                raise TwinError(f"{name} appears twice. Keep one.")
        elif name not in found or len(found[name].values) < len(channel.values):  # a page repeats its rhythm lead
            found[name] = channel
    rate = _rate(list(found.values()), given.rate)
    if any(len(channel.values) > LONGEST * channel.rate + 1 for channel in found.values()):
        notes.append(f"Only the first {LONGEST // 60} minutes were read.")
    leads = _on_one_clock(found, rate)
    check_size(leads)
    return Signals(leads, 1000 / rate, (path,), tuple(notes), waveform=waveform)


def lead_names(labels: Sequence[str], given: tuple[str, ...]) -> list[str]:
    """The lead in each channel; empty for other signals."""
    names = [lead_name(label) for label in labels]
    if given and any(names):
        raise TwinError("it names its leads. Remove `leads`.")
    if given:
        if len(given) != len(labels) or not all(lead_name(label) or label == SKIP for label in given):
            raise TwinError(
                f"it has {len(labels)} signals. Give `leads` one name for each, from: {', '.join(LEADS)}, {SKIP}."
            )
        names = [lead_name(label) for label in given]
    if not any(names):
        raise TwinError("none of its signals is named as a standard lead. Give their order as `leads`.")
    return names


def millivolts(lead: str, stated: str, given: str | None) -> float:
    """mV in the unit of a lead."""
    stated, given = unit_name(stated), unit_name(given or "")
    if stated in MILLIVOLTS and given and stated != given:
        raise TwinError(f"its header gives {lead} in {stated} but `unit` says {given}. Correct one.")
    if stated and stated not in MILLIVOLTS:
        raise TwinError(f"its header gives {lead} in '{stated[:4]}'. Correct it to mV, uV or V.")
    if (stated or given) not in MILLIVOLTS:
        raise TwinError(f"it gives no unit for {lead}. Set `unit` to mV or uV.")
    return MILLIVOLTS[stated or given]


def pass_band(*corners: float | None) -> tuple[float | None, float | None]:
    """High-pass and low-pass in Hz. They are told apart by size, since makers differ on which is called 'low'."""
    known = [float(corner) for corner in corners if corner and 0 < corner < _RATES[1]]
    return max((hz for hz in known if hz < 10), default=None), min((hz for hz in known if hz >= 10), default=None)


def machine_measures(**measures: float | None) -> dict[str, float]:
    """Those that were made. Machines mark the others with 0 or with a value such as 29999."""
    kept = {name: float(value) for name, value in measures.items() if value is not None}
    axis = kept.pop("qrs_axis", np.nan)
    kept = {name: value for name, value in kept.items() if 0 < value < 999}
    return kept | ({"qrs_axis": axis - 360 * round(axis / 360)} if abs(axis) <= 360 else {})


def _leads_at_once(channels: Sequence[Channel]) -> int:
    """The most independent leads that start together."""
    groups = [{lead_name(c.label) for c in channels if abs(c.start - first.start) < 50} for first in channels]
    return max(min(len(names & {*LEADS[:6], MINUS_AVR}), 2) + len(names & {*LEADS[6:]}) for names in groups)


def _rate(channels: list[Channel], given: float | None) -> float:
    for channel in channels:
        if not _RATES[0] <= channel.rate * (1 + 1e-6) <= 1.001 * _RATES[1]:
            raise TwinError(f"it has {channel.rate:.4g} samples a second. Use a recording with 100 to 32000.")
        if len(channel.values) < 30:
            raise TwinError("it has too few samples for a heartbeat. Export at least one whole beat.")
    rate = max(channel.rate for channel in channels)
    if given and abs(given / rate - 1) > 0.01:
        raise TwinError(f"its header gives {rate:g} samples a second but `rate` says {given:g}. Correct one.")
    return float(rate)


def _on_one_clock(channels: dict[str, Channel], rate: float) -> dict[str, Floats]:
    first = min(channel.start for channel in channels.values())
    placed = {}
    for name, channel in channels.items():
        values = channel.values[: int(LONGEST * channel.rate)]
        offset = round(min((channel.start - first) / 1000, LONGEST) * rate)
        values = values if channel.rate == rate else _resampled(values, rate / channel.rate)
        placed[name] = np.concatenate([np.full(offset, np.nan), values])[: int(LONGEST * rate)]
    length = max(map(len, placed.values()))
    return {name: np.pad(values, (0, length - len(values)), constant_values=np.nan) for name, values in placed.items()}


def _resampled(values: Floats, factor: float) -> Floats:
    from scipy.interpolate import CubicSpline

    old, new = np.arange(len(values)), np.arange(round(len(values) * factor)) / factor
    return CubicSpline(old, np.nan_to_num(values))(new) + np.interp(new, old, 0 * values)  # gaps stay NaN
