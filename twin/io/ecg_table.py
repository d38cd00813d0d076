"""Clinical ECGs saved as tables."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from twin.ecg.leads import LEADS
from twin.errors import TwinError
from twin.io.channels import SKIP, Channel, Given, to_signals
from twin.io.signals import MILLIVOLTS, Signals, lead_name
from twin.io.tables import Row, is_number, numbers, read_sheets, split_unit
from twin_solvers.arrays import Floats

_MILLISECONDS = {"ms": 1.0, "msec": 1.0, "s": 1000.0, "sec": 1000.0, "seconds": 1000.0, "milliseconds": 1.0}
_UNITS = "|".join([*MILLIVOLTS, "(?:milli|micro)?volts?", *_MILLISECONDS])
_TIME = "time"


def read_ecg_table(
    path: Path, *, rate: float | None = None, unit: str | None = None, leads: tuple[str, ...] = ()
) -> Signals:
    """Leads are matched by name. `rate` (Hz), `unit` and `leads` supply what the table does not say."""
    sheets = {number: rows for number, rows in enumerate(read_sheets(path), 1) if rows}
    found, refusals = {}, {}
    for number, rows in sheets.items():
        try:
            found[number] = _read_sheet(path, rows, Given(rate, unit, tuple(leads)))
        except TwinError as error:
            refusals[number] = error
    if len(sheets) == 1 and found:
        return found.popitem()[1]
    sizes = {number: sum(is_number(cell) for row in rows for cell in row.cells) for number, rows in sheets.items()}
    largest = max(sizes, key=lambda number: sizes[number])
    is_ecg = any(_is_lead(cell) for row in sheets[largest][:30] for cell in row.cells[:30])
    if not found or (largest in refusals and is_ecg):
        raise TwinError(f"sheet {largest}: " * (len(sheets) > 1) + str(refusals[largest]))
    # A strip beside its median beat is usual. Sheets of a like size are different ECGs, or parts of one.
    best, *others = sorted(found, key=lambda number: -sizes[number])
    if others and sizes[others[0]] > sizes[best] / 2:
        raise TwinError(f"sheets {best} and {others[0]} both hold an ECG. Save the one that you want on its own.")
    note = f"Sheet {best} was read, as it holds the longest ECG."
    return replace(found[best], notes=(*found[best].notes, *[note] * bool(others)))


def _read_sheet(path: Path, rows: list[Row], given: Given) -> Signals:
    headings, columns = _columns(rows, given.leads)
    named = [(*_identify(heading), values) for heading, values in zip(headings, columns, strict=True)]
    times = [(values, unit) for name, unit, values in named if name == _TIME]
    if len(times) > 1:
        raise TwinError("time appears twice. Keep one.")
    rate = 1000 / _step(times[0] if times else None, given.rate)
    channels = [Channel(name, values, rate, unit or "") for name, unit, values in named if name != _TIME]
    return to_signals(path, Given(unit=given.unit), channels)


def _identify(heading: str) -> tuple[str, str | None]:
    """The lead's name, `time` or nothing; and the unit."""
    name, unit = split_unit(heading, _UNITS)
    return _TIME if re.fullmatch(r"(ecg|elapsed)?[\s_'-]*t(ime(stamp)?)?[\s_'-]*", name) else lead_name(name), unit


def _is_lead(heading: str) -> bool:
    return _identify(heading)[0] not in ("", _TIME)


def _is_header(row: Row) -> bool:
    """It names two leads, or one beside the time."""
    names = [_identify(cell)[0] for cell in row.cells[:200] if cell and not is_number(cell)]
    return len(list(filter(None, names))) >= 2 and any(name not in ("", _TIME) for name in names)


def _columns(rows: list[Row], given_leads: tuple[str, ...]) -> tuple[list[str], Floats]:
    """The headings that we know, and their (heading, sample) values."""
    rows = _from_first_column(rows)
    header = next((row for row in rows if _is_header(row)), None)
    named_rows = [row for row in rows if not is_number(row[0]) and _identify(row[0])[0]]
    named_rows = [row for row in named_rows if sum(map(is_number, row.cells)) > 1]
    if given_leads and (header or named_rows):
        raise TwinError("the table names its leads. Remove `leads`.")
    if header:
        known = [column for column, cell in enumerate(header.cells) if _identify(cell)[0]]
        body = [row for row in rows if row.line > header.line]
        headings = [header[column] for column in known]
        units = [body[0][column].strip("'\"") for column in known] if body else []
        if (
            units
            and all(re.fullmatch(rf"[(\[]?({_UNITS}|[µμ]v|-|)[)\]]?", unit.lower()) for unit in units)
            and any(units)
        ):
            headings = [
                name if _identify(name)[1] else f"{name} {unit}" for name, unit in zip(headings, units, strict=True)
            ]
            body = body[1:]
        if any(any(map(is_number, row.cells[len(header.cells) :])) for row in body):
            raise TwinError("its rows have more cells than its header. Quote any decimal commas.")
        return headings, _samples([row for row in body if row.cells != header.cells], known).T
    if any(_is_lead(row[0]) for row in named_rows):
        return [row[0] for row in named_rows], _samples(named_rows, list(range(1, _width(named_rows))))
    if not any(is_number(cell) for row in rows for cell in row.cells):
        raise TwinError("its format is unknown: it is neither an ECG file nor a table of numbers. Export it as CSV.")
    if not given_leads:
        raise TwinError("it does not name its leads. Give their order as `leads`, such as I, II, V1, V2.")
    if unknown := [name for name in given_leads if not _identify(name)[0] and name != SKIP]:
        raise TwinError(f"`leads` has '{unknown[0]}'. Choose from: time, {', '.join(LEADS)}, {SKIP}.")
    body = rows[next((i for i, row in enumerate(rows) if is_number(row[0])), len(rows)) :]
    table = _samples(body, list(range(_width(body))))
    if len(given_leads) not in table.shape or not any(map(_is_lead, given_leads)):
        raise TwinError(
            f"it has {table.shape[0]} rows of {table.shape[1]} numbers. Give `leads` one name for each lead."
        )
    return list(given_leads), table.T if table.shape[1] == len(given_leads) else table


def _from_first_column(rows: list[Row]) -> list[Row]:
    """Without the empty columns that people leave to the left of a table."""
    filled = [row for row in rows if sum(map(bool, row.cells)) > 2]
    margin = min((next(column for column, cell in enumerate(row.cells) if cell) for row in filled), default=0)
    return [Row(row.line, row.cells[margin:]) for row in rows if any(row.cells[margin:])] if margin else rows


def _width(rows: list[Row]) -> int:
    return max((column + 1 for row in rows for column, cell in enumerate(row.cells) if cell), default=0)


def _samples(rows: list[Row], columns: list[int]) -> Floats:
    if max(len(rows), len(columns)) < 30 or not rows:
        raise TwinError("it has too few samples for a heartbeat. Export at least one whole beat.")
    return numbers(rows, columns, gaps=True)


def _step(time: tuple[Floats, str | None] | None, rate: float | None) -> float:
    if time is not None:
        values, unit = time
        step = (values[-1] - values[0]) / max(len(values) - 1, 1)
        if not (step > 0 and np.abs(np.diff(values) - step).max() <= 0.6 * step):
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
    if not rate or rate < 0:
        raise TwinError("it has no time column with a unit, such as 'time (ms)'. Set `rate` in samples a second.")
    return 1000 / rate
