"""The explanations of a QRS that gradients cannot move between: which branches are blocked, and where a beat starts."""

from dataclasses import replace
from typing import Any

import numpy as np

from twin.ecg.patterns import WIDE, bundle_pattern
from twin.physiology.purkinje import BRANCHES
from twin.simulation import on_all_cores
from twin.studies.calibration.fits import Fit
from twin.studies.calibration.problem import Problem, block_key, lag_key
from twin.studies.calibration.qrs import QrsModel
from twin.studies.calibration.solutions import Solution
from twin.studies.calibration.targets import Target
from twin.studies.calibration.unknowns import GAIN, SLOWING, Space, Unknown, body_unknowns, conduction_unknowns
from twin_solvers.arrays import Floats, spread_out

_BROAD = 110  # ms of QRS from which bundle blocks are considered
_LEFT_AXIS, _RIGHT_AXIS = -30, 100  # degrees beyond which a fascicular block is considered
_BLOCK_DELAYS = {"bundle": (35, 160, 60), "fascicle": (15, 90, 35)}  # ms: least, most and usual
# Where the ECG shows its pattern, a block outlasts the wave through the septum, and has to explain most of the width.
_COMPLETE = {"left_bundle": (70, 160, 100), "right_bundle": (50, 160, 80)}
_MOST_SLOWING = {False: 0.5, True: 0.25}  # by whether a bundle is blocked
_SURPRISE = 6.0  # added to the cost for each block
# Slow muscle and late junctions can imitate any QRS, so to overrule the ECG's own pattern a fit must be far better.
_AGAINST_PATTERN = 4.0
_TRIED_ORIGINS, _APART = 110, 22.0  # sites in the scan, and the least mm between those that start a descent
ROUGH = 8.0  # ms of blur with which starts are judged
_RANDOM = 0.7  # size of a random start, beside the prior


def needs_origin(target: Target) -> bool:
    if target.keys.locate is not None:
        return target.keys.locate
    settings = target.case.settings
    no_atria = any(block.site == "av_node" and block.delay is None for block in settings.conduction.block)
    return not settings.pacing and (target.beat.paced or target.keys.beat == "ectopic" or no_atria)


def may_be_focal(target: Target) -> bool:
    settings = target.case.settings
    undecided = target.keys.locate is None and not settings.pacing and not settings.conduction.block
    return undecided and target.beat.measures.qrs_duration >= WIDE


def possible_blocks(conducted: list[Target], has_rv: bool) -> list[tuple[str, ...]]:
    """Those that clinical criteria leave open for the first conducted beat, unless its case names a block."""
    if not conducted or any(block.site != "av_node" for block in conducted[0].case.settings.conduction.block):
        return [()]
    measures = conducted[0].beat.measures
    fascicles: list[tuple[str, ...]] = [()]
    if not measures.qrs_axis > _LEFT_AXIS:  # or unknown
        fascicles.append(("left_anterior_fascicle",))
    if not -90 < measures.qrs_axis < _RIGHT_AXIS:
        fascicles.append(("left_posterior_fascicle",))
    if measures.qrs_duration < _BROAD or not has_rv:
        return fascicles
    return [*fascicles, ("left_bundle",), *(("right_bundle", *others) for others in fascicles)]


def starts(
    models: list[QrsModel], anchor: Fit, located: list[QrsModel], count: int, random: np.random.Generator
) -> list[tuple[Problem, Floats]]:
    """About `count` in all. The beats of the `located` models start from a focus."""
    heart = models[0].sketch.heart
    conducted = [model.target for model in models if model not in located and not model.target.case.settings.pacing]
    wide = any(model.target.beat.measures.qrs_duration >= WIDE for model in models)
    shared = [
        *body_unknowns(anchor.start, all(model.target.in_millivolts for model in models)),
        *(Unknown.around(lag_key(index), 0.0, 400, 100) for index in range(len(models))),
    ]
    origins = {model.target.case.family: _likely_origins(model, anchor, count) for model in located}
    hypotheses = possible_blocks(conducted, heart.boundary.has_rv)
    pattern = bundle_pattern(conducted[0].beat) if len(hypotheses) > 1 else None
    likely = max(sum(pattern in (None, *sites) for sites in hypotheses), 1)
    found: list[tuple[Problem, Floats]] = []
    for sites in hypotheses:
        own = [Unknown.within(block_key(site), *_delays(site, pattern), 1.2) for site in sites]
        blocked = {*sites, *(block.site for block in anchor.start.conduction.block)} & _COMPLETE.keys()
        own += [Unknown.within(SLOWING, 0, _MOST_SLOWING[bool(blocked)], anchor.start.conduction.slowing, 0.9)] * wide
        own += conduction_unknowns(anchor.start, heart.boundary.has_rv, "left_bundle" in blocked)
        handicap = 1.0 if pattern in (None, *sites) else _AGAINST_PATTERN
        problem = Problem(Space((*shared, *own)), tuple(models), anchor, _SURPRISE * len(sites), handicap).prepared()
        for index in range(max(count // likely, 2) if handicap == 1 else 1):
            places = {case: nodes[index % len(nodes)] for case, nodes in origins.items()}
            size = _RANDOM * bool(index and not located)
            found.append((replace(problem, origins=places), size * random.standard_normal(problem.space.size)))
    return found


def _delays(site: str, pattern: str | None) -> tuple[float, float, float]:
    return _COMPLETE[site] if site == pattern else _BLOCK_DELAYS[site.split("_")[-1]]


def recast(solution: Solution, problem: Problem) -> Floats:
    """The position that times the tree as a solution does, as far as another hypothesis's blocks allow.

    Late fascicles can stand in for a block and a short block for late fascicles, so both readings must be weighed.
    """
    space = problem.space
    values: dict[str, Any] = solution.problem.space.values(solution.point.position)
    late = {}  # ms for each fascicle, its blocks included
    for name, usual in problem.anchor.start.conduction.fascicles:
        holds = [block.hold for block in solution.fit.blocks if name in BRANCHES[block.site]]
        late[name] = values.get(f"conduction.fascicles.{name}.delay", usual.delay) + sum(holds), usual.delay
    for site in BRANCHES:
        if block_key(site) in space.columns:
            hold = min(late[name][0] - late[name][1] for name in BRANCHES[site])
            values[block_key(site)] = hold = max(
                hold, next(each.low for each in space.unknowns if each.key == block_key(site)) + 5
            )
            late |= {name: (late[name][0] - hold, late[name][1]) for name in BRANCHES[site]}
    values |= {f"conduction.fascicles.{name}.delay": max(delay, 1.0) for name, (delay, _) in late.items()}
    return space.moved(np.zeros(space.size), values)


def lined_up(problem: Problem, position: Floats) -> Floats:
    """With the slowing, the gain and each beat's lag set to suit."""
    for index, model in enumerate(problem.models):
        settings = problem.fit(position).applied(model.target.case).settings
        times, slowing = model.activate(settings)[1].times[: len(model.apd)], settings.conduction.slowing
        stretches = (1.0, 1.15, 1.3, 1.5) if SLOWING in problem.space.columns and not index else (1.0,)
        _, stretch, lag, gain = _best_match(model, times, stretches)
        values = {lag_key(index): lag, GAIN: np.log(gain), SLOWING: 1 - (1 - slowing) / stretch}
        position = problem.space.moved(position, values)
    return position


def _best_match(model: QrsModel, times: Floats, stretches: tuple[float, ...]) -> tuple[float, float, float, float]:
    """The cosine with the recorded QRS at the best alignment; that stretch and lag; and the gain."""
    target, first, lags = model.target, times.min(), np.arange(-15, 16, 3)
    recorded, tried = target.whiten(target.voltages(target.qrs), target.qrs, ROUGH), []
    moved = np.clip(np.arange(len(target.qrs)) + lags[:, None], 0, len(target.qrs) - 1)
    for stretch in stretches:
        simulated = target.whiten(model.voltages(stretch * (times - first))[:, moved].swapaxes(0, 1), target.qrs, ROUGH)
        gains = np.linalg.norm(recorded) / (np.linalg.norm(simulated, axis=1) + 1e-9)
        cosines = simulated @ recorded * gains / (recorded @ recorded)
        tried += [(c, stretch, stretch * first + lag, g) for c, lag, g in zip(cosines, lags, gains, strict=True)]
    return max(tried)


def _likely_origins(model: QrsModel, anchor: Fit, count: int) -> list[int]:
    """The sites, well apart, whose paced beats look most like the recording."""
    heart, settings = model.sketch.heart, anchor.applied(model.target.case).settings
    pathways, points = model.sketch.wiring.pathways(settings.scar, settings.conduction), heart.volume.points
    nodes = model.sites[heart.node_surfaces[model.sites] > 0]
    nodes = nodes[spread_out(points[nodes], _TRIED_ORIGINS, 0)]

    def likeness(node: int) -> float:
        return _best_match(model, pathways.rested.solve(node)[: pathways.heart_nodes], (0.7, 0.85, 1.0, 1.2))[0]

    chosen: list[int] = []
    for node in nodes[np.argsort(list(on_all_cores(likeness, nodes)))[::-1]]:
        if len(chosen) < count and (np.linalg.norm(points[chosen] - points[node], axis=1) > _APART).all():
            chosen.append(int(node))
    return chosen
