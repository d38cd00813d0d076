from dataclasses import asdict, replace

import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

from twin.anatomy.motion.atlas import atlas
from twin.imaging.lv_layout import lv_axes, renumbered, rings_of
from twin.training.synthetic import draw_patient
from twin.training.synthetic.echo import Imaging, Probe, draw_imaging, lv_meshes, scan_heart, scan_patient
from twin.training.synthetic.echo.beams import Beams, Scatterers
from twin.training.synthetic.echo.kernels import BEAM_STEP, RANGE_STEP, cross_beams
from twin.training.synthetic.echo.scans import valve_openings
from twin.training.synthetic.echo.settings import RANGES, UNUSUAL_SETTINGS
from twin_models.ghostcat import template
from twin_models.ghostcat.measures import cavity_volume, distance_to_triangles, wall_volume
from twin_models.template import Label, Shape, measure
from twin_models.template.walls import LeftVentricle

CLEAR = Imaging(sector=70, clutter=-40, noise=-40, dropout=0, rib_shadow=0, attenuation=0, voxel=1.2)


@pytest.fixture(scope="module")
def patient():
    return draw_patient(3, "healthy")


@pytest.fixture(scope="module")
def speckle():
    beams, nowhere = Beams(Imaging(sector=60), 140.0), np.zeros((1, 3))
    return beams, beams.power(Scatterers(beams, 70, nowhere, np.random.default_rng(0)).echoes(nowhere))


@pytest.fixture(scope="module")
def scan(patient):
    """Two frames a thirtieth of a cycle apart, in systole."""
    return scan_heart(patient.at([0.12, 0.155]), Probe(), CLEAR)


def shell(power, depth):
    return power[round((depth - 15) / RANGE_STEP) : round((depth + 15) / RANGE_STEP), 8:-8, 8:-8]


def grey(example, image, places):
    return ndimage.map_coordinates(image, ((places - example.affine[:3, 3]) / example.affine.diagonal()[:3]).T, float)


@pytest.mark.parametrize("depth", [50, 115])
def test_speckle_is_rayleigh_and_as_strong_at_any_depth(speckle, depth):
    power = shell(speckle[1], depth)
    envelope = np.sqrt(power / power.mean()).ravel()
    assert envelope.mean() / envelope.std() == pytest.approx(np.sqrt(np.pi / (4 - np.pi)), abs=0.08)
    assert stats.kstest(envelope[::7], stats.rayleigh(scale=np.sqrt(0.5)).cdf).statistic < 0.025
    assert abs(10 * np.log10(power.mean())) < 2


def test_speckle_widens_with_depth_as_the_beam_does(speckle):
    """For a Gaussian beam, the intensity's autocovariance is as wide as the beam's amplitude."""
    beams, power = speckle
    widths = []
    for depth in (45, 120):
        ripple = shell(power, depth) - shell(power, depth).mean()
        alike = [np.mean(ripple[:, lag:] * ripple[:, : ripple.shape[1] - lag]) / ripple.var() for lag in range(5)]
        widths.append(2 * np.interp(-0.5, np.negative(alike), range(5)) * BEAM_STEP * depth)
        assert widths[-1] == pytest.approx(np.radians(beams.imaging.beam_width) * np.hypot(depth, 45), rel=0.2)
    assert widths[1] > 1.8 * widths[0]


def test_speckle_follows_the_wall_and_blood_decorrelates(scan):
    first, second = (image - ndimage.gaussian_filter(image.astype(float), 1.5) for image in scan.images)
    before, after = rings_of(scan.meshes)[:, :, 14:26].mean(axis=1).reshape(2, -1, 3)
    assert np.linalg.norm(after - before, axis=1).mean() > 1.5
    carried, still = (np.corrcoef(grey(scan, first, before), grey(scan, second, at))[0, 1] for at in (after, before))
    assert carried > 0.3 and still < 0.12  # strain and turning decorrelate even the carried speckle, as in life
    blood = ndimage.binary_erosion(scan.labels[1] == 1, iterations=9)
    assert np.corrcoef(first[blood], second[blood])[0, 1] < 0.3  # it hardly moves, and half of its haze stays


def test_beams_fill_a_solid_to_its_volume():
    beams = Beams(Imaging(), 130.0)
    points, faces = template.capped(template.ellipsoid(20, 40, 39.99, side=60))
    grid = np.zeros(beams.shape, np.float32)
    cross_beams(grid, points + np.array([9, -5, 110]), faces, np.ones(len(faces)), True)
    cells = RANGE_STEP * (BEAM_STEP * beams.ranges) ** 2 / beams.directions[..., 2]
    assert (grid.cumsum(axis=0) * cells).sum() == pytest.approx(4 / 3 * np.pi * 20 * 20 * 40, rel=0.01)


def test_the_wall_is_bright_where_its_labels_are_inside_a_pyramid(scan):
    image, labels = scan.images[0], scan.labels[0]
    assert np.median(image[labels == 2]) > np.median(image[labels == 1]) + 35
    x, y, z = (np.argwhere(image) @ scan.affine[:3, :3] + scan.affine[:3, 3]).T
    assert np.degrees(np.arctan2(np.maximum(abs(x), abs(y)), z)).max() == pytest.approx(35, abs=0.2)
    voxel = np.linalg.det(scan.affine) / 1000
    assert voxel * np.sum(labels == 1) == pytest.approx(cavity_volume(scan.meshes[0]), rel=0.02)


def test_dropout_darkens_the_free_wall_and_spares_the_septum(patient, scan):
    shaded = scan_heart(patient.at([0.12]), Probe(), replace(CLEAR, dropout=18))
    wall = rings_of(scan.meshes[0]).mean(axis=0)
    lost = grey(scan, scan.images[0], wall) - grey(scan, shaded.images[0], wall)  # (column, ring)
    assert lost.max() > 50 and np.abs(lost[10:15]).max() < 3


def test_a_turn_of_the_probe_changes_nothing_else(patient):
    straight, turned = (scan_patient(patient, 1, turn=turn, imaging=Imaging(voxel=2.5)) for turn in (0, 90))
    assert np.allclose(Rotation.from_euler("z", 90, degrees=True).apply(straight.meshes[0, 1]), turned.meshes[0, 1])
    assert lv_axes(turned.meshes[0])[0, 1] > 0.9 and straight.unusual


def test_unusual_settings_lie_outside_the_training_range():
    random = np.random.default_rng(0)
    for unusual in [False, True] * 20:
        imaging = draw_imaging(random, unusual)
        outside = [not RANGES[name][0][0] <= value <= RANGES[name][0][1] for name, value in asdict(imaging).items()]
        assert sum(outside) == UNUSUAL_SETTINGS * unusual and imaging.unusual == unusual
    assert not Imaging().unusual


def test_valves_are_shut_at_both_ends_of_systole_and_never_open_together():
    assert not valve_openings(np.array([0, 0.37]), 0.37).any()
    mitral, aortic = valve_openings(np.linspace(0, 1, 200), 0.37).T
    assert mitral.max() > 0.9 and aortic.max() > 0.9 and not (mitral * aortic).any()


def test_meshes_lie_on_the_template_and_hold_its_volumes(patient):
    points = patient.at([0, patient.end_systole])
    meshes = lv_meshes(points)
    polygon = np.sinc(2 / template.SIDE)  # its area against a circle's
    assert cavity_volume(meshes) == pytest.approx([polygon * measure(frame).lv for frame in points], rel=0.006)
    assert distance_to_triangles(meshes[1, 0], points[1][atlas().faces(Label.LV_ENDOCARDIUM)]).max() < 0.3
    assert wall_volume(meshes[1]) == pytest.approx(wall_volume(meshes[0]), rel=0.06)
    steps = np.linalg.norm(np.diff(meshes[0][:, template.meridians()], axis=2), axis=3)
    assert np.abs(steps / steps.mean(axis=2, keepdims=True) - 1).max() < 0.05


def test_the_outer_face_runs_through_the_junctions_at_the_walls_own_thickness():
    lv, outer = LeftVentricle(Shape()), lv_meshes(atlas().points[None])[0, 1, 1:]
    level, angle, height = lv.locate(outer)
    assert np.abs(height - lv.thickness(level, angle)).max() < 0.6


def test_meshes_are_numbered_alike_in_any_pose():
    turn, mesh = Rotation.random(rng=1), lv_meshes(atlas().points[None])[0]
    assert np.allclose(lv_axes(mesh), np.eye(3), atol=0.01)
    assert np.allclose(lv_meshes(turn.apply(atlas().points)[None] + 50)[0, 1], turn.apply(mesh[1]) + 50, atol=1e-6)
    assert np.allclose(lv_axes(renumbered(mesh, np.pi / 3))[0], (0.5, np.sqrt(0.75), 0), atol=0.01)
