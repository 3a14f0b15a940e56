"""Where a plan's time goes, from a measurement or else from a prediction."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import fusion_kernels as fk


@dataclass(frozen=True)
class Step:
    """A launch or a transfer. The figures are of one run."""

    name: str
    nodes: tuple[str, ...]
    device: str
    """For a transfer, the destination."""
    source: str | None
    """Where a transfer comes from; None for a launch."""
    time_s: float
    spread_s: float | None
    """None if the time is predicted."""
    moved_bytes: int
    flops: int | None
    count: int
    """How often it runs in a call."""
    code: str | None = None
    """A checksum of a launch's source, where that is known."""

    @property
    def identity(self) -> Hashable:
        """Equal for the same work in two plans."""
        return self.name, self.nodes, self.device, self.source, self.code


_known: dict[int, list[Step]] = {}
"""By the id of a living result, which is slow to hash. Each selection redraws views that need its steps."""


def steps(graph: fk.Graph, timing: fk.Measurement | None, prediction: fk.Prediction | None) -> list[Step]:
    result = prediction if timing is None else timing
    if result is None:
        return []
    if id(result) not in _known:
        if isinstance(result, fk.Prediction):
            _known[id(result)] = [_foreseen(graph, span) for span in result.timeline]
        else:
            _known[id(result)] = _measured(result)
        weakref.finalize(result, _known.pop, id(result), None)
    return _known[id(result)].copy()


def _measured(timing: fk.Measurement) -> list[Step]:
    launches = [
        Step(t.name, t.nodes, t.device.id, None, t.median_s, t.spread_s, t.moved_bytes, t.flops, t.count)
        for t in timing.launches
    ]
    launches += [
        Step(t.node, (t.node,), t.device.id, None, t.median_s, t.spread_s, t.moved_bytes, None, t.count)
        for t in timing.host_calls
    ]
    return launches + [
        Step(
            t.node,
            (t.node,),
            t.destination.id,
            t.source.id,
            t.median_s,
            t.spread_s,
            t.moved_bytes,
            0,
            t.count,
        )
        for t in timing.transfers
    ]


def _foreseen(graph: fk.Graph, span: fk.Span) -> Step:
    loop, source = graph.loop_of.get(span.nodes[0]), span.source.id if span.source else None
    time_s, count = span.end_s - span.start_s, graph.steps[loop.name] if loop else 1
    return Step(span.name, span.nodes, span.device.id, source, time_s, None, span.moved_bytes, 0, count)


def shares(graph: fk.Graph, found: Sequence[Step]) -> dict[str, float]:
    """Each node's share of the time. A fused kernel's stands on its first product, or its last node."""
    times: dict[str, float] = Counter()  # type: ignore[assignment]
    for step in found:
        if step.source is None:
            products = (name for name in step.nodes if graph[name].op == "matmul")
            times[next(products, step.nodes[-1])] += step.count * step.time_s
    total_s = sum(times.values())
    return {name: time_s / total_s for name, time_s in times.items()} if total_s else {}


def one_step_clock(graph: fk.Graph, timeline: Sequence[fk.Span]) -> Callable[[float], float]:
    """A timeline has a gap for all but the last step of each loop. This gives times without those gaps."""
    gaps = set()
    for loop in graph.loops:
        inside = set(loop.nodes)
        starts = [span.start_s for span in timeline if not span.source and inside.issuperset(span.nodes)]
        if starts and graph.steps[loop.name] > 1:
            ends = [span.end_s for span in timeline if span.start_s < min(starts)]
            gaps.add((min(max(ends, default=0.0), min(starts)), min(starts)))
    return lambda time_s: time_s - sum(min(max(time_s - start, 0.0), end - start) for start, end in gaps)
