"""Which files make one echo, and in what order."""

import re
from collections.abc import Sequence
from pathlib import Path

from twin.errors import TwinError
from twin.io.dicom_headers import dicom_files
from twin.io.echo.itk import data_files
from twin.io.echo.vendors import OPEN_FORMATS, unknown_file
from twin.io.echo.voxels import is_volume_file


def echo_files(paths: Sequence[Path]) -> list[Path]:
    """DICOM files or other volumes. Names that differ only in their numbers are sorted by them."""
    files = [file for path in paths for file in _files_in(path)]
    if len({is_volume_file(file) for file in files}) != 1:
        raise TwinError("it mixes DICOM with other formats, or names no file. Give the frames of one echo.")
    parts = {file: re.split(r"(\d+)", str(file).lower()) for file in files}
    if len({tuple(part[::2]) for part in parts.values()}) == 1:
        return sorted(files, key=lambda file: [int(number) for number in parts[file][1::2]])
    if is_volume_file(files[0]) and len(files) > len(paths):
        raise TwinError("the folder's volumes are not numbered as the frames of one echo. Name one file, or list them.")
    return files


def content_of(file: Path) -> tuple[Path, ...]:
    """The files that reading one of `echo_files` depends on."""
    return data_files(file) if is_volume_file(file) else (file,)


def _files_in(path: Path) -> list[Path]:
    path.stat()
    if path.is_file() and is_volume_file(path):
        return [path]
    if files := dicom_files(path):
        return files
    if not path.is_dir():
        raise unknown_file(path)
    files = sorted(file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
    if volumes := list(filter(is_volume_file, files)):
        return volumes
    if files:
        raise unknown_file(max(files, key=lambda file: file.stat().st_size))
    raise TwinError(f"the folder holds no echo. Give {OPEN_FORMATS}.")
