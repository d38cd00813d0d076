"""The paper's measures of LV meshes, which are (..., 2, vertex, 3) mm. Surfaces are (..., vertex, 3)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from twin_models.ghostcat.template import ENDOCARDIUM, capped, faces, meridians, side_of, wall_faces
from twin_models.template.rows import Array, Ints

CAVITY, MYOCARDIUM = 1, 2
DENSITY = 1.055  # g/ml

_CANDIDATES = 12  # triangles among which a point's nearest is sought
_OFF_GRID = np.array([1.234e-6, 2.718e-6, 3.141e-6])  # voxels, so that no ray meets an edge


class Indices(NamedTuple):
    edv: float  # ml
    esv: float  # ml
    ef: float  # %
    mass: float  # g, the mean of end diastole and end systole
    gls: float  # %, at its peak; negative for shortening


class Distances(NamedTuple):
    """In mm. The last two are from each surface's vertices to the other's triangles, both ways."""

    point_to_point: float
    average: float
    hausdorff: float


def cavity_volume(meshes: Array) -> Array:
    """ml, up to the endocardium's basal ring."""
    return _enclosed(*capped(meshes[..., ENDOCARDIUM, :, :]))


def wall_volume(meshes: Array) -> Array:
    return _enclosed(meshes.reshape(*meshes.shape[:-3], -1, 3), wall_faces(side_of(meshes)))


def mass(meshes: Array) -> Array:
    return DENSITY * wall_volume(meshes)


def longitudinal_strain(cycle: Array, end_diastole: int = 0) -> Array:
    """(frame,) % change in the mean length of the endocardium's meridians: the GLS curve."""
    lines = cycle[:, ENDOCARDIUM][:, meridians(side_of(cycle))]
    lengths = np.linalg.norm(np.diff(lines, axis=2), axis=3).sum(axis=(1, 2))
    return 100 * (lengths / lengths[end_diastole] - 1)


def indices(cycle: Array) -> Indices:
    """Of (frame, 2, vertex, 3) meshes. End diastole and end systole are the frames of largest and smallest cavity."""
    volumes = cavity_volume(cycle)
    full, empty = int(volumes.argmax()), int(volumes.argmin())
    edv, esv = float(volumes[full]), float(volumes[empty])
    peak = float(longitudinal_strain(cycle, full).min())
    return Indices(edv, esv, 100 * (1 - esv / edv), float(mass(cycle[[full, empty]]).mean()), peak)


def jitter(cycle: Array) -> float:
    """The mean length of the vertices' second differences, in mm per frame squared. True motion has some too."""
    return float(np.linalg.norm(np.diff(cycle, 2, axis=0), axis=-1).mean())


def distances(found: Array, true: Array) -> Distances:
    """Between two surfaces; or between two meshes, each taken as the myocardium's one closed surface."""
    triangles = faces(side_of(true)) if true.ndim == 2 else wall_faces(side_of(true))
    found, true = found.reshape(-1, 3), true.reshape(-1, 3)
    gaps = np.r_[distance_to_triangles(found, true[triangles]), distance_to_triangles(true, found[triangles])]
    return Distances(float(np.linalg.norm(found - true, axis=1).mean()), float(gaps.mean()), float(gaps.max()))


def procrustes(found: Array, true: Array) -> Array:
    """`found`, turned and shifted as a whole to lie closest to `true`."""
    moving, fixed = found.reshape(-1, 3), true.reshape(-1, 3)
    moving = moving - moving.mean(axis=0)
    turn = Rotation.align_vectors(fixed - fixed.mean(axis=0), moving)[0]
    return (turn.apply(moving) + fixed.mean(axis=0)).reshape(found.shape)


def distance_to_triangles(points: Array, corners: Array) -> Array:
    """(point,) distance to the nearest of (triangle, 3 corners, 3)."""
    near = corners[KDTree(corners.mean(axis=1)).query(points, min(_CANDIDATES, len(corners)))[1]]
    sides, offsets = np.roll(near, -1, axis=2) - near, points[:, None, None] - near
    along = (np.vecdot(offsets, sides) / np.maximum(np.vecdot(sides, sides), 1e-18)).clip(0, 1)
    to_edge = np.linalg.norm(offsets - along[..., None] * sides, axis=3).min(axis=2)
    normals = np.cross(sides[:, :, 0], sides[:, :, 1])
    above = (np.vecdot(np.cross(sides, offsets), normals[:, :, None]) > 0).all(axis=2)
    to_plane = np.abs(np.vecdot(offsets[:, :, 0], normals)) / np.maximum(np.linalg.norm(normals, axis=2), 1e-18)
    return np.where(above, to_plane, to_edge).min(axis=1)


def voxelise(mesh: Array, shape: tuple[int, ...], affine: Array) -> NDArray[np.uint8]:
    """(x, y, z) labels of the voxels' centres: 1 cavity, 2 myocardium. `affine` takes voxels to mm."""
    points = (mesh - affine[:3, 3]) @ np.linalg.inv(affine[:3, :3]).T + _OFF_GRID
    labels = np.zeros(shape, np.uint8)
    lid, triangles = capped(points[ENDOCARDIUM])
    labels[_inside(lid[triangles], shape)] = CAVITY
    labels[_inside(points.reshape(-1, 3)[wall_faces(side_of(mesh))], shape)] = MYOCARDIUM
    return labels


def overlaps(found: NDArray, true: NDArray) -> Array:
    """The Dice coefficients of cavity and myocardium, between two label volumes; 0 for a part that neither has."""
    table = np.bincount((3 * found + true).ravel(), minlength=9).reshape(3, 3)
    return (2 * table.diagonal() / np.maximum(table.sum(axis=0) + table.sum(axis=1), 1))[1:]


def _enclosed(points: Array, triangles: Ints) -> Array:
    first, second, third = np.moveaxis((points - points[..., :1, :])[..., triangles, :], -2, 0)
    return np.vecdot(first, np.cross(second, third)).sum(axis=-1) / 6000


def _inside(corners: Array, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Voxels that a ray along z reaches through an odd number of the (triangle, 3 corners, 3), given in voxels."""
    low = np.ceil(corners[..., :2].min(axis=1)).clip(0, shape[:2]).astype(int)
    spans = np.ceil(corners[..., :2].max(axis=1)).clip(0, shape[:2]).astype(int) - low
    counts = spans.prod(axis=1)
    owner = np.repeat(np.arange(len(corners)), counts)
    rank = np.arange(len(owner)) - (counts.cumsum() - counts)[owner]
    rays = low[owner] + np.column_stack(np.divmod(rank, spans[owner, 1]))
    flat = corners[owner, :, :2] - rays[:, None]
    after, before = np.roll(flat, -1, axis=1), np.roll(flat, 1, axis=1)
    weights = after[..., 0] * before[..., 1] - after[..., 1] * before[..., 0]
    hit = (weights > 0).all(axis=1) | (weights < 0).all(axis=1)
    depths = np.vecdot(weights[hit], corners[owner[hit], :, 2]) / weights[hit].sum(axis=1)
    flips = np.zeros((*shape[:2], shape[2] + 1), bool)
    np.logical_xor.at(flips, (rays[hit, 0], rays[hit, 1], np.ceil(depths).clip(0, shape[2]).astype(int)), True)
    return np.logical_xor.accumulate(flips, axis=2)[..., :-1]
