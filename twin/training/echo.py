"""Training GHOST-CAT on 3D echo labelled at end diastole and end systole, afresh or from other weights."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from zlib import crc32

import numpy as np

from twin.cache import fingerprint
from twin.errors import TwinError, located
from twin.imaging.segmenters import refusals
from twin.io.results import prepare
from twin.progress import Progress, counted, silent
from twin.training.echo_examples import EchoExample
from twin_models.devices import choose_device
from twin_models.ghostcat.cycles import Cycle, pseudo_ground_truth, train_stage_two, versions
from twin_models.ghostcat.inference import estimate
from twin_models.ghostcat.measures import overlaps, voxelise, wall_volume
from twin_models.ghostcat.network import GhostCat
from twin_models.ghostcat.scans import Volumes
from twin_models.ghostcat.stage_one import StageOne
from twin_models.ghostcat.stage_two import LEAST_FRAMES
from twin_models.ghostcat.subjects import Subject
from twin_models.ghostcat.surfaces import VERTICES
from twin_models.ghostcat.training import Report, train_pose, train_stage_one
from twin_models.optimisation import Schedule
from twin_models.template.rows import Array
from twin_models.weights import load_weights, save_weights

STEPS, RATE = 7200, 4e-3  # of Stage I, for the shipped weights
FINE_TUNING_STEPS, FINE_TUNING_RATE = 1600, 1e-3

_SHARES = {"pose": 0.45, "Stage I": 1, "overfitting": 0.05, "Stage II": 0.2}  # of `steps`
_LEFT_OUT = 12  # one patient in so many


@dataclass(frozen=True)
class Scan:
    path: Path
    patient: str
    subject: Subject
    whole_cycle: bool


@dataclass(frozen=True)
class Run:
    """What the parts of one training share."""

    steps: int
    rate: float
    stem: Path  # of the checkpoints' names
    progress: Progress = silent

    def checkpoint(self, part: str) -> Path:
        return self.stem.with_name(f"{self.stem.name}.{part.replace(' ', '-')}.checkpoint")

    def of(self, part: str, rate: float | None = None) -> tuple[Schedule, Path, Report]:
        steps = max(1, round(self.steps * _SHARES[part]))
        schedule = Schedule(steps, rate or self.rate, warm_up=min(100, 1 + steps // 8))
        self.progress(f"Training: {part}", 0, steps)
        return schedule, self.checkpoint(part), lambda done, _: self.progress(f"Training: {part}", done, steps)


def train_echo(
    examples: Sequence[Path],
    file: Path,
    *,
    steps: int | None = None,
    start_from: Path | None = None,
    data_name: str = "labelled 3D echo",
    device: str = "auto",
    progress: Progress = silent,
) -> dict[str, str]:
    """Write weights to `file`, and return their provenance, which holds the meshes' Dice on the patients left out.

    `examples` are `EchoExample` files, and `steps` are Stage I's; the other parts take fixed shares of that. Stage II
    learns from the examples that are whole cycles, and with none stays as it was. `start_from` names weights to
    fine-tune. After an interruption, the same call goes on from checkpoints beside `file`.
    """
    if steps is None:
        steps = FINE_TUNING_STEPS if start_from else STEPS
    _check(examples, file, steps)
    network = GhostCat()
    with refusals(start_from):
        earlier = load_weights(network, start_from) if start_from else {}
    with refusals(None):
        network.to(choose_device(device))
    scans, left_out = split([read_scan(path) for path in counted(examples, "Reading scans", len(examples), progress)])
    subjects = [scan.subject for scan in scans]
    name = fingerprint([steps, earlier.get("sha256"), [[one.meshes, one.coarse.voxels.numpy()] for one in subjects]])
    run = Run(steps, FINE_TUNING_RATE if start_from else RATE, file.with_name(f"{file.name}.{name[:8]}"), progress)
    prepare(file.parent)

    train_pose(network.pose, subjects, *run.of("pose"))
    train_stage_one(network.stage_one, subjects, *run.of("Stage I"))
    if cycles := [scan for scan in scans if scan.whole_cycle]:
        train_stage_two(network.stage_two, pseudo_labelled(network, cycles, run), *run.of("Stage II"))

    data = f"{data_name} ({len({scan.patient for scan in scans})} patients)"
    provenance = {"name": file.stem, "trained on": f"{earlier['trained on']}; then {data}" if earlier else data}
    provenance |= {"steps": str(steps), "whole cycles": str(len(cycles))} | scored(network, left_out, progress)
    provenance |= {"started from": earlier["sha256"]} if earlier else {}
    with located(file):
        save_weights(deepcopy(network).half(), file, provenance)
        for part in _SHARES:
            run.checkpoint(part).unlink(missing_ok=True)
        return load_weights(network, file)


def labelled_frames(example: EchoExample) -> list[int]:
    """End diastole and end systole, where they have a mesh. No other frame's label is ever trained on."""
    phases = dict.fromkeys([example.end_diastole, example.end_systole])
    return [frame for frame in phases if np.isfinite(example.meshes[frame]).all() and example.labels[frame].any()]


def read_scan(path: Path) -> Scan:
    with located(path):
        example = EchoExample.load(path)
        if not (frames := labelled_frames(example)):
            raise TwinError("neither end diastole nor end systole is labelled. Label them, or leave the scan out.")
        meshes = example.meshes[frames]
        if meshes.shape[1:] != (2, VERTICES, 3) or (wall_volume(meshes) <= 0).any():
            raise TwinError(f"its meshes are not in the template's layout: {VERTICES} vertices a surface, inner first.")
    subject = Subject.of(example.images[frames], example.affine, meshes, example.labels[frames])
    return Scan(path, example.patient, subject, len(example.images) >= LEAST_FRAMES)


def is_left_out(patient: str) -> bool:
    """By the name alone, so that a patient stays on one side as data are added."""
    return crc32(patient.encode()) % _LEFT_OUT == 0


def split(scans: Sequence[Scan]) -> tuple[list[Scan], list[Scan]]:
    """Those to train on, and those left out."""
    kept = [scan for scan in scans if not is_left_out(scan.patient)] or list(scans)
    patients = {scan.patient for scan in kept}
    return kept, [scan for scan in scans if scan.patient not in patients]


def overfitted(network: StageOne, scans: Sequence[Scan], run: Run) -> StageOne:
    copy = deepcopy(network)
    train_stage_one(copy, [scan.subject for scan in scans], *run.of("overfitting", FINE_TUNING_RATE), overfit=True)
    return copy


def pseudo_meshes(teacher: StageOne, example: EchoExample) -> tuple[Volumes, Array]:
    volumes, frames = Volumes.of(example.images, example.affine, teacher.template.device), labelled_frames(example)
    return volumes, pseudo_ground_truth(teacher, volumes, frames, example.meshes[frames])


def pseudo_labelled(network: GhostCat, scans: Sequence[Scan], run: Run) -> list[Cycle]:
    teacher, cycles = overfitted(network.stage_one, scans, run), []
    for number, scan in enumerate(counted(scans, "Labelling whole cycles", len(scans), run.progress)):
        volumes, pseudo = pseudo_meshes(teacher, EchoExample.load(scan.path))
        cycles += versions(network.stage_one, volumes, pseudo, np.random.default_rng(number))
    return cycles


def scored(network: GhostCat, left_out: Sequence[Scan], progress: Progress = silent) -> dict[str, str]:
    """Provenance on those left out. It counts them, since their names could identify patients."""
    if not left_out:
        return {}
    scores = []
    for scan in counted(left_out, "Scoring the patients left out", len(left_out), progress):
        example = EchoExample.load(scan.path)
        frames = labelled_frames(example)
        meshes = estimate(network.eval(), example.images[frames], example.affine).meshes
        for mesh, labels in zip(meshes, example.labels[frames], strict=True):
            scores.append(overlaps(voxelise(mesh, labels.shape, example.affine), labels))
    cavity, wall = np.mean(scores, axis=0)
    patients = len({scan.patient for scan in left_out})
    return {"left out": f"{patients} patients", "dice": f"cavity {cavity:.3f}, myocardium {wall:.3f}"}


def _check(examples: Sequence[Path], file: Path, steps: int) -> None:
    if steps < 1:
        raise TwinError(f"steps is {steps}. Give at least 1.")
    if not examples:
        raise TwinError("there are no labelled scans to train on. Give at least one.")
    if file.is_dir():
        raise TwinError(f"{file} is a folder. Name the file to write, such as weights.safetensors.")
