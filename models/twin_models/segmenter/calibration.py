"""Takes out the bias that a Dice loss leaves in the volumes: it rewards drawing a thin wall too thick."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from twin_models.devices import mixed_precision
from twin_models.segmenter.network import CLASSES, PIXEL, shift_logits, standardised
from twin_models.segmenter.stacks import LabelledStack
from twin_models.segmenter.windows import Images, Window

_MAX_SHIFT = 1.0  # logits; a larger bias is a failure to learn, which a shift would only hide


@torch.no_grad()
def calibrate(network: nn.Module, stacks: Sequence[LabelledStack]) -> None:
    """Shift each class's logits, in place, until its total area over the stacks is that of their labels."""
    device = next(network.eval().parameters()).device
    doubtful, wanted = [], torch.zeros(CLASSES, device=device)
    for stack in stacks:
        windows = Images(stack.images[None], stack.spacing, device).cut(0, Window(stack.heart_centre))
        with mixed_precision(device):
            logits = network(standardised(windows)).float().movedim(1, -1).flatten(0, 2)
        first, second = logits.topk(2).values.T
        settled = first - second > 2 * _MAX_SHIFT
        areas = np.bincount(stack.labels.ravel(), minlength=CLASSES) * np.prod(stack.spacing) / PIXEL**2
        wanted += wanted.new_tensor(areas) - _counts(logits[settled])
        doubtful.append(logits[~settled])
    logits, shifts = torch.cat(doubtful), torch.zeros_like(wanted)
    for step in 0.25 * 0.85 ** np.arange(30):
        shifts[1:] += step * (wanted - _counts(logits + shifts))[1:].sign()
        shifts.clamp_(-_MAX_SHIFT, _MAX_SHIFT)
    shift_logits(network, shifts)


def _counts(logits: Tensor) -> Tensor:
    return logits.argmax(dim=1).bincount(minlength=CLASSES)
