"""An LGE as short-axis slices from base to apex, which registration moves."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import ndimage

from twin.errors import TwinError
from twin.imaging.conventions import LV, WALL
from twin.imaging.masks import bounds
from twin.imaging.outlines import short_axis_outlines
from twin.imaging.reslicing import short_axis_labels
from twin.imaging.stack import Stack
from twin.io.contours import Border
from twin.io.slices import MIN_SLICES, Plane, Slice
from twin.scar.lge.reading import Lge
from twin_solvers.arrays import Floats, Ints, unit

_SURROUNDINGS = 25.0  # mm of image that are kept around the LV
_LONG, _NARROW = 45.0, 0.6  # mm of cavity, and its last slice's area as a share of the largest


@dataclass(frozen=True)
class Slab:
    """The slices that show the LV, cropped around the heart. The arrays are (slice, row, column)."""

    names: tuple[str, ...]
    planes: tuple[Plane, ...]
    roles: Ints  # RV, WALL and LV
    classes: Ints  # Class, within the wall
    image: Floats | None
    gap: float  # mm between the slices of the file

    @property
    def spacing(self) -> Floats:
        return np.array(self.planes[0].spacing)

    @property
    def axes(self) -> Floats:
        """Rows: two directions within the slices, and toward the apex. Right-handed."""
        first, last = self.planes[0], self.planes[-1]
        apical = first.normal * np.sign((last.origin - first.origin) @ first.normal)
        return np.array([unit(first.across), np.cross(apical, unit(first.across)), apical])

    @cached_property
    def centres(self) -> Floats:
        """(slice, 3) of the cavity. At the apex the wall's serves; a crescent of wall at the base takes the next."""
        hollow = np.flatnonzero((self.roles == LV).any(axis=(1, 2)))
        sources = [n if n > hollow[-1] else hollow[np.abs(hollow - n).argmin()] for n in range(len(self.planes))]
        pixels = [np.argwhere(self.roles[n] == (LV if n in hollow else WALL)).mean(axis=0) for n in sources]
        found = [self.planes[n].points(pixel) for n, pixel in zip(sources, pixels, strict=True)]
        return np.array([plane.points(plane.pixels(centre)) for plane, centre in zip(self.planes, found, strict=True)])

    @property
    def middles(self) -> Floats:
        """(slice, 2) the rows and columns of the `centres`."""
        return np.array([plane.pixels(centre) for plane, centre in zip(self.planes, self.centres, strict=True)])

    @cached_property
    def depths(self) -> Floats:
        """(slice, row, column) 0 at the cavity to 1 outside; NaN off the wall and on a slice without a cavity."""
        depths = np.full(self.roles.shape, np.nan, np.float32)
        for depth, roles in zip(depths, self.roles, strict=True):
            if LV in roles:
                box = bounds(roles >= WALL, 1)
                muscle, sides = roles[box] == WALL, (roles[box] != LV, roles[box] >= WALL)
                distances = [ndimage.distance_transform_edt(side, self.spacing)[muscle] for side in sides]
                to_cavity, to_edge = np.array(distances) - self.spacing.min() / 2
                depth[box][muscle] = to_cavity / (to_cavity + to_edge)
        return depths

    def outlines(self) -> tuple[Floats, Ints, Ints]:
        """(point, 3) mm, and each point's Border and slice. A slice without a cavity has no sure outline."""
        pieces = [
            (plane.points(pixels), border, index)
            for index, (plane, roles) in enumerate(zip(self.planes, self.roles, strict=True))
            if (roles == LV).any()
            for border, pixels in short_axis_outlines(roles, self.spacing).items()
            if border <= Border.RV_ENDOCARDIUM
        ]
        points, borders, slices = zip(*pieces, strict=True)
        counts = [len(piece) for piece in points]
        return np.concatenate(points), np.repeat(borders, counts), np.repeat(slices, counts)

    @property
    def shows_apex(self) -> bool:
        """Whether the cavity narrows clearly enough to say which end is the apex. A few slices may not."""
        areas = np.trim_zeros(np.count_nonzero(self.roles == LV, axis=(1, 2)))
        return bool(len(areas) * self.gap >= _LONG and areas[-1] < _NARROW * areas.max())

    def upended(self) -> "Slab":
        """The same slices, with the other end as the base."""
        image = None if self.image is None else self.image[::-1]
        return Slab(self.names[::-1], self.planes[::-1], self.roles[::-1], self.classes[::-1], image, self.gap)

    def moved(self, matrix: Floats, offsets: Floats) -> "Slab":
        """Each point p goes to `p @ matrix + offset`, with one (3,) offset or one for each slice."""
        pairs = zip(self.planes, np.broadcast_to(offsets, (len(self.planes), 3)), strict=True)
        planes = [Plane(p.origin @ matrix + offset, p.down @ matrix, p.across @ matrix) for p, offset in pairs]
        return replace(self, planes=tuple(planes))


def slab_of(lge: Lge, roles: Ints) -> tuple[Slab, Stack]:
    """Also the stack of its roles, which can tell how the heart is posed."""
    volume, image = lge.volume, lge.image
    classes = np.zeros(roles.shape, np.int8) if lge.classes is None else lge.classes
    slices = volume.slices()
    if resliced := short_axis_labels(roles[None], volume):
        roles, slices = resliced[0][0], resliced[1]
        classes, image = _resliced(classes, lge, slices, 0), None if image is None else _resliced(image, lge, slices, 1)
    if (shown := np.count_nonzero((roles == LV).any(axis=(1, 2)))) < MIN_SLICES:
        raise TwinError(
            f"too few slices: the LV's cavity is on {shown}. Give at least {MIN_SLICES}, from base to apex."
        )
    stack = Stack.of(roles[None], slices)
    order = np.arange(len(slices))[:: 1 if stack.slices[0] is slices[0] else -1]
    tidy = np.zeros_like(roles)
    (top, left), (rows, columns) = stack.corner, stack.labels.shape[2:]
    tidy[order, top : top + rows, left : left + columns] = stack.labels[0]
    order = order[(tidy[order] == WALL).any(axis=(1, 2))]
    around = bounds(tidy >= WALL, int(_SURROUNDINGS / min(slices[0].plane.spacing)))
    box = [slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(around, bounds(tidy > 0, 1), strict=True)]
    crop: Any = (order, *box)
    corner = np.array([part.start for part in box], float)
    return Slab(
        tuple(slices[index].name for index in order),
        tuple(replace(slices[index].plane, origin=slices[index].plane.points(corner)) for index in order),
        tidy[crop],
        classes[crop] * (tidy[crop] == WALL),
        None if image is None else image[crop],
        abs(float((slices[1].plane.origin - slices[0].plane.origin) @ slices[0].plane.normal)),
    ), stack


def _resliced(voxels: np.ndarray, lge: Lge, slices: tuple[Slice, ...], order: int) -> np.ndarray:
    first, inverse = slices[0].plane, np.linalg.inv(lge.volume.steps)
    steps = np.array([slices[1].plane.origin - first.origin, first.down, first.across])
    shape = (len(slices), *slices[0].pixels.shape[1:])
    offset = (first.origin - lge.volume.origin) @ inverse
    return ndimage.affine_transform(voxels, (steps @ inverse).T, offset, shape, order=order, mode="grid-constant")
