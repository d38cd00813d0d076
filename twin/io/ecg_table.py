"""Clinical ECGs saved as tables."""

import re
from pathlib import Path

import numpy as np

from twin.ecg.leads import LEADS
from twin.errors import TwinError
from twin.io.signals import MILLIVOLTS, Signals, check_size, lead_name
from twin.io.tables import Row, is_number, numbers, read_rows, split_unit
from twin_solvers.arrays import Floats

_MILLISECONDS = {"ms": 1.0, "msec": 1.0, "s": 1000.0, "sec": 1000.0, "seconds": 1000.0}
_UNITS = "|".join([*MILLIVOLTS, *_MILLISECONDS])
_TIME = "time"


def read_ecg_table(
    path: Path, *, rate: float | None = None, unit: str | None = None, leads: tuple[str, ...] = ()
) -> Signals:
    """Leads are matched by name. `rate` (Hz), `unit` and `leads` supply what the table does not say."""
    headings, columns = _columns(read_rows(path), leads)
    found: dict[str, tuple[Floats, str | None]] = {}
    for heading, values in zip(headings, columns, strict=True):
        name, stated_unit = _identify(heading)
        if name in found:
            raise TwinError(f"{name} appears twice. Keep one.")
        found[name] = values, stated_unit
    step = _step(found.pop(_TIME, None), rate)
    signals = {}
    for name, (values, stated_unit) in found.items():
        if unit and stated_unit and unit != stated_unit:
            raise TwinError(f"its header gives {name} in {stated_unit} but `unit` says {unit}. Correct one.")
        if (stated_unit or unit) not in MILLIVOLTS:
            raise TwinError(f"it gives no unit for {name}. Set `unit` to mV or uV.")
        signals[name] = values * MILLIVOLTS[stated_unit or unit or ""]
    check_size(signals)
    return Signals(signals, step, (path,))


def _identify(heading: str) -> tuple[str, str | None]:
    """The lead's name, `time` or nothing; and the unit."""
    name, unit = split_unit(heading, _UNITS)
    return _TIME if re.fullmatch(r"(ecg)?[\s_'-]*t(ime)?[\s_'-]*", name) else lead_name(name), unit


def _is_lead(heading: str) -> bool:
    return _identify(heading)[0] not in ("", _TIME)


def _columns(rows: list[Row], given_leads: tuple[str, ...]) -> tuple[list[str], Floats]:
    """The headings that we know, and their (heading, sample) values."""
    header = next((row for row in rows if sum(map(_is_lead, row.cells)) >= 2), None)
    named_rows = [row for row in rows if _identify(row[0])[0] and is_number(row[1])]
    if given_leads and (header or named_rows):
        raise TwinError("the table names its leads. Remove `leads`.")
    if header:
        known = [column for column, cell in enumerate(header.cells) if _identify(cell)[0]]
        body = [row for row in rows if row.line > header.line]
        headings = [header[column] for column in known]
        if body and all(re.fullmatch(rf"[(\[]?({_UNITS}|[µμ]v)[)\]]?", body[0][c].lower()) for c in known):
            headings = [f"{header[column]} {body[0][column]}" for column in known]  # a row of units
            body = body[1:]
        if any(any(map(is_number, row.cells[len(header.cells) :])) for row in body):
            raise TwinError("its rows have more cells than its header. Quote any decimal commas.")
        return headings, _samples([row for row in body if row.cells != header.cells], known).T
    if any(_is_lead(row[0]) for row in named_rows):
        return [row[0] for row in named_rows], _samples(named_rows, list(range(1, _width(named_rows))))
    if not given_leads:
        raise TwinError("it does not name its leads. List them in order under `leads`, such as [I, II, V1, V2].")
    if unknown := [name for name in given_leads if not _identify(name)[0]]:
        raise TwinError(f"`leads` has '{unknown[0]}'. Choose from: time, {', '.join(LEADS)}.")
    body = rows[next((i for i, row in enumerate(rows) if is_number(row[0])), len(rows)) :]
    table = _samples(body, list(range(_width(body))))
    if len(given_leads) not in table.shape or not any(map(_is_lead, given_leads)):
        raise TwinError(
            f"it has {table.shape[0]} rows of {table.shape[1]} numbers. Give `leads` one name for each lead."
        )
    return list(given_leads), table.T if table.shape[1] == len(given_leads) else table


def _width(rows: list[Row]) -> int:
    return max((column + 1 for row in rows for column, cell in enumerate(row.cells) if cell), default=0)


def _samples(rows: list[Row], columns: list[int]) -> Floats:
    if max(len(rows), len(columns)) < 30:
        raise TwinError("it has too few samples for a heartbeat. Export at least one whole beat.")
    return numbers(rows, columns)


def _step(time: tuple[Floats, str | None] | None, rate: float | None) -> float:
    if time is not None:
        values, unit = time
        step = (values[-1] - values[0]) / max(len(values) - 1, 1)
        if step <= 0 or np.abs(np.diff(values) - step).max() > 0.6 * step:
            raise TwinError("its times do not rise in even steps. Restore the missing rows, or resample it.")
        unit = unit or ("s" if step < 0.02 else None)  # a step of 1 could be ms or a count
        if unit in _MILLISECONDS:
            step *= _MILLISECONDS[unit]
            if not 1 / 32 <= step <= 10:
                raise TwinError(f"its times give {1000 / step:.3g} samples a second. Check their unit.")
            if rate and abs(step * rate / 1000 - 1) > 0.01:
                raise TwinError(
                    f"its times give {1000 / step:.0f} samples a second but `rate` says {rate:g}. Correct one."
                )
            return float(step)
    if not rate:
        raise TwinError("it has no time column with a unit, such as 'time (ms)'. Set `rate` in samples a second.")
    return 1000 / rate
