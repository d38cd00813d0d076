"""The His-Purkinje tree.

It is grown once in ventricular coordinates and then laid on each heart, so every mesh gets the same branches.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.spatial.distance import cdist

from twin.anatomy.coordinates import ANTERIOR_JUNCTION, MID_SEPTUM
from twin.anatomy.heart import Heart
from twin.anatomy.sites import endocardium, on_endocardium
from twin.physiology.wall_tables import on_cup, on_walls
from twin.scenario.schema import Conduction
from twin_solvers.arrays import Floats, Ints
from twin_solvers.mesh import cell_means

HIS, LEFT_BUNDLE = 0, 2  # tree nodes
_LEFT_FORK, _RIGHT_FORK = 0.8, 0.5  # apicobasal coordinates at which the bundles divide
_JUNCTIONS = 120  # that would cover a whole ventricle; about 8 mm apart
_SEPTAL_EXTENT = {"lv": 0.82, "rv": 0.68}  # above this the bundles are insulated from the septum
_DIRECTNESS = 0.6  # 0 grows the shortest network, and 1 the quickest
_FOOTPRINT, _FOOT_SPEED = 4.0, 1.0  # a junction's fibres fan out this many mm over the endocardium, at this speed
_QUICKEST_JUNCTION = 0.1  # ms
_TAPER = 1.2  # in the reference LV, the share of the muscle below a level is about the level to this power
BRANCHES = {
    "left_bundle": ("lv_anterior", "lv_posterior", "lv_septal"),
    "right_bundle": ("rv_septal", "rv_moderator"),
    "left_anterior_fascicle": ("lv_anterior",),
    "left_posterior_fascicle": ("lv_posterior",),
}

Plan = tuple[float, float, tuple[tuple[str, float, float], ...]]  # the extents, and each fascicle's name and end


@dataclass(frozen=True)
class Layout:
    """Each is (tree node,). A node's cable runs to its parent; the His bundle is its own parent."""

    in_rv: np.ndarray
    apicobasal: Floats
    rotational: Floats
    parents: Ints
    branches: np.ndarray  # the name of the bundle or fascicle
    is_junction: np.ndarray


@dataclass(frozen=True)
class Branches:
    """The layout on one heart."""

    layout: Layout
    points: Floats  # (tree node, 3) mm
    beside: Ints  # (tree node,) the nearest endocardial node
    feet: Ints  # (foot, 2) a tree node, and a heart node under it
    spans: Floats  # (foot,) mm between them


@dataclass(frozen=True)
class Tree(Branches):
    cable_times: Floats  # (tree node,) ms to the parent; infinite where blocked
    junction_times: (
        Floats  # (tree node, 2) ms to the muscle and back; infinite where there is no junction or it is blocked
    )
    his_capture: tuple[tuple[int, float], ...]  # tree nodes that His pacing fires, and after how many ms
    hv_interval: float  # ms from the His bundle to the first muscle, without any block

    @property
    def foot_times(self) -> Floats:
        return self.junction_times[self.feet[:, 0]] + self.spans[:, None] / _FOOT_SPEED


def plan_of(keys: Conduction) -> Plan:
    """The keys that place the tree, without those that time it."""
    ends = tuple((name, end.apicobasal, end.rotational) for name, end in keys.fascicles)
    return keys.purkinje.lv_extent, keys.purkinje.rv_extent, ends


def lay_branches(heart: Heart, plan: Plan) -> Branches:
    layout = _layout(plan, heart.boundary.has_rv)
    levels = _by_muscle(heart, layout) if heart.motion else layout.apicobasal
    points = on_endocardium(heart, layout.in_rv, levels, layout.rotational)
    return Branches(layout, points, *_footprints(heart, layout, points))


def _by_muscle(heart: Heart, layout: Layout) -> Floats:
    """(tree node,) apicobasal coordinates that leave the same share of the muscle below it as the reference LV does.

    A scanned heart runs up to its valves, and has more of its muscle near them than one that is cut at its widest.
    A tree that is laid by distance reaches that muscle last, and the unopposed end of the QRS reverses its axis.
    """
    at, volume, levels = heart.coordinates, heart.volume, layout.apicobasal.copy()
    heights, in_rv = cell_means(volume.tets, at.apicobasal), ~at.in_lv_wall[volume.tets[:, 0]]
    for side in np.unique(layout.in_rv):
        muscle, edges = np.histogram(heights, 20, (0, 1), weights=volume.volumes * (in_rv == side))
        here = layout.in_rv == side
        levels[here] = np.interp(levels[here] ** _TAPER, np.r_[0, muscle.cumsum()] / muscle.sum(), edges)
    return levels


def time_tree(branches: Branches, conduction: Conduction) -> Tree:
    layout, points, keys, blocks = branches.layout, branches.points, conduction.purkinje, conduction.block
    lengths = np.linalg.norm(points - points[layout.parents], axis=1)
    in_network = layout.is_junction[layout.parents]
    cables = lengths / np.where(in_network, keys.network_speed, keys.bundle_speed)
    local = on_walls(keys.lv_delays, keys.rv_delays, layout.in_rv, layout.apicobasal, layout.rotational)
    junctions = np.maximum(keys.junction_delay + local[:, None] * (1, 0), _QUICKEST_JUNCTION)
    junctions[~layout.is_junction] = np.inf
    starts = layout.branches != layout.branches[layout.parents]
    for name, fascicle in conduction.fascicles:
        cables[starts & (layout.branches == name)] += fascicle.delay
    arrivals = cables.tolist()
    for node, parent in enumerate(layout.parents.tolist()):  # parents come first
        arrivals[node] += arrivals[parent]
    hv_interval = float(((arrivals + junctions[:, 0])[branches.feet[:, 0]] + branches.spans / _FOOT_SPEED).min())
    trunks = [np.flatnonzero(starts & (layout.branches == block.site)) for block in blocks if block.level == "his"]
    his_capture = ((HIS, 0.0), *((int(node), float(cables[node])) for nodes in trunks for node in nodes))
    for block in blocks:
        below = BRANCHES.get(block.site, ())
        if block.level == "distal":
            junctions[np.isin(layout.branches, below)] += block.hold
        else:
            cables[starts & (layout.branches == (below[0] if len(below) == 1 else block.site))] += block.hold
    return Tree(
        **vars(branches), cable_times=cables, junction_times=junctions, his_capture=his_capture, hv_interval=hv_interval
    )


def _footprints(heart: Heart, layout: Layout, points: Floats) -> tuple[Ints, Ints, Floats]:
    """Each tree node's nearest endocardial node; (foot, 2) tree and heart nodes; and the distance between those."""
    beside, feet, lengths = np.empty(len(points), int), [], []
    for side in np.unique(layout.in_rv):
        ours, theirs = np.flatnonzero(layout.in_rv == side), endocardium(heart, side)
        gaps = cdist(points[ours], heart.volume.points[theirs])
        beside[ours] = theirs[gaps.argmin(axis=1)]
        rows, columns = np.nonzero(gaps <= np.maximum(gaps.min(axis=1, keepdims=True), _FOOTPRINT))
        feet.append(np.stack([ours[rows], theirs[columns]], axis=1))
        lengths.append(gaps[rows, columns])
    return beside, np.concatenate(feet), np.concatenate(lengths)


@lru_cache(maxsize=32)
def _layout(plan: Plan, has_rv: bool) -> Layout:
    lv_extent, rv_extent, places = plan
    fascicles = {name: (apicobasal, rotational) for name, apicobasal, rotational in places}
    nodes: list[tuple[bool, float, float, int, str, bool]] = [(False, 1.0, MID_SEPTUM, HIS, "his", False)]

    def run_to(parent: int, branch: str, apicobasal: float, rotational: float, steps: int, ends: bool = False) -> int:
        _, start, turn, *_ = nodes[parent]
        sweep = (rotational - turn + 0.5) % 1 - 0.5
        for step in range(1, steps + 1):
            place = start + (apicobasal - start) * step / steps, (turn + sweep * step / steps) % 1
            nodes.append((branch.startswith("r"), *place, parent, branch, ends and step == steps))
            parent = len(nodes) - 1
        return parent

    for side, bundle, level, extent in (
        ("lv", "left_bundle", _LEFT_FORK, lv_extent),
        ("rv", "right_bundle", _RIGHT_FORK, rv_extent),
    )[: 1 + has_rv]:
        fork, attached = run_to(HIS, bundle, level, MID_SEPTUM, 2), []
        for name in BRANCHES[bundle]:
            steps = 1 if name == "rv_moderator" else 3  # the moderator band crosses the cavity
            attached.append(run_to(fork, name, *fascicles[name], steps, ends=True))
        # Prim's algorithm, with part of the path from the fascicle's end added to the cost.
        free, paths = _junction_sites(extent, _SEPTAL_EXTENT[side]), [0.0] * len(attached)
        while len(free):
            gaps = cdist(on_cup(np.array([nodes[node][1:3] for node in attached])), on_cup(free))
            parent, child = np.unravel_index((gaps + _DIRECTNESS * np.array(paths)[:, None]).argmin(), gaps.shape)
            nodes.append(
                (side == "rv", free[child, 0], free[child, 1], attached[parent], nodes[attached[parent]][4], True)
            )
            attached.append(len(nodes) - 1)
            paths.append(paths[parent] + gaps[parent, child])
            free = np.delete(free, child, axis=0)
    return Layout(*map(np.array, zip(*nodes, strict=True)))


def _junction_sites(extent: float, septal_extent: float) -> Floats:
    """(junction, 2) apicobasal and rotational coordinates, evenly spread by a golden-angle spiral."""
    count = np.arange(_JUNCTIONS) + 0.5
    apicobasal, rotational = (count / _JUNCTIONS) ** 0.65, count * (np.sqrt(5) - 1) / 2 % 1
    reached = apicobasal <= np.where(rotational > ANTERIOR_JUNCTION, min(septal_extent, extent), extent)
    return np.stack([apicobasal, rotational], axis=1)[reached]
