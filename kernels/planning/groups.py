"""Groups, and the graph that they form."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from ..errors import FusionError, Refusal
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..schedules.group import stored_nodes
from .names import listing

_MAX_OPERANDS = 120  # Every device can pass a kernel 128 buffers.


@dataclass(frozen=True)
class Group:
    """Kernel nodes that run as one kernel, in the graph's order."""

    nodes: tuple[str, ...]
    device: DeviceSpec


@dataclass(frozen=True)
class Work(Group):
    """What a group's kernel does where nodes are recomputed. `nodes` has all that it computes: those of other
    groups too, and none that it does not need. It may be empty."""

    stored: tuple[str, ...]


def stored_by(graph: Graph, group: Group) -> tuple[str, ...]:
    return group.stored if isinstance(group, Work) else stored_nodes(graph, group.nodes)


def merged(graph: Graph, groups: Sequence[Group]) -> Group:
    nodes = sorted((name for group in groups for name in group.nodes), key=graph.position.__getitem__)
    return Group(tuple(nodes), groups[0].device)


def operations(graph: Graph, nodes: Iterable[str], device: DeviceSpec) -> list[Group]:
    """One group for each operation that the user wrote, or several if it has too many operands."""
    units: dict[tuple[bool, str], list[str]] = {}
    for name in nodes:
        unit = graph[name].unit
        units.setdefault((unit is None, unit or name), []).append(name)
    groups = []
    for members in units.values():
        fits = sum(len(graph.operands[name]) for name in members) <= _MAX_OPERANDS
        groups += [Group(tuple(members), device)] if fits else [Group((name,), device) for name in members]
    return groups


class GroupGraph:
    """Which groups read from which; a group is known by its place in the given sequence."""

    def __init__(self, graph: Graph, groups: Sequence[Group]) -> None:
        self.graph, self.groups = graph, groups
        self.home = {name: place for place, group in enumerate(groups) for name in group.nodes}
        self.before: list[set[int]] = [set() for _ in groups]
        self.after: list[set[int]] = [set() for _ in groups]
        for name, place in self.home.items():
            for reader in graph.successors[name]:
                if self.home[reader] != place:
                    self.after[place].add(self.home[reader])
                    self.before[self.home[reader]].add(place)

    def order(self) -> list[int]:
        """An order to run in, close to the user's. Groups on or behind a cycle are left out."""
        waiting = [len(before) for before in self.before]
        keys = [(self.graph.position[group.nodes[-1]], place) for place, group in enumerate(self.groups)]
        ready = sorted(key for key, count in zip(keys, waiting, strict=True) if not count)
        order = []
        while ready:
            order.append(heapq.heappop(ready)[1])
            for place in self.after[order[-1]]:
                waiting[place] -= 1
                if not waiting[place]:
                    heapq.heappush(ready, keys[place])
        return order

    def first_on_a_cycle(self, count: int) -> int | None:
        """Among the first `count` groups."""
        stuck = sorted(set(range(count)) - set(self.order()))
        return next((place for place in stuck if self.between([place])), None)

    def between(self, places: Collection[int]) -> set[int]:
        """The other groups that lie on a path from one of these groups to one of them."""
        return (reachable(places, self.after) & reachable(places, self.before)) - set(places)


def in_order(graph: Graph, groups: Sequence[Group]) -> tuple[Group, ...]:
    """An order to run in. Raises FusionError if there is none."""
    links = GroupGraph(graph, groups)
    order = links.order()
    if len(order) < len(groups) and (first := links.first_on_a_cycle(len(groups))) is not None:
        nodes = merged(graph, [groups[place] for place in (first, *links.between([first]))]).nodes
        reason = f"The groups of {listing(nodes)} wait for each other."
        raise FusionError((Refusal("cycle", nodes, reason, "Merge those groups, or split one of them."),))
    return tuple(groups[place] for place in order)


def reachable(start: Iterable[int], edges: Sequence[set[int]]) -> set[int]:
    found: set[int] = set()
    pending = list(start)
    while pending:
        new = edges[pending.pop()] - found
        found |= new
        pending += new
    return found


def within(start: Collection[int], edges: Sequence[set[int]], piece: set[int]) -> set[int]:
    """These groups, and all that they lead to in a piece."""
    found, pending = set(start), list(start)
    while pending:
        new = (edges[pending.pop()] & piece) - found
        found |= new
        pending += new
    return found
