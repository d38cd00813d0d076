"""The public eikonal solver: checks its input and turns speeds into travel times."""

import numpy as np
from numpy.typing import ArrayLike

from twin_solvers.arrays import Floats, Ints
from twin_solvers.eikonal.local import NEVER, Real
from twin_solvers.eikonal.march import Elements, Medium, march
from twin_solvers.eikonal.rays import Rays, trace
from twin_solvers.jit import kernel
from twin_solvers.mesh import TET_EDGES, incidence

_SLICES_PER_EDGE = 2


class EikonalSolver:
    """Solves sqrt(∇tᵀ M ∇t) = 1 for the arrival time t. One solver can serve several threads.

    Args:
        points: (node, 3) positions in mm.
        tets: (cell, 4) node numbers, wound either way.
        tensors: (cell, 3, 3) or (3, 3) M, whose eigenvalues are the squared speeds in (mm/ms)². Zero blocks a cell.
        triangles: (triangle, 3) nodes of a fast surface.
        triangle_speeds: its isotropic speed in mm/ms, one or one a triangle.
        edges: (edge, 2) nodes of cables that conduct both ways. They may use nodes that no tetrahedron has.
        edge_speeds: their speed in mm/ms: one, one an edge, or (edge, 2) for a wave that enters at each end.
    """

    def __init__(
        self,
        points: ArrayLike,
        tets: ArrayLike,
        tensors: ArrayLike,
        *,
        triangles: ArrayLike = (),
        triangle_speeds: ArrayLike = np.nan,
        edges: ArrayLike = (),
        edge_speeds: ArrayLike = np.nan,
    ) -> None:
        positions = np.ascontiguousarray(points, float)
        if positions.ndim != 2 or positions.shape[1] != 3 or not np.isfinite(positions).all():
            raise ValueError("points must be a (node, 3) array of finite numbers")
        self.node_count = len(positions)
        volume, slowness = _tetrahedra(positions, self._cells("tets", tets, 4), np.asarray(tensors))
        self._medium = Medium(
            volume,
            _isotropic(positions, self._cells("triangles", triangles, 3), triangle_speeds, "triangle"),
            _isotropic(positions, self._cells("edges", edges, 2), edge_speeds, "edge"),
            (positions - positions.mean(axis=0)).astype(Real),
            slowness,
        )
        self._step = _typical_edge_time(volume.metric) / Real(_SLICES_PER_EDGE)

    def solve(self, nodes: ArrayLike, times: ArrayLike = 0.0, *, until: float = np.inf) -> Floats:
        """(node,) arrival times in ms from sources at `nodes` that fire at `times`.

        A node that is never reached, or not by the time `until`, gets infinity.
        """
        return self._march(nodes, times, until)[0]

    def trace(self, nodes: ArrayLike, times: ArrayLike = 0.0) -> Rays:
        """The same arrival times, with the rays that give their derivatives."""
        return trace(self._medium, *self._march(nodes, times, np.inf))

    def _march(self, nodes: ArrayLike, times: ArrayLike, until: float) -> tuple[Floats, Ints]:
        sources = self._cells("nodes", np.reshape(nodes, (-1, 1)), 1).ravel()
        onsets = np.broadcast_to(np.asarray(times, float), sources.shape)
        if not len(sources) or not np.isfinite(onsets).all():
            raise ValueError("give at least one source node, and a finite time for each")
        first = onsets.min()  # single precision is spent on the time since the first source
        limit = Real(min(until - first + 3 * _SLICES_PER_EDGE * self._step, NEVER))
        since, via = march(self._medium, sources, (onsets - first).astype(Real), self._step, limit)
        arrivals = since.astype(float) + first
        arrivals[(since >= NEVER) | (arrivals > until)] = np.inf
        return arrivals, via

    def _cells(self, name: str, given: ArrayLike, corners: int) -> Ints:
        cells = np.asarray(given)
        if not cells.size:
            return np.empty((0, corners), np.uint32)
        if cells.ndim != 2 or cells.shape[1] != corners or cells.dtype.kind not in "iu":
            raise ValueError(f"{name} must be integers, {corners} in each row")
        if cells.min() < 0 or cells.max() >= self.node_count:
            raise ValueError(f"{name} must hold node numbers from 0 to {self.node_count - 1}")
        return np.array(cells, np.uint32, order="C")


def _tetrahedra(points: Floats, tets: Ints, tensors: Floats) -> tuple[Elements, Floats]:
    if tensors.shape not in ((3, 3), (len(tets), 3, 3)):
        raise ValueError(f"tensors must have the shape ({len(tets)}, 3, 3) or (3, 3), not {tensors.shape}")
    metric, slowness = np.empty((len(tets), 6), Real), np.zeros((len(points), 7), Real)
    invalid = _fill_metric(points, tets, np.ascontiguousarray(tensors, float).reshape(-1, 3, 3), metric, slowness)
    if invalid >= 0:
        raise ValueError(f"the tensor of cell {invalid} is neither positive definite nor zero")
    conducting = metric[:, 0] + metric[:, 2] + metric[:, 4] > 0  # the three edges at corner 0
    if not conducting.all():
        tets, metric = np.compress(conducting, tets, axis=0), np.compress(conducting, metric, axis=0)
    mean_slowness = slowness[:, :6] / np.maximum(slowness[:, 6:], 1)
    return Elements(tets, metric, *incidence(tets, len(points)), conducting), mean_slowness


@kernel
def _fill_metric(points: Floats, tets: Ints, tensors: Floats, metric: Floats, slowness: Floats) -> int:
    """Sums inverse tensors, and their count, at the nodes. Returns the first cell with an invalid tensor, or -1."""
    for cell in range(len(tets)):
        m = tensors[min(cell, len(tensors) - 1)]
        xx, yy, zz, xy, xz, yz = m[0, 0], m[1, 1], m[2, 2], m[0, 1], m[0, 2], m[1, 2]
        if xx == 0 and yy == 0 and zz == 0:
            metric[cell] = 0
            continue
        axx, ayy, azz = yy * zz - yz * yz, xx * zz - xz * xz, xx * yy - xy * xy
        axy, axz, ayz = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - xx * yz
        determinant = xx * axx + xy * axy + xz * axz
        if not (xx > 0 and azz > 0 and 0 < determinant < np.inf):
            return cell
        for edge in range(6):
            a, b = tets[cell, TET_EDGES[edge, 0]], tets[cell, TET_EDGES[edge, 1]]
            x, y, z = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
            form = axx * x * x + ayy * y * y + azz * z * z + 2 * (axy * x * y + axz * x * z + ayz * y * z)
            metric[cell, edge] = form / determinant
        for corner in range(4):
            for column, term in enumerate((axx, ayy, azz, 2 * axy, 2 * axz, 2 * ayz, determinant)):
                slowness[tets[cell, corner], column] += Real(term / determinant)
    return -1


def _isotropic(points: Floats, cells: Ints, given_speeds: ArrayLike, kind: str) -> Elements:
    speeds = np.asarray(given_speeds, float)
    speeds = np.broadcast_to(speeds if speeds.ndim == 2 and kind == "edge" else speeds[..., None], cells.shape)
    if not (np.isfinite(speeds) & (speeds >= 0)).all():
        raise ValueError(f"{kind}_speeds must be given, finite and not negative")
    conducting = speeds.min(axis=1) > 0
    cells, squared_speeds = cells[conducting], speeds[conducting] ** 2
    sides = points[np.roll(cells, 1, axis=1)] - points[np.roll(cells, 2, axis=1)]
    metric = ((sides**2).sum(axis=2) / squared_speeds).astype(Real)
    return Elements(cells, metric, *incidence(cells, len(points)), conducting)


def _typical_edge_time(metric: Floats) -> Real:
    sample = metric[:: len(metric) // 2000 + 1]
    return Real(np.sqrt(np.median(sample[sample > 0]))) if sample.any() else Real(1)
