"""Scar from LGE: known truth on synthetic patients, EMIDEC's volumes, registration of ACDC's outlines, and speed.

Name any of `synthetic`, `emidec`, `acdc` and `speed`; all are run otherwise.
"""

import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import nibabel
import numpy as np
import pyvista as pv
from scipy.spatial import KDTree

import twin
from twin.anatomy.heart import build_heart
from twin.anatomy.motion import fit_motion
from twin.anatomy.motion.atlas import atlas
from twin.imaging.labels import contours_from_labels
from twin.scar.lge import measure_lge
from twin.scar.lge.measuring import map_of
from twin.scar.lge.reading import read_lge
from twin.scar.lge.registration import Registration
from twin.scar.lge.slab import slab_of
from twin.scar.lge.wall import wall_of
from twin.scar.tissue import classify
from twin.scenario.schema import Scar
from twin.scenario.study import load
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.lge import CONVENTION, CORE, image_lge, rendered, tissues_at
from twin.training.synthetic.scanning import scan
from twin.units import DENSITY
from validation.common import data, print_table

INFARCTS, OTHERS = 30, 12
THRESHOLDS = ("fwhm", "5sd")
CINE_BRIGHTNESS = np.array([0.3, 1.0, 0.25, 1.0, 0.25, 0.25, 0.9])


def imaged(seed, kind):
    """A patient, their scan at ED and ES, and the settings for an LGE between ES and the next ED."""
    patient = draw_patient(seed, kind)
    scanned, rest = scan(patient, 2), patient.at(np.zeros(1))[0]
    pose = np.linalg.lstsq(np.column_stack([rest, np.ones(len(rest))]), scanned.truth)[0]
    phase = np.random.default_rng(seed).uniform(patient.end_systole, 1)
    return patient, scanned, {"phase": phase, "axes": pose[:3], "offset": pose[3]}


def by_mixture(patient, heart, how, labels, image):
    """The reference is told the LGE's phase, and is given a cine image of that phase without misalignment."""
    from validation import mixture

    wall, aligned = wall_of(heart), image_lge(patient, misalignment=0, **how)
    start, end = heart.points[[heart.end_diastole, heart.end_systole]]
    true = patient.at([0, how["phase"], patient.end_systole])[:, atlas().lv]
    phase = np.vdot(*(true[1:] - true[0])) / np.sum((true[2] - true[0]) ** 2)
    cine = rendered(aligned.tissues, CINE_BRIGHTNESS, np.random.default_rng(patient.seed))
    lge = read_lge(labels, Scar(convention=CONVENTION), image)
    sampler = mixture.sampler(cine[None], aligned.origin, aligned.steps)
    slab = mixture.register(slab_of(lge, lge.roles)[0], start + phase * (end - start), sampler)
    return map_of(Registration(slab, phase), wall)


def registration_error(found, lge):
    """mm: the mean distance of the wall's pixels from where they truly lay."""
    errors = []
    for one in (one for one in found.slices if one.cavity.any()):
        index = int(one.name.split()[-1]) - 1
        pixels, true = np.argwhere(one.classes >= 0), np.argwhere(np.isin(lge.labels[index], (2, CORE)))
        # The crop is turned and flipped against the file, so each pixel is found from the wall's middle.
        offsets = one.plane.points(pixels) - one.plane.points(pixels.mean(axis=0))
        cosines = np.array([one.plane.down, one.plane.across]) @ lge.true_steps.T
        moved = (pixels - pixels.mean(axis=0)) @ np.rint(cosines / np.abs(cosines).max()) + true.mean(axis=0)
        truly = lge.true_origins[index] + moved @ lge.true_steps
        errors += list(np.linalg.norm(offsets + one.plane.points(pixels.mean(axis=0)) - truly, axis=1))
    return np.mean(errors)


def synthetic(folder, first=FIRST_TEST_SEED, infarcts=INFARCTS, others=OTHERS):
    scores, earlier, refused = defaultdict(list), None, []
    for seed in range(first, first + infarcts):
        patient, scanned, how = imaged(seed, "infarct")
        heart, lge, lv = scanned.heart, image_lge(patient, **how), atlas().lv
        true = patient.transmurality[KDTree(scanned.truth[lv]).query(heart.points[heart.end_diastole, lv])[1]]
        labels, image = lge.save(folder / "labels.nii", lge.labels), lge.save(folder / "image.nii", lge.image)
        lv_alone = lge.save(folder / "lv.nii", lge.labels * (lge.labels != 1))
        ways = {
            "Labels": (labels, {}),
            "Labels without the RV": (lv_alone, {}),
            "Labels, header ignored": (labels, {"align": "shape"}),
            "Labels, not registered": (labels, {"align": "none"}),
            **{f"Image, {method}": (labels, {"threshold": method}) for method in THRESHOLDS},
        }
        maps = {
            name: measure_lge(heart, file, Scar(convention=CONVENTION, **keys), image)
            for name, (file, keys) in ways.items()
        }
        maps["Labels, mixture model"] = by_mixture(patient, heart, how, labels, image)
        for name, found in maps.items():
            both = found.scarred & (true > 0)
            errors = (found.transmurality - true)[both] if both.any() else np.full(1, np.nan)
            dice = 2 * both.sum() / (found.scarred.sum() + np.count_nonzero(true))
            scores[name].append((dice, np.abs(errors).mean(), errors.mean(), registration_error(found, lge)))
        refused += [is_refused(earlier, labels, Scar(convention=CONVENTION, align="shape"))] if earlier else []
        earlier = heart
    rows = [
        (name, dice.mean(), dice.min(), f"{(dice >= 0.85).sum()}", *np.nanmean(rest, axis=1))
        for name, (dice, *rest) in ((name, np.transpose(values)) for name, values in scores.items())
    ]
    header = "Input", "Mean Dice", "Least", "At 0.85 or more", "Transmurality error", "Its bias", "Misplacement, mm"
    print_table(f"{infarcts} synthetic infarcts; 10 mm slices, 5 mm off as a whole and 5 mm each", header, rows)
    print(f"\nAnother synthetic patient's LGE, placed by shape, was refused in {sum(refused)} of {len(refused)}.")
    alarms = dict.fromkeys(THRESHOLDS, 0)
    for number in range(others):
        patient, scanned, how = imaged(first + infarcts + number, ("healthy", "dilated", "hypertrophic")[number % 3])
        lge = image_lge(patient, **how)
        labels, image = lge.save(folder / "labels.nii", lge.labels), lge.save(folder / "image.nii", lge.image)
        for method in THRESHOLDS:
            found = measure_lge(scanned.heart, labels, Scar(convention=CONVENTION, threshold=method), image)
            alarms[method] += bool(found.scarred.any())
    print(f"Of {others} synthetic patients without scar, those given any: {alarms}.")


def is_refused(*arguments):
    try:
        measure_lge(*arguments)
    except twin.TwinError:
        return True
    return False


def emidec_volumes(labels, resolution=None):
    """ml of core: in the mask, and in the twin by the mask and by each threshold."""
    mask, image = nibabel.load(labels), labels.parents[1] / "Images" / labels.name
    cases = {"mask": {}} | {method: {"scar": {"image": image, "threshold": method}} for method in THRESHOLDS}
    anatomy, scar = ({key: labels, "convention": "emidec"} for key in ("labels", "lge"))
    built = twin.build({"anatomy": anatomy | {"resolution": resolution}, "scar": scar, "cases": cases})
    voxel = np.prod(mask.header["pixdim"][1:4]) / 1000
    return float(voxel * np.count_nonzero(np.asarray(mask.dataobj) >= 3)), *built.scar_mass.values / DENSITY


def emidec(_):
    rows = [
        (file.parents[1].name, *emidec_volumes(file)) for file in sorted(data("emidec").glob("*/Contours/*.nii.gz"))
    ]
    print_table("EMIDEC: ml of scar core", ("Case", "Mask", "Twin, from the mask", *THRESHOLDS), rows)


def acdc(_):
    """End systole stands in for an LGE, on a heart from end diastole alone. The true turn between them is about 0."""
    frames = [sorted(info.parent.glob("*frame*_gt.nii.gz")) for info in sorted(data("acdc").glob("*/Info.cfg"))[3::4]]
    turns, own, other, keys = [], [], [], Scar(convention=CONVENTION, align="shape")
    for (diastole, systole), (stranger, _) in zip(frames, np.roll(frames, 1, axis=0), strict=True):
        traced = contours_from_labels(diastole, "acdc")
        heart = fit_motion(traced.contours)
        try:
            across = measure_lge(heart, systole, keys, None, traced.contours).slices[0].plane.across
            turns.append(abs(np.degrees(np.arctan2(across[1], across[0]))))
        except twin.TwinError:
            own.append(diastole.parent.name)
        other.append(is_refused(heart, stranger, keys, None, traced.contours))
    rows = [
        ("Own end systole refused", f"{len(own)} of {len(frames)}"),
        ("Its turn, median and largest", f"{np.median(turns):.1f}° and {max(turns):.1f}°"),
        ("Another patient refused", f"{sum(other)} of {len(frames)}"),
    ]
    print_table("ACDC's outlines, placed by shape on a heart from end diastole", ("Measure", "Value"), rows)


def speed(folder):
    patient = draw_patient(FIRST_TEST_SEED, "infarct")
    points, small = patient.at(np.zeros(1))[0], image_lge(patient, 0.7)
    pv.PolyData.from_regular_faces(points, atlas().triangles).save(folder / "heart.ply")
    heart = build_heart(load({"anatomy": {"surface": folder / "heart.ply", "frame": "lps"}}))
    size, sides = np.array([0.7, 0.7, 1]), ((128, 128), (128, 128), (0, 0))
    corner = (points.min(axis=0) + points.max(axis=0)) / 2 - size * (128, 128, 70)
    places = corner + np.indices((256, 256, 140), np.int16).reshape(3, -1).T * size
    labels = np.pad(tissues_at(points, patient.transmurality, places).reshape(256, 256, 140), sides)
    image = np.int16([300, 800, 100, 800, 1000, 100])[labels] + np.random.default_rng(0).integers(
        0, 150, labels.shape, np.int16
    )
    affine = np.diag([-1.0, -1, 1, 1]) @ nibabel.affines.from_matvec(np.diag(size), corner - size * (128, 128, 0))
    for name, voxels in (("large", labels * (labels <= CORE)), ("large_image", image)):
        nibabel.Nifti1Image(voxels, affine).to_filename(folder / f"{name}.nii")
    small.save(folder / "small.nii", small.labels), small.save(folder / "small_image.nii", small.image)
    scanned, keys, rows = scan(patient, 2).heart, Scar(lge="lge", convention=CONVENTION), []
    for title, onto, name in (("scanned", scanned, "small"), ("mesh", heart, "small"), ("mesh", heart, "large")):
        file, times = folder / f"{name}.nii", [time.process_time()]
        found = measure_lge(onto, file, keys)
        times.append(time.process_time())
        measure_lge(onto, file, keys.model_copy(update={"threshold": "fwhm"}), folder / f"{name}_image.nii")
        times.append(time.process_time())
        classify(heart, keys, found)
        rows.append((" × ".join(map(str, nibabel.load(file).shape)), title, *np.diff([*times, time.process_time()])))
    header = "LGE", "Heart", "From labels", "From an image", f"Classifying {len(heart.volume.tets):,} cells"
    print_table("CPU seconds", header, rows)


if __name__ == "__main__":
    os.environ["TWIN_CACHE"] = "off"
    with tempfile.TemporaryDirectory() as scratch:
        for study in sys.argv[1:] or ("synthetic", "emidec", "acdc", "speed"):
            {"synthetic": synthetic, "emidec": emidec, "acdc": acdc, "speed": speed}[study](Path(scratch))
