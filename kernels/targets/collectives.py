"""Combining a partial result across the lanes of a vector, and across the work-items of a row."""

from __future__ import annotations

from ..graph.node import DType
from ..schedules.ir import Combine
from ..schedules.machine import WARP
from .values import ValuePrinter

_RADIX = 4
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


class Collectives:
    def __init__(self, values: ValuePrinter, local_size: int) -> None:
        self.values, self.text, self.speller, self.local_size = (
            values,
            values.text,
            values.speller,
            local_size,
        )
        self.scratch: dict[tuple[str, int], tuple[str, int]] = {}
        """Local arrays, by element type and length: their names and bytes."""

    def combine(self, statement: Combine) -> None:
        value, register = statement.value, statement.register
        op, dtype, width = value.detail.combine, value.dtype, register.width
        result = self.values.register(register)
        while width > value.width:
            width //= 2
            halves = [f"{result}.lo", f"{result}.hi"]
            if width == 1:
                halves = [self.speller.lane(result, dtype, lane) for lane in (0, 1)]
            result = self.text.name(object(), value.node, f"x{width}")
            self.text.line(
                f"{self.speller.ctype(dtype, width)} {result} = {self._apply(op, halves, dtype, width)};"
            )
        if statement.items > 1:
            by_shuffles = self.values.target == "nvidia" and statement.stride == 1 and width == 1
            (self._shuffle if by_shuffles else self._tree)(statement, result)
        self.values.declare(value, result)

    def _apply(self, op: str, args: list[str], dtype: DType, width: int) -> str:
        return self.speller.operation(op, args, [dtype, dtype], dtype, width)

    def _local(self, statement: Combine, length: int) -> str:
        value = statement.value
        key = self.speller.ctype(value.dtype, value.width), length
        size = length * value.width * max(value.dtype.itemsize, 4)
        return self.scratch.setdefault(key, (self.text.name(key, "row", "shared"), size))[0]

    def _tree(self, statement: Combine, result: str) -> None:
        """Rounds in which every work-item combines the same few partial results as its peers.

        No barrier stands in a loop or after a test on `item`: PoCL miscompiles those.
        """
        value, line = statement.value, self.text.line
        shared, reach = self._local(statement, self.local_size), statement.stride
        while (count := min(_RADIX, statement.items * statement.stride // reach)) > 1:
            line(f"{shared}[item] = {result};")
            line(_BARRIER)
            first = f"item & ~{(count - 1) * reach}"
            line(f"{result} = {shared}[{first}];")
            for other in range(1, count):
                pair = [result, f"{shared}[({first}) + {other * reach}]"]
                line(f"{result} = {self._apply(value.detail.combine, pair, value.dtype, value.width)};")
            line(_BARRIER)
            reach *= count

    def _shuffle(self, statement: Combine, result: str) -> None:
        """Butterflies within each warp. Every lane adds the same pairs, and so gets the same bits."""
        warps, line = statement.items // WARP, self.text.line
        self._butterfly(statement, result, min(statement.items, WARP))
        if warps > 1:
            shared = self._local(statement, self.local_size // WARP)
            line(f"if (item % {WARP} == 0) {shared}[item / {WARP}] = {result};")
            line(_BARRIER)
            line(f"{result} = {shared}[item / {statement.items} * {warps} + item % {warps}];")
            line(_BARRIER)
            self._butterfly(statement, result, warps)

    def _butterfly(self, statement: Combine, result: str, lanes: int) -> None:
        value = statement.value
        ctype = self.speller.ctype(value.dtype, 1)
        if value.dtype.itemsize == 8:
            halves = ", ".join(f"fk_swap(as_int2({result}).{half}, reach)" for half in "xy")
            other = f"as_{ctype}((int2)({halves}))"
        elif value.dtype.kind == "f":
            other = f"as_float(fk_swap(as_int({result}), reach))"
        else:
            other = f"({ctype})fk_swap((int){result}, reach)"
        self.text.line("#pragma unroll")
        with self.text.block(f"for (int reach = {lanes // 2}; reach > 0; reach /= 2)"):
            self.text.line(f"const {ctype} other = {other};")
            self.text.line(
                f"{result} = {self._apply(value.detail.combine, [result, 'other'], value.dtype, 1)};"
            )
