"""The real operations that take the place of one on complex values. What is not listed here is refused."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...graph.interleaved import part_dtype
from ...graph.kinds import MOVEMENTS, VIEWS
from ...graph.node import DType, Shape
from . import complex_math, values
from .operands import as_tracer
from .pairs import parts
from .recorder import Value, current, not_for_complex
from .tracer import Tracer

_PART_BY_PART = VIEWS | MOVEMENTS | {"sum", "mean", "cumsum", "where", "copy", "carried"}
_MAX_WHOLE_POWER = 100
"""NumPy multiplies below this exponent, and takes logarithms from there on."""


def lowered(
    op: str, inputs: Sequence[Value], shape: Shape, dtype: DType, attrs: Mapping[str, Any], stem: str | None
) -> Value:
    if op == "astype":
        return _converted(inputs[0], dtype)
    if "loop" in attrs:
        inputs = [values.cast(each, np.dtype(name)) for each, name in zip(inputs, attrs["loop"], strict=True)]
    elif op in ("sum", "mean", "prod", "any", "all"):
        inputs = [values.cast(inputs[0], dtype)]
    if dtype.kind != "c" and all(each.dtype.kind != "c" for each in inputs):
        return current().add(op, inputs, shape, dtype, attrs, stem=stem)
    if op in _PART_BY_PART:
        return _part_by_part(op, inputs, shape, dtype, attrs, stem)
    if op in complex_math.FORMULAS:
        return _by_formula(op, inputs)
    if op == "matmul":
        return _matmul(inputs, shape, attrs)
    if op == "prod":
        return _product(inputs[0], shape, attrs)
    raise not_for_complex(f"The operation `{op}`")


def _arrays(value: Value) -> list[Any]:
    return [Tracer.result(part, None) for part in parts(value)]


def _converted(value: Value, dtype: DType) -> Value:
    if dtype.kind == "b":
        truth: Value = complex_math.is_nonzero(*_arrays(value)).read()
        return truth
    if dtype.kind != "c":
        message = "Casting complex values to real discards the imaginary part"
        warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=1)
        return values.cast(parts(value)[0], dtype)
    part = part_dtype(dtype)
    source = value if value.dtype.kind == "c" else values.cast(value, part)
    return values.pair(*(values.cast(each, part) for each in parts(source)))


def _part_by_part(
    op: str, inputs: Sequence[Value], shape: Shape, dtype: DType, attrs: Mapping[str, Any], stem: str | None
) -> Value:
    """Real inputs, which are indices and conditions, serve both parts."""
    if "loop" in attrs:
        attrs = {"loop": tuple(part_dtype(each.dtype).name for each in inputs)}
    sides = zip(*(parts(each) if each.dtype.kind == "c" else (each, each) for each in inputs), strict=True)
    return values.pair(
        *(current().add(op, side, shape, part_dtype(dtype), attrs, stem=stem) for side in sides)
    )


def _by_formula(op: str, inputs: Sequence[Value]) -> Value:
    result: Any
    exponent = inputs[1].example if op == "power" and inputs[1].op == "literal" else 0
    if 0 < abs(exponent) < _MAX_WHOLE_POWER and exponent == int(exponent.real):
        x, y = _arrays(inputs[0])
        result = complex_math.whole_power(x, y, int(exponent.real))
    else:
        result = complex_math.FORMULAS[op](*(part for each in inputs for part in _arrays(each)))
    value: Value = values.pair(*(part.read() for part in result)) if type(result) is tuple else result.read()
    return value


def _is_zero(value: Value) -> bool:
    value = value.behind_views()
    return value.op == "literal" and bool(value.example == 0)


def _matmul(inputs: Sequence[Value], shape: Shape, attrs: Mapping[str, Any]) -> Value:
    """Four real products, or two if a factor is real."""
    (a, b), (c, d) = map(parts, inputs)

    def product(left: Value, right: Value) -> Any:
        return Tracer.result(current().add("matmul", [left, right], shape, a.dtype, attrs), None)

    if _is_zero(b):
        real, imag = product(a, c), product(a, d)
    elif _is_zero(d):
        real, imag = product(a, c), product(b, c)
    else:
        real, imag = product(a, c) - product(b, d), product(a, d) + product(b, c)
    return values.pair(real.read(), imag.read())


def _product(value: Value, shape: Shape, attrs: Mapping[str, Any]) -> Value:
    """The product of the moduli, turned by the sum of the angles. Whole quarter turns are counted apart, so
    that factors on the axes give a product on an axis."""
    x, y = _arrays(value)

    def reduced(op: str, array: Any) -> Any:
        return Tracer.result(current().add(op, [array.read()], shape, array.dtype, attrs), None)

    flat = abs(x) >= abs(y)
    quarters = np.where(flat, np.where(x < 0, np.uint8(2), 0), np.where(y < 0, np.uint8(3), 1))
    major, minor = np.where(flat, x, y), np.where(flat, y, -x)
    angle = reduced("sum", np.arctan2(np.where(major < 0, -minor, minor), abs(major)))
    size, turns = reduced("prod", np.hypot(x, y)), reduced("sum", quarters)
    real, imag = size * np.cos(angle), np.where(angle == 0, 0, size * np.sin(angle))
    real, imag = np.where(turns & 1, 0 - imag, real), np.where(turns & 1, real, imag)
    real, imag = (np.where(turns & 2, 0 - part, part) for part in (real, imag))
    return values.pair(as_tracer(real).read(), as_tracer(imag).read())
