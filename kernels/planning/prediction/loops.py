"""The time of a plan with loops, from that of one run of each stage."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ...graph.evaluate import host_values, step_totals
from ...graph.graph import Graph
from ..stages import Repeat
from ..tasks import Tasks
from .simulation import Cost


def node_runs(graph: Graph) -> dict[str, int]:
    """How often each node in a loop runs, for the graph's examples."""
    totals = _totals(graph)
    return {name: totals.get(loop.name, 0) for name, loop in graph.loop_of.items()}


def repeated(cost: Cost, runs: int) -> Cost:
    if runs == 1:
        return cost
    return replace(
        cost, host_s=runs * cost.host_s, latency_s=runs * cost.latency_s, work_s=runs * cost.work_s
    )


def _totals(graph: Graph) -> Mapping[str, int]:
    return step_totals(graph, host_values(graph, graph.examples)) if graph.loops else {}


def stage_starts_s(tasks: Tasks, times_s: Sequence[float]) -> tuple[list[float | None], float]:
    """When the last run of each stage starts, or None if it has none; and when all have ended. The numbers of
    steps are those of the graph's examples."""
    runs = tasks.outline.runs(_totals(tasks.steps.graph))
    starts_s: list[float | None] = []
    now_s = 0.0
    for part in tasks.outline.parts:
        stages = range(part.first, part.last + 1) if isinstance(part, Repeat) else [part]
        now_s += sum(max(runs[stage] - 1, 0) * times_s[stage] for stage in stages)
        for stage in stages:
            starts_s.append(now_s if runs[stage] else None)
            now_s += times_s[stage] if runs[stage] else 0.0
    return starts_s, now_s
