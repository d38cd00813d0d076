"""Training from arrays, on the CPU or a GPU: one network for each fold of the patients, and then their calibration."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from twin_models.geomo.arrays import LabelledWall
from twin_models.geomo.batches import Batch, Batches, stacked
from twin_models.geomo.calibration import best_threshold, calibrated, fit_curve, merit
from twin_models.geomo.ensemble import Ensemble
from twin_models.geomo.features import describe
from twin_models.geomo.graph import Mesh
from twin_models.geomo.network import Answer
from twin_models.optimisation import EarlyStopping, Schedule, optimise

FOCAL_WEIGHT, SEGMENT_WEIGHT = 1.8, 4.0  # the paper's
_DEPTH_WEIGHT = 2.0
_SMOOTHING = 20.0  # nodes, which give a scar-free heart a Dice loss too
_REVIEWS, _REVIEW_EPOCHS = 7, 4  # a run's fewest looks at the validation patients, and the most epochs between two
_AT_ONCE = 12  # frames of all cases, when validating


@dataclass(frozen=True)
class Recipe:
    """The paper's is 200 epochs of batch 16 at a rate of 0.001. Small batches get as far in less time on a CPU."""

    epochs: int
    rate: float = 4e-3
    batch: int = 4
    weight_decay: float = 1e-4
    patience: int = 20  # epochs


def scar_loss(answer: Answer, scarred: Tensor, mesh: Mesh) -> Tensor:
    """The paper's equation 3: Dice, focal, and the squared error of the segments' burdens."""
    found = answer.scar.sigmoid()
    dice = (2 * (found * scarred).sum(dim=1) + _SMOOTHING) / ((found + scarred).sum(dim=1) + _SMOOTHING)
    surprise = functional.binary_cross_entropy_with_logits(answer.scar, scarred, reduction="none")
    loss = 1 - dice.mean() + FOCAL_WEIGHT * ((found - scarred).square() * surprise).mean()
    if answer.segments is None:
        return loss
    return loss + SEGMENT_WEIGHT * functional.mse_loss(answer.segments, scarred @ mesh.segment_means.T)


def batch_loss(network: nn.Module, batch: Batch, mesh: Mesh) -> Tensor:
    """With the error of transmurality, where there is scar."""
    answer = network(describe(batch.points, batch.thickness if network.thickness else None, mesh), mesh)
    errors = (answer.transmurality - batch.transmurality).square() * batch.scarred
    return scar_loss(answer, batch.scarred, mesh) + _DEPTH_WEIGHT * errors.sum() / (batch.scarred.sum() + _SMOOTHING)


def fold_numbers(scans: Sequence[LabelledWall], folds: int) -> np.ndarray:
    """(scan,) A patient's scans share a fold, and patients are dealt out in order of burden, so folds are alike."""
    burdens = {scan.patient: scan.scarred.mean() for scan in scans}
    ranks = {patient: rank for rank, patient in enumerate(sorted(burdens, key=lambda name: (burdens[name], name)))}
    return np.array([ranks[scan.patient] % folds for scan in scans])


def train(
    ensemble: Ensemble,
    scans: Sequence[LabelledWall],
    folds: np.ndarray,
    mesh: Mesh,
    recipe: Recipe,
    checkpoints: Sequence[Path] = (),
    progress: Callable[[int, int, int], None] | None = None,
) -> Tensor:
    """Train in place. Member k validates on the scans whose fold is k, and learns from the others.

    `checkpoints` names a file for each member, and `progress` gets the member, its steps done and its steps in all.
    Returns the (scan, node) out-of-fold probabilities, which are NaN in folds that have no member.
    """
    scarred = mesh.tensor(np.array([scan.scarred for scan in scans])).bool()
    logits = torch.full_like(scarred, torch.nan, dtype=torch.float32)
    for fold, member in enumerate(ensemble.to(mesh.device).members):
        learning, held = (list(compress(scans, which)) for which in (folds != fold, folds == fold))
        epoch = math.ceil(len(learning) / recipe.batch)
        steps, every = recipe.epochs * epoch, min(max(recipe.epochs // _REVIEWS, 1), _REVIEW_EPOCHS) * epoch
        batches = Batches(learning, mesh, recipe.batch, int(ensemble.frames), seed=fold)
        with quick_products():
            optimise(
                member,
                lambda step: batch_loss(member, batches.at(step), mesh),  # noqa: B023
                Schedule(steps, recipe.rate, recipe.weight_decay, warm_up=min(100, steps // 10 + 1), muon=False),
                checkpoints[fold] if checkpoints else None,
                lambda done, _: progress(fold, done, steps) if progress else None,  # noqa: B023
                _stopping(held, mesh, every, recipe.patience * epoch),
            )
        logits[np.flatnonzero(folds == fold)] = scan_logits(member, held, mesh)
    known = logits[:, 0].isfinite()
    ensemble.curve.copy_(fit_curve(logits[known], scarred[known]))
    probabilities = calibrated(logits, ensemble.curve)
    ensemble.threshold.fill_(best_threshold(probabilities[known], scarred[known]))
    return probabilities


@torch.no_grad()
def scan_logits(network: nn.Module, scans: Sequence[LabelledWall], mesh: Mesh) -> Tensor:
    """(scan, node)"""
    lengths = np.array([len(scan.wall.points) for scan in scans])
    logits = torch.empty(len(scans), len(mesh.points), device=mesh.device)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for some in np.array_split(alike, min(math.ceil(len(alike) * length / _AT_ONCE), len(alike))):
            points, thickness = stacked([scans[index].wall for index in some], mesh)
            logits[some] = network(describe(points, thickness if network.thickness else None, mesh), mesh).scar
    return logits


def _stopping(held: Sequence[LabelledWall], mesh: Mesh, every: int, patience: int) -> EarlyStopping:
    """Watches both the loss and the Dice, as the paper does."""
    scarred = mesh.tensor(np.array([scan.scarred for scan in held]))

    def error_of(network: nn.Module) -> float:
        logits = scan_logits(network, held, mesh)
        return float(scar_loss(Answer(logits, logits), scarred, mesh)) - merit(logits > 0, scarred.bool())

    return EarlyStopping(error_of, every, patience)


@contextmanager
def quick_products() -> Iterator[None]:
    """Matrix products round to bfloat16 or TF32 inside, where the hardware can. Their results stay float32."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("medium")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
