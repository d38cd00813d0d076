"""How the synthetic infarcts compare with published ones. No network is involved."""

from dataclasses import replace

import numpy as np

from twin.anatomy.motion import measure_motion
from twin.anatomy.motion.atlas import atlas
from twin.scar import metrics
from twin.scar.endocardium import endocardium
from twin.training.synthetic import draw_patient
from twin.training.synthetic.scanning import labelled, scan
from validation.common import print_table

PATIENTS = 60
INFARCTED = 25  # % of a segment's endocardium
NORMAL_THICKENING = 1.5  # mm; two standard deviations below the mean of healthy people


def by_segment(heart, depth):
    """(5, 16) burden, transmurality, circumferential and radial strain, and thickening."""
    segments = np.zeros(len(atlas().points), int)
    segments[atlas().lv] = endocardium().segments
    found = measure_motion(heart, segments)
    scar = metrics.segment_burdens(np.array([depth > 0, depth]), endocardium().segments)
    motion = (
        found.circumferential.by_segment[1],
        found.radial.by_segment[1],
        *np.diff(found.thickness.by_segment, axis=0),
    )
    return np.vstack([scar, *motion])[:, :16]


def figures(burden, depth, circumferential, radial, thickening):
    scarred, deep = burden > INFARCTED, depth > 50
    return (
        metrics.auc(circumferential[scarred], circumferential[~scarred]),
        metrics.auc(radial[~deep], radial[deep]),
        100 * (thickening[scarred] > NORMAL_THICKENING).mean(),
        depth.mean(),
        circumferential[burden == 0].mean(),
        circumferential[deep].mean(),
    )


def main():
    material, fitted = [], []
    for seed in range(PATIENTS):
        patient = draw_patient(seed, "infarct")
        scanned, motion = scan(patient, 2), patient.at([0, patient.end_systole])
        fitted.append(by_segment(scanned.heart, labelled(scanned, patient).transmurality))
        material.append(by_segment(replace(scanned.heart, points=motion), patient.transmurality))
    published = {
        "AUC of circumferential strain for scarred segments": "0.89",
        "AUC of radial strain for segments over half scarred": "0.89",
        "Scarred segments that thicken normally (%)": "37",
        "Scar (% of the LV's wall)": "13 ± 8",
        "Circumferential strain without scar (%)": "−16 to −20",
        "Circumferential strain in transmural scar (%)": "−2 to −6",
    }
    rows = zip(published, figures(*np.hstack(material)), figures(*np.hstack(fitted)), published.values(), strict=True)
    print_table(f"{PATIENTS} synthetic infarcts", ("Measure", "True motion", "Sliced and fitted", "Published"), rows)


if __name__ == "__main__":
    main()
