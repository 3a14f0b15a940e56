"""The regroupings that are worth a look, the most promising first. Nothing here measures a device."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...graph.kinds import ACCUMULATIONS
from ..automatic import auto_plan
from ..estimator import Estimator
from ..groups import Group, merged, operations
from ..plan import Plan
from ..rereading import recomputations
from .moves import Move

_MOST_PAIRS = 300
_MOST_CUTS = 4


@dataclass(frozen=True)
class Candidate:
    move: Move
    before: tuple[Group, ...]
    after: tuple[Group, ...]
    """The kernels that it replaces, and those that take their place."""


def regroupings(plan: Plan) -> list[tuple[float, Candidate]]:
    """Each with its gain at nominal rates. Those whose kernels have no schedule are left out."""
    estimator, found = Estimator(plan), []
    for candidate in {one.move: one for one in (*_fusions(plan, estimator), *_rest(plan))}.values():
        before_s, after_s = (sum(map(estimator.call_s, own)) for own in (candidate.before, candidate.after))
        if after_s < float("inf"):
            found.append((before_s - after_s, candidate))
    return sorted(found, key=lambda pair: -pair[0])


def fusion(plan: Plan, places: Sequence[int]) -> Candidate:
    groups = [plan.groups[place] for place in places]
    whole, now = merged(plan.graph, groups), plan._recomputation
    return Candidate(Move("fuse", whole.nodes), tuple(map(now.work, groups)), (now.work(whole),))


def _fusions(plan: Plan, estimator: Estimator) -> Iterator[Candidate]:
    """What the automatic planner would make; and pairs that it leaves apart, which may still pay."""
    links, automatic = plan._links, auto_plan(plan)
    for group in automatic.groups:
        if (places := sorted({links.home[name] for name in group.nodes}))[1:]:
            yield fusion(plan, places)
    later = [automatic._links.home[group.nodes[0]] for group in plan.groups]
    is_small = len(plan.groups) <= _MOST_PAIRS // 10
    pairs = [
        (first, second)
        for first in range(len(later))
        for second in sorted({*links.after[first], first + 1} - {len(later)})
        if (is_small or later[first] != later[second])
        and plan.groups[first].device == plan.groups[second].device
    ]
    pairs.sort(key=lambda pair: -min(estimator.call_s(plan.groups[place]) for place in pair))
    for pair in pairs[:_MOST_PAIRS]:
        places = sorted({*pair, *links.between(pair)})
        if len({plan.groups[place].device for place in places}) == 1 and len(places) <= _MOST_PAIRS // 10:
            yield fusion(plan, places)


def _rest(plan: Plan) -> Iterator[Candidate]:
    for group in plan.groups:
        yield from _splits(plan, group)
    for names, before, after in recomputations(plan):
        yield Candidate(Move("store" if names[0] in plan.recomputed else "recompute", names), before, after)


def _splits(plan: Plan, group: Group) -> Iterator[Candidate]:
    """Into its operations; and in two, after a product or a reduction, or in the middle."""
    graph, work = plan.graph, plan._recomputation.work
    units = operations(graph, group.nodes, group.device)
    if not units[1:]:
        return
    yield Candidate(Move("split", group.nodes), (work(group),), tuple(map(work, units)))
    units.sort(key=lambda unit: graph.position[unit.nodes[-1]])
    ends = [
        at for at, unit in enumerate(units[:-1], 1) if any(graph[n].op in ACCUMULATIONS for n in unit.nodes)
    ]
    ends = ends[:: len(ends) // _MOST_CUTS + 1]
    for end in dict.fromkeys([*ends, len(units) // 2]) if units[2:] else ():
        halves = merged(graph, units[:end]), merged(graph, units[end:])
        move = Move("split", group.nodes, tuple(half.nodes for half in halves))
        yield Candidate(move, (work(group),), tuple(map(work, halves)))
