"""Calibration against synthetic patients whose activation is known.

Each has a tree with other fascicles and junctions than the twin's, a finer mesh, its own speeds, electrodes 10 mm from
where the twin believes them to be, and a noisy strip. Run with a count and a first seed, such as `12 100`.
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.spatial import KDTree

import twin
from twin.ecg.leads import ELECTRODES, INDEPENDENT, LEADS
from twin.physiology import purkinje
from twin.scenario.schema import Fascicles
from twin_solvers.arrays import unit
from validation.common import print_table, save_electrodes

TRUE_RESOLUTION, TWIN_RESOLUTION = 1.5, 2.0
ELECTRODE_ERROR, NOISE = 10.0, 0.03  # mm, mV
BLOCKS = ([], ["left_bundle"], [], ["right_bundle"])
SITES = ("rv_apex", "lv_lateral", "rv_septum")


def paced_at(site):
    return {"conduction": {"block": ["av_node"]}, "pacing": [{"site": site}]}


def random_patient(random, block):
    def near(value, reach):
        return float(value + random.uniform(-reach, reach))

    fascicles = {
        name: {
            "apicobasal": near(end.apicobasal, 0.15),
            "rotational": near(end.rotational, 0.06) % 1,
            "delay": max(near(end.delay, 6), 0),
        }
        for name, end in Fascicles()
    }
    conduction = {
        "block": block,
        "speed": {"fibre": near(0.65, 0.05), "sheet": near(0.38, 0.12), "normal": near(0.3, 0.1)},
        "endocardium": {"speed": near(1.1, 0.4), "extent": near(0.55, 0.2)},
        "purkinje": {"junction_delay": near(9, 5), "network_speed": near(2, 0.5)},
        "fascicles": fascicles,
    }
    conduction["speed"]["mid_septum"] = near(0.6, 0.25)
    conduction["purkinje"] |= {"lv_extent": near(0.8, 0.15), "rv_extent": near(0.8, 0.15)}
    recovery = {"apd": near(280, 30), "apicobasal": near(30, 25), "transmural": near(18, 15)}
    return {"conduction": conduction, "repolarization": recovery}


def simulate_patient(random, scenario):
    """With junctions scattered at random, in place of the even spiral that every twin has."""
    seed = random.integers(2**32)

    def scattered(extent, septal_extent):
        own = np.random.default_rng([seed, round(1e6 * extent)])  # the same for every case, on whichever thread
        places = own.uniform(size=(own.integers(50, 160), 2)) ** (0.65, 1)
        return places[places[:, 0] <= np.where(places[:, 1] > 2 / 3, min(extent, septal_extent), extent)]

    with mock.patch.multiple(purkinje, _junction_sites=scattered, _layout=purkinje._layout.__wrapped__):
        return twin.run(scenario)


def save_strip(path, ecg, random, beats=8):
    """At 500 Hz and 60 beats a minute, with white noise and baseline wander."""
    beat = np.nan_to_num(ecg.values[INDEPENDENT, :700])
    strip = np.tile(np.pad(beat, ((0, 0), (300, 700 - beat.shape[1]))), beats)[:, ::2]
    seconds = np.arange(strip.shape[1]) / 500
    strip = strip + NOISE * random.standard_normal(strip.shape)
    strip += 0.1 * np.sin(2 * np.pi * 0.25 * seconds + random.uniform(0, 6, (8, 1)))
    header = ",".join(LEADS[lead] for lead in INDEPENDENT)
    np.savetxt(path, strip.T, "%.4f", ",", header=header, comments="")
    return {"file": str(path), "rate": 500, "unit": "mV"}


def trial(seed, folder, standard):
    random, block, site = np.random.default_rng(seed), BLOCKS[seed % len(BLOCKS)], SITES[seed % len(SITES)]
    believed = standard.electrode_position.values[0]
    true = believed + ELECTRODE_ERROR * unit(random.standard_normal(believed.shape))
    origin = standard.points.values[random.choice(np.flatnonzero(standard.surface > 0))]
    cases = {"own": {}, "paced": paced_at(site)}
    patient = random_patient(random, block) | {
        "anatomy": {"resolution": TRUE_RESOLUTION},
        "electrodes": save_electrodes(folder / "true.csv", ELECTRODES, true),
        "cases": cases | {"ectopic": paced_at({"xyz": origin.tolist()})},
    }
    truth = simulate_patient(random, patient)
    own, paced, ectopic = (save_strip(folder / f"{n}.csv", truth.ecg.sel(case=n), random) for n in patient["cases"])
    base = {
        "anatomy": {"resolution": TWIN_RESOLUTION},
        "electrodes": save_electrodes(folder / "believed.csv", ELECTRODES, believed),
    }
    recordings = [own | {"case": "own", "calibrate": True}, paced | {"case": "paced"}]
    fit = twin.run(base | {"cases": cases, "clinical_ecg": recordings})
    focal = ectopic | {"calibrate": True, "locate": True}
    located = twin.run(base | {"clinical_ecg": focal, "calibration": {"members": 1}})

    times = truth.activation_time.values[:2, KDTree(truth.points.values).query(fit.points.values)[1]]
    inside = (fit.activation_time_low.values <= times) & (times <= fit.activation_time_high.values)
    found = [str(name)[6:] for name in fit.fitted_value[0].dropna("parameter").parameter.values if name[:6] == "block."]
    r = fit.clinical_qrs_correlation.isel(lead=INDEPENDENT).mean("lead").values
    return {
        "Seed": seed,
        "Block": "".join(block) or "none",
        "Found": ", ".join(found) or "none",
        "QRS r": r[0, 0],
        "Error (ms)": np.abs(fit.activation_time.values[0] - times[0]).mean(),
        "Unfitted (ms)": np.abs(standard.activation_time.values[0] - times[0]).mean(),
        "Covered (%)": 100 * inside[0].mean(),
        "Paced QRS r": r[1, 1],
        "Paced beat r": float(fit.clinical_beat_correlation[1, 1, INDEPENDENT].mean()),
        "Paced covered (%)": 100 * inside[1].mean(),
        "Origin (mm)": np.linalg.norm(located.pacing_position.values[0, 0] - truth.pacing_position.values[2, 0]),
    }


if __name__ == "__main__":
    count, first = map(int, sys.argv[1:] or (12, 100))
    reference, rows = twin.run({"anatomy": {"resolution": TWIN_RESOLUTION}}), []
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(first, first + count):
            rows.append(trial(number, Path(scratch), reference))
            print(
                *(f"{v:.3g}" if isinstance(v, np.floating | float) else v for v in rows[-1].values()), file=sys.stderr
            )
    numbers = np.array([list(row.values())[3:] for row in rows])
    summary = [[name, "", "", *reduce(numbers, axis=0)] for name, reduce in (("Mean", np.mean), ("Median", np.median))]
    print_table("Known truth (synthetic patients)", rows[0], [*(row.values() for row in rows), *summary])
