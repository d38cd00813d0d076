"""GeoMo-Net, as in the paper's section 3.3, with a second output for transmurality."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from twin_models.geomo.arrays import SEGMENTS
from twin_models.geomo.features import Features, channels
from twin_models.geomo.graph import GraphConvolution, Mesh
from twin_models.geomo.mamba import Mamba

WIDTH = 32
DEPTH = 4  # layers of the expansion
_HEADS = 4
_OWN_SEGMENT = 3.0  # the head start of a node's own segment, in logits of attention


class Answer(NamedTuple):
    scar: Tensor  # (case, node) logits
    transmurality: Tensor  # (case, node) 0-1, supposing scar
    segments: Tensor | None = None  # (case, segment) the scarred share of each


class ScarNetwork(nn.Module):
    """Takes `Features` and the `Mesh`, and gives an `Answer`."""

    def __init__(self, thickness: bool) -> None:
        super().__init__()
        self.thickness = thickness


class GeoMoNet(ScarNetwork):
    """The switches other than `thickness` make the paper's ablations."""

    def __init__(self, thickness: bool = True, geometry: bool = True, motion: bool = True, aha: bool = True) -> None:
        super().__init__(thickness)
        shape_channels, descriptors = channels(thickness)
        self.geometry = GraphConvolution(shape_channels, WIDTH) if geometry else None
        self.motion = MotionBranch(descriptors) if motion else None
        self.fusion = nn.Parameter(torch.zeros(geometry + motion))
        self.expansion = nn.ModuleList(GraphConvolution(WIDTH, WIDTH) for _ in range(DEPTH))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.mambas = nn.ModuleList(Mamba(WIDTH) for _ in range(2))
        self.latent = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH))
        self.regions = SegmentAttention() if aha else None
        self.head = Head()

    def forward(self, features: Features, mesh: Mesh) -> Answer:
        branches = [self.geometry(features.geometry, mesh.neighbours).relu()] if self.geometry else []
        branches += [self.motion(features.motion, mesh)] if self.motion else []
        hidden = torch.lerp(branches[0], branches[-1], self.fusion.softmax(dim=0)[-1])
        for layer in self.expansion:
            hidden = hidden + layer(hidden, mesh.neighbours).relu()
        frames = hidden.flatten(1, 2)
        for norm, mamba in zip(self.norms, self.mambas, strict=True):
            frames = frames + mamba(norm(frames).transpose(0, 1)).transpose(0, 1)
        nodes = self.latent(frames.mean(dim=0).view(hidden.shape[1:]))  # a linear projection commutes with the mean
        nodes, segments = self.regions(nodes, mesh) if self.regions else (nodes, None)
        return self.head(nodes)._replace(segments=segments)


class MotionBranch(nn.Module):
    def __init__(self, descriptors: tuple[int, ...]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GraphConvolution(count, WIDTH // 2) for count in descriptors)
        self.merge = nn.Linear(len(descriptors) * WIDTH // 2, WIDTH)

    def forward(self, descriptors: tuple[Tensor, ...], mesh: Mesh) -> Tensor:
        parts = [layer(values, mesh.neighbours) for layer, values in zip(self.layers, descriptors, strict=True)]
        return self.merge(torch.cat(parts, dim=-1).relu_())


class SegmentAttention(nn.Module):
    """Pools nodes into the AHA's segments, scores those, and lets nodes attend to them but not the other way round.

    A softmax over a node's own segment alone would be constant. So it sees all 17, with a learned leaning to its own.
    """

    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.score = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 1)
        self.query, self.key_value = nn.Linear(WIDTH, WIDTH), nn.Linear(2 * WIDTH, 2 * WIDTH)
        self.leaning = nn.Parameter(torch.eye(SEGMENTS).repeat(_HEADS, 1, 1))
        self.out = nn.Linear(WIDTH, WIDTH)

    def forward(self, nodes: Tensor, mesh: Mesh) -> tuple[Tensor, Tensor]:
        pooled = mesh.segment_means @ nodes
        hidden = self.hidden(pooled).relu()
        # Nodes come last, (case, head, channel or segment, node), since a softmax along 17 values does not vectorise.
        keys, values = self.key_value(torch.cat([pooled, hidden], dim=-1)).mT.unflatten(1, (2, _HEADS, -1)).unbind(1)
        queries = self.query(nodes).mT.unflatten(1, (_HEADS, -1))
        leaning = _OWN_SEGMENT * self.leaning @ (mesh.segment_means > 0).float()
        attention = (keys.mT * (WIDTH // _HEADS) ** -0.5 @ queries + leaning).softmax(dim=2)
        return nodes + self.out((values @ attention).flatten(1, 2).mT), self.score(hidden)[..., 0].sigmoid()


class Head(nn.Module):
    """An MLP on each node's features beside their maximum over the heart."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.ReLU(), nn.Linear(2 * WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 2))
        self.first = nn.Linear(2 * WIDTH, 2 * WIDTH)

    def forward(self, nodes: Tensor) -> Answer:
        own, shared = self.first.weight.chunk(2, dim=1)  # the shared half is multiplied once, not at every node
        overall = functional.linear(nodes.max(dim=1, keepdim=True).values, shared, self.first.bias)
        scar, depth = self.layers(functional.linear(nodes, own) + overall).unbind(dim=-1)
        return Answer(scar - 2, depth.sigmoid())  # most nodes are healthy
