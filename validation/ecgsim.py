"""ECGSIM's heart, torso and transfer matrix, in our frame and units."""

import csv

import numpy as np
import pyvista as pv
from scipy.io import loadmat
from scipy.sparse import csr_array

from twin.ecg.leads import ELECTRODES, independent_leads
from twin_solvers.lattice import stuff
from twin_solvers.mesh import boundary
from validation.common import data


def surface(name):
    """Outward triangles in mm and the LPS frame."""
    lines = data(f"ecgsim/{name}.tri").read_text().splitlines()
    count = int(lines[0].split()[0])
    points = np.loadtxt(lines[1 : count + 1])[:, 1:]
    triangles = np.loadtxt(lines[count + 2 : count + 2 + int(lines[count + 1].split()[0])], int)[:, 1:] - 1
    return pv.PolyData.from_regular_faces(1000 * points[:, [1, 0, 2]] * (1, -1, 1), triangles[:, ::-1])


def electrode_nodes():
    with data("ecgsim/electrodes_m.csv").open() as file:
        nodes = {row["name"]: int(row["node_1based"]) - 1 for row in csv.DictReader(file)}
    return [nodes[name] for name in ELECTRODES]


def activation_times():
    return loadmat(data("ecgsim/depol.mat"))["depol"].ravel().astype(float)


def transfer_matrix():
    """(8, 257) from Vm on the heart's surface to I, II and V1-V6."""
    return independent_leads(loadmat(data("ecgsim/wct.mat"))["A"][electrode_nodes()].T).T


def heart(resolution=2.0):
    """Tetrahedra in their heart's surface, and the (node, 257) shares of their nodes in each of our boundary nodes."""
    shell = surface("heart")

    def distance(points):
        return pv.PolyData(points).compute_implicit_distance(shell)["implicit_distance"]

    points, tets = stuff(distance, np.array(shell.bounds[::2]), np.array(shell.bounds[1::2]), resolution)
    outer = np.unique(boundary(tets)[0])
    cells, nearest = shell.find_closest_cell(points[outer], return_closest_point=True)
    corners = shell.regular_faces[cells]
    a, b, c = (shell.points[corners] - nearest[:, None]).transpose(1, 0, 2)
    shares = np.linalg.norm([np.cross(b, c), np.cross(c, a), np.cross(a, b)], axis=2).T
    entries = (shares / shares.sum(axis=1, keepdims=True)).ravel(), (np.repeat(outer, 3), corners.ravel())
    return points, tets, csr_array(entries, shape=(len(points), shell.n_points))
