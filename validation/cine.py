"""From a scan to an ECG, through the public API: ACDC's labels and images, biv-me's DICOM study, and invariance."""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from safetensors import safe_open

import twin
from twin.imaging.segmenters import SHIPPED_WEIGHTS
from validation.common import data, print_table
from validation.images import restored
from validation.speed import run_command
from validation.surface_fit import counted_voxels, label_files

MEASURES = ("lv_edv", "lv_esv", "lv_ef", "rv_edv", "rv_esv", "rv_ef", "lv_mass")
BIVME = {"lv_edv": 174.5, "lv_esv": 77.5, "lv_ef": 55.6}  # of its own fitted surfaces, capped
ECG = ("qrs_duration", "qrs_axis", "qt_interval")


def image_files(patient):
    return [file.with_name(file.name.replace("_gt", "")) for file in label_files(patient)]


def some(patients, count):
    """Evenly spread, since ACDC is sorted by diagnosis."""
    return [
        patients[index] for index in np.unique(np.linspace(0, len(patients) - 1, count or len(patients), dtype=int))
    ]


def cohort(title, patients, key, files_of, keys):
    found, failures, notes, start = {}, [], [], time.process_time()
    for patient in patients:
        try:
            result = twin.run({"anatomy": {key: files_of(patient), **keys}})
        except twin.TwinError as error:
            failures.append((patient.name, str(error)))
            continue
        if not np.isfinite([*result.ecg.values.ravel(), *result.activation_time.values.ravel()]).all():
            failures.append((patient.name, "its ECG or activation map has gaps"))
        found[patient] = [result[name].item() for name in (*MEASURES, *ECG, "mean_fit_error")]
        notes.append(result.notes)
        print(patient.name, *(f"{value:.1f}" for value in found[patient]), flush=True)
    ours, theirs = np.array(list(found.values())), np.array([counted_voxels(patient) for patient in found])
    rows = [
        (name, np.corrcoef(a, b)[0, 1], (a - b).mean(), 100 * (a.mean() / b.mean() - 1), (a - b).std(ddof=1))
        for name, a, b in zip(MEASURES, ours.T, theirs.T, strict=False)
    ]
    print_table(f"{title}: the mesh against the experts' voxels", ("Measure", "r", "Bias", "Bias (%)", "SD"), rows)
    spreads = np.percentile(ours[:, len(MEASURES) :], [0, 5, 50, 95, 100], axis=0).T
    rows = [(name, *values) for name, values in zip((*ECG, "mean_fit_error"), spreads, strict=True)]
    print_table(f"{title}: the twins", ("Measure", "Least", "5%", "Median", "95%", "Greatest"), rows)
    rows = [
        ("reached an ECG", f"{len(patients) - len(failures)} of {len(patients)}"),
        ("needed finer tetrahedra", sum("walls are thin" in text for text in notes)),
        ("had something left out", sum("Left out" in text for text in notes)),
        ("CPU s a patient", (time.process_time() - start) / len(patients)),
    ]
    print_table(f"{title}: failures", ("Patients", "Outcome"), rows + failures)


def labels(count, keys):
    cohort("ACDC from expert labels", some(sorted(data("acdc").glob("patient*")), count), "labels", label_files, keys)


def images(count, keys):
    with safe_open(SHIPPED_WEIGHTS, "np") as weights:
        left_out = [data("acdc") / name for name in weights.metadata()["left out"].split(", ")]
    cohort("ACDC from images, patients left out of training", some(left_out, count), "cine", image_files, keys)


def bivme(_, keys):
    """Through the command, with the report and without the cache. Wall times need an idle machine."""
    rows = [("biv-me's own surfaces", *BIVME.values(), *[""] * 6)]
    for name, long_axis in (("all views", True), ("short axis alone", False)):
        with tempfile.TemporaryDirectory() as folder:
            scenario = {"anatomy": {"cine": str(data("bivme/dicom")), "long_axis": long_axis, **keys}}
            seconds, megabytes = run_command(scenario, Path(folder), repeats=1)
            result = twin.open_result(Path(folder, "out"))
        values = (result[measure].item() for measure in (*BIVME, "lv_mass", "mean_fit_error", *ECG[:2]))
        rows.append((name, *values, seconds, megabytes))
    header = ("EDV (ml)", "ESV (ml)", "EF (%)", "Mass (g)", "Fit (mm)", "QRS (ms)", "Axis (°)", "Wall s", "Peak MB")
    print_table("biv-me's DICOM study, to an ECG", ("From", *header), rows)


def invariance(count, keys):
    random, rows = np.random.default_rng(1), []
    for patient in some(sorted(data("acdc").glob("patient*")), count or 3):
        for key, files in (("labels", label_files(patient)), ("cine", image_files(patient))):
            first = twin.run({"anatomy": {key: files, **keys}})
            with tempfile.TemporaryDirectory() as folder:
                second = twin.run({"anatomy": {key: restored(files, Path(folder), random), **keys}})
            gaps = [
                float(np.abs(first[name] - second[name]).max()) if first[name].shape == second[name].shape else np.inf
                for name in ("surface_points", "points", "activation_time", "ecg")
            ]
            rows.append((patient.name, key, *gaps))
    header = ("Patient", "From", "Surface (mm)", "Nodes (mm)", "Activation (ms)", "ECG (mV)")
    print_table("Largest change when the storage axes are flipped and permuted", header, rows)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (labels, images, bivme, invariance)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(studies)}; all by default")
    parser.add_argument("--patients", type=int, metavar="N", help="only so many")
    parser.add_argument("--resolution", type=float, metavar="MM")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(studies):
        parser.error(f"no part is called {', '.join(unknown)}")
    os.environ["TWIN_CACHE"] = "off"
    for part in options.parts or studies:
        studies[part](options.patients, {"resolution": options.resolution})
