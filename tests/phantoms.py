"""A beating heart of two ventricles with known volumes, written as DICOM and NIfTI, and a segmenter for it."""

from dataclasses import dataclass
from itertools import count

import nibabel
import numpy as np
import pydicom
from pydicom import uid

from twin.io.slices import Plane
from twin_solvers.arrays import reject, unit

CENTRE = np.array([35.0, -20.0, 10.0])  # of the LV's ellipsoids, LPS mm
TO_APEX = unit(np.array([0.55, -0.65, -0.5]))
TO_SEPTUM = unit(reject(np.array([-0.7, -0.7, 0.1]), TO_APEX))
TO_ANTERIOR = np.cross(TO_SEPTUM, TO_APEX)
AXES = np.array([TO_SEPTUM, TO_ANTERIOR, TO_APEX])
BRIGHTNESS = np.array([50, 350, 650, 950])  # of the background, RV, myocardium and LV
CYCLE = 900.0  # ms
_SERIAL = count(1)


@dataclass(frozen=True)
class Shape:
    """Nested ellipsoids, cut by the valve plane. Depths are mm toward the apex from their centre."""

    inner: tuple  # the cavity's radius and length
    outer: tuple
    base: float

    @classmethod
    def at(cls, time):
        """`time` runs from 0 at end diastole through 0.5 at end systole to 1."""
        squeeze = np.sin(np.pi * time) ** 2
        return cls((26 - 8 * squeeze, 62 - 4 * squeeze), (35 - 3 * squeeze, 70 - squeeze), -18 + 9.9 * squeeze)

    def labels(self, points):
        """1 RV, 2 myocardium, 3 LV at (..., 3) points. The RV turns forward toward the base, as a real one does."""
        x, y, depth = np.moveaxis((points - CENTRE) @ AXES.T, -1, 0)

        def inside(radius, length, x=x, y=y):
            return (np.hypot(x, y) / radius) ** 2 + (depth / length) ** 2 < 1

        turn, reach = np.radians(0.6 * (20 - depth)), self.inner[0] + 2
        right = inside(reach + 6, 54, x - reach * np.cos(turn), y - reach * np.sin(turn))
        return np.select([inside(*self.inner), inside(*self.outer), right], [3, 2, 1]) * (depth > self.base)

    def volume(self, radius, length):
        return np.pi * radius**2 * (2 * length / 3 - self.base + self.base**3 / (3 * length**2)) / 1000

    @property
    def lv_volume(self):
        """ml"""
        return self.volume(*self.inner)

    @property
    def wall_volume(self):
        return self.volume(*self.outer) - self.lv_volume

    def distance(self, points, radius, length):
        """mm outside one of the ellipsoids, to first order."""
        scaled = (points - CENTRE) @ AXES.T / [radius, radius, length]
        size = np.linalg.norm(scaled, axis=-1)
        return (size - 1) * size / np.linalg.norm(scaled / [radius, radius, length], axis=-1)


SHAPE = (72, 80)
SPACING = (1.8, 1.6)
DEPTHS = np.arange(-33.0, 80, 10)


def _plane(middle, down, across, shape=SHAPE, spacing=SPACING):
    down, across = spacing[0] * down, spacing[1] * across
    return Plane(middle - shape[0] / 2 * down - shape[1] / 2 * across, down, across)


def short_axis_plane(depth, **grid):
    """As a scanner shows it: from the apex, with the RV on the left."""
    return _plane(CENTRE + depth * TO_APEX + 12 * TO_SEPTUM, -TO_ANTERIOR, -TO_SEPTUM, **grid)


def long_axis_plane(degrees, offset=0.0):
    """Through the LV's axis, turned from the septum toward the anterior wall."""
    across = np.cos(np.radians(degrees)) * TO_SEPTUM + np.sin(np.radians(degrees)) * TO_ANTERIOR
    return _plane(CENTRE + 25 * TO_APEX + 12 * across + offset * np.cross(across, TO_APEX), TO_APEX, across)


def plane_labels(plane, times, shape=SHAPE):
    points = plane.points(np.indices(shape, float).transpose(1, 2, 0))
    return np.array([Shape.at(time).labels(points) for time in times], np.uint8)


def phases(number):
    return np.arange(number) / number


def stack_labels(times, depths=DEPTHS):
    """(phase, slice, row, column) labels, and the NIfTI affine of their transpose."""
    planes = [short_axis_plane(depth) for depth in depths]
    steps = [planes[0].across, planes[0].down, planes[1].origin - planes[0].origin]
    return np.stack([plane_labels(plane, times) for plane in planes], axis=1), ras_affine(steps, planes[0].origin)


def ras_affine(steps, origin):
    return np.diag([-1.0, -1, 1, 1]) @ nibabel.affines.from_matvec(np.transpose(steps), origin)


def images_of(labels):
    return (BRIGHTNESS[labels] + np.random.default_rng(0).integers(-30, 30, labels.shape)).astype(np.uint16)


def save_nifti(path, voxels, affine, pixdim=None):
    """`voxels` is ([phase,] slice, row, column). `pixdim` overrides the sizes that the affine implies."""
    image = nibabel.Nifti1Image(voxels.T, affine)
    if pixdim is not None:
        image.header["pixdim"][1:4] = pixdim
    image.to_filename(path)
    return path


class Thresholds:
    """Stands in for the segmenter."""

    def segment(self, images, spacing, *, long_axis=False):
        return np.digitize(images, (BRIGHTNESS[1:] + BRIGHTNESS[:-1]) / 2), np.ones(images.shape[:2])


def _filled(**tags):
    dataset = pydicom.Dataset()
    dataset.update(tags)
    return dataset


def _geometry(plane):
    return {
        "ImagePositionPatient": plane.origin.round(4).tolist(),
        "ImageOrientationPatient": np.r_[unit(plane.across), unit(plane.down)].round(6).tolist(),
        "PixelSpacing": np.round(plane.spacing, 4).tolist(),
    }


def _dataset(pixels, series, kind, tags):
    dataset = _filled(
        SOPClassUID=kind,
        Modality="MR",
        PatientName="Phantom^Heart",
        PatientID="PH-0451",
        StudyInstanceUID="2.25.1",
        SeriesInstanceUID=f"2.25.1.{series}",
        SeriesNumber=series,
        SeriesDescription="4CH",
        ImageType=["ORIGINAL", "PRIMARY", "M"],
        FlipAngle=55,
    )
    dataset.set_pixel_data(pixels, "MONOCHROME2", 12)
    dataset.update({"SOPInstanceUID": f"2.25.2.{next(_SERIAL)}"} | tags)
    return dataset


def classic_series(planes, number, series, *, shape=SHAPE, times=None, **tags):
    """A dataset for each of `number` phases of each plane. `times` changes what they show, not what they claim."""
    datasets = []
    for plane in planes:
        for phase, image in enumerate(
            images_of(plane_labels(plane, phases(number) if times is None else times, shape))
        ):
            own = {"TriggerTime": round(CYCLE * phase / number, 2), "InstanceNumber": len(datasets) + 1}
            datasets.append(_dataset(image, series, uid.MRImageStorage, _geometry(plane) | own | tags))
    return datasets


def enhanced_series(planes, number, series):
    """One dataset that holds every plane and phase, slice by slice within each phase."""
    pixels = np.stack([images_of(plane_labels(plane, phases(number))) for plane in planes], axis=1)
    geometry = _geometry(planes[0])
    shared = _filled(
        PlaneOrientationSequence=[_filled(ImageOrientationPatient=geometry["ImageOrientationPatient"])],
        PixelMeasuresSequence=[_filled(PixelSpacing=geometry["PixelSpacing"])],
    )
    frames = [
        _filled(
            PlanePositionSequence=[_filled(ImagePositionPatient=_geometry(plane)["ImagePositionPatient"])],
            CardiacSynchronizationSequence=[_filled(NominalCardiacTriggerDelayTime=CYCLE * time)],
        )
        for time in phases(number)
        for plane in planes
    ]
    tags = {"SharedFunctionalGroupsSequence": [shared], "PerFrameFunctionalGroupsSequence": frames}
    return [_dataset(pixels.reshape(-1, *SHAPE), series, uid.EnhancedMRImageStorage, tags)]


def save_dicom(folder, datasets):
    """Shuffled over nested folders, under names that say nothing. Returns each dataset's file."""
    files = [folder / f"{n % 3}" / f"{n % 2}" / f"IM{n}" for n in np.random.default_rng(0).permutation(len(datasets))]
    for file, dataset in zip(files, datasets, strict=True):
        file.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(file, enforce_file_format=True)
    return files


def save_study(folder, number=12):
    """A short-axis stack and the three long-axis views."""
    datasets = classic_series([short_axis_plane(depth) for depth in DEPTHS], number, 5)
    for series, degrees in enumerate((-10, 45, 100), 6):
        datasets += classic_series([long_axis_plane(degrees)], number, series)
    save_dicom(folder, datasets)
    return folder
