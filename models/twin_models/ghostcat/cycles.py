"""Training Stage II on whole cycles, of which only a few frames are labelled."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from twin_models.ghostcat.augmentation import Warp, misplaced, rescanned
from twin_models.ghostcat.inference import run_stage_one
from twin_models.ghostcat.losses import cycle_loss
from twin_models.ghostcat.measures import cavity_volume
from twin_models.ghostcat.scans import Volumes, floats, pose_of, transformed
from twin_models.ghostcat.stage_one import CROP, StageOne
from twin_models.ghostcat.stage_two import LEAST_FRAMES, StageTwo
from twin_models.ghostcat.training import Report
from twin_models.optimisation import Schedule, optimise
from twin_models.template.rows import Array

SMOOTHING = 0.25  # the weight of jitter in the loss; more takes away the heart's own acceleration

_VERSIONS = 4  # of each cycle: as scanned, then disturbed


class Cycle(NamedTuple):
    """What Stage I made of a clip, and what it should have made, in the crop's mm."""

    tokens: Tensor  # (frame, feature)
    meshes: Tensor  # (frame, 2, vertex, 3)
    pseudo: Tensor


@torch.no_grad()
def pseudo_ground_truth(overfitted: StageOne, volumes: Volumes, frames: Sequence[int], labelled: Array) -> Array:
    """(frame, 2, vertex, 3) mm from a network overfitted to the `labelled` meshes of these frames.

    What it still gets wrong in those frames is taken out of the others too, by how alike their volumes are.
    """
    pose = pose_of(labelled.mean(axis=0))
    meshes = run_stage_one(overfitted, volumes.crops(pose[None], CROP)[:, 0])[1]
    found = transformed(meshes.double().cpu().numpy(), pose)
    sizes = cavity_volume(found)
    likeness = 1 / (np.abs(sizes[:, None] - sizes[frames]) + 1e-6)
    return found + np.tensordot(likeness / likeness.sum(axis=1, keepdims=True), labelled - found[frames], 1)


@torch.no_grad()
def versions(network: StageOne, volumes: Volumes, pseudo: Array, random: Generator) -> list[Cycle]:
    """One clip as Stage I sees it under several poses and scanner settings."""
    device, pose, cycles = volumes.voxels.device, pose_of(pseudo.mean(axis=0)), []
    for version in range(_VERSIONS):
        warp = Warp.drawn(pose @ misplaced(random, 2, 6, 1.5, 0.03), random, min(version, 1))
        crops = warp.crops(volumes, slice(None), CROP, device)
        _, meshes, tokens = run_stage_one(network, rescanned(crops, CROP, random) if version else crops)
        cycles.append(Cycle(tokens, meshes, floats(warp.to_crop(pseudo), device)))
    return cycles


def train_stage_two(
    network: StageTwo,
    cycles: Sequence[Cycle],
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Report = None,
) -> None:
    def loss_at(step: int) -> Tensor:
        random = np.random.default_rng(step)
        cycle = cycles[int(random.integers(len(cycles)))]
        frames = np.roll(np.arange(len(cycle.meshes)), random.integers(len(cycle.meshes)) * (random.random() < 0.3))
        if len(frames) >= 2 * LEAST_FRAMES and random.random() < 0.15:
            frames = frames[::2]
        tokens, meshes, pseudo = (part[frames.tolist()] for part in cycle)
        kept = floats(random.choice([0, 1.25], tokens.shape[1], p=[0.2, 0.8]), tokens.device)  # dropout, seeded
        return cycle_loss(network(tokens * kept, meshes), pseudo, SMOOTHING)

    optimise(network, loss_at, schedule, checkpoint, progress)
    network.trained.fill_(1)
