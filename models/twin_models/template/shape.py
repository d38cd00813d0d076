"""The clinical numbers that shape the template."""

from dataclasses import dataclass

LIMITS = {
    "lv_volume": (40.0, 450.0),
    "rv_volume": (40.0, 350.0),
    "lv_wall": (4.0, 22.0),
    "septum": (4.0, 28.0),
    "rv_wall": (2.5, 9.0),
    "apex_wall": (2.0, 15.0),
    "sphericity": (0.4, 0.95),
}


@dataclass(frozen=True)
class Shape:
    """By default an average healthy adult at end diastole. The LV's walls taper to `apex_wall` in its apical third."""

    lv_volume: float = 135.0  # ml of cavity, up to the basal cut
    rv_volume: float = 135.0
    lv_wall: float = 8.0  # mm
    septum: float = 8.5
    rv_wall: float = 4.0
    apex_wall: float = 4.5
    sphericity: float = 0.6  # the LV cavity's widest diameter over its length

    def __post_init__(self) -> None:
        for name, (low, high) in LIMITS.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise ValueError(f"{name} is {value:g}; it must lie between {low:g} and {high:g}")
