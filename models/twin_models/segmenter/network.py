"""A small U-Net that labels one window of a slice, seeing the slices on either side."""

import torch
from monai.networks.nets import DynUNet
from torch import Tensor, nn

PIXEL = 1.5  # mm
WINDOW = 112  # pixels
CLASSES = 4
RV, MYOCARDIUM, LV = 1, 2, 3


def build_network() -> nn.Module:
    """(image, 3 slices, row, column) intensities to (image, class, row, column) logits. Sizes are multiples of 16.

    Blocks of 2 × 2 pixels are folded into channels, because narrow layers at full resolution waste a CPU.
    """
    unet = DynUNet(
        spatial_dims=2,
        in_channels=3 * 4,
        out_channels=CLASSES * 4,
        kernel_size=[3, 3, 3, 3],
        strides=[1, 2, 2, 2],
        upsample_kernel_size=[2, 2, 2],
        filters=[32, 64, 96, 160],
        norm_name="batch",
        act_name=("relu", {"inplace": True}),
    )
    network = nn.Sequential(nn.PixelUnshuffle(2), unet, nn.PixelShuffle(2))
    return network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def shift_logits(network: nn.Module, shifts: Tensor) -> None:
    """Add (class,) constants to the network's answers from now on."""
    network.get_parameter("1.output_block.conv.conv.bias").data += shifts.repeat_interleave(4)


def standardised(windows: Tensor) -> Tensor:
    """The network's input: each (3, row, column) window with zero mean and unit variance."""
    centred = windows - windows.mean((1, 2, 3), keepdim=True)
    spread = centred.square().mean((1, 2, 3), keepdim=True).sqrt()
    return (centred / (spread + 1e-4)).contiguous(memory_format=torch.channels_last)
