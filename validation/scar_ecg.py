"""Does a predicted scar give the true scar's ECG? On synthetic test patients: `python -m validation.scar_ecg COHORT`.

COHORT is the folder of `validation.scar_cohort`, whose training patients give the mean scar.
"""

import itertools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import stats

from twin.ecg.leads import INDEPENDENT
from twin.inputs import read_inputs
from twin.progress import silent
from twin.scar.maps import ScarMap
from twin.scenario.study import load
from twin.simulation import Simulator
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.scanning import Scanned, labelled
from validation.common import print_table, rms
from validation.paired import save_contours
from validation.scar_models import examples_in

PATIENTS, FRAMES = 32, 12
RIVALS = {"healthy": 85, "mean scar": 75, "another patient's scar": 75}  # with the target in %


def mean_scar(folder):
    """The mean burden, put where the scarred training patients have it most often, at their mean depth there."""
    depths = np.array([one.transmurality for one in examples_in(folder) if one.scarred.any()])
    shares = (depths > 0).mean(axis=0)
    return (shares > np.quantile(shares, 1 - shares.mean())) * depths.mean(axis=0) / np.maximum(shares, 1e-9)


def beats(patient, others, folder):
    """By case, the (8, time) ECG and the QRS duration on the twin of the patient's scan. `others` are scar depths."""
    truth = save_contours(patient, FRAMES, folder / "contours")
    cases = {"healthy": {}, "predicted": {"scar": {"predicted": True}}}
    cases["predicted at 50%"] = {"scar": {"predicted": True, "transmurality": 0.5}}
    study = load({"anatomy": {"contours": str(folder / "contours")}, "cases": cases})
    inputs, predicted = read_inputs(study, silent), study.cases[1]
    simulator, origin = Simulator(inputs), predicted.settings.scar.origin
    outcomes = {case.name: simulator.simulate(case, maps=False) for case in study.cases}
    true = labelled(Scanned(inputs.heart.motion.surface, truth), patient).transmurality
    for name, depth in (others | {"true": true}).items():
        scars = {origin: ScarMap(inputs.scars[origin].points, depth > 0, depth)}
        outcomes[name] = Simulator(replace(inputs, scars=scars)).simulate(predicted, maps=False)
    return {name: (one.ecg[INDEPENDENT, :600], one.measures[0].qrs_duration) for name, one in outcomes.items()}


def main(cohort):
    scarred = (patient for patient in map(draw_patient, itertools.count(FIRST_TEST_SEED)) if patient.scarred.any())
    patients, mean, errors = list(itertools.islice(scarred, PATIENTS + 1)), mean_scar(Path(cohort, "train")), []
    for patient, following in itertools.pairwise(patients):
        with tempfile.TemporaryDirectory() as folder:
            found = beats(patient, {"mean scar": mean, "another patient's scar": following.transmurality}, Path(folder))
        true, width = found.pop("true")
        errors.append({name: (1000 * rms(ecg - true), abs(qrs - width)) for name, (ecg, qrs) in found.items()})
        print(patient.seed, {name: round(error) for name, (error, _) in errors[-1].items()}, flush=True)
    voltage, duration = ({name: np.array([row[name][i] for row in errors]) for name in errors[0]} for i in (0, 1))
    rows = [(name, np.median(voltage[name]), duration[name].mean()) for name in voltage]
    title = f"Difference from the true scar's ECG in {PATIENTS} synthetic patients"
    print_table(title, ("Case", "Median RMS (µV)", "Mean QRS duration error (ms)"), rows)
    rows = []
    for ours, (rival, target) in itertools.product(("predicted", "predicted at 50%"), RIVALS.items()):
        wins = int((voltage[ours] < voltage[rival]).sum())  # a tie is a loss
        low, high = stats.binomtest(wins, PATIENTS).proportion_ci()
        rows.append((ours, rival, wins, f"{wins / PATIENTS:.0%} ({low:.0%}-{high:.0%})", f"{target}%"))
    print_table("Which ECG is closer (synthetic)", ("Case", "Against", "Closer in", "Share", "Target"), rows)


if __name__ == "__main__":
    main(sys.argv[1])
