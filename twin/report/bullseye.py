"""The AHA bull's-eye: the LV seen from its apex, anterior wall up and septum to the left. Its radius is 100."""

from dataclasses import dataclass

import numpy as np
from plotly.colors import sample_colorscale, unlabel_rgb

from twin.anatomy.segments import SEGMENTS, extent
from twin_solvers.arrays import Floats

NO_VALUE = "rgb(150, 150, 150)"
_RADII = {0.0: 0, 0.1: 22, 0.4: 48, 0.7: 74, 1.0: 100}  # by apicobasal coordinate


@dataclass(frozen=True)
class Sector:
    segment: int
    outline: str  # an SVG path
    x: float
    y: float
    value: float
    fill: str
    ink: str


def sectors(values: Floats, low: float, high: float, scale: str) -> list[Sector]:
    """One for each of the 17 values, on the named Plotly colour scale."""
    fills = colours(values, low, high, scale)
    result = []
    for segment, value, fill in zip(SEGMENTS, values, fills, strict=True):
        (apical, basal), (start, end) = extent(segment)
        turns = np.linspace(start, end, round(48 * (end - start)) + 1)
        corners = [_position(_RADII[basal], turn) for turn in turns]
        corners += [_position(_RADII[apical], turn) for turn in turns[::-1] if apical]
        outline = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in corners) + "Z"
        middle = _position((_RADII[apical] + _RADII[basal]) / 2 if apical else 0, (start + end) / 2)
        ink = "#000" if np.dot(unlabel_rgb(fill), (0.3, 0.59, 0.11)) > 125 else "#fff"
        result.append(Sector(segment, outline, *middle, float(value), fill, ink))
    return result


def colours(values: Floats, low: float, high: float, scale: str) -> list[str]:
    fills = sample_colorscale(scale, np.nan_to_num((values - low) / max(high - low, 1e-9)).clip(0, 1).tolist())
    return [NO_VALUE if np.isnan(value) else fill for value, fill in zip(values, fills, strict=True)]


def spot(apicobasal: float, rotational: float) -> tuple[float, float]:
    """Where a point of the LV is drawn."""
    return _position(float(np.interp(apicobasal, list(_RADII), list(_RADII.values()))), rotational)


def _position(radius: float, rotational: float) -> tuple[float, float]:
    angle = 2 * np.pi * rotational - 2 * np.pi / 3  # the posterior junction lies at seven o'clock
    return round(radius * np.cos(angle), 1), round(-radius * np.sin(angle), 1)
