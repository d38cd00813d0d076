"""The keys that choose the model and what it records."""

from typing import Annotated, Literal

from pydantic import Field

from twin.scenario.fields import Conductivity, Number, Section, Word


class Conductivities(Section):
    """Intracellular conductivities in S/m. They set the ECG's size."""

    fibre: Conductivity = 0.22
    """Along the fibres."""
    cross: Conductivity = 0.022
    """Across the fibres."""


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
    highpass: Annotated[Number, Field(ge=0, le=2)] = 0
    """The ECG's lower limit in Hz. Unless they are set, both limits are the clinical ECG's."""
    vm_step: Annotated[Number, Field(ge=0.5, le=500)] | None = None
    """Store Vm at this interval."""
    conductivity: Conductivities = Conductivities()
    cell: Cell = Cell()
