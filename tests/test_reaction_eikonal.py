import numpy as np
import pytest
from scipy.integrate import solve_ivp

from tests.conftest import COARSE
from twin_solvers import cells
from twin_solvers.laplace import LaplaceSolver
from twin_solvers.smoothing import Smoother
from twin_solvers.stiffness import EdgeGraph, Stiffness
from validation import ecg as study
from validation.common import THREE_CASES, box


def smoother(points, tets, tensors, length):
    return Smoother(Stiffness.assemble(EdgeGraph.of(points, tets), np.array(tensors)), length, 1.0)


@pytest.mark.parametrize("apd", [150, 300, 450])
def test_requested_apd_holds_under_another_integrator(apd):
    tau_close = np.interp(apd, study.TABLE.apd, study.TABLE.tau_close)

    def rates(t, state):
        v, h = state
        return h * v * v * (1 - v) / 0.3 - v / 6 + 0.4 * (t < 1), (1 - h) / 120 if v < 0.13 else -h / tau_close

    solution = solve_ivp(rates, (0, 600), (0, 1), max_step=0.2, rtol=1e-7, events=lambda t, state: state[0] - 0.1)
    assert solution.t_events[0][-1] == pytest.approx(apd, abs=0.5)


@pytest.mark.parametrize("spacing", [1.5, 0.75])
def test_smoothing_has_its_stated_width_on_any_mesh(spacing):
    points, tets = box((round(30 / spacing) + 1,) * 3, spacing)
    spike = (np.abs(points).sum(axis=1) == 0)[:, None] * 1.0
    blurred = smoother(points, tets, np.tile(np.diag([1, 0.25, 0.25]), (len(tets), 1, 1)), 3).smooth(spike)[:, 0]
    np.testing.assert_allclose(np.sqrt(blurred @ points**2 / blurred.sum()), [3, 1.5, 1.5], rtol=0.02)


def test_nothing_is_smoothed_across_scar():
    points, tets = box((21, 5, 5))
    alive = np.abs(points[tets, 0].mean(axis=1)) > 1
    step = (points[:, :1] > 0) * 1.0
    np.testing.assert_allclose(
        smoother(points, tets, np.eye(3) * alive[:, None, None], 5).smooth(step), step, atol=1e-4
    )


def test_laplace_gives_the_coaxial_solution():
    points, tets = box((41, 41, 3), 0.5)
    radius = np.hypot(points[:, 0], points[:, 1]).clip(0.1)
    free = (radius > 2) & (radius < 9)
    field = LaplaceSolver(points, tets).solve(np.where(free, np.nan, np.log(radius)))
    np.testing.assert_allclose(field, np.log(radius), atol=0.01)


def test_dipole_layer_has_the_right_sign_and_size():
    assert max(abs(error) for *_, error in study.dipole_layer()) < 2


def test_fast_path_equals_integrating_every_cell():
    for _, rms_error, largest_error, recovery_error in study.fast_against_direct(COARSE | {"cases": THREE_CASES}):
        assert rms_error < 1 and largest_error < 1 and recovery_error < 0.5


def test_dead_scar_adds_no_injury_current():
    (_, healthy, _), *infarcts = study.injury_current(COARSE)
    for _, level, if_it_conducted in infarcts:
        assert level < healthy + 50 and if_it_conducted > 5 * level


def test_a_cell_that_cannot_fire_is_refused():
    with pytest.raises(ValueError, match="cannot make"):
        cells.action_potentials(cells.MitchellSchaeffer(tau_in=3.0))


@pytest.mark.real_data
def test_qrs_follows_ecgsim_in_an_unbounded_medium():
    assert study.against_ecgsim(study.unbounded_lead_field).mean() >= 0.90
