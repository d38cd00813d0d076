"""Pseudo-diffusion: a Gaussian blur through the tissue, of a width in mm that does not depend on the mesh."""

import numpy as np
from scipy.special import ive

from twin_solvers.arrays import Floats, Ints
from twin_solvers.jit import kernel
from twin_solvers.simd import combine_rows
from twin_solvers.stiffness import Stiffness

NARROW, COLUMNS = 8, 32  # fields blurred in one pass
_CHUNK = 64  # nodes whose products stay in the fastest cache
_TOLERANCE = 2e-4
_STIFFEST = 0.98  # quantile of the nodes' relaxation rates above which they are slowed


class Smoother:
    """S = exp(−τ M⁻¹K), the heat kernel, evaluated as a Chebyshev series. Nothing crosses non-conducting cells.

    Its standard deviation is `length` mm in a direction whose conductivity is `conductivity`, and goes with the square
    root of the conductivity in the others.
    """

    def __init__(self, stiffness: Stiffness, length: float, conductivity: float) -> None:
        self._graph = stiffness.graph
        bounds = np.add.reduceat(np.abs(stiffness.entries), self._graph.starts[:-1])  # Gershgorin's
        tissue = stiffness.masses > 0
        # A sliver would set the length of the series, so its nodes are made heavier, as in explicit dynamics.
        top_rate = np.quantile(bounds[tissue] / stiffness.masses[tissue], _STIFFEST) if tissue.any() else 1.0
        self._masses = np.where(tissue, np.maximum(stiffness.masses, bounds / top_rate), 1.0)[:, None]
        # I − 2 M⁻¹K / top_rate, whose eigenvalues lie in [−1, 1]
        scales = np.repeat(-2 / top_rate / self._masses[:, 0], np.diff(self._graph.starts))
        self._step = (scales * stiffness.entries).astype(np.float32)
        self._step[self._graph.starts[:-1]] += 1
        self._series = _series(length**2 / (2 * conductivity) * top_rate / 2)

    def smooth(self, fields: Floats) -> Floats:
        """S applied to (node, column) fields."""
        smoothed = np.empty(fields.shape, np.float32)
        for first in range(0, fields.shape[1], COLUMNS):
            given = fields[:, first : first + COLUMNS]
            block = np.zeros((len(fields), NARROW if given.shape[1] <= NARROW else COLUMNS), np.float32)
            block[:, : given.shape[1]] = given
            block = _evaluate(self._graph.starts, self._graph.neighbours, self._step, self._series, block)
            smoothed[:, first : first + COLUMNS] = block[:, : given.shape[1]]
        return smoothed

    def fold(self, weights: Floats) -> Floats:
        """Sᵀ applied to (node, column) weights, so that fold(w)·v = w·smooth(v)."""
        return self._masses * self.smooth(weights / self._masses)


def _series(width: float) -> Floats:
    """Chebyshev coefficients of exp(width (x − 1)) on [−1, 1], scaled so that constants pass unchanged."""
    terms = 2 * ive(np.arange(int(6 * np.sqrt(width)) + 10), width)
    terms[0] /= 2
    terms = terms[np.cumsum(terms[::-1])[::-1] > _TOLERANCE]
    return (terms / terms.sum()).astype(np.float32)


@kernel
def _evaluate(starts: Ints, neighbours: Ints, step: Floats, series: Floats, fields: Floats) -> Floats:
    """Σ series[k] T_k(A) fields, for the sparse A whose entries are `step`. Overwrites `fields`."""
    current, previous, total = fields, np.zeros_like(fields), series[0] * fields
    pulled, width = np.empty((_CHUNK, fields.shape[1]), np.float32), fields.shape[1]
    for order in range(1, len(series)):
        factor, term = np.float32(min(order, 2)), series[order]
        for first in range(0, len(fields), _CHUNK):
            last = min(first + _CHUNK, len(fields))
            for node in range(first, last):
                if width == NARROW:
                    combine_rows(
                        pulled, node - first, current, neighbours, step, starts[node], starts[node + 1], NARROW
                    )
                else:
                    combine_rows(
                        pulled, node - first, current, neighbours, step, starts[node], starts[node + 1], COLUMNS
                    )
            following, sums, products = previous[first:last].ravel(), total[first:last].ravel(), pulled.ravel()
            for i in range(len(sums)):
                following[i] = factor * products[i] - following[i]
                sums[i] += term * following[i]
        current, previous = previous, current
    return total
