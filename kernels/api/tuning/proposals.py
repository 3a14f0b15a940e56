"""What the tuner tries next."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from ...planning.advice.candidates import regroupings
from ...planning.advice.moves import Move
from ...planning.estimator import Estimator
from ...planning.groups import Group, GroupGraph, merged, operations
from ...planning.placement import useful_queues
from ...planning.plan import Plan

_FEW_OPERATIONS = 7
_LEAST_SHARE = 0.03
"""A kernel with less of the time could not gain more than the noise."""
_WORST_LOSS = 1.0
"""A regrouping that is estimated to lose more than its kernels take now is not tried."""


def proposals(plan: Plan, regroup: bool) -> Iterator[Move]:
    """Regroupings that should gain come first, since they undo a kernel's parameters. The rest take turns."""
    estimator = Estimator(plan)
    times_s = {group: estimator.call_s(plan._recomputation.work(group)) for group in plan.groups}
    least_s = _LEAST_SHARE * sum(times_s.values())
    likely, unlikely = list[Move](), list[Move]()
    for gain_s, candidate in regroupings(plan) if regroup else ():
        if (
            before_s := sum(map(estimator.call_s, candidate.before))
        ) > least_s and gain_s > -_WORST_LOSS * before_s:
            (likely if gain_s > 0 else unlikely).append(candidate.move)
    yield from likely
    yield from _every_grouping(plan, estimator, (1 + _WORST_LOSS) * sum(times_s.values())) if regroup else ()
    queues = [Move("queues", values=(("queues", number),)) for number in useful_queues(plan)]
    heavy = sorted((group for group in plan.groups if times_s[group] > least_s), key=lambda g: -times_s[g])
    for turn in zip_longest(unlikely, queues, *(_settings(plan, group.nodes[-1]) for group in heavy)):
        yield from filter(None, turn)


def _every_grouping(plan: Plan, estimator: Estimator, most_s: float) -> Iterator[Move]:
    """Of a small graph on one device, by their estimates. The best may lie several moves away."""
    graph, units = plan.graph, operations(plan.graph, plan.graph.kernels, plan.devices[0])
    if len(units) > _FEW_OPERATIONS or plan.devices[1:]:
        return
    partitions: list[list[Group]] = [[]]
    for unit in units:
        partitions = [
            [*parts[:at], merged(graph, [*parts[at : at + 1], unit]), *parts[at + 1 :]]
            for parts in partitions
            for at in range(len(parts) + 1)
        ]
    legal = (parts for parts in partitions if len(GroupGraph(graph, parts).order()) == len(parts))
    for time_s, parts in sorted(
        (sum(map(estimator.call_s, own)), tuple(g.nodes for g in own)) for own in legal
    ):
        if time_s < most_s:
            yield Move("regroup", graph.kernels, parts)


def _settings(plan: Plan, node: str) -> Iterator[Move]:
    """One parameter at a time. Each one's nearest values come before any one's farthest."""
    rows = [
        [
            (name, value)
            for value in sorted(others, key=lambda value: abs(known.index(value) - known.index(taken)))
        ]
        for name, (taken, *others) in plan.parameters(node).items()
        for known in [sorted({taken, *others})]
    ]
    for turn in zip_longest(*rows):
        yield from (Move("parameters", (node,), values=(pair,)) for pair in turn if pair)
