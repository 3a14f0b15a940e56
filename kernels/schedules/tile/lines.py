"""How a CPU brings some lines of the left operand within reach of its sums.

An operand behind sliding windows has short runs of neighbouring elements, such as the channels of a pixel.
Its k is taken apart into a tap and a place in the run, so that divisions and tests are made once for a run.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from ..builder import Builder, closure
from ..index import ZERO, Derived, Index, Var, constant, flatten, unflatten
from ..ir import Bind, Block, Buffer, If, Loop, Prefetch, Statement, Store, Value
from ..machine import ceil_div, floor_power
from ..scope import Scope, below, stored
from .contraction import LEFT, Contraction, code_size

_MOST_UNROLLED = 160
_AHEAD_BYTES = 2048


def is_far(buffer: Buffer) -> bool:
    """Whether an array is too large to be in the nearest caches."""
    return math.prod(buffer.shape) * buffer.dtype.itemsize >= 1 << 20


def digits(values: Sequence[Value], axis: Var) -> list[int]:
    """The extents into which indices take an axis apart, the slowest first."""
    extents, index, left = [], axis.index, axis.high + 1
    atoms = {atom for value in values if value.index for atom in value.index.atoms()}
    while moduli := [
        atom.n
        for atom in atoms
        if isinstance(atom, Derived) and atom.op != "clamp" and atom.inner == index
        if 1 < atom.n < left and left % atom.n == 0
    ]:
        extents.append(min(moduli))
        index, left = index // extents[-1], left // extents[-1]
    return [left, *reversed(extents)]


def run_length(product: Contraction) -> int:
    """How many consecutive k make a run. A step takes whole runs, or a part that divides one."""
    return digits(product.prologues[LEFT], product.axes[3])[-1]


class Lines:
    """`count` lines by `depth`. Lines past the end repeat the last."""

    def __init__(self, product: Contraction, count: int, depth: int) -> None:
        self.product, self.count, self.depth = product, count, depth
        self.along_k = product.lies_along_k(LEFT)
        self._margin = product.machine.width(product.dtype.itemsize)
        """Room before a packed line, for a vector that was moved back."""
        lines, length = (count, depth) if self.along_k else (depth, count)
        shape = lines, (ceil_div(length, self._margin) + 1) * self._margin
        self._buffer = Buffer(f"{product.node.name}/left", product.dtype, shape, "private")
        (first, *others), k = product.prologues[LEFT], product.axes[3]
        is_plain = not others and first.op == "load" and first.dtype == product.dtype
        self._is_direct = is_plain and first.index is not None and first.index.stride(k) == 1

    def read(self, builder: Builder, top: Index, line: Index, first: Index, k: Var) -> Value:
        """An element, after `pack`. The caller keeps `first + k` inside the operand."""
        product = self.product
        if not self._is_direct:
            return builder.make("load", (), product.dtype, self._at(line, k.index), self._buffer)
        start = product.operand(builder, LEFT, (top + line).clamp(0, product.m - 1), ZERO)
        assert start.index is not None
        return builder.make("load", (), product.dtype, start.index + first + k.index, start.detail)

    def fetch(self, top: Index, k: Var) -> Block:
        """Lines that are read where they lie, one after the other in a large array, are asked for ahead: the
        processor foresees no streams that are so close together."""
        product, load = self.product, self.product.prologues[LEFT][0]
        if not (
            self._is_direct and load.index and self.depth == product.k == load.index.stride(product.axes[1])
        ):
            return ()
        if not is_far(load.detail):
            return ()
        start = load.index.substitute({product.axes[1]: top, product.axes[3]: ZERO})
        ahead = max(self.count * self.depth, _AHEAD_BYTES // product.dtype.itemsize)
        return (Prefetch(load.detail, start + k.index * self.count + ahead),)

    def pack(self, top: Index, first: Index) -> Block:
        if self._is_direct:
            return ()
        run = run_length(self.product)
        if self.along_k and run < self.product.k and (self.depth % run == 0 or run % self.depth == 0):
            return self._by_runs(top, first, min(run, self.depth))
        return self._by_vectors(top, first)

    def _at(self, line: Index, k: Index) -> Index:
        major, minor = (line, k) if self.along_k else (k, line)
        return major * self._buffer.shape[1] + minor + self._margin

    def _store(self, builder: Builder, point: Sequence[Index], place: Sequence[Index]) -> Store:
        value = builder.cast(self.product.operand(builder, LEFT, *point), self.product.dtype)
        return Store(self._buffer, self._at(*place), value, builder.lane if builder.width > 1 else None)

    def _by_vectors(self, top: Index, first: Index) -> Block:
        product = self.product
        axes = [(top, product.m, self.count), (first, product.k, self.depth)]
        (start, extent, count), (origin, length, span) = axes if self.along_k else axes[::-1]
        width = product.operand_width(LEFT, self.along_k, min(self._margin, floor_power(length)))
        builder = Builder(width)
        line, vector = Var("line", count - 1), Var("vector", ceil_div(span, width) - 1)
        major = (start + line.index).clamp(0, extent - 1)
        minor = (origin + vector.index * width).clamp(0, length - width) + builder.lane.index
        within = (
            minor - origin if length % width or span % width else vector.index * width + builder.lane.index
        )
        order = 1 if self.along_k else -1
        store = self._store(builder, (major, minor)[::order], (line.index, within)[::order])
        body: list[Statement] = [over(vector, origin, length, width, stored(Scope(), [store]))]
        if self.along_k:
            return (whole(line, body),)
        if product.m % self.count:
            spare, reader = Var("spare", self.count - 1), Builder()
            filled = (top * -1 + product.m).clamp(1, self.count)
            last = reader.make("load", (), product.dtype, self._at(filled - 1, line.index), self._buffer)
            copy = Store(self._buffer, self._at(spare.index, line.index), last, None)
            body.append(Loop(spare, filled, constant(self.count), 1, stored(Scope(), [copy])))
        return (over(line, start, extent, 1, body),)

    def _by_runs(self, top: Index, first: Index, run: int) -> Block:
        product, line = self.product, Var("line", self.count - 1)
        extents = digits(product.prologues[LEFT], product.axes[1])
        places = [Var(f"place{number}", extent - 1) for number, extent in enumerate(extents)]
        bound = map(Bind, places, unflatten((top + line.index).clamp(0, product.m - 1), extents))

        def taps(variables: Sequence[Var], unroll: bool = False) -> tuple[Statement, list[Value]]:
            row = flatten([variable.index for variable in variables], extents)
            return self._taps(line.index, row, first, run, unroll)

        body, values = taps(places)
        # Tests for every few elements cost more than the copy. Most lines need none, and get their own code.
        if run < self._margin and (inner := _interior(values, places)):
            size = code_size(closure(taps(inner)[1])) * self.depth // run
            moved = [(own, place) for own, place in zip(inner, places, strict=True) if own is not place]
            tests = [
                test
                for own, place in moved
                for test in (place.index - own.low, below(place.index, own.high + 1))
                if test.low < 0
            ]
            fast = (*(Bind(own, place.index) for own, place in moved), taps(inner, size <= _MOST_UNROLLED)[0])
            body = If(tuple(tests), fast, (body,) if tests else ())
        return (whole(line, [*bound, body]),)

    def _taps(
        self, line: Index, row: Index, first: Index, run: int, unroll: bool
    ) -> tuple[Statement, list[Value]]:
        """One line, and the values that make a vector of it."""
        product = self.product
        tap, number = Var("tap", self.depth // run - 1), Var("number", product.k // run - 1)
        width = min(self._margin, floor_power(run))
        while True:
            builder, vector = Builder(width), Var("vector", ceil_div(run, width) - 1)
            within = (vector.index * width).clamp(0, run - width) + builder.lane.index
            store = self._store(builder, (row, number.index * run + within), (line, tap.index * run + within))
            values = closure([store.value])
            if width == 1 or not any(_is_by_lane(value, builder.lane) for value in values):
                break
            width = 1
        body = [Bind(number, first // run + tap.index), *_around(vector, store)]
        loop = over(tap, first // run, number.high + 1, 1, body)
        return Loop(tap, ZERO, loop.stop, 1, loop.body, unroll and not loop.stop.terms), values


def _is_by_lane(value: Value, lane: Var) -> bool:
    return bool(value.lanes and value.index and (value.op == "test" or value.index.stride(lane) != 1))


def _around(vector: Var, store: Store) -> Block:
    """The stores of a run. A choice that is the same for all of it, such as padding, is made outside."""
    tests, value = [], store.value
    while (
        value.op == "choose"
        and value.args[2] is store.value.args[2]
        and (test := value.args[0]).index is not None
        and not (test.needs or test.lanes or vector in test.variables)
    ):
        tests.append(test.index)
        value = value.args[1]

    def loop(chosen: Value) -> Block:
        return (whole(vector, stored(Scope(), [Store(store.buffer, store.index, chosen, store.lanes)])),)

    return (If(tuple(tests), loop(value), loop(store.value.args[2])),) if tests else loop(value)


def _interior(values: Sequence[Value], places: Sequence[Var]) -> list[Var] | None:
    """The places, each narrowed to where its tests hold whatever the other variables are."""

    def limits(place: Var) -> Iterator[tuple[int, int]]:
        yield place.low, place.high
        for test in (value.index for value in values if value.op == "test" and value.index):
            if factor := test.stride(place):
                least = (test - place.index * factor).low
                yield (ceil_div(-least, factor), place.high) if factor > 0 else (0, least // -factor)

    inner = []
    for place in places:
        lows, highs = zip(*limits(place), strict=True)
        if max(lows) > min(highs):
            return None
        is_same = (max(lows), min(highs)) == (place.low, place.high)
        inner.append(place if is_same else Var(f"inner_{place.name}", min(highs), max(lows)))
    share = math.prod((own.high + 1 - own.low) / (p.high + 1) for own, p in zip(inner, places, strict=True))
    return inner if share >= 0.5 else None


def whole(variable: Var, body: Sequence[Statement], unroll: bool = False) -> Loop:
    return Loop(variable, ZERO, constant(variable.high + 1), 1, tuple(body), unroll)


def over(variable: Var, start: Index, extent: int, size: int, body: Sequence[Statement]) -> Loop:
    """A loop over the pieces of a size from `start` on, but for those that lie wholly past the extent."""
    left = (start * -1 + extent).clamp(0, (variable.high + 1) * size)
    return Loop(variable, ZERO, (left + (size - 1)) // size, 1, tuple(body))
