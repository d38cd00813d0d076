"""GeoMo-Net beside its baselines and ablations, on the synthetic cohort that `validation.scar_cohort` writes.

    python -m validation.scar_models weights COHORT WORK   trains the shipped ensemble, into WORK
    python -m validation.scar_models tables COHORT WORK    trains the other models, into WORK, and scores them all
    python -m validation.scar_models shipped COHORT        scores the shipped ensemble alone, with its calibration

Training can be stopped and run again. Every figure is of synthetic patients.
"""

import itertools
import sys
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import torch

from twin.anatomy.motion.atlas import atlas
from twin.scar import metrics
from twin.scar.endocardium import endocardium
from twin.scar.prediction import SHIPPED_WEIGHTS
from twin.training.scar import labelled_wall, train_scar
from twin.training.scar_examples import Example
from twin_models.geomo import baselines
from twin_models.geomo.batches import stacked
from twin_models.geomo.calibration import best_threshold, merit
from twin_models.geomo.ensemble import Ensemble
from twin_models.geomo.features import nodal_strain
from twin_models.geomo.graph import Mesh
from twin_models.geomo.network import GeoMoNet
from twin_models.geomo.training import Recipe, fold_numbers, train
from twin_models.weights import load_weights, save_weights
from validation.common import print_table

EPOCHS, FOLDS = 7, 8  # each model of the tables learns from all but the first fold
BASELINES = {
    "GAT": baselines.GAT,
    "PointNet++": baselines.PointNet2,
    "ST-GCN": baselines.STGCN,
    "C2I-Net": baselines.C2INet,
}
ABLATIONS = {
    "w/o Geo": partial(GeoMoNet, geometry=False),
    "w/o Mo": partial(GeoMoNet, motion=False),
    "w/o AHA 17": partial(GeoMoNet, aha=False),
    "w/o thickness": partial(GeoMoNet, thickness=False),
}
NETWORKS = {"GeoMo-Net": GeoMoNet} | BASELINES | ABLATIONS
TEST_SETS = {"test": "whole cycles", "test-two-frames": "ED and ES alone", "test-further": "further ED and ES"}


@cache
def mesh():
    return Mesh(endocardium(), torch.device("cpu"))


def examples_in(folder):
    return [Example.load(file) for file in sorted(Path(folder).glob("*.npz"), key=lambda file: int(file.stem))]


def training_examples(cohort):
    return examples_in(Path(cohort, "train"))


def held_out(cohort):
    """The words for each test set, and its examples."""
    return ((words, examples_in(Path(cohort, folder))) for folder, words in TEST_SETS.items())


def trained(name, scans, work):
    ensemble = Ensemble([seeded(NETWORKS[name])])
    file = Path(work, "".join(filter(str.isalnum, name)) + ".safetensors")
    if not file.exists():
        start, checkpoint = time.process_time(), file.with_suffix(".checkpoint")
        train(ensemble, scans, fold_numbers(scans, FOLDS), mesh(), Recipe(EPOCHS), [checkpoint])
        save_weights(ensemble, file, {"seconds": f"{time.process_time() - start:.0f}"})
        checkpoint.unlink()
    return ensemble.eval(), load_weights(ensemble, file)["seconds"]


def seeded(build):
    torch.manual_seed(0)
    return build()


def scar_by(ensemble):
    return lambda wall: ensemble.predict(wall, mesh())[0] >= float(ensemble.threshold)


def mean_scar(scans):
    """The same scar for everyone: where the scarred training patients have it most often."""
    scars = torch.tensor(np.array([scan.scarred for scan in scans if scan.scarred.any()]))
    shares = scars.float().mean(dim=0)
    scar = (shares >= best_threshold(shares.expand(scars.shape), scars)).numpy()
    return lambda wall: scar


def signs(wall):
    """(sign, node) at end systole, each low in scar: three kinds of strain, and then two of thickness."""
    points, thickness = stacked([wall.extremes], mesh())
    shortening, rest, systolic = -nodal_strain(points, mesh())[1, 0], thickness[0, 0], thickness[1, 0]
    thickening = systolic / rest - 1
    ratios = [values / values.median().clamp(min=0.02) for values in (thickening, systolic)]
    values = torch.stack([shortening, thickening, ratios[0], systolic, ratios[1]])[..., None]
    for _ in range(4):
        values = mesh().neighbours.mix(values.contiguous()) / mesh().neighbours.mix(torch.ones_like(values))
    return values[..., 0]


def strain_and_thickness(scans):
    """Scar where a strain and a thickness are both below a limit. Kinds and limits are the best on these patients."""
    values = torch.stack([signs(scan.wall) for scan in scans], dim=1)
    scars = torch.tensor(np.array([scan.scarred for scan in scans]))
    limits = np.quantile(values.flatten(1), [0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.7, 1], axis=1).T
    strains, thicknesses = (
        [(sign, limit) for sign in kinds for limit in limits[sign]] for kinds in ((0, 1, 2), (3, 4))
    )

    def below(values, rule):
        return (values[rule[0][0]] <= rule[0][1]) & (values[rule[1][0]] <= rule[1][1])

    rule = max(itertools.product(strains, thicknesses), key=lambda rule: merit(below(values, rule), scars))
    return lambda wall: below(signs(wall), rule).numpy()


def scores(found, examples):
    """Each measure, by patient."""
    surface = endocardium()
    uvc = np.column_stack([surface.circumferential, surface.longitudinal])
    return metrics.columns(
        [
            metrics.compare(scar, example.scarred, example.points[0, atlas().lv], surface.faces, uvc)
            for scar, example in zip(found, examples, strict=True)
        ]
    )


def spread(values, digits=3):
    return "{:.{digits}f} ± {:.{digits}f}".format(*metrics.mean_and_sd(values), digits=digits)


def node_table(title, results, reference=None):
    """Measures are over scarred patients. ASSD leaves out the missed ones, in whom no scar was found.

    The last column is a bootstrap 95% interval: of the Dice, or of its difference from the reference's.
    """
    rows = []
    for name, result in results.items():
        ill = result["true_burden"] > 0
        gains = (result["dice"] - (results[reference]["dice"] if reference else 0))[ill]
        means = np.random.default_rng(0).choice(gains, (2000, len(gains))).mean(axis=1)
        measures = [spread(result[key][ill], 1 if key == "assd" else 3) for key in metrics.NODE_MEASURES]
        interval = "{:.3f} to {:.3f}".format(*np.percentile(means, [2.5, 97.5]))
        missed, false_burden = (result["burden"][ill] == 0).sum(), f"{result['burden'][~ill].mean():.2f}"
        rows.append([name, *measures, missed, false_burden, "" if name == reference else interval])
    last = f"Dice less {reference}'s" if reference else "Mean Dice"
    header = ["Method", *metrics.NODE_MEASURES.values(), "Missed", "Burden if no scar (%)", last]
    print_table(f"{title}: {ill.sum()} scarred and {(~ill).sum()} scar-free synthetic patients", header, rows)


def tables(cohort, work):
    Path(work).mkdir(parents=True, exist_ok=True)
    scans = [labelled_wall(example) for example in training_examples(cohort)]
    networks = {name: trained(name, scans, work) for name in NETWORKS}
    costs = [[name, sum(map(torch.numel, one.parameters())), seconds] for name, (one, seconds) in networks.items()]
    print_table(f"{EPOCHS} epochs of the same batches", ["Method", "Weights", "CPU-seconds"], costs)
    methods = {"Mean scar": mean_scar(scans), "Strain and thickness": strain_and_thickness(scans[::3])}
    methods |= {name: scar_by(ensemble) for name, (ensemble, _) in networks.items()}
    methods["Shipped ensemble"] = scar_by(Ensemble.load()[0])
    for words, examples in held_out(cohort):
        walls = [labelled_wall(example).wall for example in examples]
        results = {name: scores(map(method, walls), examples) for name, method in methods.items()}
        first = ["Mean scar", "Strain and thickness", *BASELINES, "GeoMo-Net", "Shipped ensemble"]
        for title, names in ((f"Table 1, {words}", first), (f"Table 2, {words}", [*ABLATIONS, "GeoMo-Net"])):
            node_table(title, {name: results[name] for name in names}, "GeoMo-Net")


def reliability(probabilities, scars, bins=10):
    """For each bin: its nodes, their mean probability and their scarred share. Then the expected calibration error."""
    index = np.minimum(probabilities.ravel() * bins, bins - 1).astype(int)
    counts, said, seen = (np.bincount(index, values, bins) for values in (None, probabilities.ravel(), scars.ravel()))
    rows = list(zip(counts, said / np.maximum(counts, 1), seen / np.maximum(counts, 1), strict=True))
    return rows, np.abs(said - seen).sum() / counts.sum()


def shipped(cohort, weights=SHIPPED_WEIGHTS):
    ensemble = Ensemble.load(Path(weights))[0]
    for words, examples in held_out(cohort):
        answers = [ensemble.predict(labelled_wall(one, int(ensemble.frames)).wall, mesh()) for one in examples]
        probabilities, depths = np.swapaxes(answers, 0, 1)
        found, scars = probabilities >= float(ensemble.threshold), np.array([one.scarred for one in examples])
        result = scores(found, examples)
        node_table(f"Shipped ensemble, {words}", {"GeoMo-Net": result})
        print_cohort_measures(result, found, scars)
        print_burdens(result["burden"], np.array([one.group for one in examples]))
        print_depths(depths, np.array([one.transmurality for one in examples]), found, result["dice"])
        rows, error = reliability(probabilities, scars)
        title = f"Reliability: ECE {error:.4f}, Brier score {np.square(probabilities - scars).mean():.4f}"
        print_table(title, ["Nodes", "Mean probability", "Scarred share"], rows)


def print_cohort_measures(result, found, scars):
    ill = scars.any(axis=1)
    segments = (metrics.segment_burdens(scar[ill], endocardium().segments) for scar in (found, scars))
    groups = {
        "Segments": metrics.regional_agreement(*segments),
        "Burden (%)": metrics.burden_agreement(result["burden"][ill], result["true_burden"][ill]),
        "Centroid (%)": metrics.localisation_errors(result["circumferential_shift"], result["longitudinal_shift"]),
    }
    rows = [[name, ", ".join(f"{key} {value:.3g}" for key, value in group.items())] for name, group in groups.items()]
    print_table("Over the scarred patients", ["Of", "Measures"], rows)


def print_burdens(burdens, groups):
    rows = []
    for group in np.unique(groups):
        own, infarcts = burdens[groups == group], burdens[groups == "infarct"]
        rows.append([group, len(own), np.median(own), own.mean(), own.max(), metrics.auc(infarcts, own)])
    print_table("Predicted burden (%)", ["Group", "Patients", "Median", "Mean", "Most", "AUC of infarcts"], rows)


def print_depths(predicted, true, found, dice):
    hits, scars = found & (true > 0), true > 0
    error, constant = (np.abs(guess - true[hits]).mean() for guess in (predicted[hits], 0.5))
    r = metrics.trend(true[hits], predicted[hits])["r"]
    means, rows = true.sum(axis=1) / np.maximum(scars.sum(axis=1), 1), []
    for low, high in itertools.pairwise((0, 0.35, 0.5, 0.75, 1)):
        chosen, nodes = (low < means) & (means <= high), (low < true) & (true <= high)
        rows.append([f"{low}-{high}", found[nodes].mean(), chosen.sum(), metrics.mean_and_sd(dice[chosen])[0]])
    title = f"Transmurality of the scar found: mean error {error:.3f} (a constant 0.5 gives {constant:.3f}), r {r:.2f}"
    print_table(title, ["True transmurality", "Nodes found", "Patients with that mean", "Their Dice"], rows)


def weights(cohort, work):
    print(train_scar(training_examples(cohort), Path(work, SHIPPED_WEIGHTS.name), data_name="synthetic hearts"))


if __name__ == "__main__":
    {"weights": weights, "tables": tables, "shipped": shipped}[sys.argv[1]](*sys.argv[2:])
