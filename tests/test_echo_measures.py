"""The LV mesh's layout and measures, against cut ellipsoids and spheres whose answers are known."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from twin_models.ghostcat import measures, template
from twin_models.ghostcat.template import ellipsoid

TURN = Rotation.from_rotvec([0.4, -1.1, 2.0])


def cut_volume(across, along, cut):
    return np.pi * across**2 * (2 * along / 3 + cut - cut**3 / (3 * along**2)) / 1000


def shell(side=28):
    return np.stack([ellipsoid(25, 60, 20, side), ellipsoid(34, 67, 20, side)])


def moved(mesh):
    return mesh @ TURN.as_matrix().T + [30, -20, 100]


def test_the_wall_is_closed_and_wound_one_way():
    assert template.template().shape == (2, 785, 3)
    directed = {tuple(edge) for edge in template.wall_faces()[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)}
    assert len(directed) == 3 * len(template.wall_faces())
    assert directed == {edge[::-1] for edge in directed}


def test_volumes_converge_on_the_ellipsoids_at_second_order():
    cavity = cut_volume(25, 60, 20)
    coarse, fine = (measures.cavity_volume(moved(shell(side))) / cavity - 1 for side in (28, 56))
    assert abs(coarse) < 0.012 and coarse / fine == pytest.approx(4, rel=0.05)
    assert measures.mass(moved(shell(56))) == pytest.approx(1.055 * (cut_volume(34, 67, 20) - cavity), rel=0.004)


def test_a_denser_mesh_lies_on_the_same_ellipsoids():
    assert np.abs(template.resample(shell()[None], 45)[0] - shell(45)).max() < 0.02


def test_a_mirrored_mesh_gets_its_layout_back():
    assert np.allclose((shell() * [1, -1, 1])[:, template.mirrored()], shell())


def test_indices_of_a_heart_that_shrinks_evenly():
    found = measures.indices(np.stack([shell() * scale for scale in (0.9, 0.8, 0.95, 1)]))
    assert (found.ef, found.gls) == pytest.approx((100 * (1 - 0.8**3), -20))
    assert found.mass == pytest.approx(measures.mass(shell()) * (1 + 0.8**3) / 2)


def test_jitter_is_acceleration():
    time = np.arange(6.0)[:, None, None, None]
    assert measures.jitter(shell() + time * [1, 2, 3] + time**2 / 2 * [0, 0.3, 0.4]) == pytest.approx(0.5)


def test_distances_between_hemispheres_ignore_sliding():
    inner, outer = ellipsoid(30, 30, 0, 56), ellipsoid(32, 32, 0, 56)
    turned = Rotation.from_euler("z", 0.3).apply(outer)
    found = measures.distances(inner, turned)
    assert (found.average, found.hausdorff) == pytest.approx((2, 2), abs=0.06)
    assert found.point_to_point > 5


def test_procrustes_undoes_a_rigid_motion_but_no_scaling():
    assert np.allclose(measures.procrustes(moved(shell()), shell()), shell())
    assert measures.mass(measures.procrustes(2 * shell(), shell())) == pytest.approx(8 * measures.mass(shell()))


@pytest.mark.parametrize("shape", [(70, 60, 80), (70, 30, 45)], ids=["whole", "cut off"])
def test_voxels_match_the_ellipsoids_equations(shape):
    affine = np.eye(4)
    affine[:3, :3] = TURN.as_matrix() * [1.6, -2.0, 1.4]
    affine[:3, 3] = [0, 0, -40] - affine[:3, :3] @ [35, 30, 40]
    x, y, z = np.moveaxis(np.moveaxis(np.indices(shape), 0, -1) @ affine[:3, :3].T + affine[:3, 3], -1, 0)
    inner, outer = (((x**2 + y**2) / a**2 + (z + 20) ** 2 / c**2 < 1) & (z < 0) for a, c in ((25, 60), (34, 67)))
    assert measures.overlaps(measures.voxelise(shell(56), shape, affine), 2 * outer - inner).min() > 0.99
