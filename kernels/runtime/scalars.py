"""The host's arithmetic for a call, with each value computed once."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from operator import is_
from typing import Any

from ..graph.evaluate import host_values
from ..graph.graph import Graph
from ..graph.host import Arithmetic
from ..graph.kinds import HOST
from ..graph.node import Node


class Scalars:
    """Tracing makes a node for every `dt / 2` in a loop, and one more to convert each. The scalars of an
    `fk.repeat` change with its steps, so a graph that has one keeps them all."""

    def __init__(self, graph: Graph) -> None:
        nodes = [node for node in graph.nodes if node.op in HOST]
        self.first = {node.name: node.name for node in nodes}
        """For each host node, the first one that always has the same value."""
        self._graph = graph
        self._parameters = [(at, name) for at, name in enumerate(graph.inputs) if name in self.first]
        self._arithmetic = None if graph.loops else Arithmetic(self._distinct(nodes))
        self._fixed = None if self._parameters or graph.loops else self._computed(())
        self._last: tuple[list[Any], dict[str, Any]] | None = None

    def _distinct(self, nodes: Iterable[Node]) -> Iterator[Node]:
        known: dict[tuple[Any, ...], str] = {}
        for node in nodes:
            inputs = tuple(self.first[name] for name in node.inputs)
            what = pickle.dumps(node.attrs["value"]) if node.op == "literal" else node.attrs.get("function")
            self.first[node.name] = known.setdefault((what or (node.name,), node.dtype, inputs), node.name)
            if self.first[node.name] == node.name:
                yield replace(node, inputs=inputs)

    def __call__(self, values: Sequence[Any]) -> dict[str, Any]:
        """The value of each `first` node, from one value for each input. Calls may share the result."""
        if self._fixed is not None:
            return self._fixed
        given, last = [values[at] for at, _ in self._parameters], self._last
        if last is None or not all(map(is_, given, last[0])):  # Equality would take -0.0 for 0.0.
            last = self._last = given, self._computed(values)
        return last[1]

    def _computed(self, values: Sequence[Any]) -> dict[str, Any]:
        if (arithmetic := self._arithmetic) is None:
            return host_values(self._graph, values)
        known = arithmetic.literals.copy()
        for at, name in self._parameters:
            known[name] = values[at]
        if arithmetic.steps:
            arithmetic.run(known)
        return known
