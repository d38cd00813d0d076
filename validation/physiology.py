"""The default settings against clinical criteria and real ECGs. With a folder as argument, it also draws figures."""

import sys
from pathlib import Path

import numpy as np

import twin
from twin.ecg.leads import LEADS
from twin.ecg.measures import measure
from validation import criteria, ptbxl
from validation.common import data, oxford, print_table

_REAL_CLASSES = {
    "healthy": "healthy",
    "lbbb": "lbbb",
    "rbbb": "rbbb",
    "rv_apex": "paced",
    "anterior": "mi_anterior",
    "inferior": "mi_inferior",
}


def hearts():
    """The hearts on which the defaults were chosen."""
    cobiveco = data("mesh-formats/cobiveco")
    return {
        "Reference": {},
        "Oxford": oxford(),
        "geo1": {"anatomy": {"surface": cobiveco / "geo1_heart.vtp"}},
        "geo2": {"anatomy": {"surface": cobiveco / "geo2_*.ply"}},
    }


def unseen_hearts():
    """Hearts that played no part in choosing the defaults."""
    return {
        "Four-chamber": {"anatomy": {"mesh": data("mesh-formats/four-chamber/heartT4.node")}},
        "Small": {
            "anatomy": {"shape": {"lv_volume": 105, "rv_volume": 105, "lv_wall": 7, "septum": 7.5}},
            "torso": {"sex": "female", "height": 162, "weight": 58},
        },
        "Large": {
            "anatomy": {"shape": {"lv_volume": 180, "rv_volume": 185, "lv_wall": 9, "septum": 10}},
            "torso": {"sex": "male", "height": 186, "weight": 88},
        },
    }


def simulate(scenario):
    result = twin.run(scenario | {"cases": criteria.CASES})
    inside = result.transmural.notnull().values
    beats = {}
    for name in criteria.CASES:
        ecg, times = (result[variable].sel(case=name).values for variable in ("ecg", "activation_time"))
        beats[name] = criteria.Beat(
            np.nan_to_num(ecg), measure(np.nan_to_num(ecg)), np.nan_to_num(times[inside], nan=np.inf)
        )
    fields = (
        result.surface.values[inside],
        result.transventricular.values[inside] == 1,
        result.apicobasal.values[inside],
    )
    return beats, criteria.evaluate(beats, *fields)


def search(scenario):
    """The best site's segment in LBBB; and with a scar centred on that site, the new best and how far away it is."""
    keys = (
        scenario | criteria.CASES["lbbb"] | {"rhythm": criteria.EARLY, "search": {"sites": 100, "vv_delays": [0, 20]}}
    )

    def best(result):
        return result.isel(node=int(result.site_node[result.search_rank[0].argmin("site")]))

    plain = best(twin.run(keys))
    scarred = best(twin.run(keys | {"scar": {"territory": "lateral"}}))
    return int(plain.aha_segment), int(scarred.aha_segment), float(np.linalg.norm(plain.points - scarred.points))


def resolution_change(anatomy, coarse=2, fine=1):
    """For three beats, the change in QRS duration and the mean and lowest r of the 12 leads."""
    cases = {name: criteria.CASES[name] for name in ("healthy", "lbbb", "rv_apex")}
    first, second = (twin.run({"anatomy": anatomy | {"resolution": size}, "cases": cases}) for size in (coarse, fine))
    changes = twin.compare(first, second)
    return [
        (name, case.qrs_duration_change.item(), case.ecg_correlation.mean().item(), case.ecg_correlation.min().item())
        for name, case in changes.groupby("case")
    ]


def draw(beats, folder):
    """Our beats over the real records of each class."""
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(
        len(_REAL_CLASSES), 12, figsize=(24, 13), sharex=True, sharey=True, layout="constrained"
    )
    for row, (case, kind) in zip(axes, _REAL_CLASSES.items(), strict=True):
        row[0].set_ylabel(f"{case} (mV)")
        for lead, plot in enumerate(row):
            plot.plot(ptbxl.TIMES, ptbxl.beats(kind)[:, lead].T, color="0.7", linewidth=0.6)
            plot.plot(ptbxl.TIMES, ptbxl.centred(beats[case].ecg)[lead], color="crimson")
            plot.set(title=LEADS[lead], ylim=(-3.5, 3))
    figure.suptitle("Simulated on the synthetic reference heart (red), over PTB-XL records (grey); ms")
    figure.savefig(Path(folder) / "ptbxl.png", dpi=80)


def main(folder=None):
    found = {name: simulate(scenario) for name, scenario in (hearts() | unseen_hearts()).items()}
    rows = []
    for name, first in found["Reference"][1].items():
        wanted = " and ".join(
            f"{sign} {bound:g}" for sign, bound in (("≥", first.low), ("≤", first.high)) if np.isfinite(bound)
        )
        cells = (checks[name] for _, checks in found.values())
        rows.append((name, wanted, *(f"{cell.value:.3g}" if cell.met else f"**{cell.value:.3g}**" for cell in cells)))
    rows.append(("Met", len(rows), *(sum(check.met for check in checks.values()) for _, checks in found.values())))
    print_table("Criteria; misses are bold", ("Criterion", "Wanted", *found), rows)

    beat, people = ptbxl.centred(found["Reference"][0]["healthy"].ecg), ptbxl.beats("healthy")
    groups = {"All 30": people, "The 15 not used to choose the defaults": people[1::2]}
    rows = [
        (name, r, *amplitudes.round(2))
        for name, group in groups.items()
        for r, amplitudes in [ptbxl.likeness(beat, group)]
    ]
    print_table(
        "Reference heart against healthy PTB-XL: r (target 0.90), amplitudes (0.65-1.35)",
        ("Records", "r", *LEADS),
        rows,
    )
    own = twin.run(oxford(clinical_ecg=data("oxford-dti004/ecg.csv")))
    r = ptbxl.likeness(ptbxl.centred(own.ecg.values[0]), ptbxl.centred(own.clinical_ecg.values[0])[None])[0]
    print(f"\nOxford heart against the subject's own QRS, unfitted: r = {r:.3f}")

    rows = [(name, *search(scenario)) for name, scenario in hearts().items()]
    print_table("Search in LBBB", ("Heart", "Best segment", "With a lateral scar", "Moved by (mm)"), rows)
    sources = {
        name: {"surface": oxford()["anatomy"]["mesh"]} if name == "Oxford" else scenario.get("anatomy", {})
        for name, scenario in hearts().items()
    }
    rows = [(name, *row) for name, anatomy in sources.items() for row in resolution_change(anatomy)]
    print_table(
        "From 2 mm to 1 mm (targets: 3 ms, 0.99)", ("Heart", "Case", "QRS change (ms)", "Mean r", "Lowest r"), rows
    )
    if folder:
        draw(found["Reference"][0], folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
