"""The measures of clinical ECG files, with no heart and no scenario."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from twin.ecg.clinical import ClinicalBeat, Kind, representative_beat
from twin.ecg.leads import INDEPENDENT, LEADS, distinct_leads
from twin.errors import TwinError, located
from twin.io.recordings import read_recording
from twin.io.signals import MILLIVOLTS, unit_name

if TYPE_CHECKING:
    import xarray as xr

File = str | os.PathLike[str]

UNITS = {
    "heart_rate": "1/min",
    "qrs_duration": "ms",
    "qt_interval": "ms",
    "qrs_axis": "°",
    "qtc": "ms",
    "qrs_area": "µV·s",
    "noise": "mV",
    "beats": "",
    "dropped": "",
}
_NOISY = 0.03  # share of the beat's span; beyond this, faint ends of waves are lost


@dataclass(frozen=True)
class Reading:
    """One file's beat, or else the reason that it has none."""

    file: str
    beat: ClinicalBeat | None
    values: dict[str, float]  # for each of UNITS; NaN where unknown
    stated: dict[str, float]  # by the machine that made the recording
    notes: tuple[str, ...] = ()
    error: str = ""

    def as_json(self) -> dict[str, Any]:
        values = {name: round(value, 4 if name == "noise" else 1) for name, value in self.values.items()}
        return {
            "file": self.file,
            **{name: value if math.isfinite(value) else None for name, value in values.items()},
            "paced": self.beat.paced if self.beat else None,
            "stated": {name: value for name, value in self.stated.items() if math.isfinite(value)},
            "notes": list(self.notes),
            "error": self.error or None,
        }


def measure_ecg(
    files: File | Iterable[File],
    *,
    beat: Kind = "dominant",
    rate: float | None = None,
    unit: str | None = None,
    leads: Sequence[str] = (),
    plot: File | None = None,
    keep_going: bool = False,
) -> "xr.Dataset":
    """Heart rate, QRS, QT, axis and the median beat of each recording, along the dimension `file`.

    `rate` (Hz), `unit` and `leads` supply what a file does not say. A bad file raises TwinError; with `keep_going` it
    gets NaN, and its message in `error`.
    """
    readings = []
    for file in [files] if isinstance(files, str | os.PathLike) else files:
        readings.append(read_beat(file, beat=beat, rate=rate, unit=unit, leads=leads))
        if readings[-1].error and not keep_going:
            raise TwinError(readings[-1].error)
    if not readings:
        raise TwinError("no ECG file was given. Check the path or pattern.")
    if plot is not None:
        plot_readings(readings, Path(plot))
    return _dataset(readings)


def read_beat(file: File, *, beat: Kind, rate: float | None, unit: str | None, leads: Sequence[str]) -> Reading:
    names = tuple(leads.replace(",", " ").split() if isinstance(leads, str) else leads)
    unit = unit_name(unit) if unit else None
    try:
        with located(file):
            if unit and unit not in MILLIVOLTS:
                raise TwinError(f"there is no unit '{unit}'. Use mV or uV.")
            if rate is not None and not 0 < rate < math.inf:
                raise TwinError(f"a rate of {rate:g} is impossible. Give the samples a second.")
            signals = read_recording(Path(file), rate=rate, unit=unit, leads=names)
            found = representative_beat(signals.leads, signals.step, beat=beat)
    except TwinError as error:
        return Reading(os.fspath(file), None, dict.fromkeys(UNITS, math.nan), {}, error=str(error))
    measures, dominant = found.measures, beat == "dominant"
    values = {
        "heart_rate": found.heart_rate,
        "qrs_duration": float(measures.qrs_duration),
        "qt_interval": float(measures.qt_interval),
        "qrs_axis": measures.qrs_axis,
        "qtc": float(measures.qt_interval * np.cbrt(found.heart_rate / 60)) if dominant else math.nan,  # Fridericia
        "qrs_area": measures.qrs_area if signals.calibrated else math.nan,
        "noise": found.noise,
        "beats": found.beats,
        "dropped": found.dropped,
    }
    return Reading(os.fspath(file), found, values, signals.stated if dominant else {}, (*signals.notes, *_notes(found)))


def plot_readings(readings: Sequence[Reading], path: Path) -> list[Path]:
    """Draw the files that have a beat, and return what was written."""
    from twin.report.recordings import draw_recordings

    with located(path):
        return draw_recordings([(Path(reading.file).name, reading.beat) for reading in readings if reading.beat], path)


def _notes(beat: ClinicalBeat) -> list[str]:
    leads, limbs = distinct_leads(beat.ecg), np.isfinite(beat.ecg[:6, 0]).sum()
    no_axis = "it needs two limb leads" if limbs < 2 else "the limb leads break Einthoven's law"
    few, noisy = len(leads) < len(INDEPENDENT), beat.noise > _NOISY * np.ptp(leads, axis=1).mean()
    notes = {
        "The beat is paced; its QRS is measured from the spike.": beat.paced,
        f"Only {len(leads)} of 8 independent leads were usable, so the intervals may read short.": few,
        "The median beat is noisy, so the intervals may read short.": noisy,
        f"There is no axis: {no_axis}.": math.isnan(beat.measures.qrs_axis),
        "There is no QT: the T wave is flat, or does not end inside the beat.": math.isnan(beat.measures.t_end),
        "There is no heart rate: the file holds one beat.": math.isnan(beat.heart_rate),
    }
    return [note for note, applies in notes.items() if applies]


def _dataset(readings: list[Reading]) -> "xr.Dataset":
    import xarray as xr

    beats = [reading.beat for reading in readings]
    times = np.unique(np.concatenate([np.zeros(1, int), *(beat.times for beat in beats if beat)]))
    ecg = np.full((len(beats), len(LEADS), len(times)), np.nan)
    for row, beat in zip(ecg, beats, strict=True):
        if beat:
            row[:, beat.times - times[0]] = beat.ecg
    variables: dict[str, Any] = {
        name: ("file", [reading.values[name] for reading in readings], {"units": unit}) for name, unit in UNITS.items()
    }
    variables |= {
        "ecg": (("file", "lead", "time"), ecg, {"units": "mV"}),
        "paced": ("file", [bool(beat and beat.paced) for beat in beats]),
        "notes": ("file", ["\n".join(reading.notes) for reading in readings]),
        "error": ("file", [reading.error for reading in readings]),
    }
    for name in dict.fromkeys(name for reading in readings for name in reading.stated if name in UNITS):
        stated = [reading.stated.get(name, np.nan) for reading in readings]
        variables[f"stated_{name}"] = ("file", stated, {"units": UNITS[name]})
    files = [reading.file for reading in readings]
    return xr.Dataset(variables, {"file": files, "lead": list(LEADS), "time": ("time", times, {"units": "ms"})})
