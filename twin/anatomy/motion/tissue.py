"""What being muscle asks of the surface: walls of some thickness, open cavities, no folds, and a steady volume."""

from dataclasses import replace
from functools import cache

import numpy as np
from scipy.spatial import KDTree

from twin.anatomy.motion.atlas import UP, around_vertices, atlas, face_areas, wall_normals
from twin.anatomy.motion.periodic import Rows
from twin_models.template import Label, Shape
from twin_solvers.arrays import Floats, Ints, dot, reject, unit
from twin_solvers.mesh import area_vectors, cell_means
from twin_solvers.shell import edge_uses

THINNEST_WALL = 3.0  # mm
_NARROWEST_RV = 3.0  # mm; with the thinnest wall, what tetrahedra of the default size can resolve
_NARROWEST_LV = 0.12  # of the template's radius
_SMALLEST_FACE = 0.15  # of its area in the template, seen along its normal there
_SHARPEST_CREASE = np.cos(np.radians(120))
_RV_WALL_ERROR = 2.0  # mm, at every third vertex
_CUT_FACE_ERROR = 3.0  # mm
_SECTORS, _RINGS = 8, 3
_VOLUME_ERROR, _BLOCK_ERROR = 0.02, 0.06  # shares
_FIRMNESS = 2.0  # of the limits, per mm


@cache
def _at_rest() -> tuple[Floats, Floats]:
    areas = face_areas(atlas().points[None], atlas().triangles)
    return areas[0], wall_normals(areas)[0]


@cache
def _neighbours() -> Ints:
    """(2, pair) triangles of one wall that share an edge."""
    pairs = edge_uses(atlas().triangles)[1] // 3
    return pairs[np.ptp(atlas().labels[pairs], axis=1) == 0].T


def is_folded(points: Floats) -> bool:
    """Whether a triangle among (vertex, 3) points has turned back over its neighbour."""
    return bool(dot(*unit(area_vectors(points, atlas().triangles))[_neighbours()]).min() < _SHARPEST_CREASE)


def limit_rows(points: Floats, areas: Floats, normals: Floats) -> list[Rows]:
    """Rows for the limits that are overstepped."""
    parts = atlas()
    lined = np.concatenate([parts.lv, np.flatnonzero(parts.from_horn >= 0)])
    free_wall, septum = parts.free_wall, parts.septum
    facing = np.stack([septum[KDTree(frame[septum]).query(frame[free_wall])[1]] for frame in points])
    across_rv = np.take_along_axis(normals, facing[..., None], axis=1)
    return [
        _at_least(points, lined, parts.across[lined], -normals[:, parts.across[lined]], THINNEST_WALL),
        _at_least(points, free_wall, facing, unit(across_rv - normals[:, free_wall]), _NARROWEST_RV),
        _open_lv(points),
        _unfolded(points, areas),
    ]


def _gaps(points: Floats, first: Ints, second: Ints, directions: Floats, wanted: Floats | float) -> Rows:
    """How much further than wanted the first vertices lie from the second, along (frame, pair, 3) directions."""
    frame = np.repeat(np.arange(len(points)), directions.shape[1])
    pairs = np.stack([np.broadcast_to(end, directions.shape[:2]).ravel() for end in (first, second)], axis=1)
    gaps = dot((points[frame, pairs[:, 0]] - points[frame, pairs[:, 1]]).reshape(directions.shape), directions)
    return Rows(
        frame, pairs, directions.reshape(-1, 1, 3) * np.array([[1], [-1]], np.float32), (gaps - wanted).ravel(), 1.0
    )


def _at_least(points: Floats, first: Ints, second: Ints, directions: Floats, least: Floats | float) -> Rows:
    rows = _gaps(points, first, second, directions, least)
    short = rows.residuals < 0
    return Rows(rows.frame[short], rows.vertices[short], rows.slopes[short], rows.residuals[short], _FIRMNESS)


@cache
def _across_lv() -> tuple[Ints, Ints, Floats]:
    """Pairs of vertices that face each other across the LV's axis, and the way from the second to the first."""
    points, lv = atlas().points, atlas().lv
    first = lv[points[lv, 0] > 1]
    second = lv[KDTree(points[lv]).query(points[first] * (-1, -1, 1))[1]]
    return first, second, points[first] - points[second]


def _open_lv(points: Floats) -> Rows:
    first, second, ways = _across_lv()
    directions = np.broadcast_to(unit(ways), (len(points), *ways.shape))
    return _at_least(points, first, second, directions, _NARROWEST_LV * np.linalg.norm(ways, axis=1))


def _unfolded(points: Floats, areas: Floats) -> Rows:
    rest = _at_rest()[0]
    scaled = rest / dot(rest, rest)[:, None]
    shares = dot(areas, scaled.astype(areas.dtype))
    frame, face = np.nonzero(shares < _SMALLEST_FACE)
    vertices = atlas().triangles[face]
    corners = points[frame[:, None], vertices]
    slopes = np.cross(scaled[face, None], np.roll(corners, 1, axis=1) - np.roll(corners, -1, axis=1)) / 2
    return Rows(frame, vertices, slopes, shares[frame, face] - _SMALLEST_FACE, 5 * _FIRMNESS)


def rv_wall_rows(points: Floats, areas: Floats, normals: Floats, *, seen: bool) -> Rows:
    """Unless its epicardium is seen, the RV's wall has the template's thickness, and thickens as its area shrinks."""
    parts = atlas()
    area = np.linalg.norm(areas[:, np.isin(parts.triangles, parts.free_wall).all(axis=1)], axis=2).sum(axis=1)
    inner = np.flatnonzero(parts.from_horn >= 0)[::3]
    wanted = Shape().rv_wall * (area.max() / area)[:, None]
    rows = _gaps(points, inner, parts.across[inner], -normals[:, parts.across[inner]], wanted)
    excess = rows.residuals.reshape(len(points), -1)
    excess = excess - np.median(excess, axis=1, keepdims=True) if seen else excess
    return replace(rows, residuals=excess.ravel(), weights=1 / _RV_WALL_ERROR)


def cut_face_rows(points: Floats, normals: Floats) -> Rows:
    """Walls end squarely, rather than in an edge that is too sharp to fill with tetrahedra."""
    parts = atlas()
    inner = np.concatenate([parts.lv_rim, parts.rv_rim[parts.from_horn[parts.rv_rim] >= 0]])
    rows = _gaps(points, inner, parts.across[inner], unit(reject(UP, normals[:, inner])), 0.0)
    return replace(rows, weights=1 / _CUT_FACE_ERROR)


@cache
def _blocks() -> list[tuple[Ints, Ints]]:
    """The LV's wall in blocks, ring by ring: each one's vertices, and its closed surface as positions among them."""
    parts = atlas()
    inner = parts.faces(Label.LV_ENDOCARDIUM)
    x, y, z = cell_means(inner, parts.points).T
    block = _SECTORS * np.floor(_RINGS * 0.999 * z / z.min()) + np.floor(np.arctan2(y, x) * _SECTORS / (2 * np.pi))
    return [np.unique(parts.wall_behind(inner[block == number]), return_inverse=True) for number in np.unique(block)]


def volume_rows(points: Floats) -> list[Rows]:
    """The LV's wall keeps its volume, and so does each block of it.

    A block thus shortens where it thickens, which is all that contours say of motion along the wall. Drawn walls all
    swell in systole, as the trabeculae close up, so blocks are compared with each other and only the whole with itself.
    """
    frame, blocks = np.arange(len(points)), []
    for vertices, faces in _blocks():
        corners = points[:, vertices] - points[:, vertices].mean(axis=1, keepdims=True)
        slopes = around_vertices(face_areas(corners, faces), faces) / 3
        blocks.append((np.tile(vertices, (len(frame), 1)), slopes, dot(slopes, corners).sum(axis=1) / 3))
    means = np.array([volumes.mean() for _, _, volumes in blocks])

    def steady(factors: dict[int, float], error: float) -> Rows:
        vertices = np.hstack([blocks[number][0] for number in factors])
        slopes = np.hstack([factor * blocks[number][1] for number, factor in factors.items()])
        total = np.sum([factor * blocks[number][2] for number, factor in factors.items()], axis=0)
        return Rows(frame, vertices, slopes, total - total.mean(), 1 / error)

    partners = np.roll(np.arange(len(blocks)).reshape(_RINGS, _SECTORS), 3, axis=1).ravel().tolist()
    return [
        steady(dict.fromkeys(range(len(blocks)), 1 / means.sum()), _VOLUME_ERROR),
        *(steady({one: 1 / means[one], other: -1 / means[other]}, _BLOCK_ERROR) for one, other in enumerate(partners)),
    ]
