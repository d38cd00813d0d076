"""Echoes from which the network would draw a confident but wrong LV. It finds one at any scale, and completes a part.

The bounds clear the 54 test subjects and ACDC anatomies: LVs 59-107 mm long and up to 1.2 times as wide one way as the
other, with up to 6% of the endocardium outside the sector.
"""

import numpy as np

from twin.errors import TwinError
from twin.imaging.echo.sector import is_scanned, voxel_places
from twin.imaging.lv_layout import lv_axes, rings_of
from twin.io.echo import Echo
from twin_models.ghostcat.measures import wall_volume
from twin_models.ghostcat.template import ENDOCARDIUM
from twin_solvers.arrays import Floats, Mask

LENGTHS = (56.0, 135.0)  # mm, of an adult's LV at end diastole
FLATTEST = 1.4  # the cavity's larger width over its smaller
MOST_UNSEEN = 0.09  # of the endocardium's area
LEAST_WALL_SHARE = 0.83  # its least volume over its greatest; sound meshes of simulated echo give 0.88 or more
_FEWEST_GREYS = 8
_NOTED = 0.1  # of the epicardium's
_ATRIUM = 4.0  # mm that must be seen beyond the base; a mesh takes the volume's end for the valve
_VOUCH = "set anatomy.units to their unit."
_WHOLE = "Give a volume that holds the whole LV and the mitral valve."


def check_grey_levels(echo: Echo) -> None:
    """Labels lie beside their images, under the same names, and look like a ventricle."""
    if len(np.unique(echo.images[0, ::3, ::3, ::3])) < _FEWEST_GREYS:
        raise TwinError(f"it has under {_FEWEST_GREYS} grey levels, so it is blank or labels. Give the B-mode volume.")


def check_voxel_sizes(echo: Echo) -> None:
    """NIfTI and ITK cannot leave them out, and write 1."""
    origin, last = voxel_places(np.zeros(3), echo.affine), np.array(echo.images.shape[1:]) - 1
    if np.array_equal(np.abs(echo.affine[:3, :3]), np.eye(3)) and ((origin == 0) | (origin == last)).all():
        raise TwinError(
            "its voxels are exactly 1 mm and its origin is 0, as when an array is saved without its voxel sizes. Save "
            "it with them. If they are truly 1 mm, set anatomy.units: mm."
        )


def check_size(mesh: Floats, *, vouched: bool) -> None:
    """Of the (2, vertex, 3) mesh at end diastole. A user who has `vouched` for the voxel sizes may have a child's."""
    rings = rings_of(mesh)[ENDOCARDIUM]
    length = np.linalg.norm(rings[-1].mean(axis=0) - mesh[ENDOCARDIUM, 0])
    sizes = f"the LV is {length:.0f} mm long, but an adult's is {LENGTHS[0]:g}-{LENGTHS[1]:g}. Correct the voxel sizes."
    if length > LENGTHS[1]:
        raise TwinError(sizes)
    if length < LENGTHS[0] and not vouched:
        raise TwinError(f"{sizes} If they are right, as for a child, {_VOUCH}")
    waist = rings[len(rings) // 2 : 4 * len(rings) // 5].reshape(-1, 3) @ lv_axes(mesh)[:2].T
    narrow, wide = np.sqrt(np.linalg.eigvalsh(np.cov(waist.T)))
    if wide > FLATTEST * narrow and not vouched:
        raise TwinError(
            f"the LV is {wide / narrow:.1f} times as wide one way as the other. Correct the voxel sizes, and their "
            f"order. If they are right, {_VOUCH}"
        )


def check_mass(meshes: Floats) -> None:
    """Muscle keeps its volume in all (frame, 2, vertex, 3) meshes, unless a thick wall is taken for blood."""
    walls = wall_volume(meshes)
    if walls.min() < LEAST_WALL_SHARE * walls.max():
        raise TwinError(
            f"the wall's volume goes from {walls.min():.0f} to {walls.max():.0f} ml within the beat, so its borders "
            "were not found. Give a clearer clip."
        )


def check_coverage(mesh: Floats, sector: Mask, affine: Floats) -> list[str]:
    """Notes, if only the outer wall is cut off."""
    rings = rings_of(mesh)
    areas = np.linalg.norm(rings - np.roll(rings, 1, axis=2), axis=3)  # in proportion, as the rings are evenly spaced
    inner, outer = np.average(~is_scanned(sector, affine, rings), axis=(1, 2), weights=areas)
    if inner > MOST_UNSEEN:
        raise TwinError(f"{inner:.0%} or more of the LV's endocardium lies outside the scanned sector. {_WHOLE}")
    if not is_scanned(sector, affine, rings[ENDOCARDIUM, -1:].mean(axis=1) + _ATRIUM * lv_axes(mesh)[2]).all():
        raise TwinError(f"the scanned sector ends at the LV's base or short of it. {_WHOLE}")
    unseen = f"{outer:.0%} of the epicardium lies outside the scanned sector, where the wall's thickness is a guess."
    return [unseen] * bool(outer > _NOTED)
