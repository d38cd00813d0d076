"""From labels and images to contours, on a phantom whose surfaces are known."""

from itertools import permutations, product

import nibabel
import numpy as np
import pytest

from tests import phantoms
from tests.phantoms import AXES, CENTRE, TO_APEX, Shape, Thresholds, images_of, phases, save_nifti
from twin import TwinError
from twin.imaging.cine import contours_from_cine, segment_file
from twin.imaging.labels import contours_from_labels
from twin.imaging.outlines import long_axis_outlines, outline, short_axis_outlines
from twin.io.contours import Border, View, enclosed_area
from validation.common import data

PAIR, AFFINE = phantoms.stack_labels([0, 0.5])
CYCLE = phantoms.stack_labels(phases(20))[0]
UNIT_AFFINE, PIXDIM = np.diag([-1.0, -1, 1, 1]), (1.6, 1.8, 10)
ROWS, COLUMNS = np.indices(phantoms.SHAPE)


@pytest.fixture
def traced(tmp_path):
    def trace(labels, convention=None, affine=AFFINE, pixdim=None):
        return contours_from_labels(save_nifti(tmp_path / "labels.nii", labels, affine, pixdim), convention).contours

    return trace


def on(contours, border, frame=0, view=None):
    chosen = (contours.border == border) & (contours.frame == frame)
    return contours.points[chosen & (contours.slice == contours.views.index(view)) if view else chosen]


def assert_same(first, second):
    np.testing.assert_array_equal(first.border, second.border)
    np.testing.assert_allclose(first.points, second.points, atol=1e-3)


def assert_on_the_walls(contours, times, bias=0.1, worst=1.5):
    for frame, shape in enumerate(map(Shape.at, times)):
        outer = np.vstack([on(contours, border, frame) for border in (Border.LV_EPICARDIUM, Border.RV_SEPTUM)])
        for points, size in ((on(contours, Border.LV_ENDOCARDIUM, frame), shape.inner), (outer, shape.outer)):
            errors = shape.distance(points, *size)
            assert abs(errors.mean()) < bias and np.abs(errors).max() < worst


def rv_turn(contours):
    """How the RV turns on the way from apex to base: positive in a heart that is not mirrored."""
    right, left = (contours.border == Border.RV_ENDOCARDIUM), (contours.border == Border.LV_ENDOCARDIUM)
    slices = np.flatnonzero(contours.rv_area[0] * contours.lv_area[0] > 0)[[0, -1]]
    (base, apex), (upper, lower) = (
        [contours.points[kind & (contours.slice == n)].mean(axis=0) for n in slices] for kind in (left, right)
    )
    return np.cross(lower - apex, upper - base) @ (base - apex)


@pytest.mark.parametrize("radius", [1.2, 3, 9, 25])
def test_an_outline_encloses_the_area_of_its_pixels(radius):
    spacing = np.array([1.8, 1.4])
    disc = np.hypot((ROWS - 30.3) * spacing[0], (COLUMNS - 33.6) * spacing[1]) < radius
    points, _ = outline(disc, spacing)
    assert enclosed_area(points) == pytest.approx(disc.sum() * spacing.prod(), rel=2e-3)
    if radius > 5:
        assert np.linalg.norm(points - [30.3, 33.6] * spacing, axis=1).std() < 0.2 * spacing.mean()
        np.testing.assert_allclose(np.linalg.norm(np.diff(points, axis=0), axis=1), 2, atol=0.15)


def test_an_open_ring_has_no_points_in_its_opening():
    distance, angle = np.hypot(ROWS - 36, COLUMNS - 40), np.degrees(np.arctan2(ROWS - 36, COLUMNS - 40))
    outlines = short_axis_outlines(
        np.select([distance < 15, (distance < 21) & (abs(angle) > 50)], [3, 2]), np.full(2, 1.5)
    )
    for border, radius in ((Border.LV_ENDOCARDIUM, 15), (Border.LV_EPICARDIUM, 21)):
        offsets = (outlines[border] - [36, 40]) @ [1j, 1]
        assert 42 < np.abs(np.angle(offsets, deg=True)).min() < 62
        np.testing.assert_allclose(np.abs(offsets), radius, atol=1)


def test_labels_give_the_walls_and_their_areas(traced):
    contours = traced(PAIR)
    assert contours.in_patient_frame and contours.left_out == () and rv_turn(contours) > 0
    assert_on_the_walls(contours, [0, 0.5])
    shapes = Shape.at(0), Shape.at(0.5)
    np.testing.assert_allclose(contours.lv_area.sum(axis=1) / 100, [one.lv_volume for one in shapes], rtol=0.015)
    np.testing.assert_allclose(contours.wall_area.sum(axis=1) / 100, [one.wall_volume for one in shapes], rtol=0.015)
    np.testing.assert_allclose((contours.origins - CENTRE) @ TO_APEX, phantoms.DEPTHS, atol=1e-3)
    assert (contours.lv_area[:, [0, -1]] == 0).all()
    for border, beside in ((Border.RV_SEPTUM, 1), (Border.LV_EPICARDIUM, 0)):
        points = on(contours, border)
        outward = points + 0.06 * ((points - CENTRE) @ AXES[:2].T) @ AXES[:2]
        assert (shapes[0].labels(outward) == beside).mean() > 0.9
    assert len(on(contours, Border.RV_INSERTION)) == 2 * (contours.rv_area[0] > 30).sum()
    assert shapes[0].distance(on(contours, Border.RV_ENDOCARDIUM), *shapes[0].outer).min() > 0


def restored(path, output, order, flips, keep_pixdim=False):
    """The same file with its storage axes permuted and flipped, and its affine to match."""
    image = nibabel.load(path)
    turned = image.as_reoriented(np.column_stack([order, flips]))
    sizes = np.array(image.header.get_zooms()[:3])
    turned.header["pixdim"][1:4] = sizes if keep_pixdim else sizes[np.argsort(order)]
    turned.to_filename(output)
    return output


ORDERS = list(zip(permutations(range(3)), list(product((1, -1), repeat=3))[2:], strict=True))


@pytest.mark.parametrize(("affine", "pixdim"), [(AFFINE, None), (UNIT_AFFINE, PIXDIM), (np.diag([*PIXDIM, 1]), None)])
def test_storage_order_changes_nothing(tmp_path, affine, pixdim):
    file = save_nifti(tmp_path / "a.nii", images_of(PAIR), affine, pixdim)
    seen = []

    class Watched(Thresholds):
        def segment(self, images, spacing, **options):
            seen.append(images)
            return super().segment(images, spacing, **options)

    first = contours_from_cine(file, Watched()).contours
    for number, (order, flips) in enumerate(ORDERS):
        turned = restored(file, tmp_path / "b.nii", order, flips, keep_pixdim=bool(pixdim) and number == 3)
        assert_same(contours_from_cine(turned, Watched()).contours, first)
        np.testing.assert_array_equal(seen[-1], seen[0])


@pytest.mark.parametrize(
    ("labels", "affine", "pixdim"),
    [
        (PAIR, UNIT_AFFINE, PIXDIM),
        (PAIR[:, ::-1], UNIT_AFFINE, PIXDIM),
        (PAIR[:, :, ::-1], UNIT_AFFINE, PIXDIM),
        (PAIR, UNIT_AFFINE * [*PIXDIM, 1], None),
        (PAIR[:, ::-1], UNIT_AFFINE * [*PIXDIM, 1], None),
    ],
)
def test_a_header_without_a_pose_gives_true_size_and_handedness(traced, labels, affine, pixdim):
    contours, true = traced(labels, None, affine, pixdim), traced(PAIR)
    assert not contours.in_patient_frame
    np.testing.assert_allclose(contours.lv_area, true.lv_area, rtol=1e-5)
    assert rv_turn(contours) == pytest.approx(rv_turn(true), rel=0.05)


@pytest.mark.parametrize(
    ("numbers", "convention"),
    [
        ((3, 2, 1), "ukbb"),
        ((3, 2, 1), None),
        ((600, 205, 500), "mmwhs"),
        ((7, 40, 2), None),
        ((2, 1, 4), {"rv": 2, "myocardium": [1, 9], "lv": 4}),
    ],
)
def test_conventions(traced, numbers, convention):
    assert_same(traced(np.array([0, *numbers], np.float32)[PAIR], convention), traced(PAIR, "acdc"))


def test_labels_without_an_rv(traced):
    labels = np.array([0, 0, 2, 1], np.uint8)[PAIR]
    labels[(labels == 2) & (ROWS > 45)] = 3
    contours = traced(labels, "emidec")
    assert_on_the_walls(contours, [0, 0.5])
    assert np.isnan(contours.rv_area).all()


def test_two_frames_in_any_form_start_at_end_diastole(tmp_path, traced):
    files = [save_nifti(tmp_path / f"{frame}.nii.gz", PAIR[frame], AFFINE) for frame in (1, 0)]
    assert_same(contours_from_labels(files).contours, traced(PAIR))
    assert_same(traced(np.array([0 * PAIR[0], PAIR[1], 0 * PAIR[0], PAIR[0]])), traced(PAIR))
    assert contours_from_labels(files[0]).contours.frames == 1


def test_islands_holes_and_papillary_muscles_change_nothing(traced):
    labels = PAIR.copy()
    labels[:, 4, 2:6, 72:78], labels[:, 0, 60:66, 3:9], labels[:, 11, 3:6, 3:6] = 3, 1, 2
    labels[:, 4:7, 35:38, 45:48] = 2
    labels[:, 5, 33, 50] = labels[:, 5, 33, 22] = 0
    assert_same(traced(labels), traced(PAIR))
    labels[0, 4][(labels[0, 4] == 3) & (COLUMNS > 56) & (abs(ROWS - 36) < 3)] = 2
    assert traced(labels).lv_area[0, 4] == pytest.approx(traced(PAIR).lv_area[0, 4], rel=0.015)


def test_axial_labels_are_cut_along_the_short_axis(traced):
    origin = CENTRE - [65, 75, 60]
    points = origin + 1.5 * np.indices((80, 80, 88)).T
    contours = traced(Shape.at(0).labels(points).astype(np.uint8), None, phantoms.ras_affine(1.5 * np.eye(3), origin))
    assert contours.in_patient_frame and rv_turn(contours) > 0
    assert np.degrees(np.arccos(abs(contours.normals[0] @ TO_APEX))) < 2
    below = (contours.points - CENTRE) @ TO_APEX > -15
    inner = contours.points[below & (contours.border == Border.LV_ENDOCARDIUM)]
    assert np.abs(Shape.at(0).distance(inner, 26, 62)).mean() < 0.3
    assert np.nansum(contours.lv_area) * 5 / 1000 == pytest.approx(Shape.at(0).lv_volume, rel=0.05)


FLAWS = {
    "no LV": (5, lambda labels: labels[5].fill(0)),
    "wall is broken": (6, lambda labels: np.putmask(labels[6], (labels[6] == 2) & (COLUMNS > 46), 0)),
    "two LV cavities": (5, lambda labels: np.putmask(labels[5], labels[5] == 1, 3)),
    "ragged": (5, lambda labels: np.putmask(labels[5], (labels[5] == 0) & (ROWS % 6 == 0) & (abs(ROWS - 36) < 15), 2)),
    "lies away": (6, lambda labels: np.copyto(labels[6], np.roll(labels[6], 20, axis=0))),
    "LV is out of line with the next slices": (4, lambda labels: np.copyto(labels[4], labels[9])),
    "like the atrium": (1, lambda labels: np.putmask(labels[1], labels[3] == 3, 3)),
    "LV is out of line with the next frames": (5, lambda labels: np.copyto(labels[5], CYCLE[10, 5])),
}


@pytest.mark.parametrize("words", FLAWS)
def test_an_implausible_slice_is_left_out_and_listed(traced, words):
    index, spoil = FLAWS[words]
    labels = CYCLE.copy()
    spoil(labels[2])
    contours = traced(labels, "acdc")
    (line,) = contours.left_out
    assert line.startswith(f"slice {index + 1}, frame 2: ") and words in line
    assert np.argwhere(np.isnan(contours.lv_area)).tolist() == [[2, index]]
    assert not ((contours.frame == 2) & (contours.slice == index)).any()


def test_a_ringed_atrium_a_lost_rv_and_a_blank_frame_are_left_out(traced):
    labels = CYCLE.copy()
    labels[8:13, 1] = labels[8:13, 2] = CYCLE[0, 2] * (CYCLE[0, 2] > 1)
    labels[3, 5][labels[3, 5] == 1] = 0
    labels[16] = 0
    contours = traced(labels)
    assert [line.split(":")[0] for line in contours.left_out] == [
        "every slice, frame 16",
        "slice 2, frames 8-12",
        "slice 3, frames 8-12",
        "slice 6, frame 3",
    ]
    assert set(contours.border[(contours.frame == 3) & (contours.slice == 5)]) == {Border.LV_ENDOCARDIUM}
    assert np.isnan(contours.rv_area[3, 5]) and contours.lv_area[3, 5] > 0


@pytest.mark.parametrize(
    ("labels", "convention", "words"),
    [
        (PAIR, "ukbb", "swapped.*3 is the LV"),
        (PAIR, "mmwhs", "do not fit"),
        (PAIR, "ukb", "Did you mean 'ukbb'"),
        (PAIR, {"lv": 3, "wall": 2}, "'wall' is not a part"),
        (0 * PAIR, None, "no heart"),
        (np.broadcast_to((ROWS // 20).astype(np.uint8), PAIR.shape), None, "no heart"),
        (PAIR[:, 4:6], None, "too few slices"),
        (PAIR[:, 3:6], None, "too few slices"),
        (images_of(PAIR), None, "it is an image"),
    ],
)
def test_labels_are_refused_by_name(traced, labels, convention, words):
    with pytest.raises(TwinError, match=words):
        traced(labels, convention)


def test_frames_of_two_patients_are_refused(tmp_path):
    files = [save_nifti(tmp_path / f"{frame}.nii", PAIR[frame, frame:], AFFINE) for frame in (0, 1)]
    with pytest.raises(TwinError, match="two patients"):
        contours_from_labels(files)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return phantoms.save_study(tmp_path_factory.mktemp("study"))


def test_a_study_gives_walls_valves_and_apex(study):
    traced = contours_from_cine(study, Thresholds())
    contours = traced.contours
    assert contours.left_out == () and contours.in_patient_frame and len(traced.files) == 15 * 12
    named = {name[-9:-1]: view for name, view in zip(contours.names[-3:], contours.views[-3:], strict=True)}
    assert named == {"series 6": View.FOUR_CHAMBER, "series 7": View.THREE_CHAMBER, "series 8": View.TWO_CHAMBER}
    assert_on_the_walls(contours, phases(12))
    for frame, shape in enumerate(map(Shape.at, phases(12))):
        for border, count in ((Border.MITRAL_VALVE, 5), (Border.AORTIC_VALVE, 1), (Border.TRICUSPID_VALVE, 2)):
            np.testing.assert_allclose((on(contours, border, frame) - CENTRE) @ TO_APEX, [shape.base] * count, atol=2)
        assert np.linalg.norm(on(contours, Border.APEX, frame) - CENTRE - shape.outer[1] * TO_APEX, axis=1).max() < 3
        assert ((on(contours, Border.RV_ENDOCARDIUM, frame, View.FOUR_CHAMBER) - CENTRE) @ TO_APEX).min() > shape.base
    assert (on(contours, Border.AORTIC_VALVE)[0] - CENTRE) @ phantoms.TO_SEPTUM > 10
    for index, one in enumerate(traced.slices):
        assert (
            np.abs((contours.points[contours.slice == index] - one.plane.origin) @ one.plane.normal).max(initial=0)
            < 1e-6
        )


def test_what_the_segmenter_doubts_or_gets_wrong_is_left_out(study):
    class Flawed(Thresholds):
        def segment(self, images, spacing, *, long_axis=False):
            labels, confidence = super().segment(images, spacing)
            if long_axis:
                return np.roll(labels, 16, axis=3), confidence
            confidence[3:5, 6] = 0.1
            return labels, confidence

    contours = contours_from_cine(study, Flawed()).contours
    assert contours.left_out[0] == "slice 7 (series 5), frames 3-4: the segmenter is unsure of it"
    assert all("all frames: its LV disagrees" in line for line in contours.left_out[1:])
    assert len(contours.left_out) == 4 and contours.slice.max() < 12


def test_an_rv_that_runs_into_the_atrium_gives_no_tricuspid_valve():
    labels = phantoms.plane_labels(phantoms.long_axis_plane(-10), [0])[0]
    top, middle = np.nonzero(labels == 1)[0].min(), np.nonzero(labels == 1)[1].mean()
    labels[(labels == 0) & (top - ROWS > -1) & (top - ROWS < 10 - 1.5 * abs(COLUMNS - middle))] = 1
    outlines = long_axis_outlines(labels, np.array(phantoms.SPACING), np.array([1.0, 0]), four_chamber=True)
    assert Border.TRICUSPID_VALVE not in outlines and outlines[Border.RV_ENDOCARDIUM][:, 0].min() > top


@pytest.mark.parametrize(("affine", "pixdim"), [(AFFINE, None), (UNIT_AFFINE, PIXDIM)])
def test_labels_are_written_on_the_images_grid(tmp_path, affine, pixdim):
    image, truth = (
        restored(save_nifti(tmp_path / name, voxels, affine, pixdim), tmp_path / f"{name}.gz", (1, 2, 0), (1, -1, -1))
        for name, voxels in (("image.nii", images_of(PAIR)), ("truth.nii", PAIR))
    )
    segment_file(image, tmp_path / "new" / "labels.nii.gz", Thresholds())
    written, expected = nibabel.load(tmp_path / "new" / "labels.nii.gz"), nibabel.load(truth)
    assert (np.asarray(written.dataobj) != np.asarray(expected.dataobj)).mean() < 1e-4
    np.testing.assert_array_equal(written.affine, expected.affine)
    assert written.header.get_zooms() == expected.header.get_zooms()
    with pytest.raises(TwinError, match="overwrite"):
        segment_file(image, image, Thresholds())


@pytest.mark.parametrize(
    ("voxels", "words"),
    [
        (PAIR, "labels, not images"),
        (images_of(0 * PAIR), "no heart"),
        (np.random.default_rng(0).integers(0, 1000, PAIR.shape).astype(np.int16), "no heart"),
        (images_of(PAIR[:, 4:6]), "too few slices"),
    ],
)
def test_images_are_refused_by_name(tmp_path, voxels, words):
    with pytest.raises(TwinError, match=words):
        contours_from_cine(save_nifti(tmp_path / "a.nii", voxels, AFFINE), Thresholds())


@pytest.mark.real_data
def test_experts_labels_raise_no_alarm_and_are_not_mirrored():
    turns = []
    for folder in sorted(data("acdc").glob("patient*")):
        contours = contours_from_labels(sorted(folder.glob("*_gt.nii.gz"))).contours
        assert contours.left_out == () and "1 is the RV, 2 is the myocardium, 3 is the LV" in contours.notes[1]
        assert contours.origins[-1, 2] < contours.origins[0, 2] and contours.names[0] == "slice 1"
        turns.append(rv_turn(contours))
    assert np.mean(np.array(turns) > 0) > 0.9
