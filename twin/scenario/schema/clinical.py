"""The keys that describe the recorded ECGs, and the fit to them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from twin.scenario.fields import File, Integer, Name, Number, Section, Several, Word, refusal

ChestLead = Annotated[
    Literal["V1", "V2", "V3", "V4", "V5", "V6"], BeforeValidator(lambda name: str(name).strip().upper())
]


class Recording(Section):
    """A clinical ECG to compare the simulation with, or to fit it to; a file name alone will do."""

    file: File
    """An ECG in any format that we read. It may hold one beat or a strip."""
    case: Name | None = None
    """The case that it was recorded in. When absent it is compared with every case, and fitted in the reference."""
    calibrate: bool = False
    """Whether to fit the twin to it. Otherwise it is a test."""
    beat: Word[Literal["dominant", "ectopic"]] = "dominant"
    """Which of a strip's beats to use."""
    locate: bool | None = None
    """Whether the fit looks for one site that the beat starts from. When absent it does so, in a case without pacing,
    for an ectopic beat, for one with a pacing spike, and for a wide one that no bundle block explains."""
    leave_out: Several[ChestLead] = ()
    """Chest leads that the fit ignores. They are still compared."""
    rate: Annotated[Number, Field(ge=100, le=32000)] | None = None
    """Samples a second, if the table has no time column."""
    unit: Word[Literal["mv", "uv", "v"]] | None = None
    """The voltages' unit, if the header does not give it."""
    leads: Several[Name] = ()
    """The leads in order, if the table does not name them."""

    @model_validator(mode="after")
    def _no_idle_keys(self) -> Self:
        if not self.calibrate and (self.leave_out or self.locate is not None):
            key = "leave_out" if self.leave_out else "locate"
            raise refusal("this applies only to a fit. Add calibrate: true, or remove it.", key)
        return self


class Calibration(Section):
    """How the twin is fitted to the recordings that have `calibrate: true`."""

    members: Annotated[Integer, Field(ge=1, le=200)] = 16
    """The size of the ensemble, the best fit included. With 1 there is no spread."""
    seed: Annotated[Integer, Field(ge=0, le=1_000_000)] = 0
    """Of the random starts."""
