"""Random training batches for the pose network and Stage I, some of whose crops hold no ventricle."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.spatial.transform import Rotation
from torch import Tensor

from twin_models.ghostcat.augmentation import Warp, heartless, misplaced, rescanned, surrounded
from twin_models.ghostcat.pose import VIEW
from twin_models.ghostcat.scans import affine_of, floats, nearest_rotation, pose_of
from twin_models.ghostcat.stage_one import CROP
from twin_models.ghostcat.subjects import Subject
from twin_models.ghostcat.surfaces import mode_count, modes
from twin_models.template.rows import Array, unit

_HEARTLESS, _ASTRAY = 0.05, 0.015  # shares of crops: with no heart, and far from it
_UNTOUCHED = 0.15  # with the scan's own intensities
_SCATTERED = 2000  # points at which the segmentation is scored, beside two near each vertex
_TEMPLATE_NOISE = 0.7  # mm


class Batch(NamedTuple):
    crops: Tensor  # (crop, x, y, z)
    meshes: Tensor  # (crop, 2, vertex, 3) mm in the crop
    points: Tensor  # (crop, point, 3) likewise
    labels: Tensor  # (crop, point)
    present: Tensor  # (crop,) 0 where there is no ventricle


def draw_views(subjects: Sequence[Subject], count: int, random: Generator, device: torch.device) -> list[Tensor]:
    """The pose network's (view, x, y, z) crops, their (view, 10) right votes, and whether each has a heart."""
    crops, votes, present = [], [], random.random(count) > _HEARTLESS
    for has_heart in present:
        subject = subjects[int(random.integers(len(subjects)))]
        frame = int(random.integers(len(subject.meshes)))
        pose = pose_of(subject.meshes[frame])
        if random.random() < 0.4:
            error = affine_of(
                Rotation.random(None, random).as_matrix(), random.normal(0, random.choice([20, 20, 50]), 3)
            )
        else:
            error = misplaced(random, random.uniform(3, 20), 360, random.uniform(2, 10), 0)
        view = affine_of(nearest_rotation(pose[:3, :3]) * np.exp(random.uniform(-0.15, 0.2)), pose[:3, 3]) @ error
        warp = Warp(Warp.drawn(view, random).affine, np.zeros((20, 3)))
        crop = warp.crops(subject.coarse, slice(frame, frame + 1), VIEW, device)
        crop = crop if has_heart else heartless(crop, random)
        crop = surrounded(crop, random) if random.random() < 0.25 else crop
        crops.append(crop if random.random() < _UNTOUCHED else rescanned(crop, VIEW, random))
        seen = np.linalg.solve(warp.affine, pose)
        votes.append(np.r_[seen[:3, 3], unit(seen[:3, 2]), unit(seen[:3, 0]), np.linalg.slogdet(seen)[1] / 3])
    return [torch.cat(crops), floats(np.array(votes), device), floats(present.astype(float), device)]


def draw_crops(subjects: Sequence[Subject], count: int, random: Generator, device: torch.device, plain: bool) -> Batch:
    """`plain` crops are hardly disturbed, so that a network overfits them."""
    drawn = [_crop(subjects[index], random, device, plain) for index in random.integers(len(subjects), size=count)]
    crops, *rest = zip(*drawn, strict=True)
    return Batch(torch.cat(crops), *(floats(np.array(part), device) for part in rest))


def template_noise(count: int, random: Generator, device: torch.device) -> Tensor:
    """(crop, 2, vertex, 3) smooth displacements, so that no vertex always samples the bottleneck in one place."""
    basis = modes(device)[:, : mode_count(4)]
    spread = _TEMPLATE_NOISE * np.sqrt(basis.shape[0] / basis.shape[1])
    return basis @ floats(random.normal(0, spread, (count, 2, basis.shape[1], 3)), device)


def _crop(
    subject: Subject, random: Generator, device: torch.device, plain: bool
) -> tuple[Tensor, Array, Array, Array, bool]:
    frame = int(random.integers(len(subject.meshes)))
    # A cycle has one pose, which lies anywhere between those of its frames.
    pose = pose_of(np.tensordot(random.dirichlet(np.ones(len(subject.meshes))), subject.meshes, 1))
    doubt = 0.15 if plain else random.uniform(0.2, 1.3)
    pose = pose @ misplaced(random, 6 * doubt, 18 * doubt, 4 * doubt, 0.07 * doubt)
    warp = Warp.drawn(pose, random, 0 if plain else 1)
    mesh, chance = warp.to_crop(subject.meshes[frame]), 1 if plain else random.random()
    if chance < _ASTRAY:
        away = affine_of(
            Rotation.random(None, random).as_matrix(), unit(random.normal(size=3)) * random.uniform(55, 90)
        )
        warp = Warp(warp.affine @ away, warp.bend)
    crop = warp.crops(subject.fine, slice(frame, frame + 1), CROP, device)
    present = chance >= _ASTRAY + _HEARTLESS
    if not present and chance >= _ASTRAY:
        crop = heartless(crop, random)
    if not plain and random.random() > _UNTOUCHED:
        crop = rescanned(surrounded(crop, random) if random.random() < 0.1 else crop, CROP, random)
    near = np.repeat(mesh.reshape(-1, 3), 2, axis=0)
    points = np.vstack(
        [near + random.normal(0, 4, near.shape), random.uniform(-1, 1, (_SCATTERED, 3)) * CROP.half_size]
    )
    return crop, mesh, points, subject.labels_at(frame, warp.to_scan(points)) * np.float32(present), present
