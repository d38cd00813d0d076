"""Delimited text and workbooks, as people and spreadsheets save it."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from twin.errors import TwinError
from twin.io.xlsx import ZIP, read_workbook
from twin_solvers.arrays import Floats

MAX_BYTES = 50 * 10**6
_NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_MISSING = frozenset(("", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "null"))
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
    """The rows that are neither empty nor comments, with their cells stripped; of a workbook, those of every sheet."""
    return [row for sheet in read_sheets(path) for row in sheet]


def read_sheets(path: Path) -> list[list[Row]]:
    """The rows of each sheet of a workbook. Text is one sheet."""
    if path.stat().st_size > MAX_BYTES:
        raise TwinError(f"it is over {MAX_BYTES // 10**6} MB. Cut it down.")
    content = path.read_bytes()
    if content.startswith(ZIP):
        sheets = [_rows(cells) for cells in read_workbook(path)]
    else:
        sheets = [_text_rows(content.decode("utf-8-sig", "replace"))]
    if not any(sheets):
        raise TwinError("it is empty. Save the table again.")
    return sheets


def _text_rows(text: str) -> list[Row]:
    if "\0" in text:
        raise TwinError("it is not UTF-8 text. Save it as CSV UTF-8.")
    if text.lstrip().startswith("<"):
        raise TwinError("it is XML, which is not supported. Export it as CSV.")
    lines = text.splitlines()
    sample = [line[:2000] for line in lines[:60] + lines[-20:]]
    try:
        return _split(lines, max(_DELIMITERS, key=lambda candidate: _numeric_share(_split(sample, candidate))))
    except csv.Error as error:
        raise TwinError(f"it is not a table ({error}). Save it as CSV.") from error


def _split(lines: list[str], delimiter: str) -> list[Row]:
    if delimiter == " ":  # keep "I (mV)" and "Lead I" in one piece
        return _rows([re.findall(r"(?i:lead )?\S+(?: [(\[]\S+)?", line) for line in lines])
    return _rows([next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for line in lines])


def _rows(table: list[list[str]]) -> list[Row]:
    rows = (Row(number, [cell.strip() for cell in cells]) for number, cells in enumerate(table, 1))
    return [row for row in rows if any(row.cells) and (row[0] == "#N/A" or not row[0].startswith("#"))]


def _numeric_share(rows: list[Row]) -> float:
    """How much of the text the split turns into numbers. Only rows that were split count."""
    cells = [cell for row in rows if len(row.cells) > 1 for cell in row.cells]
    return sum(len(cell) + 1 for cell in cells if is_number(cell))


def numbers(rows: list[Row], columns: list[int], *, gaps: bool = False) -> Floats:
    """(row, column) values, with a decimal point or a decimal comma but not both. With `gaps`, blanks are NaN."""
    cells = [[row[column] for column in columns] for row in rows]
    distinct = set().union(*cells)  # a recording repeats few values many times
    values = {cell: float(cell.replace(",", ".").replace("−", "-")) for cell in distinct if is_number(cell)}
    if not np.isfinite(list(values.values())).all():
        raise TwinError("a number is too large to be real. Correct it.")
    marks = set("".join(values)) & {".", ","}
    values |= dict.fromkeys(_MISSING if gaps else (), np.nan)
    for row, found in zip(rows, cells, strict=True):
        if len(row.cells) <= max(columns, default=-1) or not values.keys() >= set(found):
            column = next(c for c in columns if c >= len(row.cells) or row[c] not in values)
            cause = "the row is cut short" if column >= len(row.cells) else "expected a number"
            raise TwinError(f"line {row.line}, column {column + 1}: {cause}. Correct it.")  # text may be a name
    if len(marks) > 1:
        line = max(next(row.line for row, found in zip(rows, cells, strict=True) if m in "".join(found)) for m in marks)
        raise TwinError(f"line {line}: numbers use both '.' and ','. Remove the thousands separators.")
    return np.array([[values[cell] for cell in found] for found in cells])


def split_unit(heading: str, units: str) -> tuple[str, str | None]:
    """`x_cm`, `x (cm)` or `X [CM]` gives ("x", "cm"). `units` is a regular expression."""
    text = unicodedata.normalize("NFKC", heading).lower().replace("μ", "u").strip()
    match = re.fullmatch(rf"(.+?)(?:[\s_/(\[]+(?:in )?({units})[)\]]?)?", text, re.DOTALL)
    return (match[1], match[2]) if match else ("", None)
