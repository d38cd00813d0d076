"""Where registration starts: the header's position if that lies on the heart, else one from the anatomy."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from twin.anatomy.frame import PATIENT_FRAMES, Frame
from twin.errors import TwinError, located
from twin.imaging.conventions import LV, RV, WALL
from twin.imaging.stack import Stack, handedness, posed
from twin.io.contours import Border, Contours
from twin.io.slices import Slice
from twin.scar.lge.reading import Lge
from twin.scar.lge.slab import Slab
from twin.scar.lge.wall import Wall
from twin.scenario.schema import Scar
from twin_solvers.arrays import Floats, Ints, Mask, reject, unit

MAX_OFFSET, MAX_TURN = 30.0, 35.0  # mm and degrees, between the LV in a header and the twin's
_NEAR_WALL, _LEAST_ON_WALL = 3.0, 0.7  # mm, and the share of a bare mask that must be so near
_LESS_LIKELY = 1.15  # the handicap of a mirror image


@dataclass(frozen=True)
class Setting:
    """What is known of the heart's frame."""

    frame: str | None  # the patient frame that it is in
    contours: Contours | None = None  # of the scan that it was fitted to
    shifts: Floats | None = None  # (slice, 3) that the fit gave them
    is_generic: bool = False  # the reference heart, whose position means nothing


@dataclass(frozen=True)
class Start:
    slab: Slab
    tilt: float  # degrees, the standard deviation of its error about the short axes
    roll: float  # and about the long axis
    shift: float  # mm, likewise
    handicap: float = 1.0  # multiplies the cost of a start that is the less likely
    notes: tuple[str, ...] = ()


def by_header(lge: Lge, slab: Slab, wall: Wall, setting: Setting) -> Slab | None:
    """The slab in the heart's frame, or None if the two frames are unrelated."""
    candidates = [slab.moved(matrix, np.zeros(3)) for matrix in _frames(lge, setting)]
    if not candidates:
        return None
    ways = [candidates] if slab.shows_apex else [candidates, [candidate.upended() for candidate in candidates]]
    misses = np.array([[_miss(candidate, wall) for candidate in way] for way in ways])
    excess = (misses / (MAX_OFFSET, MAX_TURN)).max(axis=2)
    for fitting, way in zip(excess <= 1, ways, strict=True):
        _check_one_frame(fitting)
        if fitting.any():
            return way[int(np.argmax(fitting))]
    if setting.contours and not setting.frame and not _on_scan_grid(lge, setting):
        return None
    offset, turn = misses.reshape(-1, 2)[np.argmin(excess)]
    raise TwinError(
        f"it misses the heart: by its header its LV is {offset:.0f} mm from the twin's, and turned by {turn:.0f}°. "
        "Check that they are one patient's, and that neither was flipped. If from two scans, set scar.align: shape."
    )


def _check_one_frame(fitting: Mask) -> None:
    if fitting.sum() > 1:
        raise TwinError(
            "it lies on the heart both if that is in LPS and if it is in RAS, half a turn apart. Set anatomy.frame: "
            "ras if the heart's coordinates are those of the NIfTI affine, or lps if they are DICOM's."
        )


def _frames(lge: Lge, setting: Setting) -> list[Floats]:
    """The matrices that may take the LGE's coordinates to the heart's."""
    if own := _on_scan_grid(lge, setting):
        return own
    if setting.is_generic or not lge.is_placed:
        return []
    if setting.frame:
        return [PATIENT_FRAMES[setting.frame]]
    return [np.eye(3), _mirror(lge.volume.slices()[0].plane.normal) if setting.contours else PATIENT_FRAMES["ras"]]


def _on_scan_grid(lge: Lge, setting: Setting) -> list[Floats]:
    """The matrix that lays the LGE's voxels on the scan's own, if there is one. The scan may have been mirrored."""
    if not setting.contours or setting.contours.origins is None:
        return []
    slices = lge.volume.slices()
    middles = np.array([one.plane.points(np.array(one.pixels.shape[1:]) / 2) for one in slices])
    origins, matrices = KDTree(setting.contours.origins), (np.eye(3), _mirror(slices[0].plane.normal))
    return [matrix for matrix in matrices if origins.query(middles @ matrix)[0].max() < 0.01]


def _mirror(normal: Floats) -> Floats:
    return np.eye(3) - 2 * np.outer(normal, normal)


def _miss(slab: Slab, wall: Wall) -> tuple[float, float]:
    """mm and degrees. A stack may cover only a part of the LV's length."""
    offset, axis = slab.centres.mean(axis=0) - wall.centre, slab.axes[2]
    along = max(abs(offset @ wall.apical) - 10, 0)
    cosines = [axis @ wall.apical]
    if wall.right and (septal := _toward_rv(slab)) is not None:
        cosines.append(septal @ unit(reject(wall.septal, axis)))
    distance = np.hypot(along, np.linalg.norm(reject(offset, wall.apical)))
    return float(distance), float(np.degrees(np.arccos(np.clip(min(cosines), -1, 1))))


def _toward_rv(slab: Slab) -> Floats | None:
    parts = zip(slab.planes, slab.roles, slab.centres, strict=True)
    offsets = np.concatenate(
        [plane.points(np.argwhere(roles == RV).astype(float)) - centre for plane, roles, centre in parts]
    )
    return unit(offsets.mean(axis=0)) if len(offsets) * slab.planes[0].pixel_area > 300 else None


def as_scanned(slab: Slab, setting: Setting) -> tuple[Slab, int] | None:
    """If these are the very outlines that the heart was fitted to: the slab moved as they were, and their frame."""
    contours = setting.contours
    if not contours or setting.shifts is None or contours.origins is None:
        return None
    points, borders, _ = slab.outlines()
    cavity = contours.border == Border.LV_ENDOCARDIUM
    if not cavity.any():
        return None
    distances, nearest = KDTree(contours.points[cavity]).query(points[borders == Border.LV_ENDOCARDIUM])
    if np.median(distances) > 0.01:
        return None
    return with_scan_shifts(slab, setting), int(np.bincount(contours.frame[cavity][nearest]).argmax())


def with_scan_shifts(slab: Slab, setting: Setting) -> Slab:
    return slab.moved(np.eye(3), _scan_shifts(np.array([p.origin for p in slab.planes]), slab.axes[2], setting))


def _scan_shifts(origins: Floats, normal: Floats, setting: Setting) -> Floats:
    """(slice, 3) a slice that lies in one of the scan's has that one's breathing offset."""
    contours = setting.contours
    if not contours or setting.shifts is None or contours.origins is None:
        return np.zeros_like(origins)
    apart = np.abs((origins[:, None] - contours.origins) @ normal) + 10 * (np.abs(contours.normals @ normal) < 0.999)
    return setting.shifts[apart.argmin(axis=1)] * (apart.min(axis=1) < 0.5).all()


def by_shape(lge: Lge, slab: Slab, stack: Stack, wall: Wall, setting: Setting, keys: Scar) -> list[Start]:
    """Starts that lay the LGE's long axis and septum on the twin's, at several heights."""
    as_posed, in_patient_frame, _ = posed(stack, lge.volume.oriented)
    mirror = _mirror(slab.axes[2])
    ways: list[tuple[Floats, float, float, tuple[str, ...]]]  # the matrix, the error of its roll, a handicap, notes
    if keys.rv_insertions:
        with located("scar.rv_insertions"):
            septal, is_mirrored = _from_insertions(slab, lge.position(np.array(keys.rv_insertions, float)))
        ways = [(_laid(slab, septal, mirror if is_mirrored else np.eye(3), wall), 3.0, 1.0, ())]
    elif (toward_rv := _toward_rv(slab)) is not None:
        likely, other = (np.eye(3), mirror)[:: 1 if as_posed is stack else -1]
        note = ("The LGE was placed by its shape, and turned by its RV.",)
        ways = [(_laid(slab, toward_rv, likely, wall), 15.0 if wall.right else 1.0, 1.0, note)]
        ways += [(_laid(slab, toward_rv, other, wall), 15.0, _LESS_LIKELY, note)] * bool(
            wall.right and not in_patient_frame
        )
    elif in_patient_frame and setting.frame:
        note = ("The LGE was placed by its shape, and turned as the patient lay.",)
        ways = [(PATIENT_FRAMES[setting.frame], 5.0, 1.0, note)]
    else:
        raise TwinError(
            "its turn about the long axis cannot be known: its header does not place it on this heart, and no RV is "
            "labelled. Give scar.rv_insertions, label the RV, or build the heart from this file with anatomy.labels."
        )
    middle = slab.centres.mean(axis=0)
    return [
        Start(slab.moved(matrix, wall.centre + height * wall.apical - middle @ matrix), 8, roll, 12, handicap, notes)
        for matrix, roll, handicap, notes in ways
        for height in (0, 10)
    ]


def mirror_image(slab: Slab) -> Start | None:
    """With the anterior and inferior walls exchanged, if the RV's shape leans that way."""
    if (septal := _toward_rv(slab)) is None:
        return None
    slices, blank = tuple(map(Slice, slab.names, slab.planes, slab.roles[:, None])), np.zeros((1, len(slab.names)))
    if handedness(Stack(slab.roles[None], np.zeros(2, int), slices, blank, blank)) >= 0:
        return None
    matrix, middle = _mirror(unit(np.cross(septal, slab.axes[2]))), slab.centres.mean(axis=0)
    return Start(slab.moved(matrix, middle - middle @ matrix), 8, 15, 12, _LESS_LIKELY)


def _laid(slab: Slab, septal: Floats, first: Floats, wall: Wall) -> Floats:
    """The matrix that applies a first one, and then turns the slab's axes onto the wall's."""
    own = Frame(wall.centre, slab.axes[2] @ first, septal @ first)
    return first @ own.axes.T @ Frame(wall.centre, wall.apical, wall.septal).axes


def _from_insertions(slab: Slab, insertions: Floats) -> tuple[Floats, bool]:
    """The direction of the septum, and whether the slab is a mirror image."""
    apical, centres = slab.axes[2], slab.centres
    offsets = reject(insertions - centres[np.abs((centres - insertions.mean(axis=0)) @ apical).argmin()], apical)
    (anterior, inferior), radii = unit(offsets), np.linalg.norm(offsets, axis=1)
    if not (-0.97 < anterior @ inferior < 0.7 and radii.min() > 12 and radii.max() < 65):
        raise TwinError("they are not the two ends of a septum. Give voxel indices in the order of the file's axes.")
    septal = unit(anterior + inferior)
    return septal, bool(np.cross(septal, apical) @ anterior < 0)


def around_mask(lge: Lge, wall: Wall, setting: Setting) -> tuple[Ints, Floats]:
    """For a mask of the scar alone: the twin's LV as roles on its grid, and the matrix to the heart's frame."""
    assert lge.classes is not None
    volume, scar, frames = lge.volume, lge.classes > 0, _frames(lge, setting)
    if not frames:
        raise TwinError(
            "it marks only scar, and its header does not place it on this heart. Label the myocardium too, or save "
            "it on the grid of the heart's own scan."
        )
    painted = [_painted(lge, matrix, wall, setting) for matrix in frames]
    reach = [2 * int(_NEAR_WALL / size) + 1 for size in volume.spacing]
    shares = [ndimage.maximum_filter(roles == WALL, reach)[scar].mean() for roles in painted]
    best = int(np.argmax(shares))
    _check_one_frame(np.array(shares) > max(_LEAST_ON_WALL, shares[best] - 0.1))
    if shares[best] < _LEAST_ON_WALL:
        raise TwinError(
            f"it misses the heart: {100 * shares[best]:.0f}% of its scar lies on the twin's LV wall. A mask of scar "
            "alone must be in the heart's frame. Label the myocardium too, so that it can be registered."
        )
    return np.where(scar, WALL, painted[best]).astype(np.uint8), frames[best]


def _painted(lge: Lge, matrix: Floats, wall: Wall, setting: Setting) -> Ints:
    volume, outer = lge.volume, wall.outer.points[0]
    steps, roles = volume.steps @ matrix, np.zeros(volume.voxels.shape[1:], np.uint8)
    origins = volume.origin @ matrix + np.arange(len(roles))[:, None] * steps[0]
    extent = (outer - origins[0]) @ np.linalg.inv(steps)
    origins += _scan_shifts(origins, unit(np.cross(steps[1], steps[2])), setting)
    margin = 10 / volume.spacing * (0, 1, 1) + 1
    start, stop = np.clip([extent.min(axis=0) - margin, extent.max(axis=0) + margin + 1], 0, roles.shape).astype(int)
    voxels = np.indices(stop - start).reshape(3, -1).T + start
    probes = origins[voxels[:, 0]] + voxels[:, 1:] @ steps[1:]
    inside = wall.outer.encloses(probes)
    roles[tuple(voxels[inside].T)] = np.where(wall.inner.encloses(probes[inside]), LV, WALL)
    return roles
