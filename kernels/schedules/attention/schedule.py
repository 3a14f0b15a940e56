"""Attention as the core of a group."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from ...graph.node import Node
from ..builder import MAX_VALUES, Builder, closure
from ..cost import operations, useful_flops
from ..ir import Kernel, Value
from ..roots import Check
from ..sections import Subgraph
from .code import Code
from .layout import choose_layout
from .structure import Structure
from .sweeps import sweeps


class Attention:
    def __init__(
        self, subgraph: Subgraph, products: tuple[Node, Node], stored: Sequence[str], owed: Sequence[Check]
    ) -> None:
        self.structure = structure = Structure(subgraph, products, stored, owed)
        self.rest = replace(subgraph, members=subgraph.members - structure.following.keys())
        self.made, self.checked = structure.made, tuple[Check, ...]()

        builder, second = Builder(limit=MAX_VALUES), structure.second
        self._row = row = structure.along(builder, structure.row.index)
        self._prologues = [
            closure([structure.operand(builder, one, one.outer.index, one.inner.index)])
            for one in (structure.queries, structure.keys, structure.values)
        ]
        given = {node.name: builder.literal(0, node.dtype) for node in (second, *structure.reductions_read)}
        effects = structure.results(builder, structure.row.index, structure.column.index, given)
        self._results = closure(effect.value for effect in effects)
        self.values = closure([*row.values, *self._results, *(own[-1] for own in self._prologues)])

        held = {one.held.dtype for one in sweeps(row, 1)[0][0]}
        self._layout = choose_layout(
            structure, held, [value.dtype for value in row.values if value.op == "reduce"]
        )

    @property
    def sweeps(self) -> int:
        """How often each score is computed."""
        return len(sweeps(self._row, self._layout.block.high + 1)[0])

    @cached_property
    def traffic(self) -> Mapping[str, int]:
        graph, visits = self.structure.graph, Counter[str]()
        for load in (value for value in self.values if value.op == "load"):
            visits[load.detail.name] += math.prod(variable.high + 1 for variable in load.variables)
        sizes = {name: min(n, graph[name].size) * graph[name].dtype.itemsize for name, n in visits.items()}
        return sizes | {name: graph[name].nbytes for name in self.made}

    @cached_property
    def operations(self) -> int:
        """Keys and values are computed again for every strip of rows."""
        structure = self.structure
        keys, depth, columns = (axis.high + 1 for axis in (structure.key, structure.depth, structure.column))
        query, key, value = map(_operations, self._prologues)
        score = self.sweeps * (depth + _operations(self._row.values)) + columns
        row = depth * query + keys * score + columns * _operations(self._results)
        return structure.count * row + self._layout.tasks * keys * (
            self.sweeps * depth * key + columns * value
        )

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        kernel = Code(self._layout, self._row.values, self._results).kernel()
        return (replace(kernel, flops=useful_flops(self.structure.graph, self.structure.following)),)


def _operations(values: Collection[Value]) -> int:
    return sum(map(operations, values))
