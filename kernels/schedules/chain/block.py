"""One block of rows in a work-group: how its work is shared out, and how its values are reached."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..builder import Builder
from ..index import ZERO, Index, Var, constant, unflatten
from ..ir import Bind, Block, Buffer, Loop, Prefetch, Statement, Store, Value
from ..machine import Machine, ceil_div
from ..scope import below, guarded
from .holding import RowLowering
from .phases import Held
from .structure import Structure

_LINE_BYTES = 64


class RowBlock:
    def __init__(
        self, structure: Structure, machine: Machine, rows: int, groups: int, arrays: Mapping[Held, Buffer]
    ) -> None:
        self.structure, self.rows, self.arrays = structure, rows, arrays
        self.machine = machine
        self.group = Var("group", groups - 1)
        self.number = Var("block", ceil_div(structure.count, rows) - 1)
        self.first = self.number.index * rows
        self.valid = (self.first * -1 + structure.count).clamp(0, rows)
        """How many of its rows exist. The others repeat the last, and count for nothing."""
        self.is_later = self.number.index - groups
        """A test for whether the work-group has had a block before."""

    def in_turn(self, body: Block) -> Block:
        """The body for each of the work-group's blocks."""
        if self.number.high == self.group.high:
            return (Bind(self.number, self.group.index), *body)
        return (
            Loop(self.number, self.group.index, constant(self.number.high + 1), self.group.high + 1, body),
        )

    def fetch_ahead(self, blocks: int) -> Block:
        """Ask the cache for the rows of the inputs that a later block reads."""
        structure, statements = self.structure, list[Statement]()
        loads = (v for probe in structure.phases.values() for v in probe.values if v.op == "load" and v.index)
        strides = {
            v.detail: v.index.stride(structure.row) for v in loads if v.index and not v.detail.is_on_chip
        }
        for buffer, stride in strides.items():
            size, step = math.prod(buffer.shape), _LINE_BYTES // buffer.dtype.itemsize
            if stride and stride * structure.count == size and blocks <= self.number.high:
                line = Var("line", ceil_div(self.rows * stride, step) - 1)
                at = (self.first + blocks * self.rows) * stride + line.index * step
                statements += self.each([line], [Prefetch(buffer, at.clamp(0, size - 1))])
        return tuple(statements)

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
        """Make `structure.row` the row at a line of the block."""
        return Bind(self.structure.row, (self.first + line).clamp(0, self.structure.count - 1))

    def builder(self, width: int) -> Builder:
        return Builder(width)

    def lowering(
        self, builder: Builder, reads: Iterable[Held], line: Index, lanes_in_rows: bool = False
    ) -> RowLowering:
        subgraph = self.structure.subgraph
        return RowLowering(
            subgraph.graph,
            subgraph.members,
            builder,
            self.machine.strict,
            {held.node.name: held for held in reads},
            self.structure.row,
            lambda held, column: self.fetch(builder, held, line, column),
            lanes_in_rows,
        )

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
        return ((self.group.index if copies > 1 else ZERO) * rows + line) * pitch + column
