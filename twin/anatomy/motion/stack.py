"""What the short-axis stack says before any fit: the heart's pose, its size in each frame, and where it ends."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, stats

from twin.anatomy.frame import Frame, posed
from twin.errors import TwinError
from twin.io.contours import Border, Contours, View
from twin.io.slices import MIN_SLICES
from twin.scenario.schema import Axis
from twin_solvers.arrays import Floats, Ints, Mask, dot, reject, unit

RV_BORDERS = (Border.RV_SEPTUM, Border.RV_ENDOCARDIUM)
OUTER_BORDERS = (Border.LV_EPICARDIUM, Border.RV_SEPTUM)
LV_VALVES = (Border.MITRAL_VALVE, Border.AORTIC_VALVE)
# In images with no pose, x runs right and y down. Scanners show the RV to the left: 171° ± 28° in ACDC's 70 stacks.
_SEPTUM_AS_SHOWN = np.array([-1.0, 0.16, 0])
_FEWEST_POINTS = 5  # of a ring
_RADII = (7.0, 65.0)  # mm, of the LV's cavity at its largest
_SPANS = (15.0, 170.0)  # mm, from its first slice to its last
_SHORTENING = 0.5  # of the LV's length, for each share that its cavity's radius loses


@dataclass(frozen=True)
class Rings:
    """A circle through some borders in each frame and short-axis slice; NaN where there are too few points."""

    centres: Floats  # (frame, slice, 2)
    radii: Floats  # (frame, slice)


@dataclass(frozen=True)
class Stack:
    """In the heart's own frame. Levels are positions along its axis, and rise toward the base."""

    levels: Floats  # (slice,) NaN in other views
    gap: float  # between slices
    cavity: Rings
    outside: Rings
    radius: Floats  # (frame,) of the cavity, in the slices where it is widest
    outer_radius: Floats  # (frame,)
    rv_reach: Floats  # (frame,) from the LV's axis to the RV's free wall; NaN without an RV
    lv_base: Floats  # (frame,) levels
    lv_tip: Floats
    rv_base: Floats  # NaN without an RV
    rv_tip: Floats

    @property
    def fullest(self) -> int:
        return int(np.argmax(self.radius**2 * (self.lv_base - self.lv_tip)))


def in_short_axis(contours: Contours) -> Mask:
    return np.array([view == View.SHORT_AXIS for view in contours.views], bool)


def has_rv(contours: Contours) -> bool:
    return bool(np.isin(contours.border, Border.RV_ENDOCARDIUM)[in_short_axis(contours)[contours.slice]].any())


def find_pose(contours: Contours) -> Frame:
    """The apex is where the heart narrows, unless valves say otherwise; the septum is where the RV is."""
    short = in_short_axis(contours)[contours.slice]
    cavity = short & (contours.border == Border.LV_ENDOCARDIUM)
    _check_slices(len(np.unique(contours.slice[cavity])))
    normals = contours.normals[contours.slice[cavity]]
    axis, centre = np.linalg.eigh(normals.T @ normals)[1][:, -1], contours.points[cavity].mean(axis=0)
    offsets = contours.points - centre
    if (valve := contours.border == Border.MITRAL_VALVE).any():
        widening = np.median(offsets[valve] @ axis)
    else:
        walls = short & np.isin(contours.border, (Border.LV_ENDOCARDIUM, *OUTER_BORDERS, *RV_BORDERS))
        slices = [offsets[walls & (contours.slice == number)] for number in np.unique(contours.slice[walls])]
        sizes = [np.linalg.norm(points.std(axis=0)) for points in slices]
        widening = np.cov([points.mean(axis=0) @ axis for points in slices], stats.rankdata(sizes))[0, 1]
    apical = -axis if widening > 0 else axis
    if has_rv(contours):
        septal = unit(reject(offsets[short & np.isin(contours.border, RV_BORDERS)], apical)).mean(axis=0)
    else:
        septal = posed(Axis()).septal if contours.in_patient_frame else _SEPTUM_AS_SHOWN
    return Frame(centre, apical, unit(reject(septal, apical)))


def in_frame(contours: Contours, pose: Frame) -> Contours:
    origins = None if contours.origins is None else (contours.origins - pose.centre) @ pose.axes.T
    points, normals = (contours.points - pose.centre) @ pose.axes.T, contours.normals @ pose.axes.T
    return replace(contours, points=points, normals=normals, origins=origins)


def survey(contours: Contours, dropped: Mask) -> Stack:
    """The contours are in the heart's frame. Nothing is known of a (frame, slice) that is `dropped`."""
    cavity, outside = _rings(contours, Border.LV_ENDOCARDIUM), _rings(contours, *OUTER_BORDERS)
    levels = _levels(contours)
    _check_size(cavity, outside, levels)
    gaps = np.diff(np.sort(levels[np.isfinite(cavity.radii).any(axis=0)]))
    gap = float(np.median(gaps[gaps > gaps.mean() / 3]))  # a repeated slice leaves no gap
    radius, outer_radius = _widest(cavity.radii), _widest(outside.radii)
    has_lv, reach = np.isfinite(cavity.radii), _rv_reach(contours, cavity)
    lv_top, lv_bottom = _ends(has_lv, levels, gap, _unknown(contours.lv_area, dropped))
    rv_top, rv_bottom = _ends(np.isfinite(reach), levels, gap, _unknown(contours.rv_area, dropped))
    descent = _SHORTENING * (np.nanmax(lv_top) - np.nanmin(lv_bottom) + gap) * (1 - radius / radius.max())
    last = np.nan_to_num(cavity.radii[np.arange(contours.frames), np.where(has_lv, levels, np.inf).argmin(axis=1)])
    closed = lv_bottom - 0.5 * gap > np.nanmin(levels)  # the next slice shows no cavity
    lv_tip = _filled(lv_bottom - np.minimum(0.5 * last, np.where(closed, 0.8 * gap, np.inf)))
    lv_base, rv_base = (_base(top, descent, gap) for top in (lv_top, rv_top))
    if Border.MITRAL_VALVE in contours.border:
        valve = np.isin(contours.border, LV_VALVES)
        lv_base = _filled(_means(contours.frame[valve], contours.points[valve, 2], contours.frames))
    rv_tip = _filled(rv_bottom - gap / 2)
    return Stack(levels, gap, cavity, outside, radius, outer_radius, _widest(reach), lv_base, lv_tip, rv_base, rv_tip)


def cells_of(contours: Contours) -> Ints:
    """(point,) its position in a flattened (frame, slice) table."""
    return contours.frame.astype(int) * len(contours.names) + contours.slice


def _means(groups: Ints, values: Floats, count: int) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, values, count) / np.bincount(groups, minlength=count)


def _levels(contours: Contours) -> Floats:
    short, levels = in_short_axis(contours), _means(contours.slice, contours.points[:, 2], len(contours.names))
    if contours.origins is not None:
        empty = short & np.isnan(levels)
        levels[empty] = dot(contours.origins, contours.normals)[empty] / contours.normals[empty, 2]
    return np.where(short, levels, np.nan)


def _rings(contours: Contours, *borders: Border) -> Rings:
    """Kåsa's circle fit, which an open arc does not pull off centre."""
    chosen = np.isin(contours.border, borders) & in_short_axis(contours)[contours.slice]
    shape, (x, y, _) = (contours.frames, len(contours.names)), contours.points[chosen].T
    columns = np.stack([2 * x, 2 * y, np.ones(len(x)), x * x + y * y], axis=1)
    sums = np.zeros((shape[0] * shape[1], 3, 4))
    np.add.at(sums, cells_of(contours)[chosen], columns[:, :3, None] * columns[:, None])
    solved = (np.linalg.pinv(sums[..., :3]) @ sums[..., 3:])[..., 0]
    solved[sums[:, 2, 2] < _FEWEST_POINTS] = np.nan
    radii = np.sqrt(np.abs(solved[:, 2] + (solved[:, :2] ** 2).sum(axis=1)))
    return Rings(solved[:, :2].reshape(*shape, 2), radii.reshape(shape))


def _rv_reach(contours: Contours, cavity: Rings) -> Floats:
    """(frame, slice) how far the RV extends from the LV's centre, straight across the septum."""
    chosen = (contours.border == Border.RV_ENDOCARDIUM) & in_short_axis(contours)[contours.slice]
    reach = np.full(cavity.radii.size, np.nan)
    np.fmax.at(reach, cells_of(contours)[chosen], -contours.points[chosen, 0])
    return reach.reshape(cavity.radii.shape) + np.nan_to_num(cavity.centres[..., 0])


def _widest(sizes: Floats) -> Floats:
    """(frame,) the median over the larger half of the slices."""
    table = np.ma.masked_invalid(sizes)
    usual = np.ma.median(table, axis=0)
    wide = (usual >= np.ma.median(usual)).filled(False)
    if not wide.any():
        return np.full(len(sizes), np.nan)
    widest = _filled((np.ma.median(table[:, wide] / usual[wide], axis=1) * np.ma.median(usual[wide])).filled(np.nan))
    return ndimage.median_filter(widest, 3, mode="wrap") if len(widest) > 8 else widest


def _unknown(areas: Floats | None, dropped: Mask) -> Mask:
    return dropped if areas is None else dropped | np.isnan(areas)


def _ends(present: Mask, levels: Floats, gap: float, unknown: Mask) -> list[Floats]:
    """(frame,) levels of a cavity's highest and lowest slices; NaN where that frame lacks the slice beyond."""
    ends = []
    for way in (1, -1):
        end = np.fmax.reduce(np.where(present, way * levels, np.nan), axis=1)
        beyond = way * levels - end[:, None]
        doubtful = (unknown & present.any(axis=0) & (beyond > gap / 2) & (beyond < 1.5 * gap)).any(axis=1)
        ends.append(way * (end if doubtful.all() else np.where(doubtful, np.nan, end)))
    return ends


def _base(top: Floats, descent: Floats, gap: float) -> Floats:
    """(frame,) levels. The base lies within a gap above the top slice; its usual descent says where in that gap."""
    if np.isnan(top).all():
        return top
    expected = np.nanmean(top + gap / 2 + descent) - descent
    return np.where(np.isnan(top), expected, np.clip(expected, top + 0.3 * gap, top + 0.7 * gap))


def _filled(values: Floats) -> Floats:
    """Interpolate round the cycle over missing frames."""
    known = np.flatnonzero(np.isfinite(values))
    return np.interp(np.arange(len(values)), known, values[known], period=len(values)) if len(known) else values


def _check_slices(count: int) -> None:
    if count < MIN_SLICES:
        raise TwinError(
            f"too few slices: the LV's cavity is outlined on {count} in the short axis. "
            f"Give at least {MIN_SLICES}, from base to apex."
        )


def _check_size(cavity: Rings, outside: Rings, levels: Floats) -> None:
    outlined = np.isfinite(cavity.radii)
    _check_slices(outlined.sum(axis=1).max())
    walls = (outside.radii - cavity.radii)[outlined & np.isfinite(outside.radii)]
    if not len(walls):
        raise TwinError("the LV has no epicardial contours in the short axis. Outline both sides of its wall.")
    if np.median(walls) <= 0:
        raise TwinError("the contours are no heart: the LV's epicardium is not outside its cavity. Check the labels.")
    radius, span = _widest(cavity.radii).max(), np.ptp(levels[outlined.any(axis=0)])
    if not (_RADII[0] <= radius <= _RADII[1] and _SPANS[0] <= span <= _SPANS[1]):
        raise TwinError(
            f"the contours are no heart: the LV's cavity is {2 * radius:.3g} mm wide and its slices span "
            f"{span:.3g} mm. Check that they are in mm, and run from base to apex."
        )
