"""One Gauss-Newton step for all the frames of a cycle together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft, linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from twin_solvers.arrays import Floats, Ints

_HARMONICS = 1.6  # of the heart rate; the spectrum of the motion falls as the fourth power beyond it
_FRAMES_APART = 5  # about this many frames of a cycle have errors of their own; more only repeat them


@dataclass(frozen=True)
class Rows:
    """Residuals that should be 0, and their slopes with respect to a few vertices each."""

    frame: Ints  # (row,)
    vertices: Ints  # (row, k)
    slopes: Floats  # (row, k, 3)
    residuals: Floats  # (row,)
    weights: Floats | float  # (row,) 1 / standard deviation


def precisions(mobility: Floats, frames: int) -> Floats:
    """(harmonic, mode) of the prior: a variance of 1 in the mean over the cycle, and mobility² about that mean."""
    harmonics = np.abs(fft.fftfreq(frames, 1 / frames))
    spectrum = 1 / (1 + (harmonics / _HARMONICS) ** 4)
    variances = np.outer(spectrum / (spectrum[1:].sum() or 1), mobility**2)[: frames // 2 + 1]
    variances[0] = 1
    return 1 / (variances * min(frames, _FRAMES_APART))


def step(terms: Sequence[Rows], fields: Floats, offsets: Floats, prior: Floats, damping: float) -> Floats:
    """The (frame, mode) change of coefficients that now lie at `offsets` from the prior's mean.

    The frames are coupled only by the prior, which is diagonal in harmonics. So the mean of their Hessians gives a
    preconditioner that is exact when they are alike.
    """
    frames = len(offsets)
    hessians, gradients = _normal_equations(terms, fields, frames)
    diagonal = np.arange(offsets.shape[1])
    hessians[:, diagonal, diagonal] = hessians[:, diagonal, diagonal] * (1 + 1e-5) + damping  # covers rounding
    mean = hessians.mean(axis=0)
    factors = [linalg.cho_factor((mean + np.diag(row.astype(mean.dtype))).T, check_finite=False) for row in prior]

    def pull(values: Floats) -> Floats:
        return fft.irfft(prior * fft.rfft(values, axis=0), frames, axis=0)

    def apply(flat: Floats) -> Floats:
        values = flat.reshape(offsets.shape)
        return ((hessians @ values[..., None].astype(np.float32))[..., 0] + pull(values)).ravel()

    def precondition(flat: Floats) -> Floats:
        spectrum = fft.rfft(flat.reshape(offsets.shape), axis=0)
        parts = np.stack([spectrum.real, spectrum.imag], axis=2).astype(np.float32)
        solved = [linalg.cho_solve(*pair, check_finite=False) @ (1, 1j) for pair in zip(factors, parts, strict=True)]
        return fft.irfft(solved, frames, axis=0).ravel()

    system, inverse = (LinearOperator((offsets.size,) * 2, action, dtype=float) for action in (apply, precondition))
    change = cg(system, -(gradients + pull(offsets)).ravel(), rtol=1e-4, maxiter=15, M=inverse)[0]
    return change.reshape(offsets.shape)


def _normal_equations(terms: Sequence[Rows], fields: Floats, frames: int) -> tuple[Floats, Floats]:
    fields = fields.reshape(-1, fields.shape[2])
    slopes = sparse.vstack([_matrix(rows, len(fields)) for rows in terms], format="csr")
    residuals = np.concatenate([rows.residuals * rows.weights for rows in terms])
    frame = np.concatenate([rows.frame for rows in terms])
    hessians, gradients = np.empty((frames, *2 * fields.shape[1:]), np.float32), np.empty((frames, fields.shape[1]))
    for number in range(frames):
        jacobian = slopes[frame == number] @ fields
        hessians[number], gradients[number] = jacobian.T @ jacobian, np.float32(residuals[frame == number]) @ jacobian
    return hessians, gradients


def _matrix(rows: Rows, columns: int) -> sparse.csr_array:
    count, width = len(rows.frame), 3 * rows.vertices.shape[1]
    values = (rows.slopes * np.reshape(rows.weights, (-1, 1, 1))).astype(np.float32).ravel()
    indices = (3 * rows.vertices[..., None] + np.arange(3)).ravel()
    return sparse.csr_array((values, indices, width * np.arange(count + 1)), (count, columns))
