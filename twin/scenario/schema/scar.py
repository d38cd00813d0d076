"""The keys that describe a scar."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, SerializationInfo, model_validator

from twin.scenario.fields import (
    File,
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
    shorthand,
)
from twin.scenario.schema.anatomy import Convention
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


class LgeConvention(Convention):
    """Which number of the LGE's labels means what: a name, as in `convention: emidec`, or the numbers."""

    myocardium: Several[Integer] = ()
    """Labels of the LV's wall, with the septum. Those of its scar need not be repeated here."""
    core: Several[Integer] = ()
    """Labels of the scar's core, no-reflow included."""
    border_zone: Several[Integer] = ()
    """Labels of the border zone; when absent, it is grown around the core."""

    @model_validator(mode="after")
    def _name_or_numbers(self) -> Self:
        numbers = [number for part in (self.lv, self.rv, self.core, self.border_zone) for number in set(part)]
        if bool(numbers or self.myocardium) if self.name else not (self.core or self.myocardium):
            raise refusal("give either a name, or the numbers as in {lv: 1, myocardium: 2, core: [3, 4]}.")
        if (self.lv or self.rv) and not self.myocardium:
            raise refusal("a cavity is of use only with its wall. Give this too.", "myocardium")
        if len(set(numbers)) < len(numbers) or {*self.lv, *self.rv} & {*self.myocardium}:
            raise refusal("two parts have the same number. Correct it.")
        if 0 in (*numbers, *self.myocardium):
            raise refusal("0 is the background. Correct it.")
        return self


class Prediction(Section):
    """Scar predicted from the heart's motion: `true`, or these keys."""

    weights: File | None = None
    """A network from `twin train scar`, in place of the shipped one."""
    threshold: Annotated[Number, Field(ge=0.001, le=0.999)] | None = None
    """The probability from which a place counts as scar; the network's own when absent."""


def _switched(value: Any) -> Any:
    return ({} if value else None) if isinstance(value, bool) else value


def _threshold(value: Any) -> str:
    word = re.sub(r"(?<=\d)[\s-]+(?=sd)", "", str(value).strip().lower())
    if not re.fullmatch(r"fwhm|([2-9](\.\d+)?|10)sd", word):
        raise refusal("expected fwhm, or from 2 to 10 standard deviations, as in 5sd.")
    return word


def _unless_dicom(name: str, info: SerializationInfo) -> str:
    """A result never records such a path, since exports are often named after the patient."""
    if info.context:
        return info.context(name)
    return name if name.lower().endswith((".nii", ".nii.gz")) else "<DICOM series>"


Voxel = tuple[Number, Number, Number]
SCAR_SOURCES = ("territory", "segments", "centre", "tags", "lge", "predicted")
LGE_KEYS = ("convention", "image", "threshold", "align", "rv_insertions")


class Scar(Section):
    """An infarct, from one of: `territory`, `segments`, `centre` with `radius`, `tags`, `lge` or `predicted`."""

    territory: Word[Literal["anterior", "inferior", "lateral"]] | None = None
    """The territory of the LAD, RCA or LCx."""
    segments: Several[Segment] = ()
    """AHA segments."""
    centre: Place | None = None
    radius: Annotated[Number, Field(gt=0, le=100)] | None = None
    """Distance along the wall from the centre."""
    tags: ScarTags | None = None
    lge: File | None = None
    """NIfTI labels of late gadolinium enhancement: the LV and its scar, the LV alone with `image`, or a mask of the
    scar alone that is in the heart's frame."""
    convention: Annotated[LgeConvention, shorthand("name")] | None = None
    image: Annotated[Name, PlainSerializer(_unless_dicom)] | None = None
    """The image that `lge` was drawn on: NIfTI, or the folder of a DICOM series."""
    threshold: Annotated[str, BeforeValidator(_threshold)] | None = None
    """Finds the scar in `image`: `fwhm`, or standard deviations above remote muscle, as in `5sd`. When absent, the
    labels' own scar is used, or `fwhm` if they name none."""
    align: Word[Literal["auto", "shape", "none"]] = "auto"
    """How the LGE is registered. `shape` ignores the position in its header, and `none` trusts that as it is."""
    rv_insertions: tuple[Voxel, Voxel] | None = None
    """The anterior and then the inferior RV insertion, as voxel indices of `lge` on a mid-ventricular slice. Needed
    only if neither its header nor an RV label says how it is turned."""
    predicted: Annotated[Prediction | None, BeforeValidator(_switched, json_schema_input_type=Prediction | bool)] = None
    transmurality: Share | None = None
    """How far the core reaches from the LV endocardium through the wall. When absent: as imaged or predicted, or 1."""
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

    @property
    def origin(self) -> "Scar":
        """Only the keys that decide an imaged or predicted scar's map. Cases that agree in them share it."""
        return Scar().model_copy(update={key: getattr(self, key) for key in ("lge", *LGE_KEYS, "predicted")})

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
        if self.tags and self.transmurality not in (None, 1):
            raise refusal("tags give the scar's depth already. Remove this key.", "transmurality")
        for key in LGE_KEYS if self.sources and not self.lge else ():
            if getattr(self, key) != Scar.model_fields[key].default:
                remedy = "Write predicted: {threshold: ...}" if self.predicted and key == "threshold" else "Remove it"
                raise refusal(f"this applies only to scar.lge. {remedy}.", key)
        if self.lge and self.threshold and not self.image:
            raise refusal("there is no image to threshold. Give scar.image, and its labels as scar.lge.", "threshold")
        if 0 < self.core_speed < 0.02:
            raise refusal("use 0, or at least 0.02.", "core_speed")
        return self
