"""A group's core: the contractions, scans or scatters that decide its schedule, with what fuses into them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

from ..graph.graph import Graph
from ..graph.node import Node
from .ir import Kernel, Value
from .roots import Check
from .sections import Subgraph, UnschedulableError


class Core(Protocol):
    """Its launches come first, and overwrite nothing. `map` and `rows` then make what is left, in place where
    they can. Making one raises UnschedulableError, and is quick; `kernels` is asked for only to compile."""

    @property
    def rest(self) -> Subgraph:
        """The nodes that are left. Their graph may differ from the group's in reading partial results."""

    @property
    def made(self) -> Collection[str]:
        """The nodes that it stores itself."""

    @property
    def checked(self) -> Collection[Check]: ...

    @property
    def values(self) -> Sequence[Value]:
        """Enough of what it computes to show every buffer, scalar and dtype that it uses."""

    @property
    def traffic(self) -> Mapping[str, int]:
        """The least bytes that it moves, by node."""

    @property
    def operations(self) -> int:
        """Roughly the instructions that it runs, for each lane."""

    @property
    def kernels(self) -> Sequence[Kernel]: ...


def following(graph: Graph, members: Collection[str], start: Collection[str]) -> dict[str, Node]:
    """These members and those that depend on them, in the graph's order."""
    found: dict[str, Node] = {}
    for name in sorted(members, key=graph.position.__getitem__):
        if name in start or not found.keys().isdisjoint(graph.operands[name]):
            found[name] = graph[name]
    return found


def rewritten(graph: Graph, replaced: Mapping[str, Sequence[Node]]) -> Graph:
    """A graph in which some nodes give way to others, the last of which takes the name."""
    if not replaced:
        return graph
    return replace(graph, nodes=tuple(new for node in graph.nodes for new in replaced.get(node.name, [node])))


def in_users_names(graph: Graph, error: UnschedulableError) -> UnschedulableError:
    """A refusal that names, for each node of a rewritten graph, the one that it is a part of."""
    reason, names = error.reason, []
    for given in error.nodes:
        name = given
        while name not in graph.position and "/" in name:
            name = name.rpartition("/")[0]
        reason = reason.replace(given, name)
        names.append(name)
    return UnschedulableError(error.rule, tuple(dict.fromkeys(names)), reason)
