import json
from dataclasses import replace

import nibabel
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial import KDTree

import twin
from tests import phantoms
from tests.conftest import COARSE, refused
from twin.anatomy.heart import build_heart
from twin.anatomy.motion.atlas import atlas
from twin.scar.back_projection import cut_by_lge, cut_by_plane
from twin.scar.lge import measure_lge
from twin.scar.maps import OUTSIDE, Class, ScarMap
from twin.scar.tissue import classify
from twin.scenario.schema import Scar
from twin.scenario.study import load
from twin.training.synthetic.lge import CONVENTION, image_lge
from twin_solvers.mesh import cell_means
from validation import lge as study
from validation.common import data, save_mesh
from validation.scar_keys import enhanced, infarcted

(FULL, EMPTIER, LATER), AFFINE = phantoms.stack_labels([0, 0.5, 0.25])
SIZES = (*phantoms.SPACING[::-1], 10)
VOXEL = np.prod(SIZES) / 1000
UNPLACED = np.diag([-1.0, -1, 1, 1])
WITHOUT_RV = np.array([0, 0, 2, 1, 3, 4], np.uint8)  # as EMIDEC numbers them


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lge")


@pytest.fixture(scope="module")
def saved(folder):
    return lambda voxels, affine=AFFINE, name="lge", **more: phantoms.save_nifti(
        folder / f"{name}.nii", voxels, affine, **more
    )


@pytest.fixture(scope="module")
def anatomy(saved):
    return {"anatomy": {"resolution": 3, "labels": [saved(FULL, name="lge_full"), saved(EMPTIER, name="lge_emptier")]}}


@pytest.fixture(scope="module")
def heart(anatomy):
    return build_heart(load(anatomy))


def measured(heart, file, image=None, convention=CONVENTION, **keys):
    return measure_lge(heart, file, Scar(convention=convention, **keys), image)


def dice(first, second):
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def in_infarct(points):
    """Where `infarcted` puts it, by the phantom's own geometry."""
    x, y, depth = ((points - phantoms.CENTRE) @ phantoms.AXES.T).T
    return (np.cos(np.arctan2(y, x) - np.radians(130)) > np.cos(np.radians(40))) & (depth > 2) & (depth < 42)


def layer(labels, first, last):
    """The infarct only between two depths of the wall."""
    inner, outer = (
        ndimage.distance_transform_edt(side, (1e3, *phantoms.SPACING)) - 0.8 for side in (labels != 3, labels > 1)
    )
    depth = inner / (inner + outer)
    return np.where((depth >= first) & (depth <= last), infarcted(labels), labels)


def breathing(labels):
    shifts = np.random.default_rng(1).integers(-3, 4, (len(labels), 2))
    return np.array([np.roll(one, shift, (0, 1)) for one, shift in zip(labels, shifts, strict=True)])


def shifted(mm):
    return nibabel.affines.from_matvec(np.eye(3), mm) @ AFFINE


def ml(heart, found, kind=Class.CORE, **keys):
    return heart.volume.volumes[classify(heart, Scar(lge="given", **keys), found).classes == kind].sum() / 1000


def test_registration_undoes_breathing_an_offset_and_the_phase(heart, saved):
    file = saved(breathing(infarcted(LATER)), shifted(6 * phantoms.TO_APEX * (-1, -1, 1) + (3, 0, 0)))
    found, as_it_lies = measured(heart, file), measured(heart, file, align="none")
    true = in_infarct(found.points)
    assert dice(found.scarred, true) > 0.88 > dice(as_it_lies.scarred, true)
    assert np.median(found.transmurality[found.scarred]) > 0.9
    centres = np.array(
        [one.plane.points(np.argwhere(one.cavity).mean(axis=0)) for one in found.slices if one.cavity.any()]
    )
    assert np.abs((centres - phantoms.CENTRE) @ phantoms.AXES[:2].T).max() < 1
    assert np.array_equal(found.points, heart.motion.surface.points[0, atlas().lv])


@pytest.mark.parametrize(("first", "last"), [(0, 0.5), (0.3, 0.7), (0.5, 1)])
def test_scar_keeps_its_place_in_the_wall_and_its_volume(heart, saved, first, last):
    found = measured(heart, saved(layer(LATER, first, last)))
    assert np.median(found.transmurality[found.scarred]) == pytest.approx(last - first, abs=0.08)
    core = classify(heart, Scar(lge="given"), found).classes == Class.CORE
    depths = cell_means(heart.volume.tets, heart.coordinates.depth)[core]
    assert depths.mean() == pytest.approx((first + last) / 2, abs=0.08)
    assert ml(heart, found) == pytest.approx(VOXEL * (layer(FULL, first, last) == 4).sum(), rel=0.15)


def test_a_given_transmurality_replaces_the_measured_one(heart, saved):
    found = measured(heart, saved(layer(LATER, 0.5, 1)))
    volumes = [ml(heart, found, transmurality=share) for share in (0, 0.5, 1)]
    assert volumes[0] == 0 and volumes[1] / volumes[2] == pytest.approx(0.47, abs=0.05)
    tissue = classify(heart, Scar(lge="given", transmurality=0.5), found)
    assert tissue.burden(heart) > 8 > 1 > classify(heart, Scar(lge="given"), found).burden(heart)
    assert tissue.map is found


def test_a_map_without_layers_fills_its_own_depth(heart):
    points = heart.motion.surface.points[0, atlas().lv]
    found = ScarMap(points, in_infarct(points), np.full(len(points), 0.5))
    assert ml(heart, found, transmurality=1) == pytest.approx(VOXEL * (infarcted(FULL) == 4).sum(), rel=0.12)
    assert ml(heart, found) == ml(heart, found, transmurality=0.5)


def test_a_labelled_border_zone_is_kept_and_no_other_is_grown(heart, saved):
    labels = infarcted(FULL)
    labels[(labels == 2) & (infarcted(FULL, 170) == 4)] = 9
    found = measured(heart, saved(labels), convention=CONVENTION | {"border_zone": 9})
    assert ml(heart, found, Class.BORDER_ZONE) == pytest.approx(VOXEL * (labels == 9).sum(), rel=0.2)


def test_three_basal_slices_are_placed_by_their_header_and_speak_only_for_their_part(heart, saved):
    labels = np.where(FULL == 1, 0, infarcted(FULL, depths=(-20, 10))).astype(np.uint8)
    labels[5:] = 0  # these widen toward the apex
    found = measured(heart, saved(labels))
    depths = (found.points[found.scarred] - phantoms.CENTRE) @ phantoms.TO_APEX
    assert depths.min() < -10 and 10 < depths.max() < 22 and "covers" in found.notes[-1]


def test_storage_order_does_not_matter(heart, saved, folder):
    plain = measured(heart, saved(infarcted(LATER)))
    nibabel.load(folder / "lge.nii").as_reoriented([[2, -1], [0, 1], [1, -1]]).to_filename(folder / "turned.nii.gz")
    assert np.array_equal(measured(heart, folder / "turned.nii.gz").layers, plain.layers)


@pytest.mark.parametrize("flip", [(), (0,)])
def test_without_a_header_the_rv_or_its_insertions_give_the_turn_and_the_handedness(heart, saved, flip):
    labels = np.flip(infarcted(LATER), flip)
    found = measured(heart, saved(labels, UNPLACED, pixdim=SIZES))
    assert dice(found.scarred, in_infarct(found.points)) > 0.85
    alone = saved(WITHOUT_RV[labels], UNPLACED, pixdim=SIZES)
    with pytest.raises(twin.TwinError, match=r"turn about the long axis.*rv_insertions"):
        measured(heart, alone, convention="emidec")
    marks = np.zeros_like(labels)
    marks[5, 20, 35], marks[5, 52, 37] = 1, 2  # anterior and inferior
    insertions = [np.argwhere(mark == np.flip(marks, flip).T)[0].tolist() for mark in (1, 2)]
    found = measured(heart, alone, convention="emidec", rv_insertions=insertions)
    assert dice(found.scarred, in_infarct(found.points)) > 0.8


def test_the_file_that_made_the_heart_coincides_with_it_even_if_that_was_mirrored(saved):
    labels = infarcted(FULL)
    file = saved(labels, UNPLACED, "same", pixdim=SIZES)
    keys = {"resolution": 3, "labels": file, "convention": {"rv": 1, "myocardium": [2, 4], "lv": 3}}
    own = build_heart(load({"anatomy": keys}))
    assert any("mirrors" in note for note in own.notes)
    found = measured(own, file)
    assert not any("registered" in note for note in found.notes)
    assert ml(own, found) == pytest.approx(VOXEL * (labels == 4).sum(), rel=0.1)
    middle = found.points[found.scarred].mean(axis=0) - found.points.mean(axis=0)
    assert np.degrees(np.arctan2(middle @ own.frame.anterior, middle @ own.frame.septal)) == pytest.approx(130, abs=15)


def test_a_heart_without_rv_or_pose_says_that_the_wall_is_unknown_until_the_insertions_are_given(heart, saved):
    file, contours = saved(WITHOUT_RV[infarcted(LATER)]), heart.motion.drawing.contours
    alone, unposed = replace(heart.motion.surface, has_rv=False), replace(contours, in_patient_frame=False)
    for keys, is_unknown in (({}, True), ({"rv_insertions": [[35, 20, 5], [37, 52, 5]]}, False)):
        notes = measure_lge(alone, file, Scar(convention="emidec", **keys), None, unposed).notes
        assert any("any wall" in note for note in notes) == is_unknown


def test_a_mask_of_scar_alone_is_used_where_it_lies(heart, saved):
    found = measured(heart, saved(255 * (layer(FULL, 0, 0.5) == 4).astype(np.uint8)), convention=None)
    assert dice(found.scarred, in_infarct(found.points)) > 0.88
    assert np.median(found.transmurality[found.scarred]) == pytest.approx(0.5, abs=0.1)


def test_a_mesh_in_the_scanners_frame_takes_thin_axial_slices(heart, folder):
    points = heart.volume.points
    mesh = build_heart(
        load({"anatomy": {"mesh": save_mesh(folder / "ras.vtu", points * (-1, -1, 1), heart.volume.tets)}})
    )
    corner = points.min(axis=0) - 10
    places = corner + 2.0 * np.indices(((np.ptp(points, axis=0) + 20) / 2).astype(int)).transpose(1, 2, 3, 0)
    labels = phantoms.Shape.at(0).labels(places).astype(np.uint8)
    labels[(labels == 2) & in_infarct(places.reshape(-1, 3)).reshape(labels.shape)] = 4
    found = measured(
        mesh, phantoms.save_nifti(folder / "axial.nii", labels.T, phantoms.ras_affine(2 * np.eye(3), corner))
    )
    assert dice(found.scarred, in_infarct(found.points * (-1, -1, 1))) > 0.88


@pytest.mark.parametrize("method", ["fwhm", "5sd"])
def test_thresholds_find_the_infarct_with_its_dark_core_and_nothing_in_a_normal_image(heart, saved, method):
    labels, wall = infarcted(LATER), saved((LATER == 2).astype(np.uint8), name="wall")
    dark = (layer(LATER, 0, 0.5) == 4) & (infarcted(LATER, 110) == 4) & (infarcted(LATER, 150) == 4)
    image = enhanced(np.where(dark, 2, labels)) + 2048  # as a phase-sensitive image is stored
    found = measured(heart, wall, saved(image, name="image"), None, threshold=method)
    cores = sum(np.count_nonzero(one.classes == Class.CORE) for one in found.slices)
    assert cores == pytest.approx((labels == 4).sum(), rel=0.12) and dark.sum() > 0.2 * cores
    assert dice(found.scarred, in_infarct(found.points)) > 0.85
    fat, speck = layer(LATER, 0.7, 1) == 4, np.zeros_like(dark)
    speck[5, 34:37, 60:62] = True
    normal = enhanced(np.where(fat | speck, 4, LATER))
    normal[0:3][LATER[0:3] == 2] += 500  # the first slice grazes the outflow tract
    found = measured(heart, wall, saved(normal, name="image"), None, threshold=method)
    assert not found.layers.any() and "no scar" in found.notes[-1]


def test_a_dicom_series_gives_what_its_nifti_does_and_its_folder_is_not_recorded(anatomy, saved, folder):
    pixels = enhanced(infarcted(LATER)).clip(0).astype(np.uint16)
    datasets = phantoms.classic_series([phantoms.short_axis_plane(depth) for depth in phantoms.DEPTHS], 1, 9)
    for dataset, image in zip(datasets, pixels, strict=True):
        dataset.PixelData = image.tobytes()
    phantoms.save_dicom(folder / "Doe_Jane", datasets)
    images = {"dicom": folder / "Doe_Jane", "nifti": saved(pixels, name="image")}
    scenario = anatomy | {"scar": {"lge": saved(LATER), "convention": "acdc"}}
    scenario["cases"] = {name: {"scar": {"image": image}} for name, image in images.items()}
    built = twin.build(scenario)
    assert built.scar_mass[0] == pytest.approx(float(built.scar_mass[1]), rel=0.01) and built.scar_mass[0] > 5
    assert {"lge.nii", "image.nii", "LGE series 1"} <= json.loads(built.input_hashes).keys()
    assert "Doe" not in str(built.attrs)
    phantoms.save_dicom(folder / "Doe_Jane" / "more", phantoms.classic_series([phantoms.short_axis_plane(17)], 1, 10))
    with pytest.raises(twin.TwinError, match="series 9, 10") as caught:
        twin.build(scenario)
    assert "Doe" not in str(caught.value)


def test_back_projection_returns_the_mask_on_lge_and_cine(heart, saved):
    found = measured(heart, saved(breathing(infarcted(LATER))))
    classes, mesh = classify(heart, Scar(lge="given"), found).classes, (heart.volume.points, heart.volume.tets)
    cuts, marked = cut_by_lge(*mesh, found.slices), np.array([one.classes for one in found.slices])
    assert dice(np.array([cut.tissue(classes) for cut in cuts]) == Class.CORE, marked == Class.CORE) > 0.85
    assert dice(np.array([cut.map(found, found.scarred) for cut in cuts]) == 1, marked == Class.CORE) > 0.85
    drawn = cut_by_plane(*mesh, phantoms.short_axis_plane(17), phantoms.SHAPE).tissue(classes)
    assert dice(drawn == Class.CORE, infarcted(FULL)[5] == 4) > 0.85
    assert (drawn[ndimage.binary_erosion(FULL[5] == 3)] == OUTSIDE).all()
    assert not cut_by_plane(*mesh, phantoms.short_axis_plane(200), phantoms.SHAPE).muscle.any()


def test_an_lge_without_scar_is_a_healthy_case(anatomy, saved):
    empty = {"scar": {"lge": saved(0 * FULL, name="empty")}}
    normal = {"scar": {"lge": saved(LATER), "convention": CONVENTION}}
    found = twin.build(anatomy | {"cases": {"normal": normal, "empty": empty}})
    assert not found.scar_mass.any() and not found.tissue.any() and "no scar" in found.notes


def test_bad_lge_is_refused_by_name(heart, saved):
    def check(cause, voxels, affine=AFFINE, **keys):
        with pytest.raises(twin.TwinError, match=cause):
            measured(heart, saved(voxels, affine), **keys)

    labels = infarcted(LATER)
    image = enhanced(labels)
    check("misses the heart", np.uint8(labels == 4), shifted((30, 0, 0)), convention=None)
    check("misses the heart.*flipped", WITHOUT_RV[labels][::-1], convention="emidec")
    check("mirror image", labels[:, ::-1])
    check("registration failed", labels, AFFINE @ np.diag([1.3, 1.3, 1, 1]), align="shape")
    check("which is scar.*scar.convention", labels, convention=None)
    check("no label 5.*has 4", labels, convention=CONVENTION | {"core": 5})
    check("label 5 lies against the scar", np.where(layer(LATER, 0, 0.4) == 4, 5, labels))
    check("name no scar.*scar.image", LATER, convention="acdc")
    check("RV lies within the LV's wall", np.uint8([0, 0, 2, 1, 3])[labels], convention="ukbb")
    slit = np.uint8(FULL == 2)
    slit[:, 36, :50] = 0
    check("rings no cavity.*myocardium", slit, convention=None)
    check("it is an image", image)
    check("4D", np.array([labels, labels]))
    check("too few slices", labels * (np.arange(12) // 2 == 2).astype(np.uint8)[:, None, None])
    check("scar.image.*holds labels", labels, image=saved(labels, name="image"), threshold="fwhm")
    check("scar.image.*flipped", labels, image=saved(image[::-1], name="image"), threshold="fwhm")
    check("scar.image.*under the labels", labels, image=saved(image, shifted((90, 0, 0)), "image"))
    check("scar.rv_insertions.*septum", labels, rv_insertions=[[35, 20, 5], [36, 20, 5]])


def test_bad_keys_and_files_are_refused_with_their_place(anatomy, saved):
    def scar(voxels, affine=AFFINE, **keys):
        return anatomy | {"scar": {"lge": saved(voxels, affine), "convention": CONVENTION} | keys}

    labels = infarcted(LATER)
    refused(scar(labels, shifted((90, 0, 0))), "scar.lge", "lge.nii", "misses the heart")
    refused(scar(labels, threshold="fwhm"), "scar.threshold", "scar.image")
    refused(scar(labels, threshold="bright"), "scar.threshold", "5sd")
    refused(COARSE | {"scar": {"lge": "absent.nii"}}, "scar.lge", "no such file")
    refused(COARSE | {"scar": {"territory": "anterior", "convention": "emidec"}}, "scar.convention", "only to scar.lge")
    refused(COARSE | {"scar": {"predicted": True}}, "scar.predicted", "motion")


def test_a_new_source_drops_the_lge_keys_and_cases_share_a_map():
    cases = {"half": {"scar": {"transmurality": 0.5}}, "true": {}, "inferred": {"scar": {"predicted": True}}}
    loaded = load({"scar": {"lge": "a.nii", "image": "b.nii", "threshold": "5-SD"}, "cases": cases})
    half, true, inferred = (case.settings.scar for case in loaded.cases)
    assert half.origin == true.origin and true.threshold == "5sd"
    assert (inferred.sources, inferred.image) == (["predicted"], None)
    assert [case.settings for case in load(loaded.resolved()).cases] == [case.settings for case in loaded.cases]


def test_a_synthetic_infarct_is_recovered(folder):
    patient, scanned, how = study.imaged(90_000, "infarct")
    lge = image_lge(patient, **how)
    found = measured(scanned.heart, lge.save(folder / "synthetic.nii", lge.labels))
    true = patient.scarred[KDTree(scanned.truth[atlas().lv]).query(found.points)[1]]
    assert dice(found.scarred, true) > 0.88 and study.registration_error(found, lge) < 2.5


@pytest.mark.real_data
def test_emidec_volumes():
    for file in data("emidec").glob("*/Contours/*.nii.gz"):
        mask, in_twin, *thresholded = study.emidec_volumes(file, resolution=3)
        assert in_twin == pytest.approx(mask, rel=0.15) and thresholded == pytest.approx([mask] * 2, rel=0.3)
