"""The synthetic patient of `twin demo` against its truth. With `write`, its images are first made again."""

import itertools
import sys

import nibabel
import numpy as np
from scipy.spatial import KDTree

import twin
from twin.anatomy.frame import posed
from twin.anatomy.motion.atlas import atlas
from twin.anatomy.surfaces import Surface
from twin.examples import DEMO_CINE, DEMO_LABELS, DEMO_LGE, FOLDER, example
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.masks import dice
from twin.imaging.segmenters import LearnedSegmenter
from twin.scenario.schema import Axis
from twin.training.canvas import PIXEL
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.cine import render_cine
from twin.training.synthetic.lge import image_lge
from twin_models.template import measure
from validation.common import print_table

FRAMES = 12
AXES, OFFSET = posed(Axis()).axes, np.array([25.0, -15.0, 30.0])  # from the template's frame to LPS
MID_DIASTOLE, MISALIGNMENT = 0.8, 3.0  # the LGE's phase, and mm


def suits(patient):
    """One anterior infarct, of 20-35% of the endocardium and mostly over half the wall. No prediction has a say."""
    is_anterior, depths = patient.infarct.territories == ("anterior",), patient.transmurality[patient.scarred]
    return is_anterior and 0.2 <= patient.scarred.mean() <= 0.35 and np.median(depths) > 0.5


def demo_patient():
    return next(filter(suits, map(draw_patient, itertools.count(FIRST_TEST_SEED))))


def write(patient, cine):
    to_ras = np.diag([-1.0, -1, 1, 1]) @ nibabel.affines.from_matvec(AXES.T, OFFSET)
    nibabel.Nifti1Image(np.rint(80 * cine.images.T).astype(np.uint8), to_ras @ cine.affine).to_filename(
        FOLDER / DEMO_CINE
    )
    lge = image_lge(patient, MID_DIASTOLE, axes=AXES, offset=OFFSET, misalignment=MISALIGNMENT)
    lge.save(FOLDER / DEMO_LGE, np.rint(lge.image / 8).clip(0, 255).astype(np.uint8))
    lge.save(FOLDER / DEMO_LABELS, lge.labels)


def true_scar(patient, points):
    """(point,) the transmurality of the true endocardium nearest to each."""
    truth = patient.at([0])[0, atlas().lv] @ AXES + OFFSET
    return patient.transmurality[KDTree(truth).query(points)[1]]


def main():
    patient = demo_patient()
    cine = render_cine(patient, FRAMES)
    if "write" in sys.argv:
        write(patient, cine)
    images = np.asarray(nibabel.load(FOLDER / DEMO_CINE).dataobj, np.float32).T
    labels, result = LearnedSegmenter().segment(images, (PIXEL, PIXEL))[0], twin.run(example("demo"))
    volumes = [measure(points).lv for points in patient.at(np.arange(FRAMES) / FRAMES)]
    rows = [
        *(
            [f"segmenter's Dice, {name}", f"{dice(labels == label, cine.labels == label):.2f}", ""]
            for name, label in (("LV", LV), ("myocardium", WALL), ("RV", RV))
        ),
        ["LV EDV (ml)", f"{result.lv_edv:.0f}", f"{max(volumes):.0f}"],
        ["LV EF (%)", f"{result.lv_ef:.0f}", f"{100 - 100 * min(volumes) / max(volumes):.0f}"],
    ]
    print_table(f"The demo's heart (synthetic, seed {patient.seed})", ["measure", "found", "true"], rows)
    results = {"labelled": result, "thresholded": twin.run(example("demo"), overrides={"scar.threshold": "fwhm"})}
    print_scars(patient, results)
    for name, found in results.items():
        shown = ("scar_dice", "scar_boundary_distance", "activation_difference", "ecg_relative_difference")
        rows = [[case, *(f"{found[key].sel(case=case):.2f}" for key in shown)] for case in found.case.values]
        print_table(f"Against the twin with the {name} LGE scar (synthetic)", ["case", *shown], rows)


def print_scars(patient, results):
    linings = {name: found.isel(node=found.surface.values == Surface.LV_ENDOCARDIUM) for name, found in results.items()}
    cases = {f"LGE, {name}": lining.sel(case="lge") for name, lining in linings.items()}
    cases["predicted"] = linings["labelled"].sel(case="predicted")
    truth = true_scar(patient, cases["predicted"].points.values)
    depths = {"truth": truth} | {name: case.scar_transmurality.values for name, case in cases.items()}
    rows = [
        [name, f"{dice(depth > 0, truth > 0):.2f}", f"{100 * (depth > 0).mean():.0f}", f"{depth[depth > 0].mean():.2f}"]
        for name, depth in depths.items()
    ]
    print_table("Its scar", ["source", "Dice with the truth", "% of the endocardium", "mean transmurality"], rows)


if __name__ == "__main__":
    main()
