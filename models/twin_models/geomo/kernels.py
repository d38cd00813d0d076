"""Mamba's causal convolution and selective scan for the CPU, each fused with its activations, forward and backward.

Arrays are contiguous float32 (channel, frame, sequence). Every inner loop runs along the sequences, which are
independent, so it vectorises. States are never written out: the backward pass makes them again, in the cache.
"""

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
F = np.float32
LANES = 384  # sequences scanned at a time

# Nothing here allocates, so reference counting can go.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"nsz", "arcp", "contract", "reassoc", "nnan"}}
_kernel = numba.njit(cache=True, nogil=True, **_OPTIONS)
_inlined = numba.njit(forceinline=True, **_OPTIONS)


@_inlined
def _exp(x: F) -> F:
    """To 3 parts in a million. The library's exp does not vectorise. The floor keeps products from going denormal."""
    twos = min(max(x * F(1.442695041), F(-40)), F(40))
    whole = np.rint(twos)
    f = twos - whole
    series = F(0.2402265) + f * (F(0.05550411) + f * (F(0.009618129) + f * F(0.001333356)))
    return (F(1) + f * (F(0.6931472) + f * series)) * np.int32((whole + F(127)) * F(2**23)).view(np.float32)


@_inlined
def _sigmoid(x: F) -> F:
    return F(1) / (F(1) + _exp(-x))


@_inlined
def _softplus(x: F) -> F:
    small = _exp(-abs(x))
    s = small / (F(2) + small)  # log(1 + small) = 2 artanh(s)
    q = s * s
    return max(x, F(0)) + s * (F(2) + q * (F(2 / 3) + q * (F(2 / 5) + q * (F(2 / 7) + q * F(2 / 9)))))


@_inlined
def _silu_slope(x: F) -> F:
    share = _sigmoid(x)
    return share * (F(1) + x * (F(1) - share))


@_inlined
def _fill(out: Array, value: F) -> None:
    for i in range(len(out)):
        out[i] = value


@_inlined
def _add(out: Array, scale: F, values: Array) -> None:
    for i in range(len(out)):
        out[i] += scale * values[i]


@_inlined
def _add_product(out: Array, first: Array, second: Array) -> None:
    for i in range(len(out)):
        out[i] += first[i] * second[i]


@_inlined
def _dot(first: Array, second: Array) -> F:
    total = F(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_inlined
def _filter(out: Array, x: Array, taps: Array, bias: F, t: int) -> None:
    _fill(out, bias)
    for lag in range(min(len(taps), t + 1)):
        _add(out, taps[len(taps) - 1 - lag], x[t - lag])


@_kernel
def convolve(x: Array, taps: Array, bias: Array, out: Array) -> None:
    """SiLU of each channel's causal convolution with its (channel, tap) weights."""
    for d in range(len(x)):
        for t in range(x.shape[1]):
            row = out[d, t]
            _filter(row, x[d], taps[d], bias[d], t)
            for i in range(len(row)):
                row[i] *= _sigmoid(row[i])


@_kernel
def convolve_back(
    x: Array, taps: Array, bias: Array, d_out: Array, d_x: Array, d_taps: Array, d_bias: Array, row: Array
) -> None:
    """Fills `d_x`, and adds to `d_taps` and `d_bias`. `row` is (sequence,) scratch."""
    last = taps.shape[1] - 1
    for d in range(len(x)):
        for t in range(x.shape[1]):
            _filter(row, x[d], taps[d], bias[d], t)
            given, total = d_out[d, t], F(0)
            for i in range(len(row)):
                row[i] = given[i] * _silu_slope(row[i])
                total += row[i]
            d_bias[d] += total
            _fill(d_x[d, t], F(0))
            for lag in range(min(last, t) + 1):
                d_taps[d, last - lag] += _dot(row, x[d, t - lag])
                _add(d_x[d, t - lag], taps[d, last - lag], row)


def scan_scratch(frames: int, states: int) -> Array:
    """Room for `frames` frames: in each, the states, their decays, the step, the step × input and the output."""
    return np.empty((frames, 2 * states + 3, LANES), np.float32)


@_inlined
def _advance(u: Array, chosen: Array, t: int, start: int, weights: Array, before: Array, now: Array) -> None:
    """One channel's frame `t`, from one frame of scratch into the next."""
    states, lanes = (len(now) - 3) // 2, len(u)
    rank, stop = len(chosen) - 2 * states, start + lanes
    step, drive, y = now[2 * states, :lanes], now[2 * states + 1, :lanes], now[2 * states + 2, :lanes]
    _fill(step, weights[-2])
    for r in range(rank):
        _add(step, weights[states + r], chosen[r, t, start:stop])
    skip = weights[-1]
    for i in range(lanes):
        step[i] = _softplus(step[i])
        drive[i], y[i] = step[i] * u[i], skip * u[i]
    for n in range(states):
        old, new, decay, rate = before[n], now[n], now[states + n], weights[n]
        b, c = chosen[rank + n, t, start:stop], chosen[rank + states + n, t, start:stop]
        if t == 0:
            for i in range(lanes):
                new[i] = drive[i] * b[i]
        else:
            for i in range(lanes):
                decay[i] = _exp(rate * step[i])
                new[i] = decay[i] * old[i] + drive[i] * b[i]
        _add_product(y, new, c)


@_kernel
def scan(u: Array, gate: Array, chosen: Array, weights: Array, out: Array, scratch: Array) -> None:
    """h ← exp(Δ A) h + Δ B u, and out = (C h + D u) SiLU(gate), with Δ = softplus(W δ + bias).

    `chosen` stacks the channels of δ, B and C. Each channel's row of `weights` is A, W, the bias and D, end to end.
    `scratch` has two frames.
    """
    for start in range(0, u.shape[2], LANES):
        stop = min(start + LANES, u.shape[2])
        for d in range(len(u)):
            for t in range(u.shape[1]):
                _advance(u[d, t, start:stop], chosen, t, start, weights[d], scratch[1 - t % 2], scratch[t % 2])
                y, z, row = scratch[t % 2, -1], gate[d, t, start:stop], out[d, t, start:stop]
                for i in range(len(row)):
                    row[i] = y[i] * z[i] * _sigmoid(z[i])


@_kernel
def scan_back(
    given: tuple[Array, Array, Array, Array], d_out: Array, found: tuple[Array, Array, Array, Array], scratch: Array
) -> None:
    """`given` is what `scan` took. Of their gradients, `found`, it fills the first two and adds to the others.

    `scratch` has one frame more than the sequences, which holds the gradients of a frame's values.
    """
    (u, gate, chosen, weights), (d_u, d_gate, d_chosen, d_weights) = given, found
    states, frames, back = (scratch.shape[1] - 3) // 2, u.shape[1], scratch[-1]
    rank = len(chosen) - 2 * states
    for start in range(0, u.shape[2], LANES):
        stop = min(start + LANES, u.shape[2])
        lanes = stop - start
        d_step, d_drive, d_y = back[-3, :lanes], back[-2, :lanes], back[-1, :lanes]
        for d in range(len(u)):
            for t in range(frames):
                _advance(u[d, t, start:stop], chosen, t, start, weights[d], scratch[t - 1], scratch[t])
            for n in range(states):
                _fill(back[n], F(0))
            for t in range(frames - 1, -1, -1):
                now, x, d_x = scratch[t], u[d, t, start:stop], d_u[d, t, start:stop]
                _gate_back(now[-1], gate[d, t, start:stop], d_out[d, t, start:stop], d_y, d_gate[d, t, start:stop])
                _fill(d_step, F(0))
                _fill(d_drive, F(0))
                for n in range(states):
                    d_state, b, c = back[n, :lanes], rank + n, rank + states + n
                    _add_product(d_state, d_y, chosen[c, t, start:stop])
                    _add_product(d_chosen[c, t, start:stop], d_y, now[n])
                    _add_product(d_chosen[b, t, start:stop], d_state, now[-2])
                    _add_product(d_drive, d_state, chosen[b, t, start:stop])
                    if t:
                        decay, old = now[states + n], scratch[t - 1, n]
                        d_weights[d, n] += _decay_back(d_state, decay, old, now[-3], weights[d, n], d_step)
                d_weights[d, -1] += _dot(d_y, x)
                d_weights[d, -2] += _step_back(x, now[-3], weights[d, -1], d_y, d_drive, d_step, d_x)
                for r in range(rank):
                    d_weights[d, states + r] += _dot(d_step, chosen[r, t, start:stop])
                    _add(d_chosen[r, t, start:stop], weights[d, states + r], d_step)


@_inlined
def _gate_back(y: Array, z: Array, d_out: Array, d_y: Array, d_z: Array) -> None:
    for i in range(len(z)):
        d_y[i], d_z[i] = d_out[i] * z[i] * _sigmoid(z[i]), d_out[i] * y[i] * _silu_slope(z[i])


@_inlined
def _decay_back(d_state: Array, decay: Array, old: Array, step: Array, rate: F, d_step: Array) -> F:
    """Carries a state's gradient to the frame before, and returns the rate's."""
    d_rate = F(0)
    for i in range(len(d_state)):
        d_state[i] *= decay[i]
        d_exponent = d_state[i] * old[i]
        d_step[i] += d_exponent * rate
        d_rate += d_exponent * step[i]
    return d_rate


@_inlined
def _step_back(u: Array, step: Array, skip: F, d_y: Array, d_drive: Array, d_step: Array, d_u: Array) -> F:
    """Takes the step's gradient back through the softplus, and returns the bias's."""
    for i in range(len(u)):
        d_u[i] = d_y[i] * skip + d_drive[i] * step[i]
    d_bias = F(0)
    for i in range(len(u)):
        d_step[i] = (d_step[i] + d_drive[i] * u[i]) * (F(1) - _exp(-step[i]))
        d_bias += d_step[i]
    return d_bias
