"""The keys that describe a scar."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from twin.scenario.fields import (
    Integer,
    Name,
    Number,
    Section,
    Segment,
    Several,
    Share,
    Word,
    over,
    refusal,
)
from twin.scenario.schema.pacing import Place


class BorderZone(Section):
    """The surviving, remodelled muscle around the core."""

    width: Annotated[Number, Field(ge=0, le=30)] = 2.5
    """Its distance from the core."""
    speed: Annotated[Number, Field(ge=0.02, le=1)] = 0.5
    """As a share of the healthy speeds."""
    apd: Annotated[Number, Field(ge=0.4, le=2)] = 1.15
    """As a multiple of the healthy APD."""
    conductivity: Annotated[Number, Field(ge=0.01, le=1)] = 0.5
    """As a share of the healthy intracellular conductivity."""


class ScarTags(Section):
    """Scar that the mesh already marks."""

    field: Name | None = None
    """The cell field that holds the tags; needed only if the mesh has several."""
    core: Several[Integer] = ()
    """Tags of the core."""
    border_zone: Several[Integer] = ()
    """Tags of the border zone; when absent, it is grown around the core."""


SCAR_SOURCES = ("territory", "segments", "centre", "tags")


class Scar(Section):
    """An infarct, from one of: `territory`, `segments`, `centre` with `radius`, or `tags`."""

    territory: Word[Literal["anterior", "inferior", "lateral"]] | None = None
    """The territory of the LAD, RCA or LCx."""
    segments: Several[Segment] = ()
    """AHA segments."""
    centre: Place | None = None
    radius: Annotated[Number, Field(gt=0, le=100)] | None = None
    """Distance along the wall from the centre."""
    tags: ScarTags | None = None
    transmurality: Share = 1
    """How far the core reaches from the LV endocardium through the wall."""
    preset: Word[Literal["chronic", "paper"]] = "chronic"
    """`paper` changes the defaults to a slowly conducting scar: `core_speed` 0.1, `endocardium_survives` false and
    `border_zone.conductivity` 1."""
    core_speed: Annotated[Number, Field(ge=0, le=1)] = 0
    """As a share of the healthy speeds. At 0 the core is unexcitable and carries no current."""
    endocardium_survives: bool = True
    """Whether the fast layer and the Purkinje fibres over the scar are spared."""
    border_zone: BorderZone = BorderZone()

    @property
    def sources(self) -> list[str]:
        return [key for key in SCAR_SOURCES if getattr(self, key)]

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or str(given.get("preset")).strip().lower() != "paper":
            return given
        given = over({"core_speed": 0.1, "endocardium_survives": False, "border_zone": {}}, given)
        return given | {"border_zone": over({"conductivity": 1}, given["border_zone"])}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if len(self.sources) > 1:
            raise refusal(f"{' and '.join(self.sources)} each place the scar. Keep one.")
        if bool(self.centre) != bool(self.radius) and self.sources:
            raise refusal("centre and radius go together. Give both or neither.")
        for key in ("surface", "transmural"):
            if self.centre and key in self.centre.model_fields_set:
                raise refusal(
                    "the centre is a line through the wall. Set the depth with transmurality.", f"centre.{key}"
                )
        if self.tags and self.transmurality != 1:
            raise refusal("tags give the scar's depth already. Remove this key.", "transmurality")
        if 0 < self.core_speed < 0.02:
            raise refusal("use 0, or at least 0.02.", "core_speed")
        return self
