"""Everything that a scenario's files hold, read and checked."""

import hashlib
from dataclasses import dataclass

from twin.anatomy.electrodes import check_electrodes, standard_electrodes
from twin.anatomy.heart import Heart, build_heart
from twin.ecg.clinical import ClinicalBeat, representative_beat
from twin.errors import located
from twin.io.ecg_table import read_ecg_table
from twin.io.electrodes import read_electrodes
from twin.progress import Progress
from twin.scenario.schema import Electrodes
from twin.scenario.study import Study
from twin_solvers.arrays import Floats

_STANDARD_POSITIONS = "No electrodes were given: standard positions were used, with the heart at a typical angle."


@dataclass(frozen=True)
class Inputs:
    heart: Heart
    electrodes: dict[Electrodes | None, Floats]  # (9, 3) mm, for each case's key
    recordings: tuple[ClinicalBeat, ...]
    hashes: dict[str, str]  # SHA-256 of each file
    notes: tuple[str, ...]


def read_inputs(study: Study, progress: Progress) -> Inputs:
    """The quick files come first, so that a mistake in them is reported at once."""
    electrodes: dict[Electrodes | None, Floats] = {}
    keys = dict.fromkeys(case.settings.electrodes for case in study.cases)
    for key in filter(None, keys):
        with located("electrodes", key.file):
            electrodes[key] = read_electrodes(study.path(key.file), key.units)
    recordings = []
    for given in study.shared.clinical_ecg:
        with located("clinical_ecg", given.file):
            signals = read_ecg_table(study.path(given.file), rate=given.rate, unit=given.unit, leads=given.leads)
            recordings.append(representative_beat(signals.leads, signals.step))
    heart = build_heart(study, next(iter(electrodes.values()), None), progress)
    for key in filter(None, keys):
        with located("electrodes", key.file):
            check_electrodes(heart, electrodes[key])
    if None in keys:
        electrodes[None] = standard_electrodes(heart)

    names = [study.shared.anatomy.fibres.file, *(key.file for key in (*keys, *study.shared.clinical_ecg) if key)]
    files = {name: study.path(name) for name in names if name} | {path.name: path for path in heart.file.files}
    hashes = {}
    for name, path in files.items():
        with path.open("rb") as file:
            hashes[name] = hashlib.file_digest(file, "sha256").hexdigest()
    return Inputs(heart, electrodes, tuple(recordings), hashes, heart.notes + (_STANDARD_POSITIONS,) * (None in keys))
