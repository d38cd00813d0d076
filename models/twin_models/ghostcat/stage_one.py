"""Stage I: segments a crop in the LV's frame, and deforms the template by what the voxel features show."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GraphConv

from twin_models.devices import mixed_precision
from twin_models.ghostcat.scans import Grid, centred_template, floats, standardised
from twin_models.ghostcat.surfaces import TOP_DEGREE, VERTICES, adjacency, normals, smoothed
from twin_models.ghostcat.template import SIDE, ellipsoid
from twin_models.ghostcat.unet import UNet

CROP = Grid((48, 48, 64), 2.0)
GRAPH_WIDTH = 48
TEMPORAL_LAYER = 2  # the step whose graph features Stage II reads

# For each step, from the bottleneck to the finest level: how far a vertex may move, in mm, and how smoothly.
_LIMITS = (24.0, 12.0, 6.0, 3.0)
_DEGREES = (4, 7, 10, TOP_DEGREE)
_SAMPLED = 20  # channels that a level is reduced to first, since sampling is slow
_STEEPNESS = 4.0
_NEIGHBOURHOOD = 3  # further places that learned sampling looks at


@dataclass(frozen=True)
class Design:
    """GHOST-CAT by default. The baselines are other settings of the same parts."""

    widths: tuple[int, ...] = (32, 48, 64, 80)
    features: Literal["decoder", "encoder"] | None = "decoder"  # what the graph samples; None is no graph
    learned_sampling: bool = False  # about each vertex, as in Voxel2Mesh
    anatomical: bool = True  # an LV template, limited steps and matched vertices; else spheres and chamfer distance


DESIGNS = {
    "GHOST-CAT Stage I": Design(),
    "Encoder sampling": Design(features="encoder"),
    "U-Net alone (our version)": Design(features=None),
    "Voxel2Mesh-style (our version)": Design(learned_sampling=True, anatomical=False),
    "MeshDeformNet-style (our version)": Design(features="encoder", anatomical=False),
}


class Prediction(NamedTuple):
    logits: Tensor  # (crop, 2, x, y, z) of lying inside each surface, at half the resolution and to be interpolated
    meshes: list[Tensor]  # (crop, 2, vertex, 3) mm after each step
    features: list[Tensor]  # (crop, vertex, GRAPH_WIDTH) after each step


class StageOne(nn.Module):
    def __init__(self, design: Design) -> None:
        super().__init__()
        self.design, self.unet = design, UNet(design.widths, rises=3)
        levels = list(zip(design.widths[::-1], _LIMITS, _DEGREES, strict=True)) if design.features else []
        self.steps = nn.ModuleList(_Step(design, *level) for level in levels)
        if levels:
            self.identities = nn.Parameter(torch.randn(VERTICES * GRAPH_WIDTH) * 0.02)
        self.classifier = nn.Conv3d(design.widths[0], 2, 1)
        ball = np.stack([ellipsoid(radius, radius, 24.0) + np.array([0, 0, 24]) for radius in (28.0, 36.0)])
        self.template: Tensor
        self.register_buffer("template", torch.tensor(centred_template(SIDE) if design.anatomical else ball).float())

    def forward(self, crops: Tensor, noise: Tensor | float = 0.0) -> Prediction:
        """Of (crop, x, y, z) intensities. `noise` displaces the template."""
        with mixed_precision(crops.device):
            encoded, decoded = self.unet(standardised(crops))
            logits = _STEEPNESS * self.classifier(decoded[-1].relu())
        meshes, features = [], []
        if self.steps:
            mesh, hidden = self.template.expand(len(crops), -1, -1, -1) + noise, self.identities.view(VERTICES, -1)
            for step, level in zip(self.steps, encoded if self.design.features == "encoder" else decoded, strict=True):
                mesh, hidden = step(level, mesh, hidden)
                meshes.append(mesh)
                features.append(hidden)
        return Prediction(logits.float().contiguous(), meshes, features)


class _Step(nn.Module):
    """One deformation. A node of the graph is an endocardial vertex with the epicardial one across the wall."""

    def __init__(self, design: Design, channels: int, limit: float, degree: int) -> None:
        super().__init__()
        self.limited, self.limit, self.degree = design.anatomical, limit, degree
        self.reduction = nn.Linear(channels, _SAMPLED, bias=False)
        self.looks = nn.Linear(_SAMPLED, 3 * _NEIGHBOURHOOD) if design.learned_sampling else None
        self.entry = nn.Linear(2 * (_SAMPLED + 3), GRAPH_WIDTH)
        self.overview = nn.Linear(GRAPH_WIDTH, GRAPH_WIDTH)
        self.convolutions = nn.ModuleList(GraphConv(GRAPH_WIDTH, GRAPH_WIDTH) for _ in range(2))
        self.exit = nn.Linear(GRAPH_WIDTH, 2 * 4)
        nn.init.zeros_(self.exit.weight)
        nn.init.zeros_(self.exit.bias)

    def forward(self, level: Tensor, mesh: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        with mixed_precision(mesh.device):
            level = self.reduction(level.movedim(1, -1)).movedim(-1, 1)
        places = mesh.detach()
        seen = sampled(level, places)
        if self.looks:
            around = places[..., None, :] + 5 * self.looks(seen).tanh().unflatten(-1, (-1, 3))
            seen = (seen + sampled(level, around).mean(-2)) / 2
        hidden = hidden + self.entry(torch.cat([seen, places / 25], dim=-1).transpose(1, 2).flatten(2))
        nodes = (hidden + self.overview(hidden.relu().mean(1, keepdim=True))).flatten(0, 1)
        for convolution in self.convolutions:
            nodes = nodes + convolution(nodes.relu(), adjacency(len(mesh), mesh.device))
        hidden = functional.layer_norm(nodes, [GRAPH_WIDTH]).view_as(hidden)
        moves = self.exit(hidden).unflatten(-1, (2, 4)).transpose(1, 2)
        shifts = moves[..., :3] + moves[..., 3:] * normals(mesh.detach())
        if not self.limited:
            return mesh + 2 * shifts, hidden
        shifts = smoothed(shifts, self.degree) / 4
        return mesh + self.limit * shifts * (1 + shifts.square().sum(-1, keepdim=True)).rsqrt(), hidden


def sampled(level: Tensor, places: Tensor) -> Tensor:
    """(crop, ..., channel) trilinear samples of (crop, channel, x, y, z) at (crop, ..., 3) mm in the crop."""
    grid = (places / floats(CROP.half_size, places.device)).flip(-1).reshape(len(places), 1, 1, -1, 3)
    values = functional.grid_sample(level.float(), grid, padding_mode="border", align_corners=False)
    return values[:, :, 0, 0].mT.reshape(*places.shape[:-1], -1)
