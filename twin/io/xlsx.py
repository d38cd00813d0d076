"""The cells of an Excel workbook, as text."""

import zipfile
from pathlib import Path

from twin.errors import TwinError
from twin.io.signals import damaged, refusing

ZIP = b"PK\x03\x04"
_MAX_UNPACKED, _MAX_CELLS = 100 * 10**6, 2 * 10**6


def read_workbook(path: Path) -> list[list[list[str]]]:
    """Each sheet's rows, all as long as its longest. A formula gives the value that was saved with it."""
    import openpyxl

    with refusing(damaged("xlsx")), path.open("rb") as file:
        with zipfile.ZipFile(file) as archive:
            if not any(name.startswith("xl/") for name in archive.namelist()):
                raise TwinError("it is a zip archive but no xlsx workbook. Unpack it, or save it as xlsx or CSV.")
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED:
                raise TwinError(f"it unpacks to over {_MAX_UNPACKED // 10**6} MB. Cut it down.")
        sheets, room = [], _MAX_CELLS
        for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False).worksheets:
            sheet.reset_dimensions()  # some programs state them wrongly
            rows, width = [], 1
            for row in sheet.iter_rows(values_only=True):
                rows.append(["" if cell is None else str(cell) for cell in row])
                width = max(width, len(row))
                if len(rows) * width > room:
                    raise TwinError(f"it has over {_MAX_CELLS // 10**6} million cells. Cut it down.")
            room -= len(rows) * width
            sheets.append([row + [""] * (width - len(row)) for row in rows])
    return sheets
