"""The heart's own axes, and how they typically lie in the chest."""

from dataclasses import dataclass

import numpy as np

from twin.anatomy.surfaces import Boundary, Surface
from twin.anatomy.volume import Volume
from twin_solvers.arrays import Floats, reject, unit
from twin_solvers.mesh import cell_means, matching_rows


@dataclass(frozen=True)
class Frame:
    centre: Floats  # the muscle's centroid
    apical: Floats  # along the LV, from base to apex
    septal: Floats  # across it, toward the RV

    @property
    def anterior(self) -> Floats:
        return np.cross(self.septal, self.apical)

    @property
    def axes(self) -> Floats:
        """Rows: toward the lateral wall, the inferior wall and the base. Right-handed."""
        return -np.array([self.septal, self.anterior, self.apical])

    @property
    def body_axes(self) -> Floats:
        """Rows: the patient's left, back and head, if the heart lies at the typical angle."""
        return TYPICAL.axes.T @ self.axes


_TYPICAL_APICAL = unit(np.array([0.61, -0.63, -0.48]))  # left, forward and down (Engblom 2005)
# The RV lies in front of the LV and to its right, a little lower.
TYPICAL = Frame(np.zeros(3), _TYPICAL_APICAL, unit(reject(np.array([-0.7, -0.7, 0.0]), _TYPICAL_APICAL)))


def find_frame(volume: Volume, boundary: Boundary, electrodes: Floats | None) -> Frame:
    """An LV alone has no RV to mark its septum; the patient's (9, 3) electrodes do, or else its thicker side."""
    centre = volume.volumes @ cell_means(volume.tets, volume.points) / volume.volumes.sum()
    cavity = boundary.centroid(Surface.LV_ENDOCARDIUM)
    apical = unit(cavity - _opening_centre(boundary))
    if boundary.has_rv:
        toward_septum = boundary.centroid(Surface.RV_ENDOCARDIUM) - cavity
    elif electrodes is not None:
        right_arm, left_arm, left_leg = electrodes[:3]
        left = unit(left_arm - right_arm)
        head = unit(reject(left_arm - left_leg, left))
        toward_septum = TYPICAL.septal @ np.array([left, np.cross(head, left), head])
    else:
        toward_septum = centre - cavity
    across = reject(toward_septum, apical)
    if np.linalg.norm(across) < 1e-6:  # a solid of revolution: any direction serves
        across = reject(np.eye(3)[np.abs(apical).argmin()], apical)
    return Frame(centre, apical, unit(across))


def _opening_centre(boundary: Boundary) -> Floats:
    """The middle of the LV's rim, weighted by length."""
    edges = boundary.triangles[boundary.labels == Surface.LV_ENDOCARDIUM][:, [[0, 1], [1, 2], [2, 0]]].reshape(-1, 2)
    ends = boundary.points[edges[matching_rows(edges) < 0]]
    return np.average(ends.mean(axis=1), axis=0, weights=np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1))
