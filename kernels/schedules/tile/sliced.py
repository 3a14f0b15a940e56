"""A layer with too few elements to fill a GPU, as at batch 1. Its tiles are small, and slices of a work-group
each sum a share of k. They meet in local memory, so that no second launch is needed."""

from __future__ import annotations

import math
from collections.abc import Iterator

from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import Barrier, Bind, Block, Buffer, Declare, Loop, MultiplyAdd, Register, Statement, Store, Value
from ..machine import ceil_div, floor_power
from ..scope import Scope, below, guarded, stored
from .contraction import LEFT, RIGHT, Contraction
from .gpu import GpuTile
from .staging import Selecting
from .tiling import Tiling, tile_count

_LINES = 4
"""Of a work-item's sums. Each is one vector."""
_ITEMS, _STAGED = 256, 4096
_PLAIN_AREA = 64 * 64


class SlicedTile(GpuTile):
    left_along_k = True

    def __init__(self, product: Contraction, tiling: Tiling, slices: int) -> None:
        self._slices, self._width = slices, product.machine.width(product.dtype.itemsize)
        self._down, across = tiling.rows // _LINES, tiling.columns // self._width
        super().__init__(product, tiling, slices * self._down * across)
        self._slice, within = self.item.index.divide(self._down * across)
        self._y, self._x = within.divide(across)
        self.sums = [[Register(product.node.name, product.dtype, self._width)] for _ in range(_LINES)]
        size = slices * tiling.rows * tiling.columns
        spare = (stage.buffer for stage in self.stages if math.prod(stage.buffer.shape) >= size)
        self._meeting = next(spare, Buffer(f"{product.node.name}/slices", product.dtype, (size,), "local"))

    @classmethod
    def choices(cls, product: Contraction) -> Iterator[SlicedTile]:
        """The fastest first; none if large tiles fill the device. Later ones need less of a work-group."""
        rows, columns = (
            max(min(floor_power(2 * extent - 1), 64), least)
            for extent, least in ((product.m, _LINES), (product.n, 16))
        )
        units = product.machine.device.compute_units
        if rows >= 16 and tile_count(product, rows, columns) * rows * columns >= 0.9 * units * _PLAIN_AREA:
            return
        while rows * columns >= _PLAIN_AREA or (
            tile_count(product, rows, columns) < 0.75 * units and max(rows, columns) > 16
        ):
            rows, columns = (rows // 2, columns) if rows > columns else (rows, columns // 2)
        width = product.machine.width(product.dtype.itemsize)
        longest = max(floor_power(2 * product.k - 1), width)
        slices = min(_ITEMS * _LINES * width // (rows * columns), max(longest // (2 * width), 1))
        while slices:
            deepest = max(min(floor_power(_STAGED // (rows + columns)), longest), slices * width)
            for depth in dict.fromkeys((deepest, slices * width)):
                if min(rows, columns) * depth >= slices * rows * columns // (_LINES * width):
                    yield cls(product, Tiling(rows, columns, depth), slices)
            slices //= 2

    @property
    def buffers(self) -> set[Buffer]:
        return super().buffers | {self._meeting}

    def place(self, line: Index, vector: Index) -> tuple[Index, Index]:
        return line * self._down + self._y, self._x * self._width

    def multiply(self, step: Index) -> Block:
        """A work-item reads vectors along k of the left operand, which is so staged as it lies in memory."""
        width, builder = self._width, Builder(self._width)
        builder.node, lane = self.product.node.name, builder.lane.index
        turn = Var("turn", self.tasks.tiling.depth // (self._slices * width) - 1)
        k = (turn.index * self._slices + self._slice) * width

        def read(side: int, outer: Index, k: Index) -> Value:
            stage = self.stages[side]
            return builder.make("load", (), stage.buffer.dtype, stage.at(step, outer, k), stage.buffer)

        places = [self.place(constant(line), ZERO) for line in range(_LINES)]
        rows = [builder.lanes_of(read(LEFT, row, k + lane)) for row, _ in places]
        columns = [read(RIGHT, places[0][1] + lane, k + offset) for offset in range(width)]
        body = [*Scope().compute([*(value for row in rows for value in row), *columns])]
        for offset, column in enumerate(columns):
            body += (
                MultiplyAdd(own, row[offset], column) for (own,), row in zip(self.sums, rows, strict=True)
            )
        return (Loop(turn, ZERO, constant(turn.high + 1), 1, tuple(body), unroll=True),)

    def _finish(self) -> Block:
        product, tasks, tiling, items = self.product, self.tasks, self.tasks.tiling, self.item.high + 1
        area, builder = tiling.rows * tiling.columns, Builder(self._width)
        builder.node, stores = product.node.name, []
        for line, (register,) in enumerate(self.sums):
            down, across = self.place(constant(line), ZERO)
            address = self._slice * area + down * tiling.columns + across + builder.lane.index
            stores.append(Store(self._meeting, address, builder.read(register), builder.lane))
        # A loop of one step does not end with a barrier, and others may still be reading the stage.
        body: list[Statement] = [
            *([] if tasks.steps > 1 else [Barrier()]),
            *stored(Scope(), stores),
            Barrier(),
        ]

        is_scattered = tasks.finish_width(self._width) == 1
        builder = (
            Selecting() if is_scattered else Builder(math.gcd(self._width, product.n, ceil_div(area, items)))
        )
        builder.node, width, lane = product.node.name, builder.width, builder.lane.index
        turn, part = Var("turn", ceil_div(area // width, items) - 1), Var("part", self._slices - 1)
        position = (turn.index * items + self.item.index) * width
        down, across = position.divide(tiling.columns)
        down, across = tasks.corner[0] + down, tasks.corner[1] + across
        total = Register(product.node.name, product.dtype, width)
        term = builder.make("load", (), product.dtype, part.index * area + position + lane, self._meeting)
        adding = (*Scope().compute([term]), MultiplyAdd(total, term, builder.literal(1, product.dtype)))
        row, column = Var("row", product.m - 1), Var("column", product.n - width, 0, width)
        own = (
            Declare(total, 0),
            Loop(part, ZERO, constant(self._slices), 1, adding, unroll=True),
            Bind(row, down),
            Bind(column, across),
            *tasks.finish(
                Scope(branching=not is_scattered),
                builder,
                row.index,
                column.index + lane,
                builder.read(total),
            ),
        )
        tests = [below(position, area), below(down, product.m), below(across, product.n)]
        return (*body, Loop(turn, ZERO, constant(turn.high + 1), 1, guarded(tests, own)))
