"""Where and when a beat starts, and the activation that follows."""

from dataclasses import dataclass

import numpy as np

from twin.anatomy.heart import Heart
from twin.anatomy.sites import locate
from twin.errors import TwinError, located
from twin.physiology.conduction import Pathways
from twin.scenario.schema import Conduction, Site, Stimulus
from twin_solvers.arrays import Floats, Ints

_SILENCED = {
    "av_node": ("lv_anterior", "lv_posterior", "lv_septal", "rv_septal", "rv_moderator"),
    "left_bundle": ("lv_anterior", "lv_posterior", "lv_septal"),
    "right_bundle": ("rv_septal", "rv_moderator"),
    "left_anterior_fascicle": ("lv_anterior",),
    "left_posterior_fascicle": ("lv_posterior",),
}
_LEAST_CAPTURED = 0.01  # share of the excitable nodes


@dataclass(frozen=True)
class Pacing:
    """What became of one stimulus."""

    node: int
    time: float  # ms from the first stimulus
    captured: bool  # false if the wave got there first


@dataclass(frozen=True)
class Activation:
    times: Floats  # (node,) ms from the first stimulus; infinite where never activated
    pacing: tuple[Pacing, ...]


def activate(heart: Heart, pathways: Pathways, conduction: Conduction, pacing: tuple[Stimulus, ...]) -> Activation:
    paced = []
    for index, stimulus in enumerate(pacing):
        with located(f"pacing.{index}.site"):
            paced.append((_captured_nodes(heart, pathways, stimulus), stimulus.at))
    sources = paced + _fascicular_sources(heart, pathways, conduction)
    if not sources:
        raise TwinError("conduction.block: nothing starts the beat. Add pacing, or remove a block.")
    first = min(time for _, time in sources)
    onsets = np.concatenate([np.full(len(nodes), time - first) for nodes, time in sources])
    times = pathways.solver.solve(np.concatenate([nodes for nodes, _ in sources]), onsets)
    if np.isfinite(times[pathways.in_muscle]).sum() <= _LEAST_CAPTURED * pathways.in_muscle.sum():
        raise TwinError("pacing: the stimuli capture nothing beyond an island in the scar. Move a site out of it.")
    outcomes = (Pacing(int(nodes[0]), at - first, bool(times[nodes].max() > at - first - 0.01)) for nodes, at in paced)
    return Activation(times, tuple(outcomes))


def _captured_nodes(heart: Heart, pathways: Pathways, stimulus: Stimulus) -> Ints:
    """The excitable nodes under an electrode, nearest first."""
    points = heart.volume.points
    distances = np.linalg.norm(points - points[locate(heart, stimulus.site)], axis=1)
    nodes = np.flatnonzero((distances <= stimulus.radius) & pathways.excitable)
    if not len(nodes):
        raise TwinError("the site lies in unexcitable scar and captures nothing. Move it, or give it a larger radius.")
    return nodes[np.argsort(distances[nodes])]


def _fascicular_sources(heart: Heart, pathways: Pathways, conduction: Conduction) -> list[tuple[Ints, float]]:
    silent = {name for block in conduction.block for name in _SILENCED[block]}
    sources = []
    for name, fascicle in conduction.fascicles:
        if name not in silent and (name.startswith("lv") or heart.boundary.has_rv):
            site = Site(ventricle=name[:2], apicobasal=fascicle.apicobasal, rotational=fascicle.rotational)
            if pathways.excitable[node := locate(heart, site)]:
                sources.append((np.array([node]), fascicle.at))
    return sources
