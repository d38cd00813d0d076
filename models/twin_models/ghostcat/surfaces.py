"""Differentiable geometry of (..., 2, vertex, 3) meshes, and the constants that it needs on each device."""

import warnings
from functools import cache

import numpy as np
import torch
from scipy import sparse
from scipy.special import eval_jacobi
from torch import Tensor
from torch.nn import functional

from twin_models.ghostcat.scans import floats
from twin_models.ghostcat.template import SIDE, coordinates, edges

VERTICES = SIDE**2 + 1
TOP_DEGREE = 14


def mode_count(degree: int) -> int:
    return (degree + 1) * (degree + 2) // 2


@cache
@torch.inference_mode(False)
def modes(device: torch.device) -> Tensor:
    """(vertex, mode) orthonormal smooth fields: polynomials of rising degree on the bull's-eye's disc."""
    radius, angle = coordinates()
    zernike = [
        radius ** abs(order)
        * eval_jacobi((degree - abs(order)) // 2, 0, abs(order), 2 * radius**2 - 1)
        * (np.sin if order < 0 else np.cos)(order * angle)
        for degree in range(TOP_DEGREE + 1)
        for order in range(-degree, degree + 1, 2)
    ]
    basis, triangle = np.linalg.qr(np.column_stack(zernike))
    return floats(basis * np.copysign(1, triangle.diagonal()), device)


def smoothed(fields: Tensor, degree: int) -> Tensor:
    """The part of (..., vertex, channel) fields that polynomials up to this degree describe."""
    basis = modes(fields.device)[:, : mode_count(degree)]
    return (fields.mT @ basis @ basis.T).mT


@cache
@torch.inference_mode(False)
def adjacency(count: int, device: torch.device) -> Tensor:
    """A sparse matrix that averages each vertex's neighbours, in `count` surfaces laid end to end."""
    pairs = np.vstack([edges(), edges()[:, ::-1]]).T
    one = sparse.csr_array((1 / np.bincount(pairs[0])[pairs[0]], pairs), dtype=np.float32)
    every = sparse.block_diag([one] * count, "csr")
    with warnings.catch_warnings(action="ignore"):  # that the format is in beta
        return torch.sparse_csr_tensor(every.indptr, every.indices, every.data, every.shape, device=device)


def grid_of(meshes: Tensor) -> Tensor:
    """(..., side + 1, column, 3) rings, the first of them the apex repeated."""
    rings = meshes[..., 1:, :].unflatten(-2, (SIDE, SIDE))
    return torch.cat([meshes[..., None, :1, :].expand_as(rings[..., :1, :, :]), rings], dim=-3)


def normals(meshes: Tensor) -> Tensor:
    """Unit vectors away from the cavity."""
    grid = grid_of(meshes)
    around = (grid.roll(-1, -2) - grid.roll(1, -2))[..., 1:, :, :]
    upward = torch.cat([grid[..., 2:, :, :], grid[..., -1:, :, :]], dim=-3) - grid[..., :-1, :, :]
    outward = torch.linalg.cross(around, upward)
    apex = outward[..., 0, :, :].sum(-2, keepdim=True)
    return functional.normalize(torch.cat([apex, outward.flatten(-3, -2)], dim=-2), dim=-1)


def volumes(meshes: Tensor) -> Tensor:
    """(..., 2) ml of cavity and of wall. Each surface is closed by a fan from the middle of its base."""
    grid = grid_of(meshes)
    grid = grid - grid[..., -1:, :, :].mean(-2, keepdim=True)
    lower, upper = grid[..., :-1, :, :], grid[..., 1:, :, :]
    spans = torch.linalg.cross(lower.roll(-1, -2) - upper, upper.roll(-1, -2))
    inner, outer = ((lower * spans).sum((-1, -2, -3)) / 6000).unbind(-1)
    return torch.stack([inner, outer - inner], dim=-1)
