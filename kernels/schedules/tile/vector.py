"""A large matrix by a vector on a CPU, which is all reading. Several lines of the matrix are read at once, so
that the processor has as many streams in flight, and no addition waits for the one before."""

from __future__ import annotations

from functools import partial, reduce

from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import Block, Buffer, Declare, Kernel, Loop, MultiplyAdd, Register, Statement, Store, Value
from ..machine import ceil_div
from ..scope import Scope, stored
from .contraction import LEFT, RIGHT, Contraction, code_size
from .lines import over, whole
from .tiling import Tasks, Tiling

_STREAMS = 4
_LEAST_ELEMENTS, _SHORTEST, _LONGEST = 1 << 18, 64, 1 << 14
_MOST_OUTER = 4096
_MOST_CODE = 8


class VectorTile:
    def __init__(self, product: Contraction) -> None:
        self.product, self._side = product, LEFT if product.n == 1 else RIGHT
        self._extent, self._along_k = product.extent(self._side), product.lies_along_k(self._side)
        self._width, units = (
            product.machine.width(product.dtype.itemsize),
            product.machine.device.compute_units,
        )
        share = ceil_div(self._extent, units * ceil_div(self._extent, units * _MOST_OUTER))
        self._size = _STREAMS if self._along_k else ceil_div(max(share, _SHORTEST), 16) * 16
        sides = (self._size, 1) if self._side == LEFT else (1, self._size)
        self.tasks = Tasks(product, Tiling(*sides, product.k))
        self._corner = self.tasks.corner[self._side]
        self._sums = Buffer(f"{product.node.name}/sums", product.dtype, (self._size,), "private")

    @staticmethod
    def suits(product: Contraction) -> bool:
        """A small product shares its launch with other work, and a long sum is more exact, in `rows`."""
        extent = product.m * product.n
        return (
            extent * product.k >= _LEAST_ELEMENTS
            and min(extent, product.k) >= _SHORTEST
            and product.k <= _LONGEST
            and all(code_size(prologue) <= _MOST_CODE for prologue in product.prologues)
        )

    def kernel(self) -> Kernel:
        product, tasks = self.product, self.tasks
        builder, place = Builder(), Var("place", self._size - 1)
        outer = (self._corner + place.index).clamp(0, self._extent - 1)
        total = builder.make("load", (), product.dtype, place.index, self._sums)
        point = (outer, ZERO) if self._side == LEFT else (ZERO, outer)
        finish = over(place, self._corner, self._extent, 1, tasks.finish(Scope(), builder, *point, total))
        sums = self._dots() if self._along_k else self._multiples()
        return tasks.on_cpu((*sums, finish))

    def _factors(self, builder: Builder, outer: Index, k: Index) -> tuple[Value, Value]:
        """Of the matrix, and of the vector."""
        product = self.product
        matrix = builder.cast(product.operand(builder, self._side, outer, k), product.dtype)
        return matrix, builder.cast(product.operand(builder, 1 - self._side, ZERO, k), product.dtype)

    def _dots(self) -> Block:
        """Lanes run along k. What is left of it is summed one by one."""
        product, body = self.product, list[Statement]()
        lines = [(self._corner + line).clamp(0, self._extent - 1) for line in range(_STREAMS)]
        middle, totals = product.k - product.k % self._width, [list[Value]() for _ in lines]
        joiner = Builder(self._width)
        joiner.node = product.node.name
        for width, start, stop in ((self._width, 0, middle), (1, middle, product.k)):
            if start < stop:
                builder, k, scope = Builder(width), Var("k", stop - width, start, width), Scope()
                turn: list[Statement] = []
                for line, own in zip(lines, totals, strict=True):
                    register = Register(product.node.name, product.dtype, width)
                    factors = self._factors(builder, line, k.index + builder.lane.index)
                    turn += (*scope.compute(factors), MultiplyAdd(register, *factors))
                    body.append(Declare(register, 0))
                    own += joiner.lanes_of(joiner.read(register)) if width > 1 else [joiner.read(register)]
                body.append(Loop(k, constant(start), constant(stop), width, tuple(turn)))
        sums = (reduce(partial(joiner.apply, "add"), own) for own in totals)
        return (
            *body,
            *stored(Scope(), [Store(self._sums, constant(n), s, None) for n, s in enumerate(sums)]),
        )

    def _multiples(self) -> Block:
        """Lanes run along the result, to which multiples of a few lines of the matrix are added at a time."""
        product, place = self.product, Var("place", self._size - 1)
        body = [whole(place, [Store(self._sums, place.index, Builder().literal(0, product.dtype), None)])]
        filled = (self._corner * -1 + self._extent).clamp(0, self._size)
        middle = product.k - product.k % _STREAMS
        for count, start, stop in ((_STREAMS, 0, middle), (1, middle, product.k)):
            if start < stop:
                k, vectors = Var("k", stop - count, start, count), filled // self._width * self._width
                loops = [self._added(k, count, self._width, ZERO, vectors)]
                loops += [self._added(k, count, 1, vectors, filled)] if self._extent % self._width else []
                body.append(Loop(k, constant(start), constant(stop), count, tuple(loops)))
        return tuple(body)

    def _added(self, k: Var, count: int, width: int, start: Index, stop: Index) -> Statement:
        builder, place = Builder(width), Var("place", self._size - width, 0, width)
        outer = (self._corner + place.index).clamp(0, self._extent - width) + builder.lane.index
        pairs = [self._factors(builder, outer, k.index + line) for line in range(count)]
        address = place.index + builder.lane.index
        total = builder.apply("multiply", *pairs[0])
        for pair in pairs[1:]:
            total = builder.apply("fma", *pair, total)
        total = builder.apply("add", builder.make("load", (), total.dtype, address, self._sums), total)
        store = Store(self._sums, address, total, builder.lane if width > 1 else None)
        return Loop(place, start, stop, width, stored(Scope(), [store]))
