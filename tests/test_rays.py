import numpy as np
import pytest

from twin_solvers.eikonal import EikonalSolver
from twin_solvers.eikonal.rays import Through
from twin_solvers.stiffness import fibre_tensors
from validation.common import box

POINTS, TETS = box((17, 17, 17))
SPEEDS = np.array([0.7, 0.35, 0.25])
FRAME = np.linalg.qr(np.random.default_rng(1).standard_normal((3, 3)))[0]
FIBRES, SHEETS = (np.tile(axis, (len(TETS), 1)) for axis in FRAME[:2])


def solver(scales=1.0, **keys):
    return EikonalSolver(POINTS, TETS, fibre_tensors(FIBRES, SHEETS, SPEEDS**2, scales * np.ones(len(TETS))), **keys)


def test_a_rays_time_splits_among_the_three_speeds_as_in_uniform_tissue():
    source = len(POINTS) // 2
    rays = solver().trace(source)
    squares = ((POINTS - POINTS[source]) @ FRAME.T / SPEEDS) ** 2
    exact = squares / np.sqrt(squares.sum(axis=1, keepdims=True) + 1e-12)
    found = rays.total(rays.steps_along(POINTS, FIBRES, SHEETS, SPEEDS))
    np.testing.assert_allclose(found.sum(axis=1), rays.times, atol=0.02)
    errors, reach = np.abs(found - exact).mean(axis=1) / (rays.times + 1e-9), np.abs(POINTS).max(axis=1)
    near, far = errors[reach == 4].mean(), errors[reach == 8].mean()
    assert far < 0.05 and far < 0.75 * near  # the rays are first-order, and straighten away from the source


def test_rays_name_the_callers_elements_and_follow_a_cable():
    wall = np.abs(POINTS[TETS].mean(axis=1)[:, 0]) < 1
    far = len(POINTS) - 1
    blocked = solver(1.0 * ~wall, edges=[[5, 6], [0, far]], edge_speeds=[0, 2])
    rays = blocked.trace(0)
    np.testing.assert_array_equal(rays.times, blocked.solve(0))
    crossed = np.flatnonzero(rays.through == Through.TETRAHEDRON)
    assert (TETS[rays.elements[crossed]] == crossed[:, None]).any(axis=1).all()
    assert (rays.through[far], rays.elements[far]) == (Through.EDGE, 1)
    last = rays.last(rays.through == Through.EDGE)
    assert (last[POINTS[:, 0] > 0] == far).all() and (last[POINTS[:, 0] < 0] == 0).all()
    assert rays.steps[far] == pytest.approx(16 * np.sqrt(3) / 2, rel=1e-4)
