"""Laplace's equation on tetrahedra, with scikit-fem and PyAMG."""

import numpy as np
import pyamg
import skfem
from scipy.sparse.linalg import cg
from skfem.models import laplace

from twin_solvers.arrays import Floats, Ints

_CENTROID_RULE = (np.full((3, 1), 0.25), np.array([1 / 6]))  # exact, since the gradients are constant
_TOLERANCE = 1e-6
# Half the work of PyAMG's default, and still symmetric, as conjugate gradients need.
ONE_SWEEP = {
    "presmoother": ("gauss_seidel", {"sweep": "forward"}),
    "postsmoother": ("gauss_seidel", {"sweep": "backward"}),
}


class LaplaceSolver:
    """Harmonic fields on one mesh, with no flux wherever no value is fixed."""

    def __init__(self, points: Floats, tets: Ints) -> None:
        mesh = skfem.MeshTet(np.ascontiguousarray(points.T), np.ascontiguousarray(tets.T), validate=False)
        basis = skfem.Basis(mesh, skfem.ElementTetP1(), quadrature=_CENTROID_RULE, disable_doflocs=True)
        self._matrix = laplace.assemble(basis)

    def solve(self, fixed: Floats) -> Floats:
        """The (node,) field that equals `fixed` wherever that is not NaN."""
        free, field = np.flatnonzero(np.isnan(fixed)), np.nan_to_num(fixed)
        if len(free):
            matrix, load = skfem.condense(self._matrix, np.zeros(len(field)), x=field, I=free, expand=False)
            # Local weighting needs no random estimate of the spectral radius, so results repeat exactly.
            multigrid = pyamg.smoothed_aggregation_solver(
                matrix, smooth=("jacobi", {"weighting": "local"}), improve_candidates=None, max_coarse=200, **ONE_SWEEP
            )
            field[free], failed = cg(matrix, load, rtol=_TOLERANCE, maxiter=1000, M=multigrid.aspreconditioner())
            if failed:
                raise ArithmeticError("the Laplace solve did not converge")
        return field
