"""Training the cine segmenter on a folder of labelled images, afresh or from other weights."""

from pathlib import Path

import torch

from twin.cache import fingerprint
from twin.errors import TwinError, located
from twin.imaging.conventions import Convention
from twin.imaging.segmenters import refusals
from twin.io.results import prepare
from twin.progress import Progress, counted, silent
from twin.training.labelled_cine import read_labelled_cine, split_patients
from twin.training.renderings import render
from twin.training.scoring import PARTS, score_segmenter
from twin_models.devices import choose_device
from twin_models.optimisation import Schedule
from twin_models.segmenter import Segmenter
from twin_models.segmenter.network import build_network
from twin_models.segmenter.training import train
from twin_models.weights import load_weights, save_weights

STEPS, RATE = 20_000, 4e-3  # what made the shipped weights
FINE_TUNING_STEPS, FINE_TUNING_RATE = 1500, 1e-3
RENDERINGS = 1500


def train_segmenter(
    folder: Path,
    output: Path,
    *,
    start_from: Path | None = None,
    steps: int | None = None,
    device: str = "auto",
    convention: str | Convention | None = None,
    data_name: str = "labelled cine",
    progress: Progress = silent,
) -> dict[str, str]:
    """Write weights to `output`, and return their provenance, which holds the Dice on the patients left out.

    `start_from` names weights to fine-tune, such as `twin_models.segmenter.SHIPPED_WEIGHTS`. `data_name` is how results
    will credit the data. After an interruption, the same call goes on from a checkpoint beside `output`.
    """
    if steps is None:
        steps = FINE_TUNING_STEPS if start_from else STEPS
    if steps < 1:
        raise TwinError(f"steps is {steps}. Give at least 1.")
    if output.is_dir():
        raise TwinError(f"{output} is a folder. Name the file to write, such as weights.safetensors.")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = build_network()
    with refusals(start_from):
        earlier = load_weights(network, start_from) if start_from else {}
    with refusals(None):
        network.to(choose_device(device))
    stacks, left_out = split_patients(read_labelled_cine(folder, convention, progress))
    if not stacks:
        raise TwinError(f"{folder}: its patients all share one scan. Give each scan once.")
    run = fingerprint([steps, earlier.get("sha256"), [[one.images, one.labels, one.spacing] for one in stacks]])
    checkpoint = output.with_name(f"{output.name}.{run[:8]}.checkpoint")
    prepare(output.parent)

    count = min(RENDERINGS, steps)
    renderings = [render(stacks, seed) for seed in counted(range(count), "Rendering long-axis views", count, progress)]
    schedule = Schedule(steps, FINE_TUNING_RATE if start_from else RATE)
    train(network, stacks, renderings, schedule, checkpoint, lambda done, _: progress("Training", done, steps))

    data = f"{data_name} ({len({stack.patient for stack in stacks})} patients) and synthetic long-axis views"
    provenance = {
        "name": output.stem,
        "trained on": f"{earlier['trained on']}; then {data}" if earlier else data,
        "steps": str(steps),
        "left out": ", ".join(sorted({stack.patient for stack in left_out})),
    }
    if earlier:
        provenance["started from"] = earlier["sha256"]
    if left_out:
        scores = score_segmenter(Segmenter(network, provenance), left_out, progress).mean(axis=0)
        provenance["dice"] = ", ".join(f"{part} {score:.3f}" for part, score in zip(PARTS, scores, strict=True))
    with located(output):
        save_weights(network, output, provenance)
        checkpoint.unlink(missing_ok=True)
        return load_weights(network, output)
