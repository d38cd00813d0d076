"""Write the simulated echo that the echo network learns from: `python -m validation.echo_cohort FOLDER [PART...]`.

What exists is kept, so the command can be stopped and run again. The part `acdc` needs TWIN_DATA.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from twin.anatomy.motion import fit_motion
from twin.imaging.labels import contours_from_labels
from twin.training.synthetic import FIRST_TEST_SEED, Kind, draw_patient
from twin.training.synthetic.echo import draw_imaging, draw_probe, scan_heart, scan_patient
from validation.common import data
from validation.surface_fit import label_files

IN_DIASTOLE = range(650, 1000)  # without frames whose mitral valve is open, the network puts the base in the atrium
SEEDS = {
    "train": (*range(600), *IN_DIASTOLE),
    "cycles": range(600, 650),
    "test": range(FIRST_TEST_SEED, FIRST_TEST_SEED + 24),
}
FRAMES = {"train": (2,), "cycles": (10, 16, 20, 13, 25, 18, 30, 14, 22), "test": (20, 15, 30, 25, 18)}
KINDS = (*Kind, Kind.HEALTHY, Kind.INFARCT)
OF_EACH_GROUP = 6


def patient(seed):
    """The kinds take turns, since infarcts would otherwise be most of the cohort."""
    return draw_patient(seed, KINDS[seed % len(KINDS)])


def synthetic(part, seed):
    frames = FRAMES[part][seed % len(FRAMES[part])]
    phases = np.random.default_rng(seed).uniform((0.72, 0.42), (1, 0.72)) if seed in IN_DIASTOLE else None
    unusual = part == "test" and seed % 2 == 1
    return scan_patient(patient(seed), frames, phases=phases, unusual=unusual, reshape=seed // 2 % 3 > 0)


def acdc_patients():
    groups = defaultdict(list)
    for folder in sorted(data("acdc").glob("patient*")):
        if folder.name != "patient076":  # the same scan as patient074
            groups[(folder / "Info.cfg").read_text().split("Group:")[1].split()[0]].append(folder)
    return [folder for group in groups.values() for folder in group[:OF_EACH_GROUP]]


def from_labels(folder):
    """The template fitted to an ACDC patient's expert labels at ED and ES, scanned with ordinary settings."""
    heart = fit_motion(contours_from_labels(label_files(folder)).contours)
    seed = 2 * FIRST_TEST_SEED + int(folder.name[-3:])
    random = np.random.default_rng(seed)
    return scan_heart(heart.points, draw_probe(random), draw_imaging(random), seed=seed, name=folder.name)


def write(folder, part):
    Path(folder, part).mkdir(parents=True, exist_ok=True)
    for subject in acdc_patients() if part == "acdc" else SEEDS[part]:
        file = Path(folder, part, f"{subject.name if part == 'acdc' else subject}.npz")
        if not file.exists():
            (from_labels(subject) if part == "acdc" else synthetic(part, subject)).save(file)


if __name__ == "__main__":
    for name in sys.argv[2:] or (*SEEDS, "acdc"):
        write(sys.argv[1], name)
