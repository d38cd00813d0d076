"""Volumes made ready for the networks, and crops of them at any pose.

A pose is a (4, 4) matrix from the LV's own frame, in which the centred template lies, to the scan's mm.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from twin_models.ghostcat.template import side_of, template
from twin_models.template.rows import Array

FINE, COARSE = 1.5, 4.5  # mm; finer voxels are averaged to these, or crops would alias the speckle
_WHITE = 255


@dataclass(frozen=True)
class Grid:
    """A box of voxels centred on the origin."""

    shape: tuple[int, int, int]
    voxel: float  # mm

    @property
    def half_size(self) -> Array:
        return np.multiply(self.shape, self.voxel / 2)

    @property
    def affine(self) -> Array:
        return affine_of(np.eye(3) * self.voxel, self.voxel / 2 - self.half_size)

    @cache  # noqa: B019  (there are only a few grids)
    def places(self, device: torch.device) -> Tensor:
        """(voxel, 4) homogeneous mm."""
        voxels = np.vstack([np.indices(self.shape).reshape(3, -1), np.ones(np.prod(self.shape))])
        with torch.inference_mode(False):
            return floats(voxels.T.astype(float) @ self.affine.T, device)


@dataclass(frozen=True)
class Volumes:
    voxels: Tensor  # (frame, x, y, z), with black at 0
    affine: Array  # (4, 4) voxel to mm

    @classmethod
    def of(cls, images: NDArray, affine: Array, device: torch.device) -> "Volumes":
        """(frame, x, y, z) images of any scale, from 0 to 255 and no finer than needed. What is no number is black."""
        shrink, frames = _Shrinking(images.shape[1:], affine, FINE, device), []
        black = float(
            images.min(where=np.isfinite(images), initial=np.inf) if images.dtype.kind == "f" else images.min()
        )
        for image in images:  # one at a time, since a whole cycle of floats can take gigabytes
            frame = torch.from_numpy(np.array(image, np.uint8 if image.dtype == np.uint8 else np.float32)).to(device)
            frames.append(shrink((frame - black).nan_to_num_(0, 0, 0)))
        voxels = torch.stack(frames)
        return cls(voxels.mul_(_WHITE / voxels.max().clamp(min=1e-30)), shrink.affine)

    def coarse(self, frames: list[int]) -> "Volumes":
        shrink = _Shrinking(self.voxels.shape[1:], self.affine, COARSE, self.voxels.device)
        return Volumes(shrink(self.voxels[frames].float()), shrink.affine)

    def to_sampling(self) -> Array:
        """(3, 4) from mm to the coordinates of `grid_sample`, which run from -1 to 1 and are in reverse order."""
        size = np.array(self.voxels.shape[1:])
        return (affine_of(np.diag(2 / size), 1 / size - 1) @ np.linalg.inv(self.affine))[[2, 1, 0]]

    def sample(self, frames: slice, places: Tensor, mode: str = "bilinear") -> Tensor:
        """(frame, place) values at (place, 3) sampling coordinates."""
        voxels = self.voxels[None, frames].to(places.device).float()
        return functional.grid_sample(voxels, places[None, None, None], mode, align_corners=False)[0, :, 0, 0]

    def crops(self, poses: Array, grid: Grid, frames: slice = slice(None)) -> Tensor:
        """(frame, pose, x, y, z) at (pose, 4, 4)."""
        device = self.voxels.device
        places = grid.places(device) @ floats(self.to_sampling() @ poses, device).mT
        return self.sample(frames, places.flatten(0, 1)).unflatten(1, (len(poses), *grid.shape))


class _Shrinking:
    """Averages each axis down to a spacing with a triangular kernel, alike from either end."""

    def __init__(self, shape: tuple[int, ...], affine: Array, spacing: float, device: torch.device) -> None:
        counts = np.clip(np.round(shape * np.linalg.norm(affine[:3, :3], axis=0) / spacing), 1, shape)
        steps = shape / counts
        self.affine, self.matrices = affine @ affine_of(np.diag(steps), (steps - 1) / 2), []
        for old, new, step in zip(shape, counts, steps, strict=True):
            weights = np.maximum(1 - np.abs((np.arange(old)[:, None] + 0.5) / step - np.arange(new) - 0.5), 0)
            self.matrices.append(floats(weights / weights.sum(axis=0), device))

    def __call__(self, voxels: Tensor) -> Tensor:
        for matrix in reversed(self.matrices):
            voxels = (voxels @ matrix).movedim(-1, -3)
        return voxels.contiguous()


def standardised(crops: Tensor) -> Tensor:
    """(crop, x, y, z), each with zero mean and unit variance."""
    centred = crops - crops.mean((1, 2, 3), keepdim=True)
    return centred / (centred.square().mean((1, 2, 3), keepdim=True).sqrt() + 1e-4)


def floats(values: Array, device: torch.device) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(values, np.float32)).to(device, non_blocking=True)


def affine_of(linear: Array, shift: Array) -> Array:
    return np.vstack([np.column_stack([linear, shift]), [0, 0, 0, 1]])


def transformed(points: Array, affine: Array) -> Array:
    return points @ affine[:3, :3].T + affine[:3, 3]


@cache
def centred_template(side: int) -> Array:
    return template(side) - template(side).mean(axis=(0, 1))


def nearest_rotation(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left * [1, 1, np.linalg.det(left @ right)] @ right


def pose_of(mesh: Array) -> Array:
    """The turn, scaling and shift that take the centred template closest to a (2, vertex, 3) mesh."""
    start, points = centred_template(side_of(mesh)).reshape(-1, 3), mesh.reshape(-1, 3).astype(float)
    products = points.T @ start
    turn = nearest_rotation(products)
    return affine_of(turn * (turn * products).sum() / np.square(start).sum(), points.mean(axis=0))
