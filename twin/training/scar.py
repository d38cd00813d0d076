"""Training GeoMo-Net on moving hearts whose scar is known, afresh or from other weights."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
import torch

from twin.cache import fingerprint
from twin.errors import TwinError, located
from twin.imaging.segmenters import refusals
from twin.io.results import prepare
from twin.progress import Progress, counted, silent
from twin.scar.endocardium import end_systole_of, endocardium, wall_of
from twin.training.scar_examples import Example
from twin_models.devices import choose_device
from twin_models.geomo.arrays import CYCLE_FRAMES, LabelledWall
from twin_models.geomo.calibration import merit
from twin_models.geomo.ensemble import FRAME_LIMITS, MAX_FOLDS, Ensemble
from twin_models.geomo.graph import Mesh
from twin_models.geomo.network import GeoMoNet
from twin_models.geomo.training import Recipe, fold_numbers, train
from twin_models.weights import load_weights, save_weights

FOLDS, EPOCHS, _SCANS = 3, 28, 1300  # what made the shipped weights
MOST_EPOCHS = 200  # the paper's
FINE_TUNING_RATE = 1e-3


def train_scar(
    examples: Sequence[Example],
    file: Path,
    *,
    folds: int | None = None,
    epochs: int | None = None,
    start_from: Path | None = None,
    thickness: bool = True,
    frames: int = CYCLE_FRAMES,
    data_name: str = "paired cine and LGE",
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, str]:
    """Write an ensemble of one network for each fold to `file`, and return its provenance, with its out-of-fold Dice.

    `start_from` names weights to fine-tune, and cycles are resampled to `frames`. `data_name` is how results will
    credit the data. After an interruption, the same call goes on from checkpoints beside `file`.
    """
    folds = FOLDS if folds is None else folds
    epochs = default_epochs(len(examples), afresh=not start_from) if epochs is None else epochs
    _check(examples, file, folds, epochs, frames)
    with refusals(None):
        mesh = Mesh(endocardium(), choose_device(device))
    members, earlier = _first_members(folds, thickness, start_from)
    ensemble = Ensemble(members, frames)
    scans = [labelled_wall(one, frames) for one in counted(examples, "Measuring walls", len(examples), progress)]
    run = fingerprint([folds, epochs, thickness, frames, earlier.get("sha256"), scans])
    checkpoints = [file.with_name(f"{file.name}.{run[:8]}.{fold}.checkpoint") for fold in range(folds)]
    prepare(file.parent)

    def report(fold: int, done: int, steps: int) -> None:
        progress(f"Training fold {fold + 1} of {folds}", done, steps)

    recipe = Recipe(epochs, FINE_TUNING_RATE) if start_from else Recipe(epochs)
    probabilities = train(ensemble, scans, fold_numbers(scans, folds), mesh, recipe, checkpoints, report).cpu()
    scarred, found = torch.tensor(np.array([scan.scarred for scan in scans])), probabilities >= ensemble.threshold.cpu()
    ill = scarred.any(dim=1)
    data = f"{data_name} ({len({scan.patient for scan in scans})} patients)"
    provenance = {
        "name": file.stem,
        "trained on": f"{earlier['trained on']}; then {data}" if earlier else data,
        "folds": str(folds),
        "epochs": str(epochs),
        "wall thickness": "used" if thickness else "not used",
        "threshold": f"{float(ensemble.threshold):.2f}",
        "dice": f"{merit(found[ill], scarred[ill]):.3f}",
    } | ({"started from": earlier["sha256"]} if earlier else {})
    with located(file):
        save_weights(ensemble, file, provenance)
        for checkpoint in checkpoints:
            checkpoint.unlink()
        return load_weights(ensemble, file)


def default_epochs(scans: int, afresh: bool) -> int:
    """A fresh network needs about as many steps from a small cohort as from a large one."""
    return int(np.clip(EPOCHS * _SCANS / max(scans, 1), EPOCHS, MOST_EPOCHS)) if afresh else EPOCHS


def labelled_wall(example: Example, frames: int = CYCLE_FRAMES) -> LabelledWall:
    with located(example.patient):
        wall = wall_of(example.points, end_systole_of(example.points), frames)
    return LabelledWall(example.patient, wall, example.scarred.astype(bool), example.transmurality)


def _check(examples: Sequence[Example], file: Path, folds: int, epochs: int, frames: int) -> None:
    patients = len({example.patient for example in examples})
    if epochs < 1:
        raise TwinError(f"epochs is {epochs}. Give at least 1.")
    if not 2 <= folds <= MAX_FOLDS:
        raise TwinError(
            f"folds is {folds}. Give 2 to {MAX_FOLDS}: each network is checked on the fold that it leaves out."
        )
    if not FRAME_LIMITS[0] <= frames <= FRAME_LIMITS[1]:
        raise TwinError(f"frames is {frames}. Give {FRAME_LIMITS[0]} to {FRAME_LIMITS[1]}.")
    if patients < folds:
        raise TwinError(f"{folds} folds need as many patients, and there are {patients}. Give more, or fewer folds.")
    if not any(example.scarred.any() for example in examples):
        raise TwinError("no patient has a scar, so there is nothing to learn. Check the LGE labels.")
    if file.is_dir():
        raise TwinError(f"{file} is a folder. Name the file to write, such as weights.safetensors.")


def _first_members(folds: int, thickness: bool, start_from: Path | None) -> tuple[list[Any], dict[str, str]]:
    """With the provenance of the weights that they start from."""
    if not start_from:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return [GeoMoNet(thickness) for _ in range(folds)], {}
    with refusals(start_from):
        earlier, provenance = Ensemble.load(start_from)
    if earlier.thickness != thickness:
        raise TwinError(
            f"{start_from}: it was trained {'with' if earlier.thickness else 'without'} wall thickness. "
            "Keep to that, or train afresh."
        )
    return [deepcopy(member) for member in islice(cycle(earlier.members), folds)], provenance
