"""The axes of an LV mesh in the layout of `twin_models.ghostcat.template`, and bringing surfaces to that layout."""

import numpy as np

from twin_models.ghostcat.template import SIDE, rings, side_of
from twin_models.template.rows import arc_lengths
from twin_solvers.arrays import Floats, reject, unit


def rings_of(mesh: Floats) -> Floats:
    """(..., ring, column, 3) from (..., vertex, 3): all but the apex."""
    return mesh[..., rings(side_of(mesh)), :]


def lv_axes(mesh: Floats) -> Floats:
    """(3, 3) rows: toward the lateral wall, the inferior wall and the base of a (2, vertex, 3) mesh."""
    return _axes(mesh[0, 0], rings_of(mesh)[0])


def evenly_spaced(sheets: Floats, side: int = SIDE) -> Floats:
    """(frame, 2, vertex, 3) meshes from (frame, 2, level, angle, 3) polar grids whose first level is the apex.

    The vertices are evenly spaced in the first frame, and keep their places on the grids in the others.
    """
    meshes = np.empty((len(sheets), 2, side**2 + 1, 3))
    meshes[:, :, 0] = sheets[:, :, 0, 0]
    lateral, inferior, _ = _axes(sheets[0, 0, 0, 0], sheets[0, 0])
    shares, column, levels = np.arange(1, side + 1) / side, np.arange(side), sheets.shape[2]
    for surface, sheet in enumerate(sheets.swapaxes(0, 1)):
        meridians = _even_columns(sheet, lateral + 1j * inferior, side)
        lengths = arc_lengths(meridians[0].swapaxes(0, 1))
        level = np.array([np.interp(shares * length[-1], length, np.arange(levels)) for length in lengths]).T
        below = np.minimum(level.astype(int), levels - 2)
        placed = _mix(meridians[:, below, column], meridians[:, below + 1, column], level - below)
        meshes[:, surface, 1:] = placed.reshape(len(sheets), -1, 3)
    return meshes


def renumbered(meshes: Floats, angle: float) -> Floats:
    """The same (..., vertex, 3) surfaces, with their first column this many radians farther round."""
    spectrum = np.fft.rfft(rings_of(meshes), axis=-2)
    spectrum *= np.exp(1j * angle * np.arange(spectrum.shape[-2]))[:, None]
    turned = np.fft.irfft(spectrum, side_of(meshes), axis=-2).reshape(*meshes.shape[:-2], -1, 3)
    return np.concatenate([meshes[..., :1, :], turned], axis=-2)


def _axes(apex: Floats, grid: Floats) -> Floats:
    up, angles = unit(grid[-1].mean(axis=0) - apex), np.linspace(0, 2 * np.pi, grid.shape[1], endpoint=False)
    lateral = unit(reject(np.cos(angles) @ grid.mean(axis=0), up))
    return np.array([lateral, np.cross(up, lateral), up])


def _even_columns(sheet: Floats, plane: np.ndarray, side: int) -> Floats:
    """(frame, level, side, 3) at even angles round the middle of each level. `plane` is x + iy."""
    levels, count = sheet.shape[1:3]
    angles = np.angle((sheet[0, 1:] - sheet[0, 1:].mean(axis=1, keepdims=True)) @ plane)
    angles = np.maximum.accumulate(np.unwrap(angles), axis=1)
    angles = np.hstack([angles - 2 * np.pi, angles, angles + 2 * np.pi])
    wanted = np.linspace(0, 2 * np.pi, side, endpoint=False)
    place = np.array([np.interp(wanted, ring, np.arange(3 * count)) for ring in (angles[0], *angles)])
    before, level = place.astype(int), np.arange(levels)[:, None]
    return _mix(sheet[:, level, before % count], sheet[:, level, (before + 1) % count], place - before)


def _mix(start: Floats, end: Floats, share: Floats) -> Floats:
    return start + share[..., None] * (end - start)
