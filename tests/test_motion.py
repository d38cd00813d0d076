"""The 4D fit and its measures, on a synthetic heart whose motion is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from tests.test_template import crossings
from twin import TwinError
from twin.anatomy.motion import (
    MovingHeart,
    contour_distances,
    find_segments,
    fit_motion,
    measure_motion,
    measure_volumes,
    periodic,
)
from twin.anatomy.motion.atlas import atlas
from twin.anatomy.motion.tissue import is_folded
from twin.imaging.labels import contours_from_labels
from twin.io.contours import Border
from twin.training.synthetic.slicing import sliced
from twin_models.template import Label, Shape, measure
from twin_models.template.walls import LeftVentricle
from twin_solvers.arrays import unit
from twin_solvers.flow import flow
from twin_solvers.mesh import signed_volumes
from twin_solvers.proximity import MovingSurface
from validation import surface_fit
from validation.beating import beating, only
from validation.common import box, data

TWO_FRAMES = beating(2)


def as_heart(points):
    return MovingHeart(points, atlas().triangles, atlas().labels, 0, len(points) // 2, None, None, None, True, (), ())


def lv_volumes(points):
    return np.array([measure(frame).lv for frame in points])


@pytest.fixture(scope="module")
def contours():
    return sliced(TWO_FRAMES)


@pytest.fixture(scope="module")
def heart(contours):
    return fit_motion(contours)


def test_end_diastole_and_end_systole_alone_give_the_heart(heart):
    ours, truth = measure_volumes(heart), measure_volumes(as_heart(TWO_FRAMES))
    np.testing.assert_allclose(ours.lv.volume, truth.lv.volume, rtol=0.06)
    np.testing.assert_allclose(ours.rv.volume, truth.rv.volume, rtol=0.1)
    assert ours.lv_mass == pytest.approx(truth.lv_mass, rel=0.05)
    assert np.nanmean(heart.distances) < 0.4 and not heart.left_out
    assert np.linalg.norm(heart.points - TWO_FRAMES, axis=2).mean() < 3
    assert np.diff(heart.points[:, atlas().lv_rim, 2].mean(axis=1)) == pytest.approx(-15, abs=5)  # half a slice


def test_the_fit_turns_with_its_contours_whatever_their_order(contours, heart):
    turn, offset = Rotation.from_rotvec([2.6, 0.9, -0.4]).as_matrix(), np.array([40, -300, 120])
    moved = replace(
        only(contours, np.random.default_rng(0).permutation(len(contours.points))),
        normals=-contours.normals @ turn.T,
        origins=contours.origins @ turn.T + offset,
    )
    other = fit_motion(replace(moved, points=moved.points @ turn.T + offset))
    np.testing.assert_allclose((other.points - offset) @ turn, heart.points, atol=0.05)


def test_shifts_are_undone_and_a_tilted_bent_ventricle_is_kept():
    cycle, shifts = beating(2, tilt=0.25, bend=5), np.zeros((20, 3))
    shifts[[3, 6, 7], :2] = (14, -9), (-4, 0), (0, 5)
    heart = fit_motion(sliced(cycle, shifts=shifts))
    assert np.abs(heart.shifts + shifts[: len(heart.shifts)]).max() < 1.5
    assert np.nanmean(contour_distances(heart.points, sliced(cycle))) < 0.7


def test_long_axis_views_tell_shifts_out_of_a_plane(contours):
    shifts = np.zeros((len(contours.names) + 2, 3))
    shifts[[8, -2]] = (2, 0, 5), (3, -4, 4)
    heart = fit_motion(sliced(TWO_FRAMES, long_axis=True, shifts=shifts))
    assert np.abs(heart.shifts + shifts).max() < 1.5
    np.testing.assert_allclose(lv_volumes(heart.points), lv_volumes(TWO_FRAMES), rtol=0.025)


def test_a_wall_that_does_not_contract_shows_in_its_strain():
    cycle = beating(2, squeeze=0.6, infarct=0.9)
    heart = fit_motion(sliced(cycle, long_axis=True))
    anterior = np.where(atlas().points[:, 1] < -20, 1, np.where(atlas().points[:, 1] > 20, 4, 0))
    measures = measure_motion(heart, anterior)
    truth = measure_motion(as_heart(cycle), anterior).radial.by_segment[1, [0, 3]]
    assert np.ptp(truth) > 20
    np.testing.assert_allclose(measures.radial.by_segment[1, [0, 3]], truth, atol=6)
    assert measures.circumferential.by_segment[1, 0] > measures.circumferential.by_segment[1, 3] + 5
    assert measures.longitudinal.overall[1] == pytest.approx(-15, abs=2)


def test_a_cycle_is_followed_through_an_empty_and_a_wrong_frame():
    cycle = np.roll(beating(10), 3, axis=0)
    contours = sliced(cycle, gap=18, long_axis=True)
    contours.points[contours.frame == 1] *= 0.6
    heart = fit_motion(only(contours, contours.frame != 6))
    assert (heart.end_diastole, heart.end_systole) == (3, 8)
    np.testing.assert_allclose(lv_volumes(heart.points), lv_volumes(cycle), rtol=0.06)
    assert len(heart.left_out) == 1 and "frame 1" in heart.left_out[0]
    assert any("6" in note for note in heart.notes)
    assert not heart.used[only(contours, contours.frame != 6).frame == 1].any()


@pytest.mark.parametrize("scale", [0.6, 1.4])
def test_a_wrong_slice_is_listed_and_does_not_bend_the_heart(contours, heart, scale):
    points = contours.points.copy()
    points[contours.slice == 4, :2] *= scale
    other = fit_motion(replace(contours, points=points))
    assert len(other.left_out) == 1 and other.left_out[0].startswith("slice 5:")
    np.testing.assert_allclose(lv_volumes(other.points), lv_volumes(heart.points), rtol=0.015)


def test_stray_points_do_not_bend_the_heart(contours, heart):
    rng, points = np.random.default_rng(0), contours.points.copy()
    stray = rng.random(len(points)) < 0.03
    points[stray, :2] += rng.normal(0, 40, (stray.sum(), 2))
    other = fit_motion(replace(contours, points=points))
    assert np.nanmean(contour_distances(other.points, contours)) < 0.5 and not other.left_out


def test_one_frame_of_an_lv_alone(contours):
    left = only(contours, (contours.frame == 0) & (contours.border != Border.RV_ENDOCARDIUM))
    heart = fit_motion(replace(left, border=np.minimum(left.border, Border.LV_EPICARDIUM), frames=1))
    volumes = measure_volumes(heart)
    assert volumes.lv.edv == pytest.approx(170, rel=0.04)
    assert np.isnan([volumes.lv.ef, volumes.rv.edv]).all() and "RV" in heart.notes[0]


def test_a_sparse_stack_is_noted(heart):
    sparse = fit_motion(sliced(TWO_FRAMES[:1], gap=20))
    assert "20 mm apart" in sparse.notes[-1] and "mm apart" not in " ".join(heart.notes)


def test_a_hypertrophic_cavity_that_nearly_closes_does_not_fold():
    cycle = beating(2, Shape(90, 90, lv_wall=16, septum=24, apex_wall=10, sphericity=0.5), squeeze=0.93)
    heart = fit_motion(sliced(cycle))
    assert crossings(heart.points[1], heart.triangles) == 0
    np.testing.assert_allclose(lv_volumes(heart.points), lv_volumes(cycle), atol=4)


def swapped(contours):
    return replace(contours, border=np.array([0, 2, 1, 1, 4])[contours.border])


def noise(contours):
    points = contours.points.copy()
    points[:, :2] = np.random.default_rng(0).normal(0, 8, (len(points), 2)) * (1 + contours.border[:, None])
    return replace(contours, points=points)


REFUSALS = {
    "too few slices": lambda contours: only(contours, contours.slice < 3),
    "on 0 in the short axis": lambda contours: only(contours, contours.slice < 0),
    "no epicardial": lambda contours: only(contours, contours.border == Border.LV_ENDOCARDIUM),
    "in mm": lambda contours: replace(contours, points=contours.points / 10),
    "not outside": swapped,
    "no heart": noise,
    "only one of the 2 frames": lambda contours: only(contours, contours.frame == 0),
    "NaN": lambda contours: replace(contours, points=contours.points * np.nan),
    "limit": lambda contours: replace(contours, frames=10**6),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_what_is_no_heart_is_refused(contours, words):
    with pytest.raises(TwinError, match=words):
        fit_motion(REFUSALS[words](contours))


def test_measures_of_a_known_heart_and_a_known_stretch():
    """The basal wall is nearly a cylinder, so it strains as space does."""
    rest = atlas().points
    turn = Rotation.from_rotvec([0.3, -1, 2]).as_matrix()
    heart = as_heart(np.stack([rest, rest * (0.8, 0.8, 0.9) @ turn + 5, 1.1 * rest]))
    measures = measure_motion(heart, find_segments(heart, 3))
    np.testing.assert_allclose(measures.lv.volume, measures.lv.volume[0] * np.array([1, 0.576, 1.331]))
    for strain, expected in ((measures.circumferential, -20), (measures.longitudinal, -10), (measures.radial, -20)):
        np.testing.assert_allclose(strain.by_segment[1, :6], expected, atol=0.7)
        np.testing.assert_allclose([*strain.by_segment[2], strain.overall[2]], 10, atol=1e-6)
    np.testing.assert_allclose(measures.thickness.by_segment[0, [4, 5, 10, 11]], Shape().lv_wall, atol=0.2)
    assert np.median(measures.vertex_thickness[0, atlas().free_wall]) == pytest.approx(Shape().rv_wall, abs=0.1)
    centres = np.array([rest[measures.vertex_segments == segment].mean(axis=0) for segment in range(1, 18)])
    assert centres[0, 1] < 0 < centres[3, 1] and centres[1:3, 0].max() < 0 < centres[4:6, 0].min()
    assert (np.diff([centres[ring, 2].mean() for ring in np.split(range(17), (6, 12, 16))]) < 0).all()


def test_mass_is_that_of_the_shell_round_the_cavity():
    """A wall of even thickness, summed as rings."""
    shape = Shape(lv_wall=9, septum=9, apex_wall=9)
    radius, z, outward, upward = LeftVentricle(shape).meridian
    shell = np.trapezoid(np.pi * (radius + 9 * outward) ** 2, z + 9 * upward) / 1000 - shape.lv_volume
    assert measure_volumes(as_heart(beating(1, shape))).lv_mass == pytest.approx(1.055 * shell, rel=0.02)


def test_the_flow_reaches_smooth_goals_and_never_folds_space():
    points, tets = box((9, 9, 9), 0.5)
    goals = 1.5 * points + np.sin(points[:, ::-1] / 3) + 4
    np.testing.assert_allclose(flow(points, goals, 1.0), goals, atol=0.05)
    pleated = points - np.outer(np.sin(points[:, 0] * 1.5), (0.8, 0, 0))
    signs = np.sign(signed_volumes(points, tets))
    assert (
        (signs * signed_volumes(pleated, tets)).min()
        < 0
        < (signs * signed_volumes(flow(points, pleated, 2.0), tets)).min()
    )


def test_crossings_and_distances_agree_with_plain_searches():
    rest, triangles = atlas().points, atlas().triangles
    surface, pushed = MovingSurface(rest, triangles), rest.copy()
    pushed[atlas().lv, 0] += 10
    assert not len(surface.crossing_edges(rest))
    assert len(surface.crossing_edges(pushed)) == pytest.approx(crossings(pushed, triangles), rel=0.1)
    rng = np.random.default_rng(0)
    probes, samples = rng.normal(0, 40, (200, 3)), rng.dirichlet([0.5] * 3, 30) @ pushed[triangles]
    excess = KDTree(samples.reshape(-1, 3)).query(probes)[0] - surface.distances(pushed, probes)
    assert excess.min() > -1e-9 and excess.max() < 0.5


def test_a_triangle_that_is_turned_over_is_a_fold():
    points, (a, b, c) = atlas().points.copy(), atlas().faces(Label.LV_ENDOCARDIUM)[600]
    assert not is_folded(points)
    points[a] = 0.75 * (points[b] + points[c]) - 0.5 * points[a]
    assert is_folded(points)


def test_a_step_solves_the_dense_problem():
    rng, frames, count = np.random.default_rng(0), 6, 4
    fields, offsets = rng.normal(size=(5, 3, count)).astype(np.float32), rng.normal(size=(frames, count))
    frame, vertices = np.arange(120) % frames, rng.integers(5, size=(120, 1))
    rows = periodic.Rows(frame, vertices, rng.normal(size=(120, 1, 3)), rng.normal(size=120), 1.0)
    prior = periodic.precisions(np.full(count, 0.5), frames)
    jacobian = np.zeros((120, frames, count))
    jacobian[np.arange(120), frame] = (rows.slopes @ fields[vertices[:, 0]])[:, 0]
    jacobian = jacobian.reshape(120, -1)
    lags = np.subtract.outer(np.arange(frames), np.arange(frames))
    in_time = sum(prior[min(k, frames - k), 0] * np.cos(2 * np.pi * k * lags / frames) for k in range(frames)) / frames
    pull = np.kron(in_time, np.eye(count))
    expected = np.linalg.solve(jacobian.T @ jacobian + pull, -jacobian.T @ rows.residuals - pull @ offsets.ravel())
    np.testing.assert_allclose(periodic.step([rows], fields, offsets, prior, 0.0).ravel(), expected, atol=1e-3)


@pytest.mark.real_data
def test_bivme_guide_points():
    shifted, _, _, edv, ef, *_ = surface_fit.summary(surface_fit.guide_points())
    assert shifted <= 1.2 and edv == pytest.approx(174.5, rel=0.1) and ef == pytest.approx(55.6, abs=5)


@pytest.mark.real_data
def test_shifts_do_not_shear_a_heart_that_only_parallel_slices_show():
    contours = contours_from_labels(surface_fit.label_files(data("acdc/patient054"))).contours
    wall = fit_motion(contours).points[0]
    axis = wall[atlas().lv_rim].mean(axis=0) - wall[atlas().lv].mean(axis=0)
    assert abs(unit(axis) @ contours.normals[0]) > np.cos(np.radians(20))
