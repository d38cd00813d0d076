"""The endocardium as a graph on a device, and the graph convolution that is quick on it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch_geometric.nn import GCNConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import to_undirected

from twin_models.geomo.arrays import SEGMENTS, Endocardium
from twin_models.template.rows import unit

_LEVELS = 10


class Neighbours:
    """The edges of a surface, with GCN's loops and weights, shared by any number of frames and cases."""

    def __init__(self, faces: np.ndarray, device: torch.device) -> None:
        sides = torch.tensor(np.array([faces.ravel(), np.roll(faces, 1, axis=1).ravel()]), device=device).long()
        self.pairs = to_undirected(sides)  # (2, edge), each in both directions
        self.degrees = self.pairs[0].bincount()
        self.nodes = len(self.degrees)
        (rows, columns), weights = gcn_norm(self.pairs, num_nodes=self.nodes)
        order = rows.argsort(stable=True)
        self._columns, self._weights, self._counts = columns[order], weights[order], rows.bincount()
        self._repeated: dict[int, tuple[Tensor, Tensor, Tensor]] = {}

    def mix(self, values: Tensor) -> Tensor:
        """The normalised adjacency times (..., node, channel) values, without a copy of them for each edge."""
        rows = values.reshape(-1, values.shape[-1])
        if (copies := len(rows) // self.nodes) not in self._repeated:
            shifts = self.nodes * torch.arange(copies, device=values.device)[:, None]
            ends = functional.pad(self._counts.repeat(copies).cumsum(0), (1, 0))
            self._repeated[copies] = (self._columns + shifts).flatten().int(), ends.int(), self._weights.repeat(copies)
        columns, ends, weights = self._repeated[copies]
        return functional.embedding_bag(
            columns, rows.detach(), ends, mode="sum", per_sample_weights=weights, include_last_offset=True
        ).view(values.shape)


class _Mixing(torch.autograd.Function):
    """The adjacency is symmetric, so the backward pass is the forward one."""

    @staticmethod
    def forward(context: Any, values: Tensor, neighbours: Neighbours) -> Tensor:
        context.neighbours = neighbours
        return neighbours.mix(values)

    @staticmethod
    def backward(context: Any, *d_outputs: Tensor) -> tuple[Tensor, None]:
        return context.neighbours.mix(d_outputs[0]), None


class GraphConvolution(GCNConv):
    """torch-geometric's layer on (..., node, channel) values, with the sum over neighbours taken first and fused."""

    def forward(self, values: Tensor, neighbours: Neighbours) -> Tensor:
        return functional.linear(_Mixing.apply(values, neighbours), self.lin.weight, self.bias)


class Mesh:
    """All that the networks and their features need of the endocardium."""

    def __init__(self, endocardium: Endocardium, device: torch.device) -> None:
        self.endocardium, self.device = endocardium, device
        points, faces, level = endocardium.points, endocardium.faces, endocardium.longitudinal
        self.neighbours = Neighbours(faces, device)
        self.points, self.axes = self.tensor(points - points.mean(axis=0)), self.tensor(_local_axes(endocardium))
        turn = 2 * np.pi * endocardium.circumferential
        # The angle goes in as a point on a circle that closes at the apex, so that it has no seam.
        self.uvc = self.tensor(np.column_stack([3 * level - 1.8, *2 * level**0.5 * [np.cos(turn), np.sin(turn)]]))
        self.segments = torch.tensor(endocardium.segments - 1, device=device).long()
        members = functional.one_hot(self.segments, SEGMENTS).T.float()
        self.segment_means = members / members.sum(dim=1, keepdim=True)  # (segment, node)
        self.levels = self.tensor(np.maximum(1 - abs(_LEVELS * level[:, None] - np.arange(_LEVELS + 1)), 0))

    def tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def level_means(self, values: Tensor) -> Tensor:
        """(..., node) the mean round the ventricle at each node's height."""
        return (values @ self.levels / self.levels.sum(dim=0)) @ self.levels.T


def _local_axes(endocardium: Endocardium) -> np.ndarray:
    """(node, axis, 3) round the ventricle, toward its base and into its cavity."""
    a, b, c = endocardium.points[endocardium.faces.T]
    normals = np.zeros_like(endocardium.points)
    np.add.at(normals, endocardium.faces, np.cross(b - a, c - a)[:, None])
    normals = unit(normals)
    around = unit(np.cross(normals + np.array([1e-3, 0, 0]), [0, 0, 1]))  # the nudge settles the apex
    return np.stack([around, np.cross(around, normals), normals], axis=1)
