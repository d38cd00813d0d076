"""The variables of a result."""

from pathlib import PurePath
from typing import TYPE_CHECKING

from twin.variables.beats import BEATS, ECG_MEASURES, HEADLINE, MEMBER_MEASURES
from twin.variables.motion import CAVITY_MEASURES, MOTION, STRAINS
from twin.variables.scar import SCAR, SCAR_MEASURES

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
    "recording_name",
    "verdict",
]

VARIABLES = BEATS | SCAR | MOTION


def recording_name(file: str, beat: str) -> str:
    """What notes, tables and the report call a recording."""
    return PurePath(file).name + " (ectopic beat)" * (beat == "ectopic")


def verdict(result: "xr.Dataset", recording: int) -> str | None:
    """Good, fair or poor; None if the recording was not fitted."""
    quality = int(result.fit_quality[recording]) if "fit_quality" in result else 0
    return result.fit_quality.flag_meanings.split()[quality] if quality else None
