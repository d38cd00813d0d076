"""What a scenario can say. Lengths are in mm, times in ms, speeds in m/s and angles in degrees."""

from typing import Annotated, Literal, Self

from pydantic import model_validator

from twin.scenario.fields import Name, Section, Several, refusal, shorthand
from twin.scenario.schema.anatomy import Anatomy, Axis, Fibres, Shape, Surfaces, Tags
from twin.scenario.schema.body import Electrodes, Torso
from twin.scenario.schema.clinical import Calibration, Recording
from twin.scenario.schema.conduction import Block, Conduction, Fascicles, Purkinje, Repolarization, Restitution, Speeds
from twin.scenario.schema.pacing import Rhythm, Search, Site, Stimulus
from twin.scenario.schema.scar import LGE_KEYS, SCAR_SOURCES, Scar
from twin.scenario.schema.solver import Conductivities, Solver

__all__ = [
    "LGE_KEYS",
    "SCAR_SOURCES",
    "Anatomy",
    "Axis",
    "Block",
    "Calibration",
    "Conduction",
    "Conductivities",
    "Electrodes",
    "Fascicles",
    "Fibres",
    "Purkinje",
    "Recording",
    "Repolarization",
    "Restitution",
    "Rhythm",
    "Scar",
    "Search",
    "Settings",
    "Shape",
    "Shared",
    "Site",
    "Solver",
    "Speeds",
    "Stimulus",
    "Surfaces",
    "Tags",
    "Torso",
]


class Settings(Section):
    """All that a case can override."""

    electrodes: Annotated[Electrodes, shorthand("file")] | None = None
    torso: Torso = Torso()
    conduction: Conduction = Conduction()
    pacing: Several[Stimulus] = ()
    rhythm: Rhythm = Rhythm()
    repolarization: Repolarization = Repolarization()
    scar: Scar = Scar()
    solver: Solver = Solver()

    @model_validator(mode="after")
    def _torso_and_electrodes_agree(self) -> Self:
        if self.torso.surface and not self.electrodes:
            raise refusal("your own torso needs your own electrodes. Give `electrodes` too.", "torso.surface")
        if self.electrodes and self.torso.limb_electrodes != "limbs":
            raise refusal("`electrodes` places the limb electrodes already. Remove this key.", "torso.limb_electrodes")
        return self


class Shared(Section):
    """All that is the same in every case."""

    version: Literal[1] = 1
    """The scenario format."""
    anatomy: Anatomy = Anatomy()
    clinical_ecg: Several[Annotated[Recording, shorthand("file")]] = ()
    calibration: Calibration = Calibration()
    search: Search | None = None
    reference: Name | None = None
    """The case that the others are compared with; the first when absent."""

    @model_validator(mode="after")
    def _calibration_has_a_recording(self) -> Self:
        if self.calibration != Calibration() and not any(recording.calibrate for recording in self.clinical_ecg):
            raise refusal("no clinical_ecg has calibrate: true. Add that, or remove these keys.", "calibration")
        return self
