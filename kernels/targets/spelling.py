"""Types, values, operations and memory accesses as OpenCL C, with NumPy's meaning at every vector width.

In registers float16 is a `float` that holds a half-precision value. A bool is an `int` that is 0 or 1, and a
vector of them is an `intN` mask of 0 and -1. Nothing spelled here traps or is undefined for any operand, so
lanes that are not in use may hold anything.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..graph.node import DType
from ..graph.ops import ELEMENTWISE
from .helpers import Helpers
from .spelling_types import integer_type, lanes, literal, register_dtype, register_type, wrapping_type

TARGETS = ("cpu", "gpu", "nvidia")

_BOOL, _UINT8, _UINT16 = np.dtype(np.bool_), np.dtype(np.uint8), np.dtype(np.uint16)
_INT32, _INT64, _UINT64 = np.dtype(np.int32), np.dtype(np.int64), np.dtype(np.uint64)
_FLOAT16, _FLOAT32, _FLOAT64 = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.float64)

# Given half-precision operands, these give a half-precision value with no rounding.
_EXACT = frozenset(
    {"copy", "positive", "conjugate", "negative", "absolute", "fabs", "sign", "copysign", "heaviside"}
    | {"maximum", "minimum", "fmax", "fmin", "clip", "rint", "floor", "ceil", "trunc", "fmod", "nextafter"}
)

# A float raised to one of these literals. NumPy has the same short cuts, but for the cube and the fourth.
_POWERS = {-1: "1.0$F / $a", 0: "$one", 0.5: "sqrt($a)", 1: "$a", 2: "$a * $a", 3: "$a * $a * $a"}
_POWERS[4] = "($a * $a) * ($a * $a)"

_FP64 = "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n\n"
# Clang warns of each call that passes a vector wider than the processor's, though all are inlined.
_QUIET_ABI = '#if __clang_major__ >= 11\n#pragma clang diagnostic ignored "-Wpsabi"\n#endif\n\n'


def _grouped(text: str) -> str:
    return text if re.fullmatch(r"\w+", text) else f"({text})"


class Speller:
    """Spells one kernel source, and collects the helpers that it needs."""

    def __init__(self, target: str) -> None:
        if target not in TARGETS:
            raise ValueError(f"There is no target {target!r}. Choose from {', '.join(TARGETS)}.")
        self.target = target
        self._helpers = Helpers(target)
        self._uses_double = False

    def preamble(self) -> str:
        """What must come before the text spelled so far."""
        quiet = _QUIET_ABI if self.target == "cpu" else ""
        return (_FP64 if self._uses_double else "") + quiet + self._helpers.source()

    # Types and values

    def ctype(self, dtype: DType, width: int) -> str:
        """The type of a register."""
        return register_type(self._note(dtype), width)

    def storage(self, dtype: DType, width: int = 1) -> str:
        """The type in memory. `half` can only be pointed to."""
        dtype = self._note(dtype)
        if dtype == _FLOAT16:
            return "half" + lanes(width)
        return register_type(_UINT8 if dtype == _BOOL else dtype, width)

    def literal(self, value: Any, dtype: DType) -> str:
        """An exact scalar that can stand anywhere in an expression."""
        return literal(value, self._note(dtype))

    def splat(self, text: str, dtype: DType, width: int) -> str:
        """A scalar in every lane."""
        if width == 1:
            return text
        if dtype == _BOOL and text != "0":
            text = f"-{_grouped(text)}"
        return f"({self.ctype(dtype, width)})({text})"

    def lane(self, text: str, dtype: DType, i: int) -> str:
        """One lane of a vector, as a scalar."""
        element = f"{_grouped(text)}.s{i:x}"
        return f"(-{element})" if dtype == _BOOL else element

    def pack(self, texts: Sequence[str], dtype: DType) -> str:
        """A vector of these scalars."""
        if len(texts) == 1:
            return texts[0]
        vector = f"({self.ctype(dtype, len(texts))})({', '.join(texts)})"
        return f"(-{vector})" if dtype == _BOOL else vector

    # Operations

    def operation(
        self, op: str, args: Sequence[str], dtypes: Sequence[DType], result: DType, width: int
    ) -> str:
        """An operation of the table, `fma`, `from_half_bits` or `to_half_bits`, on operands of this width.

        An operand may be repeated in the expression, and is not put in parentheses.
        """
        dtypes, result = [self._note(dtype) for dtype in dtypes], self._note(result)
        dtype = dtypes[0]
        if op == "astype" or (op == "copy" and dtype != result):
            return self._cast(args[0], dtype, result, width)
        if op in ("from_half_bits", "to_half_bits"):
            return self._fill(f"{op}($a)", args, _FLOAT32, width)
        if op == "where":
            return f"{self._resize_mask(args[0], _BOOL, result, width)} ? {args[1]} : {args[2]}"
        if op == "fma" and dtype.kind != "f":
            product = self.operation("multiply", args[:2], dtypes[:2], result, width)
            return self.operation("add", [f"({product})", args[2]], dtypes[1:], result, width)
        if op == "ldexp" and dtypes[1] != _INT32:
            args = [args[0], self._helpers.expand("saturate_to_int($a)", dtypes[1], width, a=args[1])]

        template = self._template(op, args, dtype, width)
        if template in ("true", "false"):
            return self._constant(template == "true", _BOOL, width)
        if result == _BOOL and len(set(dtypes)) > 1:
            return self._compare_mixed(op, args, dtypes, width)
        if dtype.kind in "iu" and ELEMENTWISE[op].wraps:
            return self._wrap(template, args, dtype, width)

        text = self._fill(template, args, dtype, width)
        if result == _BOOL:
            return self._resize_mask(text, dtype, _BOOL, width)
        if result == _FLOAT16 and op not in _EXACT:
            return self._fill("round_to_half($a)", [text], _FLOAT32, width)
        if result.kind in "iu" and result.itemsize < 4 and width == 1:
            return f"({register_type(result, 1)}){_grouped(text)}"
        return text

    def divides_by_scalars(self, dtype: DType, width: int) -> bool:
        """Whether `divide_by` is faster than the operator."""
        return dtype == _FLOAT32 and (self.target, width) in (("nvidia", 4), ("cpu", 16))

    def divide_by(self, vector: str, scalar: str, width: int) -> str:
        return self._fill("divide_by($a, $b)", [vector, scalar], _FLOAT32, width)

    def _template(self, op: str, args: Sequence[str], dtype: DType, width: int) -> str:
        if op == "fma":
            return "fma($a, $b, $c)"
        if op in ("divide", "reciprocal") and (self.target, dtype, width) == ("nvidia", _FLOAT32, 4):
            if op == "reciprocal":
                return "reciprocal($a)"
            return "reciprocal($b)" if args[0] == self._constant(1, dtype, width) else "divide($a, $b)"
        if op == "power" and dtype.kind == "f":
            for exponent, template in _POWERS.items():
                if args[1] == self._constant(exponent, dtype, width):
                    return template
        try:
            return ELEMENTWISE[op].spelling[dtype.kind]
        except KeyError:
            raise ValueError(f"There is no operation {op!r} on {dtype}.") from None

    def _fill(self, template: str, args: Sequence[str], dtype: DType, width: int) -> str:
        return self._helpers.expand(template, dtype, width, **dict(zip("abc", args, strict=False)))

    def _constant(self, value: float, dtype: DType, width: int) -> str:
        return self.splat(self.literal(value, dtype), dtype, width)

    def _wrap(self, template: str, args: Sequence[str], dtype: DType, width: int) -> str:
        own, unsigned = register_type(dtype, width), wrapping_type(dtype, width)
        if own == unsigned:
            return self._fill(template, args, dtype, width)
        if width == 1:
            return f"({own})({self._fill(template, [f'({unsigned}){arg}' for arg in args], dtype, width)})"
        return f"as_{own}({self._fill(template, [f'as_{unsigned}({arg})' for arg in args], dtype, width)})"

    def _compare_mixed(self, op: str, args: Sequence[str], dtypes: Sequence[DType], width: int) -> str:
        """Compares int64 with uint64 by value: a negative operand settles it, and the rest fit in uint64."""
        signed = dtypes.index(_INT64)
        unsigned = [
            self._convert(arg, dtype, _UINT64, width) for arg, dtype in zip(args, dtypes, strict=True)
        ]
        compared = self._fill(ELEMENTWISE[op].spelling["u"], unsigned, _UINT64, width)
        if ELEMENTWISE[op].numpy(*((-1, 0) if signed == 0 else (0, -1))):
            text = f"({args[signed]} < 0L) | ({compared})"
        else:
            text = f"({args[signed]} >= 0L) & ({compared})"
        return self._resize_mask(text, _INT64, _BOOL, width)

    # Conversions

    def _cast(self, text: str, source: DType, result: DType, width: int) -> str:
        if source == result:
            return text
        if result == _BOOL:
            return self._resize_mask(self._fill("$a != $zero", [text], source, width), source, _BOOL, width)
        if source == _BOOL:
            return self._convert(text if width == 1 else f"-{text}", _INT32, result, width)
        if result == _FLOAT16:
            # Rounding twice is harmless for integers: float32 holds all that do not overflow float16.
            wide = _FLOAT64 if source == _FLOAT64 else _FLOAT32
            rounded = self._fill("round_to_half($a)", [self._convert(text, source, wide, width)], wide, width)
            return self._convert(rounded, wide, result, width)
        if source.kind == "f" and result.kind != "f":
            # As on x86: truncate to the first of these that holds the result's range, then drop high bits.
            through = next(wide for wide in (_INT32, _INT64, _UINT64) if np.can_cast(result, wide))
            text = self._fill(f"truncate_to_{register_type(through, 1)}($a)", [text], source, width)
            source = through
        return self._convert(text, source, result, width)

    def _convert(self, text: str, source: DType, result: DType, width: int) -> str:
        """C's own conversion between the register types."""
        name = register_type(result, width)
        if name == register_type(source, width):
            return text
        return f"({name}){_grouped(text)}" if width == 1 else f"convert_{name}({text})"

    def _resize_mask(self, text: str, source: DType, result: DType, width: int) -> str:
        """A vector comparison gives, and a vector `?:` takes, a mask with lanes as large as the operands'."""
        itemsize = register_dtype(result).itemsize
        if width == 1 or register_dtype(source).itemsize == itemsize:
            return text
        return f"convert_{integer_type(itemsize, width, signed=True)}({text})"

    # Global memory

    def load(self, pointer: str, index: str, dtype: DType, width: int, aligned: bool) -> str:
        """The `width` elements from `pointer[index]` on. `aligned`: they lie on a vector's boundary."""
        dtype = self._note(dtype)
        if dtype == _BOOL:
            byte = self.load(pointer, index, _UINT8, width, aligned)
            return f"({byte} != 0)" if width == 1 else f"({self._convert(byte, _UINT8, _INT32, width)} != 0)"
        if dtype == _FLOAT16:
            bits = self.load(
                f"((__global const ushort *){_grouped(pointer)})", index, _UINT16, width, aligned
            )
            return self._fill("from_half_bits($a)", [bits], _FLOAT32, width)
        if width == 1:
            return f"{pointer}[{index}]"
        address = f"{pointer} + {_grouped(index)}"
        if self.target == "cpu":
            return self._fill("load($a)", [address], dtype, width)
        if aligned:
            return f"(*(__global const {register_type(dtype, width)} *)({address}))"
        return f"vload{width}(0, {address})"

    def store(self, pointer: str, index: str, value: str, dtype: DType, width: int, aligned: bool) -> str:
        """The statement, semicolon included, that writes what `load` reads."""
        dtype = self._note(dtype)
        if dtype == _BOOL:
            byte = self._cast(_grouped(value), _BOOL, _UINT8, width)
            return self.store(pointer, index, byte, _UINT8, width, aligned)
        if dtype == _FLOAT16:
            bits = self._fill("to_half_bits($a)", [value], _FLOAT32, width)
            return self.store(
                f"((__global ushort *){_grouped(pointer)})", index, bits, _UINT16, width, aligned
            )
        if width == 1:
            return f"{pointer}[{index}] = {value};"
        address = f"{pointer} + {_grouped(index)}"
        if self.target == "cpu":
            return self._fill("store($a, $b);", [address, value], dtype, width)
        if aligned:
            return f"*(__global {register_type(dtype, width)} *)({address}) = {value};"
        return f"vstore{width}({value}, 0, {address});"

    def _note(self, dtype: DType) -> DType:
        dtype = np.dtype(dtype)
        self._uses_double |= dtype == _FLOAT64
        return dtype
