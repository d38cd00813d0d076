"""The ECG readers and recording checks on public files. Run: python -m validation.formats"""

import time
from collections import Counter
from itertools import combinations

import numpy as np

from twin.ecg.einthoven import limb_misfit
from twin.ecg.leads import INDEPENDENT, LEADS, complete
from twin.ecg.quality import trusted_leads
from twin.ecg.reversal import arms_swapped
from twin.errors import TwinError
from twin.io.recordings import read_recording
from validation.common import data, print_table

COPIES = ("hl7_aecg/Example.xml", "scp_ecg/Example.scp", "dicom/Example.dcm")
FILES = {
    **{name: {} for name in COPIES},
    "ge_muse/example1.xml": {},
    "ge_muse/example2.xml": {},
    "philips_sierra/129DYPRG.XML": {},
    "philips_sierra/3191723_ZZDEMOPTONLY_1-04_orig.xml": {},
    "edf/0000050.ECG.edf": {},
    "wfdb_mat/E07506.hea": {},
    "wfdb_ptbdb/s0010_re.hea": {},
    "csv/MUSE_20180111_155115_19000.csv": {"rate": 500, "unit": "uV", "leads": LEADS},
}


def read(name):
    return read_recording(data("ecg-formats") / name, **FILES[name])


def largest_difference():
    """mV, over all samples of the twelve leads of the one ECG that is stored in three formats."""
    copies = [np.array([read(name).leads[lead] for lead in LEADS]) for name in COPIES]
    return max(np.abs(first - second).max() for first, second in combinations(copies, 2))


def reading(name):
    read(name)  # so that imports are not timed
    start = time.process_time()
    signals = read(name)
    spent, ecg = time.process_time() - start, complete(signals.leads)
    misfit = limb_misfit(ecg[:6] - ecg[:6].mean(axis=1, keepdims=True))
    return name, signals.format, len(signals.leads), ecg.shape[1] * signals.step / 1000, misfit, round(1000 * spent)


def faults(leads, random):
    """The recording with each fault, in leads picked at random."""
    limb, other = random.choice(LEADS[:6], 2, replace=False)
    chest, next_chest = random.choice(LEADS[6:], 2, replace=False)
    one, two, rest = leads["I"], leads["II"], {name: leads[name] for name in LEADS[6:]}
    limbs = [leads[name] for name in LEADS[:6]]

    def clipped(values):
        middle = np.median(values)
        return middle + np.clip(values - middle, *np.array([-0.6, 0.6]) * np.quantile(np.abs(values - middle), 0.998))

    def wired(first, second):
        return dict(zip(LEADS, complete(rest | {"I": first, "II": second}), strict=True))

    return {
        "none": leads,
        "none, 50 µV of noise in each lead": {name: x + random.normal(0, 0.05, len(x)) for name, x in leads.items()},
        "flat limb lead": leads | {limb: 0 * one},
        "flat chest lead": leads | {chest: 0 * one},
        "clipped limb lead": leads | {limb: clipped(leads[limb])},
        "clipped chest lead": leads | {chest: clipped(leads[chest])},
        "chest lead saved twice": leads | {chest: leads[next_chest]},
        "inverted limb lead": leads | {limb: -leads[limb]},
        "limb lead at half gain": leads | {limb: leads[limb] / 2},
        "two limb labels swapped": leads | {limb: leads[other], other: leads[limb]},
        "Cabrera order": leads | dict(zip(LEADS[:6], [limbs[4], one, -limbs[3], two, limbs[5], limbs[2]], strict=True)),
        "eight independent leads first": dict(zip(LEADS, [one, two, *rest.values(), *limbs[2:]], strict=True)),
        "each lead scaled to 1 mV": {name: values / np.ptp(values) for name, values in leads.items()},
        "arms reversed": leads | arms_swapped(leads),
        "right arm and left leg reversed": wired(one - two, -two),
        "right arm and right leg reversed": wired(one - two, random.normal(0, 0.005, len(one))),
    }


def outcome(clean, faulty, step):
    try:
        found = trusted_leads(faulty, step)
    except TwinError:
        return "refused"
    truth, ecg = complete(clean)[INDEPENDENT], complete(found.leads)[INDEPENDENT]
    kept = np.isfinite(ecg).any(axis=1)
    truth, ecg = (x[kept] - np.nanmean(x[kept], axis=1, keepdims=True) for x in (truth + 0 * ecg, ecg))
    if not found.notes:
        return "passed"
    gain = 1 if found.calibrated else np.nansum(truth * ecg) / np.nansum(ecg * ecg)
    if np.max(np.nanstd(gain * ecg - truth, axis=1) / np.nanstd(truth, axis=1)) > 0.1:
        return "wrong"
    return "repaired" if kept.all() else "left out"


def against_faults(headers):
    counts, random = {}, np.random.default_rng(0)
    for header in headers:
        signals = read_recording(header)
        for fault, leads in faults(signals.leads, random).items():
            counts.setdefault(fault, Counter())[outcome(signals.leads, leads, signals.step)] += 1
    return counts


if __name__ == "__main__":
    print_table("Reading", ["File", "Format", "Leads", "s", "Einthoven misfit", "CPU ms"], map(reading, FILES))
    print(f"\nLargest difference between the aECG, SCP-ECG and DICOM copies: {1000 * largest_difference():.3g} µV")
    outcomes = ("passed", "repaired", "left out", "refused", "wrong")
    for source in ("ludb", "ptbxl"):
        found = against_faults(sorted(data(source).glob("*.hea")))
        rows = [(fault, *(count[key] for key in outcomes)) for fault, count in found.items()]
        print_table(f"Faults made in the records of {source}", ["Fault", *outcomes], rows)
