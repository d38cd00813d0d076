"""Lead fields: the potential that a lead's unit current sets up in the heart.

By reciprocity it weighs the heart's sources in that lead. The body is a grid of trilinear boxes, fine around the heart
and coarse further out. The grid follows no boundary: a box takes the mean conductivity of what is in it.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyamg
import skfem
from scipy import sparse

from twin_solvers.arrays import Floats, Ints
from twin_solvers.laplace import ONE_SWEEP
from twin_solvers.stiffness import Stiffness

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_GROWTH, _WIDEST = 1.3, 4.5  # of each box over the last, and of the widest over the finest


def lead_weights(intracellular: Stiffness, lead_field: Floats) -> Floats:
    """(node, lead) weights whose product with Vm is the lead voltage, −∫ Gᵢ∇Vm·∇Z, in Vm's unit."""
    return -intracellular.times(lead_field)


@dataclass(frozen=True)
class Grid:
    lines: tuple[Floats, ...]  # node positions along x, y and z

    @classmethod
    def graded(cls, inner: Floats, outer: Floats, spacing: float) -> "Grid":
        """Even over the `inner` box, and widening until it covers the `outer` one. Each is (2, 3): lower, upper."""
        beyond = np.cumsum(spacing * np.minimum(_GROWTH ** np.arange(1, 200), _WIDEST))
        lines = []
        for (low, high), (lowest, highest) in zip(inner.T, outer.T, strict=True):
            even = spacing * np.arange(np.floor(low / spacing), np.ceil(high / spacing) + 1)
            before = beyond[: np.searchsorted(beyond, even[0] - lowest) + 1]
            after = beyond[: np.searchsorted(beyond, highest - even[-1]) + 1]
            lines.append(np.concatenate([even[0] - before[::-1], even, even[-1] + after]))
        return cls(tuple(lines))

    @cached_property
    def points(self) -> Floats:
        return np.stack(np.meshgrid(*self.lines, indexing="ij"), axis=-1).reshape(-1, 3)

    @cached_property
    def boxes(self) -> Ints:
        """(box, 8) nodes."""
        shape = tuple(map(len, self.lines))
        first = np.arange(len(self.points)).reshape(shape)[:-1, :-1, :-1].reshape(-1, 1)
        return (first + np.ravel_multi_index(tuple(_CORNERS.T), shape)).astype(np.int32)

    def shares_inside(self, level: Floats) -> Floats:
        """(box,) the share of each box in which a (node,) level set is negative."""
        corners = level[self.boxes]
        shares = (corners.max(axis=1) < 0).astype(float)
        cut = np.flatnonzero((corners.min(axis=1) < 0) & (shares == 0))
        samples = (np.indices((5, 5, 5)).reshape(3, -1).T + 0.5) / 5
        # A soft step, so that a share moves smoothly with the surface.
        softness = np.ptp(corners[cut], axis=1, keepdims=True) / 8
        shares[cut] = np.clip(0.5 - corners[cut] @ _shape_functions(samples).T / softness, 0, 1).mean(axis=1)
        return shares

    def conductivities(self, skin: Floats, conductivity: float, organs: list[tuple[Floats, float]]) -> Floats:
        """(box,) S/m of a body, from the (node,) distances outside its skin and outside each organ, and theirs."""
        mixed = conductivity * self.shares_inside(skin)
        for level, own in organs:
            mixed += (own - conductivity) * self.shares_inside(level)
        # A box that the skin barely enters may still have to carry an electrode's current.
        touched = skin[self.boxes].min(axis=1) < np.diff(self.lines[0]).min()
        return np.where(touched, np.maximum(mixed, 1e-3 * conductivity), 0)

    def interpolation(self, positions: Floats) -> sparse.csr_array:
        """(position, node) trilinear weights."""
        index = np.stack(
            [np.interp(x, line, np.arange(len(line))) for x, line in zip(positions.T, self.lines, strict=True)]
        )
        counts = np.array([len(line) - 1 for line in self.lines])
        box = np.minimum(index.astype(int), counts[:, None] - 1)
        nodes = self.boxes[np.ravel_multi_index(tuple(box), tuple(counts))]
        entries = _shape_functions((index - box).T).ravel(), nodes.ravel(), 8 * np.arange(len(positions) + 1)
        return sparse.csr_array(entries, shape=(len(positions), len(self.points)))


def _shape_functions(local: Floats) -> Floats:
    return np.where(_CORNERS, local[:, None], 1 - local[:, None]).prod(axis=2)


def solve_potentials(grid: Grid, conductivity: Floats, electrodes: Floats, currents: Floats) -> Floats:
    """(node, lead) Z in an insulated body, in 1/(S/m mm).

    Args:
        conductivity: (box,) S/m; 0 is air.
        electrodes: (electrode, 3) mm, on or just under the skin.
        currents: (electrode, lead), with each lead's summing to zero.
    """
    matrix = _assemble(grid, conductivity)
    piece = sparse.csgraph.connected_components(matrix, directed=False)[1]
    body = np.flatnonzero(piece == np.bincount(piece).argmax())
    injection = grid.interpolation(electrodes)[:, body]
    if not np.allclose(injection.sum(axis=1), 1):
        raise ValueError("an electrode does not touch the body")
    matrix = sparse.csr_matrix(matrix[body][:, body])
    ground = matrix.diagonal().argmax()
    matrix[ground, ground] *= 2  # the currents balance, so none leaves by this path
    multigrid = pyamg.ruge_stuben_solver(matrix, max_coarse=300, coarse_solver="splu", **ONE_SWEEP)
    potentials = np.zeros((len(grid.points), currents.shape[1]))
    for lead, load in enumerate((injection.T @ currents).T):
        potentials[body, lead], failed = multigrid.solve(load, tol=1e-4, accel="cg", return_info=True)
        if failed:
            raise ArithmeticError("the lead-field solve did not converge")
    return potentials


def _assemble(grid: Grid, conductivity: Floats) -> sparse.csr_array:
    """Every box is the unit cube stretched, so scikit-fem integrates that once for each direction."""
    cube = skfem.MeshHex()
    # Integrating at the corners leaves seven entries a row instead of 27.
    basis = skfem.Basis(cube, skfem.ElementHex1(), quadrature=(_CORNERS.T.astype(float), np.full(8, 1 / 8)))
    order = np.lexsort(cube.p[::-1])
    boxes, conductivity = grid.boxes[conductivity > 0], conductivity[conductivity > 0]
    sides = grid.points[boxes[:, 7]] - grid.points[boxes[:, 0]]
    matrix = sparse.csr_array((len(grid.points),) * 2)
    for axis in range(3):
        form = skfem.BilinearForm(lambda u, v, _, axis=axis: u.grad[axis] * v.grad[axis])
        element = form.assemble(basis).toarray()[np.ix_(order, order)]
        rows, columns = np.nonzero(np.abs(element) > 1e-12)
        entries = np.outer(conductivity * sides.prod(axis=1) / sides[:, axis] ** 2, element[rows, columns])
        matrix += sparse.csr_array((entries.ravel(), (boxes[:, rows].ravel(), boxes[:, columns].ravel())), matrix.shape)
    return matrix
