"""DICOM's Enhanced US Volume, and ultrasound slices that say where they lie."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from twin.errors import TwinError
from twin.io.dicom_headers import OnePatient, open_dicom
from twin.io.dicom_loops import grouped
from twin.io.echo.vendors import not_a_volume
from twin.io.echo.voxels import COLOURED, MAX_BYTES, NO_SIZES, Stored, check_shape
from twin_solvers.arrays import Floats, unit

MAX_PLANES = 100_000
_ENHANCED = "1.2.840.10008.5.1.4.1.1.6.2"
_TOLERANCE = 0.02  # mm
# An attribute, and the functional group that an enhanced file keeps it in. The first that is there counts.
_POSITION = ("ImagePositionVolume", "PlanePositionVolume"), ("ImagePositionPatient", "PlanePosition")
_ORIENTATION = ("ImageOrientationVolume", "PlaneOrientationVolume"), ("ImageOrientationPatient", "PlaneOrientation")
_TIME = (
    ("TemporalPositionTimeOffset", "TemporalPosition"),
    ("TemporalPositionIndex", "FrameContent"),
    ("NominalCardiacTriggerDelayTime", "CardiacSynchronization"),
    ("NominalPercentageOfCardiacPhase", "CardiacSynchronization"),
    ("TemporalPositionIdentifier", ""),
    ("TriggerTime", ""),
    ("DimensionIndexValues", "FrameContent"),  # the standard puts time first
)


@dataclass(frozen=True)
class _Plane:
    file: Path
    index: int  # among the file's frames
    position: Floats  # (3,) mm
    order: tuple[Any, ...]  # sorts the planes at one position by time


@dataclass(frozen=True)
class _Instance:
    """One file's grey-scale planes."""

    planes: list[_Plane]
    grid: tuple[float, ...]  # rows, columns, and the steps down and across in mm
    item_bytes: int
    series: str
    loop: str  # if the file holds several times, what tells its acquisition from others in the series


def read_dicom_volume(files: Sequence[Path], *, chosen: bool) -> Stored:
    """Files that the user has `chosen` one by one may be of several series."""
    instances = _instances(files)
    kinds = grouped(instances, lambda one: (one.grid, one.loop, chosen or one.series))
    if len(kinds) > 1:
        raise TwinError(f"it holds {len(kinds)} 3D acquisitions. Give the file or the folder of one.")
    first, planes = instances[0], [plane for one in instances for plane in one.planes]
    shape, (down, across) = tuple(map(int, first.grid[:2])), np.reshape(first.grid[2:], (2, 3))
    levels = _levels(planes, unit(np.cross(across, down)))
    check_shape(len(levels[0]), (len(levels), *shape), first.item_bytes)
    positions = np.array([[plane.position for plane in level] for level in levels])
    through = (positions[-1, 0] - positions[0, 0]) / (len(levels) - 1)
    astray = positions - (positions[0, 0] + np.arange(len(levels))[:, None, None] * through)
    if np.abs(astray).max() > np.linalg.norm(through) / 4:
        raise TwinError("its planes are unevenly spaced, or some are missing. Export the whole Cartesian volume.")
    read = tuple(one.planes[0].file for one in instances)
    return Stored(_decoded(levels), positions[0, 0], np.array([through, down, across]), "mm", read, oriented=True)


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # they quote the header's values
            yield
    except (TwinError, MemoryError):
        raise
    except Exception:  # pydicom and its decoders have no one error for a damaged file
        raise TwinError("a DICOM file is cut short or damaged. Copy or export it again, uncompressed.") from None


def _instances(files: Sequence[Path]) -> list[_Instance]:
    """Those that hold part of a volume. An export's 2D clips and reports are passed over."""
    found: dict[str, _Instance] = {}
    patient = OnePatient()
    flat, count = [], 0
    for file in files:
        with _parsing():
            _check_inflation(file)
            header = open_dicom(file, pixels=False)
            if header.get("Modality") not in ("US", "OT", "", None) or "DirectoryRecordSequence" in header:
                continue
            if not (instance := _instance(file, header)):
                flat.append(file)
                continue
            found.setdefault(str(header.get("SOPInstanceUID") or file), instance)
            patient.check(header)
        _check_count(count := count + len(instance.planes))
    if found:
        return list(found.values())
    if not flat:
        raise TwinError("it holds no ultrasound. Give a 3D echo; cine MRI goes in anatomy.cine.")
    import pydicom

    with _parsing():  # a closed format's volume may follow the pixels, and makes the largest file
        raise not_a_volume(pydicom.dcmread(max(flat, key=lambda file: file.stat().st_size), "4 KB", force=True))


def _check_count(planes: int) -> None:
    if planes > MAX_PLANES:
        raise TwinError(f"it is over the limit of {MAX_PLANES:,} planes. Export one cycle.")


def _check_inflation(file: Path) -> None:
    """pydicom inflates the whole of a deflated file to read its header."""
    with file.open("rb") as stream:
        start = stream.read(1024)
        if b"1.2.840.10008.1.2.1.99" not in start:
            return
        stream.seek(144 + int.from_bytes(start[140:144], "little"))
        inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
        while chunk := stream.read(2**16):
            if (size := size + len(inflater.decompress(chunk))) > MAX_BYTES:
                raise TwinError(f"it inflates to over the limit of {MAX_BYTES / 1e9:g} GB. Export one cycle.")


def _instance(file: Path, header: Any) -> _Instance | None:
    count = int(header.get("NumberOfFrames") or 1)
    _check_count(count)
    shared = (header.get("SharedFunctionalGroupsSequence") or [{}])[0]
    frames = header.get("PerFrameFunctionalGroupsSequence") or [{}] * (count == 1)

    def get(frame: Any, *places: tuple[str, str]) -> Any:
        for name, group in places:
            items = frame.get(f"{group}Sequence") or shared.get(f"{group}Sequence") or [header]
            if (value := items[0].get(name)) not in (None, ""):
                return value
        return None

    if not frames or get(frames[0], *_POSITION) is None:
        if header.get("SOPClassUID") == _ENHANCED:
            raise TwinError("its planes have no positions. Export it again as a Cartesian Enhanced US Volume.")
        return None
    grey = [n for n, one in enumerate(frames) if get(one, ("DataType", "ImageDataType")) in (None, "TISSUE_INTENSITY")]
    if header.SamplesPerPixel != 1 or not grey:
        raise TwinError(COLOURED)
    if (spacing := get(frames[0], ("PixelSpacing", "PixelMeasures"))) is None:
        raise TwinError(NO_SIZES)
    cosines = np.array(get(frames[0], *_ORIENTATION) or (1, 0, 0, 0, 1, 0), float).reshape(2, 3)
    steps = np.array(spacing, float)[:, None] * unit(cosines[::-1])
    clocks = [place for place in _TIME if get(frames[0], place) is not None]
    later = str(header.get("AcquisitionDateTime") or ""), int(header.get("InstanceNumber") or 0)
    planes = []
    for index in grey:
        times = [float(np.ravel(get(frames[index], clock))[0]) for clock in clocks[:1]]
        planes.append(_Plane(file, index, np.array(get(frames[index], *_POSITION), float), (times, *later)))
    moves = len({tuple(plane.position) for plane in planes}) < len(planes)
    loop = str(header.get("ConcatenationUID") or moves * str(header.get("SOPInstanceUID") or file))
    grid = (header.Rows, header.Columns, *steps.ravel().round(6))
    return _Instance(planes, grid, max(header.BitsAllocated // 8, 1), str(header.get("SeriesInstanceUID")), loop)


def _levels(planes: list[_Plane], normal: Floats) -> list[list[_Plane]]:
    """[position][time]"""
    heights = np.array([plane.position for plane in planes]) @ normal
    order = np.argsort(heights)
    groups = np.split(order, 1 + np.flatnonzero(np.diff(heights[order]) > _TOLERANCE))
    if len({len(group) for group in groups}) > 1:
        raise TwinError("some of its volumes lack planes that the others have. Export the whole acquisition again.")
    return [sorted((planes[n] for n in np.sort(group)), key=lambda plane: plane.order) for group in groups]


def _decoded(levels: list[list[_Plane]]) -> np.ndarray:
    from pydicom.pixels import iter_pixels

    places = [(time, height, plane) for height, level in enumerate(levels) for time, plane in enumerate(level)]
    voxels = np.empty(0)
    for wanted in grouped(sorted(places, key=lambda place: place[2].index), lambda place: place[2].file):
        with _parsing():
            dataset = open_dicom(wanted[0][2].file, pixels=True)
            pixels = iter_pixels(dataset, indices=[plane.index for _, _, plane in wanted])
            for (time, height, _), image in zip(wanted, pixels, strict=True):
                if not voxels.size:
                    voxels = np.empty((len(levels[0]), len(levels), *image.shape), image.dtype)
                inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
                voxels[time, height] = 2**dataset.BitsStored - 1 - image if inverted else image
    return voxels
