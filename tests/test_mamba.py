"""The fused Mamba block against its equations written out, and against mamba-ssm's conventions."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.nn import functional

from twin_models.geomo import kernels, mamba
from twin_models.geomo.mamba import Mamba, plain_scan


def block(*sizes):
    torch.manual_seed(0)
    made = Mamba(*sizes)
    for weight in made.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    return made


def by_the_equations(weights, sequences):
    """Gu and Dao's algorithm 2, a frame at a time, in float64."""
    x, gate = (sequences.double() @ weights["in_proj.weight"].T).chunk(2, dim=-1)
    taps, states = weights["conv1d.weight"][:, 0].flip(1), weights["A_log"].shape[1]
    state, outputs = 0, []
    for t in range(x.shape[1]):
        recent = sum(taps[:, lag] * x[:, t - lag] for lag in range(min(t + 1, taps.shape[1])))
        u = functional.silu(recent + weights["conv1d.bias"])
        chosen = u @ weights["x_proj.weight"].T
        b, c = chosen[:, None, -2 * states : -states], chosen[:, None, -states:]
        step = functional.softplus(chosen[:, : -2 * states] @ weights["dt_proj.weight"].T + weights["dt_proj.bias"])
        state = torch.exp(-step[..., None] * weights["A_log"].exp()) * state + (step * u)[..., None] * b
        outputs.append(((state * c).sum(dim=-1) + weights["D"] * u) * functional.silu(gate[:, t]))
    return torch.stack(outputs, dim=1) @ weights["out_proj.weight"].T


def close(found, wanted, tolerance=1e-4):
    torch.testing.assert_close(found.double(), wanted.double(), rtol=0, atol=tolerance * wanted.abs().max().item())


@pytest.mark.parametrize("path", ["fused", "plain"])
@pytest.mark.parametrize(
    ("sizes", "sequences", "frames", "scale"),
    [((32,), kernels.LANES + 37, 2, 1), ((20, 16, 3, 1), 5, 25, 1), ((8,), 1, 1, 1), ((8,), 40, 6, 10)],
)
def test_values_and_gradients_follow_the_equations(path, sizes, sequences, frames, scale):
    made = block(*sizes)
    x = (scale * torch.randn(sequences, frames, sizes[0])).requires_grad_()
    found = made(x) if path == "fused" else made.with_scan(x, plain_scan)
    wanted = by_the_equations({name: weight.double() for name, weight in made.named_parameters()}, x)
    close(found, wanted)
    probe, inputs = torch.randn_like(found), [x, *made.parameters()]
    gradients = (torch.autograd.grad((y * probe).sum(), inputs, materialize_grads=True) for y in (found, wanted))
    for one, other in zip(*gradients, strict=True):
        close(one, other)


def test_gradients_match_finite_differences():
    made, x, probe = block(8), torch.randn(30, 7, 8), torch.randn(30, 7, 8)
    (made(x) * probe).sum().backward()
    for name, weight in made.named_parameters():
        nudge = 0.01 * weight.grad / weight.grad.norm()
        ahead, behind = (torch.func.functional_call(made, {name: weight + way}, x) for way in (nudge, -nudge))
        assert ((ahead - behind) * probe).sum().item() / 0.02 == pytest.approx(weight.grad.norm().item(), rel=0.01)


def test_a_frame_depends_on_earlier_frames_of_its_own_sequence_only():
    made, x = block(8), torch.randn(3, 12, 8, requires_grad=True)
    reached = torch.autograd.grad(made(x)[1, 8].sum(), x)[0].abs().sum(dim=-1) > 0
    np.testing.assert_array_equal(reached, np.outer(np.arange(3) == 1, np.arange(12) <= 8))


def test_weights_have_the_names_and_shapes_of_mamba_ssm():
    assert {name: tuple(weight.shape) for name, weight in Mamba(40, 16, 4, 2).state_dict().items()} == {
        "A_log": (80, 16),
        "D": (80,),
        "in_proj.weight": (160, 40),
        "conv1d.weight": (80, 1, 4),
        "conv1d.bias": (80,),
        "x_proj.weight": (35, 80),
        "dt_proj.weight": (80, 3),
        "dt_proj.bias": (80,),
        "out_proj.weight": (40, 80),
    }


def test_off_the_cpu_it_calls_mamba_ssm_if_that_is_installed(monkeypatch):
    calls, made, x = [], Mamba(8).to("meta"), torch.empty(5, 7, 8, device="meta")

    def scan(u, delta, A, B, C, D=None, z=None, delta_bias=None, delta_softplus=False):
        calls.append([tuple(one.shape) for one in (u, delta, A, B, C, D, z, delta_bias)] + [delta_softplus])
        return u

    for module in (SimpleNamespace(selective_scan_fn=scan), None):
        monkeypatch.setitem(sys.modules, "mamba_ssm.ops.selective_scan_interface", module)
        monkeypatch.setattr(mamba, "_gpu_scan", mamba._gpu_scan.__wrapped__)
        assert made(x).shape == x.shape
        monkeypatch.undo()
    assert calls == [[(5, 16, 7), (5, 16, 7), (16, 4), (5, 4, 7), (5, 4, 7), (16,), (5, 16, 7), (16,), True]]


def test_mambapy_gives_the_same_answer_from_the_same_weights():
    peer = pytest.importorskip("mambapy.mamba")
    made, x = block(32), torch.randn(9, 25, 32)
    theirs = peer.MambaBlock(peer.MambaConfig(d_model=32, n_layers=1, d_state=4))
    theirs.load_state_dict(made.state_dict())
    close(made(x), theirs(x))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_gpu_agrees_with_the_cpu_and_with_mamba_ssm():
    made, x = block(32), torch.randn(1104, 10, 32)
    wanted = made(x)
    close(made.cuda()(x.cuda()).cpu(), wanted, 2e-3)
    theirs = pytest.importorskip("mamba_ssm").Mamba(32, d_state=4).cuda()
    theirs.load_state_dict(made.state_dict())
    close(theirs(x.cuda()).cpu(), wanted, 2e-3)
