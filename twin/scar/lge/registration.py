"""The LGE's outlines fitted to the twin's wall: a rigid pose, a shift within each slice, and the phase of the beat.

Gauss-Newton steps on robust point-to-surface distances. What the outlines cannot tell stays at its prior.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from twin.anatomy.surfaces import rim_of
from twin.errors import TwinError
from twin.io.contours import Border
from twin.scar.lge.placing import Start
from twin.scar.lge.slab import Slab
from twin.scar.lge.wall import Sheet, Wall
from twin_solvers.arrays import Floats, Mask, dot, reject, unit
from twin_solvers.mesh import area_vectors
from twin_solvers.proximity import MovingSurface

MAX_RESIDUAL, MAX_RV_RESIDUAL = 2.0, 8.0  # mm
_BREATHING = 4.0  # mm, the standard deviation of a slice's shift
_PHASE, _PHASES = (0.2, 0.5), (-0.5, 1.2)  # the prior's mean and deviation, and the limits
_DRAWING = 0.7  # mm by which one border is drawn further out on LGE than on cine
# mm. Errors run along an outline, so each point counts for less than its own distance suggests.
_ERRORS = (3.0, 3.0, 7.0)  # of the endocardium, the epicardium and the RV
_SCALES = (8, 8, 4, 4, *12 * (2,))  # mm, of Cauchy's loss at each step
_SHEETS = {Border.LV_ENDOCARDIUM: 0, Border.LV_EPICARDIUM: 1, Border.RV_SEPTUM: 1, Border.RV_ENDOCARDIUM: 2}
_TURN, _MOVE, _BEAT, _BORDERS, _SLICES = slice(0, 3), slice(3, 6), 6, slice(7, 10), slice(10, None)


@dataclass(frozen=True)
class Registration:
    slab: Slab  # in the heart's frame
    phase: float  # 0 at end diastole and 1 at end systole
    residual: float = 0.0  # mm, the mean distance of the LV's outlines from its surfaces
    rv_residual: float = 0.0
    overlap: float = 1.0  # the share of those outlines that lie beside the twin's wall, and not beyond its base
    cost: float = 0.0
    notes: tuple[str, ...] = ()


class _Target:
    """One of the wall's surfaces."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.surface = sheet, MovingSurface(sheet.points[0], sheet.faces)
        self.at_rim = np.isin(sheet.faces, rim_of(sheet.faces)).sum(axis=1) > 0

    def measure(self, probes: Floats, phase: float) -> tuple[Floats, Floats, Floats, Mask]:
        """Each probe's normal and distance, the surface's motion along that, and whether it is within the rim."""
        points = self.sheet.at(phase)
        faces, feet = self.surface.nearest(points, probes)
        corners = self.sheet.faces[faces]
        normals, motion = unit(area_vectors(points, corners)), np.diff(self.sheet.points[:, corners], axis=0)[0]
        beyond = self.at_rim[faces] & (np.linalg.norm(reject(probes - feet, normals), axis=1) > 3)
        return normals, dot(probes - feet, normals), dot(motion.mean(axis=1), normals), ~beyond


def register(starts: list[Start], wall: Wall) -> Registration:
    targets = [_Target(sheet) for sheet in (wall.inner, wall.outer, wall.right) if sheet]
    return min((_descend(start, targets) for start in starts), key=lambda found: found.cost)


def check(found: Registration) -> None:
    if found.overlap < 0.5:
        cause = f"{100 - 100 * found.overlap:.0f}% of its outlines lie beyond the twin's base"
    elif found.residual > MAX_RESIDUAL:
        cause = (
            f"its outlines stay {found.residual:.1f} mm from the twin's LV on average, and {MAX_RESIDUAL:g} is allowed"
        )
    elif found.rv_residual > MAX_RV_RESIDUAL:
        cause = (
            f"its RV stays {found.rv_residual:.0f} mm from the twin's on average, and {MAX_RV_RESIDUAL:g} is allowed"
        )
    else:
        return
    raise TwinError(
        f"the registration failed: {cause}. Check that it is this patient's, and its labels and voxel sizes."
    )


def _descend(start: Start, targets: list[_Target]) -> Registration:
    slab = start.slab
    points, borders, slices = slab.outlines()
    sheets = np.array([_SHEETS[border] for border in borders])
    chosen = np.flatnonzero(sheets < len(targets))[::2]
    points, slices, sheets = points[chosen], slices[chosen], sheets[chosen]
    axes, centre, rows = slab.axes, slab.centres.mean(axis=0), np.arange(len(points))
    turns = np.radians([start.tilt, start.tilt, start.roll])
    spreads = np.r_[turns, 3 * [start.shift], _PHASE[1], 3 * [_DRAWING], 2 * len(slab.planes) * [_BREATHING]]
    prior = np.where(np.arange(len(spreads)) == _BEAT, _PHASE[0], 0.0)
    state, errors = prior.copy(), np.array(_ERRORS)[sheets]

    def pose() -> tuple[Floats, Floats]:
        matrix = Rotation.from_rotvec(state[_TURN] @ axes).as_matrix().T
        return matrix, (state[_SLICES].reshape(-1, 2) @ axes[:2] - centre) @ matrix + centre + state[_MOVE] @ axes

    for scale in _SCALES:
        matrix, offsets = pose()
        moved = points @ matrix + offsets[slices]
        normals, distances, motions, used = _measure(targets, moved, sheets, state[_BEAT])
        residuals, slopes = distances - state[_BORDERS][sheets], np.zeros((len(points), len(state)))
        slopes[:, _TURN], slopes[:, _MOVE] = np.cross(moved - centre, normals) @ axes.T, normals @ axes.T
        slopes[:, _BEAT], slopes[rows, _BORDERS.start + sheets] = -motions, -1
        slopes[rows[:, None], _SLICES.start + 2 * slices[:, None] + (0, 1)] = normals @ (axes[:2] @ matrix).T
        weighted = slopes.T * (used / (1 + (residuals / scale) ** 2) / errors**2)
        step = np.linalg.solve(
            weighted @ slopes + np.diag(spreads**-2), (prior - state) / spreads**2 - weighted @ residuals
        )
        state += step
        state[_BEAT] = np.clip(state[_BEAT], *_PHASES)
        if scale == _SCALES[-1] and np.abs(slopes @ step).mean() < 0.02:
            break
    losses = scale**2 * np.log1p(np.where(used, residuals / scale, 1) ** 2) / errors**2
    cost, of_lv = start.handicap * (losses.sum() + (((state - prior) / spreads) ** 2).sum()), sheets < 2
    left, right = (np.abs(distances[side & used]).sum() / max((side & used).sum(), 1) for side in (of_lv, ~of_lv))
    return Registration(slab.moved(*pose()), state[_BEAT], left, right, used[of_lv].mean(), cost, start.notes)


def _measure(targets: list[_Target], points: Floats, sheets: np.ndarray, phase: float) -> tuple[np.ndarray, ...]:
    found = np.zeros_like(points), np.zeros(len(points)), np.zeros(len(points)), np.zeros(len(points), bool)
    for number in np.unique(sheets):
        for whole, part in zip(found, targets[number].measure(points[sheets == number], phase), strict=True):
            whole[sheets == number] = part
    return found
