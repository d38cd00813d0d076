"""Echo files that cannot be read, and what to export in their place."""

import re
from pathlib import Path
from typing import Any

from twin.errors import TwinError
from twin.io.echo.voxels import NEEDS_3D

OPEN_FORMATS = "a Cartesian volume as NRRD, NIfTI, MetaImage or DICOM Enhanced US Volume"
_CONVERT = "Convert it to a Cartesian NRRD with 3D Slicer's SlicerHeart extension"
_ASK = f"Export {OPEN_FORMATS}"
_QLAB = "Philips QLAB's Cartesian DICOM (3DDCM)"
_KRETZ, _SAMSUNG, _TOMTEC = "GE's Kretz volume", "Samsung's raw data", "TomTec's private data"
# By format: what its maker, private creators or SOP class contain, and the remedy. The first that matches counts.
_FORMATS = {
    _QLAB: (r"1\.2\.840\.113543\.6\.6\.1\.3\.10002", f"{_CONVERT} (its Philips 4D US DICOM patcher)."),
    _KRETZ: ("kretz", f"Export it without wavelet compression. {_CONVERT}."),
    _TOMTEC: ("tomtec", f"{_ASK} from the scanner's own software."),
    "Philips's raw data": ("philips", f"Export Cartesian DICOM (3DDCM) from QLAB. {_CONVERT}."),
    "GE's raw data (Vivid)": (r"gems|vingmed|\bge\b|general electric", f"{_CONVERT} and GE's Image3dAPI loader."),
    "Siemens's raw data": ("siemens|acuson", f"{_ASK}, or use 3D Slicer with Siemens's Image3dAPI loader."),
    "Canon's (Toshiba's) raw data": ("canon|toshiba", f"{_ASK}, or use 3D Slicer with Canon's Image3dAPI loader."),
    _SAMSUNG: ("samsung|medison", f"{_ASK} from the scanner's own software."),
}
_SUFFIXES = {".vol": _KRETZ, ".v00": _KRETZ, ".4dv": _KRETZ, ".mvl": _SAMSUNG}
_PICTURES = (".avi", ".mp4", ".mov", ".wmv", ".mkv", ".mpg", ".gif", ".png", ".jpg", ".jpeg", ".bmp")
_QLAB_SLICES = (0x3001, 0x1001)


def unknown_file(path: Path) -> TwinError:
    """The refusal of a file that is in none of the open formats."""
    with path.open("rb") as file:
        closed = _KRETZ if file.read(9) == b"KRETZFILE" else _SUFFIXES.get(path.suffix.lower())
    if closed:
        return TwinError(f"it is {closed}, a closed format. {_FORMATS[closed][1]}")
    if path.suffix.lower() in _PICTURES:
        return TwinError(f"it is a 2D clip or picture. {NEEDS_3D}")
    if path.suffix.lower() in (".raw", ".zraw"):
        return TwinError("it is voxels without their header. Give the .mhd or .nhdr file.")
    return TwinError(f"it is in a closed or unknown format, or damaged. {_ASK}.")


def not_a_volume(dataset: Any) -> TwinError:
    """The refusal of an ultrasound DICOM file with no placed planes. No word of the header is quoted."""
    creators = [str(dataset[tag].value) for tag in dataset.keys() if tag.is_private_creator]  # noqa: SIM118
    words = " ".join([*creators, str(dataset.get("Manufacturer")), str(dataset.get("SOPClassUID"))]).lower()
    found = next((name for name, (sign, _) in _FORMATS.items() if re.search(sign, words)), None)
    found = _QLAB if _QLAB_SLICES in dataset else found
    remedy = _FORMATS[found][1] if found else f"{_ASK}."
    if found in (_QLAB, _KRETZ) or "PixelData" not in dataset:
        return TwinError(f"it is {found or 'private data'}, a closed format. {remedy}")
    kind = "clip" if int(dataset.get("NumberOfFrames") or 1) > 1 else "image"
    if not creators:
        return TwinError(f"it is a 2D {kind}. {NEEDS_3D} {remedy}")
    return TwinError(
        f"its standard fields hold only a 2D {kind}, and a 3D volume is needed. If it was acquired in 3D, the volume "
        f"is {found or 'private data'}, a closed format. {remedy}"
    )
