"""From registered slices to the endocardium.

Each slice's wall is unrolled into angle and depth, so that scar keeps its place in the wall in any phase, and so that
interpolation between slices follows the wall's curve. A one-sided cylinder along each vertex's normal then reads it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from twin.imaging.conventions import LV, WALL
from twin.scar.lge.slab import Slab
from twin.scar.lge.wall import Wall
from twin.scar.maps import LAYERS, Class, fullest
from twin_solvers.arrays import Floats, Ints, Mask, reject, unit
from twin_solvers.proximity import MovingSurface

RADIUS = 1.5  # mm, of the cylinder; its height is the wall's thickness
_ANGLES = 180
_BLUR = 3.0  # mm round the wall, which lets a scar's edge slant between slices
_REACH = (10.0, 15.0)  # mm beyond the end slices for which they speak: one gap, within these


@dataclass(frozen=True)
class _Rays:
    """From each slice's centre, sampled finely."""

    pixels: tuple[Ints, Ints, Ints]  # each (slice, angle, step)
    edges: Floats  # (slice, angle, LAYERS + 1) the steps at which layers meet; equal where a layer is not seen
    radii: Floats  # (slice,) mm, to the middle of the wall


def project(slab: Slab, wall: Wall, phase: float) -> tuple[Ints, Mask]:
    """(vertex, LAYERS) Class, and (vertex,) whether the slices cover it."""
    inner, outer, axes, centres = wall.inner.at(phase), wall.outer.at(phase), slab.axes, slab.centres
    heights, reach = centres @ axes[2], np.clip(slab.gap, *_REACH)
    covered = (inner @ axes[2] > heights.min() - reach) & (inner @ axes[2] < heights.max() + reach)
    layers = np.zeros((len(inner), LAYERS), np.int8)
    if not slab.classes.any():
        return layers, covered
    rays = _rays(slab, (inner @ axes[2]).max(), (outer @ axes[2]).max())
    places, sizes = _cylinders(inner, outer, axes, centres), wall.areas * wall.thickness * covered
    for kind in (Class.BORDER_ZONE, Class.CORE):  # the border zone is found with the core in it
        if kind in slab.classes:
            fields = _unrolled(slab.classes >= kind, rays)
            shares, reached = (ndimage.map_coordinates(field, places, order=1).mean(axis=2) for field in fields)
            layers[_sharpened(shares * covered[:, None], reached, sizes)] = kind
    return layers, covered


def _rays(slab: Slab, inner_tip: float, outer_tip: float) -> _Rays:
    step, axes, shape = slab.spacing.min() / 4, slab.axes, np.array(slab.roles.shape[1:])
    centres, middles = slab.centres, slab.middles
    muscle = np.argwhere(slab.roles == WALL)
    longest = np.linalg.norm((muscle[:, 1:] - middles[muscle[:, 0]]) * slab.spacing, axis=1).max()
    angles, first = np.arange(_ANGLES) * 2 * np.pi / _ANGLES, slab.planes[0]
    ways = first.pixels(first.origin + step * np.column_stack([np.cos(angles), np.sin(angles)]) @ axes[:2])
    places = middles[:, None, None] + ways[:, None] * (np.arange(longest / step + 4) + 0.5)[:, None]
    rows, columns = np.moveaxis(np.rint(places).astype(np.int32).clip(0, shape - 1), -1, 0)
    pixels = np.arange(len(middles))[:, None, None], rows, columns
    on_wall = slab.roles[pixels] == WALL
    start, stop = on_wall.argmax(axis=2), on_wall.any(axis=2) * (on_wall.shape[2] - on_wall[..., ::-1].argmax(axis=2))
    depths = np.tile(np.linspace(0, 1, LAYERS + 1), (len(middles), 1))
    # A slice beyond the cavity's tip shows only the outer layers, and those as rings of equal area.
    for index in range(np.flatnonzero((slab.roles == LV).any(axis=(1, 2)))[-1] + 1, len(middles)):
        hidden = np.clip((centres[index] @ axes[2] - inner_tip) / (outer_tip - inner_tip), 0, 0.9)
        depths[index] = np.sqrt(np.maximum(depths[index] - hidden, 0) / (1 - hidden))
    edges = start[..., None] + (stop - start)[..., None] * depths[:, None]
    return _Rays(pixels, edges, step * (start + stop).sum(axis=1) / np.maximum(2 * (stop > 0).sum(axis=1), 1))


def _unrolled(scar: Mask, rays: _Rays) -> list[Floats]:
    """(slice, angle + 1, LAYERS) twice: the share that is scar, and whether there is any at that angle."""
    along = scar[rays.pixels]
    before = np.pad(along.cumsum(axis=2, dtype=np.int16), ((0, 0), (0, 0), (1, 1)))
    whole, widths = rays.edges.astype(int), np.diff(rays.edges, axis=2)
    low, high = (np.take_along_axis(before, whole + more, axis=2) for more in (0, 1))
    shares = np.diff(low + (rays.edges - whole) * (high - low), axis=2) / np.maximum(widths, 1e-9)
    # Where a slice shows no wall, as in the outflow tract, the nearest slice that does stands in.
    seen = tuple(ndimage.distance_transform_edt(widths == 0, (1, 10, 10), False, True))
    fields = []
    for field in (shares, np.broadcast_to(along.sum(axis=2, keepdims=True) > 1, shares.shape).astype(float)):
        blurs = _BLUR * _ANGLES / (2 * np.pi * np.maximum(rays.radii, _BLUR))
        rings = [ndimage.gaussian_filter1d(*pair, axis=0, mode="wrap") for pair in zip(field[seen], blurs, strict=True)]
        fields.append(np.pad(rings, ((0, 0), (0, 1), (0, 0)), mode="wrap"))
    return fields


def _cylinders(inner: Floats, outer: Floats, axes: Floats, centres: Floats) -> Floats:
    """(3, vertex, LAYERS, sample) the slice, angle and layer of points that fill each vertex's cylinder."""
    normals = unit(outer - inner)
    first = unit(reject(np.eye(3)[np.abs(normals).argmin(axis=1)], normals))
    spokes = np.stack([first, np.cross(normals, first)], axis=1)
    disc = np.concatenate([spokes, -spokes], axis=1) * RADIUS / np.sqrt(2)  # these four spread as the whole disc does
    depths = (np.arange(LAYERS) + 0.5) / LAYERS
    points = (inner[:, None] + depths[:, None] * (outer - inner)[:, None])[:, :, None] + disc[:, None]
    (x, y, height), order = np.moveaxis(points @ axes.T, -1, 0), np.argsort(centres @ axes[2])
    middles = (centres @ axes.T)[order].T
    x, y, index = (
        own - np.interp(height, middles[2], at) for own, at in ((x, middles[0]), (y, middles[1]), (0, -order))
    )
    angle = np.arctan2(y, x) % (2 * np.pi) * _ANGLES / (2 * np.pi)
    return np.array([index, angle.clip(0, _ANGLES), np.broadcast_to(np.arange(LAYERS)[:, None], x.shape)])


def _sharpened(shares: Floats, reached: Floats, sizes: Floats) -> Mask:
    """(vertex, LAYERS) scar with the volume of the blurred shares, and with its full depth up to its edge."""
    amounts = shares.sum(axis=1)
    presence = (shares * reached).sum(axis=1) / np.maximum(amounts, 1e-9)
    counts = np.minimum(amounts / np.maximum(presence, 1e-9), LAYERS)
    scarred = fullest(presence * (counts >= 0.5), sizes * np.rint(counts), sizes @ amounts)
    ranks = np.argsort(np.argsort(-shares.round(6), axis=1, kind="stable"), axis=1)
    return scarred[:, None] & (ranks < np.rint(counts)[:, None])


def positions_in_twin(slab: Slab, wall: Wall, phase: float) -> Floats:
    """(slice, row, column, 3) mm at end diastole, for each pixel of the LGE's wall; NaN elsewhere."""
    positions, inner = np.full((*slab.roles.shape, 3), np.nan, np.float32), wall.inner.at(phase)
    surface = MovingSurface(inner, wall.inner.faces)
    for index, (plane, roles) in enumerate(zip(slab.planes, slab.roles, strict=True)):
        muscle = roles == WALL
        points = plane.points(np.argwhere(muscle).astype(float))
        faces, feet = surface.nearest(inner, points)
        corners = wall.inner.faces[faces]
        if (roles == LV).any():
            depths = slab.depths[index][muscle]
        else:
            thickness = np.linalg.norm(wall.outer.at(phase) - inner, axis=1)[corners].mean(axis=1)
            depths = np.minimum(np.linalg.norm(points - feet, axis=1) / thickness, 1)
        start, through = wall.inner.points[0, corners], (wall.outer.points[0] - wall.inner.points[0])[corners]
        positions[index][muscle] = feet + (start - inner[corners] + depths[:, None, None] * through).mean(axis=1)
    return positions
