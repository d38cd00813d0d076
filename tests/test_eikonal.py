import numpy as np
import pytest

from twin_solvers.eikonal import EikonalSolver
from validation import eikonal as study
from validation.common import box, rms

POINTS, TETS = box((21, 21, 11))


def node_at(*position):
    return int(np.linalg.norm(POINTS - position, axis=1).argmin())


@pytest.mark.parametrize("gradient", [0, 0.01])
def test_centre_source_on_the_cube_is_within_the_target(gradient):
    assert max(study.cube_error(seed, gradient) for seed in range(100, 110)) < 0.4


def test_converges_at_first_order_or_better():
    errors, order = study.convergence((11, 21, 41), range(3))
    assert errors == sorted(errors, reverse=True) and order > 1


def test_point_source_on_an_irregular_mesh():
    points = POINTS + np.random.default_rng(0).uniform(-0.25, 0.25, POINTS.shape) * (np.abs(POINTS) < (10, 10, 5))
    tensor, source = study.random_tensor(3), node_at(2, -1, 0)
    times = EikonalSolver(points, TETS, tensor).solve([source], [7.0])
    assert rms(times - 7 - study.travel_times(points - points[source], tensor)) < 0.1


def test_plane_wave_is_exact():
    times = EikonalSolver(POINTS, TETS, np.diag([0.6, 0.3, 0.2]) ** 2).solve(np.flatnonzero(POINTS[:, 0] == -10))
    np.testing.assert_allclose(times, (POINTS[:, 0] + 10) / 0.6, atol=0.01)


@pytest.mark.parametrize("seed", range(4))
def test_colliding_fronts_do_not_run_ahead(seed):
    random, tensor = np.random.default_rng(seed), study.random_tensor(seed)
    sources, onsets = random.choice(len(POINTS), 6), random.uniform(0, 5, 6)
    exact = np.min(
        [t + study.travel_times(POINTS - POINTS[n], tensor) for n, t in zip(sources, onsets, strict=True)], axis=0
    )
    assert rms(EikonalSolver(POINTS, TETS, tensor).solve(sources, onsets) - exact) < 1  # plane-wave updates: 1.0-2.1


def test_rough_anisotropy_does_not_run_away():
    tensors = np.array([study.random_tensor(seed) for seed in range(50)])[np.arange(len(TETS)) % 50]
    times = EikonalSolver(POINTS, TETS, tensors).solve([node_at(0, 0, 0)])
    assert (times >= np.linalg.norm(POINTS, axis=1) / 0.65 - 0.5).all()


def test_fast_surface_makes_a_head_wave():
    faces = np.concatenate([np.delete(TETS, corner, axis=1) for corner in range(4)])
    floor = faces[(POINTS[faces, 2] == -5).all(axis=1)]
    times = EikonalSolver(POINTS, TETS, 0.25 * np.eye(3), triangles=floor, triangle_speeds=2).solve(
        [node_at(-10, 0, -5)]
    )
    along, depth = np.hypot(POINTS[:, 0] + 10, POINTS[:, 1]), POINTS[:, 2] + 5
    beyond_critical = along > depth
    assert rms((times - along / 2 - depth * np.sqrt(1 / 0.25 - 1 / 4))[beyond_critical]) < 0.3


def test_cable_conducts_both_ways_through_a_node_of_its_own():
    ends, points = (node_at(-10, 0, 5), node_at(10, 0, 5)), np.vstack([POINTS, [0, 0, 15]])
    solver = EikonalSolver(points, TETS, 0.25 * np.eye(3), edges=[[end, len(POINTS)] for end in ends], edge_speeds=4)
    for start, end in (ends, ends[::-1]):
        times = solver.solve([start])
        assert times[end] == pytest.approx(2 * np.hypot(10, 10) / 4, abs=1e-3)
        assert times[node_at(POINTS[end, 0], 3, 1)] == pytest.approx(times[end] + 10, abs=0.05)


def test_wave_goes_round_a_wall_and_never_enters_it():
    centres = POINTS[TETS].mean(axis=1)
    wall = (np.abs(centres[:, 0]) < 1) & (centres[:, 1] < 5)
    times = EikonalSolver(POINTS, TETS, np.eye(3) * ~wall[:, None, None]).solve([node_at(-5, -5, 0)])
    assert times[node_at(5, -5, 0)] == pytest.approx(2 * np.hypot(4, 10) + 2, rel=0.04)
    assert np.isinf(times[node_at(0, 0, 0)])


def test_stopping_early_changes_nothing_before_the_limit():
    solver = EikonalSolver(POINTS, TETS, study.random_tensor(0))
    whole, early = solver.solve([0]), solver.solve([0], until=20)
    np.testing.assert_allclose(early, np.where(whole <= 20, whole, np.inf), atol=1e-3)


@pytest.mark.parametrize(
    ("arguments", "sources", "message"),
    [
        ((POINTS * np.nan, TETS, np.eye(3)), [0], "finite"),
        ((POINTS, TETS + 1, np.eye(3)), [0], "node numbers"),
        ((POINTS, TETS, -np.eye(3)), [0], "positive definite"),
        ((POINTS, TETS, np.ones((5, 3, 3))), [0], "shape"),
        ((POINTS, TETS, np.eye(3)), [-1], "node numbers"),
        ((POINTS, TETS, np.eye(3)), [], "at least one"),
    ],
)
def test_bad_arrays_are_refused(arguments, sources, message):
    with pytest.raises(ValueError, match=message):
        EikonalSolver(*arguments).solve(sources)


@pytest.mark.real_data
def test_agrees_with_kit_within_their_discretisation_error():
    for *_, difference, their_error, our_error in study.kit_box():
        assert difference < their_error and our_error < 1.05 * their_error
