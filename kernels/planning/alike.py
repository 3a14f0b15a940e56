"""Finds where the structure of some groups recurs, as a network's blocks do.

Nodes are alike in operation, dtype and rank, and in how they read each other. Names and sizes do not count,
nor does what they read from outside, except that an operand which they share must be shared in each place.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence

from ..graph.graph import Graph
from ..graph.kinds import VIEWS
from ..graph.node import Node
from .groups import GroupGraph

Place = tuple[tuple[str, ...], ...]
"""The nodes of each group that is to be made."""

_TRIES_PER_NODE = 16


def recurrences(links: GroupGraph, places: Collection[int]) -> list[Place]:
    """The places that share no group with these groups or with each other, and are not yet fused so. One that
    a path leaves and comes back to, or that is spread over devices, is not alike."""
    graph, groups = links.graph, [links.groups[place].nodes for place in places]
    pattern = _Pattern(graph, [name for nodes in groups for name in nodes])
    taken, found = set(pattern.nodes), []
    for anchor in pattern.by_kind[pattern.kind[pattern.nodes[0]]]:
        if not (image := pattern.match(anchor, taken)):
            continue
        wanted = [sorted((image[name] for name in nodes), key=graph.position.__getitem__) for nodes in groups]
        homes = [{links.home[name] for name in nodes} for nodes in wanted]
        apart = [(nodes, own) for nodes, own in zip(wanted, homes, strict=True) if len(own) > 1]
        if any(
            len({links.groups[home].device for home in own}) > 1 or links.between(own) for _, own in apart
        ):
            continue
        taken.update(name for own in homes for home in own for name in links.groups[home].nodes)
        if apart:
            found.append(tuple(tuple(nodes) for nodes, _ in apart))
    return found


def _kind(node: Node) -> Hashable:
    call = node.attrs.get("call")
    axes = tuple(node.attrs.get("axes", ())), node.attrs.get("axis")
    return (
        node.op,
        node.dtype,
        len(node.shape),
        len(node.inputs),
        axes,
        call and (call.kernel, call.code.digest),
    )


class _Pattern:
    def __init__(self, graph: Graph, members: Sequence[str]) -> None:
        self.graph, self.members = graph, frozenset(members)
        self.kind = {name: _kind(graph[name]) for name in graph.kernels}
        self.rank = {name: rank for rank, name in enumerate(graph.kernels)}
        self.by_kind: dict[Hashable, list[str]] = defaultdict(list)
        for name, kind in self.kind.items():
            self.by_kind[kind].append(name)
        self.readers: dict[str, list[tuple[str, int]]] = defaultdict(list)
        """Of each member and each outside operand, the members that read it, and as which input."""
        for name in members:
            for slot, read in enumerate(graph[name].inputs):
                if graph[self._source(read)].op not in ("literal", "constant"):
                    self.readers[self._source(read)].append((name, slot))
        self.nodes = self._connected_order(members)

    def _source(self, name: str) -> str:
        stored = self.graph.storage[name]
        return self.graph.maker.get(stored, stored)

    def _read(self, name: str, slot: int) -> str:
        return self._source(self.graph[name].inputs[slot])

    def _way(self, name: str, slot: int) -> list[Hashable]:
        """The views, and the result of a launch, through which a node reads."""
        node, way = self.graph[self.graph[name].inputs[slot]], list[Hashable]()
        while node.op in VIEWS:
            way.append(_kind(node))
            node = self.graph[node.inputs[0]]
        return [*way, node.attrs.get("operand")]

    def _connected_order(self, members: Sequence[str]) -> list[str]:
        """From the rarest kind outwards, so that a node is mostly found as a neighbour of an earlier one."""
        order: dict[str, None] = {}
        for start in sorted(members, key=lambda name: (len(self.by_kind[self.kind[name]]), self.rank[name])):
            pending = [start]
            while pending:
                if (name := pending.pop()) not in order:
                    order[name] = None
                    sources = [self._source(read) for read in self.graph[name].inputs]
                    pending += (reader for one in (*sources, name) for reader, _ in self.readers.get(one, ()))
                    pending += (source for source in sources if source in self.members)
        return list(order)

    def match(self, anchor: str, taken: Collection[str]) -> dict[str, str] | None:
        """What each member corresponds to, if the first does to the anchor. The search is bounded."""
        image: dict[str, str] = {}
        used: set[str] = set()
        choices = [iter([anchor])]
        for _ in range(_TRIES_PER_NODE * len(self.nodes)):
            name = self.nodes[len(choices) - 1]
            used.discard(image.pop(name, ""))
            free = (one for one in choices[-1] if one not in taken and one not in used)
            if (other := next((one for one in free if self._fits(name, one, image)), None)) is None:
                choices.pop()
                if not choices:
                    break
                continue
            image[name] = other
            used.add(other)
            if len(image) < len(self.nodes):
                choices.append(self._candidates(self.nodes[len(image)], image))
            elif self._has_no_other_edges(image, used):
                return image
        return None

    def _candidates(self, name: str, image: dict[str, str]) -> Iterator[str]:
        """Those first that stand as far from the anchor as the member does."""
        graph, anchor = self.graph, self.nodes[0]
        expected = self.rank[image[anchor]] + self.rank[name] - self.rank[anchor]
        found = [
            self._read(image[reader], slot) for reader, slot in self.readers.get(name, ()) if reader in image
        ]
        for slot in range(0 if found else len(graph[name].inputs)):
            if source := self._counterpart(self._read(name, slot), image):
                found = [
                    reader for value in graph.made.get(source, [source]) for reader in graph.readers[value]
                ]
                break
        if not found:
            kin = self.by_kind[self.kind[name]]
            middle = bisect_left(kin, expected, key=self.rank.__getitem__)
            found = [one for one in kin[middle : middle + 1] if self.rank[one] == expected]
        return iter(
            sorted(self.rank.keys() & found, key=lambda n: (abs(self.rank[n] - expected), self.rank[n]))
        )

    def _counterpart(self, source: str, image: dict[str, str]) -> str | None:
        """Of a member or an outside operand, if that is settled."""
        reads = (
            self._read(image[reader], slot)
            for reader, slot in self.readers.get(source, ())
            if reader in image
        )
        return image.get(source) or next(reads, None)

    def _fits(self, name: str, other: str, image: dict[str, str]) -> bool:
        if self.kind[name] != self.kind[other] or self._counterpart(name, image) not in (None, other):
            return False
        for slot in range(len(self.graph[name].inputs)):
            source = self._read(name, slot)
            if self._counterpart(source, image) not in (None, self._read(other, slot)):
                return False
            if source in self.members and self._way(name, slot) != self._way(other, slot):
                return False
        return True

    def _has_no_other_edges(self, image: dict[str, str], used: Collection[str]) -> bool:
        return all(
            image.get(self._read(name, slot)) == (read if read in used else None)
            for name, other in image.items()
            for slot, read in enumerate(map(self._source, self.graph[other].inputs))
        )
