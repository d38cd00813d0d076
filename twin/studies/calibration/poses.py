"""How the lead field changes as the heart turns and shifts in the chest."""

from dataclasses import dataclass

import numpy as np

from twin.anatomy.lead_fields import LeadFields
from twin.scenario.fields import changed
from twin.scenario.schema import Settings
from twin.simulation import on_all_cores
from twin.studies.calibration.fits import plain
from twin.studies.calibration.unknowns import ROTATION, SHIFT
from twin_solvers.arrays import Floats

_STEPS = np.array([10.0, 10, 10, -8, 8, 8])  # degrees and mm; long beside the torso's grid, and away from the skin


def pose_of(settings: Settings) -> Floats:
    return np.array(settings.torso.heart_rotation + settings.torso.heart_shift, float)


def posed(settings: Settings, pose: Floats) -> Settings:
    return changed(settings, {ROTATION: plain(pose[:3]), SHIFT: plain(pose[3:])})


@dataclass(frozen=True)
class PoseSlopes:
    """The blood moves with the heart, so the slopes take a torso solve each. The fit solves again where it ends."""

    pose: Floats
    values: Floats  # (6, node, 8) for each degree and mm

    @classmethod
    def at(cls, settings: Settings, fields: LeadFields) -> "PoseSlopes":
        pose = pose_of(settings)
        nearby = [settings, *(posed(settings, pose + step) for step in np.diag(_STEPS))]
        here, *there = on_all_cores(lambda keys: fields[keys.electrodes, keys.torso].values, nearby)
        return cls(pose, ((np.array(there) - here) / _STEPS[:, None, None]).astype(np.float32))
