"""The derivatives of an activation map, read from its rays.

A node's time depends on the tree only through the junction that its ray last left, and on each speed through the time
that the ray spends at it. So the derivatives take a few columns for each node, however many unknowns there are.
"""

from dataclasses import dataclass

import numpy as np

from twin.physiology.conduction import Pathways
from twin.physiology.stimuli import intrinsic
from twin.scenario.fields import value_at
from twin.scenario.schema import Settings
from twin.studies.calibration.unknowns import FIBRE, LAYER, MID_SEPTUM, NORMAL, SHEET
from twin_solvers.arrays import Floats, Ints
from twin_solvers.eikonal.rays import Rays, Through

SPEEDS = (FIBRE, SHEET, NORMAL, MID_SEPTUM, LAYER)


@dataclass(frozen=True)
class Sensitivity:
    """A node's derivatives are its gate's for the tree's unknowns, and its own for the others."""

    gates: Ints  # (heart node,) the tree node that it is reached from; one past the last if that is a stimulus
    by_gate: Floats  # (tree node + 1, unknown of the tree)
    by_node: Floats  # (heart node, speed) for SPEEDS


def sensitivity(rays: Rays, pathways: Pathways, settings: Settings, tree_slopes: Floats) -> Sensitivity:
    """`tree_slopes` are the derivatives of the cables' times, the junctions' each way, and the HV interval."""
    heart, size, count = pathways.heart, pathways.heart_nodes, len(pathways.tree.points)
    steps = np.zeros((len(rays.times), len(SPEEDS)), np.float32)
    steps[:, :3] = rays.steps_along(heart.volume.points, heart.fibres.fibre, heart.fibres.sheet, pathways.muscle_speeds)
    in_muscle = rays.through == Through.TETRAHEDRON
    steps[:, 3] = rays.steps * heart.seam[rays.elements * in_muscle] * in_muscle
    steps[:, 4] = rays.steps * (rays.through == Through.TRIANGLE)
    steps /= -np.array([value_at(settings, key) for key in SPEEDS], np.float32)

    gates = rays.last(np.arange(len(rays.times)) >= size) - size
    gates[gates < 0] = count
    cables, out, back, hv_interval = np.split(tree_slopes / (1 - settings.conduction.slowing), count * np.arange(1, 4))
    fusing = intrinsic(pathways, settings.conduction) if settings.pacing else []
    arrivals, leaving = np.zeros((2, count + 1, tree_slopes.shape[1]))
    for node in rays.order[rays.order >= size] - size:
        before = rays.parents[size + node, 0] - size
        if before == node:  # a wave that fuses with pacing leaves the atria an HV interval before its time 0
            arrivals[node] = -hv_interval[0] * any(abs(rays.times[size + node] - own.time) < 0.01 for own in fusing)
        elif before >= 0:
            arrivals[node] = arrivals[before] + cables[max(node, before)]  # a cable is numbered by its later end
        else:
            arrivals[node] = leaving[gates[size + before]] + back[node]
        leaving[node] = arrivals[node] + out[node]
    return Sensitivity(gates[:size], leaving, rays.total(steps)[:size])
