"""The geometry and motion features of the paper's section 3.2, and those of wall thickness, each scaled to about 1."""

from dataclasses import dataclass

import torch
from torch import Tensor

from twin_models.geomo.graph import Mesh

_THINNEST = 1.0  # mm


@dataclass(frozen=True)
class Features:
    """Each is (frame, case, node, channel)."""

    points: Tensor  # mm
    geometry: Tensor
    motion: tuple[Tensor, ...]  # between frames, since end diastole, strain, and perhaps thickening

    def joined(self) -> Tensor:
        return torch.cat([self.geometry, *self.motion], dim=-1)


def channels(thickness: bool) -> tuple[int, tuple[int, ...]]:
    """Of the geometry, and of each motion descriptor."""
    return (10, (3, 3, 1, 4)) if thickness else (7, (3, 3, 1))


def describe(points: Tensor, thickness: Tensor | None, mesh: Mesh) -> Features:
    """From (frame, case, node, 3) positions, centred and in the mesh's frame, and (frame, case, node) thickness.

    Vectors are taken along each node's own axes, so that inward motion is one channel all over the ventricle.
    Coordinates are given as the heart's size, and its offsets from the typical heart at that size.
    """
    size = (points[0].square().sum((1, 2), keepdim=True) / mesh.points.square().sum()).sqrt()
    local, typical = (torch.einsum("...nj,nij->...ni", values, mesh.axes) for values in (points, mesh.points))
    shape = (*points.shape[:3], -1)
    geometry = [(local / size - typical) / 5, (size.log() / 0.15).expand(shape), mesh.uvc.expand(shape)]
    between = torch.diff(local, dim=0, prepend=local[:1]) * len(points) / 2  # as a speed, alike at any frame rate
    motion = [between / 5, (local - local[0]) / 4, nodal_strain(points, mesh)[..., None] / 0.1]
    if thickness is not None:
        logs = thickness.clamp(min=_THINNEST).log()
        gain = (thickness - thickness[0]) / 2
        geometry.append(torch.stack([(logs - 2.1) / 0.35, *(x / 0.2 for x in _contrasts(logs, mesh))], dim=-1))
        motion.append(torch.stack([(logs - logs[0]) / 0.25, gain, *_contrasts(gain, mesh)], dim=-1))
    return Features(points, torch.cat(geometry, dim=-1), tuple(values.contiguous() for values in motion))


def nodal_strain(points: Tensor, mesh: Mesh) -> Tensor:
    """(frame, case, node) the mean change in length of a node's edges since frame 0, as a share."""
    by_node = points.permute(2, 3, 0, 1).contiguous()
    start, end = mesh.neighbours.pairs
    lengths = (by_node.index_select(0, start) - by_node.index_select(0, end)).square().sum(dim=1).sqrt()
    strains = (lengths - lengths[:, :1]) / (lengths[:, :1] + 1e-6)
    return torch.zeros_like(by_node[:, 0]).index_add_(0, start, strains).permute(1, 2, 0) / mesh.neighbours.degrees


def _contrasts(values: Tensor, mesh: Mesh) -> tuple[Tensor, Tensor]:
    """Against the patient's own median, and against the rest of the same slice: a weak heart is weak all over."""
    return values - values.median(dim=-1, keepdim=True).values, values - mesh.level_means(values)
