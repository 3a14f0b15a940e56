"""What a group computes, without its names. A network's blocks are equal in this, and are searched once."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from ..graph.graph import Graph
from ..graph.kinds import VIEWS
from ..graph.node import Node

_BEYOND_THE_GROUP = frozenset({"launch", "host_call", "gather", "scatter_add"})
"""How these are scheduled depends on more than their group: on proofs, and on the ranges of indices."""

_Entry = tuple[int, list[str], tuple[str, ...]]
"""A number for all that is the same for a node in any group, or -1 for such a node; what it reads; and the
readers that it is stored for."""


def described(node: Node) -> str:
    return f"{node.op} {node.dtype.str} {node.shape} {node.attrs!r}"


class Contents:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._kinds: dict[Hashable, int] = {}
        self._entries: dict[str, _Entry] = {}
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

    def _entry(self, name: str) -> _Entry:
        graph, node = self.graph, self.graph[name]
        reads = tuple(map(self._read, node.inputs))
        alone = self._read(name), reads, name in graph.results, id(graph.loop_of.get(name))
        kind = -1 if node.op in _BEYOND_THE_GROUP else self._kinds.setdefault(alone, len(self._kinds))
        readers = () if name in graph.results else graph.readers[name]
        entry = self._entries[name] = kind, [graph.storage[read] for read in node.inputs], readers
        return entry

    def of(self, nodes: Sequence[str]) -> Hashable:
        """Equal for groups that get equal schedules."""
        entries = [self._entries.get(name) or self._entry(name) for name in nodes]
        kinds = tuple([kind for kind, _, _ in entries])
        if -1 in kinds:
            return tuple(nodes)
        members, numbers = frozenset(nodes), {name: number for number, name in enumerate(nodes)}
        wiring = [numbers.setdefault(read, len(numbers)) for _, reads, _ in entries for read in reads]
        return kinds, tuple(wiring), tuple([members.issuperset(readers) for _, _, readers in entries])
