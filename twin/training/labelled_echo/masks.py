"""Fitting the LV mesh to masks of the cavity and the myocardium, for data that has no meshes."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from twin.errors import TwinError
from twin.imaging.lv_layout import evenly_spaced
from twin_models.ghostcat.measures import CAVITY, MYOCARDIUM, overlaps, voxelise
from twin_models.ghostcat.template import SIDE
from twin_solvers.arrays import Floats, Mask, reject, unit

VOLUMES = (5.0, 800.0)  # ml of cavity
AGREEMENT = (0.88, 0.7)  # the least Dice of a mesh with its masks, in the cavity and the myocardium

_LEVELS, _ANGLES = 49, 56
_STEP = 0.5  # mm along a ray
_FAN = 0.3  # rays to the apex fan out from this share of the way up the axis
_THINNEST = 1.0  # mm of wall, where the masks have none
_CHORDS = 1 / np.sqrt(np.sinc(2 / SIDE) * np.sinc(2 / _ANGLES))  # makes up the area that polygons lose of a circle
_REDRAW = "Label the LV's cavity, open at the base, and the myocardium round it."


def in_roles(labels: np.ndarray) -> NDArray[np.uint8]:
    """(frame, x, y, z) as CAVITY and MYOCARDIUM, whatever their numbers: the cavity meets less of the background."""
    numbers = np.unique(labels[labels != 0])
    if len(numbers) != 2:
        found = ", ".join(f"{number:g}" for number in numbers[:6]) + ", ..." * (len(numbers) > 6)
        raise TwinError(f"its labels are {found or 'empty'}, but two are needed beside 0. {_REDRAW}")
    frame = labels[np.count_nonzero(labels.reshape(len(labels), -1), axis=1).argmax()]
    exposed = [len(_contacts(frame == number, frame == 0)) for number in numbers]
    cavity, muscle = numbers[np.argsort(exposed)]
    return np.select([labels == cavity, labels == muscle], [np.uint8(CAVITY), np.uint8(MYOCARDIUM)], np.uint8(0))


def fit_masks(labels: NDArray[np.uint8], affine: Floats, lateral: Floats | None = None) -> Floats:
    """The (2, vertex, 3) mesh of (x, y, z) labels. Its first column lies toward `lateral`, or anywhere without it."""
    cavity, whole = _largest(labels == CAVITY), _largest(labels > 0)
    volume = cavity.sum() * abs(np.linalg.det(affine)) / 1000
    if not VOLUMES[0] <= volume <= VOLUMES[1]:
        raise TwinError(f"its cavity holds {volume:.3g} ml, which no LV does. Check the labels and the voxel sizes.")
    base, normal = _basal_plane(cavity, whole, affine)
    origins, rays = _rays(_in_mm(np.argwhere(cavity), affine), base, normal, lateral, _voxel(affine))
    reach = np.linalg.norm(_in_mm(np.argwhere(whole), affine) - base, axis=1).max()
    steps = np.arange(_STEP / 2, reach, _STEP)
    samples = _in_mm(origins[..., None, :] + steps[:, None] * rays[..., None, :], np.linalg.inv(affine)).T
    # The length of a ray inside a mask is true to a small part of a voxel, and a stray hole hardly changes it.
    inner, outer = (
        _smoothed(_STEP * ndimage.map_coordinates(mask.view(np.uint8), samples, np.float32, order=1).sum(axis=0).T)
        for mask in (cavity, whole)
    )
    sheets = origins + _CHORDS * np.array([inner, np.maximum(outer, inner + _THINNEST)])[..., None] * rays
    # Rays in the basal plane would graze the masks' cut face, so the walls are carried on to it.
    onward = sheets[:, -1] - sheets[:, -3]
    rim = sheets[:, -1] + onward * ((base - sheets[:, -1]) @ normal / (onward @ normal))[..., None]
    return evenly_spaced(np.concatenate([sheets, rim[:, None]], axis=1)[None])[0]


def agrees(mesh: Floats, labels: NDArray[np.uint8], affine: Floats) -> bool:
    finite = np.isfinite(mesh).all()
    return bool(finite and (overlaps(voxelise(mesh, labels.shape, affine), labels) >= AGREEMENT).all())


def _in_mm(voxels: np.ndarray, affine: Floats) -> Floats:
    return voxels @ affine[:3, :3].T + affine[:3, 3]


def _voxel(affine: Floats) -> float:
    return float(np.linalg.norm(affine[:3, :3], axis=0).max())


def _largest(mask: Mask) -> Mask:
    pieces, count = ndimage.label(mask)
    return pieces == 1 + np.bincount(pieces[mask] - 1).argmax() if count > 1 else mask


def _contacts(first: Mask, second: Mask) -> Floats:
    """(contact, 3) voxel coordinates of the faces between two masks."""
    found = []
    for axis in range(3):
        lower, upper = (*[slice(None)] * axis, slice(-1)), (*[slice(None)] * axis, slice(1, None))
        found.append(np.argwhere(first[lower] & second[upper] | first[upper] & second[lower]) + np.eye(3)[axis] / 2)
    return np.vstack(found)


def _basal_plane(cavity: Mask, whole: Mask, affine: Floats) -> tuple[Floats, Floats]:
    """The middle of the cavity's widest opening, and its normal. A thin apex or a pinhole makes smaller ones."""
    contacts = _contacts(cavity, ~whole)
    marked, cells = np.zeros_like(cavity), tuple(contacts.astype(int).T)
    marked[cells] = True
    pieces = ndimage.label(marked, np.ones((3, 3, 3)))[0][cells]
    opening = _in_mm(contacts[pieces == np.bincount(pieces, minlength=1).argmax()], affine)
    if len(opening) * _voxel(affine) ** 2 < 100:
        raise TwinError(f"its cavity has no opening, so the base cannot be found. {_REDRAW}")
    middle = opening.mean(axis=0)
    normal = np.linalg.eigh(np.cov(opening.T))[1][:, 0]
    return middle, normal * np.sign((middle - _in_mm(np.argwhere(cavity).mean(axis=0), affine)) @ normal)


def _rays(inside: Floats, base: Floats, normal: Floats, lateral: Floats | None, voxel: float) -> tuple[Floats, Floats]:
    """(level, 1, 3) origins on the cavity's centre line, and (level, angle, 3) directions from them to the wall.

    The first points at the apex. From there they turn, until they are parallel to the base.
    """
    heights = (inside - base) @ normal
    line, length = np.polynomial.polynomial.polyfit(heights, inside, 2), -heights.min()
    level = np.linspace(0, 1, _LEVELS)
    wanted = np.interp(level, [0, 0.2, 1], [-(1 - _FAN) * length, -(1 - _FAN) * length, -1.3 * voxel])
    origins = np.polynomial.polynomial.polyval(wanted, line).T
    # Along the chord from the base, since a slanted base would put the lowest voxel beside the apex.
    along = (inside - base) @ unit(origins[0] - base)
    down = unit(inside[along > along.max() - 0.06 * length].mean(axis=0) - origins[0])
    first = unit(reject(np.eye(3)[np.abs(normal).argmin()] if lateral is None else lateral, normal))
    angles = np.linspace(0, 2 * np.pi, _ANGLES, endpoint=False)[:, None]
    outward = np.cos(angles) * first + np.sin(angles) * np.cross(normal, first)
    polar = np.pi / 2 * np.sin(np.pi / 2 * np.minimum(level / 0.6, 1))[:, None, None]
    return origins[:, None], unit(np.cos(polar) * down + np.sin(polar) * outward)


def _smoothed(lengths: Floats) -> Floats:
    """(level, angle) without the voxels' steps. The first level is the apex, and stays one point."""
    smooth = ndimage.gaussian_filter(lengths, 0.9, mode=("nearest", "wrap"))
    smooth[0] = smooth[0].mean()
    return smooth
