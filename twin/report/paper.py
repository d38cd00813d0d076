"""A 12-lead beat laid out on standard ECG paper. Lengths are mm of paper, with y downward."""

from dataclasses import dataclass

import numpy as np

from twin.ecg.leads import LEADS
from twin_solvers.arrays import Floats

MM_PER_MS, MM_PER_MV = 0.025, 10.0
_MARGIN = 10  # for the calibration pulse
_BEFORE = 240  # ms shown before time 0
_ROWS = 3
STRIP = 10_000  # ms


@dataclass(frozen=True)
class Trace:
    kind: str  # its CSS class
    times: Floats  # ms
    ecg: Floats  # (12, time) mV


@dataclass(frozen=True)
class Sheet:
    width: float
    height: float
    baselines: list[float]
    labels: list[tuple[str, float, float]]  # lead, x, y
    lines: list[tuple[str, str]]  # CSS class, SVG points


def lay_out(traces: list[Trace]) -> Sheet:
    width, height, origins = place_leads(traces)
    labels, lines = [], []
    for index, (lead, (x, y)) in enumerate(zip(LEADS, origins, strict=True)):
        labels.append((lead, x - _BEFORE * MM_PER_MS + 0.6, y - 7))
        for trace in traces:
            shown = np.isfinite(trace.ecg[index]) & (trace.times >= -_BEFORE)
            lines.append((trace.kind, _points(x, y, trace.times[shown], trace.ecg[index, shown])))
    return Sheet(width, height, [y for _, y in origins[:_ROWS]], labels, lines)


def place_leads(traces: list[Trace]) -> tuple[float, float, list[tuple[float, float]]]:
    """The width and height of three rows of four leads, and where each lead has 0 ms and 0 mV.

    Rows grow to fit, in whole large squares, so that nothing is clipped or rescaled.
    """
    last = max(trace.times[np.isfinite(trace.ecg).any(axis=0)].max() for trace in traces)
    column = _whole_squares((_BEFORE + last + 40) * MM_PER_MS, 20)
    baselines, height = stacked([np.hstack([trace.ecg[row::_ROWS] for trace in traces]) for row in range(_ROWS)])
    left = _MARGIN + _BEFORE * MM_PER_MS
    origins = [(left + column * (index // _ROWS), baselines[index % _ROWS]) for index in range(len(LEADS))]
    return _MARGIN + 4 * column, height, origins


def rhythm_strip(times: Floats, ecg: Floats) -> Sheet:
    """Leads II and V1 of a train, in rows of ten seconds at most."""
    trace, rows = from_rest("simulated", times, ecg), []
    for start in np.arange(-_BEFORE, times[np.isfinite(ecg[0])].max(), STRIP):
        shown = (trace.times >= start) & (trace.times <= start + STRIP) & np.isfinite(trace.ecg[0])
        rows += [(lead, trace.times[shown] - start, trace.ecg[LEADS.index(lead), shown]) for lead in ("II", "V1")]
    baselines, height = stacked([values for *_, values in rows])
    labels = [(lead, _MARGIN + 0.6, y - 7) for (lead, *_), y in zip(rows, baselines, strict=True)]
    lines = [(trace.kind, _points(_MARGIN, y, x, values)) for (_, x, values), y in zip(rows, baselines, strict=True)]
    return Sheet(_MARGIN + STRIP * MM_PER_MS, height, baselines, labels, lines)


def stacked(rows: list[Floats]) -> tuple[list[float], float]:
    """The baseline of each row of voltages, and the height of all."""
    baselines, top = [], 0.0
    for voltages in rows:
        heights = np.nan_to_num(voltages) * MM_PER_MV
        baselines.append(top + _whole_squares(heights.max() + 1, 15))
        top = baselines[-1] + _whole_squares(1 - heights.min(), 10)
    return baselines, top


def _points(left: float, baseline: float, times: Floats, voltages: Floats) -> str:
    x, y = left + times * MM_PER_MS, baseline - voltages * MM_PER_MV
    return " ".join(map("{:.2f},{:.2f}".format, x.tolist(), y.tolist()))


def from_rest(kind: str, times: Floats, ecg: Floats) -> Trace:
    """A simulated beat, drawn with the rest that comes before its first stimulus."""
    return Trace(kind, np.append([-_BEFORE, times[0] - 1], times), np.pad(ecg, ((0, 0), (2, 0))))


def _whole_squares(length: float, least: float) -> float:
    return float(max(5 * np.ceil(length / 5), least))
