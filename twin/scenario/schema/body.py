"""The keys that describe the torso, the electrodes and the recorded ECGs."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twin.scenario.fields import Conductivity, LengthUnit, Name, Number, Section, Several, Word, refusal


class Electrodes(Section):
    """Electrode positions in the mesh's frame; a file name alone will do. Standard positions when absent."""

    file: Name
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

    surface: Name | None = None
    """A closed skin surface in the heart's frame. It needs `electrodes`."""
    sex: Word[Literal["female", "male"]] | None = None
    """Between the two when absent."""
    height: Annotated[Number, Field(ge=100, le=230)] = 172
    """In cm."""
    weight: Annotated[Number, Field(ge=20, le=220)] = 72
    """In kg."""
    limb_electrodes: Word[Literal["limbs", "torso"]] = "limbs"
    """Where the standard limb electrodes are: on wrists and ankles, or on the torso (Mason-Likar)."""
    conductivity: BodyConductivities = BodyConductivities()

    @model_validator(mode="after")
    def _no_idle_keys(self) -> Self:
        for key in ("sex", "height", "weight"):
            if self.surface and getattr(self, key) != Torso.model_fields[key].default:
                raise refusal("torso.surface has its own size. Remove this key.", key)
        return self


class Recording(Section):
    """A clinical ECG to show beside the simulated ones; a file name alone will do."""

    file: Name
    """A WFDB record, or a table with one lead a column or a row. It may hold one beat or a strip."""
    case: Name | None = None
    """The case that it was recorded in; it is shown with every case when absent."""
    rate: Annotated[Number, Field(ge=100, le=32000)] | None = None
    """Samples a second, if the table has no time column."""
    unit: Word[Literal["mv", "uv", "v"]] | None = None
    """The voltages' unit, if the header does not give it."""
    leads: Several[Name] = ()
    """The leads in order, if the table does not name them."""
