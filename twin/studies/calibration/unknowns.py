"""What is fitted, within which bounds, and what is expected of it beforehand.

Each value is a logistic function of normal variables, so it never leaves its bounds and its prior is the unit ball.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.special import expit, logit

from twin.physiology.wall_tables import on_cup, on_walls, table_places
from twin.scenario.fields import value_at
from twin.scenario.schema import Settings
from twin_solvers.arrays import Floats

FIBRE, SHEET, NORMAL, MID_SEPTUM = (f"conduction.speed.{name}" for name in ("fibre", "sheet", "normal", "mid_septum"))
JUNCTION = "conduction.purkinje.junction_delay"
LAYER, SLOWING = "conduction.endocardium.speed", "conduction.slowing"
ROTATION, SHIFT = "torso.heart_rotation", "torso.heart_shift"
GAIN = "gain"  # its logarithm

# Lowest and highest value, and the prior's standard deviation on the logistic scale. The speeds span those of Camps et
# al. (2025) and Gillette et al. (2021).
_RANGES = {
    FIBRE: (0.6, 0.7, 1.4),
    SHEET: (0.25, 0.6, 1.4),
    NORMAL: (0.2, 0.48, 1.4),
    MID_SEPTUM: (0.2, 1.0, 1.2),
    LAYER: (0.7, 1.9, 1.2),
    JUNCTION: (2, 16, 1.4),
    "conduction.purkinje.network_speed": (1.2, 3.0, 1.0),
    "conduction.fascicles.lv_anterior.delay": (0, 25, 1.0),
    "conduction.fascicles.lv_posterior.delay": (0, 25, 1.0),
    "conduction.fascicles.lv_septal.delay": (0, 25, 1.0),
    "conduction.fascicles.rv_septal.delay": (0, 35, 0.8),
    "conduction.fascicles.rv_moderator.delay": (0, 35, 0.8),
}
_LOCAL_DELAYS, _BESIDE_LEFT_BLOCK = (-10.0, 30.0), (-10.0, 20.0)  # ms
_MOST_TURN, _MOST_SHIFT = 20.0, 20.0  # degrees and mm, along each axis
_MARGIN = 0.15  # share of its range that the centre of a prior keeps from each bound
_CENTRAL = 0.4  # likewise, for a speed or delay that the scenario leaves at its default
_PATCH = 18.0  # mm over which a wall table's values are alike


@dataclass(frozen=True)
class Unknown:
    key: str
    low: Floats  # in the shape of the key's value
    high: Floats
    usual: Floats
    spread: Floats  # (value, value) square root of the prior's covariance, on the logistic scale

    @classmethod
    def within(cls, key: str, low: Any, high: Any, usual: Any, spread: Any) -> "Unknown":
        """The bounds give way to a usual value outside them, since the user chose it."""
        usual = np.array(usual, float)
        low, high = np.minimum(low, usual), np.maximum(high, usual)
        return cls(key, low, high, usual, spread if np.ndim(spread) else spread * np.eye(usual.size))

    @classmethod
    def around(cls, key: str, usual: Any, reach: float, deviation: float) -> "Unknown":
        return cls.within(key, np.subtract(usual, reach), np.add(usual, reach), usual, 2 * deviation / reach)


@dataclass(frozen=True)
class Space:
    unknowns: tuple[Unknown, ...]

    @cached_property
    def columns(self) -> dict[str, slice]:
        ends = np.cumsum([0] + [unknown.usual.size for unknown in self.unknowns])
        return {unknown.key: slice(ends[i], ends[i + 1]) for i, unknown in enumerate(self.unknowns)}

    @cached_property
    def _scale(self) -> tuple[Floats, Floats, Floats, Floats]:
        low, high, usual = (
            np.concatenate([getattr(unknown, name).ravel() for unknown in self.unknowns])
            for name in ("low", "high", "usual")
        )
        centre = logit(np.clip((usual - low) / (high - low), _MARGIN, 1 - _MARGIN))
        return low, high - low, centre, block_diag(*(unknown.spread for unknown in self.unknowns))

    @property
    def size(self) -> int:
        return len(self._scale[0])

    def values(self, position: Floats) -> dict[str, Floats]:
        low, width, centre, spread = self._scale
        flat = low + width * expit(centre + spread @ position)
        return {unknown.key: flat[self.columns[unknown.key]].reshape(unknown.usual.shape) for unknown in self.unknowns}

    def slopes(self, position: Floats) -> Floats:
        """(value, position) derivatives of the values, end to end."""
        _, width, centre, spread = self._scale
        share = expit(centre + spread @ position)
        return (width * share * (1 - share))[:, None] * spread

    def moved(self, position: Floats, values: dict[str, Any]) -> Floats:
        """The position at which some keys have other values."""
        low, width, centre, spread = self._scale
        position = position.copy()
        for key in values.keys() & self.columns.keys():
            at = self.columns[key]
            share = np.clip((np.ravel(values[key]) - low[at]) / width[at], 2e-3, 1 - 2e-3)
            position[at] = np.linalg.solve(spread[at, at], logit(share) - centre[at])
        return position


def nudged(values: dict[str, Floats], keys: list[str], step: float) -> list[dict[str, Floats]]:
    """Copies of the values, each with one entry of one of the keys raised."""
    steps = ((key, row.reshape(values[key].shape)) for key in keys for row in step * np.eye(values[key].size))
    return [values | {key: values[key] + change} for key, change in steps]


def conduction_unknowns(settings: Settings, has_rv: bool, left_blocked: bool) -> list[Unknown]:
    """A late right bundle would only undo part of a block of the left, so beside one it keeps its usual timing."""
    fixed = [
        key for key in _RANGES if (".rv_" in key and (left_blocked or not has_rv)) or (key == MID_SEPTUM and not has_rv)
    ]
    unknowns = [
        Unknown.within(key, low, high, _usual(settings, key, low, high), spread)
        for key, (low, high, spread) in _RANGES.items()
        if key not in fixed
    ]
    for side in ("lv", "rv")[: 1 + has_rv]:
        low, high = _BESIDE_LEFT_BLOCK if left_blocked and side == "rv" else _LOCAL_DELAYS
        unknowns.append(wall_table(settings, f"conduction.purkinje.{side}_delays", (6, 10), low, high, 1.0))
    return unknowns


def _usual(settings: Settings, key: str, low: float, high: float) -> float:
    """The defaults are one of many sets that give a healthy ECG, so the prior leans from them toward mid-range."""
    value = value_at(settings, key)
    if value != value_at(Settings(), key) or "fascicles" in key:
        return float(value)
    return float(np.clip(value, low + _CENTRAL * (high - low), high - _CENTRAL * (high - low)))


def wall_table(settings: Settings, key: str, shape: tuple[int, int], low: float, high: float, spread: float) -> Unknown:
    places = table_places(*shape)
    usual = on_walls(value_at(settings, key), (), np.zeros(len(places), bool), *places.T).reshape(shape)
    likeness = np.exp(-cdist(on_cup(places), on_cup(places), "sqeuclidean") / (2 * _PATCH**2))
    return Unknown.within(
        key, low, high, usual, spread * np.linalg.cholesky(0.75 * likeness + 0.25 * np.eye(len(places)))
    )


def body_unknowns(settings: Settings, in_millivolts: bool) -> list[Unknown]:
    """Measured electrodes leave less doubt about where the heart lies."""
    torso, (turn, shift) = settings.torso, (6, 5) if settings.electrodes else (12, 9)
    return [
        Unknown.around(ROTATION, np.clip(torso.heart_rotation, -35, 35), _MOST_TURN, turn),
        Unknown.around(SHIFT, np.clip(torso.heart_shift, -20, 20), _MOST_SHIFT, shift),
        Unknown.around(GAIN, 0.0, np.log(8), 0.5 if in_millivolts else 1.5),
    ]
