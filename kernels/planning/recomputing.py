"""Nodes that every group which reads them computes again, so that they need not be stored.

A node keeps its one home group, and the order of the groups stays as it is without recomputing. A recomputed
value must have the same bits in every kernel, or `y == y.max()` could hold nowhere.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..errors import Refusal
from ..graph.graph import Graph
from ..graph.kinds import MOVEMENTS
from ..graph.ops import ELEMENTWISE
from ..schedules.group import stored_nodes
from ..schedules.roots import checks
from .groups import Group, Work
from .names import listing
from .scheduling import holds_host_call, holds_launch

POINTWISE = frozenset({*ELEMENTWISE, *MOVEMENTS, "iota"})
_COMPARISONS = frozenset({"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"})
_EXACTLY_ROUNDED = frozenset({"divide", "reciprocal", "sqrt"})
_STORE = "Leave them stored; plan.store(...) undoes plan.recompute(...)."


@dataclass(frozen=True)
class Recomputation:
    graph: Graph
    home: Mapping[str, int]
    """A number for each kernel node's group."""
    chosen: Collection[str]

    def repeats(self, name: str) -> bool:
        """A product that a sum takes unrounded at home goes with that sum, to be unrounded everywhere."""
        if name in self.chosen:
            return True
        graph, readers = self.graph, self.graph.readers[name]
        return (
            len(readers) == 1
            and readers[0] in self.chosen
            and graph[name].op == "multiply"
            and graph[readers[0]].op in ("add", "subtract")
            and name not in graph.results
            and self.home[name] == self.home[readers[0]]
        )

    def work(self, group: Group) -> Group:
        """What the group's kernel computes: the group itself, unless recomputing makes a difference to it."""
        if not self.chosen:
            return group
        graph = self.graph
        own = [name for name in group.nodes if name in graph.results or not self.repeats(name)]
        members = {*own, *self.repeated_for(own)}
        nodes, inside = tuple(sorted(members, key=graph.position.__getitem__)), set(own)
        at_home = inside - graph.results  # None of these passes a value on to another group.
        leaving = (name for name in own if name not in at_home or not at_home.issuperset(graph.readers[name]))
        stored = tuple(
            name for name in leaving if name in graph.results or self._is_read_outside(name, inside)
        )
        is_plain = nodes == group.nodes and stored == stored_nodes(graph, nodes)
        return group if is_plain else Work(nodes, group.device, stored)

    def repeated_for(self, nodes: Sequence[str]) -> set[str]:
        """What a kernel that computes these nodes computes again."""
        if not self.chosen:
            return set()
        found, new = set[str](), nodes
        while new:
            read = {one for name in new for one in self.graph.operands[name]}
            found.update(new := list(filter(self.repeats, read - found)))
        return found

    def consumers(self, name: str) -> Iterator[str]:
        """The nodes that need a value in their home groups, directly or through recomputed nodes."""
        graph, seen, pending = self.graph, {name}, [iter(self.graph.readers[name])]
        while pending:  # Depth first, so that the first comes soon however many readers there are.
            if (reader := next(pending[-1], None)) is None:
                pending.pop()
            elif reader not in seen:
                seen.add(reader)
                if repeats := self.repeats(reader):
                    pending.append(iter(graph.readers[reader]))
                if not repeats or reader in graph.results:
                    yield reader

    def _is_read_outside(self, name: str, inside: Collection[str]) -> bool:
        return any(consumer not in inside for consumer in self.consumers(name))

    def refusals(self, group: Group) -> Iterator[Refusal]:
        """Why a group cannot compute again what it reads, whatever its schedule."""
        graph = self.graph
        repeated = sorted(self.repeated_for(group.nodes), key=graph.position.__getitem__)
        if repeated and holds_host_call(graph, group.nodes):
            reason = f"The host call {group.nodes[-1]} reads {listing(repeated)}, and cannot recompute."
            yield Refusal("recompute", tuple(repeated), reason, _STORE)
            return
        if holds_launch(graph, group.nodes):
            if nodes := tuple(dict.fromkeys([*repeated, *filter(self.repeats, group.nodes)])):
                reason = (
                    f"{listing(nodes)} would be recomputed in or from the group of {group.nodes[-1]}, which "
                    "launches a kernel of yours. Such a group decides for itself what it recomputes."
                )
                yield Refusal("recompute", nodes, reason, _STORE)
            return
        loop = graph.loop_of.get(group.nodes[0])
        if nodes := tuple(name for name in repeated if graph.loop_of.get(name) is not loop):
            reason = f"The border of a loop lies between {listing(nodes)} and {group.nodes[-1]}."
            yield Refusal("loop", nodes, reason, _STORE)
        if nodes := tuple(
            name for name in repeated if not self._overwritten.isdisjoint(graph.operands[name])
        ):
            reason = f"A kernel of yours or a loop overwrites an operand of {listing(nodes)}."
            yield Refusal("recompute", nodes, reason, _STORE)

    @cached_property
    def _overwritten(self) -> set[str]:
        graph = self.graph
        firsts = (graph.storage[carry.first] for loop in graph.loops for carry in loop.arrays)
        return {*graph.overwritten.values(), *firsts}


def node_refusals(graph: Graph, names: Sequence[str]) -> tuple[Refusal, ...]:
    """Why these nodes cannot be recomputed in any plan."""
    compared = _compared_with_extremes(graph)
    faults: dict[str, list[str]] = {}
    for name in names:
        op = graph[name].op
        if op == "launch":
            fault = "a kernel of yours runs once"
        elif op == "host_call":
            fault = "a host call runs once"
        elif op not in POINTWISE:
            fault = "kernels combine many elements in different orders, so their values would differ"
        elif checks(graph, [name]):
            fault = "the range of an operand must be checked"
        elif name in compared and op in ELEMENTWISE and ELEMENTWISE[op].costly and op not in _EXACTLY_ROUNDED:
            fault = (
                "a library function can differ in the last place between kernels, and what follows is "
                "compared with its own extreme"
            )
        else:
            continue
        faults.setdefault(fault, []).append(name)
    refused = {name for own in faults.values() for name in own}
    nearest = tuple(name for name in names if name not in refused)
    fix = "Leave them stored, or fuse them with their readers."
    return tuple(
        Refusal("recompute", tuple(own), f"{listing(own)} cannot be recomputed: {fault}.", fix, nearest)
        for fault, own in faults.items()
    )


def _compared_with_extremes(graph: Graph) -> set[str]:
    """The pointwise nodes that lead to a minimum or a maximum which, in turn, leads to a comparison."""
    to_comparison, found = set[str](), set[str]()
    for name in reversed(graph.kernels):
        op = graph[name].op
        if op in _COMPARISONS or (op in POINTWISE and name in to_comparison):
            to_comparison.update(graph.operands[name])
        if (op in ("min", "max") and name in to_comparison) or (op in POINTWISE and name in found):
            found.update(graph.operands[name])
    return found
