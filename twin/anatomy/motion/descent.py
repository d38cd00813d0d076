"""The coefficients of the template's modes in every frame, and the steps that improve them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from twin.anatomy.motion import evidence, periodic, tissue
from twin.anatomy.motion.atlas import atlas, face_areas, wall_normals
from twin.anatomy.motion.modes import GLOBAL_MODES, modes
from twin.anatomy.motion.stack import Stack, in_short_axis
from twin.io.contours import Border, Contours
from twin_solvers.arrays import Floats

_SHIFT = 1.5  # mm; the scale of a slice's shift, whose tails are heavy: most breath-holds agree, and a few are far off
_DAMPING = 0.3


@dataclass(frozen=True)
class Stage:
    modes: int | None  # how many are free; None for all
    stiffness: float  # multiplies the prior
    tolerance: float  # mm; a point this far off counts half


@dataclass(frozen=True)
class Estimate:
    """The slices' shifts come first among the coefficients, three for each."""

    fields: Floats  # (vertex and slice, 3, coefficient) mm
    coefficients: Floats  # (frame, coefficient)
    expected: Floats  # (coefficient,) the prior's mean
    slices: int

    def points(self) -> Floats:
        """(frame, vertex and slice, 3)"""
        moves = self.coefficients.astype(np.float32) @ self.fields.reshape(-1, self.fields.shape[2]).T
        moves = moves.reshape(len(moves), -1, 3)
        moves[:, : -self.slices] += atlas().points
        return moves


def first_estimate(contours: Contours, stack: Stack) -> Estimate:
    """The template scaled to each frame, on a straight line through the slices; those far off it start shifted."""
    slices, count, fields = len(contours.names), len(atlas().points), modes().fields
    joined = np.zeros((count + slices, 3, 3 * slices + fields.shape[2]), np.float32)
    joined[:count, :, 3 * slices :] = fields
    centres = np.ma.median(np.ma.masked_invalid(stack.cavity.centres), axis=0).filled(np.nan)
    seen = np.isfinite(centres[:, 0])
    tilt, origin = np.transpose([stats.siegelslopes(centres[seen, axis], stack.levels[seen]) for axis in range(2)])
    astray = np.nan_to_num(origin + np.outer(stack.levels, tilt) - centres)
    coefficients = np.zeros((contours.frames, joined.shape[2]))
    # A breath moves the heart in any direction, but only views that cross can tell a move out of a slice's plane.
    outlined = np.unique(contours.slice[contours.border <= Border.RV_EPICARDIUM])  # landmarks cannot place a slice
    parallel = in_short_axis(contours)[outlined].all()
    for number, normal in zip(outlined, contours.normals[outlined], strict=True):
        free = np.eye(3) - parallel * np.outer(normal, normal)
        joined[count + number, :, 3 * number : 3 * number + 3] = _SHIFT * free
        coefficients[:, 3 * number : 3 * number + 2] = astray[number] / _SHIFT
    moves = np.stack([_scaled(stack, frame, tilt, origin) - atlas().points for frame in range(contours.frames)])
    broad = fields[::5, :, :GLOBAL_MODES].reshape(-1, GLOBAL_MODES)
    solved = np.linalg.lstsq(broad, moves[:, ::5].reshape(contours.frames, -1).T)[0].T
    coefficients[:, 3 * slices : 3 * slices + GLOBAL_MODES] = solved
    expected = coefficients.mean(axis=0)
    expected[: 3 * slices] = 0
    return Estimate(joined, coefficients, expected, slices)


def _scaled(stack: Stack, frame: int, tilt: Floats, origin: Floats) -> Floats:
    parts, (inward, deeper) = atlas(), modes().fields[..., GLOBAL_MODES - 3 : GLOBAL_MODES - 1].transpose(2, 0, 1)
    radii = np.hypot(*parts.points[:, :2].T)
    widest, furthest = parts.lv[radii[parts.lv].argmax()], parts.rv[parts.points[parts.rv, 0].argmin()]
    scale = stack.outer_radius[frame] / (0.97 * radii[parts.across[widest]])
    narrowing = 0.97 * radii[widest] - min(stack.radius[frame], stack.outer_radius[frame] - 3) / scale
    points = parts.points + inward * narrowing / np.linalg.norm(inward[widest])
    if np.isfinite(reach := stack.rv_reach[frame]):
        deepening = (-reach / scale - points[furthest, 0]) / deeper[furthest, 0]
        points += deeper * np.clip(deepening, -1.5, 2)
    length = stack.lv_base[frame] - stack.lv_tip[frame]
    height = stack.lv_base[frame] - length * points[:, 2] / points[parts.lv, 2].min()
    return np.column_stack([scale * points[:, :2] + origin + np.outer(height, tilt), height])


def _anchors(points: Floats, weights: Floats, levels: Floats) -> Iterator[periodic.Rows]:
    """The heart stays where the slices have it on average.

    Parallel slices cannot tell a drift of the breath-holds from a leaning heart, so it also leans as they do.
    """
    shifts, frame = len(atlas().points) + np.arange(len(weights)), np.repeat(np.arange(len(points)), 3)
    means = [weights / weights.sum()]
    if np.isfinite(levels[weights > 0]).all():
        heights = weights * np.nan_to_num(levels - means[0] @ np.nan_to_num(levels))
        means.append(heights / np.abs(heights).sum())
    for shares in means:
        slopes = np.tile(np.eye(3)[:, None] * shares[:, None], (len(points), 1, 1))
        residuals = (shares @ points[:, shifts]).ravel()
        yield periodic.Rows(frame, np.tile(shifts, (len(frame), 1)), slopes, residuals, 30.0)


def improve(estimate: Estimate, given: evidence.Evidence, stage: Stage) -> tuple[Estimate, evidence.Matches]:
    """One step, and the matches that it started from."""
    contours, points, shifts = given.contours, estimate.points(), 3 * estimate.slices
    areas = face_areas(points, atlas().triangles)
    normals = wall_normals(areas)
    found = evidence.match(given, points, normals)
    terms = [
        *evidence.wall_rows(found, stage.tolerance),
        *evidence.landmark_rows(contours, points, normals, stage.tolerance),
        *evidence.end_rows(contours, given.stack, points),
        *tissue.limit_rows(points, areas, normals),
        tissue.cut_face_rows(points, normals),
        tissue.rv_wall_rows(points, areas, normals, seen=Border.RV_EPICARDIUM in contours.border),
        *(tissue.volume_rows(points) if contours.frames > 1 else []),
    ]
    mobility = np.concatenate([np.full(shifts, 1e-3), modes().mobility[: stage.modes]])
    prior, free = periodic.precisions(mobility, contours.frames), slice(len(mobility))
    prior[:, shifts + GLOBAL_MODES :] *= stage.stiffness
    squares = (estimate.coefficients[0, :shifts].reshape(-1, 3) ** 2).sum(axis=1)
    steadiness = 5 / (3 + squares)  # as for Student's t
    prior[0, :shifts] *= np.repeat(steadiness, 3)
    terms += _anchors(points, steadiness * np.isin(np.arange(estimate.slices), found.slice), given.stack.levels)
    offsets = (estimate.coefficients - estimate.expected)[:, free]
    coefficients = estimate.coefficients.copy()
    fields = np.ascontiguousarray(estimate.fields[..., free])
    coefficients[:, free] += periodic.step(terms, fields, offsets, prior, _DAMPING)
    return replace(estimate, coefficients=coefficients), found
