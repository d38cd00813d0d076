"""The training loop that every network shares. It can stop at any time and resume from its checkpoint."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from twin_models.muon import Muon

_CHECKPOINT_STEPS = 200


@dataclass(frozen=True)
class Schedule:
    """The rate warms up, holds until half way, then falls to zero. Until half way, a resumed run may change `steps`."""

    steps: int
    rate: float
    weight_decay: float = 0.05
    warm_up: int = 100

    def rate_at(self, step: int) -> float:
        return self.rate * min((step + 1) / self.warm_up, 1, 2 * (1 - step / self.steps))


def optimise(
    network: nn.Module,
    loss_at: Callable[[int], Tensor],
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Callable[[int, float], None] | None = None,
) -> None:
    """Train in place, ending on a running average of the weights. `progress` gets the steps done and the last loss.

    If `loss_at(step)` draws its batch from the step's number alone, a resumed run equals an unbroken one.
    """
    matrices = [weight for weight in network.parameters() if weight.ndim > 1]
    hidden = matrices[1:-1]  # the first and last layers are not maps between like spaces, and do better with Adam
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in hidden)]
    optimisers = [
        Muon(hidden, schedule.rate, schedule.weight_decay),
        torch.optim.AdamW(others, schedule.rate, betas=(0.9, 0.99), weight_decay=0.0, fused=True),
    ]
    memory = 1 - 1 / min(200, 1 + schedule.steps / 20)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(memory), use_buffers=True)
    parts: dict[str, Any] = {"network": network, "average": average, "muon": optimisers[0], "adam": optimisers[1]}
    done = _resume(parts, checkpoint) if checkpoint and checkpoint.exists() else 0
    network.train()
    for step in range(done, schedule.steps):
        network.zero_grad()
        loss = loss_at(step)
        loss.backward()
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
            optimiser.step()
        average.update_parameters(network)
        if checkpoint and (step + 1) % _CHECKPOINT_STEPS == 0:
            _save(parts, step + 1, checkpoint)
        if progress:
            progress(step + 1, loss.item())
    network.load_state_dict(average.module.state_dict())
    network.eval()


def _save(parts: dict[str, Any], done: int, checkpoint: Path) -> None:
    partial = checkpoint.with_name(checkpoint.name + ".partial")
    torch.save({"done": done} | {name: part.state_dict() for name, part in parts.items()}, partial)
    partial.replace(checkpoint)


def _resume(parts: dict[str, Any], checkpoint: Path) -> int:
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return int(saved["done"])
