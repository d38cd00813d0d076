"""A synthetic patient as late gadolinium enhancement shows it: thick slices, each from its own breath-hold."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from twin.anatomy.motion.atlas import atlas
from twin.imaging.conventions import LV, RV, WALL
from twin.scar.lge.wall import Sheet
from twin.training.synthetic.patients import SyntheticPatient
from twin_models.template import Label
from twin_solvers.arrays import Floats, Ints, unit
from twin_solvers.distance import windings
from twin_solvers.proximity import MovingSurface

CORE, _RV_WALL, _FAT, _CHEST = 4, 5, 6, 0
CONVENTION = {"rv": RV, "myocardium": WALL, "lv": LV, "core": CORE}
_PIXEL, _THICKNESS, _SUBSLICES = 1.4, 0.8, 3  # mm; a share of the gap; the planes that a slice averages
_OUTLINING = 0.6  # mm, the standard deviation of a drawn border's error
_TURN = 0.6  # degrees about each axis, for each mm of misalignment


@dataclass(frozen=True)
class SyntheticLge:
    """The arrays are (slice, row, column), from base to apex."""

    image: Floats
    labels: Ints  # as in CONVENTION
    tissues: Ints  # (subslice, ...) what the image was made from
    origin: Floats  # (3,) mm, as the header gives it
    steps: Floats  # (3, 3)
    true_origins: Floats  # (slice, 3) where the voxels really lay on the heart
    true_steps: Floats  # (2, 3)

    def save(self, path: Path, voxels: np.ndarray) -> Path:
        """The image, the labels or other voxels on this grid, as NIfTI."""
        import nibabel

        affine = nibabel.affines.from_matvec(self.steps[::-1].T, self.origin)
        nibabel.Nifti1Image(voxels.T, np.diag([-1.0, -1, 1, 1]) @ affine).to_filename(path)
        return path


def image_lge(
    patient: SyntheticPatient,
    phase: float = 0.0,
    *,
    axes: Floats | None = None,
    offset: Floats | float = 0.0,
    gap: float = 10.0,
    misalignment: float = 5.0,
) -> SyntheticLge:
    """The heart lies at `patient.at(phases) @ axes + offset`, and the patient's seed decides the errors.

    The whole stack is off by `misalignment` mm in some direction, and slightly turned. Each slice is off by as much
    again within its plane, and by a fifth of that through it.
    """
    random, points = np.random.default_rng([patient.seed, 7]), patient.at(np.array([phase]))[0]
    margin = np.array([25, 25, gap])
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    origin, steps = np.array([low[0], low[1], high[2] - random.uniform(0, gap)]), np.diag([_PIXEL, _PIXEL, -gap])[::-1]
    shape = tuple(np.ceil((high - low)[::-1] / (gap, _PIXEL, _PIXEL)).astype(int))
    turn, middle = Rotation.from_rotvec(random.normal(0, _TURN * misalignment, 3), True).as_matrix(), (low + high) / 2
    breaths = np.column_stack([unit(random.normal(size=(shape[0], 2))), random.normal(0, 0.2, shape[0])])
    origins = (origin + np.outer(np.arange(shape[0]), steps[0]) - middle) @ turn + middle
    origins += misalignment * (unit(random.normal(size=3)) + breaths)
    through = ((np.arange(_SUBSLICES) + 0.5) / _SUBSLICES - 0.5)[:, None] * _THICKNESS * steps[0] @ turn
    places = (
        np.indices(shape[1:]).transpose(1, 2, 0) @ steps[1:] @ turn + (origins + through[:, None])[:, :, None, None]
    )
    tissues = tissues_at(points, patient.transmurality, places.reshape(-1, 3)).reshape(places.shape[:-1])
    blood = random.uniform(0.6, 1.0)  # of the scar's brightness
    image = rendered(tissues, np.array([0.3, blood, 0.1, blood, 1.0, 0.15, 1.0]), random)
    axes = np.eye(3) if axes is None else axes
    geometry = origin @ axes + offset, steps @ axes, origins @ axes + offset, steps[1:] @ turn @ axes
    return SyntheticLge(image, _drawn(tissues, random), tissues, *geometry)


def tissues_at(points: Floats, transmurality: Floats, probes: Floats) -> Ints:
    """(probe,) in the template at (vertex, 3) points, with scar to an (LV vertex,) depth."""
    parts, tissues = atlas(), np.zeros(len(probes), np.uint8)
    boxed = np.flatnonzero(((probes > points.min(axis=0)) & (probes < points.max(axis=0))).all(axis=1))
    boxed = boxed[Sheet(points[None], parts.faces(Label.EPICARDIUM)).encloses(probes[boxed])]
    for label, role in ((Label.LV_ENDOCARDIUM, LV), (Label.RV_ENDOCARDIUM, RV)):
        tissues[boxed[Sheet(points[None], parts.faces(label)).encloses(probes[boxed])]] = role
    muscle = boxed[tissues[boxed] == 0]
    muscle = muscle[windings(points, parts.triangles, probes[muscle]) != 0]
    inner = parts.faces(Label.LV_ENDOCARDIUM)
    beyond = MovingSurface(points, parts.faces(Label.EPICARDIUM, Label.RV_ENDOCARDIUM))
    faces, feet = MovingSurface(points, inner).nearest(points, probes[muscle])
    corners, deep = inner[faces], np.linalg.norm(probes[muscle] - feet, axis=1)
    nearest = corners[np.arange(len(faces)), np.linalg.norm(points[corners] - feet[:, None], axis=2).argmin(axis=1)]
    vertices = np.searchsorted(parts.lv, nearest)
    thickness = beyond.distances(points, points[parts.lv])[vertices]
    scarred = np.minimum(deep / thickness, 0.999) < transmurality[vertices]
    tissues[muscle] = np.select([deep > thickness + 1, scarred], [_RV_WALL, CORE], WALL)
    return tissues


def rendered(tissues: Ints, brightness: Floats, random: np.random.Generator) -> Floats:
    """A magnitude image of (subslice, slice, row, column) tissues, with patches of fat, a coil's shading and noise."""
    shape = tissues.shape[1:]
    fat = ndimage.binary_dilation(tissues > 0, np.ones((1, 1, 3, 3)), 2) & (_smooth(random, shape, 8) > 0.3)
    sharp = brightness[np.where(fat & (tissues == _CHEST), _FAT, tissues)]
    sharp *= 1 + np.where(tissues == _CHEST, 0.4, 0.12 * (tissues == CORE)) * _smooth(random, shape, 3)
    shading = 1 + np.tensordot(random.normal(0, 0.15, 2), np.indices(shape[1:]) / max(shape) - 0.5, 1)
    clean = ndimage.gaussian_filter(sharp.mean(axis=0), 0.6, axes=(1, 2)) * shading
    noise = random.normal(0, random.uniform(0.04, 0.09), (2, *shape))
    return (1000 * np.hypot(clean + noise[0], noise[1])).astype(np.float32)


def _drawn(tissues: Ints, random: np.random.Generator) -> Ints:
    """Each voxel is given to what fills most of it, by an outliner whose hand wavers."""
    shares = [np.isin(tissues, kinds).sum(axis=0) for kinds in ((_CHEST, _RV_WALL), RV, (WALL, CORE), LV)]
    labels = np.argmax(shares, axis=0).astype(np.uint8)
    labels[(labels == WALL) & (2 * (tissues == CORE).sum(axis=0) > shares[WALL])] = CORE
    places = np.indices(labels.shape, float)
    places[1:] += [_OUTLINING / _PIXEL * _smooth(random, labels.shape, 5) for _ in range(2)]
    return ndimage.map_coordinates(labels, places, order=0, mode="nearest")


def _smooth(random: np.random.Generator, shape: tuple[int, ...], pixels: float) -> Floats:
    """Noise of unit variance that is smooth within slices."""
    noise = ndimage.gaussian_filter(random.standard_normal(shape), pixels, axes=(1, 2), mode="wrap")
    return noise / noise.std()
