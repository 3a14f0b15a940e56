"""A GPU's work-group brings a slice of an operand into local memory, while it multiplies the slice before."""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import partial, reduce

from ..builder import BOOL, Builder, closure
from ..index import ZERO, Index, Var, constant
from ..ir import Block, Buffer, Loop, Store, Value
from ..scope import Scope, below, stored
from .contraction import LEFT, code_size
from .tiling import Tasks

_MOST_AHEAD = 16
"""Loads whose results wait in registers."""
_MOST_REPEATED = 800


class Selecting(Builder):
    """For scalar code without branches. Drivers take exponential time over a long run of nested choices, such
    as a loop of assignments leaves, so the tests of one choice are joined."""

    def choose(self, tests: Iterable[Index], inside: Value, outside: Value) -> Value:
        holds = [self.make("test", (), BOOL, test) for test in tests if test.low < 0]
        if not holds:
            return inside
        return self.apply("choose", reduce(partial(self.apply, "logical_and"), holds), inside, outside)


class Stage:
    """Past the end of k it holds zeros. Past the end of the outer index it repeats what came before."""

    def __init__(self, tasks: Tasks, side: int, item: Var, for_matrices: bool, k_is_minor: bool) -> None:
        self.tasks, self.side, self.item = tasks, side, item
        product, tiling = tasks.product, tasks.tiling
        self.size = tiling.rows if side == LEFT else tiling.columns
        self._along_k = product.lies_along_k(side)
        self.k_is_minor = k_is_minor or (for_matrices and self._along_k)
        dtype = product.graph[product.node.inputs[side]].dtype if for_matrices else product.dtype
        self._rounds = for_matrices and dtype.itemsize == 4

        # The padding puts the lines that a warp reads or writes at once in different banks.
        lines, length = (self.size, tiling.depth) if self.k_is_minor else (tiling.depth, self.size)
        vector = 16 // dtype.itemsize
        padding = 8 if for_matrices and not self.k_is_minor else vector
        name = f"{product.node.name}/{'left' if side == LEFT else 'right'}"
        self.buffer = Buffer(name, dtype, (2 if tasks.steps > 1 else 1, lines, length + padding), "local")

        share = self.size * tiling.depth // (item.high + 1)
        self._extent = product.k if self._along_k else product.extent(side)
        self._width = min(vector, share, tiling.depth)
        if dtype.itemsize > 2:  # Vectors of float16 are staged whole, and if need be gathered.
            self._width = product.operand_width(side, self._along_k, math.gcd(self._width, self._extent))
        self._turns = share // self._width

    def at(self, step: Index, outer: Index, k: Index) -> Index:
        copies, lines, pitch = self.buffer.shape
        major, minor = (outer, k) if self.k_is_minor else (k, outer)
        return (step % copies * lines + major) * pitch + minor

    def fill(self, step: Index) -> Block:
        turn = Var("turn", self._turns - 1)
        body = stored(Scope(branching=False), [self._store(self._builder(), step, turn.index)])
        return (Loop(turn, ZERO, constant(self._turns), 1, body, unroll=self._is_light),)

    def fill_ahead(self, step: Index) -> tuple[Block, Block]:
        """The loads, to start early; and the rest of `fill`."""
        if not self._is_light:
            return (), self.fill(step)
        builder, scope = self._builder(), Scope(branching=False)
        stores = [self._store(builder, step, constant(turn)) for turn in range(self._turns)]
        loads = [value for value in closure(store.value for store in stores) if value.op == "load"]
        return scope.compute(loads[:_MOST_AHEAD]), stored(scope, stores)

    @property
    def _is_light(self) -> bool:
        product = self.tasks.product
        most = _MOST_REPEATED * (2 if product.is_layer else 1)  # A padding's tests build quickly.
        return code_size(product.prologues[self.side]) * self._turns <= most

    def _builder(self) -> Builder:
        return Builder(self._width) if self._width > 1 else Selecting()

    def _store(self, builder: Builder, step: Index, turn: Index) -> Store:
        tasks, product, width, lane = self.tasks, self.tasks.product, self._width, builder.lane.index
        vectors = (tasks.tiling.depth if self._along_k else self.size) // width
        line, vector = (turn * (self.item.high + 1) + self.item.index).divide(vectors)
        outer, k = (line, vector * width + lane) if self._along_k else (vector * width + lane, line)

        def inside(index: Index, extent: int) -> Index:
            if builder.lane in index.variables and extent % width == 0:
                return (index - lane).clamp(0, extent - width) + lane
            return index.clamp(0, extent - 1)

        place = tasks.first_k(step.clamp(0, tasks.steps - 1)) + k
        across = inside(tasks.corner[self.side] + outer, product.extent(self.side))
        value = product.operand(builder, self.side, across, inside(place, product.k))
        value = builder.cast(value, self.buffer.dtype)
        if self._rounds:
            value = builder.apply("tf32", value)
        tested = place - lane if self._along_k and product.k % width == 0 else place
        value = builder.choose([below(tested, product.k)], value, builder.literal(0, value.dtype))
        return Store(self.buffer, self.at(step, outer, k), value, builder.lane if width > 1 else None)
