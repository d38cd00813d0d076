"""Labels and images that read well, but would give the wrong scar."""

from itertools import product

import numpy as np
from scipy import ndimage

from twin.errors import TwinError
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.masks import TOUCHING, bounds
from twin_solvers.arrays import Floats, Ints, Mask

_SLICES = 6  # that are enough to judge by
_ACROSS = 4.0  # mm between the two pixels that are compared across the endocardium
_CLEAR_EDGE, _CLEARER = 0.4, 1.08  # a step over its standard deviation, and the ratio of two of those


def check_rv(roles: Ints, spacing: Floats) -> None:
    """A scar's label can pass for the RV's, but lies no further from the LV's cavity than the wall does."""
    shown = np.flatnonzero(np.logical_and.reduce([(roles == role).any(axis=(1, 2)) for role in (RV, WALL, LV)]))
    within = []
    for one in roles[shown[:: len(shown) // _SLICES + 1]]:
        crop = one[bounds(one > 0, 0)]
        distances = ndimage.distance_transform_edt(crop != LV, spacing[1:])
        within.append(distances[crop == RV] <= np.percentile(distances[crop == WALL], 90))
    if within and np.concatenate(within).mean() > 0.7:
        raise TwinError(
            "the label taken for the RV lies within the LV's wall, so it may be scar. Give scar.convention, as in "
            "{lv: 1, myocardium: 2, core: 3}."
        )


def check_unnamed(voxels: np.ndarray, unnamed: Floats, core: Mask) -> None:
    """No-reflow or a border zone that the convention leaves out would be read as healthy muscle."""
    for label in unnamed:
        box = (slice(None), *bounds(voxels == label, 1))
        own = voxels[box] == label
        if core[box][ndimage.binary_dilation(own, TOUCHING[None]) & ~own].mean() > 0.1:
            raise TwinError(
                f"its label {label:g} lies against the scar, and scar.convention does not name it. Add it there to "
                "core (for no-reflow), border_zone, myocardium or lv."
            )


def check_image(image: Floats, roles: Ints, spacing: Floats) -> None:
    """Blood is brighter than muscle along the endocardium, and most evenly so if the image lies as the labels do."""
    box, last = bounds(roles >= WALL, 0), np.array(roles.shape) - 1
    crop, pairs = roles[(slice(None), *box)], []
    for axis, way in product((1, 2), (1, -1)):
        step = way * max(round(_ACROSS / spacing[axis]), 1)
        blood = np.argwhere((crop == LV) & (np.roll(crop, -step, axis) == WALL))
        pairs.append(np.array([blood, (blood + step * np.eye(3, dtype=int)[axis]) % crop.shape]))
    places, edges = np.concatenate(pairs, axis=1) + np.array([0, box[0].start, box[1].start]), []
    for flips in product((False, True), repeat=3):
        blood, muscle = (image[tuple(side.T)] for side in np.where(flips, last - places, places))
        edges.append((blood - muscle).mean() / ((blood - muscle).std() or np.inf))
    if max(edges) > max(_CLEAR_EDGE, _CLEARER * edges[0]):
        raise TwinError("it fits the labels better when it is flipped. Save both with their axes running the same way.")
