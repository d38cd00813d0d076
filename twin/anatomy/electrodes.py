"""What measured electrodes say about the patient's frame, and whether they fit the heart."""

import numpy as np
from scipy.spatial import ConvexHull

from twin.anatomy.frame import Frame, posed
from twin.anatomy.surfaces import Boundary
from twin.ecg.leads import ELECTRODES
from twin.errors import TwinError
from twin.scenario.schema import Axis
from twin_solvers.arrays import Floats, reject, unit

_USUAL_TILT, _USUAL_LEVEL = 55.0, 90.0  # degrees from the typical axis; mm above or below the heart's centre
_FURTHEST_CHEST = 250.0  # mm from the heart's centre to the nearest chest electrode


def axes_of(electrodes: Floats) -> Floats:
    """Rows: the patient's left, back and head."""
    right_arm, left_arm, left_leg = electrodes[:3]
    left = unit(left_arm - right_arm)
    head = unit(reject(left_arm - left_leg, left))
    return np.array([left, np.cross(head, left), head])


def check_electrodes(boundary: Boundary, frame: Frame, positions: Floats) -> list[str]:
    """Refuses the impossible, and returns notes on the unlikely."""
    centre = frame.centre
    planes = ConvexHull(boundary.points[np.unique(boundary.triangles)]).equations
    inside = (positions @ planes[:, :3].T + planes[:, 3]).max(axis=1) <= 1e-3
    remedy = "Electrodes belong on the skin: check that they share the mesh's frame, and their unit."
    if inside.any():
        raise TwinError(f"{', '.join(np.array(ELECTRODES)[inside])}: inside the heart's muscle or cavities. {remedy}")
    distances = np.linalg.norm(positions[3:] - centre, axis=1)
    if distances.min() > _FURTHEST_CHEST or distances.max() > 2 * _FURTHEST_CHEST:
        raise TwinError(
            f"the chest electrodes lie {distances.min():.0f}-{distances.max():.0f} mm from the heart. {remedy}"
        )
    if (positions[3:5].mean(axis=0) - centre) @ axes_of(positions)[1] >= 0:
        raise TwinError(
            "by RA, LA and LL, V1 and V2 lie behind the heart. Check for swapped names or a mirrored frame."
        )
    axes, notes = axes_of(positions), []
    if (tilt := np.degrees(np.arccos(np.clip(axes @ frame.apical @ posed(Axis()).apical, -1, 1)))) > _USUAL_TILT:
        notes.append(f"By the electrodes, the heart lies {tilt:.0f}° from the typical axis. Check their frame.")
    if (level := abs((positions[3:].mean(axis=0) - centre) @ axes[2])) > _USUAL_LEVEL:
        notes.append(f"The chest electrodes lie {level:.0f} mm above or below the heart. Check their frame.")
    return notes
