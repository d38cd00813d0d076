"""The eikonal solver against analytic answers and another group's solver."""

import numpy as np
import pyvista as pv
from scipy.spatial.transform import Rotation

from twin_solvers.eikonal import EikonalSolver
from validation.common import box, data, print_table, refine, rms

SPEEDS = np.array([0.65, 0.35, 0.2])


def random_tensor(seed):
    frame = Rotation.random(random_state=seed).as_matrix()
    return frame @ np.diag(SPEEDS**2) @ frame.T


def travel_times(offsets, tensor):
    return np.sqrt(np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(tensor), offsets))


def cube_error(seed, gradient, nodes=41):
    """Rms error in ms on a 40 mm cube with a centre source. Speeds rise by `gradient` per mm along x."""
    points, tets = box((nodes,) * 3, 40 / (nodes - 1))
    tensor, factor = random_tensor(seed), 1 + gradient * points[:, 0]
    exact = travel_times(points, tensor)
    if gradient:  # stretched to make the tensor isotropic, this is a linear speed gradient, whose rays are circles
        slope = gradient * np.sqrt(tensor[0, 0])
        exact = np.arccosh(1 + (slope * exact) ** 2 / (2 * factor)) / slope
    solver = EikonalSolver(points, tets, tensor * factor[tets].mean(axis=1)[:, None, None] ** 2)
    return rms(solver.solve([len(points) // 2], [0.0]) - exact)


def convergence(sizes, seeds):
    """Mean errors under the speed gradient, and the order that fits them."""
    errors = [np.mean([cube_error(seed, 0.01, nodes) for seed in seeds]) for nodes in sizes]
    return errors, -np.polyfit(np.log(np.array(sizes) - 1), np.log(errors), 1)[0]


def kit_box():
    """For each set of sources: our difference from KIT's solver, and how far ours moves when the mesh is halved."""
    mesh, theirs = pv.read(data("eikonal-box/box.vtu")), pv.read(data("eikonal-box/result.vtu"))
    points, tets, phi, theta = np.array(mesh.points, float), mesh.cells_dict[10], mesh["Phi"], mesh["Theta"]
    fibres = np.stack([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)], axis=1)
    tensors = np.eye(3) + 8 * fibres[:, :, None] * fibres[:, None, :]
    fine_points, fine_tets = refine(points, tets)
    solver, finer = (
        EikonalSolver(points, tets, tensors),
        EikonalSolver(fine_points, fine_tets, np.tile(tensors, (8, 1, 1))),
    )
    rows = []
    for number, line in enumerate(data("eikonal-box/seeds.txt").read_text().splitlines(), 1):
        seeds = np.array(line.split(), int)
        # The nodes that refinement puts between two sources are sources too.
        indicator = refine(np.isin(np.arange(len(points)), seeds)[:, None] * np.ones(3), tets)[0][:, 0]
        ours, fine = solver.solve(seeds), finer.solve(np.flatnonzero(indicator == 1))[: len(points)]
        reference = theirs[f"seed{number}"]
        rows.append(
            (number, len(seeds), float(reference.max()), rms(ours - reference), rms(reference - fine), rms(ours - fine))
        )
    return rows


def main():
    rows = []
    for name, gradient in (("uniform", 0), ("speeds rising 1% per mm", 0.01)):
        errors = [cube_error(seed, gradient) for seed in range(10)]
        rows.append((name, min(errors), np.mean(errors), max(errors), "at most 0.4"))
    print_table("41³ cube, ten fibre frames: rms error (ms)", ("Medium", "Best", "Mean", "Worst", "Target"), rows)
    sizes = (11, 21, 41, 81)
    errors, order = convergence(sizes, range(5))
    rows = [(40 / (nodes - 1), error) for nodes, error in zip(sizes, errors, strict=True)]
    print_table(f"Convergence under the gradient: order {order:.2f}", ("Spacing (mm)", "Rms error (ms)"), rows)
    header = ("Set", "Sources", "Latest time", "Ours − KIT", "KIT − halved mesh", "Ours − halved mesh")
    print_table("eikonal-box: rms differences", header, kit_box())


if __name__ == "__main__":
    main()
