"""Tables of electrode positions."""

import re
from pathlib import Path

from scipy.spatial.distance import pdist

from twin.ecg.leads import ELECTRODES
from twin.errors import TwinError
from twin.io.tables import Row, is_number, numbers, read_rows, split_unit
from twin.units import MILLIMETRES, length_unit
from twin_solvers.arrays import Floats

_SPREAD = (220.0, 2100.0)  # mm between the furthest two, from a child's torso to wrists and ankles
_ALIASES = {"R": "RA", "L": "LA", "F": "LL", "RIGHTARM": "RA", "LEFTARM": "LA", "LEFTLEG": "LL"}
_ALIASES |= {f"C{n}": f"V{n}" for n in range(1, 7)} | {name: name for name in ELECTRODES}


def read_electrodes(path: Path, unit: str | None = None) -> Floats:
    """(electrode, 3) mm, in the order of ELECTRODES. Other electrodes in the table are ignored."""
    rows = read_rows(path)
    named: dict[str, Row] = {}
    for row in rows:
        name = next(filter(None, (_ALIASES.get(re.sub(r"[\s_-]", "", cell.upper())) for cell in row.cells)), None)
        if name and any(map(is_number, row.cells)):
            if name in named:
                raise TwinError(f"line {row.line}: {name} is listed twice. Keep one.")
            named[name] = row
    if missing := [name for name in ELECTRODES if name not in named]:
        raise TwinError(f"it has no row for {', '.join(missing)}. Give each as: name, x, y, z.")
    electrodes = [named[name] for name in ELECTRODES]
    columns, header_unit = coordinate_columns(rows, electrodes[0])
    if unit and header_unit and unit != header_unit:
        raise TwinError(f"its header says {header_unit} but `units` says {unit}. Correct one.")
    positions, unit = numbers(electrodes, columns), unit or header_unit
    return positions * MILLIMETRES[unit or length_unit(pdist(positions).max(), _SPREAD, "the electrodes span")]


def coordinate_columns(rows: list[Row], sample: Row) -> tuple[list[int], str | None]:
    for row in rows:
        headings = [split_unit(cell, "|".join(MILLIMETRES)) for cell in row.cells]
        axes = [name for name, _ in headings]
        if {"x", "y", "z"} <= set(axes):
            columns = [axes.index(axis) for axis in "xyz"]
            units = {headings[column][1] for column in columns} - {None}
            if len(units) > 1:
                raise TwinError(f"line {row.line}: x, y and z have different units. Use one.")
            if any(map(is_number, sample.cells[len(row.cells) :])):
                raise TwinError(f"line {sample.line} has more cells than the header. Quote any decimal commas.")
            return columns, next(iter(units), None)
    columns = [column for column, cell in enumerate(sample.cells) if is_number(cell)]
    if len(columns) != 3:
        raise TwinError(f"line {sample.line} has {len(columns)} numbers. Add a header that names x, y and z.")
    return columns, None
