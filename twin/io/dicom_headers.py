"""What the headers of a DICOM export say about each image, read without the pixels."""

import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from twin.errors import TwinError
from twin.io.slices import Plane
from twin.progress import Progress, counted
from twin_solvers.arrays import unit

MAX_FILES = 50_000
MAX_FRAMES = 10_000  # in one file
MAX_SIDE = 2048  # pixels
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_FLOW = re.compile(r"P|PHASE|PHASE MAP|VELOCITY.*|.*_PCA|FLOW_ENCODED")
_NOT_CINE = re.compile(r".*MAP|LOCALIZER|PROJECTION.*|MIP|MOCO|PERFUSION|TAGGING|R|I|REAL|IMAGINARY|SCREEN SAVE")
_GROUPS = (
    "PlanePositionSequence PlaneOrientationSequence PixelMeasuresSequence CardiacSynchronizationSequence "
    "FrameContentSequence MRImageFrameTypeSequence MRTimingAndRelatedParametersSequence MRModifierSequence "
    "MRImagingModifierSequence PixelValueTransformationSequence"
)


@dataclass(frozen=True, eq=False)
class Image:
    """One classic file, or one frame of an enhanced file."""

    file: Path
    index: int  # of the frame in the file
    identity: str
    study: str
    series: str
    series_number: int
    plane: Plane
    shape: tuple[int, int]
    kind: str  # "cine" if it may be one, else "flow" or "other"
    contrast: tuple[object, ...]  # equal for images of one sequence
    trigger: float | None  # ms after the R wave
    phases: int  # in the cycle; 0 where the header does not say
    order: tuple[float, ...]  # within the series
    acquired: str  # sorts by time
    acquisition: float
    rescale: tuple[float, float]  # slope and intercept


def open_dicom(file: Path, *, pixels: bool) -> Any:
    import pydicom

    dataset = pydicom.dcmread(file, stop_before_pixels=not pixels, force=True)
    dataset.file_meta.setdefault("TransferSyntaxUID", pydicom.uid.ImplicitVRLittleEndian)
    return dataset


def dicom_files(path: Path) -> list[Path]:
    """The file itself, or those under a folder, that begin as DICOM does."""
    files = sorted(islice(_files(path), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise TwinError(f"it holds over {MAX_FILES:,} files. Give the folder of one study.")
    return list(filter(_is_dicom, files))


class OnePatient:
    """Refuses a header that names someone other than the earlier ones did."""

    def __init__(self) -> None:
        self._known: dict[str, str] = {}

    def check(self, header: Any) -> None:
        for key in ("PatientID", "PatientName", "PatientBirthDate"):
            value = re.sub(r"[\W_]", "", str(header.get(key) or "")).casefold()
            if value and self._known.setdefault(key, value) != value:
                raise TwinError(
                    "it mixes the images of two patients or more. Give each patient's study its own folder."
                )


def read_headers(path: Path, progress: Progress) -> tuple[list[Image], int]:
    """Every placed MR image in a file or under a folder, and the number of DICOM files that are damaged."""
    files = dicom_files(path)
    images: list[Image] = []
    patient = OnePatient()
    damaged = 0
    for file in counted(files, "Reading the DICOM headers", len(files), progress):
        try:
            with warnings.catch_warnings(action="ignore"):  # they quote the header's values
                header = open_dicom(file, pixels=False)
                found = _images(file, header)
                if found:
                    patient.check(header)
        except TwinError:
            raise
        except Exception:  # pydicom has no one error for a damaged file
            damaged += 1
            continue
        images += found
    return images, damaged


def _files(path: Path) -> Iterator[Path]:
    path.stat()
    if path.is_file() and path.name.upper() != "DICOMDIR":
        yield path
        return
    seen = set()
    for folder, folders, names in os.walk(path if path.is_dir() else path.parent, followlinks=True):
        real = Path(folder).resolve()
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        yield from (Path(folder, name) for name in names)


def _is_dicom(file: Path) -> bool:
    """Older exports lack the preamble and start with their first element."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(132)
    return start[128:] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def _images(file: Path, header: Any) -> list[Image]:
    captured = str(header.get("SOPClassUID", "")).startswith(_SECONDARY_CAPTURE)
    if header.get("Modality", "MR") != "MR" or captured or header.get("SamplesPerPixel") != 1:
        return []
    if max(header.Rows, header.Columns) > MAX_SIDE or int(header.get("NumberOfFrames") or 1) > MAX_FRAMES:
        raise TwinError(
            f"a file is over the limit of {MAX_SIDE} pixels a side and {MAX_FRAMES:,} frames. "
            "Export only the cine series."
        )
    shared = _flattened(header.get("SharedFunctionalGroupsSequence") or [])
    frames = [shared | _flattened([own]) for own in header.get("PerFrameFunctionalGroupsSequence") or []] or [shared]
    images = (_image(file, index, header, frame) for index, frame in enumerate(frames))
    return [image for image in images if image]


def _flattened(groups: Any) -> dict[str, Any]:
    """An enhanced file keeps in functional groups what a classic file has at the top."""
    items = (item for group in groups for name in _GROUPS.split() for item in group.get(name) or [])
    return {element.keyword: element.value for item in items for element in item}


def _image(file: Path, index: int, header: Any, frame: dict[str, Any]) -> Image | None:
    def get(*keys: str, default: Any = "") -> Any:
        values = (frame[key] if key in frame else header.get(key) for key in keys)
        return next((value for value in values if value is not None and value != ""), default)

    def words(*keys: str) -> list[str]:
        value = get(*keys, default=[])
        return [word.upper() for word in ([value] if isinstance(value, str) else value)]

    position, cosines, spacing = (
        np.array(get(key, default=[]), float)
        for key in ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    )
    if (position.size, cosines.size, spacing.size) != (3, 6, 2):
        return None
    types = words("FrameType", "ImageType") + words("ComplexImageComponent")
    inverted = "IR" in words("ScanningSequence") or get("InversionRecovery") == "YES"
    prepared = inverted or float(get("InversionTime", default=0)) > 0 or get("Tagging") in ("GRID", "LINE")
    flow = any(map(_FLOW.fullmatch, types)) or get("PhaseContrast") == "YES"
    sequence = re.match(r"\W*([a-zA-Z]*)", get("SequenceName", "PulseSequenceName"))
    trigger = get("NominalCardiacTriggerDelayTime", "TriggerTime", default=None)
    return Image(
        file,
        index,
        identity=str(get("SOPInstanceUID")),
        study=str(get("StudyInstanceUID")),
        series=str(get("SeriesInstanceUID")),
        series_number=int(get("SeriesNumber", default=0)),
        plane=Plane(position, spacing[0] * unit(cosines[3:]), spacing[1] * unit(cosines[:3])),
        shape=(header.Rows, header.Columns),
        kind="flow" if flow else "other" if prepared or any(map(_NOT_CINE.fullmatch, types)) else "cine",
        # Balanced cine has a large flip angle; tagging, flow and perfusion have a small one.
        contrast=("DERIVED" not in types, float(get("FlipAngle", default=90)) > 25, sequence and sequence[1].lower()),
        trigger=None if trigger is None else float(trigger),
        phases=int(get("CardiacNumberOfImages", default=0)),
        order=(float(get("InstanceNumber", default=0)), float(get("TemporalPositionIndex", default=0)), index),
        acquired=str(
            get("FrameAcquisitionDateTime")
            or (get("AcquisitionTime") and f"{get('AcquisitionDate', 'StudyDate')}{get('AcquisitionTime')}")
            or get("AcquisitionDateTime")
        ),
        acquisition=float(get("FrameAcquisitionNumber", "AcquisitionNumber", default=0)),
        rescale=(float(get("RescaleSlope", default=1)), float(get("RescaleIntercept", default=0))),
    )
