"""Fit the template to the contours of every frame."""

from dataclasses import dataclass, replace

import numpy as np

from twin.anatomy.motion import screening
from twin.anatomy.motion.atlas import atlas
from twin.anatomy.motion.descent import Estimate, Stage, first_estimate, improve
from twin.anatomy.motion.evidence import gather
from twin.anatomy.motion.stack import find_pose, has_rv, in_frame, survey
from twin.anatomy.motion.tissue import is_folded
from twin.errors import TwinError
from twin.io.contours import Border, Contours
from twin.progress import Progress, counted, silent
from twin_models import template
from twin_models.template import Label
from twin_solvers.arrays import Floats, Ints, Mask
from twin_solvers.flow import flow
from twin_solvers.proximity import MovingSurface

# The stiff stages cannot bend to a bad slice, so they show it up.
_STIFF = (Stage(60, 30, 10), Stage(100, 10, 6), Stage(150, 5, 4), Stage(150, 3, 3))
_SUPPLE = (Stage(300, 2, 3), *6 * (Stage(None, 1, 2.5),))
_SPACINGS = (2.5, 4.0, 6.0, 9.0)  # mm, of the flow's lattice; the next is tried where flat triangles still cross
_SURFACES = {
    (Border.LV_ENDOCARDIUM,): (Label.LV_ENDOCARDIUM,),
    (Border.RV_SEPTUM, Border.RV_ENDOCARDIUM): (Label.RV_ENDOCARDIUM,),
    (Border.RV_EPICARDIUM, Border.LV_EPICARDIUM): (Label.EPICARDIUM,),
}


@dataclass(frozen=True)
class MovingHeart:
    """The muscle's surface in every frame. A vertex is the same place in all frames, and in all hearts."""

    points: Floats  # (frame, vertex, 3) mm, in the contours' coordinates
    triangles: Ints  # (face, 3) the template's, wound outward
    labels: Ints  # (face,) Surface
    end_diastole: int  # the frames of the largest and smallest LV
    end_systole: int
    shifts: Floats  # (slice, 3) mm to add to its points; in its own plane, unless there are long-axis views
    distances: Floats  # (point,) mm from each shifted contour point to its surface; NaN for valves and other landmarks
    used: Mask  # (point,) false where the fit left a point's slice or frame out
    has_rv: bool  # otherwise the RV is the template's
    left_out: tuple[str, ...]  # the contours' own list, and then the fit's
    notes: tuple[str, ...]  # likewise


def fit_motion(contours: Contours, progress: Progress = silent) -> MovingHeart:
    screening.check(contours)
    pose = find_pose(contours)
    local = in_frame(contours, pose)
    estimate, dropped = _descend(local, progress)
    goals, shifts = np.split(estimate.points().astype(float), [len(atlas().points)], axis=1)
    points = _carried(goals, progress) @ pose.axes + pose.centre
    shifts = shifts.mean(axis=0) @ pose.axes
    distances = contour_distances(points, replace(contours, points=contours.points + shifts[contours.slice]))
    used = ~dropped[contours.frame, contours.slice]
    screening.check_fit(distances[used])
    volumes = [template.measure(frame).lv for frame in points]
    return MovingHeart(
        points,
        atlas().triangles,
        atlas().labels,
        end_diastole=int(np.argmax(volumes)),
        end_systole=int(np.argmin(volumes)),
        shifts=shifts,
        distances=distances,
        used=used,
        has_rv=has_rv(contours),
        left_out=(*contours.left_out, *screening.describe(contours, dropped)),
        notes=(*contours.notes, *screening.remarks(contours, survey(local, np.zeros_like(dropped)), shifts)),
    )


def contour_distances(points: Floats, contours: Contours) -> Floats:
    """(point,) mm from each contour point, as it lies, to its own surface among (frame, vertex, 3) points.

    A slice that shows no RV outlines the whole LV as epicardium, so the septum counts as the LV's epicardium too.
    """
    parts, distances = atlas(), np.full(len(contours.points), np.nan)
    surfaces = [(borders, parts.faces(*labels)) for borders, labels in _SURFACES.items()]
    septum = parts.triangles[np.isin(parts.triangles, parts.septum).all(axis=1)]
    for borders, faces in [*surfaces, ((Border.LV_EPICARDIUM,), septum)]:
        on_surface, surface = np.isin(contours.border, borders), MovingSurface(points[0], faces)
        for frame in np.unique(contours.frame[on_surface]):
            here = on_surface & (contours.frame == frame)
            distances[here] = np.fmin(distances[here], surface.distances(points[frame], contours.points[here]))
    return distances


def _descend(contours: Contours, progress: Progress) -> tuple[Estimate, Mask]:
    """The best coefficients, and the (frame, slice) cells that were left out."""
    dropped = screening.jumping(contours, survey(contours, np.zeros_like(screening.drawn(contours))))
    given = gather(screening.without(contours, dropped), dropped)
    estimate = first_estimate(given.contours, given.stack)
    for stage in counted(_STIFF, "Placing the template", len(_STIFF), progress):
        estimate, found = improve(estimate, given, stage)
    dropped = screening.disagreeing(contours, found, dropped)
    given = gather(screening.without(contours, dropped), dropped)
    for stage in counted(_SUPPLE, "Fitting the template", len(_SUPPLE), progress):
        estimate, found = improve(estimate, given, stage)
    return estimate, dropped


def unfolded(goals: Floats, first: int) -> Floats:
    """(frame, vertex, 3) goals as they are, save in frames where they fold or cross. `first` is the largest frame."""
    points, surface = goals.copy(), MovingSurface(goals[first], atlas().triangles)
    for frame in np.roll(np.arange(len(goals)), -first):
        if _is_tangled(goals[frame], surface):
            start = _stretched_to(goals[first]) if frame == first else points[first]
            points[frame] = _flowed(start, goals[frame], surface, int(frame))
    return points


def _carried(goals: Floats, progress: Progress) -> Floats:
    """The template flows to the largest frame, and from there to each of the others."""
    points, first = np.empty_like(goals), int(np.argmax([template.measure(frame).lv for frame in goals]))
    start, surface = _stretched_to(goals[first]), MovingSurface(goals[first], atlas().triangles)
    for frame in counted(np.roll(np.arange(len(goals)), -first), "Moving the surface", len(goals), progress):
        points[frame] = _flowed(start, goals[frame], surface, int(frame))
        start = points[first]
    return points


def _stretched_to(goals: Floats) -> Floats:
    rest = np.column_stack([atlas().points, np.ones(len(goals))])
    return rest @ np.linalg.lstsq(rest, goals)[0]


def _flowed(start: Floats, goals: Floats, surface: MovingSurface, frame: int) -> Floats:
    for spacing in _SPACINGS:
        if not _is_tangled(points := flow(start, goals, spacing), surface):
            return points
    raise TwinError(f"the walls in frame {frame} cannot be fitted without folding. Check its contours.")


def _is_tangled(points: Floats, surface: MovingSurface) -> bool:
    return bool(len(surface.crossing_edges(points))) or is_folded(points)
