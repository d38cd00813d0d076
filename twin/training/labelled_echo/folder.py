"""The files of a MITEA-style folder of 3D echo and its labels, scan by scan."""

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from twin.cache import fingerprint
from twin.errors import TwinError
from twin.io.echo.voxels import SUFFIXES, is_volume_file

LAYOUT = "Put each volume in images/ and its labels under the same name in labels/, as NAME_scan1_ED.nii.gz."

_PHASE = re.compile(r"[_-](ed|es|(frame|phase)_?\d+)$")
_SCAN = re.compile(r"[_-]scan_?\d+$")
_CYCLE = re.compile(r"[_-](4d|cycle)$")


@dataclass(frozen=True)
class Labelled:
    image: Path
    labels: Path
    mesh: Path | None


@dataclass(frozen=True)
class Scan:
    patient: str  # a hash, since names may identify people; unlike a count, it stays as patients are added
    labelled: tuple[Labelled, ...]
    cycle: Path | None  # every frame, of which the labelled ones are some

    @property
    def files(self) -> list[Path]:
        return [file for one in self.labelled for file in vars(one).values() if file] + [self.cycle] * bool(self.cycle)


def find_scans(folder: Path) -> list[Scan]:
    """Names that differ only by _ED, _ES or _frameN are one scan's; if also by _scanN, one patient's."""
    images, labels = _volumes(folder, "images", "imagestr"), _volumes(folder, "labels", "labelstr")
    if not labels:
        raise TwinError(f"it holds no labelled echo. {LAYOUT}")
    images |= {name.removesuffix("_0000"): file for name, file in images.items()}  # nnU-Net's first channel
    meshes = {file.stem.lower(): file for file in _files(folder, "meshes")}
    if strays := sorted(set(meshes) - set(labels)):
        raise TwinError(f"the mesh {meshes[strays[0]].relative_to(folder)} has no labels of its name. Rename it.")
    scans = defaultdict(list)
    for name, file in sorted(labels.items()):
        if name not in images:
            raise TwinError(f"the labels {file.relative_to(folder)} have no image. {LAYOUT}")
        scans[_PHASE.sub("", name)].append(Labelled(images[name], file, meshes.get(name)))
    unlabelled = {name: file for name, file in images.items() if name.removesuffix("_0000") not in labels}
    cycles = {_CYCLE.sub("", name): file for name, file in _volumes(folder, "cycles").items()}
    if strays := sorted(set(cycles) - set(scans)):
        raise TwinError(f"the cycle {cycles[strays[0]].relative_to(folder)} has no labels of its name. Rename it.")
    cycles = {_CYCLE.sub("", name): file for name, file in unlabelled.items()} | cycles
    return [
        Scan(fingerprint(_SCAN.sub("", name))[:12], tuple(labelled), cycles.get(name))
        for name, labelled in scans.items()
    ]


def _files(folder: Path, *names: str) -> list[Path]:
    parts = [part for part in sorted(folder.iterdir()) if part.name.lower() in names and part.is_dir()]
    return [file for part in parts for file in sorted(part.iterdir()) if file.is_file() and file.name[0] != "."]


def _volumes(folder: Path, *names: str) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in filter(is_volume_file, _files(folder, *names)):
        name = min((file.name.lower().removesuffix(suffix) for suffix in SUFFIXES), key=len)
        if name in found:
            raise TwinError(f"{file.relative_to(folder)} and {found[name].name} have one name. Remove one of them.")
        found[name] = file
    return found
