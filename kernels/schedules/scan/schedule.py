"""Scans as the core of a group: whole rows on chip, or long rows in blocks."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from ...graph.kinds import SOURCES, VIEWS
from ...graph.node import DType, Node, Shape
from ..core import Core, rewritten
from ..cost import operations
from ..ir import Barrier, Kernel, Statement, Value
from ..machine import Machine, ceil_div
from ..roots import Check
from ..sections import Subgraph, UnschedulableError
from .block import RowBlock
from .code import combination, statements
from .phases import View
from .structure import Structure, scans_of

_SCAN_OPERATIONS = 10


def scan_core(subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> Core:
    machine = subgraph.machine
    if any(_block_length(View.of_scan(node), machine) for node in scans_of(subgraph)):
        return SplitScans(subgraph)
    try:
        return RowScans(subgraph, stored, owed)
    except UnschedulableError:
        units = {subgraph.graph[name].unit for name in subgraph.members}
        if len(units) > 1 or None in units:
            raise
    return SplitScans(subgraph)  # One operation of the user's cannot be cut.


def _block_length(view: View, machine: Machine) -> int | None:
    """The length of the blocks that a row is cut into, if it is too long to hold or to share out."""
    units = machine.device.compute_units
    if view.inner >= 8:
        longest, block = (4096, 256) if machine.is_cpu else (512, 64)
    elif machine.is_cpu:
        longest, block = 8192 if view.rows < units else 1 << 16, 2048
    else:
        longest, block = min(4096, machine.device.local_memory_bytes // 12), 1024 if view.inner == 1 else 256
    return block if view.width > max(longest, block) else None


class RowScans:
    """One launch, in which a work-group takes a few rows through every phase."""

    def __init__(self, subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check]) -> None:
        own = replace(subgraph, machine=subgraph.machine.for_rows_of(0))
        try:
            self._block = RowBlock(Structure(own, stored, owed))
        except UnschedulableError as error:
            if error.rule != "scan-memory":
                raise
            self._block = RowBlock(Structure(own, stored, owed, thrifty=True))
        self.structure = structure = self._block.structure
        self.rest = replace(subgraph, members=subgraph.members - structure.local)
        roots = [phase.root for phase in structure.phases if phase.root]
        self.made = [root.node.name for root in roots if not root.check]
        self.checked = [root.check for root in roots if root.check]
        self.values = [value for probe in structure.phases.values() for value in probe.values]

    def _visits(self) -> Mapping[Value, int]:
        """How often each value is computed."""
        rows = self.structure.view.rows
        return {
            value: rows
            * phase.view.width
            * math.prod(v.high + 1 for v in probe.reduced if v in value.variables)
            for phase, probe in self.structure.phases.items()
            for value in probe.values
        }

    @cached_property
    def traffic(self) -> Mapping[str, int]:
        graph, loaded = self.structure.graph, Counter[str]()
        for value, count in self._visits().items():
            if value.op == "load" and not value.detail.is_on_chip:
                loaded[value.detail.name] += count
        sizes = {name: min(n, graph[name].size) * graph[name].dtype.itemsize for name, n in loaded.items()}
        return sizes | {name: graph[name].nbytes for name in self.made}

    @cached_property
    def operations(self) -> int:
        """Compute units that get no rows count as if they were as busy as the others."""
        total = sum(operations(value) * count for value, count in self._visits().items())
        total += sum(_SCAN_OPERATIONS * phase.node.size for phase in self.structure.phases if phase.scans)
        machine = self._block.machine
        return total * max(
            machine.device.compute_units * (1 if machine.is_cpu else 4) // self._block.blocks, 1
        )

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        block, body = self._block, list[Statement]()
        for phase in self.structure.phases:
            body += [Barrier()] if body and not block.machine.is_cpu else []
            body += statements(block, phase)
        return (Kernel((block.nest(tuple(body), self.operations),), block.machine.item),) if body else ()


class SplitScans:
    """For each scan, one launch scans blocks of its rows, and another the blocks' totals. Whatever reads the
    scan puts the two together. So rounding grows with the length of a block, and not of a row."""

    def __init__(self, subgraph: Subgraph) -> None:
        self.rest, self.made, self.checked = subgraph, (), ()
        self._stages: list[RowScans] = []
        while scans := scans_of(self.rest):
            graph, members, node = self.rest.graph, self.rest.members, scans[0]
            if length := _block_length(View.of_scan(node), subgraph.machine):
                nodes = _in_blocks(node, length)
            else:
                whole = replace(node, name=f"{node.name}/rows")
                nodes = [whole, replace(node, op="copy", inputs=(whole.name,), attrs=_loop(node.dtype))]
            graph = rewritten(graph, {node.name: nodes})
            members |= {new.name for new in nodes if new.op not in SOURCES | VIEWS}
            first = next(new.name for new in nodes if new.op == node.op)
            needed = {first}
            for name in reversed(graph.kernels):
                needed.update(graph.operands[name] if name in needed and name in members else ())
            try:
                stage = RowScans(Subgraph(graph, members & needed, subgraph.machine), [first], ())
            except UnschedulableError as error:
                if error.rule != "scan" or not length:
                    raise
                name = node.name
                reason = (
                    f"The rows of {name} are cut into blocks, and each would need all of {error.nodes[0]}."
                )
                raise UnschedulableError("scan", (error.nodes[0], name), reason) from None
            self._stages.append(stage)
            self.rest = Subgraph(graph, members - {first}, subgraph.machine)
        self.values = [value for stage in self._stages for value in stage.values]

    @property
    def traffic(self) -> Mapping[str, int]:
        return sum((Counter(stage.traffic) for stage in self._stages), Counter[str]())

    @property
    def operations(self) -> int:
        return sum(stage.operations for stage in self._stages)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return tuple(kernel for stage in self._stages for kernel in stage.kernels)


def _loop(*dtypes: DType) -> dict[str, tuple[str, ...]]:
    return {"loop": tuple(dtype.name for dtype in dtypes)}


def _in_blocks(node: Node, length: int) -> list[Node]:
    """A scan as two shorter ones."""
    view, reduction, nodes = View.of_scan(node), combination(node), list[Node]()
    outer, inner, count = view.outer, view.inner, ceil_div(view.width, length)
    wide = np.dtype(np.float32) if node.dtype == np.float16 else node.dtype

    def add(role: str, op: str, inputs: tuple[str, ...], shape: Shape, **attrs: object) -> str:
        name = f"{node.name}/{role}"
        nodes.append(replace(node, name=name, op=op, inputs=inputs, shape=shape, dtype=wide, attrs=attrs))
        return name

    def padded(role: str, source: str, shape: Shape, before: int) -> str:
        widths = (0, before, *(0,) * (len(shape) - 2))
        return add(role, "pad", (source, neutral), shape, before=widths, mode="constant")

    neutral = add("identity", "literal", (), (), value=reduction.identity)
    value = add("terms", "astype", node.inputs, node.shape, **_loop(node.dtype))
    value = add("lined", "reshape", (value,), (outer, view.width, inner))
    value = padded("filled", value, (outer, count * length, inner), 0)
    value = add("cut", "reshape", (value,), shape := (outer, count, length, inner))
    blocks = add("blocks", node.op, (value,), shape, axis=2)

    ends = (outer, count - 1, 1, inner)
    value = add("last", "slice", (blocks,), ends, starts=(0, 0, length - 1, 0), steps=(1,) * 4)
    value = padded("moved", value, (outer, count, 1, inner), 1)
    value = add("ends", node.op, (value,), (outer, count, 1, inner), axis=1)

    value = add("joined", reduction.combine, (value, blocks), shape, **_loop(wide, wide))
    value = add("long", "reshape", (value,), (outer, count * length, inner))
    value = add("trimmed", "slice", (value,), (outer, view.width, inner), starts=(0,) * 3, steps=(1,) * 3)
    value = add("shaped", "reshape", (value,), node.shape)
    return [*nodes, replace(node, op="astype", inputs=(value,), attrs=_loop(wide))]
