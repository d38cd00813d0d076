"""NRRD and MetaImage. SimpleITK decodes the voxels, once the header's sizes and data file have been checked."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from twin.errors import TwinError
from twin.io.echo.voxels import COLOURED, METAIMAGE, NO_SIZES, NRRD, SPHERICAL, Stored, check_shape
from twin.units import MILLIMETRES
from twin_solvers.arrays import Floats

MAX_HEADER = 10**6  # bytes
_ANGLES = re.compile(r"\b(rad|radians?|deg|degrees?|theta|phi|azimuth|spherical|polar)\b")
_SPACE_KINDS, _TIME_KINDS = ("domain", "space", "???", "none"), ("list", "time", "vector")
_LAYOUT = ("type", "dimension", "sizes", "encoding", "endian")
_SIGNS = {  # from NRRD's spaces to LPS, or at least to its handedness
    "right-anterior-superior": (-1, -1, 1),
    "ras": (-1, -1, 1),
    "rast": (-1, -1, 1),
    "left-anterior-superior": (1, -1, 1),
    "las": (1, -1, 1),
    "last": (1, -1, 1),
    "3d-left-handed": (1, -1, 1),
}


def data_files(path: Path) -> tuple[Path, ...]:
    """The file, and the one that holds its voxels if that is another."""
    name = path.name.lower()
    fields = _nrrd_header(path)[0] if name.endswith(NRRD) else _meta_header(path) if name.endswith(METAIMAGE) else {}
    data = fields.get("datafile", fields.get("elementdatafile", "LOCAL"))
    if data in ("LOCAL", "Local", "local"):
        return (path,)
    if data.startswith("LIST") or "%" in data:
        raise TwinError("its voxels are spread over several files. Save it as one .nrrd or .mha file.")
    file = (path.parent / data).resolve()
    if data.startswith("~") or not file.is_relative_to(path.parent.resolve()):
        raise TwinError(
            "its header names a data file outside its own folder. Put that beside it, named without a path."
        )
    if not file.is_file():
        raise TwinError("the data file that its header names is not beside it. Copy both, and keep their names.")
    return path, file


def read_nrrd(path: Path) -> Stored:
    """ITK takes time only as some kinds of axis, so it is shown the bare array and the geometry is read here."""
    (fields, lines), files = _nrrd_header(path), data_files(path)
    if _ANGLES.search(" ".join(fields.get(key, "") for key in ("units", "spaceunits", "labels")).lower()):
        raise TwinError(f"its axes are angles, so it is spherical data, {SPHERICAL}")
    with _decoding("NRRD"), TemporaryDirectory() as scratch:
        sizes = [int(size) for size in fields["sizes"].split()]
        space, origin, steps = _nrrd_grid(fields, sizes)
        bare: dict[str, str] = {key: fields[key] for key in _LAYOUT if key in fields}
        bare["byte skip"] = fields.get("byteskip", "0")
        bare["line skip"] = str(int(fields.get("lineskip", 0)) + lines * (len(files) == 1))
        bare["data file"] = str(files[-1].absolute())
        header = Path(scratch, "bare.nhdr")
        header.write_text("NRRD0004\n" + "".join(f"{key}: {value}\n" for key, value in bare.items()), "utf-8")
        shape = tuple(sizes[axis] for axis in space)
        check_shape(math.prod(sizes) // max(math.prod(shape), 1), shape, 1)
        voxels = _voxels(_opened(header, "NrrdImageIO"), math.prod(sizes) // math.prod(shape), shape).T
    voxels = np.moveaxis(voxels, space, (-3, -2, -1)).reshape(-1, *shape)
    units = re.findall(r"\w+", fields.get("spaceunits", fields.get("units", "")).lower())
    unit = next((unit for unit in units if unit in MILLIMETRES), None)
    return Stored(voxels, origin, steps, unit, files, oriented="spacedirections" in fields)


def read_metaimage(path: Path) -> Stored:
    fields, files = _meta_header(path), data_files(path)
    with _decoding("MetaImage"):
        reader = _opened(path, "MetaImageIO")
        sizes, channels = reader.GetSize(), reader.GetNumberOfComponents()
        if channels in (3, 4) or sum(size > 1 for size in (*sizes[3:], channels)) > 1:
            raise TwinError(COLOURED)
        frames = channels * math.prod(sizes[3:])  # ITK writes a sequence's frames as channels
        check_shape(frames, sizes[:3], 1)
        if not {"elementspacing", "elementsize"} & set(fields):
            raise TwinError(NO_SIZES)
        voxels = _voxels(reader, frames, sizes[:3])
    voxels = (np.moveaxis(voxels, -1, 0) if channels > 1 else voxels).reshape(frames, *sizes[2::-1])
    steps = (np.reshape(reader.GetDirection(), (len(sizes), -1)) * reader.GetSpacing())[:3, :3].T
    unit = fields["distanceunits"] if fields.get("distanceunits") in MILLIMETRES else None
    oriented = bool({"transformmatrix", "rotation", "orientation"} & set(fields))
    return Stored(voxels.transpose(0, 3, 2, 1), np.array(reader.GetOrigin()[:3]), steps, unit, files, oriented)


@contextmanager
def _decoding(kind: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, LookupError):  # ITK's messages quote the header
        raise TwinError(f"it is cut short, damaged or not {kind}. Copy or export it again.") from None


def _opened(path: Path, kind: str) -> Any:
    import SimpleITK

    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(kind)
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    return reader


def _voxels(reader: Any, frames: int, space: tuple[int, ...]) -> np.ndarray:
    import SimpleITK

    bits = re.findall(r"\d+", SimpleITK.GetPixelIDValueAsString(reader.GetPixelID()))[0]
    check_shape(frames, space, int(bits) // 8)
    return SimpleITK.GetArrayFromImage(reader.Execute())


def _lines(path: Path) -> Iterator[str]:
    with path.open("rb") as file:
        while line := file.readline(MAX_HEADER):
            if file.tell() >= MAX_HEADER:
                raise TwinError(
                    f"it is damaged, or its header is over the limit of {MAX_HEADER:,} bytes. Save it again."
                )
            yield line.decode("utf-8-sig", "replace").strip()


def _nrrd_header(path: Path) -> tuple[dict[str, str], int]:
    """The standard fields, by names without spaces, and how many lines come before the voxels."""
    fields, count = {}, 0
    for line in _lines(path):
        if (count := count + 1) == 1 and not line.startswith("NRRD"):
            raise TwinError("it is damaged or not NRRD. Copy or export it again.")
        if not line:
            break
        if found := re.fullmatch(r"([a-zA-Z ]+):(?!=)\s*(.*)", line):
            fields[found[1].replace(" ", "").lower()] = found[2]
    return fields, count


def _meta_header(path: Path) -> dict[str, str]:
    """The first mention of the data file ends the header."""
    fields = {}
    for line in _lines(path):
        if found := re.fullmatch(r"(\w+)\s*[=:][\s=:]*(.*)", line):
            fields[found[1].lower()] = found[2]
        if "elementdatafile" in line.lower():
            if found and found[1] == "ElementDataFile":
                return fields
            break
    raise TwinError("it is cut short, damaged or not MetaImage. Copy or export it again.")


def _nrrd_grid(fields: dict[str, str], sizes: list[int]) -> tuple[list[int], Floats, Floats]:
    """The axes that run through space, the origin, and the step along each of those axes."""

    def vectors(key: str) -> list[Floats]:
        found = re.findall(r"\((.*?)\)|none", fields.get(key, "").lower())
        return [np.array(text.split(",") if text else 3 * [np.nan], float)[:3] for text in found]

    kinds = fields.get("kinds", "domain " * len(sizes)).lower().split()
    directions, spacings = vectors("spacedirections"), np.array(fields.get("spacings", "").split(), float)
    lengths = [np.linalg.norm(vector) for vector in directions] or spacings.tolist() or [1.0] * len(sizes)
    space = [axis for axis in range(len(sizes)) if kinds[axis] in _SPACE_KINDS and abs(lengths[axis]) > 0][:3]
    others = [kinds[axis] for axis, size in enumerate(sizes) if axis not in space and size != 1]
    if len(space) < 3 and (directions or "kinds" in fields or len(sizes) < 3):
        check_shape(1 + len(others), (), 1)
    if len(others) > 1 or not set(others) <= {*_SPACE_KINDS, *_TIME_KINDS}:
        raise TwinError(COLOURED)
    if len(space) < 3 or not (directions or len(spacings)):
        raise TwinError(NO_SIZES)
    steps = np.array([directions[axis] for axis in space]) if directions else np.diag(spacings[space])
    signs = _SIGNS.get(fields.get("space", "").lower().removesuffix("-time"), (1, 1, 1))
    return space, np.nan_to_num((vectors("spaceorigin") or [np.zeros(3)])[0]) * signs, steps * signs
