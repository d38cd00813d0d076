"""How far each network's answer is from the truth."""

import torch
from torch import Tensor
from torch.nn import functional

from twin_models.ghostcat.pose import AXIS, CELLS, CENTRE, LATERAL, OFFSET, SIZE
from twin_models.ghostcat.surfaces import grid_of, normals, volumes
from twin_models.ghostcat.template import SIDE

_STEP_WEIGHTS = (0.1, 0.15, 0.25, 0.5)
_VOTING_RADIUS = 38.0  # mm from the centre


def pose_loss(logits: Tensor, votes: Tensor, true: Tensor, present: Tensor) -> Tensor:
    """`true` is each crop's (crop, 10) right vote, and `present` is 0 for crops with no heart."""
    away = (CELLS.places(true.device)[:, :3] - true[:, None, CENTRE]).norm(dim=-1)
    near = ((_VOTING_RADIUS - away) / 4).sigmoid() * present[:, None]
    errors = votes - true[:, None]
    lengths = _length(errors[..., CENTRE] / OFFSET) + _length(errors[..., AXIS]) + _length(errors[..., LATERAL])
    voting = (near * (lengths + 2 * errors[..., SIZE].abs())).sum() / (near.sum() + 1)
    return voting + 10 * functional.binary_cross_entropy_with_logits(logits, near)


def segmentation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy plus Dice loss, of (crop, point, 2) logits of lying inside each surface."""
    true, found = torch.stack([labels == 1, labels > 0], dim=-1).float(), logits.sigmoid()
    entropy = functional.binary_cross_entropy_with_logits(logits, true)
    true, found = (torch.stack([inside[..., 0], inside[..., 1] * (1 - inside[..., 0])]) for inside in (true, found))
    overlap, total = (found * true).sum((1, 2)), (found.square() + true.square()).sum((1, 2))
    return 2 * entropy + 1 - ((2 * overlap + 1) / (total + 1)).mean()


def mesh_loss(steps: list[Tensor], true: Tensor) -> Tensor:
    """(crop,) for meshes whose vertices match the truth's. Images show little of sliding, so that counts less."""
    found, last = torch.stack(steps), steps[-1]
    errors = found - true
    # Along the mean of both normals, sliding round a curved wall is no error.
    across = (errors * functional.normalize(normals(found.detach()) + normals(true), dim=-1)).sum(-1).abs()
    height = errors[..., -SIDE:, 2].abs().mean((-1, -2))
    each = (across + 0.2 * _length(errors)).mean((-1, -2)) + 0.15 * height
    sizes = (volumes(last) / volumes(true) - 1).abs().mean(-1)
    return sum(weight * one for weight, one in zip(_STEP_WEIGHTS, each, strict=True)) + _edges(errors[-1]) + sizes


def chamfer_loss(steps: list[Tensor], true: Tensor) -> Tensor:
    """(crop,) for the baselines, which know no matching vertices: chamfer, normal, edge and Laplacian terms."""
    total, targets, outward = true.new_zeros(len(true)), true.flatten(0, 1), normals(true)
    for weight, found in zip(_STEP_WEIGHTS, steps, strict=True):
        with torch.no_grad():
            gaps = torch.cdist(found.flatten(0, 1), targets).unflatten(0, (-1, 2))
            to_true, to_found = gaps.min(-1).indices[..., None], gaps.min(-2).indices[..., None]
        chamfer = _length(found - true.take_along_dim(to_true, 2)) + _length(true - found.take_along_dim(to_found, 2))
        turned = 1 - (normals(found) * outward.take_along_dim(to_true, 2)).sum(-1)
        grid = grid_of(found)
        bending = grid.diff(2, -3) + (grid.roll(1, -2) + grid.roll(-1, -2) - 2 * grid)[..., 1:-1, :, :]
        total = total + weight * ((chamfer / 2 + turned).mean((1, 2)) + 0.3 * _length(bending).mean((1, 2, 3)))
    return total + 0.05 * _edges(steps[-1])


def cycle_loss(found: Tensor, pseudo: Tensor, smoothing: float) -> Tensor:
    """The paper's three terms for (frame, 2, vertex, 3) meshes, and the jitter weighted by `smoothing`."""
    errors = found - pseudo
    squared = errors.square().sum(-1).mean() / 8 + (errors * normals(pseudo)).sum(-1).square().mean()
    (cavity, wall), wanted = volumes(found).unbind(-1), volumes(pseudo)[:, 0]
    sizes = 200 * (cavity / wanted - 1).square().mean() + 50 * (wall / wall.mean().detach()).var()
    return squared + sizes + smoothing * _length(found.diff(2, 0)).mean()


def _edges(points: Tensor) -> Tensor:
    """(crop,) mean length of the differences along rings and meridians."""
    grid = grid_of(points)
    return (_length(grid.diff(1, -3)) + _length(grid - grid.roll(1, -2))[..., 1:, :]).mean((1, 2, 3)) / 2


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(-1) + 1e-4).sqrt()
