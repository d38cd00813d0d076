"""Lead fields: the potential that a unit current at an electrode sets up in the heart."""

import numpy as np
from scipy.spatial.distance import cdist

from twin_solvers.arrays import Floats
from twin_solvers.stiffness import Stiffness


def infinite_medium(points: Floats, electrodes: Floats, conductivity: float) -> Floats:
    """(node, electrode) lead field Z = 1/(4πσr) in a uniform, unbounded conductor of σ S/m."""
    return 1 / (4 * np.pi * conductivity * cdist(points, electrodes))


def lead_weights(intracellular: Stiffness, lead_field: Floats) -> Floats:
    """(node, lead) weights whose product with Vm is the lead voltage, −∫ Gᵢ∇Vm·∇Z, in Vm's unit."""
    return -intracellular.times(lead_field)
