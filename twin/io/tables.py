"""Delimited text as people and spreadsheets save it."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twin.errors import TwinError
from twin_solvers.arrays import Floats

MAX_BYTES = 50 * 10**6
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_DELIMITERS = ";\t|, "  # on a tie the earlier wins, so that decimal commas are not split


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def read_rows(path: Path) -> list[Row]:
    """The rows that are neither empty nor comments, with their cells stripped."""
    if path.stat().st_size > MAX_BYTES:
        raise TwinError(f"it is over {MAX_BYTES // 10**6} MB. Cut it down.")
    text = path.read_text("utf-8-sig", "replace")
    if "\0" in text:
        raise TwinError("it is not UTF-8 text. Save it as CSV UTF-8.")
    if text.lstrip().startswith("<"):
        raise TwinError("it is XML, which is not supported. Export it as CSV.")
    lines = text.splitlines()
    try:
        delimiter = max(_DELIMITERS, key=lambda candidate: _numeric_share(_split(lines[:60] + lines[-20:], candidate)))
        rows = _split(lines, delimiter)
    except csv.Error as error:
        raise TwinError(f"it is not a table ({error}). Save it as CSV.") from error
    if not rows:
        raise TwinError("it is empty. Save the table again.")
    return rows


def _split(lines: list[str], delimiter: str) -> list[Row]:
    if delimiter == " ":  # keep "I (mV)" in one piece
        split = [re.findall(r"\S+(?: [(\[]\S+)?", line) for line in lines]
    else:
        split = [next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines]
    rows = (Row(number, [cell.strip() for cell in cells]) for number, cells in enumerate(split, 1))
    return [row for row in rows if any(row.cells) and not row.cells[0].startswith("#")]


def _numeric_share(rows: list[Row]) -> float:
    """How much of the text the split turns into numbers. Only rows that were split count."""
    cells = [cell for row in rows if len(row.cells) > 1 for cell in row.cells]
    return sum(len(cell) + 1 for cell in cells if is_number(cell))


def numbers(rows: list[Row], columns: list[int]) -> Floats:
    """(row, column) values, with a decimal point or a decimal comma but not both."""
    cells = [[row[column] for column in columns] for row in rows]
    marks = set()
    for row, values in zip(rows, cells, strict=True):
        for column, cell in zip(columns, values, strict=True):
            if not is_number(cell):
                raise TwinError(
                    f"line {row.line}, column {column + 1}: expected a number, not {cell[:20]!r}. Correct it."
                )
        marks |= set("".join(values)) & {".", ","}
        if len(marks) > 1:
            raise TwinError(f"line {row.line}: numbers use both '.' and ','. Remove the thousands separators.")
    table = np.array([[float(cell.replace(",", ".").replace("−", "-")) for cell in values] for values in cells])
    if not np.isfinite(table).all():
        raise TwinError("a number is too large to be real. Correct it.")
    return table


def split_unit(heading: str, units: str) -> tuple[str, str | None]:
    """`x_cm`, `x (cm)` or `X [CM]` gives ("x", "cm"). `units` is a regular expression."""
    text = heading.lower().replace("µ", "u").replace("μ", "u").strip()
    match = re.fullmatch(rf"(.+?)(?:[\s_/(\[]+(?:in )?({units})[)\]]?)?", text, re.DOTALL)
    return (match[1], match[2]) if match else ("", None)
