"""How many of a clip's frames make one heartbeat, and whether they hold both its ends."""

import numpy as np

from twin.errors import TwinError
from twin.io.echo import Echo
from twin_solvers.arrays import Floats

_SHORTEST_CYCLE = 6  # frames
_BLOCK = 5.0  # mm; speckle and noise average out over it
_DIP = 0.15  # of the range of the frames' unlikeness
_DEPTH = 0.4  # a repeat is less unlike than this share of the way from neighbouring frames to the most unlike
_STILL = 1.3  # a clip whose unlikeness spans less than this factor shows no beat
_IRREGULARITY = 0.25  # of the mean cycle's length
_OPEN_ENDS = 2.0  # times the largest change of volume between frames, from the last frame to the first
_EMPTYING = 0.6  # of that change; the LV comes to rest at end systole


def first_cycle(echo: Echo) -> int:
    """The frames up to the first that repeats frame 0; all of them if the clip does not go on into a second beat.

    Frames grow unlike with the time between them, are alike again after one beat, and then part once more.
    """
    frames = len(echo.images)
    if frames < _SHORTEST_CYCLE + 2:
        return frames
    from scipy.signal import find_peaks

    squares = _unlikeness(echo)
    by_lag = np.array([squares.diagonal(lag).mean() for lag in range(1, frames)])
    highest = by_lag[0] + _DEPTH * (by_lag.max() - by_lag[0])
    dips = 1 + find_peaks(-by_lag, height=-highest, prominence=_DIP * np.ptp(by_lag))[0]
    # A filling heart passes through the shapes of an emptying one, but moves the other way.
    same_way = -np.diff(np.diff(squares, axis=0), axis=1)  # twice the products of the frames' changes
    lags = [lag for lag in dips if lag >= _SHORTEST_CYCLE and same_way.diagonal(lag).mean() > 0]
    if not lags or by_lag.max() < _STILL * by_lag.min():
        return frames
    mean, leeway = int(lags[0]), round(_IRREGULARITY * lags[0])
    near = range(mean - leeway, min(mean + leeway + 1, frames))
    return min(near, key=lambda lag: squares.diagonal(lag)[: mean // 2].mean())


def check_timing(volumes: Floats, given: int) -> list[str]:
    """Notes, from the LV's (frame,) volumes in the first cycle of a clip of `given` frames."""
    if given == 1:
        return ["The echo has one frame, which was taken as end diastole. It gives no ejection fraction or strain."]
    if given < _SHORTEST_CYCLE:
        return [
            f"The echo has only {given} frames. The fullest was taken as end diastole, the emptiest as end systole."
        ]
    if len(volumes) < given:
        return [
            f"The clip goes on into another beat. Its first cycle was used: frames 0-{len(volumes) - 1} of {given}."
        ]
    steps = np.abs(np.diff(volumes))
    if abs(volumes[-1] - volumes[0]) <= _OPEN_ENDS * steps.max():
        return []
    if any(volumes[end] == volumes.min() and steps[end] > _EMPTYING * steps.max() for end in (0, -1)):
        raise TwinError(
            "the clip holds part of a beat, and lacks end systole. Give a whole cycle, or end diastole and end "
            "systole, or end diastole alone."
        )
    return ["The clip seems to hold only part of a beat. EDV and ESV are the largest and smallest volumes in it."]


def _unlikeness(echo: Echo) -> Floats:
    """(frame, frame) squared differences between coarse copies."""
    shape = np.array(echo.images.shape[1:])
    sides = np.clip(np.rint(_BLOCK / np.linalg.norm(echo.affine[:3, :3], axis=0)), 1, shape).astype(int)
    coarse = []
    for volume in echo.images:
        for side in sides:
            blocks = volume[: len(volume) // side * side].reshape(-1, side, *volume.shape[1:])
            volume = np.moveaxis(blocks.sum(axis=1, dtype=np.float32), 0, 2)
        coarse.append(volume.ravel())
    centred = coarse - np.mean(coarse, axis=0, dtype=float)
    products = centred @ centred.T
    return products.diagonal() + products.diagonal()[:, None] - 2 * products
