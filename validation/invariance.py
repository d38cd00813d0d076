"""The ECG must not depend on how the mesh is posed, numbered, scaled or wound."""

import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

import twin
from twin.ecg.leads import ELECTRODES
from validation.common import THREE_CASES, oxford, print_table, save_electrodes, save_mesh


def changes(scenario, folder):
    """For each way of rewriting the input, the largest change in the ECG (% of its peak) and in activation (ms)."""
    original = twin.run(scenario)
    points, tets, electrodes = original.points.values, original.tets.values, original.electrode_position.values[0]
    random = np.random.default_rng(0)
    same, order = np.arange(len(points)), random.permutation(len(points))
    turn = Rotation.random(random_state=1).as_matrix()
    mixed = np.where(random.random((len(tets), 1)) < 0.5, tets[:, [0, 2, 1, 3]], tets)
    variants = {
        "rotated and moved": (lambda x: x @ turn + (300, -200, 50), tets, same),
        "renumbered": (lambda x: x, random.permutation(np.argsort(order)[tets]), order),
        "wound inside out": (lambda x: x, tets[:, [1, 0, 2, 3]], same),
        "wound both ways": (lambda x: x, mixed, same),
    }
    for unit, size in (("mm", 1), ("cm", 10), ("m", 1000), ("µm", 0.001)):
        variants[f"in {unit}"] = (lambda x, size=size: x / size, tets, same)
    rows = []
    for name, (move, cells, nodes) in variants.items():
        files = {"anatomy": {"mesh": save_mesh(folder / "heart.vtu", move(points[nodes]), cells)}}
        if scenario.get("electrodes"):
            files["electrodes"] = save_electrodes(folder / "electrodes.csv", ELECTRODES, move(electrodes))
        result = twin.run(scenario | files)
        ecg = float(100 * np.abs(result.ecg - original.ecg).max() / np.abs(original.ecg).max())
        rows.append(
            (name, ecg, np.nanmax(np.abs(result.activation_time.values - original.activation_time.values[:, nodes])))
        )
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        found = changes(oxford(cases=THREE_CASES), Path(scratch))
    print_table("Oxford heart, three cases: largest change", ("Input", "ECG (% of peak)", "Activation (ms)"), found)
