"""The Mamba block (Gu and Dao 2023). Its weights load in mamba-ssm's `Mamba(width, states, taps, expand)`, and back."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from twin_models.geomo import kernels

_FIRST_STEPS = (0.02, 0.5)  # longer than a language model's, since a cycle has few frames


class Mamba(nn.Module):
    def __init__(self, width: int, states: int = 4, taps: int = 4, expand: int = 2) -> None:
        super().__init__()
        inner, rank = expand * width, math.ceil(width / 16)
        self.in_proj = nn.Linear(width, 2 * inner, bias=False)
        self.conv1d = nn.Conv1d(inner, inner, taps, padding=taps - 1, groups=inner)
        self.x_proj = nn.Linear(inner, rank + 2 * states, bias=False)
        self.dt_proj = nn.Linear(rank, inner)
        self.A_log = nn.Parameter(torch.arange(1.0, states + 1).log().repeat(inner, 1))
        self.D = nn.Parameter(torch.ones(inner))
        self.out_proj = nn.Linear(inner, width, bias=False)
        self.dt_proj.bias.data = torch.empty(inner).uniform_(*map(math.log, _FIRST_STEPS)).exp().expm1().log()

    def forward(self, sequences: Tensor) -> Tensor:
        """(sequence, frame, width) to the same. On the CPU it is quickest when frames are outermost in memory."""
        if sequences.device.type != "cpu":
            return self.with_scan(sequences, _gpu_scan())
        frames = sequences.transpose(0, 1)
        both = (self.in_proj.weight @ frames.flatten(0, 1).T).unflatten(1, frames.shape[:2])
        weights = torch.column_stack([-self.A_log.exp(), self.dt_proj.weight, self.dt_proj.bias, self.D])
        mixed = _FusedMixer.apply(both, self.conv1d.weight[:, 0], self.conv1d.bias, self.x_proj.weight, weights)
        return self.out_proj(mixed.flatten(1).T).view_as(frames).transpose(0, 1)

    def with_scan(self, sequences: Tensor, scan: Callable[..., Tensor]) -> Tensor:
        """The same on any device, around a scan that is called as mamba-ssm's is."""
        u, gate = self.in_proj(sequences).mT.chunk(2, dim=1)
        u = functional.silu(self.conv1d(u)[..., : u.shape[-1]])
        states = self.A_log.shape[1]
        low_rank, b, c = self.x_proj(u.mT).split([self.dt_proj.in_features, states, states], dim=-1)
        u, gate, b, c, step = (x.contiguous() for x in (u, gate, b.mT, c.mT, (low_rank @ self.dt_proj.weight.T).mT))
        mixed = scan(u, step, -self.A_log.exp(), b, c, self.D, gate, self.dt_proj.bias, delta_softplus=True)
        return self.out_proj(mixed.mT)


def plain_scan(
    u: Tensor,
    step: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    d: Tensor,
    gate: Tensor,
    bias: Tensor,
    delta_softplus: bool,
) -> Tensor:
    """`u`, `step` and `gate` are (sequence, channel, frame), `b` and `c` (sequence, state, frame).

    Only one operation is left inside the loop, since launching them is what a GPU would wait for.
    """
    step = functional.softplus(step + bias[:, None]) if delta_softplus else step + bias[:, None]
    step, x, b, c = (values.permute(2, 0, 1).contiguous() for values in (step, u, b, c))
    decays, drives = (step[..., None] * a).exp().unbind(), ((step * x)[..., None] * b[:, :, None]).unbind()
    states = [drives[0]]
    for decay, drive in zip(decays[1:], drives[1:], strict=True):
        states.append(torch.addcmul(drive, decay, states[-1]))
    read = (torch.stack(states) * c[:, :, None]).sum(dim=-1)
    return torch.addcmul(read, d, x).permute(1, 2, 0) * functional.silu(gate)


@cache
def _gpu_scan() -> Callable[..., Tensor]:
    try:
        from mamba_ssm.ops.selective_scan_interface import selective_scan_fn
    except ImportError:
        return plain_scan
    return selective_scan_fn


class _FusedMixer(torch.autograd.Function):
    """All that lies between the block's two projections, on (channel, frame, sequence) values."""

    @staticmethod
    def forward(context: Any, both: Tensor, taps: Tensor, bias: Tensor, chooser: Tensor, weights: Tensor) -> Tensor:
        x, gate = both.chunk(2)
        u, mixed = torch.empty_like(x), torch.empty_like(x)
        kernels.convolve(*_arrays(x, taps, bias, u))
        chosen = torch.tensordot(chooser, u, dims=1)
        context.states = len(chooser) - weights.shape[1] + 2
        kernels.scan(*_arrays(u, gate, chosen, weights, mixed), kernels.scan_scratch(2, context.states))
        context.save_for_backward(both, taps, bias, chooser, weights, u, chosen)
        return mixed

    @staticmethod
    def backward(context: Any, *d_outputs: Tensor) -> tuple[Tensor, ...]:
        both, taps, bias, chooser, weights, u, chosen = context.saved_tensors
        d_both, d_u = torch.empty_like(both), torch.empty_like(u)
        (x, gate), (d_x, d_gate) = both.chunk(2), d_both.chunk(2)
        d_taps, d_bias, d_weights, d_chosen = map(torch.zeros_like, (taps, bias, weights, chosen))
        given, found = _arrays(u, gate, chosen, weights), _arrays(d_u, d_gate, d_chosen, d_weights)
        scratch = kernels.scan_scratch(u.shape[1] + 1, context.states)
        kernels.scan_back(given, *_arrays(d_outputs[0].contiguous()), found, scratch)
        d_u.flatten(1).addmm_(chooser.T, d_chosen.flatten(1))
        kernels.convolve_back(*_arrays(x, taps, bias, d_u, d_x, d_taps, d_bias, u.new_empty(u.shape[2])))
        return d_both, d_taps, d_bias, d_chosen.flatten(1) @ u.flatten(1).T, d_weights


def _arrays(*tensors: Tensor) -> Any:
    return tuple(tensor.detach().numpy() for tensor in tensors)
