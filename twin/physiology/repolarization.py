"""Action potential durations."""

import numpy as np

from twin.anatomy.heart import Heart
from twin.errors import TwinError
from twin.physiology.wall_tables import on_walls
from twin.scar.tissue import Class, Tissue
from twin.scenario.schema import Repolarization
from twin_solvers.arrays import Floats
from twin_solvers.cells import LONGEST_APD, SHORTEST_APD
from twin_solvers.mesh import node_shares


def durations(heart: Heart, tissue: Tissue, keys: Repolarization) -> Floats:
    """(node,) APD in ms."""
    at, volume = heart.coordinates, heart.volume
    apd = keys.apd + keys.transmural * (at.transmural - 0.5) + keys.apicobasal * (at.apicobasal - 0.5)
    for gradient, direction in (
        (keys.interventricular, heart.frame.septal),
        (keys.anteroposterior, heart.frame.anterior),
    ):
        position = volume.points @ direction
        apd += gradient * ((position - position.min()) / np.ptp(position) - 0.5)
    apd += on_walls(keys.lv_apd, keys.rv_apd, at.in_rv, at.apicobasal, at.rotational)
    if tissue.classes.any():
        remodelled = node_shares(volume.tets, volume.volumes * (tissue.classes != Class.HEALTHY), len(apd))
        apd *= 1 + (tissue.scar.border_zone.apd - 1) * remodelled / node_shares(volume.tets, volume.volumes, len(apd))
    if apd.min() < SHORTEST_APD or apd.max() >= LONGEST_APD:
        raise TwinError(
            f"repolarization: APDs run from {apd.min():.0f} to {apd.max():.0f} ms, and must stay within "
            f"{SHORTEST_APD:.0f}-{LONGEST_APD - 2:.0f}. Change apd, its gradients or scar.border_zone.apd."
        )
    return apd
