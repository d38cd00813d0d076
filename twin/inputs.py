"""Everything that a scenario's files hold, read and checked."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from twin.anatomy.electrodes import check_electrodes
from twin.anatomy.heart import Heart, build_heart
from twin.anatomy.lead_fields import LeadFields, Skin
from twin.ecg.clinical import ClinicalBeat, representative_beat
from twin.errors import located
from twin.io.electrodes import read_electrodes
from twin.io.geometry import read_points, read_skin
from twin.io.recordings import read_recording
from twin.io.signals import Signals
from twin.progress import Progress, counted
from twin.scenario.study import Study
from twin_solvers.arrays import Floats


@dataclass(frozen=True)
class Inputs:
    heart: Heart
    lead_fields: LeadFields
    recordings: tuple[ClinicalBeat, ...]
    signals: tuple[Signals, ...]  # that those were taken from
    veins: Floats | None  # (point, 3) mm
    hashes: dict[str, str]  # SHA-256 of each file
    notes: tuple[str, ...]


def read_inputs(study: Study, progress: Progress) -> Inputs:
    """The quick files come first, so that a mistake in them is reported at once."""
    files: list[Path] = []
    notes: list[str] = []

    def path(name: str) -> Path:
        files.append(study.path(name))
        return files[-1]

    anatomy, search = study.shared.anatomy, study.shared.search
    bodies = dict.fromkeys((case.settings.electrodes, case.settings.torso) for case in study.cases)
    electrodes, skins, recordings, strips, veins = {}, {}, [], [], None
    for key in dict.fromkeys(key for key, _ in bodies if key):
        with located("electrodes", key.file):
            electrodes[key] = read_electrodes(path(key.file), key.units)
    for name in dict.fromkeys(torso.surface for _, torso in bodies if torso.surface):
        with located("torso.surface", name):
            skins[name] = Skin.closed(*read_skin(path(name)))
    for given in study.shared.clinical_ecg:
        with located("clinical_ecg", given.file):
            signals = read_recording(study.path(given.file), rate=given.rate, unit=given.unit, leads=given.leads)
            recordings.append(representative_beat(signals.leads, signals.step, beat=given.beat))
        strips.append(signals)
        files += signals.files
        notes += [f"{Path(given.file).name}: {note}" for note in signals.notes]
    heart = build_heart(study, next(iter(electrodes.values()), None), progress)
    for key, positions in electrodes.items():
        with located("electrodes", key.file):
            notes += check_electrodes(heart.boundary, heart.frame, positions)
    if search and search.veins:
        with located("search.veins", search.veins):
            veins = read_points(path(search.veins), heart.scale)
    fields = LeadFields(heart, anatomy, electrodes, skins)
    for body in counted(bodies, "Solving the lead fields", len(bodies), progress):
        fields[body]
    if anatomy.fibres.file:
        path(anatomy.fibres.file)
    notes += [_standard_body_note(study)] * any(keys is None for keys, _ in bodies)
    hashes = _hashes([*heart.file.files, *files])
    return Inputs(heart, fields, tuple(recordings), tuple(strips), veins, hashes, (*heart.notes, *notes))


def _standard_body_note(study: Study) -> str:
    anatomy = study.shared.anatomy
    if anatomy.frame:
        return "No electrodes were given, so standard positions were used."
    axis = "the typical axis" if anatomy.axis == type(anatomy.axis)() else "the given axis"
    return f"The heart has no patient frame: it was posed at {axis}, under standard electrodes."


def _hashes(files: list[Path]) -> dict[str, str]:
    """By file name; the folder is added only where two files share a name."""
    hashes: dict[str, str] = {}
    for path in dict.fromkeys(files):
        with path.open("rb") as file:
            name = f"{path.parent.name}/{path.name}" if path.name in hashes else path.name
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
