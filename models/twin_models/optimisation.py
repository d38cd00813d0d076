"""The training loop that every network shares. It can stop at any time and resume from its checkpoint."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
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
    muon: bool = True  # otherwise AdamW trains every layer, on clipped gradients

    def rate_at(self, step: int) -> float:
        return self.rate * min((step + 1) / self.warm_up, 1, 2 * (1 - step / self.steps))


class EarlyStopping:
    """Scores the running average `every` so many steps, keeps the best, and gives up `patience` steps after it."""

    def __init__(self, error_of: Callable[[nn.Module], float], every: int, patience: int) -> None:
        self.error_of, self.every, self.patience = error_of, every, patience
        self.best: dict[str, Any] = {"error": float("inf"), "step": 0, "weights": {}, "stopped": False}

    def review(self, network: nn.Module, done: int) -> None:
        if (error := self.error_of(network.eval())) < self.best["error"]:
            self.best |= {"error": error, "step": done, "weights": deepcopy(network.state_dict())}
        self.best["stopped"] = done - self.best["step"] >= self.patience

    def state_dict(self) -> dict[str, Any]:
        return self.best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state


def optimise(
    network: nn.Module,
    loss_at: Callable[[int], Tensor],
    schedule: Schedule,
    checkpoint: Path | None = None,
    progress: Callable[[int, float], None] | None = None,
    stopping: EarlyStopping | None = None,
) -> None:
    """Train in place, ending on a running average of the weights. `progress` gets the steps done and the last loss.

    If `loss_at(step)` draws its batch from the step's number alone, a resumed run equals an unbroken one.
    """
    optimisers = _optimisers(network, schedule)
    memory = 1 - 1 / min(200, 1 + schedule.steps / 20)
    average = AveragedModel(network, multi_avg_fn=get_ema_multi_avg_fn(memory), use_buffers=True)
    parts: dict[str, Any] = {"network": network, "average": average, **optimisers}
    parts |= {"stopping": stopping} if stopping else {}
    done = _resume(parts, checkpoint) if checkpoint and checkpoint.exists() else 0
    network.train()
    while done < schedule.steps and not (stopping and stopping.best["stopped"]):
        network.zero_grad()
        loss = loss_at(done)
        loss.backward()
        if not schedule.muon:
            nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
        for optimiser in optimisers.values():
            optimiser.param_groups[0]["lr"] = schedule.rate_at(done)
            optimiser.step()
        average.update_parameters(network)
        done += 1
        if reviewed := stopping and (done % stopping.every == 0 or done == schedule.steps):
            stopping.review(average.module, done)
        if checkpoint and (reviewed or done % _CHECKPOINT_STEPS == 0):
            _save(parts, done, checkpoint)
        if progress:
            progress(done, loss.item())
    network.load_state_dict((stopping and stopping.best["weights"]) or average.module.state_dict())
    network.eval()


def _optimisers(network: nn.Module, schedule: Schedule) -> dict[str, torch.optim.Optimizer]:
    adam = partial(torch.optim.AdamW, lr=schedule.rate, betas=(0.9, 0.99), fused=True)
    if not schedule.muon:
        return {"adam": adam(network.parameters(), weight_decay=schedule.weight_decay)}
    matrices = [weight for weight in network.parameters() if weight.ndim > 1]
    hidden = matrices[1:-1]  # the first and last layers are not maps between like spaces, and do better with Adam
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in hidden)]
    return {"muon": Muon(hidden, schedule.rate, schedule.weight_decay), "adam": adam(others, weight_decay=0.0)}


def _save(parts: dict[str, Any], done: int, checkpoint: Path) -> None:
    aside = checkpoint.with_name(checkpoint.name + ".partial")
    torch.save({"done": done} | {name: part.state_dict() for name, part in parts.items()}, aside)
    aside.replace(checkpoint)


def _resume(parts: dict[str, Any], checkpoint: Path) -> int:
    saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(saved[name])
    return int(saved["done"])
