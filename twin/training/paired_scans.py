"""A folder of paired cine and LGE, made into moving hearts with known scar."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from twin.anatomy.motion.atlas import atlas
from twin.anatomy.scans import read_scan
from twin.cache import fingerprint
from twin.errors import TwinError, located
from twin.io.nifti import is_nifti
from twin.progress import Progress, counted, silent
from twin.scar.endocardium import end_systole_of
from twin.scar.lge import measure_lge
from twin.scar.lge.reading import is_drawn
from twin.scenario.study import Study, load
from twin.training.patient_names import are_plain, patients_of
from twin.training.scar_examples import Example

LAYOUT = (
    "Give each scan a folder that holds lge_labels.nii.gz and one of cine, labels or contours, "
    "or else a scenario.yaml with anatomy and scar.lge."
)
_ANATOMY = ("labels", "contours", "cine", "echo")  # outlines that are given come before those that a network draws
_SCAR = {"lge_labels": "lge", "lge": "image"}
_KEYS = {"scenario", *_ANATOMY, *_SCAR}
_LABELS = re.compile(r"(?:cine_|(lge_))?(?:labels?|masks?|seg|segmentation|gt)")
_DEEPEST = 3  # folders below the one given


@dataclass(frozen=True)
class Cohort:
    """Names may identify people, so unless all are plain, as `patient001/visit2` is, each scan is called by its place
    among the sorted folders, and each patient by a number."""

    examples: dict[str, Example]  # by scan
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
    paths = [place.relative_to(folder) for place in places]
    plain, examples, left_out = are_plain(paths), {}, []
    names = [path.as_posix() if plain else f"scan {number}" for number, path in enumerate(paths, 1)]
    scans = zip(places, names, patients_of(paths), strict=True)
    for place, name, patient in counted(scans, "Reading the scans", len(places), progress):
        try:
            with located():
                example = _measured(_study(place, overrides), device) if place.is_dir() else _loaded(place)
            end_systole_of(example.points)
            examples[name] = replace(example, patient=example.patient or patient)
        except TwinError as error:
            left_out.append(f"{name}: {_without_names(str(error), place)}")
    if not examples:
        raise TwinError(f"{folder}: none of its {len(places)} scans can be used. The first: {left_out[0]}")
    return Cohort(_by_patient(examples, plain), tuple(left_out))


def _by_patient(examples: dict[str, Example], keep_names: bool) -> dict[str, Example]:
    """Two patients who share a scan are one, whatever their folders are called."""
    patients = {one.patient: one.patient for one in examples.values()}
    owners: dict[str, str] = {}
    for one in examples.values():
        first, own = patients[owners.setdefault(fingerprint(one.points), one.patient)], patients[one.patient]
        if first != own:
            patients = {name: first if patient == own else patient for name, patient in patients.items()}
    numbers = {name: f"patient {number}" for number, name in enumerate(dict.fromkeys(patients.values()), 1)}
    shown = patients if keep_names else {name: numbers[patient] for name, patient in patients.items()}
    return {name: replace(one, patient=shown[one.patient]) for name, one in examples.items()}


def _without_names(message: str, folder: Path) -> str:
    """Its files are called by what they stand for."""
    for key, paths in _contents(folder).items():
        for path in paths:
            for name in (path.absolute(), path, path.name) if key in _KEYS else ():
                message = message.replace(str(name), key)
    return message


def _contents(folder: Path) -> dict[str, list[Path]]:
    """By what each name stands for: `p01/P01_Cine_Seg_ED.nii.gz` is among the `labels`."""

    def spelled(name: str) -> str:
        return re.sub(r"[ .-]", "_", name.lower())

    contents: dict[str, list[Path]] = {}
    own = "|".join(re.escape(spelled(part)) for part in folder.parts[-_DEEPEST:] if part.lower() not in ("lge", "cine"))
    for path in sorted(folder.glob("[!.]*")):
        stem = re.sub(rf"^(({own})_)+|_e[ds]$", "", spelled(re.sub(r"(\.[a-zA-Z]+)+$", "", path.name)))
        key = f"{labels[1] or ''}labels" if (labels := _LABELS.fullmatch(stem)) else stem
        is_scan = path.is_dir() or is_nifti(path) or path.suffix.lower() == ".dcm"
        if is_scan or (key in ("scenario", "contours", "echo") and path.suffix.lower() != ".json"):  # no sidecars
            contents.setdefault(key, []).append(path)
    return contents


def _scan_folders(folder: Path, depth: int = 1) -> Iterator[Path]:
    """With those that hold NIfTI under other names, so that they are reported."""
    for inner in sorted(path for path in folder.glob("[!.]*") if path.is_dir()):
        if _contents(inner).keys() & _KEYS:
            yield inner
        elif depth < _DEEPEST and (deeper := list(_scan_folders(inner, depth + 1))):
            yield from deeper
        elif any(map(is_nifti, inner.glob("[!.]*"))):
            yield inner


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


def _measured(study: Study, device: str) -> Example:
    cases = (study.cases[study.reference], *study.cases)
    keys = next((case.settings.scar for case in cases if case.settings.scar.lge), None)
    if not (keys and keys.lge and any(getattr(study.shared.anatomy, key) for key in _ANATOMY)):
        raise TwinError("its scenario needs scar.lge, and an anatomy that moves: cine, labels, contours or echo.")
    with located("anatomy"):
        scan = read_scan(study, device, silent)
    with located("scar.lge"):
        image = study.path(keys.image) if keys.image and not is_drawn(keys) else None
        scar = measure_lge(scan.surface, study.path(keys.lge), keys, image, scan.drawing.contours)
    return Example.of(scan.surface, scar.scarred, scar.transmurality, "")


def _loaded(file: Path) -> Example:
    try:
        example = Example.load(file)
        if np.shape(example.scarred) == np.shape(example.transmurality) == atlas().lv.shape:
            return example
    except (BadZipFile, EOFError, TypeError, ValueError):
        pass
    raise TwinError("it is not a prepared scan. Remove it, or prepare it again.")
