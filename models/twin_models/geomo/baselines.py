"""The networks that the paper sets against GeoMo-Net. All get its features, side by side, and its width and head."""

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn import functional
from torch_geometric.nn import GATConv

from twin_models.geomo.features import Features, channels
from twin_models.geomo.graph import GraphConvolution, Mesh
from twin_models.geomo.network import DEPTH, WIDTH, Answer, Head, ScarNetwork

_NEIGHBOURS = 16  # of a centroid, in PointNet++
_CENTROIDS = (192, 48)


def _inputs(thickness: bool) -> int:
    geometry, motion = channels(thickness)
    return geometry + sum(motion)


def _timeless(features: Features) -> Tensor:
    """(case, node, 3 channel) for the networks that know no time: each feature's mean and its extremes."""
    values = features.joined()
    return torch.cat([values.mean(dim=0), values.amin(dim=0), values.amax(dim=0)], dim=-1)


def _mlp(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH), nn.LayerNorm(WIDTH))


class GAT(ScarNetwork):
    """Graph attention (Veličković et al. 2018)."""

    def __init__(self, thickness: bool = True) -> None:
        super().__init__(thickness)
        self.first, self.norm, self.head = _mlp(3 * _inputs(thickness)), nn.LayerNorm(WIDTH), Head()
        self.layers = nn.ModuleList(GATConv(WIDTH, WIDTH // 2, heads=2) for _ in range(DEPTH))

    def forward(self, features: Features, mesh: Mesh) -> Answer:
        hidden = self.first(_timeless(features))
        cases, nodes = hidden.shape[:2]
        shifts = nodes * torch.arange(cases, device=mesh.device)[:, None]
        edges = (mesh.neighbours.pairs[:, None] + shifts).flatten(1)
        for layer in self.layers:
            hidden = hidden + functional.elu(layer(hidden.flatten(0, 1), edges)).view_as(hidden)
        return self.head(self.norm(hidden))


class PointNet2(ScarNetwork):
    """PointNet++ (Qi et al. 2017): two levels of set abstraction, and feature propagation back. It uses no edges.

    Points correspond between hearts, so centroids and groups are chosen once, on the typical heart.
    """

    def __init__(self, thickness: bool = True) -> None:
        super().__init__(thickness)
        self.first, self.head = _mlp(3 * _inputs(thickness)), Head()
        self.down = nn.ModuleList(_mlp(WIDTH + 3) for _ in _CENTROIDS)
        self.up = nn.ModuleList(_mlp(2 * WIDTH) for _ in _CENTROIDS)
        self.levels: list[tuple[Tensor, ...]] = []

    def forward(self, features: Features, mesh: Mesh) -> Answer:
        self.levels = self.levels or _point_levels(mesh)
        points, hidden, skipped = features.points[0], self.first(_timeless(features)), []
        for layer, (centroids, groups, _, _) in zip(self.down, self.levels, strict=True):
            skipped.append(hidden)
            offsets = (_gathered(points, groups) - points[:, centroids, None]) / 10
            hidden = layer(torch.cat([_gathered(hidden, groups), offsets], dim=-1)).max(dim=2).values
            points = points[:, centroids]
        for layer, (_, _, nearest, weights) in zip(self.up, self.levels[::-1], strict=True):
            spread = (_gathered(hidden, nearest) * weights[..., None]).sum(dim=2)
            hidden = layer(torch.cat([spread, skipped.pop()], dim=-1))
        return self.head(hidden)


def _gathered(values: Tensor, indices: Tensor) -> Tensor:
    return values.index_select(1, indices.flatten()).unflatten(1, indices.shape)


def _point_levels(mesh: Mesh) -> list[tuple[Tensor, ...]]:
    """By level: farthest-point centroids, their groups, and each point's three centroids and their weights."""
    points, levels = mesh.endocardium.points, []
    for count in _CENTROIDS:
        centroids, distances = [0], np.full(len(points), np.inf)
        while len(centroids) < count:
            distances = np.minimum(distances, np.linalg.norm(points - points[centroids[-1]], axis=1))
            centroids.append(int(distances.argmax()))
        groups = KDTree(points).query(points[centroids], _NEIGHBOURS)[1]
        distances, nearest = KDTree(points[centroids]).query(points, 3)
        weights = 1 / (distances**2 + 1e-6)
        indices = (torch.tensor(values, device=mesh.device) for values in (centroids, groups, nearest))
        levels.append((*indices, mesh.tensor(weights / weights.sum(axis=1, keepdims=True))))
        points = points[centroids]
    return levels


class STGCN(ScarNetwork):
    """Yan et al. 2018: each residual block convolves over the graph, with distance partitioning, and then over time."""

    def __init__(self, thickness: bool = True) -> None:
        super().__init__(thickness)
        self.first, self.norm, self.head = nn.Linear(_inputs(thickness), WIDTH), nn.LayerNorm(WIDTH), Head()
        self.roots = nn.ModuleList(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(DEPTH))
        self.spatial = nn.ModuleList(GraphConvolution(WIDTH, WIDTH) for _ in range(DEPTH))
        self.temporal = nn.ModuleList(nn.Conv2d(WIDTH, WIDTH, (3, 1), padding=(1, 0)) for _ in range(DEPTH))

    def forward(self, features: Features, mesh: Mesh) -> Answer:
        hidden = self.first(features.joined())
        for root, spatial, temporal in zip(self.roots, self.spatial, self.temporal, strict=True):
            mixed = (root(hidden) + spatial(hidden, mesh.neighbours)).relu()
            image = mixed.flatten(1, 2)[None].permute(0, 3, 1, 2)  # (1, channel, frame, node), channels last in memory
            hidden = (hidden + temporal(image).permute(0, 2, 3, 1).reshape(hidden.shape)).relu()
        return self.head(self.norm(hidden.mean(dim=0)))


class C2INet(ScarNetwork):
    """GeoMo-Net's forerunner, which its paper describes only by what it lacks: two branches, Mamba and the AHA prior.

    What is left is one graph encoder of all features and a plainer model of time, for which this takes an LSTM.
    """

    def __init__(self, thickness: bool = True) -> None:
        super().__init__(thickness)
        self.first, self.norm, self.head = GraphConvolution(_inputs(thickness), WIDTH), nn.LayerNorm(WIDTH), Head()
        self.layers = nn.ModuleList(GraphConvolution(WIDTH, WIDTH) for _ in range(DEPTH))
        self.temporal = nn.LSTM(WIDTH, WIDTH, num_layers=2)

    def forward(self, features: Features, mesh: Mesh) -> Answer:
        hidden = self.first(features.joined(), mesh.neighbours).relu()
        for layer in self.layers:
            hidden = hidden + layer(hidden, mesh.neighbours).relu()
        return self.head(self.norm(self.temporal(hidden.flatten(1, 2))[0].mean(dim=0).view(hidden.shape[1:])))
