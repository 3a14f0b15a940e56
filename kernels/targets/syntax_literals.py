"""Literals as OpenCL C, and the conversions that C makes without being asked."""

from __future__ import annotations

import math

import numpy as np

from ..frontends.opencl.syntax import Cast, Expression, Literal
from ..frontends.opencl.types import INT, Array, Pointer, Scalar, Type

_SUFFIXES = {"int": "", "uint": "U", "long": "L", "ulong": "UL", "float": "f", "double": ""}
_ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\", ord("\n"): "\\n", ord("\t"): "\\t", ord("?"): "\\?"}


def number(value: int | float, own: Scalar) -> str:
    """Exact, and of this very type. It may begin with a sign or a cast."""
    if own.name == "bool":
        return "true" if value else "false"
    if own.name not in _SUFFIXES:
        return f"({own.name}){number(value, Scalar('float') if own.name == 'half' else INT)}"
    suffix = _SUFFIXES[own.name]
    if own.dtype.kind == "f":
        sign = "-" if math.copysign(1, value) < 0 else ""
        with np.errstate(over="ignore"):
            size = own.dtype.type(abs(value))
        if not np.isfinite(size):
            return sign + ("" if suffix else "(double)") + ("NAN" if np.isnan(size) else "INFINITY")
        if size == 0 or 1e-4 <= size < 1e9:
            return sign + np.format_float_positional(size, trim="0") + suffix
        return sign + np.format_float_scientific(size, trim="-") + suffix
    whole = int(value) % (1 << 8 * own.size) if own.dtype.kind == "u" else int(value)
    if whole == -(1 << 8 * own.size - 1):
        return f"({whole + 1}{suffix} - 1)"
    return f"{whole}{suffix}"


def string(text: str) -> str:
    codes = text.encode("utf-8", "surrogateescape")
    return '"' + "".join(_ESCAPES.get(c, chr(c) if 32 <= c < 127 else f"\\{c:03o}") for c in codes) + '"'


def folded(cast: Cast) -> Literal | None:
    """A conversion of a literal as a literal, where no rounding is involved."""
    operand, own = cast.operand, cast.type
    if not (isinstance(operand, Literal) and isinstance(own, Scalar) and own.name in _SUFFIXES):
        return None
    if isinstance(operand.value, str) or not isinstance(operand.type, Scalar):
        return None
    value = operand.type.dtype.type(operand.value).item() if operand.type.dtype.kind == "f" else operand.value
    if own.dtype.kind == "f":
        with np.errstate(over="ignore"):
            is_exact = own.dtype.type(value).item() == value
    else:
        limits = np.iinfo(own.dtype.name)
        is_exact = isinstance(value, int) and limits.min <= value <= limits.max
    return Literal(own, value) if is_exact else None


def unconverted(value: Expression) -> Expression:
    """Without the implicit conversion between scalars that may stand on top, nor a promotion beneath it."""
    if isinstance(value, Cast) and value.implicit and isinstance(value.type, Scalar):
        inner = value.operand
        if isinstance(inner, Cast) and inner.implicit and promoted(inner.operand.type) == inner.type:
            inner = inner.operand
        return inner if isinstance(inner.type, Scalar) else value
    return value


def assigned(value: Expression) -> Expression:
    """Without the conversion that an assignment to its type makes anyway."""
    if isinstance(value, Cast) and value.implicit and only_adds_qualifiers(value.operand.type, value.type):
        return value.operand
    return unconverted(value)


def only_adds_qualifiers(source: Type, result: Type) -> bool:
    if not (isinstance(source, Pointer) and isinstance(result, Pointer)):
        return False
    keeps = source.const <= result.const and source.volatile <= result.volatile
    return keeps and (source.target, source.space) == (result.target, result.space)


def is_decay(cast: Cast) -> bool:
    source, result = cast.operand.type, cast.type
    return isinstance(source, Array) and isinstance(result, Pointer) and source.element == result.target


def promoted(own: Type) -> Type:
    return INT if isinstance(own, Scalar) and own.dtype.kind != "f" and own.size < 4 else own


def common(left: Type, right: Type) -> Type | None:
    """What C's usual arithmetic conversions make of two scalars."""
    left, right = promoted(left), promoted(right)
    if not (isinstance(left, Scalar) and isinstance(right, Scalar)):
        return None
    return max(left, right, key=lambda own: (own.dtype.kind == "f", own.size, own.dtype.kind == "u"))


def balanced(left: Expression, right: Expression) -> tuple[Expression, Expression]:
    """The operands of an arithmetic operator, without the conversions that it makes anyway."""
    if left.type == right.type:
        bare_left, bare_right = unconverted(left), unconverted(right)
        for pair in ((bare_left, bare_right), (left, bare_right), (bare_left, right)):
            if common(pair[0].type, pair[1].type) == left.type:
                return pair
    return left, right
