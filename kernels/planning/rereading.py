"""Where a plan could recompute a value instead of storing it, or the other way round."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .estimator import Estimator
from .groups import Group, stored_by
from .recomputing import POINTWISE, Recomputation, node_refusals
from .scheduling import holds_launch

if TYPE_CHECKING:
    from .plan import Plan

Change = tuple[tuple[str, ...], tuple[Group, ...], tuple[Group, ...]]
"""Nodes, and the kernels that they bear on, before and after."""

_MOST_NODES = 8
_MOST_READERS = 8
_LEAST_GAIN = 0.1
"""Of the kernels that change. Nominal rates cannot be trusted with less."""


class _Trials:
    """Tries changes to what is recomputed. The time of each depends only on the kernels that it changes."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.chosen, self._tried = plan, set(plan.recomputed), set(plan.recomputed)
        self._now = Recomputation(plan.graph, plan._links.home, self.chosen)
        self._then = Recomputation(plan.graph, plan._links.home, self._tried)

    def change(self, names: tuple[str, ...], recompute: bool) -> Change | None:
        """Of recomputing or of storing these nodes; None if that is refused or changes no kernel."""
        differing = {name for name in names if (name in self.chosen) != recompute}
        self._tried ^= differing
        pairs = self._pairs(names, self._then if recompute else self._now)
        self._tried ^= differing
        if pairs and all(_keeps_pins(self._plan, old, new) for old, new in pairs):
            return names, tuple(old for old, _ in pairs), tuple(new for _, new in pairs)
        return None

    def keep(self, names: tuple[str, ...]) -> None:
        self.chosen.update(names)
        self._tried.update(names)

    def _pairs(self, names: tuple[str, ...], widest: Recomputation) -> list[tuple[Group, Group]]:
        plan, now, then = self._plan, self._now, self._then
        touched = {*names, *(consumer for name in names for consumer in widest.consumers(name))}
        repeated = (*names, *widest.repeated_for(names))
        touched.update(one for name in repeated for one in plan.graph.operands[name])
        groups = [plan.groups[at] for at in sorted({now.home[name] for name in touched if name in now.home})]
        if len(groups) > 2 * _MOST_READERS or any(any(then.refusals(group)) for group in groups):
            return []
        return [(old, new) for group in groups if (old := now.work(group)) != (new := then.work(group))]


def recomputations(plan: Plan) -> Iterator[Change]:
    trials = _Trials(plan)
    yield from filter(None, (trials.change(cone, recompute=True) for cone in _cones(plan)))
    for group in plan.groups:
        names = tuple(name for name in group.nodes if name in plan.recomputed)
        if names and (change := trials.change(names, recompute=False)):
            yield change


def worth_recomputing(plan: Plan, estimator: Estimator) -> frozenset[str]:
    """The plan's recomputed nodes, and the cheap producers that plainly pay. Each is estimated together with
    those before it, so all of the kernels are legal. A tuned kernel is left as it is."""
    trials, tuned = _Trials(plan), {entry.nodes for entry in plan.tuning}
    for cone, before, after in filter(None, (trials.change(cone, recompute=True) for cone in _cones(plan))):
        if _spares(plan, before, after) and tuned.isdisjoint(work.nodes for work in before):
            before_s, after_s = (sum(map(estimator.call_s, own)) for own in (before, after))
            if after_s < (1 - _LEAST_GAIN) * before_s:
                trials.keep(cone)
    return frozenset(trials.chosen)


def _spares(plan: Plan, before: tuple[Group, ...], after: tuple[Group, ...]) -> bool:
    """Whether the kernels would read and write fewer bytes, by their operands' sizes alone."""
    graph = plan.graph

    def moved_bytes(work: Group) -> int:
        read = {operand for name in work.nodes for operand in graph.operands[name]}.difference(work.nodes)
        return sum(graph[name].nbytes for name in (*read, *stored_by(graph, work)))

    return sum(map(moved_bytes, after)) < (1 - _LEAST_GAIN) * sum(map(moved_bytes, before))


def _cones(plan: Plan) -> Iterator[tuple[str, ...]]:
    """For each stored pointwise value, the few nodes of its group that it takes to compute it again."""
    graph, home, cones = plan.graph, plan._links.home, []
    for group in plan.groups:
        stored = () if holds_launch(graph, group.nodes) else stored_by(graph, plan._recomputation.work(group))
        for last in (name for name in stored if graph[name].op in POINTWISE and name not in graph.results):
            cone, pending = {last}, [last]
            while pending and len(cone) <= _MOST_NODES:
                operands = (one for one in graph.operands[pending.pop()] if home.get(one) == home[last])
                new = {one for one in operands if one not in stored and graph[one].op in POINTWISE} - cone
                cone |= new
                pending += new
            if len(cone) <= _MOST_NODES:
                cones.append(tuple(sorted(cone, key=graph.position.__getitem__)))
    names = [name for cone in cones for name in cone]
    refused = {name for refusal in node_refusals(graph, names) for name in refusal.nodes} if names else set()
    yield from (cone for cone in cones if refused.isdisjoint(cone))


def _keeps_pins(plan: Plan, old: Group, new: Group) -> bool:
    """A node that the user placed is computed again only in a group that is pinned to the same device."""
    added = plan.pinned.intersection(new.nodes).difference(old.nodes)
    devices = {plan.groups[plan._links.home[name]].device for name in added}
    return not added or (devices == {new.device} and not plan.pinned.isdisjoint(old.nodes))
