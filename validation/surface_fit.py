"""The 4D fit against biv-me's guide points, ACDC's expert labels and a synthetic heart of known motion.

`--ecg N` also takes every Nth ACDC patient to an ECG.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import nibabel
import numpy as np
import pyvista as pv

import twin
from twin.anatomy.motion import contour_distances, find_segments, fit_motion, measure_motion, measure_volumes
from twin.anatomy.motion.stack import in_short_axis
from twin.imaging.labels import contours_from_labels
from twin.io.contours import Border
from twin.io.guide_points import read_guide_points
from twin.training.synthetic.slicing import sliced
from twin.units import DENSITY
from validation.beating import beating, only
from validation.common import data, print_table


def guide_points(name="contours"):
    return read_guide_points(data("bivme") / name).contours


def summary(contours):
    start = time.process_time()
    heart = fit_motion(contours)
    seconds, volumes = time.process_time() - start, measure_volumes(heart)
    distances = heart.distances, heart.distances[heart.used], contour_distances(heart.points, contours)
    return *map(np.nanmean, distances), volumes.lv.edv, volumes.lv.ef, volumes.rv.edv, volumes.lv_mass, seconds


def by_evidence():
    contours = guide_points()
    short, landmark = in_short_axis(contours)[contours.slice], contours.border > Border.RV_EPICARDIUM
    return {
        "All views (targets 1.2 mm, 174.5 ml ± 10%, 55.6 ± 5%, 10 s)": contours,
        "No valve or apex points": only(contours, ~landmark),
        "Short axis, valve and apex points": only(contours, short | landmark),
        "Short axis and valve points": only(contours, (short | landmark) & (contours.border != Border.APEX)),
        "Short axis alone": only(contours, short),
        **on_their_surfaces(),
        "Second subject": guide_points("contours-second-subject"),
    }


def left_out_in_turn(contours):
    """Each short-axis slice's mean distance, unshifted, from the heart that is fitted without it."""
    for number in np.flatnonzero(in_short_axis(contours)):
        heart = fit_motion(only(contours, contours.slice != number))
        yield (
            contours.names[number],
            np.nanmean(contour_distances(heart.points, only(contours, contours.slice == number))),
        )


def label_files(patient):
    return sorted(patient.glob("*_gt.nii.gz"))


def indices(lv, rv, wall):
    return lv[0], lv[1], 100 * (1 - lv[1] / lv[0]), rv[0], rv[1], 100 * (1 - rv[1] / rv[0]), DENSITY * wall[0]


def counted_voxels(patient):
    images = [nibabel.load(file) for file in label_files(patient)]
    volumes = [
        np.bincount(np.asarray(image.dataobj).astype(int).ravel()) * np.prod(image.header["pixdim"][1:4]) / 1000
        for image in images
    ]
    return indices(*np.array(volumes).T[[3, 1, 2]])


def against_labels(hearts):
    volumes = map(measure_volumes, hearts.values())
    ours = np.array([indices(each.lv.volume, each.rv.volume, each.lv_wall) for each in volumes])
    theirs = np.array([counted_voxels(patient) for patient in hearts])
    names = "LV EDV (ml)", "LV ESV (ml)", "LV EF (%)", "RV EDV (ml)", "RV ESV (ml)", "RV EF (%)", "LV mass (g)"
    for name, mesh, labels in zip(names, ours.T, theirs.T, strict=True):
        error = mesh - labels
        yield name, np.corrcoef(mesh, labels)[0, 1], error.mean(), 100 * error.mean() / labels.mean(), error.std()


def to_ecg(heart):
    with tempfile.TemporaryDirectory() as folder:
        surface = pv.PolyData.from_regular_faces(heart.points[heart.end_diastole], heart.triangles)
        surface.cell_data["wall"] = heart.labels
        surface.save(path := Path(folder) / "heart.vtp")
        walls = {"field": "wall", "epicardium": 1, "lv_endocardium": 2, "rv_endocardium": 3}
        result = twin.run({"anatomy": {"surface": str(path), "surfaces": walls}})
    return result.qrs_duration.item(), result.qrs_axis.item()


def on_their_surfaces():
    """Frames 0 and 10, as drawn and then moved onto biv-me's fit: what our fit makes of each."""
    contours = guide_points()
    contours = only(contours, np.isin(contours.frame, (0, 10)))
    contours = replace(contours, frame=contours.frame // 10, frames=2, lv_area=None, rv_area=None)
    points = contours.points.copy()
    for name, borders in (("LV_ENDOCARDIAL", (1,)), ("RV_ENDOCARDIAL", (3, 4)), ("EPICARDIAL", (2, 5))):
        for frame in range(2):
            surface = pv.read(data(f"bivme/fitted/patient1_{name}_{10 * frame:03}.obj"))
            here = (contours.frame == frame) & np.isin(contours.border, borders)
            points[here] = surface.find_closest_cell(points[here], return_closest_point=True)[1]
    return {"Frames 0 and 10": contours, "The same, moved onto biv-me's surfaces": replace(contours, points=points)}


def known_motion():
    """Means over three hearts, whose bases lie at different places between the slices."""
    rng = np.random.default_rng(0)
    for name, gap, long_axis in (("10 mm", 10, False), ("18 mm", 18, False), ("10 mm and long axis", 10, True)):
        rows = []
        for lower in np.array([-0.3, 0, 0.3]) * gap:
            cycle = beating(12, squeeze=0.6, tilt=0.15, bend=4, infarct=0.9) - (0, 0, lower)
            heart = fit_motion(sliced(cycle, gap, long_axis, rng.normal(0, 2, (20, 3))))
            true_heart = replace(heart, points=cycle, end_diastole=0)
            segments = find_segments(true_heart, 3)
            ours, truth = measure_motion(heart, segments), measure_motion(true_heart, segments)
            errors = [ours.lv.edv - truth.lv.edv, ours.lv.ef - truth.lv.ef, ours.lv_mass - truth.lv_mass]
            for strain in ("circumferential", "longitudinal", "radial"):
                errors.append(np.abs(getattr(ours, strain).by_segment - getattr(truth, strain).by_segment)[6].mean())
            pattern = np.corrcoef(ours.radial.by_segment[6], truth.radial.by_segment[6])[0, 1]
            rows.append([np.linalg.norm(heart.points - cycle, axis=2).mean(), *errors, pattern])
        yield name, *np.abs(rows).mean(axis=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ecg", type=int, metavar="N")
    every = parser.parse_args().ecg
    header = "Slices", "Vertex (mm)", "EDV (ml)", "EF", "Mass (g)", "Circ.", "Long.", "Radial", "Radial, r"
    title = "Synthetic infarcted heart, breath-holds of SD 2 mm: absolute errors; strain in points, by segment"
    print_table(title, header, known_motion())
    header = (
        "Shifted (mm)",
        "Those used (mm)",
        "Unshifted (mm)",
        "EDV (ml)",
        "EF (%)",
        "RV EDV (ml)",
        "Mass (g)",
        "CPU (s)",
    )
    print_table("biv-me", ("Contours", *header), [(name, *summary(given)) for name, given in by_evidence().items()])
    rows = list(left_out_in_turn(guide_points()))
    mean = "Mean (target 2.4)", np.mean([distance for _, distance in rows])
    print_table("biv-me, short-axis slices left out in turn", ("Slice", "Distance (mm)"), [*rows, mean])
    patients = sorted(data("acdc").glob("patient*"))
    hearts = {patient: fit_motion(contours_from_labels(label_files(patient)).contours) for patient in patients}
    title = f"ACDC, {len(hearts)} patients (targets: LV r 0.98, EDV bias 5%)"
    print_table(title, ("Measure", "r", "Bias", "Bias (%)", "SD"), against_labels(hearts))
    print(f"\nMean distance {np.mean([np.nanmean(heart.distances) for heart in hearts.values()]):.2f} mm.")
    if every:
        rows = ((patient.name, *to_ecg(hearts[patient])) for patient in patients[::every])
        print_table("ACDC to an ECG", ("Patient", "QRS (ms)", "Axis (°)"), rows)
