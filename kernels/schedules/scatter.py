"""`scatter_add` as the core of a group. One launch computes the values and indices of all its scatters, and
adds them to tables, from which `map` and `rows` make the rest."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..graph.kinds import REDUCTIONS, SCANS, SOURCES, VIEWS
from ..graph.node import Node, Shape
from . import cost
from .adding import Adding, Table
from .core import rewritten
from .ir import Buffer, Kernel, Nest
from .machine import ceil_div
from .map import schedule_map
from .products import carried
from .roots import Check, Root
from .sections import MapSection, Subgraph, UnschedulableError

_COPIES_BYTES = 256 << 20
_APART = 16
"""Elements between the copies of a table, so that no two share a cache line."""
_ADD_OPERATIONS = 24
"""A single addition to memory costs about as much as this many operations in a vector's lanes."""


@dataclass
class _Run:
    """Scatters that add to one table, each to the result of the one before."""

    scatters: list[Node]
    is_late: bool
    """Whether the base is known only after the additions, or needs a reduction."""


class Scatters:
    def __init__(self, subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> None:
        self._machine = machine = subgraph.machine.for_rows_of(0)
        self.made: list[str] = []
        replaced: dict[str, list[Node]] = {}
        tables: dict[str, Table] = {}
        filled: list[Node] = []
        for run in _runs(subgraph, stored):
            last, base = run.scatters[-1], run.scatters[0].inputs[0]
            adding = [node for node in run.scatters if subgraph.graph[node.inputs[1]].size]
            copies = self._copies(last, sum(subgraph.graph[node.inputs[1]].size for node in adding))
            starts_as_base = copies == 1 and not run.is_late
            is_result = starts_as_base and carried(last.dtype) == last.dtype
            nodes, table = _from_table(last, base, copies, starts_as_base, is_result)
            replaced[last.name] = nodes
            self.made += [last.name] if is_result and last.name in stored else []
            clears_itself = machine.is_cpu and not starts_as_base and bool(adding)
            filled += [] if clears_itself else [table]
            buffer = Buffer(table.name, table.dtype, table.shape)
            tables |= {node.name: Table(buffer, copies, clears_itself) for node in adding}

        graph = rewritten(subgraph.graph, replaced)
        added = {new.name for nodes in replaced.values() for new in nodes if new.op not in SOURCES | VIEWS}
        members, buffers = subgraph.members | added, {table.buffer.name for table in tables.values()}
        self._fills = [
            MapSection(
                Subgraph(graph, members, machine), tuple(n for n in node.shape if n != 1), [Root.whole(node)]
            )
            for node in filled
        ]
        self._adding = Adding(replace(subgraph, machine=machine), tables, owed)
        longest = max((table.copies for table in tables.values()), default=0)
        rest = members - buffers - {node.name for node in filled}
        self.rest = Subgraph(
            graph, rest, subgraph.machine if longest < 2048 else machine.for_rows_of(longest)
        )
        self.checked = self._adding.checked
        self._probes = [*(section.probe for section in self._fills), *self._adding.probes]
        self.values = [value for probe in self._probes for value in probe.values]
        self._tables = tables

    def _copies(self, node: Node, additions: int) -> int:
        """A CPU's work-items each add to a table of their own, if they save more than it costs. On a GPU,
        copies of a small table keep atomics from queueing."""
        machine = self._machine
        if machine.is_cpu:
            wanted = min(machine.device.compute_units, machine.cpu_items(additions * _ADD_OPERATIONS))
            wanted = min(wanted, 2 * additions // node.size)
        else:
            wanted = min(64, additions // (256 * node.size), (1 << 16) // node.size)
        return max(min(wanted, _COPIES_BYTES // (node.size * carried(node.dtype).itemsize)), 1)

    @cached_property
    def traffic(self) -> Mapping[str, int]:
        moved = cost.traffic([section.probe for section in self._fills]) | self._adding.traffic
        buffers = (table.buffer for table in self._tables.values())
        return moved | Counter({b.name: math.prod(b.shape) * b.dtype.itemsize for b in buffers})

    @cached_property
    def operations(self) -> int:
        graph = self._adding.subgraph.graph
        additions = sum(graph[graph[name].inputs[1]].size for name in self._tables)
        return sum(map(cost.executed_operations, self._probes)) + _ADD_OPERATIONS * additions

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        first: list[Nest] = [nest for section in self._fills for nest in schedule_map(section, False)]
        return tuple(
            Kernel(tuple(nests), self._machine.item) for nests in (first, self._adding.nests()) if nests
        )


def _runs(subgraph: Subgraph, stored: Sequence[str]) -> list[_Run]:
    graph, runs = subgraph.graph, dict[str, _Run]()
    after: dict[str, str] = {}
    """For what follows from a scatter, that scatter."""
    reduced: set[str] = set()
    for node in (graph[name] for name in sorted(subgraph.members, key=graph.position.__getitem__)):
        operands = graph.operands[node.name]
        if node.op in SCANS and node.size:
            other = next(
                name for name in graph.kernels if name in subgraph.members and graph[name].op == "scatter_add"
            )
            pair = tuple(sorted((node.name, other), key=graph.position.__getitem__))
            raise UnschedulableError(
                "scatter", pair, f"The scan {node.name} cannot share a kernel with {other}."
            )
        if node.op in REDUCTIONS or not reduced.isdisjoint(operands):
            reduced.add(node.name)
        if node.op != "scatter_add" or not node.size:
            if scatter := next((after[name] for name in operands if name in after), None):
                after[node.name] = scatter
            continue
        if early := next(
            (after[name] for name in map(graph.storage.get, node.inputs[1:]) if name in after), None
        ):
            reason = f"What {node.name} adds needs {early}, which is complete only when all has been added."
            raise UnschedulableError("scatter", (early, node.name), reason)
        base, after[node.name] = node.inputs[0], node.name
        if base in runs and graph.readers[base] == (node.name,) and base not in stored:
            runs[node.name] = runs.pop(base)
            runs[node.name].scatters.append(node)
        else:
            runs[node.name] = _Run([node], graph.storage[base] in after or graph.storage[base] in reduced)
    return list(runs.values())


def _from_table(
    node: Node, base: str, copies: int, starts_as_base: bool, is_result: bool
) -> tuple[list[Node], Node]:
    """The nodes that take a scatter's place, and among them the table, with the value that it starts from."""
    dtype, nodes = carried(node.dtype), list[Node]()

    def add(role: str, op: str, inputs: tuple[str, ...], shape: Shape, **attrs: object) -> Node:
        name = f"{node.name}/{role}" if role else node.name
        nodes.append(replace(node, name=name, op=op, inputs=inputs, shape=shape, dtype=dtype, attrs=attrs))
        return nodes[-1]

    if starts_as_base:
        value = table = add(
            "" if is_result else "table", "astype", (base,), node.shape, loop=(node.dtype.name,)
        )
    else:
        zero = add("zero", "literal", (), (), value=0)
        pitch = ceil_div(node.size, _APART) * _APART + _APART if copies > 1 else node.size
        table = add("table", "copy", (zero.name,), (copies, pitch), loop=(dtype.name,))
        value = add("used", "slice", (table.name,), (copies, node.size), starts=(0, 0), steps=(1, 1))
        value = add("copies", "reshape", (value.name,), (copies, *node.shape))
        value = add("sum", "sum", (value.name,), node.shape, axes=(0,))
        value = add("add", "add", (base, value.name), node.shape, loop=(dtype.name,) * 2)
    if not is_result:
        nodes.append(replace(node, op="astype", inputs=(value.name,), attrs={"loop": (dtype.name,)}))
    return nodes, table
