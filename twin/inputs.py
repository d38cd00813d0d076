"""Everything that a scenario's files hold, read and checked."""

from dataclasses import dataclass
from pathlib import Path

from twin.anatomy.electrodes import check_electrodes
from twin.anatomy.heart import Heart, build_heart
from twin.anatomy.lead_fields import LeadFields, Skin
from twin.ecg.clinical import ClinicalBeat, representative_beat
from twin.errors import TwinError, located
from twin.io.electrodes import read_electrodes
from twin.io.geometry import read_points, read_skin
from twin.io.hashes import hashes_by_name
from twin.io.recordings import read_recording
from twin.io.signals import Signals
from twin.progress import Progress, counted
from twin.scar.maps import ScarMap
from twin.scar.sources import read_scars, scar_hashes
from twin.scar.tissue import Tissue, classify
from twin.scenario.schema import Anatomy, Axis, Electrodes, Scar
from twin.scenario.study import Study
from twin_solvers.arrays import Floats


@dataclass(frozen=True)
class Patient:
    """What a twin is built from, before any simulation."""

    heart: Heart
    hashes: dict[str, str]  # SHA-256 of each file
    notes: tuple[str, ...]
    scars: dict[Scar, ScarMap]  # imaged and predicted ones, by `Scar.origin`

    def tissue(self, scar: Scar) -> Tissue:
        return classify(self.heart, scar, self.scars.get(scar.origin))


@dataclass(frozen=True)
class Inputs(Patient):
    lead_fields: LeadFields
    recordings: tuple[ClinicalBeat, ...]
    signals: tuple[Signals, ...]  # that those were taken from
    veins: Floats | None  # (point, 3) mm


def read_patient(study: Study, progress: Progress, device: str = "auto") -> Patient:
    return _patient(study, _read_electrodes(study), [], progress, device)


def read_inputs(study: Study, progress: Progress, device: str = "auto") -> Inputs:
    """The quick files come first, so that a mistake in them is reported at once."""
    files: list[Path] = []
    notes: list[str] = []

    def path(name: str) -> Path:
        files.append(study.path(name))
        return files[-1]

    search = study.shared.search
    bodies = dict.fromkeys((case.settings.electrodes, case.settings.torso) for case in study.cases)
    electrodes, skins, recordings, strips, veins = _read_electrodes(study), {}, [], [], None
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
    if search and search.veins:
        with located("search.veins", search.veins):
            path(search.veins)
    patient = _patient(study, electrodes, files, progress, device)
    heart = patient.heart
    if search and search.veins:
        with located("search.veins", search.veins):
            veins = read_points(study.path(search.veins), heart.scale)
    anatomy = study.shared.anatomy.model_copy(update={"frame": heart.patient_frame})
    fields = LeadFields(heart, anatomy, electrodes, skins)
    for body in counted(bodies, "Solving the lead fields", len(bodies), progress):
        if fields[body].touches:
            raise TwinError("torso.heart_shift: with the rotation, it puts the heart on an electrode. Move it less.")
    notes += [_standard_body_note(anatomy)] * any(keys is None for keys, _ in bodies)
    remarks = (*patient.notes, *notes)
    return Inputs(heart, patient.hashes, remarks, patient.scars, fields, tuple(recordings), tuple(strips), veins)


def _read_electrodes(study: Study) -> dict[Electrodes, Floats]:
    electrodes = {}
    for key in dict.fromkeys(case.settings.electrodes for case in study.cases if case.settings.electrodes):
        with located("electrodes", key.file):
            electrodes[key] = read_electrodes(study.path(key.file), key.units)
    return electrodes


def _patient(
    study: Study, electrodes: dict[Electrodes, Floats], others: list[Path], progress: Progress, device: str
) -> Patient:
    """`others` are further files to hash."""
    of_scars = scar_hashes(study)
    heart = build_heart(study, next(iter(electrodes.values()), None), progress, device)
    notes = list(heart.notes)
    for key, positions in electrodes.items():
        with located("electrodes", key.file):
            notes += check_electrodes(heart.boundary, heart.frame, positions)
    names = filter(None, [*(key.file for key in electrodes), study.shared.anatomy.fibres.file])
    hashes = hashes_by_name([*heart.file.files, *map(study.path, names), *others])
    hashes = (heart.motion.hashes if heart.motion else {}) | hashes
    for name, digest in of_scars.items():
        hashes[name if hashes.get(name, digest) == digest else f"scar/{name}"] = digest
    scars = read_scars(study, heart, progress, device)
    notes += [note for found in scars.values() for note in found.notes]
    return Patient(heart, hashes, tuple(notes), scars)


def _standard_body_note(anatomy: Anatomy) -> str:
    if anatomy.frame:
        return "No electrodes were given, so standard positions were used."
    axis = "the typical axis" if anatomy.axis == Axis() else "the given axis"
    return f"The heart has no patient frame: it was posed at {axis}, under standard electrodes."
