"""Crops as other hearts, probes and scanners would give them."""

from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from twin_models.ghostcat.scans import Grid, Volumes, affine_of, floats, transformed
from twin_models.ghostcat.template import mirrored
from twin_models.template.rows import Array, unit

_FACTORS = np.array(list(combinations_with_replacement(range(4), 3)))  # of (x, y, z, 1), for every term of a cubic
_CURVED = (_FACTORS < 3).sum(axis=1) > 1
_REACH = 50.0  # mm at which a term is 1
_MIRRORED = 0.2  # the share of crops; an export's handedness cannot be trusted


def _terms(points: Array) -> Array:
    scaled = np.concatenate([points / _REACH, np.ones_like(points[..., :1])], axis=-1)
    return scaled[..., _FACTORS[:, 0]] * scaled[..., _FACTORS[:, 1]] * scaled[..., _FACTORS[:, 2]]


@cache
def _grid_terms(grid: Grid, device: torch.device) -> Tensor:
    return floats(_terms(grid.places(torch.device("cpu")).numpy()[:, :3]), device)


@dataclass(frozen=True)
class Warp:
    """Takes a crop's mm to the scan's: a cubic bend, then an affine map."""

    affine: Array  # (4, 4)
    bend: Array  # (term, 3) mm

    @classmethod
    def drawn(cls, pose: Array, random: Generator, strength: float = 1.0) -> "Warp":
        """Near this pose, with the heart stretched, bent and sometimes mirrored."""
        stretch = random.normal(0, 0.025 * strength, (3, 3)) + np.diag(random.normal(0, 0.03 * strength, 3))
        linear = (np.eye(3) + (stretch + stretch.T) / 2) * [1, -1 if random.random() < _MIRRORED * strength else 1, 1]
        bend = random.normal(0, random.uniform(0, 2 * strength), (len(_FACTORS), 3)) * _CURVED[:, None]
        return cls(pose @ affine_of(linear, np.zeros(3)), bend)

    def to_scan(self, points: Array) -> Array:
        return transformed(points + _terms(points) @ self.bend, self.affine)

    def to_crop(self, meshes: Array) -> Array:
        points = bent = transformed(meshes, np.linalg.inv(self.affine))
        for _ in range(4):
            points = bent - _terms(points.clip(-1.3 * _REACH, 1.3 * _REACH)) @ self.bend
        return points if np.linalg.det(self.affine) > 0 else points[..., mirrored(), :]

    def crops(self, volumes: Volumes, frames: slice, grid: Grid, device: torch.device) -> Tensor:
        """(frame, x, y, z) from 0 to 1."""
        sampling = volumes.to_sampling() @ self.affine
        weights = self.bend @ sampling[:, :3].T
        weights[~_CURVED] = (sampling * [_REACH, _REACH, _REACH, 1]).T
        return volumes.sample(frames, _grid_terms(grid, device) @ floats(weights, device)).view(-1, *grid.shape) / 255


def misplaced(random: Generator, tilt: float, spin: float, shift: float, scale: float) -> Array:
    """A (4, 4) error of pose with these standard deviations: degrees, degrees, mm and a share."""
    turn = Rotation.from_euler("zxy", random.normal(0, [spin, tilt, tilt]), degrees=True).as_matrix()
    return affine_of(turn * np.exp(random.normal(0, scale)), random.normal(0, shift, 3))


def rescanned(crops: Tensor, grid: Grid, random: Generator) -> Tensor:
    """(frame, x, y, z) under one draw of a scanner's settings. Outside the sector stays black."""
    terms = _grid_terms(grid, crops.device)
    sector = (crops * 100).clamp(max=1)
    if random.random() < 0.2:  # a narrower sector, or a shadow
        edge = np.r_[unit(random.normal(size=3)), -random.uniform(0.6, 1.2)] * random.uniform(5, 40)
        beyond = (terms[:, ~_CURVED] @ floats(edge, crops.device)).sigmoid().view(grid.shape)
        sector = sector * (1 - min(1, random.uniform(0.6, 1.4)) * beyond)
    gains = random.normal(0, random.uniform(0, 0.12), len(_FACTORS)) * (_REACH / grid.half_size.max()) ** 3
    gains[~_CURVED] = random.normal(0, [0.1, 0.1, 0.2, 0]) * _REACH / grid.half_size.max()  # most along the depth
    crops = (
        (crops + 1e-4).log() * np.exp(random.uniform(-0.5, 0.6))
        + (terms @ floats(gains, crops.device)).view(grid.shape)
    ).exp()
    crops = crops * sector.sum() / ((crops * sector).sum() + 1e-6)  # from here on, 1 is the sector's mean
    if random.random() < 0.5:
        crops = crops * (_noise(crops, random, random.uniform(1, 2.2)) * random.uniform(0, 0.35)).exp()
    if random.random() < 0.3:
        crops = crops + _noise(crops, random, 1) * random.uniform(0, 0.35)
    if random.random() < 0.5:
        crops = _refocused(crops, random)
    black, white = random.uniform(-0.4, 0.55) * (random.random() < 0.6), random.uniform(1.6, 6)
    return (crops.clamp(max=white) - black).clamp(min=0) * sector


def surrounded(crops: Tensor, random: Generator) -> Tensor:
    """With tissue beyond the sector too, so that the sector's outline is not needed to find the heart."""
    sector, tissue = (crops * 100).clamp(max=1), heartless(torch.ones_like(crops), random)
    return crops + (1 - sector) * tissue * crops.sum() / (sector.sum() + 1) / tissue.mean()


def heartless(crops: Tensor, random: Generator) -> Tensor:
    """Speckled patches of any size and contrast, in the crops' sector or filling them. Some hold a bare dark hollow."""
    patches = _noise(crops, random, random.uniform(2.5, 16)) * np.exp(random.uniform(-2, 1.5))
    tissue = (patches if random.random() < 0.6 else 2 - 3 * patches.abs()).sigmoid()  # blobs or sheets
    if random.random() < 0.45:
        radii, offsets = random.uniform(0.13, 0.36) * random.uniform(0.8, 1.25, 3), random.normal(0, 0.04, 3)
        lines = [
            ((np.arange(size) - size / 2) / crops.shape[1] - offset) / radius
            for size, offset, radius in zip(
                crops.shape[1:], offsets, radii * [1, 1, random.uniform(1, 1.5)], strict=True
            )
        ]
        x, y, z = (floats(line**2, crops.device) for line in lines)
        inside = ((1 - x[:, None, None] - y[:, None] - z) * random.uniform(4, 20)).sigmoid()
        tissue = (tissue + random.uniform(0, 2)) * (1 - random.uniform(0.5, 1) * inside)
    speckle = (_noise(crops, random, random.uniform(1, 2)) * random.uniform(0.05, 0.5)).exp()
    return tissue * speckle * ((crops * 100).clamp(max=1) if random.random() < 0.7 else 1)


def _noise(like: Tensor, random: Generator, grain: float) -> Tensor:
    """Normal values `grain` voxels apart, interpolated."""
    generator = torch.Generator(like.device).manual_seed(int(random.integers(2**62)))
    knots = [max(2, round(size / grain)) for size in like.shape[1:]]
    values = torch.randn((len(like), 1, *knots), generator=generator, device=like.device)
    return (values if grain == 1 else functional.interpolate(values, like.shape[1:], mode="trilinear"))[:, 0]


def _refocused(crops: Tensor, random: Generator) -> Tensor:
    """Blurred, by another amount along each axis, or sharpened."""
    for axis, amount in enumerate(random.uniform(0, 0.7, 3) * random.choice([1, -0.5], p=[0.75, 0.25]), start=1):
        crops = crops.lerp((crops.roll(1, axis) + crops.roll(-1, axis)) / 2, float(amount))
    return crops
