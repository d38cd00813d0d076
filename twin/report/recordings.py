"""A picture of a clinical recording: its median beat with the bounds that were measured, and the strip behind it."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure, SubFigure

from twin.ecg.clinical import ClinicalBeat, Strip
from twin.ecg.leads import LEADS
from twin.errors import TwinError
from twin.report.paper import MM_PER_MS, MM_PER_MV, STRIP, Trace, place_leads, stacked

_SUFFIXES = (".png", ".pdf", ".svg")
_PANEL = (11.7, 8.3)  # inches; A4
_PANELS = 6  # in one image
_ROWS = 3  # of a strip
_KEPT, _DROPPED, _QRS, _T_END = "#1b7837", "#b2182b", "#2166ac", "#762a83"


def draw_recordings(beats: list[tuple[str, ClinicalBeat]], path: Path) -> list[Path]:
    """A PDF has a page for each named beat. An image holds a few, and the rest go on in name-2.png and so on."""
    if path.suffix.lower() not in _SUFFIXES:
        raise TwinError(f"a plot's name must end in one of: {', '.join(_SUFFIXES)}.")
    if not beats:
        return []
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix.lower() == ".pdf":
        with PdfPages(path) as pages:
            for beat in beats:
                pages.savefig(_figure([beat]))
        return [path]
    written: list[Path] = []
    for first in range(0, len(beats), _PANELS):
        written.append(path.with_stem(f"{path.stem}-{len(written) + 1}") if written else path)
        _figure(beats[first : first + _PANELS]).savefig(written[-1], dpi=130)
    return written


def _figure(beats: list[tuple[str, ClinicalBeat]]) -> Figure:
    figure = Figure(figsize=(_PANEL[0], _PANEL[1] * len(beats)))
    for panel, (name, beat) in zip(figure.subfigures(len(beats), squeeze=False).flat, beats, strict=True):
        _draw_panel(panel, name, beat)
    return figure


def _draw_panel(panel: SubFigure, name: str, beat: ClinicalBeat) -> None:
    found = beat.measures
    values = {
        "{:.0f} a minute": beat.heart_rate,
        "QRS {:.0f} ms": found.qrs_duration,
        "QT {:.0f} ms": found.qt_interval,
        "axis {:.0f}°": found.qrs_axis,
    }
    shown = [text.format(value) for text, value in values.items() if np.isfinite(value)] + ["paced"] * beat.paced
    panel.suptitle(f"{name}: {', '.join(shown)}", parse_math=False)
    strip = beat.strip if beat.beats + beat.dropped > 1 else None
    share = 0.0 if strip is None else 0.24 if strip.ecg.shape[1] < 1.1 * STRIP else 0.4
    _draw_beat(panel.add_axes((0.02, 0.02 + share, 0.96, 0.89 - share)), beat)
    if strip:
        _draw_strip(panel.add_axes((0.02, 0.02, 0.96, share - 0.04)), strip)


def _draw_beat(axes: Axes, beat: ClinicalBeat) -> None:
    width, height, origins = place_leads([Trace("", beat.times.astype(float), beat.ecg)])
    _rule(axes, width, height)
    source = f"Median of {beat.beats} beats" if beat.beats > 1 else "One beat"
    axes.set_title(f"{source}; QRS in blue, end of T in purple. A large square is 200 ms by 0.5 mV.", fontsize=9)
    for lead, values, (x, y) in zip(LEADS, beat.ecg, origins, strict=True):
        axes.text(x - 5.4, y - 7, lead, fontsize=9, fontweight="bold")
        if np.isfinite(values).any():
            axes.plot(x + MM_PER_MS * beat.times, y - MM_PER_MV * values, "k", linewidth=0.8)
            bounds = x + MM_PER_MS * np.array([0, beat.measures.qrs_duration, beat.measures.qt_interval])
            axes.vlines(bounds, y - 6, y + 6, [_QRS, _QRS, _T_END], linewidth=0.8)


def _draw_strip(axes: Axes, strip: Strip) -> None:
    """One lead, from the row of the first beat that was kept."""
    lead = 1 if np.isfinite(strip.ecg[1, 0]) else int(np.isfinite(strip.ecg[:, 0]).argmax())
    length = strip.ecg.shape[1]
    span = length if length < 1.1 * STRIP else STRIP
    starts = range(strip.kept[0] // span * span, length, span)[:_ROWS]
    rows = [strip.ecg[lead, start : start + span] for start in starts]
    rows = [row - np.median(row) for row in rows]
    baselines, height = stacked(rows)
    _rule(axes, span * MM_PER_MS, height)
    for start, row, y in zip(starts, rows, baselines, strict=True):
        axes.plot(MM_PER_MS * np.arange(len(row)), y - MM_PER_MV * row, "k", linewidth=0.6)
        for beats, marker, colour in ((strip.kept, "o", _KEPT), (strip.dropped, "x", _DROPPED)):
            x = MM_PER_MS * (beats[(beats >= start) & (beats < start + span)] - start)
            axes.plot(x, np.full(len(x), y + 8), marker, color=colour, markersize=5)
    seconds = f"{starts[0] / 1000:.0f} to {min(starts[-1] + span, length) / 1000:.0f} s"
    marks = f"beats kept (●): {len(strip.kept)}, dropped (x): {len(strip.dropped)}"
    axes.set_title(f"Lead {LEADS[lead]} after cleaning, {seconds}; {marks}", fontsize=9)


def _rule(axes: Axes, width: float, height: float) -> None:
    for step, colour in ((1, "#fbe6e4"), (5, "#efb3ae")):
        axes.vlines(np.arange(0, width + 0.1, step), 0, height, colour, linewidth=0.4, zorder=0)
        axes.hlines(np.arange(0, height + 0.1, step), 0, width, colour, linewidth=0.4, zorder=0)
    axes.set(xlim=(0, width), ylim=(height, 0), aspect="equal")
    axes.set_axis_off()
