"""Where the electrodes are: standard positions, or the user's, checked against the heart."""

import numpy as np
from scipy.spatial import ConvexHull

from twin.anatomy.heart import Heart
from twin.ecg.leads import ELECTRODES
from twin.errors import TwinError
from twin_solvers.arrays import Floats

# From the centroid of the ventricles, in mm toward the left, the back and the head, on an average adult's chest.
_STANDARD = {
    "RA": (-190, 10, 160),
    "LA": (130, 10, 160),
    "LL": (70, 10, -280),
    "V1": (-55, -80, 15),
    "V2": (-5, -82, 15),
    "V3": (28, -82, -8),
    "V4": (62, -72, -32),
    "V5": (103, -38, -32),
    "V6": (125, 20, -32),
}
_CLEARANCE = 15.0  # mm of chest wall, at least, under a standard electrode
_FURTHEST_CHEST = 250.0  # mm from the heart's centre to the nearest chest electrode


def standard_electrodes(heart: Heart) -> Floats:
    """(9, 3) mm, on a chest in which this heart lies at the typical angle. The chest grows around a large heart."""
    offsets = np.array([_STANDARD[name] for name in ELECTRODES]) @ heart.frame.body_axes
    distances = np.linalg.norm(offsets, axis=1)
    reach = ((heart.volume.points - heart.frame.centre) @ offsets.T).max(axis=0) / distances
    return heart.frame.centre + offsets * max(1, ((reach + _CLEARANCE) / distances).max())


def check_electrodes(heart: Heart, positions: Floats) -> None:
    planes = ConvexHull(heart.volume.points[np.unique(heart.boundary.triangles)]).equations
    inside = (positions @ planes[:, :3].T + planes[:, 3]).max(axis=1) <= 1e-3
    remedy = "Electrodes belong on the skin: check that they share the mesh's frame, and their unit."
    if inside.any():
        raise TwinError(f"{', '.join(np.array(ELECTRODES)[inside])}: inside the heart's muscle or cavities. {remedy}")
    distances = np.linalg.norm(positions[3:] - heart.frame.centre, axis=1)
    if distances.min() > _FURTHEST_CHEST or distances.max() > 2 * _FURTHEST_CHEST:
        raise TwinError(
            f"the chest electrodes lie {distances.min():.0f}-{distances.max():.0f} mm from the heart. {remedy}"
        )
