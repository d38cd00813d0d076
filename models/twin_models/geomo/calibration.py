"""Turns logits into probabilities that mean what they say, and chooses the one from which a node counts as scar."""

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit
from torch import Tensor

_KNOTS = (-30.0, -3.0, -1.5, 0.0, 1.5, 30.0)  # logits
UNCALIBRATED = (0.0, 1.0, 1.0, 1.0, 1.0, 1.0)  # an offset, and the slope between each pair of knots
_FALSE_SCAR = 3.0  # points of Dice that a point of burden in a scar-free heart costs


def calibrated(logits: Tensor, curve: Tensor) -> Tensor:
    """Platt's scaling with a bent line, since Dice and focal losses distort the two tails differently."""
    return (_pieces(logits) @ curve).sigmoid()


def fit_curve(logits: Tensor, scarred: Tensor) -> Tensor:
    """By maximum likelihood, from (case, node) logits of patients that the network never saw. The curve rises."""
    values, bins = (logits.cpu().flatten() * 20).round().unique(return_inverse=True)
    pieces, counts = _pieces(values.double() / 20).numpy(), np.bincount(bins)
    hits = np.bincount(bins, scarred.cpu().flatten())

    def error(curve: np.ndarray) -> tuple[float, np.ndarray]:
        line, away = pieces @ curve, curve - UNCALIBRATED
        # A case's nodes are far from independent, so a handful of cases must not bend the curve far.
        misfit = (counts @ np.logaddexp(0, line) - hits @ line) / logits.shape[1] + 0.02 * away @ away
        return misfit, (counts * expit(line) - hits) @ pieces / logits.shape[1] + 0.04 * away

    bounds = [(None, None)] + [(0.05, None)] * (len(_KNOTS) - 1)
    return logits.new_tensor(minimize(error, UNCALIBRATED, jac=True, bounds=bounds).x)


def merit(found: Tensor, scarred: Tensor) -> float:
    """The mean Dice of scarred hearts, less a price for scar found in the others. Both are (case, node) masks."""
    ill = scarred.any(dim=1)
    dice = 2 * (found & scarred)[ill].sum(dim=1) / (found[ill].sum(dim=1) + scarred[ill].sum(dim=1))
    return float(dice.mean().nan_to_num() - _FALSE_SCAR * found[~ill].float().mean().nan_to_num())


def best_threshold(probabilities: Tensor, scarred: Tensor) -> float:
    """Of equally good ones, that nearest to a half."""
    thresholds = sorted(np.arange(10, 91, 2) / 100, key=lambda threshold: abs(threshold - 0.5))
    return float(max(thresholds, key=lambda threshold: merit(probabilities >= threshold, scarred)))


def _pieces(logits: Tensor) -> Tensor:
    knots = logits.new_tensor(_KNOTS)
    within = logits[..., None].clamp(knots[:-1], knots[1:]) - torch.zeros_like(knots[1:]).clamp(knots[:-1], knots[1:])
    return torch.cat([torch.ones_like(within[..., :1]), within], dim=-1)
