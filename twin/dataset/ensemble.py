"""The variables and notes of a calibration and its ensemble."""

import numpy as np
from scipy.special import stdtrit

from twin.anatomy.heart import Heart
from twin.anatomy.sites import describe, locate
from twin.dataset.layout import in_file_order, stack
from twin.physiology.synchrony import synchrony
from twin.scenario.schema import Site
from twin.simulation import Outcome
from twin.studies.calibration.calibrated import Calibrated
from twin.studies.calibration.fits import Fit
from twin.variables import MEMBER_MEASURES
from twin_solvers.arrays import Floats, finite_or_nan

_UNSAMPLED = 3.0  # ms of error that no member varies: the mesh, and where each junction lies
_DIRECTIONS = ("left", "back", "head")


def ensemble_values(heart: Heart, members: list[Outcome]) -> dict[str, np.ndarray]:
    """One case's last beat on every member."""
    times = np.array([in_file_order(heart, finite_or_nan(outcome.beats[-1].times)) for outcome in members])
    count, mean, deviation = len(members), times.mean(axis=0), times.std(axis=0, ddof=1)
    reach = np.float32(stdtrit(count - 1, 0.95) * np.sqrt(1 + 1 / count)) * np.hypot(
        deviation, _UNSAMPLED
    )  # for one more draw
    length = members[0].ecg.shape[1]  # the time axis is the best fit's
    maps = [synchrony(heart, outcome.beats[-1].times, outcome.muscle) for outcome in members]
    return {
        f"member_{name}": np.array(
            [row[name] if name in row else getattr(m.measures[-1], name) for m, row in zip(members, maps, strict=True)]
        )
        for name in MEMBER_MEASURES
    } | {
        "member_activation_time": times,
        "member_ecg": stack({i: m.ecg[:, :length].astype(np.float32) for i, m in enumerate(members)}, count),
        "activation_time_sd": deviation,
        "activation_time_low": np.maximum(mean - reach, 0),
        "activation_time_high": mean + reach,
    }


def fitted_values(calibrated: Calibrated) -> tuple[list[str], Floats]:
    """The names of the single numbers that were fitted, and their (member, parameter) values."""
    rows = [_numbers(fit) for fit in calibrated.fits]
    names = list(dict.fromkeys(name for row in rows for name in row if name in rows[0] or name.startswith("block.")))
    return names, np.array([[row.get(name, np.nan) for name in names] for row in rows])


def _numbers(fit: Fit) -> dict[str, float]:
    numbers = {f"block.{block.site}": block.hold for block in fit.blocks}
    for case, position in fit.origins.items():
        numbers |= {f"origin.{case}.{axis}": value for axis, value in zip("xyz", position, strict=True)}
    for key, value in fit.keys.items():
        if np.ndim(value) == 0:
            numbers[key] = value
        elif np.ndim(value) == 1:
            numbers |= {f"{key}.{direction}": part for direction, part in zip(_DIRECTIONS, value, strict=True)}
    return numbers | {"gain": fit.gain}


def findings_of(calibrated: Calibrated) -> list[str]:
    """The blocks and origins that the fit found."""
    fits, heart, notes = calibrated.fits, calibrated.simulator.heart, []
    for block in fits[0].blocks:
        agreeing = sum(block.site in [found.site for found in fit.blocks] for fit in fits)
        notes.append(
            f"The fit found a block of the {block.site.replace('_', ' ')} that holds the wave up {block.hold:.0f} ms"
            + f", as did {agreeing} of its {len(fits)} members" * (len(fits) > 1)
            + ". Every case has it."
        )
    for case, origin in fits[0].origins.items():
        scatter = max(np.linalg.norm(np.subtract(fit.origins[case], origin)) for fit in fits)
        notes.append(
            f"{case}: the beat starts {describe(heart, locate(heart, Site(xyz=origin)))}."
            + f" The ensemble's origins lie within {scatter:.0f} mm of there." * (len(fits) > 1)
        )
    return notes
