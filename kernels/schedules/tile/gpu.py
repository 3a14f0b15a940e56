"""A product on a GPU. A work-group has a tile, whose sums stay in the registers of its work-items."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import (
    Barrier,
    Bind,
    Block,
    Buffer,
    Declare,
    Kernel,
    Loop,
    MultiplyAdd,
    Nest,
    Register,
    Statement,
    Store,
    Value,
)
from ..machine import WARP, ceil_div, floor_power
from ..scope import Scope, below, guarded, stored
from .contraction import LEFT, RIGHT, Contraction, code_size
from .staging import Selecting, Stage
from .tiling import Tasks, Tiling, splits_for_accuracy, tile_count

_LONGEST_SUM = 1024
_SHORTEST_SPLIT = 128
_MOST_UNROLLED = 2000


class GpuTile(ABC):
    """A work-item has `sums`: lines of vectors, each of which lies along a row of the tile."""

    matrices = False
    left_along_k = False
    """Whether the left operand is staged with k as its minor index, however it lies in memory."""
    sums: list[list[Register]]

    def __init__(self, product: Contraction, tiling: Tiling, items: int) -> None:
        self.product, self.tasks, self.item = product, Tasks(product, tiling), Var("item", items - 1)
        self.stages = [
            Stage(self.tasks, side, self.item, self.matrices, self.left_along_k and side == LEFT)
            for side in (LEFT, RIGHT)
        ]

    @abstractmethod
    def multiply(self, step: Index) -> Block:
        """Add the product of the staged slices to the sums."""

    @abstractmethod
    def place(self, line: Index, vector: Index) -> tuple[Index, Index]:
        """Where in the tile one of the sums begins."""

    @property
    def buffers(self) -> set[Buffer]:
        """Those in local memory."""
        return {stage.buffer for stage in self.stages}

    @property
    def fits(self) -> bool:
        device = self.product.machine.device
        taken = sum(math.prod(buffer.shape) * buffer.dtype.itemsize + 64 for buffer in self.buffers)
        return taken <= device.local_memory_bytes and self.item.high < device.max_work_group_size

    def kernel(self) -> Kernel:
        tasks = self.tasks
        group, step = Var("group", tasks.count - 1), Var("step", tasks.steps - 1)
        body: list[Statement] = [*tasks.bind(group.index)]
        body += (Declare(register, 0) for line in self.sums for register in line)
        body += (*(each for stage in self.stages for each in stage.fill(ZERO)), Barrier())
        turn = self.multiply(step.index)
        if step.high:  # The last turn stages its own slice again, which costs less than a branch.
            left, right = (stage.fill_ahead(step.index + 1) for stage in self.stages)
            turn = (*left[0], *right[0], *turn, *left[1], *right[1], Barrier())
        body += (Loop(step, ZERO, constant(tasks.steps), 1, turn), *self._finish())
        return Kernel((Nest(group, tuple(body)),), self.item, matrices=self.matrices)

    def _finish(self) -> Block:
        """Through an array, so that the epilogue is written once. Unrolled, that is registers again."""
        product, tasks = self.product, self.tasks
        lines, vectors, width = len(self.sums), len(self.sums[0]), self.sums[0][0].width
        kept = Buffer(f"{product.node.name}/sums", product.dtype, (lines, vectors, width), "private")
        builder, registers = Builder(width), (register for line in self.sums for register in line)
        builder.node = product.node.name
        stores = [
            Store(kept, builder.lane.index + number * width, builder.read(register), builder.lane)
            for number, register in enumerate(registers)
        ]

        is_scattered = tasks.finish_width(width) == 1
        builder = Selecting() if is_scattered else Builder(math.gcd(width, product.n))
        builder.node, lane = product.node.name, builder.lane.index
        line, vector = Var("line", lines - 1), Var("vector", vectors - 1)
        piece = Var("piece", width // builder.width - 1)
        within = piece.index * builder.width
        address = (line.index * vectors + vector.index) * width + within + lane
        row, column = Var("row", product.m - 1), Var("column", product.n - builder.width, 0, builder.width)
        down, across = self.place(line.index, vector.index)
        down, across = tasks.corner[0] + down, tasks.corner[1] + across + within
        body = tasks.finish(
            Scope(branching=not is_scattered),
            builder,
            row.index,
            column.index + lane,
            builder.make("load", (), kept.dtype, address, kept),
        )
        unroll = (1 if tasks.parts else code_size(product.epilogue)) * lines * vectors * (
            piece.high + 1
        ) <= _MOST_UNROLLED
        tests = [below(down, product.m), below(across, product.n)]
        body = guarded(tests, (Bind(row, down), Bind(column, across), *body))
        for variable in (piece, vector, line):
            body = (Loop(variable, ZERO, constant(variable.high + 1), 1, body, unroll),)
        return (*stored(Scope(), stores), *body)


class PlainTile(GpuTile):
    """For each k a work-item reads a few vectors of either operand, and multiplies all by all."""

    def __init__(self, product: Contraction, tiling: Tiling, items: int) -> None:
        super().__init__(product, tiling, items)
        share = tiling.rows * tiling.columns // items
        self._width = product.machine.width(product.dtype.itemsize)
        columns = min(max(floor_power(math.isqrt(share)), self._width), tiling.columns)
        self._rows = share // columns
        self._grid = down, across = tiling.rows // self._rows, tiling.columns // columns
        self._y, self._x = self.item.index.divide(across)
        if across > 8 and down >= 4:  # A warp of 4 by 8 reads least.
            warp, thread = self.item.index.divide(WARP)
            self._y, self._x = warp // (across // 8) * 4 + thread // 8, warp % (across // 8) * 8 + thread % 8
        self.sums = [
            [Register(product.node.name, product.dtype, self._width) for _ in range(columns // self._width)]
            for _ in range(self._rows)
        ]

    @classmethod
    def of(cls, product: Contraction, tiling: Tiling) -> PlainTile:
        """A compute unit with only one tile needs more work-items, so that not all wait at once."""
        area, device = tiling.rows * tiling.columns, product.machine.device
        is_alone = tile_count(product, tiling.rows, tiling.columns) * tiling.splits <= device.compute_units
        items = max(area // 64, min(area // 16, 256 if is_alone else 128), 64)
        return cls(product, tiling, min(items, floor_power(device.max_work_group_size)))

    def place(self, line: Index, vector: Index) -> tuple[Index, Index]:
        run = min(self._rows, self._width)
        row = (line // run * self._grid[0] + self._y) * run + line % run
        return row, (vector * self._grid[1] + self._x) * self._width

    def multiply(self, step: Index) -> Block:
        k, run = Var("k", self.tasks.tiling.depth - 1), min(self._rows, self._width)
        builders, rows = (Builder(run), Builder(self._width)), []
        for builder in builders:
            builder.node = self.product.node.name

        def read(side: int, outer: Index) -> Value:
            stage, builder = self.stages[side], builders[side]
            address = stage.at(step, outer + builder.lane.index, k.index)
            return builder.make("load", (), stage.buffer.dtype, address, stage.buffer)

        for line in range(0, self._rows, run):
            rows += builders[LEFT].lanes_of(read(LEFT, self.place(constant(line), ZERO)[0]))
        columns = [read(RIGHT, self.place(ZERO, constant(vector))[1]) for vector in range(len(self.sums[0]))]
        body = [*Scope().compute(rows), *Scope().compute(columns)]
        for row, line_sums in zip(rows, self.sums, strict=True):
            body += (MultiplyAdd(own, row, column) for own, column in zip(line_sums, columns, strict=True))
        return (Loop(k, ZERO, constant(k.high + 1), 1, tuple(body), unroll=True),)


def gpu_tiling(product: Contraction, largest: int, smallest: int, depth: int, split: bool = True) -> Tiling:
    """The largest tiles that give every compute unit work. Smaller ones go deeper, up to 32."""
    units = product.machine.device.compute_units
    rows, columns = (_side(extent, largest, smallest) for extent in (product.m, product.n))
    splits = splits_for_accuracy(product, _LONGEST_SUM) if split else 1
    while (count := tile_count(product, rows, columns)) * splits < 0.9 * units:
        more = min(2 * units // count, product.k // _SHORTEST_SPLIT)
        if split and rows * columns <= 64 * 64 and more > max(splits, 3):
            splits = more
        elif max(rows, columns) > 32:
            rows, columns = (rows // 2, columns) if rows > columns else (rows, columns // 2)
        else:
            break
    area_bytes = rows * columns * product.dtype.itemsize
    deep = 32 if area_bytes <= 4 << 10 else 16 if area_bytes <= 32 << 10 else 8
    return Tiling(rows, columns, max(min(deep, floor_power(2 * product.k - 1)), depth), splits)


def _side(extent: int, largest: int, smallest: int) -> int:
    """Of a tile. It is halved while that saves a fifth of the work."""
    side = largest
    while side > smallest and ceil_div(extent, side // 2) <= 0.8 * 2 * ceil_div(extent, side):
        side //= 2
    return side
