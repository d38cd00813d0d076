"""Calibration on real ECGs. Name the parts to run: oxford, left_out, ptbxl, or some PTB-XL classes."""

import csv
import sys
import time

import numpy as np

import twin
from twin.ecg.leads import INDEPENDENT, LEADS
from twin.variables import verdict
from validation.common import data, oxford, print_table

SPEEDS = [f"conduction.{key}" for key in ("speed.fibre", "speed.sheet", "speed.normal", "endocardium.speed")]
MEASURES = ("QRS r", "Beat r", "Error (%)", "Δ QRS (ms)", "Δ QT (ms)")


def oxford_fit(seed=0, members=16, **keys):
    recording = {"file": str(data("oxford-dti004/ecg.csv")), "calibrate": True} | keys
    return twin.run(oxford(clinical_ecg=recording, calibration={"seed": seed, "members": members}))


def measures(result):
    pair = result.isel(case=0, recording=0, lead=INDEPENDENT)
    names = ("clinical_qrs_correlation", "clinical_beat_correlation", "clinical_relative_error")
    return [float(pair[name].mean()) for name in (*names, "qrs_duration_error", "qt_interval_error")]


def blocks(result):
    names = result.fitted_value[0].dropna("parameter").parameter.values
    found = [name.removeprefix("block.") for name in names if name.startswith("block.")]
    return ", ".join(found + ["a focus"] * ("pacing_position" in result)) or "none"


def five_seeds():
    rows = []
    for seed in range(5):
        start, result = time.perf_counter(), oxford_fit(seed)
        speeds = result.fitted_value[0].sel(parameter=SPEEDS).values
        spread = float(result.activation_time_sd.mean())
        rows.append([seed, *measures(result), *speeds, blocks(result), spread, time.perf_counter() - start])
    header = ("Seed", *MEASURES, "Fibre", "Sheet", "Normal", "Layer", "Blocks", "Mean SD (ms)", "Seconds")
    print_table("Oxford subject", header, rows)


def left_out():
    rows = []
    for lead in LEADS[6:]:
        pair = oxford_fit(members=1, leave_out=[lead]).isel(case=0, recording=0).sel(lead=lead)
        rows.append([lead, float(pair.clinical_qrs_correlation), float(pair.clinical_beat_correlation)])
    print_table("Oxford subject, each chest lead left out of the fit", ("Lead", "QRS r", "Beat r"), rows)


def ptbxl(classes):
    with data("ptbxl/labels.csv").open() as file:
        records = [row for row in csv.DictReader(file) if not classes or row["class"] in classes]
    rows, cases = [], {"own": {}, "unblocked": {"conduction": {"block": []}}}
    for record in records:
        recording = {"file": str(data(f"ptbxl/{record['record']}.hea")), "calibrate": True}
        result = twin.run({"clinical_ecg": recording, "calibration": {"members": 1}, "cases": cases})
        unblocked = float(result.qrs_duration[1]) if "bundle" in blocks(result) else ""
        rows.append(
            [record["record"], record["class"], *measures(result), blocks(result), unblocked, verdict(result, 0)]
        )
        print(*(f"{v:.3f}" if isinstance(v, float) else v for v in rows[-1]), file=sys.stderr, flush=True)
    print_table("PTB-XL on the reference heart", ("Record", "Class", *MEASURES, "Found", "QRS without it", "Fit"), rows)
    summary = []
    for kind in dict.fromkeys(row[1] for row in rows):
        values = np.array([row[2:7] for row in rows if row[1] == kind])
        within = int((np.abs(values[:, 3]) <= 10).sum())
        summary.append([kind, len(values), *np.median(values[:, :3], axis=0), values[:, 0].min(), within])
    print_table("Medians", ("Class", "Records", *MEASURES[:3], "Least QRS r", "QRS within 10 ms"), summary)


if __name__ == "__main__":
    parts = set(sys.argv[1:]) or {"oxford", "left_out", "ptbxl"}
    if "oxford" in parts:
        five_seeds()
    if "left_out" in parts:
        left_out()
    if parts - {"oxford", "left_out"}:
        ptbxl(parts - {"oxford", "left_out", "ptbxl"})
