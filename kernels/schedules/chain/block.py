"""One block of rows in a work-group: how its work is shared out, and how its values are reached."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..builder import Builder
from ..index import ZERO, Index, Var, constant, flatten, unflatten
from ..ir import Bind, Block, Buffer, Loop, Prefetch, Statement, Store, Value
from ..machine import Machine, ceil_div
from ..scope import below, guarded
from .holding import RowLowering
from .phases import Emit, Held
from .structure import Structure

_LINE_BYTES = 64


class RowBlock:
    def __init__(
        self, structure: Structure, machine: Machine, rows: int, groups: int, arrays: Mapping[Held, Buffer]
    ) -> None:
        self.structure, self.rows, self.arrays = structure, rows, arrays
        self.row, self.span = structure.row, 1
        self.machine = machine
        self.group = Var("group", groups - 1)
        self.number = Var("block", ceil_div(structure.count, rows) - 1)
        self.first = self.number.index * rows
        self.valid = (self.first * -1 + structure.count).clamp(0, rows)
        """How many of its rows exist. The others repeat the last, and count for nothing."""
        self.is_later = self.number.index - groups
        """A test for whether the work-group has had a block before."""

    def in_spans_of(self, span: int) -> RowBlock:
        """The same block, as a phase sees it whose rows each stand for `span` of the chain's."""
        if span == 1:
            return self
        block = copy.copy(self)
        block.row, block.span, block.rows = self.structure.bundle, span, self.rows // span
        block.first = self.number.index * block.rows
        block.valid = (block.first * -1 + block.row.high + 1).clamp(0, block.rows)
        return block

    def in_turn(self, body: Block) -> Block:
        """The body for each of the work-group's blocks."""
        if self.number.high == self.group.high:
            return (Bind(self.number, self.group.index), *body)
        return (
            Loop(self.number, self.group.index, constant(self.number.high + 1), self.group.high + 1, body),
        )

    def lines_of(self, buffer: Buffer, stride: int) -> int:
        return ceil_div(self.rows * stride * buffer.dtype.itemsize, _LINE_BYTES)

    def fetch_ahead(self, buffer: Buffer, stride: int, blocks: int, line: Index) -> Prefetch:
        """Ask the cache for a line of the rows that a later block has."""
        at = (self.first + blocks * self.rows) * stride + line * (_LINE_BYTES // buffer.dtype.itemsize)
        is_result = buffer.name in self.structure.subgraph.members
        return Prefetch(buffer, at.clamp(0, math.prod(buffer.shape) - 1), is_result)

    def each(self, variables: Sequence[Var], body: Sequence[Statement]) -> Block:
        """The body for all values of the variables. Neighbouring work-items differ in the last."""
        if self.machine.is_cpu:
            for variable in reversed(variables):
                body = (Loop(variable, ZERO, constant(variable.high + 1), 1, tuple(body)),)
            return tuple(body)
        extents, item = [variable.high + 1 for variable in variables], self.machine.item
        total = math.prod(extents)
        turn, task = Var("turn", ceil_div(total, item.high + 1) - 1), Var("task", total - 1)
        raw = turn.index * (item.high + 1) + item.index
        bound = (Bind(v, index) for v, index in zip(variables, unflatten(task.index, extents), strict=True))
        inside = guarded([below(raw, total)], (Bind(task, raw), *bound, *body))
        return (Loop(turn, ZERO, constant(turn.high + 1), 1, inside),)

    def bind_row(self, line: Index) -> Bind:
        """Make `row` the row at a line of the block."""
        return Bind(self.row, (self.first + line).clamp(0, self.row.high))

    def lowering(
        self, builder: Builder, reads: Iterable[Held], line: Index, lanes_in_rows: bool = False
    ) -> RowLowering:
        def fetch(held: Held, column: Index, other_row: Index | None) -> Value:
            span = self.structure.span
            at = line * self.span // span * (span // held.rows.span) + other_row if other_row else line
            return self.fetch(builder, held, at, column)

        return self.structure.lowering(builder, reads, self.row, fetch, lanes_in_rows)

    def raw(self, builder: Builder, held: Held, line: Index, column: Index) -> Value:
        """In the dtype that it is held in."""
        return builder.make(
            "load", (), self.arrays[held].dtype, self._address(held, line, column), self.arrays[held]
        )

    def fetch(self, builder: Builder, held: Held, line: Index, column: Index) -> Value:
        value, dtype = self.raw(builder, held, line, column), held.node.dtype
        return builder.make("exact", (value,), dtype) if dtype == np.float16 else builder.cast(value, dtype)

    def put(self, builder: Builder, held: Held, line: Index, column: Index, value: Value) -> Store:
        array, address = self.arrays[held], self._address(held, line, column)
        lanes = builder.lane if builder.lane in address.variables else None
        return Store(array, address, builder.cast(builder.cast(value, held.node.dtype), array.dtype), lanes)

    def _address(self, held: Held, line: Index, column: Index) -> Index:
        copies, rows, pitch = self.arrays[held].shape
        return flatten([self.group.index if copies > 1 else ZERO, line, column], (copies, rows, pitch))


def streams(structure: Structure) -> dict[Buffer, int]:
    """The arrays that are read or written row after row, and the elements in a row of each."""
    found = {}
    for phase, probe in structure.phases.items():
        for load in (v for v in probe.values if v.op == "load" and not v.detail.is_on_chip):
            stride = load.index.stride(structure.row) if load.index else None
            if stride and stride * structure.count == math.prod(load.detail.shape):
                found[load.detail] = stride
        if (
            structure.subgraph.machine.is_cpu
            and isinstance(phase, Emit)
            and not (phase.root.check or phase.rows.transposed)
        ):
            node = phase.root.node  # A CPU reads a line before it writes to it.
            found[Buffer(node.name, node.dtype, node.shape)] = ceil_div(phase.rows.width, phase.rows.span)
    return found
