"""The echo simulator's speed and contrast, and the fit of meshes to masks: `python -m validation.echo_simulation`.

All of it is measured on simulated subjects. With a folder from `validation.echo_cohort`, its examples are used.
"""

import sys
import time
from pathlib import Path

import numpy as np

from twin.imaging.lv_layout import lv_axes, renumbered
from twin.training.echo_examples import EchoExample
from twin.training.labelled_echo.masks import fit_masks
from twin.training.labelled_echo.turns import lateral_scores, settle_turns
from twin.training.synthetic.echo import scan_patient
from twin_models.ghostcat.measures import cavity_volume, distances, longitudinal_strain, wall_volume
from validation.common import print_table
from validation.echo_cohort import SEEDS, patient, synthetic


def speed():
    """CPU seconds for a further frame, and before the first."""
    scan_patient(patient(0), 1)
    seconds = []
    for subject in map(patient, range(4)):
        for frames in (1, 6):
            start = time.process_time()
            scan_patient(subject, frames)
            seconds.append(time.process_time() - start)
    one, six = np.reshape(seconds, (-1, 2)).mean(axis=0)
    return (six - one) / 5, one - (six - one) / 5


def contrast_to_noise(example):
    cavity, wall = (example.images[0][example.labels[0] == label] for label in (1, 2))
    return (wall.mean() - cavity.mean()) / np.hypot(wall.std(), cavity.std())


def errors(example):
    """Of the meshes fitted to the masks at ED and ES, with the turn taken from the images alone."""
    frames, start = [example.end_diastole, example.end_systole], time.process_time()
    first = fit_masks(example.labels[frames[0]], example.affine)
    fitted = np.array([first, fit_masks(example.labels[frames[1]], example.affine, lv_axes(first)[0])])
    scores = lateral_scores(example.images[frames], fitted, example.affine)
    fitted, true = renumbered(fitted, settle_turns([scores], [lv_axes(first)])[0]), example.meshes[frames]
    seconds = (time.process_time() - start) / 2
    point, average, _ = np.mean([distances(*pair) for pair in zip(fitted, true, strict=True)], axis=0)
    return {
        "ASD (mm)": average,
        "Point to point (mm)": point,
        "Cavity volume (%)": 100 * np.mean(cavity_volume(fitted) / cavity_volume(true) - 1),
        "Wall volume (%)": 100 * np.mean(wall_volume(fitted) / wall_volume(true) - 1),
        "GLS (points)": longitudinal_strain(fitted)[1] - longitudinal_strain(true)[1],
        "Turn (°)": np.degrees(np.arccos(min(lv_axes(fitted[0])[0] @ lv_axes(true[0])[0], 1))),
        "CPU a frame (s)": seconds,
        "The image's contrast-to-noise ratio": contrast_to_noise(example),
    }


def report(title, examples):
    rows = [errors(example) for example in examples]
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    table = [(name, values.mean(), *np.percentile(values, [0, 50, 100])) for name, values in columns.items()]
    print_table(f"{title}, {len(rows)} subjects", ("Measure", "Mean", "Least", "Median", "Most"), table)


def main(cohort=None):
    print("{:.3f} s of CPU a frame, after {:.3f} s for each scan.".format(*speed()))
    if cohort:
        for part in ("test", "acdc"):
            report(f"Meshes from masks: {part}", map(EchoExample.load, sorted(Path(cohort, part).glob("*.npz"))))
    else:
        report("Meshes from masks: test", (synthetic("test", seed) for seed in SEEDS["test"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
