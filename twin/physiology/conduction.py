"""The medium that the wave travels in: anisotropic muscle under a fast endocardial layer."""

from dataclasses import dataclass

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.surfaces import ENDOCARDIA
from twin.scar.tissue import Tissue
from twin.scenario.schema import FastLayer, Speeds
from twin_solvers.arrays import Mask
from twin_solvers.eikonal import EikonalSolver
from twin_solvers.mesh import cell_means
from twin_solvers.stiffness import fibre_tensors


@dataclass(frozen=True)
class Pathways:
    solver: EikonalSolver
    in_muscle: Mask  # (node,) part of an excitable cell
    excitable: Mask  # (node,) that, or part of the fast layer


def build_pathways(heart: Heart, tissue: Tissue, speeds: Speeds, layer: FastLayer) -> Pathways:
    volume, boundary, slowing = heart.volume, heart.boundary, tissue.speeds
    squared = np.array([speeds.fibre, speeds.sheet, speeds.normal]) ** 2
    tensors = fibre_tensors(heart.fibres.fibre, heart.fibres.sheet, squared, slowing**2)
    fast = np.isin(boundary.labels, ENDOCARDIA)
    fast &= cell_means(boundary.triangles, heart.coordinates.apicobasal) < layer.extent
    triangles = boundary.triangles[fast]
    layer_speeds = layer.speed * np.where(tissue.scar.endocardium_survives, 1, slowing[boundary.cells[fast]])
    in_muscle = np.zeros(len(volume.points), bool)
    in_muscle[volume.tets[slowing > 0]] = True
    excitable = in_muscle.copy()
    excitable[triangles[layer_speeds > 0]] = True
    solver = EikonalSolver(volume.points, volume.tets, tensors, triangles=triangles, triangle_speeds=layer_speeds)
    return Pathways(solver, in_muscle, excitable)
