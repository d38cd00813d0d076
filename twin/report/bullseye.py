"""The AHA bull's-eye: the LV seen from its apex, anterior wall up and septum to the left. Its radius is 100."""

from dataclasses import dataclass
from functools import cache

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
        ink = "#000" if np.dot(unlabel_rgb(fill), (0.3, 0.59, 0.11)) > 125 else "#fff"
        result.append(Sector(segment, *shape(segment), float(value), fill, ink))
    return result


@cache
def shape(segment: int) -> tuple[str, float, float]:
    """A segment's outline as an SVG path, and its middle."""
    (apical, basal), (start, end) = extent(segment)
    turns = np.linspace(start, end, round(48 * (end - start)) + 1)
    corners = [*_placed(_RADII[basal], turns), *_placed(_RADII[apical], turns[::-1] if apical else turns[:0])]
    x, y = _placed((_RADII[apical] + _RADII[basal]) / 2 if apical else 0, (start + end) / 2).round(1)
    return "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in corners) + "Z", x, y


def colours(values: Floats, low: float, high: float, scale: str) -> list[str]:
    fills = sample_colorscale(scale, np.nan_to_num((values - low) / max(high - low, 1e-9)).clip(0, 1).tolist())
    return [NO_VALUE if np.isnan(value) else fill for value, fill in zip(values, fills, strict=True)]


def spot(apicobasal: Floats | float, rotational: Floats | float) -> Floats:
    """(..., 2) where points of the LV are drawn."""
    return _placed(np.interp(apicobasal, list(_RADII), list(_RADII.values())), rotational).round(1)


def _placed(radius: Floats | float, rotational: Floats | float) -> Floats:
    angle = 2 * np.pi * np.asarray(rotational) - 2 * np.pi / 3  # the posterior junction lies at seven o'clock
    return np.stack([radius * np.cos(angle), -radius * np.sin(angle)], axis=-1)
