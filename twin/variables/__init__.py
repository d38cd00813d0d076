"""The variables of a result."""

from pathlib import PurePath
from typing import TYPE_CHECKING

from twin.variables.beats import BEATS, ECG_MEASURES, HEADLINE, MEMBER_MEASURES
from twin.variables.motion import CAVITY_MEASURES, MOTION, STRAINS
from twin.variables.scar import OVERLAPS, SCAR, SCAR_DIFFERENCES, SCAR_MEASURES

if TYPE_CHECKING:
    import xarray as xr

__all__ = [
    "CAVITY_MEASURES",
    "ECG_MEASURES",
    "HEADLINE",
    "MEMBER_MEASURES",
    "MOTION",
    "SCAR_MEASURES",
    "STRAINS",
    "VARIABLES",
    "heading",
    "recording_name",
    "scar_differences",
    "verdict",
]

VARIABLES = BEATS | SCAR | MOTION


def heading(name: str, title: str) -> str:
    """A table's heading for a variable."""
    return f"{title} ({VARIABLES[name].unit})" if VARIABLES[name].unit else title


def scar_differences(data: "xr.Dataset") -> dict[str, tuple[str, int]]:
    """The titles and decimals of those that the result has. Overlap means nothing if the reference has no scar."""
    has_scar = bool(data.scar_mass.sel(case=data.attrs["reference_case"]) > 0)
    return {
        name: shown for name, shown in SCAR_DIFFERENCES.items() if name in data and (has_scar or name not in OVERLAPS)
    }


def recording_name(file: str, beat: str) -> str:
    """What notes, tables and the report call a recording."""
    return PurePath(file).name + " (ectopic beat)" * (beat == "ectopic")


def verdict(result: "xr.Dataset", recording: int) -> str | None:
    """Good, fair or poor; None if the recording was not fitted."""
    quality = int(result.fit_quality[recording]) if "fit_quality" in result else 0
    return result.fit_quality.flag_meanings.split()[quality] if quality else None
