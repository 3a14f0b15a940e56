"""Makes values, sharing equal ones, and keeps every load inside its buffer."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..graph.node import DType, Shape
from .index import Index, Loaded, Var, flatten
from .ir import Buffer, Register, Value

BOOL, INT64 = np.dtype(bool), np.dtype(np.int64)
MAX_VALUES = 20_000


class TooLargeError(Exception):
    """The kernel would take minutes to build."""


class Builder:
    def __init__(self, width: int = 1, aligned: bool = False, limit: float = math.inf) -> None:
        self.lane = Var("lane", width - 1)
        self.width = width
        self.aligned = aligned
        """Whether to load only whole, aligned vectors where that is possible."""
        self.limit = limit
        """How many values it makes before it raises TooLargeError."""
        self.node = ""
        """The node that new values are made for."""
        self.epoch = 0
        """Loads from memory that the kernel also writes are shared only within one epoch."""
        self.repeat = 0
        """Other loads are shared until this changes."""
        self.values: dict[tuple[Any, ...], Value] = {}
        self.reads: dict[Value, tuple[Index, ...]] = {}
        """The index of each load by axis, before it is kept in bounds."""
        self._addresses: dict[tuple[Shape, tuple[Index, ...]], Index] = {}

    def make(
        self,
        op: str,
        args: Sequence[Value],
        dtype: DType,
        index: Index | None = None,
        detail: Any = None,
        bound: frozenset[Var] = frozenset(),
        varies: frozenset[Var] = frozenset(),
    ) -> Value:
        # The repr tells -0.0 from 0.0, and makes NaN equal to itself.
        key = (op, *args, dtype, index, repr(detail) if op == "literal" else detail)
        if op == "load":
            key += (self.repeat if detail.role == "node" else self.epoch,)
        if (known := self.values.get(key)) is not None:
            return known
        if len(self.values) >= self.limit:
            raise TooLargeError
        needs = args = tuple(args)
        variables = varies | index.variables if index else varies
        for arg in args:
            if not arg.variables <= variables:  # Most values share their set with an operand.
                variables = variables | arg.variables if variables else arg.variables
        if bound:
            variables -= bound
        if index:
            needs += tuple(atom.value for atom in index.atoms() if isinstance(atom, Loaded))
        depth = (max([need.depth for need in needs]) if needs else 0) + (op == "reduce")
        lanes = self.lane if self.lane in variables else None
        value = self.values[key] = Value(
            op, args, dtype, index, detail, variables, self.node, len(self.values), needs, depth, lanes
        )
        return value

    def literal(self, number: Any, dtype: DType) -> Value:
        with np.errstate(all="ignore"):
            return self.make("literal", (), dtype, detail=dtype.type(number))

    def apply(self, op: str, *args: Value, dtype: DType | None = None) -> Value:
        """An elementwise operation, by default of its last argument's dtype."""
        return self.make(op, args, args[-1].dtype if dtype is None else dtype)

    def cast(self, value: Value, dtype: DType) -> Value:
        return value if value.dtype == dtype else self.make("astype", (value,), dtype)

    def read(self, register: Register, varies: Iterable[Var] = ()) -> Value:
        """What a register holds. It is never computed outside the loops over `varies`."""
        lanes = [self.lane] if register.width > 1 else []
        return self.make("register", (), register.dtype, detail=register, varies=frozenset((*varies, *lanes)))

    def lanes_of(self, vector: Value) -> list[Value]:
        if self.width == 1:
            return [vector]
        bound = frozenset([self.lane])
        return [self.make("lane", (vector,), vector.dtype, detail=n, bound=bound) for n in range(self.width)]

    def position(self, index: Index) -> Value:
        return self.make("position", (), INT64, index)

    def choose(self, tests: Iterable[Index], inside: Value, outside: Value) -> Value:
        """`inside` where all tests are at least 0."""
        for test in reversed([test for test in tests if test.low < 0]):
            inside = self.apply("choose", self.make("test", (), BOOL, test), inside, outside)
        return inside

    def load(self, buffer: Buffer, indices: Sequence[Index]) -> Value:
        """An element. An index may lie outside, in an arm that is not taken; any element will do then."""
        if math.prod(buffer.shape) == 0:
            return self.literal(0, buffer.dtype)
        value = self._aligned_load(buffer, indices) if self.aligned and indices else None
        if value is None:
            value = self._load(buffer, indices)
        self.reads[value] = tuple(indices)
        return value

    def _load(self, buffer: Buffer, indices: Sequence[Index]) -> Value:
        inside = [index.clamp(0, extent - 1) for index, extent in zip(indices, buffer.shape, strict=True)]
        return self.make("load", (), buffer.dtype, self.address(tuple(inside), buffer.shape), buffer)

    def address(self, point: tuple[Index, ...], shape: Shape) -> Index:
        """The position in C order, kept inside the array. A kernel's arrays mostly share a few."""
        if (found := self._addresses.get((shape, point))) is None:
            found = self._addresses[shape, point] = flatten(point, shape).clamp(0, math.prod(shape) - 1)
        return found

    def _aligned_load(self, buffer: Buffer, indices: Sequence[Index]) -> Value | None:
        """Consecutive lanes as a window on one or two aligned vectors, which neighbouring loads share."""
        *leading, last = indices
        if any(self.lane in index.variables for index in leading):
            # The lanes may still be consecutive in memory, across a short last axis.
            sizes = zip(indices, buffer.shape, strict=True)
            if len(indices) == 1 or any(index.low < 0 or index.high >= n for index, n in sizes):
                return None
            leading, last, extent = [], flatten(indices, buffer.shape), math.prod(buffer.shape)
        else:
            extent = buffer.shape[-1]
        shift = last.offset % self.width
        start = last - self.lane.index - shift
        if last.stride(self.lane) != 1 or extent % self.width or start.multiple % self.width:
            return None
        rows = [index.clamp(0, n - 1) for index, n in zip(leading, buffer.shape, strict=False)]
        row = flatten(rows, buffer.shape[: len(rows)]) * extent
        vectors = []
        for first in (start, start + self.width)[: 2 if shift else 1]:
            address = row + first.clamp(0, extent - self.width) + self.lane.index
            vectors.append(self.make("load", (), buffer.dtype, address, buffer))
        return self.make("window", vectors, buffer.dtype, detail=shift) if shift else vectors[0]


def closure(values: Iterable[Value], stop: Any = ()) -> list[Value]:
    """The values and all that they need, in topological order, leaving out those in `stop`."""
    found: set[Value] = set()
    pending = list(values)
    while pending:
        value = pending.pop()
        if value not in found and value not in stop:
            found.add(value)
            pending.extend(value.needs)
    return sorted(found, key=lambda value: value.number)
