"""A population of beating hearts. A seed names one patient."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.interpolate import PchipInterpolator

from twin.training.synthetic.infarcts import Infarct, draw_infarct, no_infarct
from twin.training.synthetic.mechanics import Muscle, remodelled
from twin.training.synthetic.wall import LATERAL, SEPTAL, wall
from twin_models.template import Shape, build
from twin_solvers.arrays import Floats, Mask

FIRST_TEST_SEED = 100_000  # no network learns from this seed or a later one


class Kind(StrEnum):
    HEALTHY = "healthy"
    DILATED = "dilated"
    HYPERTROPHIC = "hypertrophic"
    DYSSYNCHRONOUS = "dyssynchronous"
    INFARCT = "infarct"


@dataclass(frozen=True)
class Ranges:
    share: float  # of the population
    lv_volume: tuple[float, float]  # ml
    lv_wall: tuple[float, float]  # mm
    sphericity: tuple[float, float]
    ejection: tuple[float, float]  # the EF that the heart would have if all of its wall were like the unscarred part
    unevenness: float  # standard deviation of regional contraction, as a share of the mean


RANGES = {
    Kind.HEALTHY: Ranges(0.12, (85, 200), (5.2, 9.5), (0.52, 0.68), (0.52, 0.72), 0.13),
    Kind.DILATED: Ranges(0.15, (180, 400), (5.5, 9.5), (0.62, 0.82), (0.1, 0.42), 0.28),
    Kind.HYPERTROPHIC: Ranges(0.07, (75, 180), (9, 15), (0.48, 0.66), (0.55, 0.78), 0.18),
    Kind.DYSSYNCHRONOUS: Ranges(0.08, (130, 340), (6, 10.5), (0.58, 0.78), (0.2, 0.58), 0.18),
    Kind.INFARCT: Ranges(0.58, (95, 200), (6, 11), (0.54, 0.72), (0.47, 0.72), 0.15),
}


@dataclass(frozen=True)
class Contraction:
    """The (LV vertex,) fields are shares of a normal wall's shortening."""

    systolic: Floats
    early: Floats  # before ejection; negative where the wall is stretched
    late: Floats  # after the aortic valve has closed
    narrowing: float  # shares that a normal wall loses of its radius and its length
    shortening: float
    rv_emptying: float
    twist: float  # radians between apex and base
    swing: Floats  # (2, 3) mm that the base and the apex move with the whole heart
    diastasis: float  # the share of the contraction that is left for the atrium to undo


@dataclass(frozen=True)
class SyntheticPatient:
    seed: int
    kind: Kind
    shape: Shape
    infarct: Infarct
    end_systole: float  # a phase
    muscle: Muscle
    contraction: Contraction
    warp: Floats  # (4, 2) how x and y follow x, y, the height and its square

    @property
    def transmurality(self) -> Floats:
        """(LV vertex,) in the order of `atlas().lv`; 0 outside the scar."""
        return self.infarct.transmurality

    @property
    def scarred(self) -> Mask:
        return self.infarct.transmurality > 0

    def at(self, phases: Floats) -> Floats:
        """(frame, vertex, 3) material points, mm in the template's frame. Phase 0 is end diastole, and 1 the next."""
        how, peak, phases = self.contraction, self.end_systole, np.asarray(phases, float) % 1
        knots = [0, 0.12 * peak, 0.6 * peak, peak, peak + 0.06, peak + 0.26, 0.86, 1]
        course = PchipInterpolator(knots, [0, 0.05, 0.7, 1, 0.94, how.diastasis + 0.06, how.diastasis, 0])(phases)
        early, late = _bump(phases, 0, 0.7 * peak), _bump(phases, 0.9 * peak, peak + 0.28)
        effort = np.outer(course, how.systolic) + np.outer(early, how.early) + np.outer(late, how.late)
        narrowing = np.minimum(how.narrowing * effort, 0.62)
        points = self.muscle.contracted(narrowing, how.shortening * effort, how.rv_emptying * course)
        rest = self.muscle.rays.at(self.muscle.rays.lengths)
        tip, apical = rest[:, 2].argmin(), rest[:, 2] / rest[:, 2].min()
        points[..., 2] -= 0.85 * (points[:, tip, 2:] - rest[tip, 2])  # the pericardium holds the apex
        turned = (points[..., 0] + 1j * points[..., 1]) * np.exp(1j * how.twist * np.outer(course, apical - 1 / 3))
        height = points[..., 2] / 100
        points[..., :2] = np.stack([turned.real, turned.imag, height, height**2], axis=-1) @ self.warp
        return points + course[:, None, None] * (np.column_stack([1 - apical, apical]) @ how.swing)


def draw_patient(seed: int, kind: Kind | str | None = None) -> SyntheticPatient:
    random = np.random.default_rng(seed)
    drawn = list(RANGES)[random.choice(len(RANGES), p=[ranges.share for ranges in RANGES.values()])]
    kind = Kind(kind or drawn)
    infarct = draw_infarct(random) if kind == Kind.INFARCT else no_infarct()
    failure = random.uniform(0, 2.2) * float(infarct.weakness.mean())  # a large infarct dilates and weakens the rest
    shape, points = _draw_shape(kind, failure, random)
    thickness = _draw_thickness(kind, random)
    points = remodelled(points, thickness * (1 - infarct.thinning), infarct.bulge + wall().noise(random, 16))
    contraction = _draw_contraction(kind, infarct, failure, thickness, random)
    oval, skew = random.normal(0, 0.035, 2)
    warp = np.vstack([[(1 + oval, skew), (skew, 1 - oval)], random.normal(0, 4, (2, 2))])
    return SyntheticPatient(seed, kind, shape, infarct, random.uniform(0.3, 0.44), Muscle.of(points), contraction, warp)


def _draw_shape(kind: Kind, failure: float, random: np.random.Generator) -> tuple[Shape, Floats]:
    ranges = RANGES[kind]
    while True:  # some RVs do not fit on their LV
        lv, lv_wall = min(random.uniform(*ranges.lv_volume) * (1 + failure), 420), random.uniform(*ranges.lv_wall)
        shape = Shape(
            lv,
            rv_volume=float(np.clip(135 * (lv / 135) ** 0.5 * random.lognormal(0, 0.22), 60, 300)),
            lv_wall=lv_wall,
            septum=lv_wall * random.uniform(*((1, 1.65) if kind == Kind.HYPERTROPHIC else (0.92, 1.25))),
            rv_wall=random.uniform(3.5, 5),
            apex_wall=max(lv_wall * random.uniform(0.45, 0.85), 3.5),
            sphericity=min(random.uniform(*ranges.sphericity) + 0.08 * failure, 0.9),
        )
        try:
            return shape, build(shape).points
        except ValueError:
            continue


def _draw_thickness(kind: Kind, random: np.random.Generator) -> Floats:
    """(LV vertex,) as a multiple of the template's."""
    at = wall()
    thickness = np.exp(0.09 * at.noise(random, 13))
    if kind == Kind.HYPERTROPHIC:
        focus = at.distances[random.integers(len(thickness))]
        thickness *= 1 + random.uniform(0, 0.5) * np.exp(-0.5 * (focus / 18) ** 2)
    if kind == Kind.DYSSYNCHRONOUS:  # the septum does little work, and wastes
        thickness *= 1 - random.uniform(0, 0.2) * at.facing(SEPTAL, 0.9)
    return thickness


def _draw_contraction(
    kind: Kind, infarct: Infarct, failure: float, thickness: Floats, random: np.random.Generator
) -> Contraction:
    at, ranges = wall(), RANGES[kind]
    ejection = random.uniform(*ranges.ejection) * max(1 - 0.35 * failure, 0.5)
    shortening = ejection * random.uniform(*((0.13, 0.24) if kind == Kind.HYPERTROPHIC else (0.22, 0.34)))
    septal, lateral = at.facing(SEPTAL + random.normal(0, 0.25), 0.9), at.facing(LATERAL, 1.0)
    systolic = 1 + ranges.unevenness * at.noise(random, 13) + random.normal(-0.15, 0.15) * (at.level - 0.55)
    systolic *= 1 - random.uniform(0, 0.6 if kind == Kind.DILATED else 0.3) * (septal - septal.mean())
    systolic /= np.maximum(thickness, 1)  # the thickest muscle shortens least
    early = 0.04 * at.noise(random, 15) - random.uniform(0, 0.2) * infarct.weakness
    late = 0.04 * at.noise(random, 15) + random.uniform(0, 0.3) * infarct.weakness
    if kind == Kind.DYSSYNCHRONOUS:  # the septum flashes inward, and the late lateral wall then stretches it
        block = random.uniform(0.4, 1.1)
        systolic *= 1 - block * septal + 0.2 * block * lateral
        early, late = early + block * (0.5 * septal - 0.25 * lateral), late + 0.2 * block * lateral
    return Contraction(
        systolic * (1 - infarct.weakness),
        early,
        late,
        narrowing=1 - np.sqrt((1 - ejection) / (1 - shortening)),
        shortening=shortening,
        rv_emptying=random.uniform(0.3, 0.55) * min(0.5 + ejection, 1),
        twist=np.radians(random.uniform(12, 26)) * ejection,
        swing=random.normal(0, (1.3, 1.3, 0.7), (2, 3)) + random.normal(0, (1, 1, 0.5)),
        diastasis=random.uniform(0.15, 0.4),
    )


def _bump(phases: Floats, start: float, end: float) -> Floats:
    return np.sin(np.pi * np.clip((phases - start) / (end - start), 0, 1)) ** 2
