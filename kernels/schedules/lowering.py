"""The value of a subgraph at an index. Every schedule gets its arithmetic here."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from itertools import product
from typing import TypeAlias

import numpy as np

from ..graph.graph import Graph
from ..graph.kinds import HOST, REDUCTIONS, VIEWS
from ..graph.node import Node, Shape
from .builder import BOOL, INT64, Builder
from .index import ZERO, Index, Loaded, Var, constant, flatten, unflatten
from .ir import Buffer, Value
from .ranges import value_range
from .reductions import reduce_row, reduce_terms
from .windows import is_small_window

Point: TypeAlias = tuple[Index, ...]
Steps: TypeAlias = Generator[tuple[str, Point], Value, Value]
"""A rule yields the (node, index) pairs that it needs, so that deep graphs need no recursion."""


class Lowering:
    """Computes the nodes of a group, and loads all others."""

    def __init__(
        self,
        graph: Graph,
        members: Collection[str],
        builder: Builder,
        strict: bool,
        lanes_in_rows: bool = False,
    ) -> None:
        self.graph, self.members, self.builder, self.strict = graph, members, builder, strict
        self.lanes_in_rows = lanes_in_rows
        """Whether the lanes of a vector run along a reduced row, or else across rows."""
        self.columns: dict[int, Var] = {}
        self.reductions: list[tuple[Node, Point]] = []
        """Every reduction met, and where."""
        self.windowed: Mapping[str, int] = {}
        """Nodes to compute only at every `width`-th column from this offset, and to shift into place."""
        self._known: dict[tuple[str, Point], Value] = {}

    def column(self, extent: int) -> Index:
        """The position within a row. Rows of one length share it, and so share what they compute."""
        width = self.builder.width if self.lanes_in_rows else 1
        if extent not in self.columns:
            name = f"col{len(self.columns) + 1}" if self.columns else "col"
            self.columns[extent] = Var(name, extent - width, multiple=1 if extent % width else width)
        return self.columns[extent].index + (self.builder.lane.index if self.lanes_in_rows else ZERO)

    def value(self, name: str, point: Point) -> Value:
        stack = [((name, point), self._steps(self.graph[name], point))]
        answer = self._known.get((name, point))
        if answer is not None:
            return answer
        while True:
            request, steps = stack[-1]
            self.builder.node = request[0]
            try:
                request = next(steps) if answer is None else steps.send(answer)
            except StopIteration as stop:
                result: Value = stop.value
                answer = self._known[stack.pop()[0]] = result
                if not stack:
                    return result
            else:
                answer = self._known.get(request)
                if answer is None:
                    stack.append((request, self._steps(self.graph[request[0]], request[1])))

    def scattered(self, node: Node, point: Point) -> Point:
        """The element of a `scatter_add` that its value at a point is added to."""
        rank = len(point) - (len(node.shape) - len(node.inputs[2:]))
        reads = [
            self.value(name, _broadcast(point[:rank], self.graph[name].shape)) for name in node.inputs[2:]
        ]
        indices = (_as_index(self, read, n) for read, n in zip(reads, node.shape, strict=False))
        return (*indices, *point[rank:])

    def _steps(self, node: Node, point: Point) -> Steps:
        if node.op == "literal":
            return self.builder.literal(node.attrs["value"], node.dtype)
        if node.op in HOST:
            return self.builder.make("scalar", (), node.dtype, detail=node.name)
        if 0 in node.shape:
            return self.builder.literal(0, node.dtype)
        if node.op in VIEWS:
            return (yield node.inputs[0], _behind_view(node, self.graph[node.inputs[0]].shape, point))
        if node.name not in self.members:
            return self.builder.load(Buffer(node.name, node.dtype, node.shape), point)
        if node.op == "iota":
            return self.builder.cast(self.builder.position(flatten(point, node.shape)), node.dtype)
        if node.name in self.windowed and (shift := self._shift(node, point)):
            first = yield node.name, (*point[:-1], point[-1] - shift)
            second = yield node.name, (*point[:-1], point[-1] + (self.builder.width - shift))
            if first.lanes and second.lanes:
                return self.builder.make("window", (first, second), node.dtype, detail=shift)
        rule = _reduction if node.op in REDUCTIONS else _MOVEMENTS.get(node.op, _elementwise)
        return (yield from rule(self, node, point))

    def _shift(self, node: Node, point: Point) -> int:
        lane = self.builder.lane
        if [index.stride(lane) for index in point[::-1]] != [1] + [0] * (len(point) - 1):
            return 0
        return (point[-1].offset - self.windowed[node.name]) % self.builder.width

    def shifted_nodes(self, least: int, span: int) -> dict[str, int]:
        """The nodes computed at `least` columns or more within a span, and the first offset of each."""
        offsets: dict[str, set[int]] = {}
        for name, point in self._known:
            if name in self.members and point:
                offsets.setdefault(name, set()).add(point[-1].offset)
        return {
            name: min(own)
            for name, own in offsets.items()
            if len(own) >= least and max(own) - min(own) <= span
        }


def _broadcast(point: Point, shape: Shape) -> Point:
    tail = point[len(point) - len(shape) :]
    if 1 not in shape:
        return tail
    return tuple(ZERO if extent == 1 else index for index, extent in zip(tail, shape, strict=True))


def _behind_view(node: Node, shape: Shape, point: Point) -> Point:
    if node.op == "broadcast":
        return _broadcast(point, shape)
    if node.op == "transpose":
        return tuple(point[node.attrs["axes"].index(axis)] for axis in range(len(shape)))
    if node.op == "window":
        moved = list(point[: len(shape)])
        for axis, offset in zip(node.attrs["axes"], point[len(shape) :], strict=True):
            moved[axis] += offset
        return tuple(moved)
    if node.op == "slice":
        slices = zip(point, node.attrs["starts"], node.attrs["steps"], strict=True)
        return tuple(index * int(step) + int(start) for index, start, step in slices)
    # A reshape mixes only the axes between two places where the shapes agree.
    behind: list[Index] = []
    new = old = first_new = first_old = 0
    new_size = old_size = 1
    while new < len(node.shape) or old < len(shape):
        if old == len(shape) or (new < len(node.shape) and new_size <= old_size):
            new_size, new = new_size * node.shape[new], new + 1
        else:
            old_size, old = old_size * shape[old], old + 1
        if new_size == old_size:
            flat = flatten(point[first_new:new], node.shape[first_new:new])
            behind += unflatten(flat, shape[first_old:old])
            first_new, first_old = new, old
    return tuple(behind)


def _elementwise(lowering: Lowering, node: Node, point: Point) -> Steps:
    builder = lowering.builder
    args = []
    for name, loop in zip(node.inputs, node.attrs["loop"], strict=True):
        value = yield name, _broadcast(point, lowering.graph[name].shape)
        args.append(builder.cast(value, np.dtype(loop)))
    if node.op in ("astype", "copy"):
        return builder.cast(args[0], node.dtype)
    side = _contracted_side(lowering, node)
    if side is None or args[side].op != "multiply":
        return builder.make(node.op, args, node.dtype)
    (a, b), c = args[side].args, args[1 - side]
    if node.op == "subtract":
        a, c = (a, builder.apply("negative", c)) if side == 0 else (builder.apply("negative", a), c)
    return builder.apply("fma", a, b, c)


def _contracted_side(lowering: Lowering, node: Node) -> int | None:
    """Which operand of a sum is a product to take into a fused multiply-add.

    The choice is made here and not by the driver, so that a value is the same wherever it is computed.
    A product stays rounded where code may count on an exact cancellation: if it is also used elsewhere, meets
    a maximum or a minimum (`x*s - (x*s).max()` must reach 0), or is subtracted from another product.
    """
    graph = lowering.graph
    if lowering.strict or node.op not in ("add", "subtract") or node.dtype.char not in "fd":
        return None
    products = [graph[name].op in ("multiply", "square", "power") for name in node.inputs]
    if all(products) and (node.op == "subtract" or node.inputs[0] == node.inputs[1]):
        return None
    for side in (1, 0):
        name = node.inputs[side]
        alone = graph.readers[name] == (node.name,) and name not in graph.results
        other = graph[graph.storage[node.inputs[1 - side]]]
        may_cancel = other.name == name or other.op in ("min", "max")
        if graph[name].op == "multiply" and name in lowering.members and alone and not may_cancel:
            return side
    return None


def _reduction(lowering: Lowering, node: Node, point: Point) -> Steps:
    shape, axes = lowering.graph[node.inputs[0]].shape, sorted(node.attrs["axes"])
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    place = dict(enumerate(point)) if len(point) == len(shape) else dict(zip(kept, point, strict=True))
    extent = math.prod(shape[axis] for axis in axes)
    if is_small_window(lowering.graph, node):
        terms = []
        for offsets in product(*(range(shape[axis]) for axis in axes)):
            place.update(zip(axes, map(constant, offsets), strict=True))
            terms.append((yield node.inputs[0], tuple(place[axis] for axis in range(len(shape)))))
        source = lowering.graph[lowering.graph.storage[node.inputs[0]]]
        is_own = lowering.graph.readers[source.name] == (node.name,) and source.name in lowering.members
        fused = is_own and source.op == "multiply" and source.name not in lowering.graph.results
        return reduce_terms(lowering.builder, node, terms, fused and not lowering.strict)
    column, element = ZERO, None
    if extent > 1:
        lowering.reductions.append((node, tuple(place[axis] for axis in kept)))
        column = lowering.column(extent)
    if extent:
        place.update(zip(axes, unflatten(column, [shape[axis] for axis in axes]), strict=True))
        element = yield node.inputs[0], tuple(place[axis] for axis in range(len(shape)))
    return reduce_row(lowering.builder, node, element, column, extent)


def _select(
    builder: Builder, tests: Sequence[Index], inside: tuple[str, Point], outside: tuple[str, Point]
) -> Steps:
    """One of two elements, leaving out the other if the bounds decide."""
    if any(test.high < 0 for test in tests):
        return (yield outside)
    value = yield inside
    if all(test.low >= 0 for test in tests):
        return value
    return builder.choose(tests, value, (yield outside))


def _update(lowering: Lowering, node: Node, point: Point) -> Steps:
    base, value = node.inputs
    tests, within = [], []
    for index, start, step, size in zip(point, *(node.attrs[key] for key in REGION), strict=True):
        distance = (index - start) * (1 if step > 0 else -1)
        position, between = distance.divide(abs(step))
        tests += [distance, distance * -1 + (size - 1) * abs(step), between * -1]
        within.append(position)
    if 0 in node.attrs["sizes"]:
        return (yield base, point)
    inside = _broadcast(tuple(within), lowering.graph[value].shape)
    return (yield from _select(lowering.builder, tests, (value, inside), (base, point)))


def _concatenate(lowering: Lowering, node: Node, point: Point) -> Steps:
    axis, start = node.attrs["axis"], 0
    index = point[axis].clamp(0, node.shape[axis] - 1)
    parts: list[tuple[int, Value]] = []
    for name in node.inputs:
        extent = lowering.graph[name].shape[axis]
        if extent and index.high >= start and index.low < start + extent:
            parts.append((start, (yield name, (*point[:axis], point[axis] - start, *point[axis + 1 :]))))
        start += extent
    while len(parts) > 1:  # A balanced tree of tests.
        pairs = zip(parts[::2], parts[1::2], strict=False)
        joined = [(a[0], lowering.builder.choose([point[axis] - b[0]], b[1], a[1])) for a, b in pairs]
        parts = joined + parts[2 * len(joined) :]
    return parts[0][1]


def _pad(lowering: Lowering, node: Node, point: Point) -> Steps:
    source, mode = lowering.graph[node.inputs[0]], node.attrs["mode"]
    shifted = tuple(index - before for index, before in zip(point, node.attrs["before"], strict=True))
    axes = list(zip(shifted, source.shape, node.shape, strict=True))
    if mode != "constant":
        return (yield source.name, tuple(i if n == padded else _fold(i, n, mode) for i, n, padded in axes))
    tests = [test for i, n, padded in axes if n != padded for test in (i, i * -1 + (n - 1))]
    if source.size == 0:
        tests = [constant(-1)]
    return (yield from _select(lowering.builder, tests, (source.name, shifted), (node.inputs[1], ())))


def _fold(index: Index, n: int, mode: str) -> Index:
    """Bring an index from the padding back into `[0, n)`."""
    if mode == "edge" or n == 1:
        return index.clamp(0, n - 1)
    if mode == "wrap":
        return index % n
    repeated = int(mode == "symmetric")
    half = n - 1 + repeated
    if index.low < -half or index.high >= 2 * half:
        index %= 2 * half
    return index.clamp(0, n - 1) + index.clamp(-repeated, half) - index


def _roll(lowering: Lowering, node: Node, point: Point) -> Steps:
    axes = zip(point, node.attrs["shifts"], node.shape, strict=True)
    return (yield node.inputs[0], tuple((i - shift) % n if shift % n else i for i, shift, n in axes))


def _gather(lowering: Lowering, node: Node, point: Point) -> Steps:
    base = lowering.graph[node.inputs[0]]
    rank = len(point) - (len(base.shape) - len(node.inputs[1:]))
    indices = []
    for name, extent in zip(node.inputs[1:], base.shape, strict=False):
        read = yield name, _broadcast(point[:rank], lowering.graph[name].shape)
        indices.append(_as_index(lowering, read, extent))
    return (yield base.name, (*indices, *point[rank:]))


def _as_index(lowering: Lowering, read: Value, extent: int) -> Index:
    """A separate check reports an index that is out of range. Here it only must not be followed."""
    builder, last = lowering.builder, max(extent - 1, 0)
    if read.op == "load" and read.detail.role == "node" and read.detail.name in lowering.graph.constants:
        known = value_range(lowering.graph, read.detail.name)
        if known.low >= 0 and known.high <= last:
            return Loaded(read, last).index
    dtype = read.dtype if read.dtype.itemsize == 4 and extent < 2**31 else INT64
    index, zero = builder.cast(read, dtype), builder.literal(0, dtype)
    if read.dtype.kind == "i":
        wrapped = builder.apply("add", index, builder.literal(extent, dtype))
        index = builder.apply("where", builder.apply("less", index, zero, dtype=BOOL), wrapped, index)
    return Loaded(builder.apply("clip", index, zero, builder.literal(last, dtype)), last).index


REGION = ("starts", "steps", "sizes")
_MOVEMENTS: dict[str, Callable[[Lowering, Node, Point], Steps]] = {
    "update": _update,
    "concatenate": _concatenate,
    "pad": _pad,
    "roll": _roll,
    "gather": _gather,
}
