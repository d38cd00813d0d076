"""Scar as seen from the LV's endocardium, whether it was imaged or predicted."""

from dataclasses import dataclass

from twin_solvers.arrays import Floats, Mask


@dataclass(frozen=True)
class ScarMap:
    points: Floats  # (vertex, 3) mm, on the LV's endocardium at end diastole
    scarred: Mask  # (vertex,) whether there is core in the wall behind it
    transmurality: (
        Floats  # (vertex,) the share of the wall's thickness that is core; a prediction's holds where scarred
    )
    probability: Floats | None = None  # (vertex,) of a prediction; calibrated
    weights: str = "{}"  # JSON: by network, which weights predicted it
    notes: tuple[str, ...] = ()
