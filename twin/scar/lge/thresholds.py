"""Scar as bright muscle, by full width at half maximum or by standard deviations above remote muscle.

A threshold alone finds scar in every image: in noise, in the rind that shares its voxels with blood or fat, and on the
end slices, which graze fat and the outflow tract. So bright muscle counts only if it is joined to a sure patch.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from twin.errors import TwinError
from twin.imaging.conventions import LV, WALL
from twin.imaging.masks import TOUCHING, filled
from twin.scar.lge.slab import Slab
from twin.scar.maps import Class
from twin_solvers.arrays import Floats, Ints, Mask

HALF, GREY = 0.5, 0.35  # of the way from remote muscle to the scar's peak
GREY_DEVIATIONS = 2.0
SMALLEST = 10.0  # mm²; less is a speck
_SURE_AREA, _SURE_DEVIATIONS, _SURE_OF_BLOOD = 20.0, 3.0, 0.6  # mm², and how far above its slice's remote muscle
_RIND = 1.2  # mm, and at least a pixel
_GREY_REACH = 5.0  # mm from the core
_SECTORS, _REMOTE_SECTORS = 24, 8


@dataclass(frozen=True)
class _Levels:
    remote: Floats  # (slice, 1, 1) the mean of its darkest third
    deviation: float  # within those thirds
    blood: float  # above remote muscle


def threshold(slab: Slab, method: str) -> Ints:
    """(slice, row, column) Class. `method` is `fwhm`, or as in `5sd`."""
    assert slab.image is not None
    image, wall, sectors = slab.image, slab.roles == WALL, _sectors(slab)
    inside = np.array([ndimage.distance_transform_edt(one, slab.spacing) for one in wall])
    inside = inside > max(_RIND, slab.spacing.max()) + 1e-6
    levels = _levels(slab, inside, sectors)
    smooth = _smoothed(image, inside, slab.spacing)
    bright = smooth - levels.remote > max(_SURE_DEVIATIONS * levels.deviation, _SURE_OF_BLOOD * levels.blood)
    sure = _larger_than(bright & inside, _SURE_AREA / slab.spacing.prod())
    sure[[0, -1]] = False
    if not sure.any():
        return np.zeros(wall.shape, np.int8)
    # A slice may be scarred all round, and then its darkest part is not remote.
    remote = np.minimum(levels.remote, np.median(levels.remote) + levels.deviation)
    if method == "fwhm":
        high, low = np.percentile((smooth - remote)[sure], 95) * np.array([HALF, GREY])
    else:
        high, low = levels.deviation * np.array([float(method.removesuffix("sd")), GREY_DEVIATIONS])
    above, rind = image - remote, max(1, round(_RIND / slab.spacing.min()))

    def brighter(level: float) -> Mask:
        return ndimage.binary_dilation(inside & (above > level), TOUCHING[None], rind) & wall & (above > level)

    core = _joined(_larger_than(brighter(high), SMALLEST / slab.spacing.prod()), sure, sectors)
    core = np.array([_with_no_reflow(*pair) for pair in zip(core, slab.roles, strict=True)])
    near = ndimage.binary_dilation(core, TOUCHING[None], round(_GREY_REACH / slab.spacing.mean()), brighter(low))
    return np.select([core, near], [Class.CORE, Class.BORDER_ZONE]).astype(np.int8)


def _sectors(slab: Slab) -> Ints:
    """(slice, row, column) round each slice's own centre, so that breathing does not part neighbouring slices."""
    middles = np.array([plane.pixels(centre) for plane, centre in zip(slab.planes, slab.centres, strict=True)])
    offsets = (np.indices(slab.roles.shape[1:]).transpose(1, 2, 0) - middles[:, None, None]) * slab.spacing
    return np.floor(np.arctan2(offsets[..., 0], offsets[..., 1]) / (2 * np.pi) * _SECTORS).astype(int) % _SECTORS


def _levels(slab: Slab, inside: Mask, sectors: Ints) -> _Levels:
    assert slab.image is not None
    remote, deviations, blood = np.full(len(inside), np.nan), [], []
    for index, (image, within) in enumerate(zip(slab.image, inside, strict=True)):
        values, places = image[within], sectors[index][within]
        arcs = [values[(places - first) % _SECTORS < _REMOTE_SECTORS] for first in range(_SECTORS)]
        # By their upper quartile, since a dark no-reflow core has bright scar around it.
        if arcs := [arc for arc in arcs if len(arc) >= max(8, len(values) / 6)]:
            darkest = min(arcs, key=lambda arc: np.partition(arc, 3 * len(arc) // 4)[3 * len(arc) // 4])
            remote[index] = darkest.mean()
            deviations.append(darkest.std())
            blood += [np.median(image[slab.roles[index] == LV]) - remote[index]] if LV in slab.roles[index] else []
    if not blood or not np.ptp(slab.image[slab.roles >= WALL]):
        raise TwinError("scar.image: it shows no muscle inside the labels' wall. Check that they belong together.")
    remote[np.isnan(remote)] = np.nanmedian(remote)
    return _Levels(remote[:, None, None], float(np.median(deviations)), float(np.median(blood)))


def _smoothed(image: Floats, mask: Mask, spacing: Floats) -> Floats:
    """Over a millimetre, within the mask."""
    sums, weights = (ndimage.gaussian_filter(part, 1 / spacing, axes=(1, 2)) for part in (image * mask, 1.0 * mask))
    return sums / np.maximum(weights, 1e-9)


def _pieces(mask: Mask) -> Ints:
    """Numbered within slices."""
    return ndimage.label(mask, np.pad(TOUCHING[None], ((1, 1), (0, 0), (0, 0))))[0]


def _larger_than(mask: Mask, pixels: float) -> Mask:
    pieces = _pieces(mask)
    return mask & (np.bincount(pieces.ravel()) >= pixels)[pieces]


def _joined(mask: Mask, sure: Mask, sectors: Ints) -> Mask:
    """The pieces that hold a sure patch, or lie for the most part beside such a piece in the next slice."""
    pieces = _pieces(mask)
    numbers, cells = pieces[mask], (np.nonzero(mask)[0] + 1, sectors[mask])
    kept, sizes = np.bincount(numbers, sure[mask], pieces.max() + 1) > 0, np.bincount(numbers, minlength=1)
    for _ in mask:
        held = np.zeros((len(mask) + 2, _SECTORS), bool)
        held[cells[0][kept[numbers]], cells[1][kept[numbers]]] = True
        beside = np.roll(held, 1, axis=0) | np.roll(held, -1, axis=0)
        kept |= np.bincount(numbers, beside[cells], len(kept)) > 0.3 * sizes
    return mask & kept[pieces]


def _with_no_reflow(core: Mask, roles: Ints) -> Mask:
    """Dark muscle that the core encloses, alone or against the cavity. Inside a ring of mid-wall scar it is alive."""
    pieces = ndimage.label(filled(core | (roles == LV)) & ~core & (roles == WALL))[0]
    lining = ndimage.binary_dilation(roles == LV) & (roles == WALL)
    narrow = np.bincount(pieces[lining], minlength=pieces.max() + 1) < lining.sum() / 3 + 1
    return core | ((pieces > 0) & narrow[pieces])
