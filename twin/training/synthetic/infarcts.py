"""Irregular infarcts in coronary territories, and what they do to the wall."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from twin.training.synthetic.wall import wall
from twin_solvers.arrays import Floats


@dataclass(frozen=True)
class Artery:
    share: float  # of infarcts
    turn: float  # degrees, the middle of its bed
    half_widths: tuple[float, float]  # degrees
    ends: tuple[float, float]  # levels between which the bed ends
    feeds_apex: bool  # otherwise it runs from that end to the base


ARTERIES = {
    "anterior": Artery(0.5, -122, (35, 80), (0.5, 1.05), True),
    "inferior": Artery(0.3, 112, (30, 65), (0.1, 0.55), False),
    "lateral": Artery(0.2, 15, (30, 65), (0.1, 0.55), False),
}
_SECOND_INFARCT = 0.15
_HIBERNATION = 0.25  # of infarcts have weak but living muscle round them


@dataclass(frozen=True)
class Infarct:
    """Each field is (LV vertex,)."""

    territories: tuple[str, ...]
    transmurality: Floats  # 0 outside the scar
    weakness: Floats  # the share of its contraction that the wall loses; above 1 it bulges
    thinning: Floats  # the share of its thickness that it loses
    bulge: Floats  # mm outward, at rest


def no_infarct() -> Infarct:
    nothing = np.zeros(len(wall().turn))
    return Infarct((), nothing, nothing, nothing, nothing)


def draw_infarct(random: np.random.Generator) -> Infarct:
    at, shares = wall(), [artery.share for artery in ARTERIES.values()]
    names = random.choice(list(ARTERIES), 1 + (random.random() < _SECOND_INFARCT), replace=False, p=shares)
    beds = [_inside_bed(ARTERIES[name], random) for name in names]
    depth = np.max([_transmurality(bed, random) for bed in beds], axis=0)
    # Function is reliably lost only from about half the wall, so shallow scars move normally.
    halfway = random.normal(0.47, 0.08) + 0.07 * at.noise(random, 10)
    loss = (depth > 0) * random.uniform(0.7, 1.15) * expit((depth - halfway) / 0.11)
    if random.random() < _HIBERNATION:
        loss = np.maximum(loss, random.uniform(0.25, 0.6) * expit((beds[0] + random.uniform(0, 10)) / 3))
    tethered = np.maximum(at.blurred(loss, random.uniform(4, 8)), at.blurred(loss, 3))
    deep = at.blurred(expit((depth - 0.62) / 0.1) * (depth > 0), 4)
    thinning = random.uniform(0.05, 0.55)
    bulge = at.blurred(deep, 7) * min(thinning * (2 + random.exponential(6)), 8)
    return Infarct(tuple(map(str, names)), depth, tethered, thinning * deep, bulge)


def _inside_bed(artery: Artery, random: np.random.Generator) -> Floats:
    """(LV vertex,) mm inside the infarct's edge; negative outside."""
    at = wall()
    middle, half_width = np.radians([random.normal(artery.turn, 15), random.uniform(*artery.half_widths)])
    end = random.uniform(*artery.ends) * at.height.max()
    sideways = (half_width - at.turn_from(middle)) * at.radius
    if artery.feeds_apex:
        wraps_to = random.uniform(8, 35)  # mm from the apex, on the far side
        inside = np.maximum(_rounded(sideways, end - at.height), wraps_to - at.height)
    else:
        inside = _rounded(sideways, at.height - end)
    ragged = inside + 3.5 * at.noise(random, 9) + 1.5 * at.noise(random, 4)
    return ragged + max(0, 6 - ragged.max())


def _rounded(first: Floats, second: Floats) -> Floats:
    """The lesser of two distances, with the corner between them rounded."""
    return -4 * np.logaddexp(-first / 4, -second / 4) + 1


def _transmurality(inside: Floats, random: np.random.Generator) -> Floats:
    """Necrosis spreads outward from the endocardium, and furthest in the middle of the bed."""
    deepest = random.uniform(0.28, 1.15)
    profile = 0.45 + 0.55 * np.clip(inside / random.uniform(5, 14), 0, 1)
    return (inside > 0) * np.clip(deepest * profile * (1 + 0.18 * wall().noise(random, 7)), 0.15, 1)
