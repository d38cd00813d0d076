"""The heart's own axes, and how they typically lie in the chest."""

from dataclasses import dataclass

import numpy as np

from twin.anatomy.surfaces import Boundary, Surface
from twin.anatomy.volume import Volume
from twin.scenario.schema import Anatomy, Axis
from twin_solvers.arrays import Floats, reject, unit
from twin_solvers.mesh import cell_means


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


PATIENT_FRAMES = {"lps": np.eye(3), "ras": np.diag([-1.0, -1, 1])}  # rows: the patient's left, back and head


def posed(axis: Axis) -> Frame:
    """A heart's frame in LPS. The RV lies in front of the LV and to its right, a little lower."""
    frontal, transverse, roll = np.radians([axis.frontal, axis.transverse, axis.roll])
    apical = unit(np.array([1, -np.tan(transverse), -np.tan(frontal)]))
    level = Frame(np.zeros(3), apical, unit(reject(np.array([-1.0, -1, 0]), apical)))
    return Frame(level.centre, apical, np.cos(roll) * level.septal + np.sin(roll) * level.anterior)


def body_axes(frame: Frame, anatomy: Anatomy) -> Floats:
    """Rows: the patient's left, back and head, where no electrodes say so."""
    return PATIENT_FRAMES[anatomy.frame] if anatomy.frame else posed(anatomy.axis).axes.T @ frame.axes


def find_frame(volume: Volume, boundary: Boundary, patient_axes: Floats | None) -> Frame:
    """An LV alone has no RV to mark its septum; the patient's left, back and head do, or else its thicker side."""
    centre = volume.volumes @ cell_means(volume.tets, volume.points) / volume.volumes.sum()
    cavity = boundary.centroid(Surface.LV_ENDOCARDIUM)
    apical = unit(cavity - boundary.opening_centre(Surface.LV_ENDOCARDIUM))
    if boundary.has_rv:
        toward_septum = boundary.centroid(Surface.RV_ENDOCARDIUM) - cavity
    elif patient_axes is not None:
        toward_septum = posed(Axis()).septal @ patient_axes
    else:
        toward_septum = centre - cavity
    across = reject(toward_septum, apical)
    if np.linalg.norm(across) < 1e-6:  # a solid of revolution: any direction serves
        across = reject(np.eye(3)[np.abs(apical).argmin()], apical)
    return Frame(centre, apical, unit(across))
