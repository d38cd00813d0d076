"""A folder of paired cine and LGE, made into moving hearts with known scar."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from twin.anatomy.motion.atlas import atlas
from twin.anatomy.scans import read_scan
from twin.errors import TwinError, located
from twin.progress import Progress, counted, silent
from twin.scar.endocardium import end_systole_of
from twin.scar.lge import measure_lge
from twin.scenario.study import Study, load
from twin.training.scar_examples import Example

LAYOUT = (
    "Give each scan a folder that holds lge_labels.nii.gz and one of cine, labels or contours, "
    "or else a scenario.yaml with anatomy and scar.lge."
)
_ANATOMY = ("labels", "contours", "cine", "echo")  # outlines that are given come before those that a network draws
_SCAR = {"lge_labels": "lge", "lge": "image"}
_VISIT = re.compile(r"[ _-]((scan|visit|session|ses)[ _-]?\d+|baseline|follow[ _-]?up[ _-]?\d*)$")
_DEEPEST = 3  # folders below the one given


@dataclass(frozen=True)
class Cohort:
    examples: dict[str, Example]  # by the scan's place in the folder
    left_out: tuple[str, ...]  # each scan that could not be used, and why


def read_paired_scans(
    folder: Path, overrides: Mapping[str, Any] | None = None, device: str = "auto", progress: Progress = silent
) -> Cohort:
    """`overrides` are scenario keys for every scan. Slow stages are cached, so a second reading is quick.

    A folder of `Example` files is read as it is.
    """
    with located(folder):
        if not folder.is_dir():
            raise TwinError(f"it is not a folder. {LAYOUT}")
        places = list(_scan_folders(folder)) or sorted(folder.glob("[!.]*.npz"))
        if not places:
            raise TwinError(f"it holds no scans. {LAYOUT}")
    examples, left_out = {}, []
    for place in counted(places, "Reading the scans", len(places), progress):
        name = place.relative_to(folder)
        try:
            with located(name.as_posix()):
                patient = _VISIT.sub("", name.parts[0].lower())
                example = _measured(_study(place, overrides), patient, device) if place.is_dir() else _loaded(place)
                end_systole_of(example.points)
            examples[name.as_posix()] = example
        except TwinError as error:
            left_out.append(str(error))
    if not examples:
        raise TwinError(f"{folder}: none of its {len(places)} scans can be used. The first: {left_out[0]}")
    return Cohort(examples, tuple(left_out))


def _contents(folder: Path) -> dict[str, list[Path]]:
    """By what each name stands for: `Labels_ED.nii.gz` is among the `labels`."""
    contents: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("[!.]*")):
        stem = re.sub(r"[ -]", "_", path.name.lower().partition(".")[0])
        contents.setdefault(re.sub(r"_e[ds]$", "", stem), []).append(path)
    return contents


def _scan_folders(folder: Path, depth: int = 0) -> Iterator[Path]:
    for inner in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        if _contents(inner).keys() & {"scenario", *_ANATOMY, *_SCAR}:
            yield inner
        elif depth + 1 < _DEEPEST:
            yield from _scan_folders(inner, depth + 1)


def _study(folder: Path, overrides: Mapping[str, Any] | None) -> Study:
    found = _contents(folder)
    if written := [path for path in found.get("scenario", ()) if path.suffix.lower() in (".yaml", ".yml")]:
        return load(written[0], overrides)
    source = next((key for key in _ANATOMY if key in found), None)
    if not source or "lge_labels" not in found:
        raise TwinError(f"it has no {'lge_labels' if source else 'cine'}. {LAYOUT}")
    if twice := [name for name in (*_SCAR, "contours") if len(found.get(name, ())) > 1]:
        raise TwinError(f"it has more than one {twice[0]}. Keep one.")
    files = [str(path.absolute()) for path in found[source]]
    scar = {key: str(found[name][0].absolute()) for name, key in _SCAR.items() if name in found}
    return load({"anatomy": {source: files if len(files) > 1 else files[0]}, "scar": scar}, overrides)


def _measured(study: Study, patient: str, device: str) -> Example:
    cases = (study.cases[study.reference], *study.cases)
    keys = next((case.settings.scar for case in cases if case.settings.scar.lge), None)
    if not (keys and keys.lge and any(getattr(study.shared.anatomy, key) for key in _ANATOMY)):
        raise TwinError("its scenario needs scar.lge, and an anatomy that moves: cine, labels, contours or echo.")
    with located("anatomy"):
        scan = read_scan(study, device, silent)
    with located("scar.lge"):
        image = study.path(keys.image) if keys.image else None
        scar = measure_lge(scan.surface, study.path(keys.lge), keys, image, scan.drawing.contours)
    return Example.of(scan.surface, scar.scarred, scar.transmurality, patient)


def _loaded(file: Path) -> Example:
    try:
        example = Example.load(file)
        if np.shape(example.scarred) == np.shape(example.transmurality) == atlas().lv.shape:
            return example
    except (BadZipFile, EOFError, TypeError, ValueError):
        pass
    raise TwinError("it is not a prepared scan. Remove it, or prepare it again.")
