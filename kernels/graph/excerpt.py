"""The part of a graph around a group, so that rewriting the group takes no longer in a larger graph."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

from .graph import Graph
from .node import Node

_Found = TypeVar("_Found")


class _OnDemand(dict[str, _Found]):
    def __init__(self, known: Mapping[str, _Found], find: Callable[[str], _Found]) -> None:
        super().__init__(known)
        self._find = find

    def __missing__(self, name: str) -> _Found:
        found = self[name] = self._find(name)
        return found

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Excerpt(Graph):
    """Its `nodes` are a group's, what those read, and the views between. `dataclasses.replace` may put others
    in the place of a member, the last of which takes its name.

    Indexing, `storage`, `operands` and `readers` answer for any node of the whole graph, as that would after
    the same replacement. `position`, `kernels` and `results` know only `nodes`.
    """

    whole: Graph
    members: frozenset[str]

    @staticmethod
    def of(graph: Graph, members: Iterable[str]) -> Excerpt:
        inside = frozenset(members)
        names = set(inside)
        for read in (read for name in inside for read in graph[name].inputs):
            while read not in names:
                names.add(read)
                read = read if graph.storage[read] == read else graph[read].inputs[0]
        given = {field.name: getattr(graph, field.name) for field in fields(Graph)}
        given["nodes"] = tuple(graph[name] for name in sorted(names, key=graph.position.__getitem__))
        return Excerpt(**given, whole=graph, members=inside)

    @cached_property
    def _by_name(self) -> Mapping[str, Node]:
        return _OnDemand(super()._by_name, self.whole.__getitem__)

    @cached_property
    def kernels(self) -> tuple[str, ...]:
        """The members, or what stands for them."""
        return tuple(name for name in super().kernels if not self._is_outside(name))

    @cached_property
    def storage(self) -> Mapping[str, str]:
        own, shown = super().storage, self.whole.storage
        return _OnDemand(own, lambda name: own.get(shown[name], shown[name]))

    @cached_property
    def operands(self) -> Mapping[str, tuple[str, ...]]:
        storage, given = self.storage, self.whole.operands
        return _OnDemand(super().operands, lambda name: tuple(storage[one] for one in given[name]))

    @cached_property
    def readers(self) -> Mapping[str, tuple[str, ...]]:
        """Those in the excerpt come first."""
        given, members = self.whole.readers, self.members
        own: dict[str, list[str]] = {}
        for name in self.kernels:
            for operand in self.operands[name]:
                own.setdefault(operand, []).append(name)
        shown_by: dict[str, list[str]] = {node.name: [] for node in self.nodes}
        for name in filter(given.__contains__, shown_by):
            shown_by[self.storage[name]].append(name)

        def find(name: str) -> tuple[str, ...]:
            others = (reader for one in shown_by.get(name, [name]) for reader in given[one])
            return (*own.get(name, ()), *dict.fromkeys(one for one in others if one not in members))

        return _OnDemand({}, find)

    @cached_property
    def results(self) -> frozenset[str]:
        return frozenset(self.storage[node.name] for node in self.nodes if node.name in self.whole.results)

    def _is_outside(self, name: str) -> bool:
        return name in self.whole.position and name not in self.members
