"""An automatic plan: find chains, then merge neighbouring groups while a rough estimate says that it pays."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby

from ..errors import FusionError
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..graph.ops import ELEMENTWISE
from .chains import join_chains
from .convolutions import join_paddings
from .estimator import Estimator
from .groups import Group, GroupGraph, merged
from .merging import Merging
from .placement import auto_place, with_best_queues
from .plan import Plan
from .remembered import remembered
from .rereading import worth_recomputing
from .scheduling import holds_launch
from .transformers import join_attention, join_siblings

_MAX_NODES = 256
"""Build time grows with a kernel's length, and past this there is little left to save."""
_LARGE_NODES = 24
"""A larger group grows once a sweep. Estimating it again for every small addition takes quadratic time."""
_MAX_RECOMPUTED = 1.25
"""A run of launches is not joined at once if that multiplies its operations by more: a part may do better."""


def auto_plan(
    start: Graph | Plan, *, devices: Iterable[str | DeviceSpec] | None = None, from_host: bool = False
) -> Plan:
    """Fuse what looks profitable, and recompute cheap values. A given plan keeps all its choices, and no
    group is split. With `devices`, it also chooses among those for the groups that are not pinned, and the
    number of queues, so that `predict(from_host=...)` is shortest."""
    plan = start if isinstance(start, Plan) else Plan(start)
    if devices is not None:
        return with_best_queues(auto_place(plan, devices, auto_plan, from_host), from_host)
    groups = remembered(plan, _searched)
    try:
        plan = plan._with_groups(groups)
    except FusionError:  # The search knows nothing of what the user recomputes.
        for group in groups:
            with suppress(FusionError):
                plan = plan.fuse(group.nodes)
    with suppress(FusionError):
        return plan._recomputing(worth_recomputing(plan, Estimator(plan)))
    return plan


def _searched(plan: Plan) -> list[Group]:
    search = _Search(plan)
    groups = join_attention(plan.graph, search.join_launches(plan.groups), search.judge)
    groups = join_chains(plan.graph, join_paddings(plan.graph, groups, search.estimate_s), search.judge)
    groups = search.join_elementwise(groups)
    for side_by_side in (False, True):
        groups = join_siblings(plan.graph, groups, search.estimate_s) if side_by_side else groups
        while len(fewer := search.sweep(groups, side_by_side)) < len(groups):
            groups = fewer
    return groups


def is_ruinous(plan: Plan, nodes: Sequence[str]) -> bool:
    """Whether a legal group would recompute so much that it is slower than its nodes apart."""
    search = _Search(plan)
    parts = [Group((name,), plan.device) for name in nodes]
    whole = merged(plan.graph, parts)
    is_slower = search.estimate_s(whole) > sum(map(search.estimate_s, parts))
    return is_slower and search.operations[whole] > 2 * sum(search.operations[part] for part in parts)


class _Search(Estimator):
    def join_launches(self, groups: Sequence[Group]) -> list[Group]:
        """Join launches that follow each other, trying long runs first: each attempt costs a proof."""
        joined: list[Group] = []
        for key, neighbours in groupby(groups, self._run_key):
            if key is None:
                joined += neighbours
                continue
            pending = [list(neighbours)]
            while pending:
                run = pending.pop()
                if len(run) == 1 or self._plainly_pays(run):
                    joined.append(merged(self.graph, run))
                else:
                    pending += [run[len(run) // 2 :], run[: len(run) // 2]]
        return joined

    def _run_key(self, group: Group) -> tuple[object, ...] | None:
        """What the groups of a run have in common; None for a group that is in none."""
        launches = [self.graph[name] for name in group.nodes if holds_launch(self.graph, [name])]
        if not launches or launches[0].attrs["problem"]:
            return None
        return group.device, launches[0].attrs["segment"]

    def _plainly_pays(self, run: Sequence[Group]) -> bool:
        whole = merged(self.graph, run)
        return (
            len(whole.nodes) <= _MAX_NODES
            and self.estimate_s(whole) < sum(map(self.estimate_s, run))
            and self.operations[whole] <= _MAX_RECOMPUTED * sum(self.operations[part] for part in run)
        )

    def join_elementwise(self, groups: Sequence[Group]) -> list[Group]:
        """Join runs of elementwise nodes of one shape, which always pays, without estimating every step.

        A group's level counts the other kinds of edge on the way to it. Within a level, joining
        makes no cycle.
        """
        graph, links = self.graph, GroupGraph(self.graph, groups)
        levels, leaders = [0] * len(groups), list(range(len(groups)))

        def leader(place: int) -> int:
            while leaders[place] != place:
                leaders[place] = place = leaders[leaders[place]]
            return place

        for place, group in enumerate(groups):
            for before in links.before[place]:
                levels[place] = max(
                    levels[place], levels[before] + (not _direct(graph, groups[before], group))
                )
            for before in links.before[place]:
                if levels[before] == levels[place]:
                    leaders[leader(before)] = leader(place)
        runs: dict[int, list[Group]] = {}
        for place, group in enumerate(groups):
            runs.setdefault(leader(place), []).append(group)

        joined, pending = [], list(runs.values())
        while pending:
            run = pending.pop()
            whole = merged(graph, run)
            if len(run) == 1 or (len(whole.nodes) <= _MAX_NODES and self.estimate_s(whole) < math.inf):
                joined.append(whole)
            else:
                pending += [run[: len(run) // 2], run[len(run) // 2 :]]
        return joined

    def sweep(self, groups: Sequence[Group], side_by_side: bool) -> list[Group]:
        """Merge each group in turn with what it reads from, or with one that runs beside it."""
        work = Merging(GroupGraph(self.graph, groups))
        grown: set[int] = set()
        for place in work.order:
            for partners in work.candidates(place, side_by_side):
                places = work.closed(partners) if grown.isdisjoint(partners) else set()
                parts = [work.groups[one] for one in places]
                if sum(len(part.nodes) for part in parts) > _MAX_NODES or len({p.device for p in parts}) > 1:
                    continue
                if not places or not grown.isdisjoint(places):
                    continue
                whole = merged(self.graph, parts)
                whole_s = self.estimate_s(whole)
                if whole_s < math.inf and whole_s < sum(map(self.estimate_s, parts)):
                    work.merge(places, place, whole)
                    if len(whole.nodes) > _LARGE_NODES:
                        grown.add(place)
        return [work.groups[place] for place in work.order]


def _direct(graph: Graph, first: Group, second: Group) -> bool:
    """Whether both groups are elementwise over one shape, and the second reads the first through no view."""
    nodes = [graph[name] for name in (*first.nodes, *second.nodes)]
    alike = all(node.op in ELEMENTWISE and node.shape == nodes[0].shape for node in nodes)
    alike = alike and graph.loop_of.get(first.nodes[0]) is graph.loop_of.get(second.nodes[0])
    reads = (read for node in nodes for read in node.inputs if graph.storage[read] in first.nodes)
    return alike and first.device == second.device and all(graph.storage[read] == read for read in reads)
