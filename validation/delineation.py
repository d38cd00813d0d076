"""QRS and QT against cardiologists' marks (LUDB, Kalyakulina et al. 2020) and simulated activation."""

import csv
import time

import numpy as np

import twin
from twin.ecg.clinical import representative_beat
from twin.io.recordings import read_recording
from validation.common import THREE_CASES, data, print_table

SIMULATED = THREE_CASES | {
    "lbbb": {"conduction": {"block": ["left_bundle"]}},
    "rbbb": {"conduction": {"block": ["right_bundle"]}},
    "lv_paced": {"conduction": {"block": ["av_node"]}, "pacing": [{"site": "lv_lateral"}]},
}


def against_ludb():
    """For each record in order of number: its label, our QRS and QT less the label's (ms), and the ms taken."""
    with data("ludb/labels.csv").open() as file:
        labels = sorted(csv.DictReader(file), key=lambda label: int(label["record"]))
    read_recording(data("ludb") / labels[0]["record"])  # so that importing the reader is not timed
    errors, times = [], []
    for label in labels:
        start = time.process_time()
        signals = read_recording(data("ludb") / label["record"])
        found = representative_beat(signals.leads, signals.step).measures
        times.append(1000 * (time.process_time() - start))
        errors.append((found.qrs_duration - float(label["qrs_ms"]), found.qt_interval - float(label["qt_ms"] or "nan")))
    return labels, np.array(errors), np.array(times)


def against_activation():
    result = twin.run({"anatomy": {"resolution": 3}, "cases": SIMULATED})
    most = result.activation_time.quantile(0.99, "node") - result.activation_time.min("node")
    return zip(
        result.case.values, result.qrs_duration.values, result.total_activation_time.values, most.values, strict=True
    )


def main():
    labels, errors, times = against_ludb()
    tuning = np.arange(len(labels)) % 2 == 0
    groups = {
        "All": np.ones(len(labels), bool),
        "Half that set the thresholds": tuning,
        "Other half": ~tuning,
        "QRS of 120 ms or more": np.array([float(label["qrs_ms"]) >= 120 for label in labels]),
        "Paced": np.array([label["class"].startswith("paced") for label in labels]),
    }
    rows = []
    for name, chosen in groups.items():
        bias, spread = np.nanmean(errors[chosen], axis=0), np.nanstd(errors[chosen], axis=0, ddof=1)
        unmeasured = np.isnan(errors[chosen, 1]).sum()
        rows.append((name, chosen.sum(), bias[0], spread[0], bias[1], spread[1], unmeasured, times[chosen].mean()))
    print_table(
        "LUDB, ms (targets: QRS bias 12 and SD 10, QT bias 20 and SD 25, 50 a record)",
        ("Records", "Count", "QRS bias", "QRS SD", "QT bias", "QT SD", "No QT", "CPU time to read and measure"),
        rows,
    )
    print_table("Simulated beats, ms", ("Case", "QRS", "All nodes active", "99% active"), against_activation())


if __name__ == "__main__":
    main()
