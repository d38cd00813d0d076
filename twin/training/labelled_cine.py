"""A folder of short-axis images and their labels, as the segmenter's training reads it."""

import re
from collections.abc import Sequence
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from twin.cache import fingerprint
from twin.errors import TwinError, located
from twin.imaging.conventions import Convention, in_roles
from twin.io.nifti import is_nifti, read_nifti
from twin.progress import Progress, counted, silent
from twin_models.segmenter.stacks import LabelledStack

_LAYOUTS = (
    "Put NAME_gt.nii.gz beside each NAME.nii.gz as ACDC does, or labelsTr/NAME.nii.gz beside "
    "imagesTr/NAME_0000.nii.gz as nnU-Net does."
)
_PHASE = re.compile(r"([_-](sa|sax|ed|es|(frame|phase)_?\d+))+$", re.IGNORECASE)


def read_labelled_cine(
    folder: Path, convention: str | Convention | None = None, progress: Progress = silent
) -> list[LabelledStack]:
    """Every labelled frame under a folder of NIfTI files, or of the .npz files of `prepare_labelled_cine`.

    Files whose names differ only by an ending such as _frame01 or _ED are one patient's. Names may identify people, so
    each patient is called by their place in the sorted names, unless already numbered as ACDC's are.
    """
    with located(folder):
        if not folder.is_dir():
            raise TwinError(f"it is not a folder. {_LAYOUTS}")
        pairs = _pairs(folder)
        if not pairs:
            if prepared := sorted(folder.glob("*.npz")):
                return [_load(file) for file in prepared]
            raise TwinError(f"it holds no labelled images. {_LAYOUTS}")
    names = [_PHASE.sub("", _stem(labels).removesuffix("_gt")) for _, labels in pairs]
    numbers = {name: number for number, name in enumerate(sorted(set(names)), 1)}
    numbered = all(re.fullmatch(r"patient\d{3}", name) for name in names)
    stacks = []
    for name, pair in counted(zip(names, pairs, strict=True), "Reading the labelled images", len(pairs), progress):
        stacks += _read_pair(*pair, name if numbered else f"case{numbers[name]:04d}", convention)
    return stacks


def prepare_labelled_cine(
    folder: Path, output: Path, convention: str | Convention | None = None, progress: Progress = silent
) -> int:
    """Write each labelled frame as an .npz file, for a machine with no NIfTI reader. Returns their number."""
    with located(output):
        if any(output.glob("*.npz")):
            raise TwinError("it already holds .npz files, which would be trained on too. Give an empty folder.")
    stacks = read_labelled_cine(folder, convention, progress)
    with located(output):
        output.mkdir(parents=True, exist_ok=True)
        for number, stack in enumerate(stacks):
            stack.save(output / f"{number:05d}.npz")
    return len(stacks)


def split_patients(stacks: Sequence[LabelledStack]) -> tuple[list[LabelledStack], list[LabelledStack]]:
    """The stacks to train on, and those left out: every fifth patient of each group of four or more.

    Whoever shares an image with one of those is the same person under another name, and is left out too.
    """
    out: set[str] = set()
    for group in {stack.group for stack in stacks}:
        patients = sorted({stack.patient for stack in stacks if stack.group == group})
        out.update(patients[1::5] if len(patients) >= 4 else ())
    scans = [(stack.patient, fingerprint(stack.images)) for stack in stacks]
    hidden = {scan for patient, scan in scans if patient in out}
    out.update(patient for patient, scan in scans if scan in hidden)
    return [stack for stack in stacks if stack.patient not in out], [stack for stack in stacks if stack.patient in out]


def _stem(file: Path) -> str:
    return re.sub(r"\.nii(\.gz)?$", "", file.name, flags=re.IGNORECASE)


def _pairs(folder: Path) -> list[tuple[Path, Path]]:
    """Each file of labels, after its image."""
    files = sorted(file for file in folder.rglob("*") if is_nifti(file) and not file.name.startswith("."))
    by_stem = {file.with_name(_stem(file)): file for file in files}
    pairs = []
    for stem, file in by_stem.items():
        if stem.parent.name == "labelsTr":
            images = [stem.parent.with_name("imagesTr") / (stem.name + channel) for channel in ("_0000", "")]
        elif stem.name.endswith("_gt") and stem.parent.name != "imagesTr":
            images = [stem.with_name(stem.name.removesuffix("_gt"))]
        else:
            continue
        if not (found := [by_stem[image] for image in images if image in by_stem]):
            raise TwinError(f"the labels {file.relative_to(folder)} have no image. {_LAYOUTS}")
        pairs.append((found[0], file))
    return pairs


def _read_pair(
    image_file: Path, label_file: Path, patient: str, convention: str | Convention | None
) -> list[LabelledStack]:
    with located(image_file):
        image, group = read_nifti(image_file), _group(image_file.with_name("Info.cfg"))
    with located(label_file):
        drawn = read_nifti(label_file)
        # Some of ACDC's label files have another header than their image, so the voxels are paired as stored.
        stored = np.flip(drawn.voxels.transpose(*(1 + np.argsort(drawn.axes)), 0), drawn.flips)
        by_pose = drawn.oriented and image.oriented
        voxels = drawn.voxels if by_pose else np.flip(stored, image.flips).transpose(3, *image.axes)
        apart = by_pose and not np.allclose(
            [*drawn.steps, drawn.origin / 50], [*image.steps, image.origin / 50], 0, 0.02
        )
        if apart or voxels.shape != image.voxels.shape:
            raise TwinError("its grid is not its image's. Save the labels on the image's grid.")
        labels = in_roles(voxels, image.spacing, convention)[0]
    spacing = float(image.spacing[1]), float(image.spacing[2])
    return [
        LabelledStack(patient, group, images.astype(np.float32), frame.astype(np.uint8), spacing)
        for images, frame in zip(image.voxels, labels, strict=True)
        if frame.any()
    ]


def _group(file: Path) -> str:
    found = file.exists() and re.search(rb"Group: *(\w+)", file.read_bytes())
    return found[1].decode() if found else ""


def _load(file: Path) -> LabelledStack:
    try:
        return LabelledStack.load(file)
    except (BadZipFile, EOFError, KeyError, ValueError) as error:
        raise TwinError(f"{file.name} is not a prepared stack. Remove it, or prepare the folder again.") from error
