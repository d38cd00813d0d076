"""Scar as seen from the LV's endocardium, whether it was imaged or predicted."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from twin.io.slices import Plane
from twin_solvers.arrays import Floats, Ints, Mask

LAYERS = 20  # of equal thickness, from the endocardium through the wall
OUTSIDE = -1  # in place of a Class, where a slice shows no muscle


class Class(IntEnum):
    HEALTHY = 0
    BORDER_ZONE = 1
    CORE = 2


@dataclass(frozen=True)
class LgeSlice:
    """The part of an LGE slice that shows the heart, after registration."""

    name: str
    plane: Plane  # in the heart's frame
    image: np.ndarray | None  # (row, column) 8-bit grey levels, if an image was given
    classes: Ints  # (row, column) Class as labelled or thresholded, or OUTSIDE the LV's wall
    cavity: Mask  # (row, column) the LV's
    positions: Floats  # (row, column, 3) mm, where each pixel of the wall lies in the twin at end diastole; else NaN


@dataclass(frozen=True)
class ScarMap:
    points: Floats  # (vertex, 3) mm, on the LV's endocardium at end diastole
    scarred: Mask  # (vertex,) whether there is core in the wall behind it
    transmurality: (
        Floats  # (vertex,) the share of the wall's thickness that is core; a prediction's holds where scarred
    )
    probability: Floats | None = None  # (vertex,) of a prediction; calibrated
    weights: str = "{}"  # JSON: by network, which weights predicted it
    notes: tuple[str, ...] = ()
    layers: Ints | None = None  # (vertex, LAYERS) Class, of an imaged scar
    slices: tuple[LgeSlice, ...] = ()  # that it was imaged on, from base to apex

    def core(self, transmurality: float | None = None) -> Floats:
        """(vertex, LAYERS) shares that are core: as found, or down to one depth wherever there is scar."""
        if transmurality is None and self.layers is not None:
            return (self.layers == Class.CORE).astype(float)
        depths = self.scarred * (self.transmurality if transmurality is None else transmurality)
        return np.clip(LAYERS * depths[:, None] - np.arange(LAYERS), 0, 1)


def fullest(shares: Floats, sizes: Floats, total: float) -> Mask:
    """The items with the highest shares whose sizes add up to a total. A threshold of a half would lose small scars."""
    order = np.argsort(-shares, kind="stable")
    chosen = np.zeros(len(shares), bool)
    chosen[order] = np.cumsum(sizes[order]) - sizes[order] / 2 < total
    return chosen & (shares > 0)
