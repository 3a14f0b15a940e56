"""The regroupings that are worth a look, the most promising first. Nothing here measures a device."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from ...graph.kinds import ACCUMULATIONS
from ..automatic import auto_plan
from ..estimator import Estimator
from ..groups import Group, merged, operations
from ..plan import Plan
from ..rereading import recomputations
from .moves import Move

_MOST_PAIRS, _FEW = 300, 30
_MOST_NODES = 2000
"""Of the pairs, and of the splits, only the costliest are estimated: until they add up to so many nodes."""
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
    others = sorted(_rest(plan), key=lambda one: -sum(map(estimator.call_s, one.before)))
    fusions, pairs = _fusions(plan, estimator)
    for candidate in {
        one.move: one for one in (*fusions, *_affordable(pairs), *_affordable(others))
    }.values():
        before_s, after_s = (sum(map(estimator.call_s, own)) for own in (candidate.before, candidate.after))
        if after_s < float("inf"):
            found.append((before_s - after_s, candidate))
    return sorted(found, key=lambda pair: -pair[0])


def fusion(plan: Plan, places: Sequence[int]) -> Candidate:
    groups = [plan.groups[place] for place in places]
    whole, now = merged(plan.graph, groups), plan._recomputation
    return Candidate(Move("fuse", whole.nodes), tuple(map(now.work, groups)), (now.work(whole),))


def _affordable(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    nodes = 0
    for candidate in candidates:
        yield candidate
        if (nodes := nodes + sum(len(work.nodes) for work in candidate.after)) > _MOST_NODES:
            return


def _fusions(plan: Plan, estimator: Estimator) -> tuple[list[Candidate], Iterator[Candidate]]:
    """What the automatic planner would make; and pairs that it leaves apart, which may still pay."""
    links, automatic = plan._links, auto_plan(plan)
    wholes = (sorted({links.home[name] for name in group.nodes}) for group in automatic.groups)
    later = [automatic._links.home[group.nodes[0]] for group in plan.groups]
    is_small = len(plan.groups) <= _FEW
    pairs = [
        (first, second)
        for first in range(len(later))
        for second in sorted({*links.after[first], first + 1} - {len(later)})
        if (is_small or later[first] != later[second])
        and plan.groups[first].device == plan.groups[second].device
    ]
    pairs.sort(key=lambda pair: -min(estimator.call_s(plan.groups[place]) for place in pair))
    closed = (sorted({*pair, *links.between(pair)}) for pair in pairs[:_MOST_PAIRS])
    near = (own for own in closed if len(own) <= _FEW and len({plan.groups[p].device for p in own}) == 1)
    return [fusion(plan, places) for places in wholes if places[1:]], (
        fusion(plan, places) for places in near
    )


def _rest(plan: Plan) -> Iterator[Candidate]:
    for group in plan.groups:
        yield from _splits(plan, group)
    yield from _shifts(plan)
    for names, before, after in recomputations(plan):
        yield Candidate(Move("store" if names[0] in plan.recomputed else "recompute", names), before, after)


def _shifts(plan: Plan) -> Iterator[Candidate]:
    """An operation at the border of two groups changes sides."""
    graph, links, work = plan.graph, plan._links, plan._recomputation.work
    for first, second in (
        (first, second) for first, later in enumerate(links.after) for second in sorted(later)
    ):
        pair = plan.groups[first], plan.groups[second]
        if pair[0].device != pair[1].device or not 2 < len((whole := merged(graph, pair)).nodes) <= _FEW:
            continue
        for own, other in (pair, pair[::-1]):
            units = operations(graph, own.nodes, own.device)
            for unit in units if units[1:] else ():
                rest = merged(graph, [one for one in units if one is not unit])
                parts = (rest, merged(graph, [other, unit]))[:: 1 if own is pair[0] else -1]
                if not any(
                    later in parts[0].nodes for name in parts[1].nodes for later in graph.successors[name]
                ):
                    move = Move("regroup", whole.nodes, tuple(part.nodes for part in parts))
                    yield Candidate(move, tuple(map(work, pair)), tuple(map(work, parts)))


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
