"""QRS and QT against cardiologists' marks (LUDB, Kalyakulina et al. 2020), ECG machines and simulated activation.

NeuroKit2 is scored too if it is installed. It reads one lead and the labels span twelve, so its SD is the fair figure.
"""

import csv
import time
import warnings
from importlib.util import find_spec

import numpy as np

import twin
from twin.ecg.clinical import representative_beat
from twin.io.recordings import read_recording
from validation.common import THREE_CASES, data, print_table

STATED = ("heart_rate", "qrs_duration", "qt_interval", "qrs_axis")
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


def with_neurokit(labels, method):
    """The same for NeuroKit2 on lead II, where it is meant to be used; the median over beats."""
    import neurokit2 as nk

    errors, times = [], []
    for label in labels:
        start = time.process_time()
        signals = read_recording(data("ludb") / label["record"])
        rate = round(1000 / signals.step)
        with warnings.catch_warnings(action="ignore"):
            try:
                lead = nk.ecg_clean(signals.leads["II"], rate)
                waves = nk.ecg_delineate(lead, nk.ecg_peaks(lead, rate)[1], rate, method=method)[1]
                onsets, *ends = (np.array(waves[f"ECG_{key}"], float) for key in ("R_Onsets", "R_Offsets", "T_Offsets"))
                found = [signals.step * np.nanmedian(end - onsets) for end in ends]
            except (ValueError, IndexError, ZeroDivisionError):
                found = [np.nan, np.nan]
        times.append(1000 * (time.process_time() - start))
        errors.append(np.subtract(found, (float(label["qrs_ms"]), float(label["qt_ms"]))))
    return np.array(errors), np.array(times)


def against_machines():
    for path in sorted(
        path for kind in ("ge_muse", "philips_sierra") for path in data("ecg-formats").glob(f"{kind}/*")
    ):
        found = twin.measure_ecg(path).isel(file=0)
        yield path.name, *(f"{found[name].item():.0f} / {found[f'stated_{name}'].item():.0f}" for name in STATED)


def summary(name, errors, times):
    bias, spread = np.nanmean(errors, axis=0), np.nanstd(errors, axis=0, ddof=1)
    return name, len(errors), bias[0], spread[0], bias[1], spread[1], np.isnan(errors).any(axis=1).sum(), times.mean()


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
    rows = [summary(name, errors[chosen], times[chosen]) for name, chosen in groups.items()]
    for method in ("dwt", "prominence") if find_spec("neurokit2") else ():
        rows.append(summary(f"NeuroKit2, {method}", *with_neurokit(labels, method)))
    print_table(
        "LUDB, ms (targets: QRS bias 12 and SD 10, QT bias 20 and SD 25, 50 a record)",
        ("Records", "Count", "QRS bias", "QRS SD", "QT bias", "QT SD", "Unmeasured", "CPU time to read and measure"),
        rows,
    )
    print(f"\nThe slowest record took {times.max():.0f} ms.")
    print_table("Ours / the machine's", ("File", *STATED), against_machines())
    print_table("Simulated beats, ms", ("Case", "QRS", "All nodes active", "99% active"), against_activation())


if __name__ == "__main__":
    main()
