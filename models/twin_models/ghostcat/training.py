"""Training the pose network and Stage I from arrays, in place and on each network's own device."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from twin_models.ghostcat.batches import draw_crops, draw_views, template_noise
from twin_models.ghostcat.losses import chamfer_loss, mesh_loss, pose_loss, segmentation_loss
from twin_models.ghostcat.pose import PoseNetwork
from twin_models.ghostcat.stage_one import StageOne, sampled
from twin_models.ghostcat.subjects import Subject
from twin_models.optimisation import Schedule, optimise

VIEWS, CROPS = 16, 4  # in a batch

Report = Callable[[int, float], None] | None


def train_pose(
    network: PoseNetwork,
    subjects: Sequence[Subject],
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Report = None,
) -> None:
    device = next(network.parameters()).device

    def loss_at(step: int) -> Tensor:
        crops, votes, present = draw_views(subjects, VIEWS, np.random.default_rng(step), device)
        logits, found = network(crops)
        return pose_loss(logits, found, votes, present)

    optimise(network, loss_at, schedule, checkpoint, progress)


def train_stage_one(
    network: StageOne,
    subjects: Sequence[Subject],
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Report = None,
    *,
    overfit: bool = False,
) -> None:
    device = next(network.parameters()).device
    surface_loss = mesh_loss if network.design.anatomical else chamfer_loss

    def loss_at(step: int) -> Tensor:
        random = np.random.default_rng(step)
        batch = draw_crops(subjects, CROPS, random, device, plain=overfit)
        found = network(batch.crops, 0.0 if overfit else template_noise(CROPS, random, device))
        loss = segmentation_loss(sampled(found.logits, batch.points), batch.labels)
        if found.meshes:
            loss = loss + (surface_loss(found.meshes, batch.meshes) * batch.present).mean() / 2
        return loss

    optimise(network, loss_at, schedule, checkpoint, progress)
