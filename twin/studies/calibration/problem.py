"""The misfit of every fitted QRS, under one hypothesis about blocks and origins."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from twin.scenario.schema import Block
from twin.studies.calibration.descent import Point
from twin.studies.calibration.fits import Fit, plain
from twin.studies.calibration.poses import pose_of
from twin.studies.calibration.qrs import Qrs, QrsModel
from twin.studies.calibration.sensitivity import SPEEDS, sensitivity
from twin.studies.calibration.unknowns import GAIN, ROTATION, SHIFT, SLOWING, Space, nudged
from twin_solvers.arrays import Floats

SHARP = 2.0  # ms of blur in the final fit, which hides the sketch's roughness
_NUDGE = 0.05  # ms or m/s; the tree's times are linear in its delays and nearly so in its speeds
_TIMING = np.array([[0.25, -0.8], [0, 0.8]])  # from errors in the bounds to residuals of onset and duration, 1/ms
_TRUST = 0.04  # the error of the linear lead field, as a residual, over the square of the change of pose
_DOUBT = 4.0  # beyond this, such a residual grows only slowly, since a delineation can be wrong


def lag_key(index: int) -> str:
    """The simulated time of a recording's QRS onset."""
    return f"lag:{index}"


def block_key(site: str) -> str:
    """The delay at that block."""
    return f"block:{site}"


@dataclass(frozen=True)
class Problem:
    space: Space
    models: tuple[QrsModel, ...]
    anchor: Fit  # whose gain and repolarisation the models were made with
    surprise: float  # twice the negative log of the hypothesis's prior probability
    handicap: float  # multiplies its cost when it is ranked
    origins: dict[str, int] = field(default_factory=dict)  # the sketch's node from which some cases' beats start
    tree_slopes: tuple[Floats, ...] = ()  # for each model, what `sensitivity` takes

    @property
    def _tree_keys(self) -> list[str]:
        return [key for key in self.space.columns if key.startswith(("conduction.purk", "conduction.fasc", "block:"))]

    def prepared(self) -> "Problem":
        """With the derivatives of the tree's times, by differences."""
        values, slopes = self.space.values(np.zeros(self.space.size)), []
        fits = [self._fit(each) for each in [values, *nudged(values, self._tree_keys, _NUDGE)]]
        for model in self.models:
            trees = (model.sketch.wiring.tree(fit.applied(model.target.case).settings.conduction) for fit in fits)
            times = np.nan_to_num(
                [np.r_[t.cable_times, t.junction_times.T.ravel(), t.hv_interval] for t in trees], posinf=0
            )
            slopes.append((times[1:] - times[0]).T / _NUDGE)
        return replace(self, tree_slopes=tuple(slopes))

    def fit(self, position: Floats) -> Fit:
        return self._fit(self.space.values(position))

    def _fit(self, values: dict[str, Floats]) -> Fit:
        sketch, keys, blocks = self.models[0].sketch, dict(self.anchor.keys), []
        for key, value in values.items():
            kind, _, name = key.partition(":")
            if kind == "block":
                blocks.append(Block.model_validate({"site": name, "delay": plain(value)}))
            elif kind not in ("lag", GAIN):
                keys[key] = plain(value)
        points = sketch.simulator.heart.volume.points
        origins = {case: plain(points[sketch.nodes[node]]) for case, node in self.origins.items()}
        return Fit(self.anchor.start, keys, float(np.exp(values[GAIN])), tuple(blocks), origins)

    def evaluate(self, position: Floats, blur: float = SHARP) -> Point:
        values = self.space.values(position)
        fit = self._fit(values)
        parts = [self._compare(index, fit, float(values[lag_key(index)]), blur) for index in range(len(self.models))]
        parts.append(self._extrapolation(values))
        return Point(
            position,
            np.concatenate([residuals for residuals, _ in parts]),
            lambda: np.hstack([slopes() for _, slopes in parts]).T @ self.space.slopes(position),
        )

    def _extrapolation(self, values: dict[str, Floats]) -> tuple[Floats, Callable[[], Floats]]:
        """Keeps the pose within reach of the one that was solved."""
        moved, rows = np.append(values[ROTATION], values[SHIFT]) - self.models[0].pose, np.zeros((self.space.size, 6))
        distance = np.linalg.norm(moved)
        slopes = _TRUST * (distance * np.eye(6) + np.outer(moved, moved) / (distance + 1e-9))
        rows[np.r_[self.space.columns[ROTATION], self.space.columns[SHIFT]]] = slopes
        return _TRUST * distance * moved, lambda: rows

    def _compare(self, index: int, fit: Fit, lag: float, blur: float) -> tuple[Floats, Callable[[], Floats]]:
        """One recording's residuals, and their (value, residual) derivatives."""
        model, columns, gain = self.models[index], self.space.columns, fit.gain / self.anchor.gain
        target, settings = model.target, fit.applied(model.target.case).settings
        pathways, rays = model.activate(settings)
        qrs, differentiate = model.simulate(rays.times[: pathways.heart_nodes] - lag, pose_of(settings))
        mistimed = (qrs.bounds - (0, target.beat.measures.qrs_duration)) @ _TIMING / _DOUBT

        def whiten(change: Qrs) -> Floats:
            timing = change.bounds @ _TIMING / np.hypot(1, mistimed)
            return np.concatenate([target.whiten(gain * change.voltages, target.qrs, blur), timing], axis=-1)

        def slopes() -> Floats:
            found = differentiate(sensitivity(rays, pathways, settings, self.tree_slopes[index]))
            tree, speeds, pose, delay, stretch = map(whiten, found)
            by_key = dict(zip(SPEEDS, speeds, strict=True)) | {ROTATION: pose[:3], SHIFT: pose[3:]}
            by_key[SLOWING] = (stretch + lag * delay) / (1 - settings.conduction.slowing)
            by_key = {key: rows for key, rows in by_key.items() if key in columns and fit.gives(target.case, key)}
            rows = np.zeros((self.space.size, len(delay)))
            rows[np.r_[tuple(columns[key] for key in self._tree_keys)]] = tree
            for key, row in (by_key | {lag_key(index): -delay, GAIN: whiten(Qrs(qrs.voltages, np.zeros(2)))}).items():
                rows[columns[key]] = row
            return rows

        errors = target.whiten(gain * qrs.voltages - target.voltages(target.qrs), target.qrs, blur)
        return np.append(errors, _DOUBT * np.arcsinh(mistimed)), slopes
