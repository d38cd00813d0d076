"""The keys that say how the wave spreads and how the muscle recovers."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from twin.scenario.fields import (
    Number,
    Section,
    Several,
    Share,
    Speed,
    Word,
    over,
    refusal,
    shorthand,
)

Gradient = Annotated[Number, Field(ge=-200, le=200)]


def _rectangular(rows: tuple[tuple[float, ...], ...]) -> tuple[tuple[float, ...], ...]:
    if rows and (len(set(map(len, rows))) > 1 or not rows[0]):
        raise refusal("give every row the same number of values, and at least one.")
    return rows


WallTable = Annotated[
    tuple[Annotated[tuple[Gradient, ...], Field(max_length=40)], ...],
    Field(max_length=40),
    AfterValidator(_rectangular),
]


class Fascicle(Section):
    """Where a fascicle ends and starts to branch over the endocardium."""

    apicobasal: Share
    """0 at the apex, 1 at the base."""
    rotational: Share
    """As for a site."""
    delay: Annotated[Number, Field(ge=0, le=200)]
    """Time on top of what its length takes."""


def _fascicle(apicobasal: float, rotational: float, delay: float) -> Any:
    return Field(default=Fascicle(apicobasal=apicobasal, rotational=rotational, delay=delay))


class Fascicles(Section):
    """The three ends of the left bundle and the two of the right."""

    lv_anterior: Fascicle = _fascicle(0.74, 0.49, 1.5)
    lv_posterior: Fascicle = _fascicle(0.56, 0.06, 4.5)
    lv_septal: Fascicle = _fascicle(0.62, 0.82, 10)
    rv_septal: Fascicle = _fascicle(0.50, 0.80, 13)
    rv_moderator: Fascicle = _fascicle(0.46, 0.43, 13.5)

    @model_validator(mode="before")
    @classmethod
    def _keep_other_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        usual = {name: field.default.model_dump() for name, field in cls.model_fields.items()}
        return {name: over(usual.get(name, {}), value) for name, value in given.items()}


class Speeds(Section):
    """Conduction speeds in healthy muscle."""

    fibre: Speed = 0.7
    """Along the fibres."""
    sheet: Speed = 0.32
    """Across the fibres, within the sheets."""
    normal: Speed = 0.23
    """Across the sheets."""
    mid_septum: Annotated[Number, Field(ge=0.1, le=1)] = 0.45
    """The share of these that is left where the two ventricles' muscle meets, in the middle of the septum."""


class FastLayer(Section):
    """The fast endocardial layer, which stands for the finest Purkinje fibres."""

    speed: Speed = 0.84
    """The same in all directions along the surface."""
    extent: Share = 0.5
    """The apicobasal coordinate up to which it reaches; 0 removes it."""


class Purkinje(Section):
    """The His-Purkinje tree. It conducts both ways. On a scan, its apicobasal levels go by share of muscle."""

    bundle_speed: Speed = 3
    """In the bundles and fascicles."""
    network_speed: Speed = 1.8
    """In the branches between a fascicle's end and its junctions."""
    junction_delay: Annotated[Number, Field(ge=0.1, le=50)] = 11.8
    """To cross a Purkinje-muscle junction, either way."""
    lv_delays: WallTable = ()
    """Added to that on the way to the muscle, as a table over the LV: rows evenly spaced from apex to base, and
    columns once round the rotational coordinate from 0. It is interpolated, and no junction takes under 0.1 ms."""
    rv_delays: WallTable = ()
    """Likewise over the RV."""
    lv_extent: Annotated[Number, Field(ge=0.2, le=1)] = 0.88
    """The apicobasal coordinate up to which the LV's free wall has junctions."""
    rv_extent: Annotated[Number, Field(ge=0.2, le=1)] = 0.91
    """Likewise for the RV's."""


class Block(Section):
    """A conduction block; the site alone will do for a complete, proximal one."""

    site: Word[Literal["av_node", "left_bundle", "right_bundle", "left_anterior_fascicle", "left_posterior_fascicle"]]
    """What is blocked."""
    level: Word[Literal["proximal", "distal", "his"]] = "proximal"
    """`proximal` is where the branch starts, so pacing below it bypasses the block. `distal` is at its junctions.
    `his` is in a bundle's own fibres within the His bundle, which His pacing bypasses too."""
    delay: Annotated[Number, Field(ge=0, le=500)] | None = None
    """How long the wave is held up; for ever when absent."""

    @property
    def hold(self) -> float:
        return float("inf") if self.delay is None else self.delay

    @model_validator(mode="after")
    def _level_suits_site(self) -> Self:
        if self.site == "av_node" and self.level != "proximal":
            raise refusal("for a block below the AV node, block both bundles.", "level")
        if self.level == "his" and not self.site.endswith("bundle"):
            raise refusal("only a whole bundle can be blocked within the His bundle. Use proximal.", "level")
        return self


class Conduction(Section):
    """How the wave starts and spreads."""

    block: Several[Annotated[Block, shorthand("site")]] = ()
    slowing: Annotated[Number, Field(ge=0, le=0.9)] = 0
    """Diffuse slowing: the share of every speed that is lost, in muscle and conduction system alike."""
    speed: Speeds = Speeds()
    endocardium: FastLayer = FastLayer()
    purkinje: Purkinje = Purkinje()
    fascicles: Fascicles = Fascicles()


class Restitution(Section):
    """How a short diastolic interval (DI) shortens the APD and slows the wave."""

    apd_exponent: Annotated[Number, Field(ge=0, le=0.6)] = 0.26
    """APD goes with (DI + 20 ms) to this power. The default follows Fridericia's QT correction."""
    speed_loss: Annotated[Number, Field(ge=0, le=0.9)] = 0.5
    """The share of the speed that is lost at DI 0."""
    speed_recovery: Annotated[Number, Field(ge=5, le=300)] = 50
    """The time constant with which that loss fades."""


class Repolarization(Section):
    """Action potential duration (APD, to 90% repolarisation) at 60 beats a minute, and its linear gradients."""

    apd: Annotated[Number, Field(ge=100, le=600)] = 282
    """APD in the middle of every gradient."""
    transmural: Gradient = 18
    """APD on the endocardium minus that on the epicardium."""
    apicobasal: Gradient = 32
    """APD at the base minus that at the apex."""
    interventricular: Gradient = 27
    """APD at the far side of the RV minus that at the far side of the LV."""
    anteroposterior: Gradient = 4
    """APD in the anterior wall minus that in the inferior wall."""
    lv_apd: WallTable = ()
    """Added to the APD over the LV, as a table like `purkinje.lv_delays`."""
    rv_apd: WallTable = ()
    """Likewise over the RV."""
    restitution: Restitution = Restitution()
