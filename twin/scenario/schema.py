"""What a scenario can say. Lengths are in mm, times in ms, speeds in m/s and angles in degrees."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from twin.scenario.fields import Integer, Name, Number, Section, Several, Word, over, refusal, shorthand

LengthUnit = Word[Literal["mm", "cm", "m", "um"]]
Segment = Annotated[Integer, Field(ge=1, le=17)]
Share = Annotated[Number, Field(ge=0, le=1)]
Speed = Annotated[Number, Field(ge=0.05, le=5)]
Angle = Annotated[Number, Field(ge=-90, le=90)]
Time = Annotated[Number, Field(ge=-1000, le=1000)]
Gradient = Annotated[Number, Field(ge=-200, le=200)]
Conductivity = Annotated[Number, Field(ge=0.001, le=2)]


class Tags(Section):
    """Which tagged regions of the mesh are the ventricles. All other cells are left out."""

    field: Name | None = None
    """The cell field that holds the tags; needed only if the mesh has several."""
    lv: Several[Integer] = ()
    """Tags of the left ventricle."""
    rv: Several[Integer] = ()
    """Tags of the right ventricle."""


class Surfaces(Section):
    """The mesh's own surface labels. Whatever they leave out is the base."""

    field: Name
    """The field, on nodes or on boundary triangles, that holds the labels."""
    epicardium: Several[Integer]
    """Labels of the epicardium."""
    lv_endocardium: Several[Integer]
    """Labels of the LV endocardium."""
    rv_endocardium: Several[Integer] = ()
    """Labels of the RV endocardium, its septal side included."""


class Fibres(Section):
    """Fibre and sheet directions: the mesh's own if it has them, else by rule."""

    source: Word[Literal["auto", "rule"]] = "auto"
    """`rule` ignores fibres that come with the mesh."""
    file: Name | None = None
    """A separate file of fibres: `.lon`, `.blon`, or a mesh or point cloud in the mesh's frame and unit."""
    field: Name | None = None
    """The node or cell field with the fibres, unless it has a usual name such as `fibre`, `fibers` or `f0`."""
    sheet_field: Name | None = None
    """Likewise for the sheets (`sheet`, `s0`)."""
    helix: tuple[Angle, Angle] = (60, -60)
    """The rule's helix angle at the endocardium and the epicardium."""
    sheet: tuple[Angle, Angle] = (-65, 25)
    """The rule's sheet angle, from the transmural direction, at the endocardium and the epicardium."""


class Anatomy(Section):
    """The heart. Cases cannot change it."""

    mesh: Name | None = None
    """A tetrahedral mesh; without one, the built-in heart."""
    units: LengthUnit | None = None
    """The mesh's unit; read from its size when absent."""
    resolution: Annotated[Number, Field(ge=0.7, le=3)] | None = None
    """Mean edge length of the built-in heart in mm; 2 when absent."""
    tags: Tags | None = None
    surfaces: Surfaces | None = None
    fibres: Fibres = Fibres()

    @model_validator(mode="after")
    def _no_idle_keys(self) -> Self:
        if self.mesh and self.resolution:
            raise refusal("a given mesh is used as it is. Remove this key.", "resolution")
        for key in ("units", "tags", "surfaces"):
            if not self.mesh and getattr(self, key):
                raise refusal("this describes a mesh file. Give anatomy.mesh, or remove it.", key)
        return self


class Electrodes(Section):
    """Electrode positions in the mesh's frame; a file name alone will do. Standard positions when absent."""

    file: Name
    """A table of name, x, y, z with RA, LA, LL and V1-V6."""
    units: LengthUnit | None = None
    """Read from the header, else from the electrodes' spread, when absent."""


class Recording(Section):
    """A clinical ECG to show beside the simulated ones; a file name alone will do."""

    file: Name
    """A table with one beat or a strip, one lead a column or a row."""
    case: Name | None = None
    """The case that it was recorded in; it is shown with every case when absent."""
    rate: Annotated[Number, Field(ge=100, le=32000)] | None = None
    """Samples a second, if the table has no time column."""
    unit: Word[Literal["mv", "uv", "v"]] | None = None
    """The voltages' unit, if the header does not give it."""
    leads: Several[Name] = ()
    """The leads in order, if the table does not name them."""


SiteName = Literal["rv_apex", "rv_septum", "rv_outflow", "rv_free_wall", "lv_apex", "lv_septum", "lv_lateral"]


class Site(Section):
    """A place in the heart: a name, an AHA segment, ventricular coordinates or a position."""

    name: Word[SiteName] | None = None
    """A named site; the name alone will do."""
    segment: Segment | None = None
    """The middle of an AHA segment."""
    surface: Word[Literal["endocardium", "midwall", "epicardium"]] | None = None
    """The depth in that segment; `endocardium` when absent. In the septum, `epicardium` is its RV side."""
    apicobasal: Share | None = None
    """0 at the apex, 1 at the base."""
    rotational: Share | None = None
    """0 at the posterior junction, 2/3 at the anterior one, then through the septum to 1."""
    transmural: Share | None = None
    """0 on the epicardium and in mid-septum, 1 on the endocardium; 1 when absent."""
    ventricle: Word[Literal["lv", "rv"]] | None = None
    """Whose coordinates those are; `lv` when absent."""
    xyz: tuple[Number, Number, Number] | None = None
    """A position in the mesh's frame, in mm whatever the mesh's unit."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = self.model_fields_set
        forms = ({"name"}, {"xyz"}, {"segment"}, {"apicobasal", "rotational"})
        extras: tuple[set[str], ...] = (set(), set(), {"surface"}, {"transmural", "ventricle"})
        if not any(form <= given <= form | extra for form, extra in zip(forms, extras, strict=True)):
            raise refusal(
                "give one of: a name, xyz, segment (with surface), or apicobasal and rotational "
                "(with transmural and ventricle)."
            )
        return self


Place = Annotated[Site, shorthand("name")]


class Stimulus(Section):
    """A pacing stimulus."""

    site: Place
    at: Time = 0
    """When it fires, relative to the first fascicles' usual onset."""
    radius: Annotated[Number, Field(ge=0, le=30)] = 0
    """It captures the nearest node, and all tissue within this distance."""


class Fascicle(Section):
    """Where and when the conduction system enters the endocardium."""

    apicobasal: Share
    """0 at the apex, 1 at the base."""
    rotational: Share
    """As for a site."""
    at: Time
    """Its onset."""


def _fascicle(apicobasal: float, rotational: float, at: float) -> Any:
    return Field(default=Fascicle(apicobasal=apicobasal, rotational=rotational, at=at))


class Fascicles(Section):
    """The five sites at which a sinus beat starts."""

    lv_anterior: Fascicle = _fascicle(0.80, 0.53, 0)
    lv_posterior: Fascicle = _fascicle(0.46, 0.10, 0)
    lv_septal: Fascicle = _fascicle(0.33, 0.82, 0)
    rv_septal: Fascicle = _fascicle(0.50, 0.875, 5)
    rv_moderator: Fascicle = _fascicle(0.37, 0.43, 12)

    @model_validator(mode="before")
    @classmethod
    def _keep_other_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        usual = {name: field.default.model_dump() for name, field in cls.model_fields.items()}
        return {name: over(usual.get(name, {}), value) for name, value in given.items()}


class Speeds(Section):
    """Conduction speeds in healthy muscle."""

    fibre: Speed = 0.65
    """Along the fibres."""
    sheet: Speed = 0.3
    """Across the fibres, within the sheets."""
    normal: Speed = 0.3
    """Across the sheets."""


class FastLayer(Section):
    """The fast endocardial layer, which stands for the Purkinje network."""

    speed: Speed = 1.2
    """The same in all directions along the surface."""
    extent: Share = 0.9
    """The apicobasal coordinate up to which it reaches; 0 removes it."""


Block = Literal["av_node", "left_bundle", "right_bundle", "left_anterior_fascicle", "left_posterior_fascicle"]


class Conduction(Section):
    """How the wave starts and spreads."""

    block: Several[Word[Block]] = ()
    """Complete blocks. Each silences the fascicular sites below it."""
    speed: Speeds = Speeds()
    endocardium: FastLayer = FastLayer()
    fascicles: Fascicles = Fascicles()


class Repolarization(Section):
    """Action potential duration (APD, to 90% repolarisation) and its linear gradients."""

    apd: Annotated[Number, Field(ge=100, le=600)] = 300
    """APD in the middle of every gradient."""
    transmural: Gradient = 30
    """APD on the endocardium minus that on the epicardium."""
    apicobasal: Gradient = 30
    """APD at the base minus that at the apex."""
    interventricular: Gradient = 0
    """APD at the far side of the RV minus that at the far side of the LV."""
    anteroposterior: Gradient = 0
    """APD in the anterior wall minus that in the inferior wall."""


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
    """Whether the fast layer over the scar is spared."""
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


class Conductivities(Section):
    """Conductivities in S/m."""

    fibre: Conductivity = 0.17
    """Intracellular, along the fibres."""
    cross: Conductivity = 0.1
    """Intracellular, across the fibres."""
    torso: Conductivity = 0.22
    """Of the body around the heart."""


class Cell(Section):
    """Mitchell-Schaeffer time constants. τ_close follows from each node's APD."""

    tau_in: Annotated[Number, Field(ge=0.1, le=0.4)] = 0.3
    """Of the inward current."""
    tau_out: Annotated[Number, Field(ge=4, le=10)] = 6
    """Of the outward current."""


class Solver(Section):
    """The model, and what it records."""

    model: Word[Literal["reaction-eikonal"]] = "reaction-eikonal"
    """The pseudo-domain reaction-eikonal model."""
    smoothing: Annotated[Number, Field(ge=0, le=15)] = 3
    """Standard deviation of the pseudo-diffusion along the fibres."""
    duration: Annotated[Number, Field(ge=0, le=5000)] = 600
    """Length of the ECG; a longer beat extends it."""
    lowpass: Annotated[Number, Field(ge=10, le=1000)] = 150
    """The ECG's bandwidth in Hz (−3 dB)."""
    vm_step: Annotated[Number, Field(ge=0.5, le=500)] | None = None
    """Store Vm at this interval."""
    conductivity: Conductivities = Conductivities()
    cell: Cell = Cell()


class Settings(Section):
    """All that a case can override."""

    electrodes: Annotated[Electrodes, shorthand("file")] | None = None
    conduction: Conduction = Conduction()
    pacing: Several[Stimulus] = ()
    repolarization: Repolarization = Repolarization()
    scar: Scar = Scar()
    solver: Solver = Solver()


class Shared(Section):
    """All that is the same in every case."""

    version: Literal[1] = 1
    """The scenario format."""
    anatomy: Anatomy = Anatomy()
    clinical_ecg: Several[Annotated[Recording, shorthand("file")]] = ()
    reference: Name | None = None
    """The case that the others are compared with; the first when absent."""
