"""The voxel encoder-decoder that both the pose network and Stage I are built on."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class UNet(nn.Module):
    """Blocks of 2 × 2 × 2 voxels are folded into channels, because narrow layers at full resolution waste a CPU.

    Each level ends on a normalisation with no bias and no rectifier, so that its features are centred on zero.
    """

    def __init__(self, widths: tuple[int, ...], rises: int) -> None:
        """`widths` run from fine to coarse; the decoder climbs `rises` levels from the bottleneck."""
        super().__init__()
        stem = nn.Sequential(nn.Conv3d(1, widths[0], 4, 2, 1, bias=False), nn.BatchNorm3d(widths[0], affine=False))
        self.encoder = nn.ModuleList([stem])
        self.encoder.extend(nn.Sequential(_layer(fine, wide, 2), _Residual(wide)) for fine, wide in pairwise(widths))
        climbs = list(pairwise(widths[::-1]))[:rises]
        self.rises = nn.ModuleList(nn.Conv3d(wide, 8 * fine, 1, bias=False) for wide, fine in climbs)
        self.decoder = nn.ModuleList(_Residual(fine, 1 if fine == widths[0] else 3) for _, fine in climbs)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, crops: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """The encoder's and the decoder's (crop, channel, x, y, z) features, each from coarse to fine."""
        features = crops[..., None].movedim(-1, 1)
        encoded: list[Tensor] = []
        for level in self.encoder:
            encoded.insert(0, features := level(features))
        decoded = encoded[:1]
        for rise, level, skip in zip(self.rises, self.decoder, encoded[1:], strict=False):
            decoded.append(level(unfolded(rise(decoded[-1].relu())) + skip))
        return encoded, decoded


class _Residual(nn.Module):
    def __init__(self, width: int, second_kernel: int = 3) -> None:
        super().__init__()
        self.branch = nn.Sequential(_layer(width, width), nn.ReLU(True), _convolution(width, width, 1, second_kernel))
        self.centring = nn.BatchNorm3d(width, affine=False)

    def forward(self, features: Tensor) -> Tensor:
        return self.centring(features + self.branch(features))


def _layer(before: int, after: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.ReLU(), _convolution(before, after, stride, 3), nn.BatchNorm3d(after))


def _convolution(before: int, after: int, stride: int, kernel: int) -> nn.Module:
    return nn.Conv3d(before, after, kernel, stride, kernel // 2, bias=False)


def unfolded(features: Tensor) -> Tensor:
    """(crop, 8 × channel, x, y, z) to (crop, channel, 2x, 2y, 2z), channels last in memory."""
    count, _, x, y, z = features.shape
    blocks = features.movedim(1, -1).reshape(count, x, y, z, 2, 2, -1).permute(0, 1, 4, 2, 5, 3, 6)
    return blocks.reshape(count, 2 * x, 2 * y, 2 * z, -1).movedim(-1, 1)
