"""Training from arrays, on the CPU or a GPU."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from twin_models.devices import mixed_precision
from twin_models.optimisation import Schedule, optimise
from twin_models.segmenter.augmentation import Source, draw_batch
from twin_models.segmenter.calibration import calibrate
from twin_models.segmenter.stacks import LabelledStack

BATCH = 16
_RENDERED = 2  # windows of a batch
_BROAD_STEPS = 5000  # at most; the steps after them dwell on what is hardest: small hearts and basal slices


def train(
    network: nn.Module,
    stacks: Sequence[LabelledStack],
    renderings: Sequence[LabelledStack],
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> None:
    """Train in place, on the network's device. Synthetic `renderings` fill a fixed share of each batch."""
    device = next(network.parameters()).device
    real, rendered = ([Source(stack, device) for stack in kind] for kind in (stacks, renderings))
    smallness = np.array([source.cavities for source in real]) ** -0.75

    def loss_at(step: int) -> Tensor:
        random = np.random.default_rng(step)
        count = _RENDERED if rendered else 0
        focused = step >= min(_BROAD_STEPS, schedule.steps // 3)
        odds = smallness / smallness.sum() if focused else None
        sources = [real[index] for index in random.choice(len(real), BATCH - count, p=odds)]
        sources += [rendered[random.integers(len(rendered))] for _ in range(count)]
        windows, shares = draw_batch(sources, random, focused)
        with mixed_precision(device):
            logits = network(windows)
        return segmentation_loss(logits.float(), shares)

    optimise(network, loss_at, schedule, checkpoint, progress)
    calibrate(network, stacks)


def segmentation_loss(logits: Tensor, shares: Tensor) -> Tensor:
    """Cross-entropy plus the Dice loss of the batch as a whole, which is defined for empty slices too."""
    logs = logits.contiguous().log_softmax(1)
    found, true = logs[:, 1:].exp(), shares[:, 1:]
    overlap, total = (found * true).sum((0, 2, 3)), (found.square() + true.square()).sum((0, 2, 3))
    return 1 - ((2 * overlap + 1) / (total + 1)).mean() - 2 * (shares * logs).sum(1).mean()
