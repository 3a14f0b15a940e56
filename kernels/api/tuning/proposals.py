"""What the tuner tries next."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest

from ...planning.advice.candidates import regroupings
from ...planning.advice.moves import Move
from ...planning.estimator import Estimator
from ...planning.placement import useful_queues
from ...planning.plan import Plan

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
    queues = [Move("queues", values=(("queues", number),)) for number in useful_queues(plan)]
    heavy = sorted((group for group in plan.groups if times_s[group] > least_s), key=lambda g: -times_s[g])
    for turn in zip_longest(unlikely, queues, *(_settings(plan, group.nodes[-1]) for group in heavy)):
        yield from filter(None, turn)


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
