"""Applies a stored plan to a graph, wholly or as far as it still fits."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from ..errors import FusionError
from ..graph.device import DeviceSpec
from .groups import Group, GroupGraph, merged, operations
from .scheduling import holds_launch
from .stored import StoredPlan

if TYPE_CHECKING:
    from .plan import Plan


def restored(unfused: Plan, stored: StoredPlan, devices: Mapping[str, DeviceSpec], partial: bool) -> Plan:
    """`devices` has what the stored plan's names stand for."""
    graph, default = unfused.graph, devices[stored.device]
    plan = unfused.with_options(**stored.options)
    plan._device = default
    if not partial:
        stored.require_match(graph)
    changed = stored.changes(graph)
    if stored.temporaries is not None:
        plan._temporaries = frozenset(stored.temporaries).intersection(dict(graph.writes))
    for assumption in stored.assumptions:
        if changed.keys().isdisjoint(assumption.nodes) and not assumption.changed(graph):
            plan = plan.assume_independent(assumption.nodes)
    groups = [
        merged(graph, [Group(nodes, devices[device])])
        for nodes, device in stored.groups
        if changed.keys().isdisjoint(nodes)
    ]
    if partial:
        groups = [g for g in groups if not (_is_gapped(plan, g) or plan._refusals(g))]
        while (cyclic := _cyclic(plan, groups)) is not None:
            groups.remove(cyclic)
    plan = plan._with_groups(_completed(plan, groups))
    plan._require_legal(plan._groups if default.is_described else groups)
    kept = {name for group in groups for name in group.nodes}
    lost = {n for nodes, device in stored.groups if devices[device] != default for n in nodes} - kept
    plan._pinned = stored.pinned.difference(changed, lost)
    with suppress(*[FusionError] * partial):
        plan = plan._recomputing(stored.recomputed.difference(changed))
    return plan._with_tuning([entry for entry in stored.tuning if changed.keys().isdisjoint(entry.nodes)])


def _is_gapped(plan: Plan, group: Group) -> bool:
    """The proofs about users' kernels take it that nothing has to run between a group's nodes."""
    return holds_launch(plan.graph, group.nodes) and _cyclic(plan, [group]) is not None


def _completed(plan: Plan, groups: Sequence[Group]) -> list[Group]:
    taken = {name for group in groups for name in group.nodes}
    rest = (name for name in plan.graph.kernels if name not in taken)
    return [*groups, *operations(plan.graph, rest, plan.device)]


def _cyclic(plan: Plan, groups: Sequence[Group]) -> Group | None:
    """The first of these groups that lies on a cycle, with all other nodes unfused."""
    place = GroupGraph(plan.graph, _completed(plan, groups)).first_on_a_cycle(len(groups))
    return None if place is None else groups[place]
