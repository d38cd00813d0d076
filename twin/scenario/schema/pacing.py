"""The keys that say where and when the heart is paced."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from twin.scenario.fields import (
    File,
    Integer,
    Name,
    Number,
    Section,
    Segment,
    Several,
    Share,
    Time,
    Word,
    refusal,
    shorthand,
)

SiteName = Literal[
    "rv_apex",
    "rv_septum",
    "rv_outflow",
    "rv_free_wall",
    "lv_apex",
    "lv_septum",
    "lv_lateral",
    "lv_basal",
    "lv_endocardial",
    "his",
    "left_bundle",
    "biventricular",
    "multipoint",
]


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
    """When it fires: after the AV delay if there is one, else after the time at which a normal QRS would start."""
    radius: Annotated[Number, Field(ge=0, le=30)] = 0
    """It captures the nearest node, and all tissue within this distance."""
    selective: bool | None = None
    """Whether `his` or `left_bundle` captures the bundle without the muscle. When absent, only `his` does."""

    @model_validator(mode="after")
    def _selective_needs_a_bundle(self) -> Self:
        if self.selective is not None and self.site.name not in ("his", "left_bundle"):
            raise refusal("this applies only to the sites his and left_bundle. Remove it.", "selective")
        return self


class Rhythm(Section):
    """The rate, the timing of pacing against the atria, and trains of beats."""

    heart_rate: Annotated[Number, Field(ge=30, le=250)] = 60
    """Beats a minute; the clinical ECG's, unless it is set. The heart starts in the steady state of this rate."""
    pr_interval: Annotated[Number, Field(ge=80, le=500)] = 160
    """From the atrial event to the start of the patient's own QRS; it counts with `av_delay`."""
    av_delay: Annotated[Number, Field(ge=0, le=500)] | None = None
    """From the atrial event to pacing. The nearer it is to `pr_interval`, the more the two waves fuse."""
    vv_delay: Annotated[Number, Field(ge=-150, le=150)] = 0
    """How long LV stimuli come before RV stimuli. The earlier ventricle keeps its time."""
    beats: Annotated[Integer, Field(ge=1, le=50)] = 1
    """The number of regular beats (S1)."""
    extrastimuli: Annotated[Several[Annotated[Number, Field(ge=50, le=2000)]], Field(max_length=10)] = ()
    """Coupling intervals of S2, S3 and so on. They fire the pacing sites, or the His bundle if there are none."""


class Search(Section):
    """A search for the best LV epicardial site and VV delay, in place of each case's own pacing."""

    cases: Several[Name] = ()
    """The cases to search in; all when absent."""
    sites: Annotated[Integer, Field(ge=1, le=2000)] = 100
    """How many sites to spread over the reachable epicardium."""
    veins: File | None = None
    """Points along the coronary veins: a table of x, y, z in mm, or a mesh or line file in the heart's frame and unit.
    Without it, the basal and mid free wall is reachable."""
    rv_site: Place = Site(name="rv_apex")
    vv_delays: Annotated[Several[Annotated[Number, Field(ge=-150, le=150)]], Field(min_length=1, max_length=25)] = (
        -20,
        0,
        20,
        40,
    )
    """How long the LV site fires before the RV site."""
    rank_by: Word[Literal["lv_activation_sd", "total_activation_time", "qrs_duration", "qrs_area"]] = "lv_activation_sd"
    """The measure whose smallest value wins."""
