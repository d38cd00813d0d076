"""Where the probe is held, how the scanner is set, and how well the chest lets sound through."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from twin.imaging.lv_layout import lv_axes
from twin_solvers.arrays import Floats, reject, unit


@dataclass(frozen=True)
class Imaging:
    """By default an ordinary study. Levels are in dB against the myocardium's echo."""

    sector: float = 80.0  # degrees between opposite faces of the pyramid
    standoff: float = 20.0  # mm from the probe to the epicardial apex
    beam_width: float = 2.7  # degrees; this and the next are full widths at half the amplitude
    pulse_length: float = 1.7  # mm
    contrast: float = 19.0  # dB by which blood, with the haze over it, is darker
    clutter: float = -6.0  # dB of the still echoes at the apex
    attenuation: float = 0.45  # dB/cm there and back, in tissue beyond that in blood
    gain_error: float = 0.0  # dB/cm that the depth gain adds to what it should
    dropout: float = 9.0  # dB that the lung takes from the lateral or anterior wall
    rib_shadow: float = 8.0  # dB
    noise: float = -24.0  # dB of the receiver's noise at a depth of 100 mm
    dynamic_range: float = 52.0  # dB from black to white
    brightness: float = 0.53  # where the myocardium lies in that range
    gamma: float = 1.3
    smoothing: float = 0.7  # standard deviation of the display's filter, in beams
    voxel: float = 1.55  # mm, the geometric mean of its sides
    voxel_aspect: float = 1.0  # its width over its depth

    @property
    def unusual(self) -> bool:
        return any(not low <= getattr(self, name) <= high for name, ((low, high), *_) in RANGES.items())


# The training range of each setting, then the ranges that count as unusual.
RANGES: dict[str, tuple[tuple[float, float], ...]] = {
    "sector": ((70, 90), (60, 66)),
    "standoff": ((11, 30), (5, 8), (35, 42)),
    "beam_width": ((2.0, 3.4), (3.8, 4.4)),
    "pulse_length": ((1.3, 2.2), (2.6, 3.2)),
    "contrast": ((13, 25), (9, 11), (29, 33)),
    "clutter": ((-14, 1), (4, 7)),
    "attenuation": ((0.1, 0.8), (1.1, 1.4)),
    "gain_error": ((-0.6, 0.5), (-1.1, -0.8), (0.7, 1.0)),
    "dropout": ((0, 18), (22, 28)),
    "rib_shadow": ((0, 16), (20, 28)),
    "noise": ((-32, -17), (-14, -11)),
    "dynamic_range": ((42, 62), (32, 38), (68, 76)),
    "brightness": ((0.44, 0.62), (0.32, 0.39), (0.67, 0.73)),
    "gamma": ((1.0, 1.6), (0.7, 0.85), (1.8, 2.1)),
    "smoothing": ((0.45, 1.0), (0.1, 0.3), (1.25, 1.5)),
    "voxel": ((1.35, 1.8), (1.1, 1.2), (2.0, 2.3)),
    "voxel_aspect": ((0.9, 1.3), (0.7, 0.8), (1.5, 1.8)),
}
UNUSUAL_SETTINGS = 4  # how many are out of range in an unusual study


def draw_imaging(random: np.random.Generator, unusual: bool = False) -> Imaging:
    values = {name: random.uniform(*ranges[0]) for name, ranges in RANGES.items()}
    for name in random.choice(list(RANGES), UNUSUAL_SETTINGS * unusual, replace=False):
        values[name] = random.uniform(*RANGES[name][random.integers(1, len(RANGES[name]))])
    return Imaging(**values)


@dataclass(frozen=True)
class Probe:
    """Its frame has the origin on its face and z along its central beam. By default it looks down the LV's axis."""

    turn: float = 0.0  # degrees about z, from the probe's x toward its y, at which the lateral wall appears
    shift: tuple[float, float] = (0.0, 0.0)  # mm off the LV's axis, toward the lateral and the inferior wall
    tilt: tuple[float, float] = (0.0, 0.0)  # degrees, likewise, by which it misses the middle of the LV

    def pose(self, mesh: Floats, standoff: float) -> tuple[Floats, Floats]:
        """The probe's (3,) position, and its axes as (3, 3) rows, in the frame of a (2, vertex, 3) LV mesh."""
        apex, axes = mesh[1, 0], lv_axes(mesh)
        origin = apex + np.array([*self.shift, -standoff]) @ axes
        beam = unit(unit(mesh[0].mean(axis=0) - origin) + np.tan(np.radians(self.tilt)) @ axes[:2])
        across = unit(reject(axes[0], beam))
        turned = Rotation.from_euler("z", self.turn, degrees=True).as_matrix()
        return origin, turned @ np.array([across, np.cross(beam, across), beam])


def draw_probe(random: np.random.Generator) -> Probe:
    shift, tilt = np.clip(random.normal(0, 1, (2, 2)), -2.2, 2.2) * [[6], [4]]
    return Probe(random.uniform(0, 360), tuple(shift), tuple(tilt))
