"""How well one scar matches another on the LV's endocardium: by node, by segment, and over a cohort.

A measure that has no meaning, such as the distance to an absent scar, is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from scipy import stats
from scipy.spatial import KDTree

from twin.anatomy.segments import SEGMENTS
from twin.imaging.masks import dice
from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.shell import sides


@dataclass(frozen=True)
class Agreement:
    """Of a predicted scar with the true one, in one scan."""

    dice: float  # NaN if neither has any
    generalised_dice: float
    sensitivity: float
    specificity: float
    precision: float
    accuracy: float
    assd: float  # mm, between their outlines
    circumferential_shift: float  # of the centroid, in % of the way round the LV
    longitudinal_shift: float  # in % of the way from the apex to the base
    burden: float  # % of the nodes
    true_burden: float


NODE_MEASURES = {
    "dice": "Dice",
    "generalised_dice": "G-Dice",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "accuracy": "Accuracy",
    "assd": "ASSD (mm)",
}


def compare(predicted: Mask, true: Mask, points: Floats, faces: Ints, uvc: Floats) -> Agreement:
    """The scars are (node,), on (node, 3) points in mm. `uvc` is (node, 2): round the LV and from its apex, 0 to 1."""
    (hits, _), (_, rejections) = table = _confusion(predicted, true)
    (found, cleared), (scarred, spared) = table.sum(axis=1), table.sum(axis=0)
    weights = 1 / np.maximum([scarred, spared], 1) ** 2
    shift = centroid(predicted, uvc) - centroid(true, uvc)
    return Agreement(
        dice=float(dice(predicted, true, if_empty=np.nan)),
        generalised_dice=_share(2 * weights @ (hits, rejections), weights @ (found + scarred, cleared + spared)),
        sensitivity=_share(hits, scarred),
        specificity=_share(rejections, spared),
        precision=_share(hits, found),
        accuracy=_share(hits + rejections, len(true)),
        assd=boundary_distance(predicted, true, points, faces),
        circumferential_shift=100 * float((shift[0] + 0.5) % 1 - 0.5),
        longitudinal_shift=100 * float(shift[1]),
        burden=100 * _share(found, len(true)),
        true_burden=100 * _share(scarred, len(true)),
    )


def columns(agreements: Sequence[Agreement]) -> dict[str, Floats]:
    """(scan,) values of each measure."""
    return {field.name: np.array([getattr(one, field.name) for one in agreements]) for field in fields(Agreement)}


def boundary_distance(first: Mask, second: Mask, points: Floats, faces: Ints) -> float:
    """mm: the mean distance from each scar's outline to the other's."""
    edges = np.unique(np.sort(sides(faces)), axis=0)
    one, other = (points[edges[scar[edges[:, 0]] != scar[edges[:, 1]]]].mean(axis=1) for scar in (first, second))
    if not (len(one) and len(other)):
        return np.nan
    return float(np.concatenate([KDTree(one).query(other)[0], KDTree(other).query(one)[0]]).mean())


def centroid(scar: Mask, uvc: Floats) -> Floats:
    """(2,) in the coordinates of `compare`. The first wraps round, so its mean is circular."""
    if not scar.any():
        return np.full(2, np.nan)
    return np.array([stats.circmean(uvc[scar, 0], high=1), uvc[scar, 1].mean()])


def segment_burdens(scar: Mask | Floats, segments: Ints) -> Floats:
    """(..., 17) % of each AHA segment's nodes, from (..., node) scars."""
    members = segments[:, None] == np.array(SEGMENTS)
    return 100 * (scar @ (members / np.maximum(members.sum(axis=0), 1)))


def regional_agreement(predicted: Floats, true: Floats) -> dict[str, float]:
    """From (scan, 17) burdens, without the apical cap. A segment counts as scarred above the mean true burden."""
    predicted, true = predicted[:, :16].ravel(), true[:, :16].ravel()
    (hits, alarms), (misses, rejections) = table = _confusion(predicted > true.mean(), true > true.mean())
    accuracy, by_chance = _share(hits + rejections, len(true)), table.sum(axis=0) @ table.sum(axis=1) / len(true) ** 2
    return trend(true, predicted) | {
        "threshold": float(true.mean()),
        "accuracy": accuracy,
        "sensitivity": _share(hits, hits + misses),
        "specificity": _share(rejections, rejections + alarms),
        "f1": _share(2 * hits, 2 * hits + alarms + misses),
        "kappa": _share(accuracy - by_chance, 1 - by_chance),
    }


def burden_agreement(predicted: Floats, true: Floats) -> dict[str, float]:
    """From (scan,) burdens in %: their correlation, absolute error, and Bland-Altman bias and limits."""
    (error, error_sd), (bias, spread) = mean_and_sd(np.abs(predicted - true)), mean_and_sd(predicted - true)
    limits = {"lower_limit": bias - 1.96 * spread, "upper_limit": bias + 1.96 * spread}
    return trend(true, predicted) | {"error": error, "error_sd": error_sd, "bias": bias} | limits


def localisation_errors(circumferential: Floats, longitudinal: Floats) -> dict[str, float]:
    """Mean sizes of (scan,) centroid shifts, in %."""
    shifts = {"circumferential": circumferential, "longitudinal": longitudinal}
    shifts["overall"] = np.hypot(circumferential, longitudinal)
    return {name: mean_and_sd(np.abs(shift))[0] for name, shift in shifts.items()}


def trend(x: Floats, y: Floats) -> dict[str, float]:
    """The line through the pairs that are not NaN, with Pearson's r and its two-sided p."""
    x, y = np.compress(np.isfinite(x) & np.isfinite(y), [x, y], axis=1)
    names = ("slope", "intercept", "r", "p")
    if len(x) < 3 or not (np.ptp(x) and np.ptp(y)):
        return dict.fromkeys(names, np.nan)
    return dict(zip(names, map(float, stats.linregress(x, y)[:4]), strict=True))


def auc(positive: Floats, negative: Floats) -> float:
    """The chance that a positive scores above a negative; ties count half."""
    return float(stats.mannwhitneyu(positive, negative, method="asymptotic").statistic / len(positive) / len(negative))


def mean_and_sd(values: Floats) -> tuple[float, float]:
    """Of those that are not NaN."""
    known = values[np.isfinite(values)]
    return _share(known.sum(), len(known)), float(known.std(ddof=1)) if len(known) > 1 else np.nan


def _confusion(predicted: Mask, true: Mask) -> Floats:
    """(2, 2) counts: predicted scar and not in the rows, true scar and not in the columns."""
    return np.array([predicted, ~predicted], float) @ np.array([true, ~true], float).T


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
