"""What some kernels cost, by the calibrated model, and the difference between two such sets in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ...display import in_bytes
from ...schedules.group import Schedule
from ..groups import Group, stored_by
from ..plan import Plan
from ..prediction.costs import Costs
from ..prediction.launches import Launch
from ..prediction.result import Prediction
from ..scheduling import holds_host_call
from ..tuning import machine_of

_NOTABLE = 1.15


@dataclass(frozen=True)
class Price:
    """Of one call."""

    time_s: float
    launches: int
    moved_bytes: int
    operations: int
    busy: float
    """The share of the device that the kernels keep busy, weighted by their arithmetic."""


def price(plan: Plan, works: Sequence[Group], costs: Costs) -> Price:
    """As if nothing else ran between them."""
    graph, launches, counts, moved_bytes, operations = plan.graph, list[Launch](), list[int](), 0, 0
    for work in (work for work in works if work.nodes and not holds_host_call(graph, work.nodes)):
        machine, stored = machine_of(plan, work), stored_by(graph, work)
        schedule = plan._scheduler.schedule(work.nodes, machine, plan._choices, stored)
        loop = graph.loop_of.get(work.nodes[0])
        steps = graph.steps[loop.name] if loop else 1
        for part in range(len(schedule.kernels) if isinstance(schedule, Schedule) else 1):
            launches.append(costs.launch(schedule, part, lambda memory: getattr(memory, "name", memory)))
            counts.append(steps)
        moved_bytes += steps * schedule.moved_bytes
        operations += steps * schedule.operations
    time_s = sum(count * cost.alone_s for count, cost in zip(counts, costs.in_turn(launches), strict=True))
    taken_s = sum(launch.compute_s / launch.busy for launch in launches)
    busy = sum(launch.compute_s for launch in launches) / taken_s if taken_s else 1.0
    return Price(time_s, sum(counts), moved_bytes, operations, busy)


def difference(before: Price, after: Price) -> str:
    """As in `saves 3 launches and 134 MB`."""
    launches, moved_bytes = before.launches - after.launches, before.moved_bytes - after.moved_bytes
    amounts = [(launches, f"{abs(launches):,} launch{'es' * (abs(launches) > 1)}")]
    amounts.append((moved_bytes, in_bytes(abs(moved_bytes))))
    gains, losses = ([text for change, text in amounts if sign * change > 0] for sign in (1, -1))
    pros = [f"saves {' and '.join(gains)}"] * bool(gains)
    cons = [f"adds {' and '.join(losses)}"] * bool(losses)
    if before.operations > _NOTABLE * after.operations > 0 and moved_bytes <= 0:
        pros.append(f"does {1 - after.operations / before.operations:.0%} fewer operations")
    elif after.operations > _NOTABLE * before.operations > 0:
        cons.append(f"does {after.operations / before.operations:.1f} times the operations")
    if max(before.busy, after.busy) > _NOTABLE * min(before.busy, after.busy):
        busy = f"keeps {after.busy:.0%} of the device busy instead of {before.busy:.0%}"
        (pros if after.busy > before.busy else cons).append(busy)
    if not pros and after.time_s < before.time_s:
        pros.append("gets code that suits the device better")
    return (
        ", but ".join(filter(None, (", ".join(pros), ", ".join(cons)))) or "changes nothing that is counted"
    )


def overlap(after: Prediction, before: Prediction, queues: int) -> str:
    if queues == 1:
        return "needs no events between queues"
    beside = sum(span.queue > 0 for span in after.timeline)
    more = sum(after.peak_bytes.values()) - sum(before.peak_bytes.values())
    memory = f", but needs {in_bytes(more)} more memory" if more > 0 else ""
    return f"runs {beside} of {len(after.timeline)} steps beside others{memory}"


def crossing(after: Prediction, before: Prediction, nodes: Sequence[str]) -> str:
    inside = set(nodes)
    now_s, then_s = (
        sum(
            span.end_s - span.start_s for span in own.timeline if not span.source and inside & set(span.nodes)
        )
        for own in (before, after)
    )
    now, then = (
        sum(span.moved_bytes for span in own.timeline if span.source not in (None, span.device))
        for own in (before, after)
    )
    speed = f"runs {now_s / then_s:.1f} times as fast there" if now_s > 1.05 * then_s > 0 else ""
    saved = f"saves {in_bytes(now - then)} of transfers" if now > then else ""
    added = f", but transfers {in_bytes(then - now)} more" if then > now else ""
    return (" and ".join(filter(None, (speed, saved))) or "runs beside the other devices' work") + added
