"""One fitted twin, and the cases as they are on it."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from twin.scenario.fields import changed, is_set, value_at
from twin.scenario.schema import Block, Settings, Site, Stimulus
from twin.scenario.study import Case

Position = tuple[float, float, float]


@dataclass(frozen=True)
class Fit:
    start: Settings  # of the first fitted case, before the fit
    keys: dict[str, Any] = field(default_factory=dict)  # dotted scenario keys
    gain: float = 1.0
    blocks: tuple[Block, ...] = ()  # found by the fit; they are the patient's, so every case has them
    origins: dict[str, Position] = field(default_factory=dict)  # mm; where the beat starts in some cases, by `family`

    def gives(self, case: Case, key: str) -> bool:
        """A case keeps what it sweeps, and what it sets to something else than the fitted case has."""
        if sweeps(case, key):
            return False
        return not is_set(case.settings, key) or bool(value_at(case.settings, key) == value_at(self.start, key))

    def applied(self, case: Case) -> Case:
        conduction, sigma = case.settings.conduction, case.settings.solver.conductivity
        keys = {key: value for key, value in self.keys.items() if self.gives(case, key)}
        found = [block for block in self.blocks if block.site not in [given.site for given in conduction.block]]
        if is_set(conduction, "block") and not conduction.block and not is_set(self.start.conduction, "block"):
            found = []  # the case asks what the heart would do without them
        blocks = (*conduction.block, *found)
        for name, value in sigma:
            if not sweeps(case, key := f"solver.conductivity.{name}"):
                keys[key] = min(max(round(self.gain * value, 6), 0.001), 2.0)
        if case.family in self.origins:
            blocks = (Block(site="av_node"), *(block for block in blocks if block.site != "av_node"))
            keys["pacing"] = (Stimulus(site=Site(xyz=self.origins[case.family])),)
        return replace(case, settings=changed(case.settings, keys | ({"conduction.block": blocks} if blocks else {})))


def sweeps(case: Case, key: str) -> bool:
    """Whether a case sweeps a dotted key, a part of it, or a section that holds it."""
    return any(f"{key}.".startswith(f"{swept}.") or swept.startswith(f"{key}.") for swept in case.swept)


def plain(values: np.ndarray) -> Any:
    """A number, or tuples of them, as short as a scenario file would have them."""
    if values.ndim == 2:
        return tuple(map(tuple, values.round(2).tolist()))
    return tuple(values.round(2).tolist()) if values.ndim else round(float(values), 4)
