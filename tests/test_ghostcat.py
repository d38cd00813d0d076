"""GHOST-CAT's parts, its shipped weights on one simulated patient, and its training."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from twin import TwinError
from twin.training import echo
from twin.training.echo_examples import EchoExample
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.echo import scan_patient
from twin_models import optimisation
from twin_models.ghostcat import measures, surfaces
from twin_models.ghostcat.augmentation import Warp
from twin_models.ghostcat.crossings import crosses, held_apart
from twin_models.ghostcat.inference import SHIPPED_WEIGHTS, Reconstructor, check
from twin_models.ghostcat.losses import chamfer_loss, mesh_loss
from twin_models.ghostcat.network import GhostCat
from twin_models.ghostcat.scans import Grid, Volumes, affine_of, centred_template, pose_of, transformed
from twin_models.ghostcat.stage_one import CROP, DESIGNS, Design, sampled
from twin_models.ghostcat.template import ellipsoid, rings
from twin_models.ghostcat.training import train_stage_one
from twin_models.optimisation import Schedule
from validation.echo_refusals import without_heart

CPU = torch.device("cpu")
POSE = affine_of(1.2 * Rotation.from_rotvec([0.4, -1.1, 2.0]).as_matrix(), np.array([12.0, -7, 9]))
TEMPLATE = centred_template(28)


@pytest.fixture(scope="module")
def clip():
    return scan_patient(draw_patient(FIRST_TEST_SEED + 500), 10)


@pytest.fixture(scope="module")
def model():
    return Reconstructor(device="cpu")


@pytest.fixture(scope="module")
def found(model, clip):
    return model.reconstruct(clip.images, clip.affine)


@pytest.fixture(scope="module")
def labelled(clip, tmp_path_factory):
    """The clip's file, with only ED and ES labelled."""
    known = np.isin(np.arange(10), [clip.end_diastole, clip.end_systole])[:, None, None, None]
    path = tmp_path_factory.mktemp("echo") / "clip.npz"
    replace(clip, meshes=np.where(known, clip.meshes, np.nan), labels=clip.labels * known).save(path)
    return path


def test_the_measures_import_no_torch():
    code = "import sys, twin_models.ghostcat.measures; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_pose_is_recovered_from_its_mesh():
    assert np.allclose(pose_of(transformed(TEMPLATE, POSE)), POSE)


def test_crops_of_a_ramp_read_its_value_at_each_place():
    """Through shrinking, bending, mirroring and feature sampling, where a half-voxel slip would go unseen."""
    affine, grid = affine_of(np.diag([0.7, -1.0, 2.0]), np.array([-30.0, 40, -40])), Grid((6, 8, 10), 2.0)
    slope = np.array([1.0, 2, 3])
    ramp = transformed(np.moveaxis(np.indices((120, 90, 50)), 0, -1), affine) @ slope
    volumes = Volumes.of(ramp[None], affine, CPU)
    warp = Warp(
        POSE * [1, -1, 1, 1],
        np.random.default_rng(0).normal(0, 30, (20, 3)) * (Warp.drawn(POSE, np.random.default_rng(0)).bend != 0),
    )
    places = grid.places(CPU).numpy()[:, :3]
    for crop, where in (
        (volumes.crops(POSE[None], grid), transformed(places, POSE)),
        (warp.crops(volumes, slice(1), grid, CPU) * 255, warp.to_scan(places)),
    ):
        wanted = where @ slope - ramp.min()
        assert np.abs(crop.numpy().ravel() * (wanted.mean() / crop.mean().item()) - wanted).max() < 0.15
        assert wanted.mean() / crop.mean() * 255 == pytest.approx(np.ptp(ramp), rel=0.01)
    level = CROP.places(CPU)[:, :3].T.reshape(1, 3, *CROP.shape)
    assert np.allclose(sampled(level, torch.tensor(TEMPLATE[None]).float())[0], TEMPLATE, atol=1e-3)


def test_a_warped_mesh_returns_to_its_place_in_its_layout():
    mesh = transformed(TEMPLATE, POSE)
    warps = [Warp.drawn(POSE, np.random.default_rng(seed)) for seed in range(12)]
    assert {np.sign(np.linalg.det(warp.affine)) for warp in warps} == {-1, 1}
    for warp in warps:
        assert measures.cavity_volume(warp.to_crop(mesh)) > 0
        assert measures.distances(warp.to_scan(warp.to_crop(mesh)), mesh).average < 0.1


def test_differentiable_volumes_and_normals():
    mesh = transformed(TEMPLATE, POSE)
    assert np.allclose(surfaces.volumes(torch.tensor(mesh)), [measures.cavity_volume(mesh), measures.wall_volume(mesh)])
    sphere = torch.tensor(ellipsoid(30, 30, 0))
    assert (surfaces.normals(sphere) - sphere / 30).abs().max() < 0.04


@pytest.mark.parametrize("loss", [mesh_loss, chamfer_loss])
def test_losses_mind_a_gap_more_than_sliding(loss):
    true = torch.tensor(TEMPLATE[None]).float()
    slid = true @ torch.tensor(Rotation.from_euler("z", 0.1).as_matrix()).float()
    swollen = true + (slid - true).norm(dim=-1).mean() * surfaces.normals(true)
    assert loss([true] * 4, true) < loss([slid] * 4, true) < loss([swollen] * 4, true)


def test_crossings_are_found_and_undone():
    assert not crosses(TEMPLATE)
    dented, folded = TEMPLATE.copy(), TEMPLATE.copy()
    dented[1, rings()[14:17, 3:5], :2] *= 0.65
    folded[0, rings()[14, 0], 0] *= -1.1  # through the far endocardium, but short of the epicardium
    assert crosses(dented) and crosses(folded)
    assert not crosses(held_apart(torch.tensor(dented), 1.5).numpy())
    assert np.array_equal(held_apart(torch.tensor(TEMPLATE), 1.5), TEMPLATE)


def test_steps_are_limited_and_features_centred():
    network = GhostCat(Design(widths=(4, 6, 8, 10))).stage_one
    for step in network.steps:
        torch.nn.init.normal_(step.exit.weight, std=50)
    crops = torch.rand(1, *CROP.shape, generator=torch.manual_seed(0))
    path = torch.stack([network.template[None], *network(crops).meshes])
    assert np.allclose(path.diff(dim=0).norm(dim=-1).amax((1, 2, 3)).detach(), [24, 12, 6, 3], rtol=0.01)
    assert all(level.mean((0, 2, 3, 4)).abs().max() < 1e-3 for level in network.unet(crops)[1])


def test_the_shipped_weights_reconstruct_an_unseen_simulated_patient(model, clip, found):
    for frame in (clip.end_diastole, clip.end_systole):
        labels = measures.voxelise(found.meshes[frame], clip.labels.shape[1:], clip.affine)
        assert (measures.overlaps(labels, clip.labels[frame]) > [0.9, 0.8]).all()
        gaps = measures.distances(found.meshes[frame], clip.meshes[frame])
        assert gaps.average < 1.5 and gaps.point_to_point < 6
    ours, true = measures.indices(found.meshes), measures.indices(clip.meshes)
    assert (ours.edv, ours.esv, ours.mass) == pytest.approx((true.edv, true.esv, true.mass), rel=0.1)
    assert abs(ours.ef - true.ef) < 7 and abs(ours.gls - true.gls) < 3
    assert measures.jitter(found.meshes - clip.meshes) < 0.6 * measures.jitter(found.stage_one - clip.meshes)
    assert "simulated" in model.credits["trained on"]


def test_storage_rotation_and_scale_change_nothing(model, clip):
    plain = model.reconstruct(clip.images[:1], clip.affine).meshes[0]
    turn = POSE / [1.2, 1.2, 1.2, 1]
    images = np.where(clip.images[:1] > 0, clip.images[:1] / 4.0 - 60, -60).transpose(0, 3, 1, 2)
    images[0, 0, 0, 0] = np.nan
    dense = model.reconstruct(images, turn @ clip.affine[:, [2, 0, 1, 3]], side=56).meshes[0]
    assert dense.shape == (2, 56**2 + 1, 3)
    assert np.abs(dense[:, rings(56)[1::2, ::2].ravel()] - transformed(plain, turn)[:, 1:]).mean() < 0.4


def test_volumes_with_no_ventricle_are_refused(model, clip):
    for volume in without_heart(clip.images[0], np.random.default_rng(1)).values():
        with pytest.raises(ValueError, match="no left ventricle"):
            model.reconstruct(volume[None], clip.affine)


def test_a_mesh_that_disagrees_or_crosses_is_refused(clip, found):
    stuck = Reconstructor(device="cpu")
    stuck.network.stage_one.steps[-1].limit = 0
    stuck.network.stage_one.steps[-2].limit = 14
    stuck.network.stage_one.steps[-2].exit.bias.data[0::4] += 100
    with pytest.raises(ValueError, match="disagrees with the network's own segmentation in frame 0"):
        stuck.reconstruct(clip.images[:1], clip.affine)
    meshes = found.meshes.copy()
    meshes[3, 0] += [15, 0, 0]
    with pytest.raises(ValueError, match="passes through itself in frame 3"):
        check(replace(found, meshes=meshes))


@pytest.mark.parametrize(
    ("shape", "voxel", "side", "words"),
    [
        ((3, 90, 90, 1), 1.5, 28, "3D volumes"),
        ((1, 90, 90, 90), 0.15, 28, "correct its voxel size"),
        ((1, 90, 90, 90), 0, 28, "missing or flat"),
        ((501, 90, 90, 90), 1.5, 28, "export one beat"),
        ((100, 200, 200, 200), 1.5, 28, "too many to hold"),
        ((1, 90, 90, 90), 1.5, 2, "choose from 8"),
    ],
)
def test_bad_input_is_refused(model, shape, voxel, side, words):
    with pytest.raises(ValueError, match=words):
        model.reconstruct(np.broadcast_to(0, shape), np.diag([voxel] * 3 + [1]), side=side)


def test_a_small_stage_one_learns(labelled):
    network, subject = GhostCat(Design(widths=(8, 8, 16, 16))).stage_one, echo.read_scan(labelled).subject
    pose = pose_of(subject.meshes.mean(axis=0))

    def error():
        with torch.no_grad():
            meshes = network.eval()(subject.fine.crops(pose[None], CROP)[:, 0]).meshes[-1].numpy()
        return np.linalg.norm(transformed(meshes, pose) - subject.meshes, axis=-1).mean()

    before = error()
    train_stage_one(network, [subject], Schedule(16, 1e-2, warm_up=2), overfit=True)
    assert error() < 0.7 * before


@pytest.mark.parametrize("name", list(DESIGNS)[1:])
def test_each_baseline_takes_a_step(name, labelled):
    network, losses = GhostCat(replace(DESIGNS[name], widths=(4, 6, 8, 10))).stage_one, []
    subjects = [echo.read_scan(labelled).subject]
    train_stage_one(network, subjects, Schedule(1, 1e-3), progress=lambda _, loss: losses.append(loss))
    assert np.isfinite(losses).all() and all(weight.isfinite().all() for weight in network.parameters())


def test_interrupted_training_resumes_and_gives_usable_weights(labelled, clip, tmp_path, monkeypatch):
    monkeypatch.setattr(optimisation, "_CHECKPOINT_STEPS", 1)
    file, seen = tmp_path / "tuned.safetensors", []

    def progress(stage, done, _):
        seen.append((stage, done))
        if seen[-1] == ("Training: Stage I", 1):
            raise KeyboardInterrupt

    def train():
        return echo.train_echo(
            [labelled], file, steps=2, start_from=SHIPPED_WEIGHTS, data_name="mine", progress=progress
        )

    with pytest.raises(KeyboardInterrupt):
        train()
    provenance = train()
    assert [one for one in seen if one[0].startswith("Training") and one[1]] == [
        (f"Training: {part}", done)
        for part, done in (("pose", 1), ("Stage I", 1), ("Stage I", 2), ("overfitting", 1), ("Stage II", 1))
    ]
    assert provenance["trained on"].endswith("then mine (1 patients)") and provenance["whole cycles"] == "1"
    assert list(tmp_path.iterdir()) == [file]
    assert Reconstructor(file, "cpu").reconstruct(clip.images[:1], clip.affine).agreement > 0.8


def test_training_refuses_scans_that_it_cannot_use(labelled, tmp_path):
    example, path = EchoExample.load(labelled), tmp_path / "scan.npz"
    for meshes, words in ((example.meshes * np.nan, "is labelled"), (example.meshes[:, ::-1], "inner first")):
        replace(example, meshes=meshes).save(path)
        with pytest.raises(TwinError, match=words):
            echo.train_echo([path], tmp_path / "weights.safetensors")
