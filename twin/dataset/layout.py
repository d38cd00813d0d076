"""How values become a result's variables."""

from enum import IntEnum
from typing import Any

import numpy as np
import xarray as xr

from twin.anatomy.heart import Heart
from twin.anatomy.segments import SEGMENTS
from twin.anatomy.surfaces import Surface
from twin.dataset.clinical import Quality
from twin.scar.tissue import Class
from twin.variables import VARIABLES
from twin_solvers.arrays import Floats, Ints

_FLAGS: dict[str, type[IntEnum]] = {
    "surface": Surface,
    "face_surface": Surface,
    "surface_part": Surface,
    "tissue": Class,
    "fit_quality": Quality,
}


def variable(name: str, values: np.ndarray) -> xr.Variable:
    dimensions, unit, meaning = VARIABLES[name]
    attributes: dict[str, Any] = {"long_name": meaning} | ({"units": unit} if unit else {})
    if flags := _FLAGS.get(name):
        meanings = " ".join(flag.name.lower() for flag in flags)
        attributes |= {"flag_values": np.array(list(flags), np.int8), "flag_meanings": meanings}
    return xr.Variable(dimensions.split(), values, attributes)


def time_axis(dimension: str, values: Any) -> xr.Variable:
    return xr.Variable(dimension, np.asarray(values, float), {"units": "ms"})


def in_file_order(heart: Heart, values: np.ndarray, outside: float = np.nan) -> np.ndarray:
    """From our nodes to the mesh file's."""
    ordered = values.astype(np.float32 if np.isnan(outside) else np.int8)[heart.volume.node_of]
    ordered[heart.volume.node_of < 0] = outside
    return ordered


def segment_means(segments: Ints, values: np.ndarray, weights: Floats) -> Floats:
    sums, totals = (np.bincount(segments, x, len(SEGMENTS) + 1)[1:] for x in (np.nan_to_num(values) * weights, weights))
    return sums / np.where(totals > 0, totals, np.nan)


def stack(by_case: dict[int, Any], cases: int) -> np.ndarray:
    """Stack along a new first axis. Whatever a case lacks is NaN."""
    shape = np.max([np.shape(value) for value in by_case.values()], axis=0).astype(int)
    stacked = np.empty((cases, *shape), np.asarray(next(iter(by_case.values()))).dtype)
    for index in range(cases):
        value = by_case.pop(index, None)  # frees each as it is copied
        if value is None or np.shape(value) != stacked.shape[1:]:
            stacked[index] = np.nan
        if value is not None:
            corner: Any = (index, *map(slice, np.shape(value)))
            stacked[corner] = value
    return stacked
