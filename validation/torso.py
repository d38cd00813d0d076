"""The torso's lead fields against a dipole in a sphere, and against ECGSIM's transfer matrix."""

import tempfile
from pathlib import Path

import numpy as np

from twin.anatomy.lead_fields import SPACING
from twin.ecg.leads import ELECTRODES
from twin.inputs import read_inputs
from twin.progress import silent
from twin.scenario.study import load
from twin_solvers.arrays import unit
from twin_solvers.lead_field import Grid, solve_potentials
from validation import ecgsim
from validation.common import print_table, rms, save_electrodes, save_mesh
from validation.ecg import against_ecgsim

RADIUS, SIGMA = 120.0, 0.22


def sphere(blood_radius=0.0):
    """Per dipole position, the rms error in % of the surface potentials, on the grid that a heart would get.

    An eccentric dipole in a uniform sphere has a closed form (Frank 1952). A central one in a blood core does too.
    """
    electrodes = RADIUS * unit(np.random.default_rng(0).normal(size=(13, 3)))
    currents = np.eye(13)[:, 1:] - np.eye(13)[:, :1]
    grid = Grid.graded(np.array([[-55.0] * 3, [55.0] * 3]), np.array([[-RADIUS] * 3, [RADIUS] * 3]), SPACING)
    distance, blood = np.linalg.norm(grid.points, axis=1), 0.7
    conductivity = grid.conductivities(
        distance - RADIUS, SIGMA, [(distance - blood_radius, blood)] * bool(blood_radius)
    )
    fields = solve_potentials(grid, conductivity, electrodes, currents)
    rows = []
    for position in np.array([[0.0, 0, 0]] if blood_radius else [[0.0, 0, 0], [20, -10, 15], [-35, 30, 10]]):
        ours = np.array(
            [
                (grid.interpolation(position + np.array([step, -step])) @ fields).T @ (0.25, -0.25)
                for step in 2 * np.eye(3)
            ]
        )
        offset = electrodes - position
        length = np.linalg.norm(offset, axis=1, keepdims=True)
        image = (unit(electrodes) + offset / length) / (
            RADIUS * length + (offset * electrodes).sum(axis=1, keepdims=True)
        )
        exact = (2 * offset / length**3 + image).T @ currents / (4 * np.pi * SIGMA)
        if blood_radius:
            exact *= 3 * SIGMA / (blood + 2 * SIGMA + 2 * (blood - SIGMA) * (blood_radius / RADIUS) ** 3)
        rows.append((str(position.tolist()), blood_radius, 100 * rms(ours - exact) / rms(exact)))
    return rows


def ecgsim_lead_field(folder, **conductivity):
    """Our lead field for their heart, torso and electrodes, given as a user would give them."""

    def lead_field(points, tets):
        thorax = ecgsim.surface("thorax")
        thorax.save(folder / "thorax.ply")
        scenario = {
            "anatomy": {"mesh": save_mesh(folder / "heart.vtu", points, tets)},
            "electrodes": save_electrodes(folder / "e.csv", ELECTRODES, thorax.points[ecgsim.electrode_nodes()]),
            "torso": {"surface": folder / "thorax.ply", "conductivity": conductivity},
        }
        inputs = read_inputs(load(scenario), silent)
        return next(iter(inputs.lead_fields.values())).values[inputs.heart.volume.node_of]

    return lead_field


def main(folder):
    print_table(
        "Dipole in a sphere (target: 2%)", ("Position (mm)", "Blood core (mm)", "Rms error (%)"), sphere() + sphere(30)
    )
    bodies = {"blood and lungs (default)": {}, "blood only": {"lung": 0.22}, "uniform": {"lung": 0.22, "blood": 0.22}}
    rows = [
        (name, (r := against_ecgsim(ecgsim_lead_field(folder, **keys))).mean(), *r) for name, keys in bodies.items()
    ]
    print_table(
        "ECGSIM's QRS: r (target: mean 0.97)", ("Torso", "Mean", "I", "II", "V1", "V2", "V3", "V4", "V5", "V6"), rows
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
