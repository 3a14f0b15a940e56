"""A product on a CPU. A work-item packs its operands into private arrays, and sums in a tile of vectors.

A block of the right operand stays in the cache while slabs of the left one pass by. A vector that would
cross the end of an axis is moved back to end there, so that edges need no code of their own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import Block, Buffer, If, Kernel, Loop, Nest, Statement, Store
from ..machine import ceil_div, floor_power
from ..products import multiplied
from ..scope import Scope, guarded, stored
from .contraction import LEFT, RIGHT, Contraction
from .tiling import Tasks, Tiling, splits_for_accuracy, tile_count

_DEPTH = 256
_ROW_BYTES = 1024
"""Of a tile."""
_MOST_ROWS = 576
_SLAB = 48
_LONGEST_SUM = 64 * _DEPTH
_TASK_TERMS = 1 << 20
"""Less is not worth another core."""


class CpuTile:
    def __init__(self, product: Contraction) -> None:
        self.product, machine = product, product.machine
        self.width = min(machine.width(product.dtype.itemsize), floor_power(product.n))
        self.width = product.operand_width(RIGHT, False, self.width)
        # A CPU with 64-byte vectors has 32 registers, and others have 16.
        self.vectors = _even(ceil_div(product.n, self.width), 4 if machine.device.vector_bytes >= 64 else 2)
        self.height = _even(product.m, 6 if self.vectors > 1 else 12)
        self.panel = self.vectors * self.width
        self.slab = _even(product.m, _SLAB // self.height * self.height, self.height)
        self.tasks = tasks = Tasks(product, self._tiling())

        tiling, name = tasks.tiling, product.node.name
        self._along_k = product.lies_along_k(LEFT)
        self._margin = machine.width(product.dtype.itemsize)
        """Room before a packed line, for a vector that was moved back."""
        lines, length = (self.slab, tiling.depth) if self._along_k else (tiling.depth, self.slab)
        shapes = {
            "left": (lines, (ceil_div(length, self._margin) + 1) * self._margin),
            "right": (tiling.columns // self.panel, tiling.depth + 1, self.panel),
            "sums": (tiling.rows if tasks.steps > 1 else self.slab, tiling.columns),
        }
        self._left, self._right, self._sums = (
            Buffer(f"{name}/{role}", product.dtype, shape, "private") for role, shape in shapes.items()
        )

    def _tiling(self) -> Tiling:
        """Tiles as large as the caches allow, then smaller until the cores have equal shares."""
        product, units = self.product, self.product.machine.device.compute_units
        wanted = min(units, max(product.node.size * product.k // _TASK_TERMS, 1))
        rows = _even(product.m, _MOST_ROWS // self.slab * self.slab, self.slab)
        columns = _even(
            product.n, _ROW_BYTES // product.dtype.itemsize // self.panel * self.panel, self.panel
        )
        splits, most_splits = splits_for_accuracy(product, _LONGEST_SUM), product.k // (4 * _DEPTH)
        while (count := tile_count(product, rows, columns) * splits) < 0.85 * wanted * ceil_div(
            count, wanted
        ):
            if max(rows, columns) <= 128 and splits < most_splits:
                splits += 1
            elif rows > self.slab and (rows >= columns or columns == self.panel):
                rows = _even(product.m, rows - self.slab, self.slab)
            elif columns > self.panel:
                columns = _even(product.n, columns - self.panel, self.panel)
            else:
                break
        return Tiling(rows, columns, _even(product.k, _DEPTH, min(16, floor_power(product.k))), splits)

    def kernel(self) -> Kernel:
        product, tasks, tiling = self.product, self.tasks, self.tasks.tiling
        step, slab = Var("step", tasks.steps - 1), Var("slab", tiling.rows // self.slab - 1)
        first, top = tasks.first_k(step.index), tasks.corner[0] + slab.index * self.slab
        kept = slab.index * self.slab if tasks.steps > 1 else ZERO
        slabs = (
            *self._pack_left(top, first),
            self._multiply(top, first, kept, step.index - 1),
            *guarded([step.index - step.high], [self._finish(top, kept)]),
        )
        steps = (self._pack_right(first), _over(slab, tasks.corner[0], product.m, self.slab, slabs))
        task = Var("task", tasks.count - 1)
        body = (*tasks.bind(task.index), Loop(step, ZERO, constant(tasks.steps), 1, steps))

        run = ceil_div(tasks.count, 16 * product.machine.device.compute_units)
        group = Var("group", ceil_div(tasks.count, run) - 1)
        start = group.index * run
        work = Loop(task, start, (start + run).clamp(0, tasks.count), 1, body)
        return Kernel((Nest(group, (*self._clear_left(), work)),), product.machine.item)

    def _clear_left(self) -> Block:
        """Rows past the end are summed and dropped. They must hold no subnormal numbers, which are slow."""
        if self.product.m % self.height == 0:
            return ()
        element = Var("element", math.prod(self._left.shape) - 1)
        store = Store(self._left, element.index, Builder().literal(0, self._left.dtype), None)
        return (Loop(element, ZERO, constant(element.high + 1), 1, (store,)),)

    def _left_at(self, line: Index, k: Index) -> Index:
        major, minor = (line, k) if self._along_k else (k, line)
        return major * self._left.shape[1] + minor + self._margin

    def _pack_left(self, top: Index, first: Index) -> Block:
        product = self.product
        axes = [(top, product.m, self.slab), (first, product.k, self.tasks.tiling.depth)]
        (start, extent, count), (origin, length, span) = axes if self._along_k else axes[::-1]
        width = product.operand_width(LEFT, self._along_k, min(self._margin, floor_power(length)))
        builder = Builder(width)
        line, vector = Var("line", count - 1), Var("vector", ceil_div(span, width) - 1)
        major = (start + line.index).clamp(0, extent - 1)
        minor = (origin + vector.index * width).clamp(0, length - width) + builder.lane.index
        within = (
            minor - origin if length % width or span % width else vector.index * width + builder.lane.index
        )
        point, place = (major, minor), (line.index, within)
        if not self._along_k:
            point, place = (minor, major), (within, line.index)
        value = builder.cast(product.operand(builder, LEFT, *point), product.dtype)
        store = Store(self._left, self._left_at(*place), value, builder.lane if width > 1 else None)
        vectors = _over(vector, origin, length, width, stored(Scope(), [store]))
        return (_over(line, start, extent, 1, [vectors]),)

    def _column(self, offset: Index) -> Index:
        """The first column of the vector at an offset in the tile."""
        return (self.tasks.corner[1] + offset).clamp(0, self.product.n - self.width)

    def _right_at(self, panel: Index, k: Index, vector: int, builder: Builder) -> Index:
        return (panel * self._right.shape[1] + k) * self.panel + vector * self.width + builder.lane.index

    def _pack_right(self, first: Index) -> Statement:
        product, builder = self.product, Builder(self.width)
        panel, k = Var("panel", self._right.shape[0] - 1), Var("k", self.tasks.tiling.depth - 1)
        stores, lanes = [], builder.lane if self.width > 1 else None
        for vector in range(self.vectors):
            column = self._column(panel.index * self.panel + vector * self.width) + builder.lane.index
            value = product.operand(builder, RIGHT, column, (first + k.index).clamp(0, product.k - 1))
            address = self._right_at(panel.index, k.index, vector, builder)
            stores.append(Store(self._right, address, builder.cast(value, product.dtype), lanes))
        loops = [(k, first, product.k, 1), (panel, self.tasks.corner[1], product.n, self.panel)]
        inner, outer = loops if product.lies_along_k(RIGHT) else loops[::-1]
        return _over(*outer, [_over(*inner, stored(Scope(), stores))])

    def _multiply(self, top: Index, first: Index, kept: Index, is_later: Index) -> Statement:
        product, dtype, depth = self.product, self.product.dtype, self.tasks.tiling.depth
        builder = Builder(self.width)
        builder.node = product.node.name
        panel, k = Var("panel", self._right.shape[0] - 1), Var("k", depth - 1)
        strip = Var("strip", self.slab // self.height - 1)
        lines = [strip.index * self.height + number for number in range(self.height)]
        rows = [builder.make("load", (), dtype, self._left_at(line, k.index), self._left) for line in lines]
        columns = [
            builder.make(
                "load", (), dtype, self._right_at(panel.index, k.index, vector, builder), self._right
            )
            for vector in range(self.vectors)
        ]
        stop = (first * -1 + product.k).clamp(0, depth)
        sums, body = multiplied(builder, product.node.name, rows, columns, k, stop)

        fresh, added, lanes = [], [], builder.lane if self.width > 1 else None
        for line, own in zip(lines, sums, strict=True):
            for vector, value in enumerate(own):
                offset = panel.index * self.panel + vector * self.width + builder.lane.index
                address = (kept + line) * self._sums.shape[1] + offset
                total = builder.apply("add", builder.make("load", (), dtype, address, self._sums), value)
                fresh.append(Store(self._sums, address, value, lanes))
                added.append(Store(self._sums, address, total, lanes))
        start = stored(Scope(), fresh)
        body += [If((is_later,), stored(Scope(), added), start)] if is_later.high >= 0 else start
        strips = _over(strip, top, product.m, self.height, body)
        return _over(panel, self.tasks.corner[1], product.n, self.panel, [strips])

    def _finish(self, top: Index, kept: Index) -> Statement:
        product, tasks = self.product, self.tasks
        builder = Builder(tasks.finish_width(self.width))
        line, vector = Var("line", self.slab - 1), Var("vector", tasks.tiling.columns // self.width - 1)
        piece, offset = Var("piece", self.width // builder.width - 1), vector.index * self.width
        within = piece.index + builder.lane.index
        address = (kept + line.index) * self._sums.shape[1] + offset + within
        total = builder.make("load", (), product.dtype, address, self._sums)
        row, column = (top + line.index).clamp(0, product.m - 1), self._column(offset)
        repeated = tasks.corner[1] + offset - column if product.n % self.width else None
        if piece.high:
            body = tasks.finish(Scope(), builder, row, column + within, total)
            body = (Loop(piece, repeated or ZERO, constant(self.width), 1, body),)
        else:
            body = tasks.finish(Scope(), builder, row, column + within, total, repeated)
        return _over(line, top, product.m, 1, [_over(vector, tasks.corner[1], product.n, self.width, body)])


def _even(extent: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal pieces of at most about `most` that cover an extent."""
    return ceil_div(ceil_div(extent, ceil_div(extent, most)), multiple) * multiple


def _over(variable: Var, start: Index, extent: int, size: int, body: Sequence[Statement]) -> Loop:
    """A loop over the pieces of a size from `start` on, but for those that lie wholly past the extent."""
    left = (start * -1 + extent).clamp(0, (variable.high + 1) * size)
    return Loop(variable, ZERO, (left + (size - 1)) // size, 1, tuple(body))
