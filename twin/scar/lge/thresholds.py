"""Scar as bright muscle, by full width at half maximum or by standard deviations above remote muscle.

A threshold alone finds scar in every image: in noise, in the rind that shares its voxels with blood or fat, and on the
end slices, which graze fat and the outflow tract. So bright muscle counts only if it is joined to a sure patch:
one that is clearly bright, of some size, on neither end slice, and not in the outer wall, where fat gets outlined too.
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
_LONE_AREA = 50.0  # mm² that a sure patch needs if the next slices have none beside it
_FAT_DEPTH = 0.6  # of the wall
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
    inner = inside & ~(slab.depths > _FAT_DEPTH)
    sure = _sure(bright & inner, sectors, slab.planes[0].pixel_area)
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

    core = _holding(_larger_than(brighter(high), SMALLEST / slab.planes[0].pixel_area), inner)
    core = _joined(core, sure, sectors)
    near = ndimage.binary_dilation(core, TOUCHING[None], round(_GREY_REACH / slab.spacing.mean()), brighter(low))
    core = np.array([_with_no_reflow(*parts) for parts in zip(core, near, slab.roles, strict=True)])
    return np.select([core, near], [Class.CORE, Class.BORDER_ZONE]).astype(np.int8)


def _sectors(slab: Slab) -> Ints:
    """(slice, row, column) round each slice's own centre, so that breathing does not part neighbouring slices."""
    offsets = (np.indices(slab.roles.shape[1:]).transpose(1, 2, 0) - slab.middles[:, None, None]) * slab.spacing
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


def _holding(mask: Mask, marks: Mask, share: float = 0.0) -> Mask:
    """The pieces of which more than a share is marked."""
    pieces = _pieces(mask)
    numbers, count = pieces[mask], pieces.max() + 1
    return (np.bincount(numbers, marks[mask], count) > share * np.bincount(numbers, minlength=count))[pieces]


def _beside(mask: Mask, sectors: Ints) -> Mask:
    """Where the slice above or below has some of a mask in the same sector."""
    held, slices = np.zeros((len(mask) + 2, _SECTORS), bool), np.arange(len(mask))[:, None, None]
    held[np.nonzero(mask)[0] + 1, sectors[mask]] = True
    return (held[:-2] | held[2:])[slices, sectors]


def _sure(bright: Mask, sectors: Ints, pixel_area: float) -> Mask:
    patches = _larger_than(bright, _SURE_AREA / pixel_area)
    patches[[0, -1]] = False
    return _holding(patches, _beside(patches, sectors)) | _larger_than(patches, _LONE_AREA / pixel_area)


def _joined(mask: Mask, sure: Mask, sectors: Ints) -> Mask:
    """The pieces that hold a sure patch, or lie beside such a piece in the next slice, and so on."""
    kept = _holding(mask, sure)
    while (more := _holding(mask & ~kept, _beside(kept, sectors), 0.3)).any():
        kept |= more
    return kept


def _with_no_reflow(core: Mask, enhanced: Mask, roles: Ints) -> Mask:
    """Dark muscle at the core that scar encloses, alone or against the cavity. In a ring of mid-wall scar it lives."""
    pieces, count = ndimage.label(filled(enhanced | (roles == LV)) & ~enhanced & (roles == WALL))
    lining = ndimage.binary_dilation(roles == LV) & (roles == WALL)
    narrow = np.bincount(pieces[lining], minlength=count + 1) < lining.sum() / 3 + 1
    at_core = np.bincount(pieces[ndimage.binary_dilation(core, TOUCHING)], minlength=count + 1) > 0
    dark = (pieces > 0) & (narrow & at_core)[pieces]
    return core | dark | (enhanced & ndimage.binary_dilation(dark))
