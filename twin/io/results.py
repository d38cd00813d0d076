"""Result files, and writing them so that a killed run leaves the earlier ones whole."""

import os
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

import xarray as xr

from twin.errors import TwinError, located

FORMAT_VERSION = 1
RESULT, REPORT, CALIBRATED = "result.nc", "report.html", "calibrated.yaml"
TWIN, TWIN_REPORT = "twin.nc", "twin.html"
EVALUATION, EVALUATION_REPORT = "evaluation.nc", "evaluation.html"
_REPORTS = {RESULT: REPORT, TWIN: TWIN_REPORT, EVALUATION: EVALUATION_REPORT}


def open_result(path: str | os.PathLike[str]) -> xr.Dataset:
    """Load a `result.nc`, or the one in a folder."""
    return _open(Path(path), RESULT, "ecg", "run")


def open_twin(path: str | os.PathLike[str]) -> xr.Dataset:
    """Load a `twin.nc`, or the one in a folder."""
    return _open(Path(path), TWIN, "tets", "build")


def _open(path: Path, name: str, needed: str, command: str) -> xr.Dataset:
    file, remedy = path / name if path.is_dir() else path, f"Name a {name} from `twin {command}`."
    with located(file):
        file.stat()
        try:
            result = xr.load_dataset(file, engine="netcdf4", decode_timedelta=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise TwinError(f"it is not a whole netCDF file. {remedy}") from error
        if "format_version" not in result.attrs or "tets" not in result:
            raise TwinError(f"it is not a twin's result. {remedy}")
        if needed not in result:
            raise TwinError(f"it holds a twin but no simulation. {remedy}")
        if result.attrs["format_version"] > FORMAT_VERSION:
            raise TwinError("it was written by a later release. Upgrade cardiac-twin.")
    return result


def write_result(result: xr.Dataset, path: Path) -> None:
    try:
        result.to_netcdf(path, engine="netcdf4")
    except RuntimeError as error:  # how netCDF4 reports a full disk
        raise TwinError(f"the netCDF file could not be written ({error}). Check the free space.") from error


def prepare(folder: Path) -> None:
    """Make the output folder and try it, so that a long run does not fail at its end."""
    with located(folder):
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()


def publish(folder: Path, writers: Mapping[str, Callable[[Path], object]]) -> None:
    """Write every file aside, then rename each into place. No report outlives the file that it shows."""
    aside = {name: folder / f".{os.urandom(6).hex()}.partial" for name in writers}
    with located(folder):
        try:
            for name, write in writers.items():
                write(aside[name])
                with aside[name].open("rb+") as file:
                    os.fsync(file.fileno())
            for name in writers.keys() & _REPORTS:
                (folder / _REPORTS[name]).unlink(missing_ok=True)
            for name, path in aside.items():
                path.replace(folder / name)
        finally:
            for path in aside.values():
                path.unlink(missing_ok=True)
