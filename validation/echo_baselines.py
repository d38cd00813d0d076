"""GHOST-CAT, its ablation and our versions of the paper's baselines, all trained for the same few steps.

Each is given the shipped pose, and scored at ED and ES on the myocardium as one surface, as in the paper's table IV.
Their weights are kept in FOLDER/baselines.
"""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from scipy import stats

from twin.training.echo import RATE, labelled_frames, read_scan, split
from twin_models.ghostcat import measures
from twin_models.ghostcat.crossings import crosses
from twin_models.ghostcat.inference import labels_of, locate
from twin_models.ghostcat.network import GhostCat
from twin_models.ghostcat.scans import Volumes, transformed
from twin_models.ghostcat.stage_one import CROP, DESIGNS
from twin_models.ghostcat.training import train_stage_one
from twin_models.optimisation import Schedule
from twin_models.weights import load_weights, save_weights
from validation.common import print_table
from validation.echo_scores import dice_of, examples, mean_and_spread, paths, segmentation_on

STEPS = 600


@cache
def subjects(folder):
    return [scan.subject for scan in split([read_scan(path) for path in paths(folder, "train")])[0]]


def trained(name, folder, device):
    network, file = GhostCat(DESIGNS[name]).stage_one.to(device), folder / "baselines" / f"{name}.safetensors"
    if not file.exists():
        train_stage_one(network, subjects(folder), Schedule(STEPS, RATE, warm_up=50))
        file.parent.mkdir(exist_ok=True)
        save_weights(network, file, {"name": name})
    load_weights(network, file)
    return network.eval()


def scores(network, example, crops, pose):
    """Dice of the segmentation; then the meshes' Dice, distances and crossings. Each is the mean of ED and ES."""
    found = network(crops)
    row = np.mean(segmentation_on(labels_of(found.logits).cpu().numpy(), pose @ CROP.affine, example), axis=0)
    if not found.meshes:
        return row
    meshes = transformed(found.meshes[-1].double().cpu().numpy(), pose)
    gaps = np.mean(list(map(measures.distances, meshes, example.meshes)), axis=0)
    return [*row, *np.mean(dice_of(meshes, example), axis=0), *gaps, sum(map(crosses, meshes))]


def report(model, options):
    networks = {name: trained(name, options.folder, model.network.device) for name in DESIGNS}
    results = {name: [] for name in networks}
    for whole in examples(options.folder, "test"):
        parts = {name: getattr(whole, name)[labelled_frames(whole)] for name in ("images", "meshes", "labels")}
        example = replace(whole, **parts, end_diastole=0, end_systole=1)
        with torch.inference_mode():
            volumes = Volumes.of(example.images, example.affine, model.network.device)
            pose = locate(model.network, volumes)
            for name, network in networks.items():
                results[name].append(scores(network, example, volumes.crops(pose[None], CROP)[:, 0], pose))
    rows, ours = [], np.array(results["GHOST-CAT Stage I"])
    for name, table in ((name, np.array(table)) for name, table in results.items()):
        row = [name, *map(mean_and_spread, table.T[:4]), *(mean_and_spread(one, 2) for one in table.T[4:7])]
        if table.shape == ours.shape:
            p = "" if np.array_equal(table, ours) else stats.ttest_rel(table[:, 5], ours[:, 5]).pvalue
            row += [f"{table[:, 7].sum():.0f} of {2 * len(table)}", p]
        rows.append(row + [""] * (10 - len(row)))
    header = ["", "Segmented cavity", "Segmented myocardium", "Mesh cavity", "Mesh myocardium", "P2P, mm", "ASD, mm"]
    header += ["HD, mm", "Meshes that cross", "p, ASD against the first"]
    print_table(f"Simulated test subjects, after {STEPS} steps each: Dice and distances", header, rows)
