"""From an LGE's files to its scar on a heart."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.motion import MovingHeart
from twin.anatomy.motion.atlas import atlas
from twin.cache import cached
from twin.errors import TwinError
from twin.imaging.conventions import LV, RV, WALL
from twin.io.contours import Contours
from twin.io.dicom_headers import dicom_files
from twin.io.hashes import joint_hash
from twin.io.nifti import is_nifti
from twin.scar.lge import placing, registration
from twin.scar.lge.placing import Setting, Start
from twin.scar.lge.projection import positions_in_twin, project
from twin.scar.lge.reading import Lge, read_lge
from twin.scar.lge.registration import Registration
from twin.scar.lge.slab import Slab, slab_of
from twin.scar.lge.thresholds import threshold
from twin.scar.lge.wall import Wall, wall_of
from twin.scar.maps import LAYERS, OUTSIDE, Class, LgeSlice, ScarMap
from twin.scenario.schema import Scar
from twin_solvers.arrays import Floats

_NO_SCAR = "no scar, so the heart has none"
_LEAST_COVER = 0.95  # of the endocardium; less is noted
_MOST_SCAR = 0.6  # of the wall, for a lone label that nothing names
_UNKNOWN_WALL = (
    "Nothing shows where this heart's septum is, so it was put where scanners show it. If the file was turned or "
    "flipped, the scar may lie on any wall. Give scar.rv_insertions."
)


def measure_lge(
    heart: Heart | MovingHeart, labels: Path, keys: Scar, image: Path | None = None, contours: Contours | None = None
) -> ScarMap:
    """The scar of an LGE, on `atlas().lv` for a scanned heart and on the endocardium's nodes for any other.

    The file names in `keys` are not read. With a MovingHeart, give the `contours` that it was fitted to: they say
    whether it is in LPS, and an LGE without world geometry is placed by them if it is on their grid.
    """
    if isinstance(heart, Heart):
        moving = heart.motion.surface if heart.motion else None
        shape: object = moving or (heart.boundary, heart.frame)
        contours, is_generic = heart.motion.drawing.contours if heart.motion else None, not (moving or heart.file.files)
        setting = Setting(heart.patient_frame, contours, moving.shifts if moving else None, is_generic)
    else:
        shape = moving = heart
        setting = Setting("lps" if not contours or contours.in_patient_frame else None, contours, heart.shifts)
    files = [[labels], [] if not image else [image] if is_nifti(image) else dicom_files(image)]
    inputs = list(map(joint_hash, files)), keys.origin.model_copy(update={"lge": None, "image": None}), shape, setting
    return cached(
        ScarMap, inputs, lambda: _measure(read_lge(labels, keys, image), wall_of(heart), moving, setting, keys)
    )


def _measure(lge: Lge, wall: Wall, moving: MovingHeart | None, setting: Setting, keys: Scar) -> ScarMap:
    if lge.roles is None and lge.classes is not None and not lge.classes.any():
        points, notes = wall.inner.points[0], (f"The LGE holds {_NO_SCAR}.",)
        layers = np.zeros((len(points), LAYERS), np.int8)
        return ScarMap(points, np.zeros(len(points), bool), np.zeros(len(points)), notes=notes, layers=layers)
    if lge.roles is None and (keys.align == "shape" or keys.rv_insertions):
        raise TwinError("it marks only scar, so it has no shape to register. Label the myocardium too.")
    found = _bare(lge, wall, setting, keys) if lge.roles is None else _registered(lge, wall, moving, setting, keys)
    method = keys.threshold or "fwhm"
    if lge.classes is None:
        found = replace(found, slab=replace(found.slab, classes=threshold(found.slab, method)))
    if found.slab.classes.any() and not (wall.right or setting.frame or keys.rv_insertions or RV in found.slab.roles):
        found = replace(found, notes=(*found.notes, _UNKNOWN_WALL))
    return map_of(found, wall, method.upper().replace("SD", " SD")) if lge.classes is None else map_of(found, wall)


def _bare(lge: Lge, wall: Wall, setting: Setting, keys: Scar) -> Registration:
    """A mask of the scar alone stays where it lies."""
    roles, matrix = placing.around_mask(lge, wall, setting)
    if not keys.convention and np.count_nonzero(lge.volume.voxels) > _MOST_SCAR * np.count_nonzero(roles == WALL):
        raise TwinError(
            "its one label fills most of the LV's wall but rings no cavity. If it is the myocardium, close its gaps or "
            "label the cavity too. If it is scar, say so, as in scar.convention: {core: 1}."
        )
    slab = placing.with_scan_shifts(slab_of(lge, roles)[0].moved(matrix, np.zeros(3)), setting)
    return Registration(slab, 0.0, notes=("The LGE marks only scar, so it was used where it lies, unregistered.",))


def _registered(lge: Lge, wall: Wall, moving: MovingHeart | None, setting: Setting, keys: Scar) -> Registration:
    assert lge.roles is not None
    slab, stack = slab_of(lge, lge.roles)
    placed = None if keys.align == "shape" or keys.rv_insertions else placing.by_header(lge, slab, wall, setting)
    if placed and moving and (same := placing.as_scanned(placed, setting)):
        return Registration(same[0], _phase_of(moving.points[same[1], atlas().lv], wall))
    if keys.align == "none":
        if not placed:
            raise TwinError("its header does not place it on this heart, so it must be registered. Remove scar.align.")
        return Registration(placed, 0.0, notes=("The LGE was used where it lies, unregistered.",))
    starts = [Start(placed, 3, 4, 6)] if placed else placing.by_shape(lge, slab, stack, wall, setting, keys)
    found = registration.register(starts, wall)
    registration.check(found)
    mirrored = placing.mirror_image(found.slab) if wall.right and not keys.rv_insertions else None
    if mirrored and registration.register([mirrored], wall).cost < found.cost:
        raise TwinError(
            "it is a mirror image of this heart, as when voxels are flipped and the header is not. Save it again, or "
            "give scar.rv_insertions."
        )
    note = (
        f"The LGE was registered at {100 * np.clip(found.phase, 0, 1):.0f}% of the way to end systole. "
        f"Its outlines lie {found.residual:.1f} mm from the twin's LV."
    )
    return replace(found, notes=(*(f"LGE: {note}" for note in lge.volume.notes), *found.notes, note))


def _phase_of(points: Floats, wall: Wall) -> float:
    start, motion = wall.inner.points[0], wall.inner.points[1] - wall.inner.points[0]
    return float(np.vdot(points - start, motion) / np.vdot(motion, motion))


def map_of(found: Registration, wall: Wall, method: str = "its labels") -> ScarMap:
    slab, notes = found.slab, list(found.notes)
    layers, covered = project(slab, wall, found.phase)
    core = np.count_nonzero(slab.classes == Class.CORE) * slab.planes[0].pixel_area * slab.gap / 1000
    notes.append(f"By {method}, the LGE holds {f'{core:.1f} ml of scar core' if slab.classes.any() else _NO_SCAR}.")
    if (cover := np.average(covered, weights=wall.areas)) < _LEAST_COVER:
        notes.append(f"The LGE covers {100 * cover:.0f}% of the LV's endocardium. The rest was taken to be healthy.")
    transmurality = (layers == Class.CORE).mean(axis=1)
    slices = _kept(slab, positions_in_twin(slab, wall, found.phase))
    return ScarMap(wall.inner.points[0], transmurality > 0, transmurality, None, "{}", tuple(notes), layers, slices)


def _kept(slab: Slab, positions: Floats) -> tuple[LgeSlice, ...]:
    """The grey levels suit the LV, and are the same on all slices."""
    greys: list[np.ndarray | None] = [None] * len(slab.planes)
    if slab.image is not None:
        black, white = np.percentile(slab.image[slab.roles >= WALL], [0.5, 99.9])
        greys = list(np.rint(230 * (slab.image - black) / max(white - black, 1e-9)).clip(0, 255).astype(np.uint8))
    classes = np.where(slab.roles == WALL, slab.classes, OUTSIDE).astype(np.int8)
    return tuple(map(LgeSlice, slab.names, slab.planes, greys, classes, slab.roles == LV, positions))
