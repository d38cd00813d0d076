"""How APD and speed depend on the diastolic interval (DI). All times are in ms."""

import numpy as np

from twin.scenario.schema import Restitution
from twin_solvers.arrays import Floats
from twin_solvers.cells import LONGEST_APD, SHORTEST_APD

_RESTING_CYCLE, _OFFSET, _LONGEST_DI = 1000.0, 20.0, 2000.0


def apd_after(interval: Floats, resting_apd: Floats, keys: Restitution) -> Floats:
    """`resting_apd` is the APD at 60 beats a minute."""
    ratio = (np.clip(interval, 0, _LONGEST_DI) + _OFFSET) / (_RESTING_CYCLE - resting_apd + _OFFSET)
    return np.clip(resting_apd * ratio**keys.apd_exponent, SHORTEST_APD, LONGEST_APD - 1)


def readiness(interval: Floats, keys: Restitution) -> Floats:
    """The share of the rested speed."""
    return 1 - keys.speed_loss * np.exp(-np.maximum(interval, 0) / keys.speed_recovery)


def steady_interval(cycle_length: float, resting_apd: Floats, keys: Restitution) -> Floats:
    """The DI at which DI + APD is the cycle length; 0 where the tissue cannot follow the rate."""
    if cycle_length == _RESTING_CYCLE:
        return cycle_length - resting_apd
    intervals, apds = np.linspace(0, cycle_length, 400), np.linspace(resting_apd.min(), resting_apd.max() + 1, 32)
    steady = [np.interp(cycle_length, intervals + apd_after(intervals, apd, keys), intervals) for apd in apds]
    return np.interp(resting_apd, apds, steady)
