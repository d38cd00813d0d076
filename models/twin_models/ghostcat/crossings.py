"""Keeps the wall's surface from passing through itself, and checks exactly that it does not."""

import numpy as np
import torch
from numba import njit
from torch import Tensor

from twin_models.ghostcat.surfaces import normals
from twin_models.ghostcat.template import side_of, wall_faces
from twin_models.template.rows import Array, Ints

LEAST_WALL = 1.5  # mm


def held_apart(meshes: Tensor, least: float) -> Tensor:
    """(..., 2, vertex, 3) with the epicardium moved out wherever it is not `least` beyond the endocardium."""
    inner, outer = meshes.unbind(-3)
    outward = normals(inner)
    lacking = (least - ((outer - inner) * outward).sum(-1, keepdim=True)).relu()
    return torch.stack([inner, outer + lacking * outward], dim=-3)


def crosses(mesh: Array) -> bool:
    """Whether any two triangles of the wall that share no vertex pass through each other."""
    triangles = wall_faces(side_of(mesh))
    corners = mesh.reshape(-1, 3).astype(float)[triangles]
    axis = int(np.ptp(corners, axis=(0, 1)).argmax())
    order = corners[:, :, axis].min(axis=1).argsort()
    corners = corners[order]
    return bool(_any_crossing(corners, triangles[order], corners.min(axis=1), corners.max(axis=1), axis))


@njit(cache=True)
def _any_crossing(corners: Array, triangles: Ints, low: Array, high: Array, axis: int) -> bool:
    """Sweeps along the axis by which the triangles are sorted."""
    for one in range(len(corners)):
        for other in range(one + 1, len(corners)):
            if low[other, axis] > high[one, axis]:
                break
            apart = False
            for k in range(3):
                apart |= (low[other, k] > high[one, k]) | (low[one, k] > high[other, k])
            if apart:
                continue
            for k in range(9):
                apart |= triangles[one, k // 3] == triangles[other, k % 3]
            if not apart and (_pierces(corners[one], corners[other]) or _pierces(corners[other], corners[one])):
                return True
    return False


@njit(cache=True)
def _pierces(sides: Array, triangle: Array) -> bool:
    a, b, c = triangle[0], triangle[1], triangle[2]
    for k in range(3):
        start, end = sides[k - 1], sides[k]
        if _turn(a, b, c, start) * _turn(a, b, c, end) < -1e-12:
            first, second, third = _turn(start, end, a, b), _turn(start, end, b, c), _turn(start, end, c, a)
            if first * second > 0 and first * third > 0:
                return True
    return False


@njit(cache=True)
def _turn(a: Array, b: Array, c: Array, d: Array) -> float:
    """Six times the tetrahedron's signed volume."""
    total = 0.0
    for i in range(3):
        j, k = i - 2, i - 1
        total += (d[i] - a[i]) * ((b[j] - a[j]) * (c[k] - a[k]) - (b[k] - a[k]) * (c[j] - a[j]))
    return total
