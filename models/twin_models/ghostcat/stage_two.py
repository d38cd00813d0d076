"""Stage II: a transformer reads the graph features of a whole cycle, and makes Stage I's meshes move coherently.

It does not draw the meshes afresh, which a few dozen cycles could not teach. It gives each frame a correction, a
weight, and a value on several time courses. Every vertex's path is then regressed on those courses, as a Gaussian
process whose priors are learnt for each spatial scale and direction. Nothing depends on the number of frames, or on
where in the beat the clip starts.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from twin_models.ghostcat.stage_one import GRAPH_WIDTH
from twin_models.ghostcat.surfaces import VERTICES, mode_count, modes, normals, smoothed, volumes
from twin_models.ghostcat.template import SIDE

LEAST_FRAMES = 6  # fewer show no path to smooth

_WIDTH = 48
_POOLED, _CORRECTED = mode_count(2), mode_count(3)  # spatial modes of the features read, and of the correction
_LEARNT_COURSES = 3  # beside the cavity's volume, its square and the ventricle's length
_SCALES = (1, 4)  # degrees that part coarse motion from finer
_GROUPS = 3 * (len(_SCALES) + 1)


def pooled(features: Tensor) -> Tensor:
    """(frame, feature) tokens of Stage I's (frame, vertex, channel) graph features."""
    return (features.mT @ modes(features.device)[:, :_POOLED]).flatten(1) / VERTICES**0.5


class StageTwo(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Linear(_POOLED * GRAPH_WIDTH + 5, _WIDTH)
        self.order = nn.Conv1d(_WIDTH, _WIDTH, 3, padding=1, padding_mode="replicate")  # relative positions
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(_WIDTH, 4, 2 * _WIDTH, 0.0, batch_first=True, norm_first=True) for _ in range(2)
        )
        self.priors = nn.Parameter(torch.zeros(_GROUPS * (3 + _LEARNT_COURSES + 2)))
        self.stiffness = nn.Parameter(torch.zeros(2))
        self.exit = nn.Linear(_WIDTH, 2 * _CORRECTED + _LEARNT_COURSES + 2)
        self.exit.weight.data *= 0.1
        nn.init.zeros_(self.exit.bias)
        self.trained: Tensor
        self.register_buffer("trained", torch.zeros(()))

    def forward(self, tokens: Tensor, meshes: Tensor) -> Tensor:
        """(frame, 2, vertex, 3) mm in the crop, from Stage I's meshes and `pooled` features."""
        frames = len(meshes)
        cavity, wall = volumes(meshes).unbind(-1)
        length = (meshes[:, :, -SIDE:, 2].mean(-1) - meshes[:, :, 0, 2]).mean(-1)
        filling, length = (
            (curve - curve.mean()) / (curve.std() + 0.01 * curve.mean().abs()) for curve in (cavity, length)
        )
        known = torch.stack([filling, filling.square() / 2, length], dim=1)
        rate = torch.full_like(wall, frames / 20).log()
        summary = torch.stack([20 * (wall / wall.mean() - 1), rate], dim=1)
        hidden = self.entry(torch.cat([tokens - tokens.mean(0), 3 * known, 3 * summary], dim=1))
        hidden = (hidden + self.order(hidden.T).T)[None]
        for layer in self.layers:
            hidden = layer(hidden)
        answers = self.exit(functional.layer_norm(hidden[0], [_WIDTH]))
        correction, learnt, doubt, stiff = answers.split([2 * _CORRECTED, _LEARNT_COURSES, 1, 1], dim=1)

        outward = normals(meshes.mean(0))
        fields = (correction - correction.mean(0)).view(frames, 2, -1) @ modes(meshes.device)[:, :_CORRECTED].T
        meshes = meshes + fields[..., None] * outward
        stiffness = (3 * self.stiffness[0] - 2 + (2 + self.stiffness[1]) * rate + stiff[:, 0].tanh() * 2).exp()
        courses = _stiffened(torch.cat([known, learnt], dim=1), stiffness[1:-1])
        paths = _split(meshes - meshes.mean(0), outward)
        return meshes.mean(0) + torch.einsum("gts,gsp->tp", self._smoothers(courses, doubt[:, 0]), paths).view_as(
            meshes
        )

    def _smoothers(self, courses: Tensor, doubt: Tensor) -> Tensor:
        """(group, frame, frame) matrices that take a noisy path to its posterior mean."""
        priors = (3 * self.priors.view(_GROUPS, -1)).clamp(-9, 5).exp()
        phases = torch.arange(len(courses), device=courses.device) / len(courses)
        apart = (phases[:, None] - phases) / (0.2 * priors[:, -1, None, None] ** 0.5)
        kernels = 1 + (courses * priors[:, None, :-2]) @ courses.T + priors[:, -2, None, None] * (-apart.square()).exp()
        return torch.linalg.solve(kernels + doubt.tanh().exp().diag(), kernels, left=False)


def _stiffened(curves: Tensor, stiffness: Tensor) -> Tensor:
    """(frame, curve) nearest to these, where bending at each inner frame has its cost: Whittaker's smoother."""
    identity = torch.eye(len(curves), device=curves.device)
    bending = identity.diff(2, 0)
    return torch.linalg.solve(identity + bending.T * stiffness.clamp(max=1e3) @ bending, curves)


def _split(motion: Tensor, outward: Tensor) -> Tensor:
    """(group, frame, coordinate) parts that sum to the motion: each scale across the wall, round it and along it."""
    coarser = [smoothed(motion, degree) for degree in _SCALES]
    scales = torch.stack([*coarser, motion]).diff(dim=0, prepend=torch.zeros_like(motion[None]))
    around = torch.stack([-outward[..., 1], outward[..., 0], torch.zeros_like(outward[..., 0])], dim=-1)
    across, turning = ((scales * way).sum(-1, keepdim=True) * way for way in (outward, around))
    return torch.cat([across, turning, scales - across - turning]).flatten(2)
