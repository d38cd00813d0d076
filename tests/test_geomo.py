"""GeoMo-Net's features, layers, loss, calibration and training, and its shipped weights on synthetic patients."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from scipy.spatial.transform import Rotation
from torch_geometric.nn import GCNConv

from twin import TwinError
from twin.anatomy.motion.atlas import atlas
from twin.imaging.masks import dice
from twin.scar.endocardium import end_systole_of, endocardium, wall_of
from twin.scar.prediction import SHIPPED_WEIGHTS, ScarPredictor, predict_scar
from twin.training.scar import default_epochs, labelled_wall, train_scar
from twin.training.scar_examples import Example
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.scanning import scar_example
from twin_models.geomo.batches import Batches
from twin_models.geomo.calibration import best_threshold, calibrated, fit_curve
from twin_models.geomo.features import describe
from twin_models.geomo.graph import GraphConvolution
from twin_models.geomo.network import Answer
from twin_models.geomo.training import batch_loss, fold_numbers, scar_loss
from twin_models.optimisation import EarlyStopping, Schedule, optimise
from twin_models.template import Label
from twin_solvers.proximity import MovingSurface
from validation.scar_models import NETWORKS, mesh, reliability, strain_and_thickness


@pytest.fixture(scope="module")
def patient():
    """The first test patient whose scar is deep."""
    infarcts = (draw_patient(FIRST_TEST_SEED + seed, "infarct") for seed in range(20))
    return next(one for one in infarcts if one.transmurality[one.scarred].mean() > 0.6)


@pytest.fixture(scope="module")
def cycle(patient):
    return patient.at(np.arange(20) / 20)


@pytest.fixture(scope="module")
def examples(patient, cycle):
    """Scans of a scarred, a healthy and a dilated heart, and then the first one's true cycle."""
    others = [draw_patient(FIRST_TEST_SEED, kind) for kind in ("healthy", "dilated")]
    scans = [replace(scar_example(one, 2), patient=str(one.kind)) for one in (patient, *others)]
    return [*scans, Example("infarct", "", cycle, 7, patient.scarred, patient.transmurality, 0.0)]


@pytest.fixture(scope="module")
def predictor():
    return ScarPredictor(device="cpu")


def test_segments_lie_where_the_aha_puts_them():
    surface = endocardium()
    middles = np.array([surface.points[surface.segments == segment].mean(axis=0) for segment in range(1, 18)])
    turns = np.degrees(np.arctan2(-middles[:, 1], middles[:, 0]))  # from the lateral wall, through the anterior one
    wanted = np.r_[np.tile(90 + 60 * np.arange(6), 2), 90 + 90 * np.arange(4)]
    assert np.abs((turns[:16] - wanted + 180) % 360 - 180).max() < 25
    assert middles[:6, 2].min() > middles[6:12, 2].max() > middles[12:16, 2].max() > middles[16, 2]


def test_thickness_is_the_distance_to_the_far_side_of_the_wall(examples):
    points, parts = examples[0].points.astype(float), atlas()
    far_side = MovingSurface(points[0], parts.faces(Label.EPICARDIUM, Label.RV_ENDOCARDIUM))
    exact = [far_side.distances(frame, frame[parts.lv]) for frame in points]
    assert np.percentile(np.abs(wall_of(points, 1).thickness - exact), 99) < 0.1


def test_cycles_of_any_frame_rate_look_alike_and_keep_end_systole(patient, cycle):
    finer = patient.at(np.arange(40) / 40)
    coarse, fine = (wall_of(points, end_systole_of(points)) for points in (cycle, finer))
    assert np.abs(coarse.points - fine.points).mean() < 0.1
    pair = wall_of(cycle[[0, end_systole_of(cycle)]], 1)
    np.testing.assert_allclose(coarse.extremes.points, pair.points, atol=1e-3)


def test_motion_descriptors_of_a_shrinking_heart():
    scales = torch.tensor([1, 0.9, 0.7, 0.8])[:, None, None, None]
    between, since, strain = describe(scales * mesh().points, None, mesh()).motion
    torch.testing.assert_close(0.1 * strain, (scales - 1).expand_as(strain), atol=1e-4, rtol=0)
    torch.testing.assert_close(4 * since.norm(dim=-1), ((1 - scales) * mesh().points).norm(dim=-1), atol=1e-3, rtol=0)
    torch.testing.assert_close(between.cumsum(dim=0) * 5 / 2, 4 * since, atol=1e-3, rtol=0)
    assert (since[1:, ..., 2] > 0).all()  # inward


def test_the_fused_graph_convolution_is_torch_geometrics():
    ours, theirs, neighbours = GraphConvolution(5, 7), GCNConv(5, 7), mesh().neighbours
    torch.nn.init.normal_(ours.bias)
    theirs.load_state_dict(ours.state_dict())
    x = torch.randn(2, 3, neighbours.nodes, 5, requires_grad=True)
    found, wanted = ours(x, neighbours), theirs(x, neighbours.pairs)
    torch.testing.assert_close(found, wanted)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (found, wanted)))


def test_the_loss_has_the_papers_three_terms():
    scar = (mesh().segments == 6).float()[None]
    undecided, nodes = Answer(torch.zeros_like(scar), scar, torch.zeros(1, 17)), scar.sum().item()
    overlap = (nodes + 20) / (scar.numel() / 2 + nodes + 20)
    assert scar_loss(undecided, scar, mesh()).item() == pytest.approx(1 - overlap + 1.8 * np.log(2) / 4 + 4 / 17)
    assert scar_loss(Answer(40 * scar - 20, scar, torch.eye(17)[6:7]), scar, mesh()).item() < 1e-5


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_uses_all_of_its_weights_and_keeps_cases_apart(name, examples):
    torch.manual_seed(0)
    network, batch = NETWORKS[name](), Batches([labelled_wall(examples[0])], mesh(), 4, 3, seed=0).at(0)
    batch_loss(network, batch, mesh()).backward()
    unused = [key for key, weight in network.named_parameters() if weight.grad is None or not weight.grad.any()]
    assert unused == (["fusion"] if name in ("w/o Geo", "w/o Mo") else [])

    @torch.no_grad()
    def first_of(cases):
        thickness = batch.thickness[:, :cases] if network.thickness else None
        return network(describe(batch.points[:, :cases], thickness, mesh()), mesh()).scar[0]

    torch.testing.assert_close(first_of(1), first_of(2), atol=1e-4, rtol=0)


def test_calibration_undoes_a_distortion():
    torch.manual_seed(0)
    true = 2 * torch.randn(200, 500) - 1
    scarred, logits = torch.rand_like(true) < true.sigmoid(), torch.where(true > 1, 0.5, 2) * (true - 1)
    probabilities = calibrated(logits, fit_curve(logits, scarred))
    assert (probabilities - true.sigmoid()).abs().mean() < 0.02
    before, after = (reliability(values.numpy(), scarred.numpy())[1] for values in (logits.sigmoid(), probabilities))
    assert after < 0.02 < 0.1 < before


def test_scar_free_hearts_raise_the_threshold():
    probabilities = torch.tensor([[0.9, 0.9, 0.9, 0.3, 0.05], [0.4, 0.05, 0.05, 0.05, 0.05]])
    scarred = torch.tensor([[1, 1, 1, 1, 0], [0, 0, 0, 0, 0]]).bool()
    assert best_threshold(probabilities[:1], scarred[:1]) <= 0.3 < 0.4 < best_threshold(probabilities, scarred)


def test_folds_keep_a_patient_together_and_share_out_the_scars():
    scans = [SimpleNamespace(patient=str(n % 12), scarred=np.array([n % 3 == 0])) for n in range(20)]
    folds = fold_numbers(scans, 4)
    np.testing.assert_array_equal(folds[:8], folds[12:])
    assert sorted(folds[:12:3]) == [0, 1, 2, 3]


def test_early_stopping_ends_on_the_best_weights_and_stays_stopped(tmp_path):
    steps = []
    for _ in range(2):
        line = torch.nn.Linear(1, 1)
        torch.nn.init.zeros_(line.bias)
        stopping = EarlyStopping(lambda network: abs(network.bias.item() - 0.5), every=2, patience=10)
        schedule, rising = Schedule(500, 0.02, warm_up=1, muon=False), lambda _, line=line: -line.bias.sum()
        optimise(line, rising, schedule, tmp_path / "state", lambda done, _: steps.append(done), stopping)
        assert line.bias.item() == pytest.approx(0.5, abs=0.03)
    assert steps == list(range(1, stopping.best["step"] + 11))


def test_an_interrupted_training_resumes_to_the_same_weights(examples, tmp_path):
    options, seen = {"folds": 2, "epochs": 2, "thickness": False, "frames": 4, "device": "cpu"}, []

    def interrupt(stage, done, total):
        seen.append((stage, done))
        if seen.count(("Training fold 2 of 2", 1)) == 1 == done:
            raise KeyboardInterrupt

    whole = train_scar(examples, tmp_path / "whole", **options)
    with pytest.raises(KeyboardInterrupt):
        train_scar(examples, tmp_path / "broken", progress=interrupt, **options)
    train_scar(examples, tmp_path / "broken", progress=lambda *now: seen.append(now[:2]), **options)
    assert [done for stage, done in seen if stage.startswith("Training")] == [1, 2, 1, 2]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["broken", "whole"]
    one, other = (ScarPredictor(tmp_path / name, "cpu").predict(examples[3].points) for name in ("whole", "broken"))
    np.testing.assert_array_equal(one.probability, other.probability)
    assert whole["trained on"] == "paired cine and LGE (3 patients)"


def test_fine_tuning_starts_from_the_weights_and_credits_both_sets(examples, predictor, tmp_path):
    file = tmp_path / "tuned.safetensors"
    credits = train_scar(examples[:3], file, folds=2, epochs=1, start_from=SHIPPED_WEIGHTS, data_name="ours")
    assert credits["trained on"] == f"{predictor.credits['trained on']}; then ours (3 patients)"
    assert float(credits["dice"]) > 0.6


def test_a_small_cohort_gets_more_epochs_unless_it_only_fine_tunes():
    assert [default_epochs(scans, afresh=True) for scans in (100, 650, 1300, 9000)] == [200, 56, 28, 28]
    assert default_epochs(100, afresh=False) == 28


def test_training_refuses_what_it_cannot_learn_from(examples, tmp_path):
    still = replace(examples[0], patient="still", points=examples[0].points[:1])
    for given, options, words in (
        (examples, {"folds": 4}, "there are 3"),
        (examples, {"folds": 1}, "folds is 1"),
        (examples, {"epochs": 0}, "epochs is 0"),
        (examples, {"frames": 2}, "frames is 2"),
        (examples[1:3], {"folds": 2}, "no patient has a scar"),
        ([still, *examples], {}, "still: .* single frame"),
        (examples, {"start_from": SHIPPED_WEIGHTS, "thickness": False}, "with wall thickness"),
    ):
        with pytest.raises(TwinError, match=words):
            train_scar(given, tmp_path / "out", **options)


def test_the_shipped_weights_find_a_deep_scar_and_none_in_a_healthy_or_weak_heart(examples, predictor):
    infarct, healthy, dilated, moving = (predictor.predict(example.points) for example in examples)
    for found, example in ((infarct, examples[0]), (moving, examples[3])):
        assert dice(found.scarred, example.scarred) > 0.7
        hits = found.scarred & example.scarred
        assert np.abs(found.transmurality - example.transmurality)[hits].mean() < 0.25
    assert max(healthy.scarred.mean(), dilated.scarred.mean()) < 0.03
    assert "synthetic" in json.loads(infarct.weights)["scar"]["trained on"] and "not imaged" in infarct.notes[0]
    assert predictor.credits["sha256"] in SHIPPED_WEIGHTS.with_name("MODEL_CARD.md").read_text()


def test_the_threshold_baseline_finds_a_deep_scar_too(examples):
    scans = [labelled_wall(example) for example in examples[:3]]
    assert dice(strain_and_thickness(scans)(scans[0].wall), scans[0].scarred) > 0.6


def test_prediction_ignores_the_pose_of_every_frame(cycle, predictor):
    random, pair = np.random.default_rng(0), cycle[[0, 7]]
    for points, turns in ((pair, 2), (cycle, 1)):
        moved = points @ Rotation.random(turns, random).as_matrix() + random.normal(0, 90, (len(points), 1, 3))
        still, found = predictor.predict(points), predictor.predict(moved)
        np.testing.assert_allclose(found.probability, still.probability, atol=2e-3)
        np.testing.assert_array_equal(found.points, moved[0, atlas().lv])


def test_a_prediction_starts_at_end_diastole_and_is_cached_by_its_threshold(cycle, predictor, monkeypatch):
    heart = SimpleNamespace(points=np.roll(cycle, 5, axis=0), end_diastole=5)
    usual, strict = predict_scar(heart, device="cpu"), predict_scar(heart, threshold=0.97, device="cpu")
    np.testing.assert_array_equal(usual.scarred, predictor.predict(cycle).scarred)
    np.testing.assert_array_equal(strict.scarred, usual.probability >= 0.97)
    monkeypatch.delattr(ScarPredictor, "_loaded")
    assert predict_scar(heart).notes == usual.notes


def test_prediction_refuses_by_name(cycle, predictor, tmp_path):
    pair = cycle[[0, 7]]
    for points, words in (
        (cycle[:1], "single frame"),
        (cycle[[0, 0]], "does not contract"),
        (pair[::-1], "does not contract"),
        (pair / 10, "in mm"),
        (pair * (1, 1, -1), "mirrored"),
        (pair * np.nan, "finite"),
        (pair[:, :99], "4675"),
    ):
        with pytest.raises(TwinError, match=words):
            predictor.predict(points)
    with pytest.raises(TwinError, match="between 0 and 1"):
        predictor.predict(pair, 50)
    save_file({"weight": torch.zeros(3)}, tmp_path / "other")
    (tmp_path / "short").write_bytes(SHIPPED_WEIGHTS.read_bytes()[:9999])
    for name, words in {"other": "another network", "short": "cut short", "absent": "No such file"}.items():
        with pytest.raises(TwinError, match=f"{name}: .*{words}"):
            ScarPredictor(tmp_path / name).predict(pair)
