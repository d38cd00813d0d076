"""The keys that describe the torso and the electrodes."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twin.scenario.fields import Conductivity, File, LengthUnit, Number, Section, Word, refusal

Turn = Annotated[Number, Field(ge=-60, le=60)]
Shift = Annotated[Number, Field(ge=-40, le=40)]


class Electrodes(Section):
    """Electrode positions in the mesh's frame; a file name alone will do. Standard positions when absent."""

    file: File
    """A table of name, x, y, z with RA, LA, LL and V1-V6."""
    units: LengthUnit | None = None
    """Read from the header, else from the electrodes' spread, when absent."""


class BodyConductivities(Section):
    """Conductivities in S/m."""

    torso: Conductivity = 0.22
    """Of the body, the heart's muscle included."""
    blood: Conductivity = 0.7
    """Of the ventricles' cavities."""
    lung: Conductivity = 0.039
    """Of the lungs."""


class Torso(Section):
    """The body around the heart: ours, sized by sex, height and weight, or your own surface."""

    surface: File | None = None
    """A closed skin surface in the heart's frame. It needs `electrodes`."""
    sex: Word[Literal["female", "male"]] | None = None
    """Between the two when absent."""
    height: Annotated[Number, Field(ge=100, le=230)] = 172
    """In cm."""
    weight: Annotated[Number, Field(ge=20, le=220)] = 72
    """In kg."""
    limb_electrodes: Word[Literal["limbs", "torso"]] = "limbs"
    """Where the standard limb electrodes are: on wrists and ankles, or on the torso (Mason-Likar)."""
    heart_rotation: tuple[Turn, Turn, Turn] = (0, 0, 0)
    """Turns the heart about its centre: a rotation vector along the patient's left, back and head."""
    heart_shift: tuple[Shift, Shift, Shift] = (0, 0, 0)
    """Moves the heart toward the patient's left, back and head. The torso and the electrodes stay."""
    conductivity: BodyConductivities = BodyConductivities()

    @model_validator(mode="after")
    def _no_idle_keys(self) -> Self:
        for key in ("sex", "height", "weight"):
            if self.surface and getattr(self, key) != Torso.model_fields[key].default:
                raise refusal("torso.surface has its own size. Remove this key.", key)
        return self
