"""The anisotropic eikonal equation on tetrahedra, with fast surfaces and cables in the same solve."""

from twin_solvers.eikonal.solver import EikonalSolver

__all__ = ["EikonalSolver"]
