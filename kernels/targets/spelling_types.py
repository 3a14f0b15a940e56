"""The OpenCL C names of types, and exact literals."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..graph.node import DType

_SIGNED = {1: "char", 2: "short", 4: "int", 8: "long"}


def lanes(width: int) -> str:
    """The suffix of a vector type."""
    return "" if width == 1 else str(width)


def register_dtype(dtype: DType) -> DType:
    """The dtype that holds values of this one in registers."""
    if dtype.kind == "b":
        return np.dtype(np.int32)
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def integer_type(itemsize: int, width: int, *, signed: bool) -> str:
    return ("" if signed else "u") + _SIGNED[itemsize] + lanes(width)


def register_type(dtype: DType, width: int) -> str:
    held = register_dtype(dtype)
    if held.kind == "f":
        return ("float" if held.itemsize == 4 else "double") + lanes(width)
    return integer_type(held.itemsize, width, signed=held.kind == "i")


def wrapping_type(dtype: DType, width: int) -> str:
    """The unsigned type whose arithmetic wraps. C would promote a narrow scalar to a signed int."""
    return integer_type(max(dtype.itemsize, 4) if width == 1 else dtype.itemsize, width, signed=False)


def literal(value: Any, dtype: DType) -> str:
    """A scalar of the register type that can stand anywhere in an expression."""
    with np.errstate(all="ignore"):
        number = np.asarray(value).astype(dtype).astype(register_dtype(dtype))[()]
    return _float_literal(number) if dtype.kind == "f" else _integer_literal(int(number), number.dtype)


def _float_literal(number: Any) -> str:
    size = abs(number)
    single = number.dtype == np.float32
    if not np.isfinite(size):
        name = "NAN" if np.isnan(size) else "INFINITY"
        text = name if single else f"((double){name})"
    elif size == 0 or 1e-4 <= size < 1e9:
        text = np.format_float_positional(size, trim="0") + ("f" if single else "")
    else:
        text = np.format_float_scientific(size, trim="-") + ("f" if single else "")
    return f"(-{text})" if np.signbit(number) else text


def _integer_literal(number: int, dtype: DType) -> str:
    if dtype.itemsize < 4:
        return f"(({register_type(dtype, 1)}){number})"
    suffix = ("U" if dtype.kind == "u" else "") + ("L" if dtype.itemsize == 8 else "")
    if number >= 0:
        return f"{number}{suffix}"
    if number == np.iinfo(dtype).min:  # its magnitude has no literal of this type
        return f"({number + 1}{suffix} - 1)"
    return f"({number}{suffix})"
