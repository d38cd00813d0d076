"""Points on the heart's walls, slice by slice and frame by frame, whatever they were drawn by."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

import numpy as np

from twin_solvers.arrays import Floats, Ints

REORDERED = "The later of the two frames has the larger LV, so it was taken as end diastole."


class View(StrEnum):
    SHORT_AXIS = "short axis"
    TWO_CHAMBER = "two-chamber"
    THREE_CHAMBER = "three-chamber"
    FOUR_CHAMBER = "four-chamber"
    OTHER = "other"


class Border(IntEnum):
    """What a point lies on."""

    LV_ENDOCARDIUM = 1
    LV_EPICARDIUM = 2  # of the free wall
    RV_SEPTUM = 3  # the septum's RV side
    RV_ENDOCARDIUM = 4  # of the free wall
    RV_EPICARDIUM = 5
    MITRAL_VALVE = 6  # the annulus
    AORTIC_VALVE = 7
    TRICUSPID_VALVE = 8
    PULMONARY_VALVE = 9
    APEX = 10  # the LV's, on the epicardium
    RV_INSERTION = 11


@dataclass(frozen=True)
class Contours:
    """Frames are evenly spaced through one cycle, except that two frames are end diastole and end systole."""

    points: Floats  # (point, 3) LPS mm
    border: Ints  # (point,) Border
    frame: Ints  # (point,)
    slice: Ints  # (point,) index into the fields below
    names: tuple[str, ...]  # (slice,)
    views: tuple[View, ...]  # (slice,)
    normals: Floats  # (slice, 3) unit
    frames: int
    in_patient_frame: bool = True  # otherwise sizes and handedness are true, but the pose is not
    left_out: tuple[str, ...] = ()  # each slice or frame that failed a check, and why
    notes: tuple[str, ...] = ()
    origins: Floats | None = None  # (slice, 3) a point on each plane; a slice beyond the heart has no other
    # (frame, slice) mm² on short-axis slices: 0 where imaged and absent, NaN where not known or left out
    lv_area: Floats | None = None
    rv_area: Floats | None = None
    wall_area: Floats | None = None  # the LV's myocardium, with the septum


def enclosed_area(points: Floats) -> float:
    """Of a closed polygon's (point, 2) corners; positive if they run from the first axis toward the second."""
    following = np.roll(points, -1, axis=0)
    return float(points[:, 0] @ following[:, 1] - points[:, 1] @ following[:, 0]) / 2
