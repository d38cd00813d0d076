"""How much of the sky each triangle of a closed surface sees. Cavities see little."""

import numpy as np

from twin_solvers.arrays import Floats, Ints, unit
from twin_solvers.jit import inlined, kernel
from twin_solvers.mesh import area_vectors

_PIXELS = 128  # across the whole surface
_PER_OCTANT = 12  # directions


def openness(points: Floats, triangles: Ints) -> Floats:
    """(triangle,) cosine-weighted share of the directions that escape: 1 on a convex part, 0 in a closed cavity.

    The directions are laid out on the surface's principal axes, so turning the surface changes nothing.
    """
    used, corners = np.unique(triangles, return_inverse=True)
    corners, centred = corners.reshape(-1, 3), points[used] - points[used].mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    in_pixels = centred @ axes * (_PIXELS / 2 - 1) / np.linalg.norm(centred, axis=1).max()
    return _look(in_pixels, corners, unit(area_vectors(centred, corners)) @ axes, _views())


def _views() -> Floats:
    """(view, 3, 3) frames whose last rows cover the sphere evenly, and do not change when an axis is flipped."""
    height = (np.arange(_PER_OCTANT) + 0.5) / _PER_OCTANT
    turn = np.pi / 2 * ((np.arange(_PER_OCTANT) + 0.5) * (np.sqrt(5) - 1) / 2 % 1)
    octant = np.stack([np.cos(turn) * np.sqrt(1 - height**2), np.sin(turn) * np.sqrt(1 - height**2), height], axis=1)
    toward = np.concatenate([octant * (x, y, z) for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    right = unit(np.cross(toward, (0, 0, 1)))
    return np.stack([right, np.cross(toward, right), toward], axis=1)


@kernel
def _look(points: Floats, triangles: Ints, normals: Floats, views: Floats) -> Floats:
    seen, facing = np.zeros(len(triangles)), np.full(len(triangles), 1e-12)
    screen, cosines = np.empty_like(points), np.empty(len(triangles))
    for view in views:
        for node in range(len(points)):
            for i in range(3):
                along = view[i, 0] * points[node, 0] + view[i, 1] * points[node, 1] + view[i, 2] * points[node, 2]
                screen[node, i] = along + _PIXELS / 2
        # A ray can only re-enter the solid through a triangle that faces away, so nothing shades itself.
        depth = np.zeros((_PIXELS + 1, _PIXELS + 1))
        for t in range(len(triangles)):
            cosines[t] = view[2, 0] * normals[t, 0] + view[2, 1] * normals[t, 1] + view[2, 2] * normals[t, 2]
            if cosines[t] < 0:
                _draw(depth, screen, triangles[t, 0], triangles[t, 1], triangles[t, 2])
        for t in range(len(triangles)):
            if cosines[t] > 0:
                a, b, c = triangles[t, 0], triangles[t, 1], triangles[t, 2]
                x, y = (
                    (screen[a, 0] + screen[b, 0] + screen[c, 0]) / 3,
                    (screen[a, 1] + screen[b, 1] + screen[c, 1]) / 3,
                )
                facing[t] += cosines[t]
                if depth[int(x + 0.5), int(y + 0.5)] < (screen[a, 2] + screen[b, 2] + screen[c, 2]) / 3 + 1:
                    seen[t] += cosines[t]
    return seen / facing


@inlined
def _draw(depth: Floats, screen: Floats, a: int, b: int, c: int) -> None:
    x0, y0, z0 = screen[a, 0], screen[a, 1], screen[a, 2]
    x1, y1, z1 = screen[b, 0] - x0, screen[b, 1] - y0, screen[b, 2] - z0
    x2, y2, z2 = screen[c, 0] - x0, screen[c, 1] - y0, screen[c, 2] - z0
    inverse = 1 / (x1 * y2 - x2 * y1)
    for x in range(int(x0 + min(0.0, x1, x2)) + 1, int(x0 + max(0.0, x1, x2)) + 1):
        for y in range(int(y0 + min(0.0, y1, y2)) + 1, int(y0 + max(0.0, y1, y2)) + 1):
            u, v = ((x - x0) * y2 - (y - y0) * x2) * inverse, ((y - y0) * x1 - (x - x0) * y1) * inverse
            if u >= 0 and v >= 0 and u + v <= 1:
                depth[x, y] = max(depth[x, y], z0 + u * z1 + v * z2)
