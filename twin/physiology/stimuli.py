"""Where and when each beat is started. Times count from the moment at which a normal QRS would begin."""

from dataclasses import dataclass, replace

import numpy as np

from twin.anatomy.sites import LEAD_SETS, locate
from twin.errors import TwinError, located
from twin.physiology.conduction import Pathways
from twin.physiology.purkinje import HIS, LEFT_BUNDLE
from twin.scenario.schema import Conduction, Rhythm, Site, Stimulus
from twin_solvers.arrays import Floats, Ints


@dataclass(frozen=True)
class Source:
    nodes: Ints  # of the pathways
    time: float  # ms
    electrode: int | None = None  # the heart node under a pacing electrode; None for the patient's own rhythm
    key: str = ""  # its place in the scenario
    site: str | None = None  # the site's name, if it has one

    lags: Floats | float = 0.0  # ms after `time`, for each node

    def later(self, delay: float) -> "Source":
        return replace(self, time=self.time + delay)


def intrinsic(pathways: Pathways, conduction: Conduction) -> list[Source]:
    """The His bundle, fired from the atria, unless the AV node is blocked."""
    delay = sum(block.hold for block in conduction.block if block.site == "av_node")
    time = delay - pathways.tree.hv_interval / (1 - conduction.slowing)
    return [Source(np.array([pathways.heart_nodes + HIS]), time)] if np.isfinite(time) else []


def paced(pathways: Pathways, pacing: tuple[Stimulus, ...], rhythm: Rhythm) -> list[Source]:
    sources = []
    for index, stimulus in enumerate(pacing):
        for site in [Site(name=name) for name in LEAD_SETS.get(stimulus.site.name or "", ())] or [stimulus.site]:
            with located(f"pacing.{index}.site"):
                sources.append(replace(electrode_at(pathways, site, stimulus), key=f"pacing.{index}", site=site.name))
    in_rv = [bool(pathways.heart.coordinates.in_rv[source.electrode]) for source in sources]
    if len(set(in_rv)) == 2:
        sources = [source.later(vv_lag(rhythm.vv_delay, rv)) for source, rv in zip(sources, in_rv, strict=True)]
    return [source.later(av_offset(rhythm)) for source in sources]


def av_offset(rhythm: Rhythm) -> float:
    return 0.0 if rhythm.av_delay is None else rhythm.av_delay - rhythm.pr_interval


def vv_lag(vv_delay: float, in_rv: bool) -> float:
    """How long a ventricle's stimulus waits."""
    return max(vv_delay if in_rv else -vv_delay, 0.0)


def electrode_at(pathways: Pathways, site: Site, stimulus: Stimulus) -> Source:
    points, node = pathways.heart.volume.points, locate(pathways.heart, site)
    nodes = np.flatnonzero((np.linalg.norm(points - points[node], axis=1) <= stimulus.radius) & pathways.excitable)
    if site.name in ("his", "left_bundle"):
        selective = site.name == "his" if stimulus.selective is None else stimulus.selective
        muscle = nodes[: 0 if selective else None]
        cables, lags = zip(*(pathways.tree.his_capture if site.name == "his" else [(LEFT_BUNDLE, 0.0)]), strict=True)
        nodes = np.append(muscle, pathways.heart_nodes + np.array(cables))
        return Source(nodes, stimulus.at, node, lags=np.append(np.zeros(len(muscle)), lags))
    if not len(nodes):
        raise TwinError("the site lies in unexcitable scar and captures nothing. Move it, or give it a larger radius.")
    return Source(nodes, stimulus.at, node)


def schedule(own: list[Source], pacing: list[Source], rhythm: Rhythm) -> list[list[Source]]:
    """The sources of each beat: the regular ones, then the extrastimuli."""
    if not own and not pacing:
        raise TwinError(
            "conduction.block: nothing starts the beat. Add pacing (a search needs a baseline too), or remove a block."
        )
    regular = 60_000 / rhythm.heart_rate * np.arange(rhythm.beats)
    extra = regular[-1] + np.cumsum(rhythm.extrastimuli)
    beats = [(time, pacing + own) for time in regular] + [(time, pacing or own) for time in extra]
    return [[source.later(float(time)) for source in sources] for time, sources in beats]
