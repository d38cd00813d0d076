"""A coarse copy of the heart, on which the fit takes its steps."""

from functools import cache

import numpy as np
from scipy.sparse import csr_array

from twin.anatomy.coarsening import coarsen, nearest
from twin.physiology.conduction import Wiring
from twin.scar.tissue import Tissue
from twin.scenario.schema import Scar
from twin.simulation import Simulator


class Sketch:
    def __init__(self, simulator: Simulator) -> None:
        self.simulator, coarse = simulator, coarsen(simulator.heart)
        self.heart, self.nodes = coarse.heart, coarse.nodes
        self.wiring = Wiring(self.heart, lambda scar: Tissue(scar, simulator.tissue(scar).classes[coarse.cells]))
        self.gathering = cache(self._gathering)

    def _gathering(self, scar: Scar) -> csr_array:
        """(coarse node, node) hands each node's lead weights to the nearest coarse node that can be excited."""
        muscle, points = np.flatnonzero(self.wiring.substrate(scar).in_muscle), self.simulator.heart.volume.points
        owners = muscle[nearest(points, self.heart.volume.points[muscle])]
        return csr_array((np.ones(len(points)), (owners, np.arange(len(points)))), (len(self.nodes), len(points)))
