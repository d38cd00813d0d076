"""Muon (Jordan et al. 2024): momentum, with each layer's update replaced by the nearest orthogonal matrix.

PyTorch's own takes no convolution kernels.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from twin_models.devices import fast_dtype


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors with singular values near 1, by Newton-Schulz steps."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    result = (matrix / (matrix.norm() + 1e-12)).to(fast_dtype(matrix.device))
    for _ in range(5):
        gram = result @ result.T
        result = torch.addmm(result, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), result, beta=3.4445)
    return result


class Muon(torch.optim.Optimizer):
    """Updates are scaled to the size of AdamW's (Liu et al. 2025), so the two can share a learning rate."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, weight_decay: float, momentum: float = 0.9) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                gradient = weight.grad.flatten(1)
                if not (state := self.state[weight]):
                    state["velocity"] = torch.zeros_like(gradient)
                velocity = state["velocity"].lerp_(gradient, 1 - group["momentum"])
                update = orthogonalised(gradient.lerp(velocity, group["momentum"]))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5)
