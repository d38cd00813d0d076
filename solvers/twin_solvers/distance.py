"""Signed distance to a triangle surface.

The distance comes from a tree of boxes, and the sign from the surface's crossings of a ray. A coarse grid holds the
nearest triangle and the sign at each of its nodes, which answers for most points without a search.
"""

import numpy as np

from twin_solvers.arrays import Floats, Ints
from twin_solvers.jit import inlined, kernel
from twin_solvers.mesh import Vector, area_vectors
from twin_solvers.shell import edge_uses, wound_alike

_LEAF = 4  # triangles in a box, at most
_GRID_NODES = 100_000
_BAND = 1.5  # grid steps

# (triangle, 10) corners and whether a ray counts them, and (box, 6) bounds. Box n holds boxes 2 n and 2 n + 1.
Tree = tuple[Floats, Floats]


class SignedDistance:
    """Maps (point, 3) positions to (point,) distances, negative inside.

    They are exact within `band` of the surface, about 3% of its size. Further off they can be a little too large.
    Triangles may be wound either way, the surface may have small gaps, and where it overlaps itself is inside.
    """

    def __init__(self, points: Floats, triangles: Ints) -> None:
        points, triangles = np.asarray(points, float), wound_alike(np.asarray(triangles))
        corners, normals = points[triangles], area_vectors(points, triangles)
        self._order, self._tree = build_tree(corners)
        self._closed = bool((edge_uses(triangles)[0] == 2).all())
        # Parts that are not joined may be wound against each other, and then only the count of crossings has meaning.
        self._signed = bool(np.linalg.norm(normals.sum(axis=0)) < 0.01 * np.linalg.norm(normals, axis=1).sum())
        lower, size = corners.min(axis=(0, 1)), np.ptp(corners, axis=(0, 1))
        self._step = float(np.cbrt(np.maximum(size, size.max() / 20).prod() / _GRID_NODES))
        self.band = _BAND * self._step
        self._origin, shape = lower - 2 * self._step, np.ceil(size / self._step).astype(int) + 5
        nodes = np.ascontiguousarray(self._origin + self._step * np.indices(shape).reshape(3, -1).T)
        self._hints, distances = search_tree(self._tree, nodes, np.full(len(nodes), -1), np.full(len(nodes), self.band))
        self._exact = np.minimum(distances, self.band)  # never more than the true distance
        _spread(self._tree[0], nodes, shape, self._hints, distances)
        self._shape, self._inside = shape, self._encloses(nodes)

    def __call__(self, points: Floats) -> Floats:
        points = np.ascontiguousarray(points, float)
        hints, distances, nodes, offsets = self._look_up(points)
        near = np.flatnonzero(distances < self.band + self._step / 2)
        near = near[np.argsort(nodes[near])]  # neighbours search the same boxes
        distances[near] = search_tree(self._tree, points[near], hints[near], distances[near])[1]
        # No surface lies between a point and a grid node if their empty balls overlap.
        inside = self._inside[nodes]
        unsure = near[offsets[near] >= distances[near] + self._exact[nodes[near]] - 1e-6 * self._step]
        inside[unsure] = self._encloses(points[unsure])
        return np.where(inside, -distances, distances)

    def nearest(self, points: Floats) -> tuple[Ints, Floats]:
        """The triangle that is nearest to each point, and the (point, 3) nearest position on it. Exact everywhere."""
        points = np.ascontiguousarray(points, float)
        found = search_tree(self._tree, points, *self._look_up(points)[:2])[0]
        return self._order[found], feet_on(self._tree[0], points, found)

    def _encloses(self, points: Floats) -> np.ndarray:
        counts = np.array([_cast(self._tree, points, axis) for axis in range(1 if self._closed else 3)])
        return ((counts if self._signed else counts % 2) != 0).mean(axis=0) > 0.5

    def _look_up(self, points: Floats) -> tuple[Ints, Floats, Ints, Floats]:
        return _from_grid(self._tree[0], points, self._origin, self._step, self._shape, self._hints)


def windings(points: Floats, triangles: Ints, probes: Floats) -> Ints:
    """How often a closed surface wraps around each probe: 1 inside one that is wound outward, 0 outside."""
    return _cast(build_tree(points[triangles])[1], np.ascontiguousarray(probes, float), 0)


def build_tree(corners: Floats) -> tuple[Ints, Tree]:
    leaves = 1 << int(np.ceil(np.log2(max(len(corners) / _LEAF, 1))))
    size = leaves * -(-len(corners) // leaves)
    order, centres = np.arange(size) * len(corners) // size, corners.mean(axis=1)  # repeats fill the leaves
    for level in range(leaves.bit_length() - 1):
        groups = order.reshape(1 << level, -1)
        axes = np.ptp(centres.T[:, groups], axis=2).argmax(axis=0)
        halves = np.argpartition(centres[groups, axes[:, None]], groups.shape[1] // 2, axis=1)
        order = np.take_along_axis(groups, halves, axis=1).ravel()
    boxes, held = np.zeros((2 * leaves, 6)), corners[order].reshape(leaves, -1, 3)
    boxes[leaves:] = np.hstack([held.min(axis=1), held.max(axis=1)])
    for level in reversed(range(leaves.bit_length() - 1)):
        children = boxes[2 << level : 4 << level].reshape(-1, 2, 6)
        boxes[1 << level : 2 << level] = np.hstack([children[..., :3].min(axis=1), children[..., 3:].max(axis=1)])
    counted = np.zeros(size)  # a ray must not cross a repeat
    counted[np.unique(order, return_index=True)[1]] = 1
    return order, (np.column_stack([corners[order].reshape(-1, 9), counted]), boxes)


@inlined
def dot3(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _to_triangle(corners: Floats, t: int, p: Vector) -> Vector:
    """From a point to the nearest position on triangle t."""
    a = corners[t, 0] - p[0], corners[t, 1] - p[1], corners[t, 2] - p[2]
    u = corners[t, 3] - corners[t, 0], corners[t, 4] - corners[t, 1], corners[t, 5] - corners[t, 2]
    v = corners[t, 6] - corners[t, 0], corners[t, 7] - corners[t, 1], corners[t, 8] - corners[t, 2]
    uu, uv, vv, au, av = dot3(u, u), dot3(u, v), dot3(v, v), dot3(a, u), dot3(a, v)
    area, s, r = uu * vv - uv * uv, uv * av - vv * au, uv * au - uu * av
    if s >= 0 and r >= 0 and s + r <= area and area > 1e-12 * uu * vv:
        s, r = s / area, r / area
    else:  # the best of the three sides, by their squared distances less that of corner a
        ww, bw = uu - 2 * uv + vv, av - au + uv - uu
        x = min(max(-au / (uu + 1e-300), 0.0), 1.0)
        y = min(max(-av / (vv + 1e-300), 0.0), 1.0)
        z = min(max(-bw / max(ww, 1e-300), 0.0), 1.0)
        on_u, on_v, on_w = x * (2 * au + x * uu), y * (2 * av + y * vv), 2 * au + uu + z * (2 * bw + z * ww)
        s, r = (1 - z, z) if on_w < min(on_u, on_v) else (x, 0.0) if on_u < on_v else (0.0, y)
    return a[0] + s * u[0] + r * v[0], a[1] + s * u[1] + r * v[1], a[2] + s * u[2] + r * v[2]


@inlined
def _squared(corners: Floats, t: int, p: Vector) -> float:
    offset = _to_triangle(corners, t, p)
    return dot3(offset, offset)


@inlined
def _squared_to_box(boxes: Floats, n: int, p: Vector) -> float:
    x = max(boxes[n, 0] - p[0], p[0] - boxes[n, 3], 0.0)
    y = max(boxes[n, 1] - p[1], p[1] - boxes[n, 4], 0.0)
    z = max(boxes[n, 2] - p[2], p[2] - boxes[n, 5], 0.0)
    return x * x + y * y + z * z


@inlined
def skip_box(box: int) -> int:
    """The next box that is not inside this one; 1 when there is none."""
    while box & 1:
        box >>= 1
    return box + 1


@kernel
def search_tree(tree: Tree, points: Floats, hints: Ints, limits: Floats) -> tuple[Ints, Floats]:
    """Each point's nearest triangle and its distance; the hint and the limit if none is nearer than that."""
    corners, boxes = tree
    leaves, found, distances = len(boxes) // 2, np.empty(len(points), np.int64), np.empty(len(points))
    held = len(corners) // leaves
    for i in range(len(points)):
        p, box, best, found[i] = (points[i, 0], points[i, 1], points[i, 2]), 1, limits[i] ** 2, hints[i]
        while True:
            if _squared_to_box(boxes, box, p) < best:
                if box < leaves:
                    box *= 2
                    continue
                for t in range((box - leaves) * held, (box - leaves + 1) * held):
                    squared = _squared(corners, t, p)
                    if squared < best:
                        best, found[i] = squared, t
            box = skip_box(box)
            if box == 1:
                break
        distances[i] = np.sqrt(best)
    return found, distances


@kernel
def _cast(tree: Tree, points: Floats, axis: int) -> Ints:
    """Exits less entries along a ray from each point. The nudge keeps rays off the edges of axis-aligned shapes."""
    corners, boxes = tree
    leaves, counts, u, v = len(boxes) // 2, np.zeros(len(points), np.int64), (axis + 1) % 3, (axis + 2) % 3
    held, nudge = len(corners) // leaves, 1e-10 * (boxes[1, 3:] - boxes[1, :3]).max()
    for i in range(len(points)):
        x, y, z, box = points[i, u] + 0.7549 * nudge, points[i, v] + 0.5698 * nudge, points[i, axis], 1
        while True:
            across = (boxes[box, u] <= x) & (x <= boxes[box, u + 3]) & (boxes[box, v] <= y) & (y <= boxes[box, v + 3])
            if across & (z <= boxes[box, axis + 3]):
                if box < leaves:
                    box *= 2
                    continue
                for t in range((box - leaves) * held, (box - leaves + 1) * held):
                    ax, bx, cx = corners[t, u] - x, corners[t, u + 3] - x, corners[t, u + 6] - x
                    ay, by, cy = corners[t, v] - y, corners[t, v + 3] - y, corners[t, v + 6] - y
                    a, b, c = bx * cy - by * cx, cx * ay - cy * ax, ax * by - ay * bx
                    if (a * b > 0) & (a * c > 0):
                        height = a * corners[t, axis] + b * corners[t, axis + 3] + c * corners[t, axis + 6]
                        if height / (a + b + c) > z:
                            counts[i] += int(corners[t, 9]) * (1 if a > 0 else -1)
            box = skip_box(box)
            if box == 1:
                break
    return counts


@kernel
def _spread(corners: Floats, nodes: Floats, shape: Ints, hints: Ints, distances: Floats) -> None:
    """Sweep the grid to and fro, offering each node the nearest triangles of its neighbours."""
    for sweep in range(4):
        way = 1 - 2 * (sweep & 1)
        for count in range(len(nodes)):
            i = count if way > 0 else len(nodes) - 1 - count
            for stride in (1, shape[2], shape[1] * shape[2]):
                other = i - way * stride
                if 0 <= other < len(nodes) and hints[other] >= 0 and hints[other] != hints[i]:
                    distance = np.sqrt(_squared(corners, hints[other], (nodes[i, 0], nodes[i, 1], nodes[i, 2])))
                    if hints[i] < 0 or distance < distances[i]:
                        hints[i], distances[i] = hints[other], distance


@kernel
def _from_grid(
    corners: Floats, points: Floats, origin: Floats, step: float, shape: Ints, hints: Ints
) -> tuple[Ints, Floats, Ints, Floats]:
    """The best triangle of the eight nodes around each point and its distance; the nearest node and its distance."""
    found, nodes = np.zeros(len(points), np.int64), np.empty(len(points), np.int64)
    distances, offsets = np.empty(len(points)), np.empty(len(points))
    for i in range(len(points)):
        p, first, nearest, offset, best = (points[i, 0], points[i, 1], points[i, 2]), 0, 0, 0.0, np.inf
        for axis in range(3):
            at = (points[i, axis] - origin[axis]) / step
            held = min(at, shape[axis] - 1.001) if at > 0 else 0.0
            first, nearest = first * shape[axis] + int(held), nearest * shape[axis] + int(held + 0.5)
            offset += (at - int(held + 0.5)) ** 2
        for k in range(8):
            t = hints[first + (k & 1) + shape[2] * ((k >> 1 & 1) + shape[1] * (k >> 2))]
            squared = _squared(corners, t, p)
            if squared < best:
                best, found[i] = squared, t
        distances[i], nodes[i], offsets[i] = np.sqrt(best), nearest, step * np.sqrt(offset)
    return found, distances, nodes, offsets


@kernel
def feet_on(corners: Floats, points: Floats, found: Ints) -> Floats:
    feet = np.empty((len(points), 3))
    for i in range(len(points)):
        x, y, z = _to_triangle(corners, found[i], (points[i, 0], points[i, 1], points[i, 2]))
        feet[i, 0], feet[i, 1], feet[i, 2] = points[i, 0] + x, points[i, 1] + y, points[i, 2] + z
    return feet
