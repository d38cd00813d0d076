"""An LGE's labels and image, from their files."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from twin.errors import TwinError, located
from twin.imaging.conventions import CONVENTIONS, LV, ROLES, WALL, holds_labels, in_roles, label_values
from twin.imaging.masks import filled
from twin.io.dicom_series import read_dicom_series
from twin.io.nifti import Volume, is_aligned, is_nifti, read_nifti
from twin.scar.lge import checks
from twin.scar.maps import Class
from twin.scenario.schema.scar import LgeConvention, Scar
from twin_solvers.arrays import Floats, Ints, Mask

_CORES = {"emidec": (3, 4), "myops": (2221,)}  # infarct with no-reflow; scar without oedema


@dataclass(frozen=True)
class Lge:
    """The arrays are (slice, row, column) on the volume's grid."""

    volume: Volume
    roles: Ints | None  # RV, WALL and LV; None for a mask of the scar alone
    classes: Ints | None  # Class; None if the image is to be thresholded
    image: Floats | None

    @property
    def is_placed(self) -> bool:
        """Whether the header gives more than the voxels' sizes."""
        volume = self.volume
        return volume.oriented and (not is_aligned(volume.steps) or bool(volume.header.get_best_affine()[:3, 3].any()))

    def position(self, voxels: Floats) -> Floats:
        """mm of (..., 3) indices in the file's own order."""
        volume = self.volume
        last = (np.array(volume.voxels.shape[1:]) - 1)[np.argsort(volume.axes)]
        if (voxels < 0).any() or (voxels > last + 1).any():
            raise TwinError(f"they lie outside the labels' {' × '.join(map(str, last + 1))} voxels. Correct them.")
        stored = np.where(np.isin(range(3), volume.flips), last - voxels, voxels)
        return volume.origin + stored[..., volume.axes] @ volume.steps


def read_lge(labels: Path, keys: Scar, image: Path | None) -> Lge:
    volume = _one_phase(read_nifti(labels))
    values = label_values(volume.voxels)
    if not len(values):
        raise TwinError(
            "it is an image, or labels blurred by resampling: its voxels are not a few whole numbers. "
            "Give the image as scar.image, and labels of its myocardium as scar.lge."
        )
    voxels = volume.voxels[0].round() if volume.voxels.dtype.kind == "f" else volume.voxels[0]
    convention = _in_numbers(keys.convention) if keys.convention else _told(voxels, values, image is not None)
    roles, notes = _roles(voxels, volume.spacing, convention, keys.convention)
    if roles is not None:
        checks.check_rv(roles, volume.spacing)
    classes = None
    if convention and convention.core and not keys.threshold:
        zones = [np.isin(voxels, convention.core), np.isin(voxels, convention.border_zone)]
        classes = np.select(zones, [Class.CORE, Class.BORDER_ZONE]).astype(np.int8)
        _check_all_named(voxels, values, convention, classes)
    elif roles is None:
        raise TwinError("it labels no myocardium to threshold. Label the LV's wall, or remove scar.threshold.")
    elif not image:
        raise TwinError("its labels name no scar. Give scar.convention with `core`, or scar.image to threshold.")
    with located("scar.image"):
        pixels = _read_image(image, volume, voxels != 0) if image else None
        if classes is None and pixels is not None and roles is not None:
            checks.check_image(pixels, roles, volume.spacing)
    return Lge(replace(volume, notes=(*volume.notes, *notes)), roles, classes, pixels)


def is_drawn(keys: Scar) -> bool:
    """Whether the keys say that the labels mark the scar, so that the image only adds pictures."""
    return bool(keys.convention and _in_numbers(keys.convention).core and not keys.threshold)


def _one_phase(volume: Volume) -> Volume:
    if len(volume.voxels) > 1:
        raise TwinError(f"it is 4D, with {len(volume.voxels)} phases. Give the one 3D volume of the LGE.")
    return volume


def _in_numbers(given: LgeConvention) -> LgeConvention:
    if not given.name:
        return given
    return LgeConvention.model_validate({**CONVENTIONS[given.name], "core": _CORES.get(given.name)})


def _told(voxels: np.ndarray, values: Floats, has_image: bool) -> LgeConvention | None:
    """One label is the myocardium if it rings a cavity on most slices, else scar. None leaves it to the anatomy."""
    if len(values) > 2:
        if has_image and len(values) <= 4:
            return None
        raise TwinError(
            f"its labels ({_listed(values[values != 0])}) do not say which is scar. Give scar.convention, as a name "
            "or as in {lv: 1, myocardium: 2, core: [3, 4]}."
        )
    label = int(values[values != 0][0]) if values.any() else 1
    rings = [_hole(mask).sum() > 0.2 * mask.sum() for mask in voxels != 0 if mask.any()]
    return LgeConvention(myocardium=(label,)) if 2 * sum(rings) > len(rings) else LgeConvention(core=(label,))


def _hole(wall: Mask) -> Mask:
    return filled(wall) & ~wall


def _roles(
    voxels: np.ndarray, spacing: Floats, numbers: LgeConvention | None, given: LgeConvention | None
) -> tuple[Ints | None, list[str]]:
    if numbers is None:
        roles, notes = in_roles(voxels[None], spacing, None)
        if (roles[0] == 0).sum() > (voxels == 0).sum():
            raise TwinError(
                "one of its labels is neither a cavity nor the wall, and may be scar. Give scar.convention."
            )
        return roles[0], notes
    if not numbers.myocardium:
        return None, []
    wall = (*numbers.myocardium, *numbers.core, *numbers.border_zone)
    if numbers.lv:
        parts = {"lv": numbers.lv, "myocardium": wall, "rv": numbers.rv}
        roles, notes = in_roles(voxels[None], spacing, given.name if given and given.name else parts)
        return roles[0], notes
    muscle = np.isin(voxels, wall)
    cavity = np.array([_hole(one) for one in muscle])
    if not cavity.any():
        raise TwinError("its myocardium rings no cavity on any slice. Check scar.convention, or label the cavity too.")
    return np.select([muscle, cavity, np.isin(voxels, numbers.rv)], [WALL, LV, ROLES["rv"]]).astype(np.uint8), []


def _check_all_named(voxels: np.ndarray, values: Floats, numbers: LgeConvention, classes: Ints) -> None:
    """A mistyped number would otherwise pass for a heart without scar."""
    others = np.setdiff1d(values, [0, *numbers.lv, *numbers.myocardium, *numbers.rv, *numbers.core])
    if len(others) and not classes.any():
        raise TwinError(
            f"it has no label {_listed(numbers.core)} for the core, but has {_listed(others)}, which scar.convention "
            "does not name. Correct that."
        )
    if len(unnamed := np.setdiff1d(others, numbers.border_zone)):
        checks.check_unnamed(voxels, unnamed, classes == Class.CORE)


def _listed(values: Floats | tuple[int, ...]) -> str:
    return ", ".join(f"{value:g}" for value in values)


def _read_image(path: Path, labels: Volume, labelled: Mask) -> Floats:
    """On the labels' grid."""
    if not is_nifti(path):
        return read_dicom_series(path, labels, np.count_nonzero(labelled, axis=(1, 2)) > 0)
    image = _one_phase(read_nifti(path))
    voxels, shape = image.voxels[0].astype(np.float32), labelled.shape
    if holds_labels(image.voxels) and np.ptp(voxels[labelled] if voxels.shape == shape else voxels) <= 32:
        raise TwinError("it holds labels, not an image. Give the LGE image that scar.lge was drawn on.")
    stored = [volume.header.get_data_shape()[:3] for volume in (image, labels)]
    if stored[0] == stored[1] and not (image.oriented and labels.oriented):  # they match voxel by voxel
        as_stored = np.flip(voxels.transpose(np.argsort(image.axes)), image.flips)
        return np.flip(as_stored, labels.flips).transpose(labels.axes)
    inverse = np.linalg.inv(image.steps)
    matrix, offset = labels.steps @ inverse, (labels.origin - image.origin) @ inverse
    if voxels.shape == shape and np.allclose(matrix, np.eye(3), atol=1e-3) and np.abs(offset).max() < 0.1:
        return voxels
    places = np.argwhere(labelled) @ matrix + offset
    if (
        not (image.oriented and labels.oriented)
        or (places < -0.5).any()
        or (places > np.array(voxels.shape) - 0.5).any()
    ):
        raise TwinError("it does not lie under the labels. Give the LGE image that scar.lge was drawn on.")
    return ndimage.affine_transform(voxels, matrix.T, offset, shape, order=1, mode="nearest")
