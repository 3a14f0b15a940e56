"""A product on a CPU. A work-item sums in a tile of vectors, and finishes each tile while it is at hand.

A block of the right operand stays in the cache while strips of the left one pass by. Constant weights were
packed when the plan was compiled, and any other block is packed here. A vector that would cross the end of
an axis is moved back to end there, so that edges need no code of their own.
"""

from __future__ import annotations

from dataclasses import replace

from ..builder import Builder, closure
from ..index import ZERO, Index, Var, constant, flatten
from ..ir import Block, Buffer, If, Kernel, Loop, Prefetch, Statement, Store, Value
from ..machine import ceil_div, floor_power
from ..products import multiplied
from ..scope import Scope, guarded, stored
from .contraction import LEFT, RIGHT, Contraction, code_size
from .lines import Lines, is_far, over, run_length, whole
from .tiling import Tasks, Tiling, splits_for_accuracy, tile_count

_DEPTH, _DEEPEST = 256, 640
_BLOCK_BYTES = 192 << 10
"""Of the right operand. It shares the second cache with the next block, and with the sums."""
_SUMS_BYTES = 200 << 10
_MOST_ROWS = 576
_SLAB = 48
_FEW_ROWS, _STREAMS = 18, 8
_LONGEST_SUM = 64 * _DEPTH
_TASK_TERMS = 1 << 19
"""Less is not worth another core."""
_SHORT_SUM, _MOST_UNROLLED = 200, 16


class CpuTile:
    def __init__(self, product: Contraction) -> None:
        self.product, machine = product, product.machine
        self.width = min(machine.width(product.dtype.itemsize), floor_power(product.n))
        self.width = self.width if product.weights else product.operand_width(RIGHT, False, self.width)
        # A CPU with 64-byte vectors has 32 registers, and others have 16.
        self.vectors = _even(ceil_div(product.n, self.width), 4 if machine.device.vector_bytes >= 64 else 2)
        if self.vectors == 2 and ceil_div(product.n, self.width) in (3, 9):
            self.vectors = 3
        self.vectors = machine.choose("tile_vectors", self.vectors, lambda n: n * self.width <= product.n)
        height = _height(
            product.m, 6 if machine.device.vector_bytes >= 64 and self.vectors > 1 else 12 // self.vectors
        )
        self.height = machine.choose(
            "tile_height", height, lambda n: n <= product.m and n * self.vectors <= 24
        )
        self._streams = _is_streamed(product)
        """Whether the right operand is read where it lies, a few of its rows at a time."""
        self.panel = self.vectors * self.width
        self.slab = self.height
        """The lines that are packed at a time. Across k, only many use up a cache line."""
        if not product.lies_along_k(LEFT):
            self.slab = _even(product.m, _SLAB // self.height * self.height, self.height)
        self.tasks = tasks = Tasks(product, self._tiling())

        tiling, name = tasks.tiling, product.node.name
        self._left = Lines(product, self.slab, tiling.depth)
        self._panels = tiling.columns // self.panel
        if product.weights:
            self._right = product.packed(product.dtype, self.width, self.vectors)
        else:
            shape = self._panels, tiling.depth + 1, self.panel
            self._right = Buffer(f"{name}/right", product.dtype, shape, "private")
        tiles = tiling.rows // self.height * self._panels if tasks.steps > 1 else 1
        self._sums = Buffer(f"{name}/sums", product.dtype, (tiles, self.height, self.panel), "private")

    def _tiling(self) -> Tiling:
        """Tiles as large as the caches allow, then smaller until the cores have equal shares."""
        product, units = self.product, self.product.machine.device.compute_units
        size, terms = product.dtype.itemsize, product.batches * max(product.m, 8) * product.n * product.k
        wanted = min(units, max(terms // _TASK_TERMS, 1))
        deepest = min(max(_BLOCK_BYTES // (product.n * size), _DEPTH), _DEEPEST)
        depth = self._depth(product.machine.choose("tile_depth", deepest, lambda n: n < 2 * product.k))
        columns = _even(
            product.n, max(_BLOCK_BYTES // (depth * size * self.panel), 1) * self.panel, self.panel
        )
        if self._streams:
            depth = _STREAMS
            columns = _even(
                product.n, _SUMS_BYTES // (4 * product.m * size * self.panel) * self.panel, self.panel
            )
        most_rows = _MOST_ROWS
        if depth < product.k:  # A block that is packed here must serve more rows to pay.
            most_rows = min(_SUMS_BYTES * (1 if product.weights else 3) // (columns * size), most_rows)
        rows = _even(product.m, max(most_rows // self.slab, 1) * self.slab, self.slab)
        splits = 1 if product.is_layer else splits_for_accuracy(product, _LONGEST_SUM)
        most_splits = 1 if product.is_layer else product.k // (4 * _DEPTH)
        while self._balance(rows, columns, splits, wanted) < 0.93:
            if max(rows, columns) <= 128 and splits < most_splits:
                splits += 1
            elif rows > self.slab and (rows >= columns or columns == self.panel):
                rows = _even(product.m, rows - self.slab, self.slab)
            elif columns > self.panel:
                columns = _even(product.n, columns - self.panel, self.panel)
            else:
                break
        return Tiling(rows, columns, depth, splits)

    def _balance(self, rows: int, columns: int, splits: int, cores: int) -> float:
        count = tile_count(self.product, rows, columns) * splits
        return count / (cores * ceil_div(count, cores))

    def _depth(self, most: int) -> int:
        k, run = self.product.k, run_length(self.product)
        if k <= most:
            return k
        if run <= most:
            return _even(k // run, most // run) * run
        parts = (part for part in range(most, most // 4, -1) if run < k and run % part == 0)
        return next(parts, _even(k, most, 16))

    def kernel(self) -> Kernel:
        product, tasks, tiling = self.product, self.tasks, self.tasks.tiling
        step, slab = Var("step", tasks.steps - 1), Var("slab", tiling.rows // self.slab - 1)
        first, top = tasks.first_k(step.index), tasks.corner[0] + slab.index * self.slab
        slabs = (*self._left.pack(top, first), self._multiply(step, slab))
        steps = (*self._pack_right(first), over(slab, tasks.corner[0], product.m, self.slab, slabs))
        return tasks.on_cpu((whole(step, steps),))

    def _column(self, offset: Index) -> Index:
        """The first column of the vector at an offset in the tile."""
        return (self.tasks.corner[1] + offset).clamp(0, self.product.n - self.width)

    def _right_at(self, panel: Index, first: Index, k: Index) -> Index:
        if self._right.is_on_chip:
            return flatten((panel, k, ZERO), self._right.shape)
        panel += self.tasks.corner[1] // self.panel
        return flatten((self.product.batch.index, panel, first + k, ZERO), self._right.shape)

    def _right_value(self, builder: Builder, panel: Index, vector: int, k: Index) -> Value:
        product, column = self.product, self._column(panel * self.panel + vector * self.width)
        value = product.operand(builder, RIGHT, column + builder.lane.index, k.clamp(0, product.k - 1))
        return builder.cast(value, product.dtype)

    def _read_right(self, builder: Builder, panel: Index, vector: int, first: Index, k: Index) -> Value:
        if self._streams:
            return self._right_value(builder, panel, vector, first + k)
        address = self._right_at(panel, first, k) + builder.lane.index + vector * self.width
        return builder.make("load", (), self.product.dtype, address, self._right)

    def _pack_right(self, first: Index) -> Block:
        product, builder = self.product, Builder(self.width)
        if product.weights or self._streams:
            return ()
        panel, k = Var("panel", self._panels - 1), Var("k", self.tasks.tiling.depth - 1)
        stores, lanes = [], builder.lane if self.width > 1 else None
        for vector in range(self.vectors):
            value = self._right_value(builder, panel.index, vector, first + k.index)
            address = self._right_at(panel.index, first, k.index) + builder.lane.index + vector * self.width
            stores.append(Store(self._right, address, value, lanes))
        loops = [(k, first, product.k, 1), (panel, self.tasks.corner[1], product.n, self.panel)]
        inner, outer = loops if product.lies_along_k(RIGHT) else loops[::-1]
        return (over(*outer, [over(*inner, stored(Scope(), stores))]),)

    def _multiply(self, step: Var, slab: Var) -> Statement:
        product, tasks, dtype, depth = self.product, self.tasks, self.product.dtype, self.tasks.tiling.depth
        first, top = tasks.first_k(step.index), tasks.corner[0] + slab.index * self.slab
        builder = Builder(self.width)
        builder.node, lane = product.node.name, builder.lane.index
        panel, k = Var("panel", self._panels - 1), Var("k", depth - 1)
        strip = Var("strip", self.slab // self.height - 1)
        number = slab.index * (strip.high + 1) + strip.index
        lines = (strip.index * self.height + line for line in range(self.height))
        rows = [self._left.read(builder, top, line, first, k) for line in lines]
        columns = [
            self._read_right(builder, panel.index, vector, first, k.index) for vector in range(self.vectors)
        ]
        stop = (first * -1 + product.k).clamp(0, depth)
        unroll = product.machine.choose("unroll", 1, lambda n: n <= depth)
        sums, (*body, loop) = multiplied(
            builder, product.node.name, rows, columns, k, stop, unroll * (unroll > 1)
        )
        assert isinstance(loop, Loop)
        ahead = *self._fetch(step, panel, number, k), *self._left.fetch(top, k)
        body.append(replace(loop, body=(*ahead, *loop.body)))

        tile = (number * self._panels + panel.index) * (self.height * self.panel) if step.high else ZERO
        fresh, added, lanes = [], [], builder.lane if self.width > 1 else None
        for place, value in enumerate(value for own in sums for value in own):
            address = tile + lane + place * self.width
            total = builder.apply("add", builder.make("load", (), dtype, address, self._sums), value)
            fresh.append(Store(self._sums, address, value, lanes))
            added.append(Store(self._sums, address, total, lanes))
        begin = stored(Scope(), fresh)
        body += [If((step.index - 1,), stored(Scope(), added), begin)] if step.high else begin
        finish = self._finish(top + strip.index * self.height, panel.index * self.panel, tile)
        body += guarded([step.index - step.high], [finish])
        panels = over(panel, tasks.corner[1], product.n, self.panel, body)
        return over(strip, top, product.m, self.height, [panels])

    def _fetch(self, step: Var, panel: Var, strip: Index, k: Var) -> Block:
        """Weights come from far away. Each strip asks for its share of the next block, line by line."""
        tasks, tiling, size = self.tasks, self.tasks.tiling, self.product.dtype.itemsize
        across = ceil_div(self.product.n, tiling.columns)
        if not self.product.weights or tasks.steps * across == 1:
            return ()
        later, following = (step.index + 1).divide(tasks.steps)
        moved = (tasks.corner[1] // tiling.columns + later) % across * self._panels
        start = self._right_at(
            panel.index + moved - tasks.corner[1] // self.panel, following * tiling.depth, ZERO
        )
        shares = min(floor_power(tiling.rows // self.height), self.panel)
        stride = max(self.panel // shares, 1)
        start += (strip.clamp(0, shares - 1) * tiling.depth + k.index) * stride
        return tuple(Prefetch(self._right, start + offset) for offset in range(0, stride, 64 // size))

    def _finish(self, top: Index, first: Index, tile: Index) -> Statement:
        """Lines past the end have the sums of the last, so storing them again does no harm."""
        product, tasks = self.product, self.tasks
        builder = Builder(tasks.finish_width(self.width))
        line, vector = Var("line", self.height - 1), Var("vector", self.vectors - 1)
        piece, offset = Var("piece", self.width // builder.width - 1), first + vector.index * self.width
        within = piece.index + builder.lane.index
        address = tile + line.index * self.panel + vector.index * self.width + within
        total = builder.make("load", (), product.dtype, address, self._sums)
        row, column = (top + line.index).clamp(0, product.m - 1), self._column(offset)
        repeated = tasks.corner[1] + offset - column if product.n % self.width else None
        if piece.high:
            body = tasks.finish(Scope(), builder, row, column + within, total)
            body = (Loop(piece, repeated or ZERO, constant(self.width), 1, body),)
        else:
            body = tasks.finish(Scope(), builder, row, column + within, total, repeated)
        # After a short sum the loops would show. Unrolled, the sums stay in registers.
        is_light = (
            not piece.high and product.k <= _SHORT_SUM and code_size(product.epilogue) <= _MOST_UNROLLED
        )
        if product.n % self.panel:
            vectors, is_light = over(vector, tasks.corner[1] + first, product.n, self.width, body), False
        else:
            vectors = whole(vector, body, is_light)
        return whole(line, [*self._fetch_below(top + line.index, first), vectors], is_light)

    def _fetch_below(self, row: Index, offset: Index) -> Block:
        """What the next strip's epilogue reads and writes of large arrays, such as a residual."""
        product, builder = self.product, Builder()
        if self.tasks.parts or product.m <= self.height:
            return ()
        row, column = (row + self.height).clamp(0, product.m - 1), Var("column", product.n - 1)
        effects = product.effects(builder, row, column.index, builder.literal(0, product.dtype))
        loads = (v for v in closure(effect.value for effect in effects) if v.op == "load" and not v.needs)
        places = [Prefetch(load.detail, load.index) for load in loads if load.index]
        stores = (effect.statement(builder.lane) for effect in effects)
        places += (Prefetch(one.buffer, one.index, True) for one in stores if isinstance(one, Store))
        return tuple(
            replace(place, index=place.index.substitute({column: self._column(offset + start)}))
            for place in places
            if is_far(place.buffer) and place.index.stride(column) == 1
            for start in range(0, self.panel, 64 // place.buffer.dtype.itemsize)
        )


def _is_streamed(product: Contraction) -> bool:
    """So few rows use a large right operand that packing it would take longer than the sums."""
    is_plain = code_size(product.prologues[RIGHT]) == 1 and not product.lies_along_k(RIGHT)
    is_large = product.n * product.dtype.itemsize >= 2048 and _DEPTH <= product.k <= _LONGEST_SUM
    return is_plain and is_large and product.m <= _FEW_ROWS and not product.weights


def _even(extent: int, most: int, multiple: int = 1) -> int:
    """The size of the fewest equal pieces of at most about `most` that cover an extent."""
    return ceil_div(ceil_div(extent, ceil_div(extent, most)), multiple) * multiple


def _height(rows: int, most: int) -> int:
    """Of a strip. Lower ones may waste less at the end, but do less for each load."""
    if rows <= most:
        return rows
    return min(range(most, most * 2 // 3 - 1, -1), key=lambda h: ceil_div(rows, h) * (h + most / 8))
