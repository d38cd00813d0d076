"""How long GeoMo-Net takes to predict and to train: `python -m validation.scar_speed [cpu|cuda]`."""

import subprocess
import sys
import time
from copy import deepcopy
from functools import partial

import numpy as np
import torch

from twin.scar.endocardium import end_systole_of, endocardium, wall_of
from twin.scar.prediction import ScarPredictor
from twin.training.synthetic import FIRST_TEST_SEED, draw_patient
from twin_models.devices import choose_device
from twin_models.geomo.arrays import LabelledWall
from twin_models.geomo.batches import Batches
from twin_models.geomo.ensemble import Ensemble
from twin_models.geomo.graph import Mesh
from twin_models.geomo.training import batch_loss, quick_products
from validation.common import print_table

FRAMES = 25


def timed(work, repeats=9):
    """Median wall and CPU ms. Each piece of work ends by reading its result, so a GPU has finished it."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        work()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return 1000 * np.median(times, axis=0)


def import_time(module, before="torch"):
    clocks = "time.perf_counter(), time.process_time()"
    code = f"import time, {before}; print({clocks}); import {module}; print({clocks})"
    start, end = np.loadtxt(subprocess.check_output([sys.executable, "-c", code], text=True).splitlines())
    return 1000 * (end - start)


def training_step(network, scan, mesh):
    """Of one case: its augmentation, features, loss, gradients and AdamW's update."""
    batches = Batches([scan], mesh, 1, len(scan.wall.points), seed=0)
    batches.cycle_share, optimiser = float(scan.wall.is_cycle), torch.optim.AdamW(network.parameters(), fused=True)

    def step():
        optimiser.zero_grad()
        with quick_products():
            loss = batch_loss(network, batches.at(0), mesh)
            loss.backward()
        optimiser.step()
        loss.item()

    return step


def main(device="auto"):
    patient, mesh = draw_patient(FIRST_TEST_SEED, "infarct"), Mesh(endocardium(), choose_device(device))
    cycle, pair = patient.at(np.arange(FRAMES) / FRAMES), patient.at([0, patient.end_systole])
    predictor, ensemble = ScarPredictor(device=device), Ensemble.load()[0].to(mesh.device)
    walls = [wall_of(pair, 1), *(wall_of(cycle, end_systole_of(cycle), n) for n in (int(ensemble.frames), FRAMES))]
    works = {
        f"Prediction from the points of {len(points)} frames": partial(predictor.predict, points)
        for points in (pair, cycle)
    }
    for wall in walls:
        frames, scan = len(wall.points), LabelledWall("", wall, patient.scarred, patient.transmurality)
        works[f"The {len(ensemble.members)} networks alone, {frames} frames"] = partial(ensemble.predict, wall, mesh)
        works[f"Training step, {frames} frames"] = training_step(deepcopy(ensemble.members[0]), scan, mesh)
    rows = [[name, *timed(work)] for name, work in works.items()]
    rows += [
        ["Importing torch", *import_time("torch", "sys")],
        ["Then torch-geometric", *import_time("torch_geometric.nn")],
    ]
    print_table(
        f"One case on the {mesh.device}, {torch.get_num_threads()} threads", ["Work", "Wall ms", "CPU ms"], rows
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
