"""The steps of a manifest that the host computes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

from ...graph import host
from ...graph.graph import Graph
from ...graph.kinds import HOST
from ...graph.loops import Loop, levels
from ...graph.node import Node
from ...graph.signature import Signature
from ...runtime.scalars import Scalars
from .names import Names, number, type_name

Entry: TypeAlias = dict[str, Any]


class HostSteps:
    """What follows from literals alone is computed here, and becomes a value."""

    def __init__(self, graph: Graph, names: Names) -> None:
        self._graph, self._names, self._first = graph, names, Scalars(graph).first
        self._known: dict[str, Any] = {}
        self._levels = levels(graph.nodes, graph.loops)
        self._early: set[str] = set()
        carried = (end for loop in graph.loops for c in loop.scalars for end in (c.first, c.next))
        inputs = (name for node in graph.nodes for name in node.inputs)
        self._read = {*inputs, *graph.outputs, *carried, *(loop.count for loop in graph.loops)}

    def name(self, node: str) -> str:
        node = self._first.get(node, node)
        return self._names(node, node)

    def operand(self, node: str, passed_as: type | None = None) -> Entry:
        if (first := self._first.get(node, node)) in self._known:
            value = self._known[first]
            return number(passed_as(value) if passed_as else value)
        return {"scalar": self.name(node)} | ({"as": type_name(passed_as)} if passed_as else {})

    def opening(self) -> Iterator[Entry]:
        """All that no loop changes. Guards come first: one may be what keeps a node from dividing by zero."""
        graph, signature = self._graph, self._graph.signature
        if not isinstance(signature, Signature):
            for name, value in zip(signature.names, signature.defaults, strict=True):
                if name in signature.pinned:
                    yield self._requirement(name, host.Guard(value, False, None))
            return
        guards = signature.guards.by_node if signature.guards else {}
        yield from (self._requirement(name, guards[name]) for name in graph.inputs if name in guards)
        for node in (*(signature.guards.nodes if signature.guards else ()), *signature.host_nodes):
            if (first := self._first.get(node.name, node.name)) not in self._early:
                self._early.add(first)
                yield from self._computing(node)
            if node.op == "scalar" and node.name in guards and first not in self._known:
                yield self._requirement(node.name, guards[node.name])

    def level(self, loop: Loop | None) -> Iterator[Entry]:
        """The rest of the graph's, or those of one step of a loop. An inner loop runs for its scalars alone
        if their last values are read, since the plan may launch their readers before it."""
        for item in self._levels[loop.name if loop else None]:
            if isinstance(item, Loop):
                if any(carry.final in self._read for carry in item.scalars):
                    yield self.repeat(item, tuple)
            elif item.op in HOST and self._first[item.name] not in self._early:
                yield from self._computing(item)

    def repeat(self, loop: Loop, work: Callable[[], Iterable[Entry]]) -> Entry:
        steps = [*self.level(loop), *work()]
        carried = [
            {
                "name": self.name(carry.current),
                "first": self.operand(carry.first),
                "next": self.operand(carry.next),
                "final": self.name(carry.final),
            }
            for carry in loop.scalars
        ]
        count = self.operand(loop.count)
        return {"op": "repeat", "count": count, "carried": carried, "steps": steps, "rotate": []}

    def _computing(self, node: Node) -> Iterator[Entry]:
        first = self._first.get(node.name, node.name)
        if node.op == "literal":
            self._known[first] = node.attrs["value"]
        if node.op != "scalar":
            return
        function, inputs = node.attrs["function"], [self._first.get(name, name) for name in node.inputs]
        if all(name in self._known for name in inputs):
            with np.errstate(all="ignore"):
                self._known[first] = host.apply(function, node.dtype, [self._known[n] for n in inputs])
            return
        function = type_name(node.dtype.type) if function == "convert" else function
        operands = [self.operand(name) for name in inputs]
        yield {"op": "scalar", "name": self.name(first), "function": function, "operands": operands}
        if "like" in node.attrs:
            yield self._requirement(first, host.Guard(node.attrs["like"], True, node.origin))

    def _requirement(self, node: str, guard: host.Guard) -> Entry:
        condition = "like" if guard.only_type else "equals"
        return {"op": "require", "scalar": self.name(node), condition: number(guard.value)}
