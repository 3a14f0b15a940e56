"""Values and memory accesses in C."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..graph.node import DType
from ..schedules.index import Index, Var, constant
from ..schedules.ir import Buffer, Register, Store, Value
from .indices import IndexPrinter
from .spelling import Speller
from .text import Text

BOOL = np.dtype(bool)


class ValuePrinter:
    def __init__(self, target: str, index_type: str, in_place: Mapping[str, str]) -> None:
        self.target, self.in_place = target, in_place
        self.text, self.speller = Text(), Speller(target)
        self.index = IndexPrinter(self.text, index_type, self.lane)
        self.buffers: dict[Buffer, str] = {}
        self.written: set[Buffer] = set()
        self.on_chip: dict[Buffer, str] = {}
        self._spare: list[Buffer] = []
        """Arrays on the chip that only earlier nests use. A work-group runs one nest, so they are free."""
        self._standing_for: dict[Buffer, Buffer] = {}
        self.touched: set[str] = set()
        self.scalars: dict[str, tuple[str, DType]] = {}

    def pointer(self, buffer: Buffer, write: bool = False) -> str:
        if buffer.is_on_chip:
            buffer = self._array_for(buffer)
            return self.on_chip.setdefault(buffer, self.text.name(buffer, buffer.name, buffer.role))
        self.touched.add(buffer.name)
        if write and buffer.name in self.in_place:
            buffer = Buffer(self.in_place[buffer.name], buffer.dtype, buffer.shape)
        if buffer not in self.buffers:
            role = "inout" if buffer.name in self.in_place.values() else "out" if write else "in"
            self.buffers[buffer] = self.text.name(buffer, buffer.name, role)
        if write:
            self.written.add(buffer)
        return self.buffers[buffer]

    def next_nest(self) -> None:
        self._spare, self._standing_for = list(self.on_chip), {}

    def _array_for(self, buffer: Buffer) -> Buffer:
        if buffer not in self._standing_for:
            kind = buffer.role, buffer.dtype, buffer.shape
            array = next((one for one in self._spare if (one.role, one.dtype, one.shape) == kind), buffer)
            if array in self._standing_for.values():
                array = replace(buffer, name=f"{buffer.name}/{len(self.on_chip)}")
            self._spare = [one for one in self._spare if one != array]
            self._standing_for[buffer] = array
        return self._standing_for[buffer]

    def register(self, register: Register) -> str:
        return self.text.name(register, register.node, "kept" if register.length else "acc")

    def name(self, value: Value) -> str:
        if value.op == "literal":
            return self.speller.literal(value.detail, value.dtype)
        if value.op == "scalar":
            name = self.text.name(value.detail, value.detail, "arg")
            self.scalars[value.detail] = name, value.dtype
            return name
        if value.op == "test" and value.index and not value.lanes:
            return f"({self.index.test(value.index)})"
        return self.text.name(value, value.node, "val" if value.op in ("load", "window") else "")

    def operand(self, value: Value, width: int) -> str:
        name = self.name(value)
        return name if value.width == width else self.speller.splat(name, value.dtype, width)

    def lane(self, value: Value, lane: int | None) -> str:
        name = self.name(value)
        return name if lane is None or not value.lanes else self.speller.lane(name, value.dtype, lane)

    def declare(self, value: Value, expression: str) -> None:
        # Clang's time grows exponentially with a chain of `const` vectors that choose among each other.
        qualifier = "" if value.width > 1 and " ? " in expression else "const "
        self.text.line(
            f"{qualifier}{self.speller.ctype(value.dtype, value.width)} {self.name(value)} = {expression};"
        )

    def expression(self, value: Value) -> str:
        if value.index is not None:
            return {"load": self._load, "position": self._position, "test": self._test}[value.op](
                value, value.index
            )
        if value.op == "register":
            return self.register(value.detail)
        if value.op == "exact":
            return self.name(value.args[0])
        if value.op == "lane":
            return self.lane(value.args[0], value.detail)
        if value.op == "window":
            lanes = range(value.detail, value.detail + value.width)
            parts = [self.lane(value.args[lane // value.width], lane % value.width) for lane in lanes]
            return self.speller.pack(parts, value.dtype)
        if value.op == "choose" and not value.args[0].lanes:
            then, otherwise = (self.operand(arm, value.width) for arm in value.args[1:])
            return f"{self.name(value.args[0])} ? {then} : {otherwise}"
        args = [self.operand(arg, value.width) for arg in value.args]
        op = "where" if value.op == "choose" else value.op
        if op == "divide" and self.speller.divides_by_scalars(value.dtype, value.width):
            divisor = value.args[1]
            if divisor.op == "literal" and abs(np.frexp(divisor.detail)[0]) == 0.5:
                return f"{args[0]} / {args[1]}"  # The compiler makes an exact product of it.
            if divisor.width == 1:
                return self.speller.divide_by(args[0], self.name(divisor), value.width)
        return self.speller.operation(op, args, [arg.dtype for arg in value.args], value.dtype, value.width)

    def lanes_from(self, first: Index, width: int) -> str:
        """A mask of the lanes from `first` on."""
        return f"((int{width})({', '.join(map(str, range(width)))}) >= (int)({self.index(first)}))"

    def _each(self, index: Index, lanes: Var) -> list[tuple[Index, int]]:
        return [(index.substitute({lanes: constant(lane)}), lane) for lane in range(lanes.high + 1)]

    def _aligned(self, start: Index, width: int) -> bool:
        """The runtime aligns buffers for the GPU targets. A CPU works on arrays wherever they lie."""
        return self.target != "cpu" and start.multiple % width == 0

    def _load(self, value: Value, index: Index) -> str:
        pointer, lanes = self.pointer(value.detail), value.lanes
        if lanes is None:
            return self.speller.load(pointer, self.index(index), value.dtype, 1, False)
        if index.stride(lanes) == 1:
            start = index - lanes.index
            if value.detail.is_on_chip:
                return self._on_chip(value.detail, start, value.width)
            aligned = self._aligned(start, value.width)
            return self.speller.load(pointer, self.index(start), value.dtype, value.width, aligned)
        each = self._each(index, lanes)
        parts = [self.speller.load(pointer, self.index(at, lane), value.dtype, 1, False) for at, lane in each]
        return self.speller.pack(parts, value.dtype)

    def _on_chip(self, buffer: Buffer, start: Index, width: int, stored: str = "") -> str:
        """A vector of a private or local array, or the statement that stores one."""
        address = f"{self.pointer(buffer)} + ({self.index(start)})"
        if start.multiple % width:
            return f"vstore{width}({stored}, 0, {address});" if stored else f"vload{width}(0, {address})"
        vector = f"*(__{buffer.role} {self.speller.ctype(buffer.dtype, width)} *)({address})"
        return f"{vector} = {stored};" if stored else vector

    def _position(self, value: Value, index: Index) -> str:
        if value.lanes is None:
            return f"(long)({self.index(index)})"
        return self._vector(index, value.lanes, "long")

    def _test(self, value: Value, index: Index) -> str:
        assert value.lanes
        if max(-index.low, index.high) < 2**31:
            return f"{self._vector(index, value.lanes, 'int')} >= 0"
        return f"convert_int{value.width}({self._vector(index, value.lanes, 'long')} >= 0)"

    def _vector(self, index: Index, lanes: Var, ctype: str) -> str:
        vector, stride = f"({ctype}{lanes.high + 1})", index.stride(lanes)
        if stride is None:
            parts = (f"({ctype})({self.index(at, lane)})" for at, lane in self._each(index, lanes))
            return f"{vector}({', '.join(parts)})"
        steps = ", ".join(str(lane * stride) for lane in range(lanes.high + 1))
        return f"({vector}({steps}) + ({ctype})({self.index(index - lanes.index * stride)}))"

    def store(self, store: Store) -> None:
        lanes, value = store.lanes, store.value
        pointer = self.pointer(store.buffer, write=True)
        if lanes is None:
            self.text.line(
                self.speller.store(pointer, self.index(store.index), self.name(value), value.dtype, 1, False)
            )
        elif store.index.stride(lanes) != 1:
            self._store_lanes(store, lanes, pointer)
        elif store.first_lane is None:
            self._store_vector(store, lanes, pointer)
        else:
            with self.text.block(f"if ({self.index(store.first_lane)} == 0)"), self.index.scope():
                self._store_vector(store, lanes, pointer)
            with self.text.block("else"), self.index.scope():
                self._store_lanes(store, lanes, pointer)

    def _store_vector(self, store: Store, lanes: Var, pointer: str) -> None:
        start, width, dtype = store.index - lanes.index, lanes.high + 1, store.value.dtype
        if store.buffer.is_on_chip:
            self.text.line(self._on_chip(store.buffer, start, width, self.operand(store.value, width)))
            return
        at, value = self.index(start), self.operand(store.value, width)
        if store.stream and dtype.itemsize >= 4 and width * dtype.itemsize >= 16:
            self.text.line(
                f"FK_STREAM({self.speller.storage(dtype, width)}, {width}, {value}, {pointer} + ({at}));"
            )
        else:
            self.text.line(self.speller.store(pointer, at, value, dtype, width, self._aligned(start, width)))

    def _store_lanes(self, store: Store, lanes: Var, pointer: str) -> None:
        for at, lane in self._each(store.index, lanes):
            value = self.lane(store.value, lane)
            statement = self.speller.store(pointer, self.index(at, lane), value, store.value.dtype, 1, False)
            guard = "" if store.first_lane is None else f"if ({self.index(store.first_lane)} <= {lane}) "
            self.text.line(guard + statement)
