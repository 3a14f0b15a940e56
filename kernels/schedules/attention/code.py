"""The kernel: a strip of rows meets the keys and values a block at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial

from ..builder import Builder, closure
from ..cost import too_scattered
from ..index import ZERO, Index, Var, constant
from ..ir import Bind, Block, Buffer, Kernel, Loop, Nest, Statement, Store, Value
from ..machine import ceil_div
from ..products import multiplied
from ..scope import Scope, stored
from .layout import Layout
from .softmax import Softmax
from .structure import Operand
from .sweeps import Pass

_KEYS, _VALUES = 0, 1
_WIDEST = 16


class Code:
    def __init__(self, layout: Layout, row_values: Sequence[Value], results: Sequence[Value]) -> None:
        """The values are those of one score and of one result, without vectors."""
        self.layout, self.structure, self._results = layout, layout.structure, results
        structure = layout.structure
        self._softmax = Softmax(layout, self._width(row_values, structure.row, min(layout.lines, _WIDEST)))
        self._queries = layout.by_rows("queries", layout.dtypes[0], structure.depth.high + 1)
        self._sums = layout.by_rows("sums", layout.dtypes[1], layout.columns)
        self._operands = structure.keys, structure.values
        self._along_keys = [self._lies_along_outer(operand) for operand in self._operands]

    def kernel(self) -> Kernel:
        layout, softmax = self.layout, self._softmax
        group = Var("group", layout.tasks - 1)
        body: list[Statement] = [
            *map(Bind, (self.structure.batch, layout.strip), group.index.divide(layout.strip.high + 1)),
            layout.each_panel([*self._stage_queries(), *self._clear(), *softmax.start()]),
        ]
        for passes in softmax.sweeps:
            turn = self._turn(passes, weighs=passes is softmax.sweeps[-1])
            body.append(Loop(layout.block, ZERO, constant(layout.block.high + 1), 1, turn))
        waits = layout.barrier if softmax.reduced else ()
        body.append(layout.each_panel([*softmax.finish(), *waits, *self._finish()]))
        return Kernel((Nest(group, tuple(body)),), layout.item)

    def _turn(self, passes: Sequence[Pass], weighs: bool) -> Block:
        layout, barrier = self.layout, self.layout.barrier
        keys, values = self._stage(_KEYS), self._stage(_VALUES) if weighs else ()
        scores, softmax, weigh = self._score(), self._softmax.run(passes), self._weigh() if weighs else ()
        if layout.is_cpu:
            return (*keys, *values, layout.each_panel([*scores, *softmax, *weigh]))
        second = (*barrier, *weigh) if weighs else ()
        return (*keys, *barrier, *scores, *barrier, *values, *softmax, *second, *barrier)

    def _width(self, values: Sequence[Value], along: Var, wanted: int) -> int:
        """A GPU's neighbouring work-items take neighbouring scalars."""
        return wanted if self.layout.is_cpu and not too_scattered(values, along, _WIDEST) else 1

    def _prologue(self, operand: Operand) -> list[Value]:
        return closure([self.structure.operand(Builder(), operand, operand.outer.index, operand.inner.index)])

    def _lies_along_outer(self, operand: Operand) -> bool:
        indices = [value.index for value in self._prologue(operand) if value.op == "load" and value.index]
        whole = [index for index in indices if {operand.outer, operand.inner} <= index.variables]
        outer, inner = (sum(i.stride(v) in (1, -1) for i in whole) for v in (operand.outer, operand.inner))
        return outer > inner

    def _store(self, builder: Builder, array: Buffer, address: Index, value: Value) -> Block:
        lanes = builder.lane if builder.width > 1 else None
        store = Store(array, address, builder.cast(value, array.dtype), lanes)
        return stored(Scope(branching=self.layout.is_cpu), [store])

    def _stage_queries(self) -> Block:
        layout, queries, depth = self.layout, self.structure.queries, self.structure.depth
        builder = Builder(self._width(self._prologue(queries), queries.outer, layout.width(layout.dtypes[0])))
        vector = Var("vector", layout.lines // builder.width - 1)
        line = vector.index * builder.width + builder.lane.index
        value = self.structure.operand(builder, queries, layout.first_row + line, depth.index)
        body = self._store(builder, self._queries, layout.at(self._queries, depth.index, line), value)
        return layout.each([depth, vector] if self._lies_along_outer(queries) else [vector, depth], body)

    def _clear(self) -> Block:
        layout, builder = self.layout, Builder(self.layout.width(self._sums.dtype))
        if not layout.block.high:
            return ()
        column, vector = Var("column", layout.columns - 1), Var("vector", layout.lines // builder.width - 1)
        address = layout.at(self._sums, column.index, vector.index * builder.width + builder.lane.index)
        zero = builder.literal(0, self._sums.dtype)
        return layout.each([column, vector], self._store(builder, self._sums, address, zero))

    def _spans(self, side: int) -> tuple[int, int]:
        return self.layout.keys, self.layout.columns if side == _VALUES else self.structure.depth.high + 1

    def _staged_at(self, side: int, key: Index, element: Index) -> Index:
        keys, elements = map(self.layout.staged_pitch, self._spans(side))
        return element * keys + key if self._along_keys[side] else key * elements + element

    def _stage(self, side: int) -> Block:
        """In the order in which the operand lies. Past its end, the array repeats what came before."""
        layout, operand, along_keys = self.layout, self._operands[side], self._along_keys[side]
        axes = [
            *zip((operand.outer, operand.inner), (layout.first_key, ZERO), self._spans(side), strict=True)
        ]
        (major, top, count), (minor, start, span) = axes[::-1] if along_keys else axes
        width = math.gcd(layout.machine.width(layout.dtypes[side].itemsize), minor.high + 1, start.multiple)
        builder = Builder(1 if too_scattered(self._prologue(operand), minor, _WIDEST) else width)
        line, vector = Var("line", count - 1), Var("vector", ceil_div(span, builder.width) - 1)
        offset, lane = vector.index * builder.width, builder.lane.index
        source = (
            (top + line.index).clamp(0, major.high),
            (start + offset).clamp(0, minor.high + 1 - builder.width),
        )
        point, place = (source[0], source[1] + lane), (line.index, offset + lane)
        if along_keys:
            point, place = point[::-1], place[::-1]
        value = self.structure.operand(builder, operand, *point)
        body = self._store(builder, layout.staged(side), self._staged_at(side, *place), value)
        return layout.each([line, vector], body)

    def _score(self) -> Block:
        layout, depth = self.layout, self.structure.depth
        scores, at = layout.scores(layout.dtypes[0]), partial(self._staged_at, _KEYS, element=depth.index)
        return self._multiply(_KEYS, at, self._queries, depth, constant(depth.high + 1), scores)

    def _weigh(self) -> Block:
        layout, key = self.layout, Var("k", self.layout.keys - 1)
        weights, at = layout.scores(layout.dtypes[1]), partial(self._staged_at, _VALUES, key.index)
        return self._multiply(_VALUES, at, weights, key, layout.valid, self._sums)

    def _multiply(
        self, side: int, at: Callable[[Index], Index], rows: Buffer, k: Var, stop: Index, result: Buffer
    ) -> Block:
        """Staged scalars times vectors of `rows`, a tile of registers at a time."""
        layout, dtype, height = self.layout, result.dtype, self.layout.heights[side]
        builder = Builder(layout.width(dtype))
        builder.node = (self.structure.first, self.structure.second)[side].name
        vectors = layout.lines // builder.width if layout.is_cpu else 1
        down = Var("down", result.shape[1] // height - 1)
        across = Var("across", layout.lines // (vectors * builder.width) - 1)
        if layout.is_cpu or self._along_keys[side] == (side == _KEYS):
            elements = [down.index * height + number for number in range(height)]
        else:  # Neighbouring work-items read neighbouring lines, which lie in different banks.
            elements = [down.index + number * (down.high + 1) for number in range(height)]
        lines = [(across.index + number) * builder.width + builder.lane.index for number in range(vectors)]

        def load(array: Buffer, address: Index) -> Value:
            return builder.make("load", (), dtype, address, array)

        scalars = [load(layout.staged(side), at(element)) for element in elements]
        factors = [load(rows, layout.at(rows, k.index, line)) for line in lines]
        sums, body = multiplied(builder, builder.node, scalars, factors, k, stop, 4 if layout.is_cpu else 8)
        stores, scale = [], self._softmax.scale
        for element, own in zip(elements, sums, strict=True):
            for line, total in zip(lines, own, strict=True):
                address, value = layout.at(result, element, line), total
                if side == _VALUES and scale:
                    factor = load(scale, layout.at(scale, ZERO, line))
                    value = builder.apply("fma", load(result, address), factor, total)
                elif side == _VALUES and layout.block.high:
                    value = builder.apply("add", load(result, address), total)
                stores.append(Store(result, address, value, builder.lane if builder.width > 1 else None))
        return layout.each([down, across], (*body, *stored(Scope(), stores)))

    def _finish(self) -> Block:
        layout, structure = self.layout, self.structure
        columns = structure.column.high + 1
        builder = Builder(self._width(self._results, structure.column, math.gcd(columns, 8)))
        builder.node = structure.second.name
        line, vector = Var("line", layout.lines - 1), Var("vector", columns // builder.width - 1)
        column = vector.index * builder.width + builder.lane.index
        sources = {name: (array, ZERO) for name, array in self._softmax.reduced.items()}
        sources[structure.second.name] = self._sums, column
        given = {
            name: builder.make("load", (), array.dtype, layout.at(array, element, line.index), array)
            for name, (array, element) in sources.items()
        }
        effects = structure.results(builder, layout.first_row + line.index, column, given)
        values = Scope().compute([effect.value for effect in effects])
        return layout.each([line, vector], (*values, *(effect.statement(builder.lane) for effect in effects)))
