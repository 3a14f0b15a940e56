"""What a group computes, without its names. A network's blocks are equal in this, and are searched once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..graph.graph import Graph
from ..graph.kinds import VIEWS
from ..graph.node import Node

_BEYOND_THE_GROUP = frozenset({"launch", "host_call", "gather", "scatter_add"})
"""How these are scheduled depends on more than their group: on proofs, and on the ranges of indices."""


def described(node: Node) -> str:
    return f"{node.op} {node.dtype.str} {node.shape} {node.attrs!r}"


class Contents:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._kinds: dict[str, int] = {}
        self._reads: dict[str, tuple[int, ...]] = {}

    def _kind(self, node: Node) -> int:
        return self._kinds.setdefault(described(node), len(self._kinds))

    def _read(self, name: str) -> tuple[int, ...]:
        """The kind of a node, and of all behind it if it is a view."""
        if name not in self._reads:
            nodes = [self.graph[name]]
            while nodes[-1].op in VIEWS:
                nodes.append(self.graph[nodes[-1].inputs[0]])
            self._reads[name] = tuple(map(self._kind, nodes))
        return self._reads[name]

    def of(self, nodes: Sequence[str]) -> Hashable:
        """Equal for groups that get equal schedules."""
        graph = self.graph
        if any(graph[name].op in _BEYOND_THE_GROUP for name in nodes):
            return tuple(nodes)
        numbers = {name: number for number, name in enumerate(nodes)}
        members, found = frozenset(nodes), []
        for name in nodes:
            reads = tuple(
                (numbers.setdefault(graph.storage[read], len(numbers)), self._read(read))
                for read in graph[name].inputs
            )
            is_stored = name in graph.results or not members.issuperset(graph.readers[name])
            found.append((self._read(name), reads, is_stored, id(graph.loop_of.get(name))))
        return tuple(found)
