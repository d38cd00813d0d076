"""Write the synthetic cohort that scar prediction learns from: `python -m validation.scar_cohort FOLDER`.

What exists is kept, so the command can be stopped and run again.
"""

import sys
from pathlib import Path

import numpy as np

from twin.errors import TwinError
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin.training.synthetic.scanning import scar_example

CYCLES = (12, 15, 12, 20, 16, 25)  # frames


def plan():
    """Folder, seed and frames of each scan. Cycles are slow to fit, so few training patients have one."""
    cycles = [("train", seed, CYCLES[seed // 6 % len(CYCLES)]) for seed in range(0, 1000, 6)]
    pairs = [("train", seed, 2) for seed in range(1300) if seed % 6 or seed >= 1000]
    test, further = np.split(FIRST_TEST_SEED + np.arange(500), [100])
    cycles += [("test", seed, CYCLES[seed % len(CYCLES)]) for seed in test]
    pairs += [("test-two-frames", seed, 2) for seed in test] + [("test-further", seed, 2) for seed in further]
    return pairs + cycles


def write(folder, scans):
    for part, seed, frames in scans:
        file = Path(folder, part, f"{seed}.npz")
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists():
            try:
                scar_example(draw_patient(seed), frames).save(file)
            except TwinError as error:
                print(f"{part} {seed} was refused: {error}", flush=True)


if __name__ == "__main__":
    write(sys.argv[1], plan())
