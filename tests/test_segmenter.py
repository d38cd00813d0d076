import subprocess
import sys
from dataclasses import replace

import nibabel
import numpy as np
import pytest
import torch
from scipy import ndimage

from twin import TwinError
from twin.imaging.masks import dice
from twin.training.labelled_cine import prepare_labelled_cine, read_labelled_cine, split_patients
from twin.training.renderings import render
from twin.training.scoring import score_segmenter
from twin.training.segmenter import train_segmenter
from twin_models import optimisation
from twin_models.muon import orthogonalised
from twin_models.segmenter import SHIPPED_WEIGHTS, Segmenter
from twin_models.segmenter.augmentation import Source, draw_batch
from twin_models.segmenter.calibration import calibrate
from twin_models.segmenter.network import shift_logits
from twin_models.segmenter.stacks import LabelledStack
from twin_models.weights import save_weights
from validation import segmentation
from validation.common import data


def phantom(spacing=(1.5, 1.5), extent=(200, 230), centre=(95, 130), seed=0):
    """Three slices through a thick ring with a crescent beside it."""
    rows, columns = (
        (np.arange(round(size / step)) + 0.5) * step - at
        for size, step, at in zip(extent, spacing, centre, strict=True)
    )
    left, right = np.hypot(rows[:, None], columns), np.hypot(rows[:, None] + 4, columns + 24)
    labels = np.array([np.select([left < r, left < r + 9, right < r + 9], [3, 2, 1]) for r in (26, 24, 21)], np.uint8)
    images = np.array([0.0, 0.9, 0.22, 1.0])[labels]
    outside = np.array([ndimage.distance_transform_edt(one == 0, spacing) for one in labels])
    images += np.select([outside == 0, outside < 3, outside < 6], [0, 0.22, 0.5], 0.08)
    images = ndimage.gaussian_filter(images, (0, *(1 / np.array(spacing))))
    images += np.random.default_rng(seed).normal(0, 0.015, images.shape)
    return LabelledStack("phantom", "", (300 * np.abs(images)).astype(np.float32), labels, spacing)


def write_pair(image_file, label_file, stack, numbers=(0, 1, 2, 3)):
    for file, voxels in ((image_file, stack.images), (label_file, np.array(numbers, np.uint8)[stack.labels])):
        file.parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([-stack.spacing[1], -stack.spacing[0], 10, 1])), file)


def small(seed=0):
    return phantom((2.0, 2.5), (120, 140), (60, 80), seed)


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter.load(device="cpu")


@pytest.fixture
def folder(tmp_path):
    for number in range(4):
        name = tmp_path / "data" / f"Smith{number}_frame01"
        write_pair(name.with_suffix(".nii"), name.with_name(f"{name.name}_gt.nii"), small(number))
    return tmp_path / "data"


@pytest.mark.parametrize(
    "grid",
    [
        {"spacing": (0.7, 0.7)},
        {"spacing": (1.2, 2.1), "extent": (300, 330), "centre": (245, 75)},
        {"extent": (100, 120), "centre": (50, 70)},
    ],
)
def test_a_heart_is_found_and_placed_on_any_grid(segmenter, grid):
    stack = phantom(**grid)
    labels, confidence = segmenter.segment(stack.images[None], stack.spacing)
    assert labels.dtype == np.uint8 and confidence.shape == (1, 3) and confidence.min() > 0.7
    assert min(dice(labels[0] == part, stack.labels == part) for part in (1, 2, 3)) > 0.85
    shift = np.subtract(*(ndimage.center_of_mass(one[1] == 3) for one in (labels[0], stack.labels)))
    assert np.abs(shift * stack.spacing).max() < 0.5


def test_storage_order_and_scaling_do_not_matter(segmenter):
    stack = small()
    expected = segmenter.segment(stack.images[None], stack.spacing)[0][0]
    stored = stack.images * np.array([1, 8, 0.5])[:, None, None] - 1024
    stored[1, 3, 5], stored[0, 7, 7] = 1e7, np.nan
    labels = segmenter.segment(stored[::-1, ::-1].swapaxes(1, 2)[None], stack.spacing[::-1])[0][0]
    assert min(dice(labels.swapaxes(1, 2)[::-1, ::-1] == part, expected == part) for part in (1, 2, 3)) > 0.95


def test_a_blank_slice_or_frame_spoils_only_itself(segmenter):
    stack = small()
    images = np.stack([0 * stack.images, stack.images, stack.images])
    images[2, 1] = 0
    labels = segmenter.segment(images, stack.spacing)[0]
    assert not labels[0].any() and not labels[2, 1].any()
    assert dice(labels[2, ::2] == 3, stack.labels[::2] == 3) > 0.93


def test_no_heart_gives_no_labels(segmenter):
    noise = np.random.default_rng(0).rayleigh(size=(1, 3, 110, 110))
    disc = noise + 30 * (np.hypot(*np.indices((110, 110)) - 55) < 20)
    for images in (noise, disc, ndimage.gaussian_filter(noise, (0, 0, 4, 4)), np.ones_like(noise)):
        labels, confidence = segmenter.segment(images, (1.5, 1.5))
        assert not labels.any() and not confidence.any()


def test_synthetic_long_axis_views_are_labelled_each_on_its_own(segmenter):
    chest = [phantom()]
    views = [view for seed in range(5000, 5005) if (view := render(chest, seed)).labels.any()]
    images, truth = (np.concatenate([getattr(view, name) for view in views]) for name in ("images", "labels"))
    labels = segmenter.segment(images[None], views[0].spacing, long_axis=True)[0][0]
    assert {view.group for view in views} == {"2-chamber", "3-chamber", "4-chamber"}
    assert min(dice(found == 3, true == 3) for found, true in zip(labels, truth, strict=True)) > 0.85


def test_impossible_arrays_are_refused(segmenter):
    with pytest.raises(ValueError, match="phase, slice, row, column"):
        segmenter.segment(np.zeros((3, 50, 50)), (1, 1))
    for spacing in (0, np.nan, 1500):
        with pytest.raises(ValueError, match="pixel spacing"):
            segmenter.segment(np.zeros((1, 3, 50, 50)), (spacing, 1))


def test_shipped_weights_are_small_and_match_their_card(segmenter):
    card = SHIPPED_WEIGHTS.with_name("MODEL_CARD.md").read_text()
    assert SHIPPED_WEIGHTS.stat().st_size < 10e6 and segmenter.provenance["sha256"] in card
    assert "CC BY-NC-SA" in segmenter.provenance["trained on"]
    assert all(patient[-3:] in card for patient in segmenter.provenance["left out"].split(", "))


def test_wrong_weights_are_refused(tmp_path):
    torch.save({"a": torch.zeros(1)}, tmp_path / "pickle")
    save_weights(torch.nn.Linear(2, 2), tmp_path / "other", {})
    (tmp_path / "short").write_bytes(SHIPPED_WEIGHTS.read_bytes()[:100_000])
    causes = {"pickle": "not safetensors", "other": "another network", "short": "cut short", "absent": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(TwinError, match=f"{name}: .*{cause}"):
            train_segmenter(tmp_path, tmp_path / "out", start_from=tmp_path / name)


def test_the_networks_import_nothing_that_a_gpu_host_lacks():
    code = "import sys, twin_models.segmenter.training; print({'twin', 'pydantic', 'pyvista'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_augmented_labels_stay_on_their_image():
    stack = phantom((1.2, 2.0))
    source = Source(replace(stack, images=(stack.labels == 3) + np.float32(0.3)), torch.device("cpu"))
    windows, shares = draw_batch([source] * 32, np.random.default_rng(0))
    np.testing.assert_allclose(shares.sum(1), 1, atol=1e-5)
    seen = shares[:, 3].sum((1, 2)) > 200
    brightest = [
        image >= image.quantile(1 - lv.mean()) for image, lv in zip(windows[seen, 1], shares[seen, 3], strict=True)
    ]
    assert dice(torch.stack(brightest).numpy(), shares[seen, 3].numpy() > 0.5) > 0.95
    radii = np.sqrt(shares[seen, 3].sum((1, 2)).numpy() / np.pi) * 1.5
    assert 21 < np.median(radii) < 27 and radii.std() > 2


def test_calibration_takes_out_a_bias_in_volume():
    biased, stack = Segmenter.load(device="cpu"), small()
    stack = replace(stack, labels=biased.segment(stack.images[None], stack.spacing)[0][0])
    shift_logits(biased.network, torch.tensor([0, -0.2, 0.7, 0]))

    def wall_error():
        return abs((biased.segment(stack.images[None], stack.spacing)[0] == 2).sum() / (stack.labels == 2).sum() - 1)

    assert wall_error() > 0.05
    calibrate(biased.network, [stack])
    assert wall_error() < 0.025


def test_orthogonalising_keeps_the_singular_vectors():
    matrix = torch.randn(40, 12, generator=torch.Generator().manual_seed(0)) * torch.logspace(0, 1.5, 12)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    values = left.T @ orthogonalised(matrix).float() @ right.T
    assert (values.diag() - 1).abs().max() < 0.35 and (values - values.diag().diag()).abs().max() < 0.1


def test_training_learns_and_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(optimisation, "_CHECKPOINT_STEPS", 40)
    points = torch.linspace(-2, 2, 64)[:, None]

    def run(checkpoint=None, stop_at=None):
        torch.manual_seed(0)
        layers = torch.nn.Linear(1, 16), torch.nn.Tanh(), torch.nn.Linear(16, 16), torch.nn.Linear(16, 1)
        network, steps = torch.nn.Sequential(*layers), []

        def loss_at(step):
            if step == stop_at:
                raise KeyboardInterrupt
            steps.append(step)
            return (network(points) - points.abs())[step % 2 :: 2].square().mean()

        optimisation.optimise(network, loss_at, optimisation.Schedule(120, 0.05, warm_up=5), checkpoint)
        return network(points).detach(), steps[0]

    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "checkpoint", stop_at=50)
    resumed, first = run(tmp_path / "checkpoint")
    assert first == 40 and torch.equal(resumed, run()[0])
    assert (resumed - points.abs()).abs().mean() < 0.1


def test_both_layouts_and_their_prepared_files_read_alike(folder, tmp_path):
    for number in range(4):  # with the LV numbered first
        images, labels = (tmp_path / "nnunet" / name for name in ("imagesTr", "labelsTr"))
        write_pair(images / f"h{number}_0000.nii.gz", labels / f"h{number}.nii.gz", small(number), (0, 3, 2, 1))
    assert prepare_labelled_cine(folder, tmp_path / "npz") == 4
    for source in (folder, tmp_path / "nnunet", tmp_path / "npz"):
        for number, stack in zip(range(4), read_labelled_cine(source), strict=True):
            assert (stack.patient, stack.spacing) == (f"case000{number + 1}", (2.0, 2.5))
            np.testing.assert_array_equal(stack.images, small(number).images)
            np.testing.assert_array_equal(stack.labels, small(number).labels)


def test_faulty_folders_are_refused(folder, tmp_path):
    def refused(cause, source=folder, **options):
        with pytest.raises(TwinError, match=cause):
            train_segmenter(source, tmp_path / "out.safetensors", **{"steps": 1} | options)

    refused("at least 1", steps=0)
    refused("auto, cpu or cuda", device="gpu")
    refused("not a folder", tmp_path / "absent")
    refused("swapped", convention="ukbb")
    write_pair(tmp_path / "other.nii", folder / "Smith0_frame01_gt.nii", replace(small(), spacing=(2.0, 2.0)))
    refused("not its image's")
    (folder / "Smith0_frame01.nii").unlink()
    refused("have no image")
    (tmp_path / "npz").mkdir()
    refused("no labelled images", tmp_path / "npz")
    np.savez(tmp_path / "npz" / "a.npz", images=np.array([None]))
    refused("not a prepared stack", tmp_path / "npz")


def test_no_patient_or_scan_is_on_both_sides_of_the_split():
    stacks = [
        LabelledStack(f"p{number:02d}", "ab"[number // 10], np.full((1, 2, 2), 2 * number + phase), None, (1, 1))
        for number in range(20)
        for phase in range(2)
    ]
    stacks[6] = replace(stacks[6], images=stacks[2].images)
    trained, left_out = ({stack.patient for stack in side} for side in split_patients(stacks))
    assert left_out == {"p01", "p03", "p06", "p11", "p16"} and len(trained) == 15 and not trained & left_out


def test_fine_tuning_writes_weights_that_say_where_they_came_from(segmenter, folder, tmp_path):
    output = tmp_path / "out" / "mine.safetensors"
    provenance = train_segmenter(folder, output, start_from=SHIPPED_WEIGHTS, steps=2, data_name="phantoms")
    tuned = Segmenter.load(output)
    assert tuned.provenance == provenance and list(output.parent.iterdir()) == [output]
    assert provenance["started from"] == segmenter.provenance["sha256"] and provenance["left out"] == "case0002"
    assert "CC BY-NC-SA" in provenance["trained on"] and "then phantoms (3 patients)" in provenance["trained on"]
    assert b"Smith" not in output.read_bytes()
    assert not any(map(torch.equal, tuned.network.parameters(), segmenter.network.parameters()))
    assert score_segmenter(tuned, [small(9)]).min() > 0.85


@pytest.mark.real_data
def test_another_vendors_heart(segmenter):
    assert min(row[-1] for row in segmentation.sunnybrook(segmenter) if row[0] == "LV") > 0.88


@pytest.mark.real_data
def test_a_chest_without_its_heart_gives_no_labels(segmenter):
    stack = read_labelled_cine(data("acdc/patient003"))[0]
    assert score_segmenter(segmenter, [stack]).min() > 0.88
    below = np.flatnonzero(stack.labels.any(axis=(0, 2)))[-1] + 3
    assert not segmenter.segment(stack.images[None, :, below:], stack.spacing)[0].any()
