"""Which way the LV is turned about its long axis, which its masks cannot tell: the septum has the RV behind it."""

from collections.abc import Sequence

import numpy as np

from twin.imaging.echo.sector import is_scanned, sampled, sector_of
from twin.imaging.lv_layout import lv_axes, rings_of
from twin_solvers.arrays import Floats, Mask, reject, unit

ANGLES = np.radians(np.arange(0, 360, 2.0))
_RV_WIDTH = np.radians(40)  # a standard deviation about the middle of the septum
_BEHIND = (3.0, 5.0, 7.0, 9.0)  # mm outside the epicardium
_AGREEING, _ENOUGH = 0.7, 5  # how well, and how many, scans must agree for the probe to have a convention
_CONVENTION = 3.0  # its weight, against scores of unit variance


def lateral_scores(images: np.ndarray, meshes: Floats, affine: Floats) -> Floats:
    """(angle,) how well the lateral wall would lie at each of `ANGLES` from the meshes' first column.

    From (frame, x, y, z) images and their (frame, 2, vertex, 3) meshes, numbered alike.
    """
    sector, profiles = sector_of(images), []
    for image, mesh in zip(images, meshes, strict=True):
        rings = rings_of(mesh)
        inner, outer = rings[:, 2 * rings.shape[1] // 5 : -2]
        outward = unit(reject(inner - inner.mean(axis=1, keepdims=True), lv_axes(mesh)[2]))
        # A shadow darkens a wall and what is behind it alike, so only their difference counts.
        wall = _grey(image, sector, affine, np.linspace(inner, outer, 5)[1:-1])
        contrast = wall - _grey(image, sector, affine, outer + np.multiply.outer(_BEHIND, outward))
        profiles.append(np.ma.filled(contrast - contrast.mean(), 0).mean(axis=0))
    apart = np.linspace(0, 2 * np.pi, len(profiles[0]), endpoint=False) - np.pi - ANGLES[:, None]
    scores = np.exp((np.cos(apart) - 1) / _RV_WIDTH**2) @ np.sum(profiles, axis=0)
    return scores / max(scores.std(), 1e-9)


def settle_turns(scores: Sequence[Floats], axes: Sequence[Floats]) -> Floats:
    """(scan,) radians from each mesh's first column to the lateral wall, given its scores and its `lv_axes`.

    A clinic holds the probe one way. If most scans agree on that way, it overrules the rest.
    """
    ways = np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]) @ np.array(axes)[:, :2]
    table = np.array(scores)
    usual = ways[np.arange(len(table)), table.argmax(axis=1)].mean(axis=0)
    if len(table) >= _ENOUGH and np.linalg.norm(usual) > _AGREEING:
        table = table + _CONVENTION * ways @ usual
    return ANGLES[table.argmax(axis=1)]


def _grey(image: np.ndarray, sector: Mask, affine: Floats, places: Floats) -> np.ma.MaskedArray:
    """The mean over the first axis of (sample, ..., 3) places, of those inside the sector."""
    return np.ma.array(sampled(image, affine, places), mask=~is_scanned(sector, affine, places)).mean(axis=0)
