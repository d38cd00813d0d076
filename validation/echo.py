"""GHOST-CAT on simulated echo: `python -m validation.echo FOLDER [PART...] [--weights FILE] [--figure FILE]`.

FOLDER is from `python -m validation.echo_cohort`. The parts are accuracy, pseudo, rotation, acdc, refusals, baselines
and speed. No real scan is scored here.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

from twin.training.echo import RATE, STEPS, Run, overfitted, pseudo_meshes, read_scan
from twin.training.synthetic import FIRST_TEST_SEED
from twin.training.synthetic.echo import scan_patient
from twin_models.ghostcat import measures
from twin_models.ghostcat.inference import Reconstructor, check, estimate
from twin_models.ghostcat.scans import affine_of
from validation import echo_baselines, echo_refusals
from validation.common import print_table
from validation.echo_cohort import patient
from validation.echo_scores import dice_of, examples, mean_and_spread, paths, segmentation_on

STAGES = {"Stage I": "stage_one", "Stage II": "meshes"}
INDICES = ("EDV, ml", "ESV, ml", "EF, %", "Mass, g", "GLS, %")
RESCANNED = 12


class Case:
    """One clip's answer and truth, without the images."""

    def __init__(self, network, example):
        self.found = estimate(network, example.images, example.affine)
        self.true, self.unusual = example.meshes.astype(float), example.unusual
        self.phases = [example.end_diastole, example.end_systole]
        self.meshes = {stage: getattr(self.found, field) for stage, field in STAGES.items()}
        self.dice = {stage: dice_of(meshes, example) for stage, meshes in self.meshes.items()}
        self.dice["Segmentation"] = segmentation_on(self.found.labels, self.found.label_affine, example)
        self.refused = echo_refusals.refusal(check, self.found)

    def distances(self, stage, aligned=False, frames=None):
        """(surface, measure), the mean over end diastole and end systole or other frames."""
        pairs = [(self.meshes[stage][frame], self.true[frame]) for frame in frames or self.phases]
        pairs = [(measures.procrustes(found, true) if aligned else found, true) for found, true in pairs]
        return np.mean([list(map(measures.distances, found, true)) for found, true in pairs], axis=0)


def by_setting(cases):
    unusual = np.array([case.unusual for case in cases])
    groups = {"all": np.ones_like(unusual), "usual": ~unusual, "unusual": unusual}
    return groups if unusual.any() else {"all": groups["all"]}


def dice_table(title, cases, sources):
    rows = []
    for source in sources:
        scores = np.array([case.dice[source] for case in cases])
        for name, chosen in by_setting(cases).items():
            some = scores[chosen].reshape(-1, 2)
            rows.append((source, name, len(some), *map(mean_and_spread, some.T), *some.min(axis=0)))
    refused = sum(bool(case.refused) for case in cases)
    header = ["", "Settings", "Volumes", "Cavity", "Myocardium", "Worst cavity", "Worst myocardium"]
    print_table(f"{title}: Dice at ED and ES. {refused} of {len(cases)} would be refused, and all count", header, rows)


def distance_table(title, cases, stages):
    rows = []
    for stage in stages:
        plain, aligned = (np.array([case.distances(stage, aligned) for case in cases]) for aligned in (False, True))
        for surface, name in enumerate(("endocardium", "epicardium")):
            for setting, chosen in by_setting(cases).items():
                before, after = plain[chosen, surface], aligned[chosen, surface]
                p = stats.ttest_rel(before[:, 1], after[:, 1]).pvalue
                rows.append((stage, name, setting, *(mean_and_spread(one, 2) for one in (*before.T, *after.T)), p))
    header = ["", "Surface", "Settings", "P2P", "ASD", "HD", "P2P aligned", "ASD aligned", "HD aligned", "p, ASD"]
    print_table(f"{title}: distances in mm at ED and ES, without and with Procrustes alignment", header, rows)


def index_table(title, cases, stages):
    rows, true = [], np.array([measures.indices(case.true) for case in cases])
    for stage in stages:
        found = np.array([measures.indices(case.meshes[stage]) for case in cases])
        for setting, chosen in by_setting(cases).items():
            for name, ours, theirs in zip(INDICES, found[chosen].T, true[chosen].T, strict=True):
                errors, p = ours - theirs, stats.ttest_rel(ours, theirs).pvalue
                share = f"{100 * errors.mean() / theirs.mean():+.1f}"
                rows.append(
                    (stage, setting, name, theirs.mean(), mean_and_spread(errors, 1), share, abs(errors).mean(), p)
                )
    header = ["", "Settings", "Index", "True mean", "Bias", "Bias, % of the mean", "Mean absolute error", "p"]
    print_table(f"{title}: clinical indices, with paired t-tests", header, rows)


def curves(meshes):
    return np.array([measures.cavity_volume(meshes), measures.longitudinal_strain(meshes)])


def cycle_table(cases):
    """Over every frame. The jitter of the error leaves out the heart's own acceleration."""
    names = ("Jitter", "Jitter of the error", "ASD, mm", "Volume curve's error, ml", "GLS curve's error, %")

    def scores(case, stage):
        meshes, average = case.meshes[stage], case.distances(stage, frames=range(len(case.true)))[:, 1].mean()
        errors = np.abs(curves(meshes) - curves(case.true)).mean(axis=1)
        return measures.jitter(meshes), measures.jitter(meshes - case.true), average, *errors

    first, second = (np.array([scores(case, stage) for case in cases]) for stage in STAGES)
    own, rows = np.array([measures.jitter(case.true) for case in cases]), []
    for setting, chosen in by_setting(cases).items():
        for name, before, after in zip(names, first[chosen].T, second[chosen].T, strict=True):
            change = f"{100 * (after.mean() / before.mean() - 1):+.1f}"
            truth = mean_and_spread(own[chosen]) if name == "Jitter" else ""
            p = stats.ttest_rel(before, after).pvalue
            rows.append((setting, name, mean_and_spread(before), mean_and_spread(after), change, p, truth))
    header = ["Settings", "Measure", *STAGES, "Change, %", "p", "True meshes"]
    print_table("Simulated test subjects: whole cycles. Jitter is in mm per frame squared", header, rows)


def draw_curves(cases, file):
    """The paper's figure 5: the best, median and worst cycle by the error of its volume curve."""
    from matplotlib.figure import Figure

    ranked = sorted(cases, key=lambda case: np.abs(curves(case.found.meshes) - curves(case.true))[0].mean())
    figure = Figure((11, 6), layout="constrained")
    chosen = {"Best": ranked[0], "Median": ranked[len(ranked) // 2], "Worst": ranked[-1]}
    for column, (title, case) in zip(figure.subplots(2, 3).T, chosen.items(), strict=True):
        for name, meshes in (case.meshes | {"True (simulated)": case.true}).items():
            for axes, curve, label in zip(column, curves(meshes), ("LV volume, ml", "GLS, %"), strict=True):
                axes.plot(curve, label=name)
                axes.set(xlabel="Frame", ylabel=label, title=title)
    figure.axes[0].legend()
    figure.savefig(file)


def accuracy(model, options):
    title, cases = "Simulated test subjects", [Case(model.network, one) for one in examples(options.folder, "test")]
    dice_table(title, cases, ["Segmentation", *STAGES])
    distance_table(title, cases, STAGES)
    index_table(title, cases, STAGES)
    cycle_table(cases)
    if options.figure:
        draw_curves(cases, options.figure)


def pseudo(model, options):
    """A throwaway copy of Stage I is overfitted to the test cycles' ED and ES, as it is to the training cycles'."""
    scans, scores = [read_scan(path) for path in paths(options.folder, "test")], []
    with tempfile.TemporaryDirectory() as folder:
        teacher = overfitted(model.network.stage_one, scans, Run(STEPS // 2, RATE, Path(folder, "pseudo")))
    for example in examples(options.folder, "test"):
        meshes = pseudo_meshes(teacher, example)[1]
        gaps = [measures.distances(*pair).average for pair in zip(meshes[1::3], example.meshes[1::3], strict=True)]
        scores.append((measures.jitter(meshes), np.mean(gaps)))
    row = list(map(mean_and_spread, np.transpose(scores)))
    print_table("Pseudo ground truth of the simulated test cycles", ["Jitter", "ASD in every third frame, mm"], [row])


def rotation(model, options):
    def edv(example):
        return measures.cavity_volume(estimate(model.network, example.images, example.affine).meshes[0])

    changes = {}
    for seed, whole in enumerate(examples(options.folder, "test")):
        one = replace(whole, images=whole.images[[whole.end_diastole, whole.end_systole]])
        turned = {
            "Array turned 90° about the beam": (
                np.rot90(one.images, 1, (1, 2)),
                one.affine[:, [1, 0, 2, 3]][[1, 0, 2, 3]],
            ),
            "Array turned 90° across the beam": (
                np.rot90(one.images, 1, (1, 3)),
                one.affine[:, [2, 1, 0, 3]][[2, 1, 0, 3]],
            ),
            "Array mirrored": (one.images[:, ::-1], one.affine),
            "Any rotation": (one.images, affine_of(Rotation.random(None, seed).as_matrix(), np.zeros(3)) @ one.affine),
        }
        before = edv(one)
        for name, (images, affine) in turned.items():
            changes.setdefault(name, []).append(edv(replace(one, images=images, affine=affine)) / before)
    for seed in range(FIRST_TEST_SEED, FIRST_TEST_SEED + RESCANNED):
        first, second = (edv(scan_patient(patient(seed), turn=turn, unusual=seed % 2 == 1)) for turn in (0, 90))
        changes.setdefault("Scanned again with the probe turned 90°", []).append(second / first)
    sizes = {name: 100 * np.abs(np.subtract(ratios, 1)) for name, ratios in changes.items()}
    rows = [(name, len(size), size.mean(), size.max(), (size >= 3).sum()) for name, size in sizes.items()]
    print_table(
        "Change in EDV of simulated test subjects", ["", "Subjects", "Mean, %", "Largest, %", "3% or more"], rows
    )


def acdc(model, options):
    """Two frames, so Stage II has no part."""
    title, cases = (
        "Echo simulated from ACDC's labels",
        [Case(model.network, one) for one in examples(options.folder, "acdc")],
    )
    dice_table(title, cases, ["Segmentation", "Stage I"])
    distance_table(title, cases, ["Stage I"])
    index_table(title, cases, ["Stage I"])


_TIMED = """
import sys, time, numpy
start = time.perf_counter()
from twin_models.ghostcat.inference import Reconstructor
model, clip = Reconstructor(sys.argv[2] or None), dict(numpy.load(sys.argv[1]))
for _ in range(2):
    clock = time.process_time()
    model.reconstruct(clip["images"], clip["affine"])
    print(time.perf_counter() - start, time.process_time() - clock)
    start = time.perf_counter()
"""


def speed(model, options):
    """Each in a new process. The larger clip is the smaller one interpolated to the size of a scanner's export."""
    clip, rows = next(one for one in examples(options.folder, "test") if len(one.images) == 30), []
    with tempfile.TemporaryDirectory() as folder:
        for zoom in (1, 2):
            images = np.array(
                [ndimage.zoom(image, zoom, order=0, grid_mode=True, mode="nearest") for image in clip.images]
            )
            np.savez(file := Path(folder, "clip.npz"), images=images, affine=clip.affine / [zoom, zoom, zoom, 1])
            command = [sys.executable, "-c", _TIMED, str(file), str(options.weights or "")]
            cold, _, warm, cpu = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
            rows.append((" × ".join(map(str, images.shape[1:])), cold, warm, cpu, peak))
    header = ["Voxels", "From a cold start, s", "Again, s", "Again, CPU s", "Peak memory, GB"]
    print_table(f"A cycle of 30 frames on {model.network.device}", header, rows)


PARTS = {part.__name__: part for part in (accuracy, pseudo, rotation, acdc)}
PARTS |= {"refusals": echo_refusals.report, "baselines": echo_baselines.report, "speed": speed}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--figure", type=Path, help="where to draw the volume and GLS curves")
    arguments = parser.parse_args()
    for chosen_part in [PARTS[name] for name in arguments.parts or PARTS]:
        chosen_part(Reconstructor(arguments.weights), arguments)
