"""Finds the LV's centre, size, long axis and turn about that axis, however the probe and the array were turned.

Every cell of a coarse crop votes. The first votes come from tiles of the whole scan; the later ones from crops already
turned to the last answer, where the network has learnt most.
"""

from itertools import product

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor, nn

from twin_models.devices import mixed_precision
from twin_models.ghostcat.scans import Grid, Volumes, affine_of, nearest_rotation, standardised, transformed
from twin_models.ghostcat.unet import UNet
from twin_models.template.rows import Array

VIEW, CELLS = Grid((32, 32, 32), 5.5), Grid((8, 8, 8), 22.0)
CENTRE, AXIS, LATERAL, SIZE = slice(0, 3), slice(3, 6), slice(6, 9), 9  # a vote's parts; the size is a logarithm
OFFSET = 25.0  # mm, the unit in which the network gives the way to the centre

_TILE = 60.0  # mm between the first crops
_RIVALS = 4
_SPINS = np.stack([affine_of(Rotation.from_euler("z", k * np.pi / 2).as_matrix(), np.zeros(3)) for k in range(4)])


class PoseNetwork(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (24, 48, 64)) -> None:
        super().__init__()
        self.unet = UNet(widths, rises=len(widths) - 2)
        self.head = nn.Linear(widths[1], 11)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """(crop, cell) logits of being in the ventricle, and (crop, cell, 10) votes in the crop's frame."""
        with mixed_precision(crops.device):
            features = self.unet(standardised(crops))[1][-1]
        answers = self.head(features.flatten(2).mT.float())
        centres = CELLS.places(crops.device)[:, :3] + OFFSET * answers[..., CENTRE]
        return 4 * answers[..., 10] - 3, torch.cat([centres, answers[..., 3:9], answers[..., 9:10] / 4], dim=-1)


def find_pose(network: PoseNetwork, coarse: Volumes) -> Array:
    """The (4, 4) mean pose over the frames. It is a guess even where there is no heart."""
    views = _tiles(coarse)
    for _ in range(3):
        evidence, votes = _poll(network, coarse, views)
        views = np.stack([_rigid(votes[best]) for best in np.argsort(-evidence)[:_RIVALS]])
    view = views[0]
    for _ in range(2):
        vote = _poll(network, coarse, view @ _SPINS)[1].mean(axis=0)
        view = _rigid(vote)
    return view @ np.diag([*[np.exp(vote[SIZE])] * 3, 1])


def _tiles(coarse: Volumes) -> Array:
    shape = np.array(coarse.voxels.shape[1:])
    counts = np.ceil(shape * np.linalg.norm(coarse.affine[:3, :3], axis=0) / _TILE).astype(int)
    voxels = (np.array(list(product(*map(range, counts)))) + 0.5) * shape / counts - 0.5
    return np.stack([affine_of(np.eye(3), centre) for centre in transformed(voxels, coarse.affine)])


def _poll(network: PoseNetwork, coarse: Volumes, views: Array) -> tuple[Array, Array]:
    """For each of the (view, 4, 4), how surely it holds a ventricle, and its vote in the scan's frame."""
    answers = [network(part) for part in coarse.crops(views, VIEW).flatten(0, 1).split(64)]
    logits, cells = (torch.cat(parts).unflatten(0, (-1, len(views))) for parts in zip(*answers, strict=True))
    weights = logits.sigmoid().square() + 1e-9
    votes = ((weights[..., None] * cells).sum((0, 2)) / weights.sum((0, 2))[:, None]).double().cpu().numpy()
    for part in (CENTRE, AXIS, LATERAL):
        votes[:, part] = np.einsum("vij,vj->vi", views[:, :3, :3], votes[:, part])
    votes[:, CENTRE] += views[:, :3, 3]
    return logits.topk(8).values.mean((0, 2)).cpu().numpy(), votes


def _rigid(vote: Array) -> Array:
    """The long axis is the surer direction, so the lateral one gives way to it."""
    return affine_of(nearest_rotation(np.column_stack([vote[LATERAL] / 1000, np.zeros(3), vote[AXIS]])), vote[CENTRE])
