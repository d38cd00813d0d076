"""Scar prediction on ACDC's real patients, who have a diagnosis but no scar labels. Nothing was tuned on them."""

import numpy as np
from scipy import stats

from twin.anatomy.motion import measure_volumes
from twin.anatomy.scans import read_scan
from twin.progress import silent
from twin.scar import metrics
from twin.scar.endocardium import endocardium, wall_of
from twin.scar.prediction import ScarPredictor
from twin.scenario.study import load
from validation.common import data, print_table
from validation.surface_fit import label_files

MEASURES = ("Predicted burden (%)", "100 − EF (%)", "Variation of ES wall thickness (%)")


def measured(patient, predictor):
    """`MEASURES`, from the experts' labels of end diastole and end systole."""
    heart = read_scan(load({"anatomy": {"labels": list(map(str, label_files(patient)))}}), "cpu", silent).surface
    points, wall = np.roll(heart.points, -heart.end_diastole, axis=0), endocardium()
    burden = np.average(predictor.predict(points).scarred, weights=wall.areas)
    thickness = wall_of(points, 1).thickness[1, wall.segments < 17]
    return 100 * burden, 100 - measure_volumes(heart).lv.ef, 100 * stats.variation(thickness)


def separation(positive, negative):
    """The AUC with its 95% interval, by resampling patients."""
    low, high = stats.bootstrap(
        (positive, negative), metrics.auc, n_resamples=2000, method="percentile", vectorized=False, rng=0
    ).confidence_interval
    return f"{metrics.auc(positive, negative):.3f} ({low:.2f}-{high:.2f})"


def main():
    predictor, groups = ScarPredictor(), {}
    for patient in sorted(data("acdc").glob("patient*")):
        group = (patient / "Info.cfg").read_text().split("Group:")[1].split()[0]
        groups.setdefault(group, []).append(measured(patient, predictor))
    groups = {group: np.array(rows).T for group, rows in groups.items()}
    rows = [(group, len(of[0]), *np.percentile(of[0], [0, 25, 50, 75, 100]).round(1)) for group, of in groups.items()]
    print_table("Predicted burden (%)", ("Group", "Patients", "Least", "25%", "Median", "75%", "Greatest"), rows)
    rows = [
        (name, *(separation(groups["MINF"][index], groups[other][index]) for other in ("NOR", "DCM")))
        for index, name in enumerate(MEASURES)
    ]
    print_table("AUC; above 0.5 where MINF is higher", ("Measure", "MINF from NOR", "MINF from DCM"), rows)


if __name__ == "__main__":
    main()
