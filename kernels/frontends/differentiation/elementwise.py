"""The derivative of each elementwise operation, written in NumPy."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ...graph.kinds import HOST
from ...graph.node import DType
from ..tracing.recorder import Value
from ..tracing.values import BOOL
from .algebra import Algebra, number_of

Formula: TypeAlias = Callable[..., Any]
"""From the result's gradient `g`, the result `y` and the operands, to the gradient of one operand."""

_TESTS = frozenset(
    {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "isnan", "signbit"}
)
_EXPONENTIALS = frozenset({"exp", "exp2", "expm1", "cosh", "sinh"})
_LN2, _LN10 = math.log(2), math.log(10)


class Symbol(NDArrayOperatorsMixin):
    """A value in a formula. All arithmetic on it is in one float dtype."""

    def __init__(self, algebra: Algebra, value: Value, dtype: DType) -> None:
        self.algebra, self.value, self.dtype = algebra, value, dtype

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any) -> Symbol:
        op = ufunc.__name__
        dtype = BOOL if op.startswith(("bitwise", "logical")) else self.dtype
        loop = [dtype, operands[1].value.dtype] if op == "ldexp" else [dtype] * len(operands)
        return self._apply(op, operands, loop, BOOL if op in _TESTS else dtype)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Symbol:
        assert function is np.where
        return self._apply("where", args, [BOOL, self.dtype, self.dtype], self.dtype)

    def _apply(self, op: str, operands: Any, loop: list[DType], dtype: DType) -> Symbol:
        plain = [each.value if isinstance(each, Symbol) else each for each in operands]
        return Symbol(self.algebra, self.algebra.apply(op, plain, loop, dtype), self.dtype)


def _same(g: Any, *_: Any) -> Any:
    return g


def _share(g: Any, y: Any, own: Any, other: Any) -> Any:
    """Of a maximum or a minimum: a tie is split evenly."""
    return np.where(own == y, np.where(other == y, g * 0.5, g), 0)


def _extreme(beats: np.ufunc) -> tuple[Formula, Formula]:
    def first(g: Any, y: Any, a: Any, b: Any) -> Any:
        # Against a scalar, as in a ReLU, only the result is needed, and the scalar wins a tie.
        return np.where(beats(y, b), g, 0) if b.value.op in HOST else _share(g, y, a, b)

    return first, lambda g, y, a, b: first(g, y, b, a)


def _ignoring_nan(beats: np.ufunc) -> tuple[Formula, Formula]:
    return (
        lambda g, y, a, b: np.where(beats(a, b) | np.isnan(b), g, 0),
        lambda g, y, a, b: np.where(beats(a, b) | np.isnan(b), 0, g),
    )


def _by_base(g: Any, y: Any, a: Any, b: Any) -> Any:
    fixed = number_of(b.value)
    if fixed is None:
        return g * b * a ** np.where((a == 0) & (b == 0), 0, b - 1)
    return None if fixed == 0 else g if fixed == 1 else g * b * a ** (b - 1)


def _by_exponent(g: Any, y: Any, a: Any, b: Any) -> Any:
    return g * np.log(np.where(a == 0, 1, a)) * y


def _by_leg(g: Any, y: Any, own: Any) -> Any:
    """Of `hypot`. At the origin the two legs tie, and share the gradient."""
    return g * (np.where(y == 0, 0.5, own) / np.where(y == 0, 1, y))


def _clipped(g: Any, y: Any, a: Any, low: Any, high: Any) -> tuple[Any, Any]:
    """The gradient and the value of `maximum(a, low)`."""
    raised = np.maximum(a, low)
    return _share(g, y, raised, high), raised


STEPS = frozenset({"sign", "rint", "floor", "ceil", "trunc", "floor_divide", "spacing"})
"""Constant between their jumps: no gradient passes."""

DERIVATIVES: Mapping[str, tuple[Formula | None, ...]] = {
    # Arithmetic
    "add": (_same, _same),
    "subtract": (_same, lambda g, y, a, b: -g),
    "multiply": (lambda g, y, a, b: g * b, lambda g, y, a, b: g * a),
    "square": (lambda g, y, a: g * 2 * a,),
    "negative": (lambda g, y, a: -g,),
    "positive": (_same,),
    "conjugate": (_same,),
    "divide": (lambda g, y, a, b: g / b, lambda g, y, a, b: -(g / b * y)),
    "reciprocal": (lambda g, y, a: -g * y * y,),
    "sqrt": (lambda g, y, a: g * 0.5 / y,),
    "remainder": (_same, lambda g, y, a, b: -g * (a // b)),
    "fmod": (_same, lambda g, y, a, b: g * np.rint((y - a) / b)),
    "power": (_by_base, _by_exponent),
    "float_power": (_by_base, _by_exponent),
    "ldexp": (lambda g, y, a, b: np.ldexp(g, b), None),
    # Sign and order
    "absolute": (lambda g, y, a: np.where(a >= 0, g, -g),),
    "fabs": (lambda g, y, a: np.where(a >= 0, g, -g),),
    "copysign": (lambda g, y, a, b: np.where((a >= 0) ^ np.signbit(b), g, -g), None),
    "heaviside": (None, lambda g, y, a, b: np.where(a == 0, g, 0)),
    "maximum": _extreme(np.greater),
    "minimum": _extreme(np.less),
    "fmax": _ignoring_nan(np.greater),
    "fmin": _ignoring_nan(np.less),
    "clip": (
        lambda g, y, a, low, high: _share(*_clipped(g, y, a, low, high), a, low),
        lambda g, y, a, low, high: _share(*_clipped(g, y, a, low, high), low, a),
        lambda g, y, a, low, high: _share(g, y, high, np.maximum(a, low)),
    ),
    # Exponentials and logarithms
    "exp": (lambda g, y, a: g * y,),
    "exp2": (lambda g, y, a: g * _LN2 * y,),
    "expm1": (lambda g, y, a: g * np.exp(a),),
    "log": (lambda g, y, a: g / a,),
    "log2": (lambda g, y, a: g * (1 / _LN2) / a,),
    "log10": (lambda g, y, a: g * (1 / _LN10) / a,),
    "log1p": (lambda g, y, a: g / (a + 1),),
    "logaddexp": (lambda g, y, a, b: g * np.exp(a - y), lambda g, y, a, b: g * np.exp(b - y)),
    "logaddexp2": (lambda g, y, a, b: g * np.exp2(a - y), lambda g, y, a, b: g * np.exp2(b - y)),
    "cbrt": (lambda g, y, a: g / 3 / y / y,),
    "erfc": (lambda g, y, a: g * (-2 / math.sqrt(math.pi)) * np.exp(-(a * a)),),
    "erf": (lambda g, y, a: g * (2 / math.sqrt(math.pi)) * np.exp(-(a * a)),),
    # Trigonometric and hyperbolic
    "sin": (lambda g, y, a: g * np.cos(a),),
    "cos": (lambda g, y, a: -g * np.sin(a),),
    "tan": (lambda g, y, a: g * (1 + y * y),),
    "arcsin": (lambda g, y, a: g / np.sqrt((1 - a) * (1 + a)),),
    "arccos": (lambda g, y, a: -g / np.sqrt((1 - a) * (1 + a)),),
    "arctan": (lambda g, y, a: g / (1 + a * a),),
    "arctan2": (
        lambda g, y, a, b: g / np.hypot(a, b) * (b / np.hypot(a, b)),
        lambda g, y, a, b: -(g / np.hypot(a, b) * (a / np.hypot(a, b))),
    ),
    "hypot": (lambda g, y, a, b: _by_leg(g, y, a), lambda g, y, a, b: _by_leg(g, y, b)),
    "sinh": (lambda g, y, a: g * np.cosh(a),),
    "cosh": (lambda g, y, a: g * np.sinh(a),),
    "tanh": (lambda g, y, a: g * (1 - y * y),),
    "arcsinh": (lambda g, y, a: g / np.hypot(a, 1),),
    "arccosh": (lambda g, y, a: g / np.sqrt(a - 1) / np.sqrt(a + 1),),
    "arctanh": (lambda g, y, a: g / ((1 - a) * (1 + a)),),
    "deg2rad": (lambda g, y, a: np.deg2rad(g),),
    "radians": (lambda g, y, a: np.deg2rad(g),),
    "rad2deg": (lambda g, y, a: np.rad2deg(g),),
    "degrees": (lambda g, y, a: np.rad2deg(g),),
    # Choice and conversion
    "where": (None, lambda g, y, c, a, b: np.where(c, g, 0), lambda g, y, c, a, b: np.where(c, 0, g)),
    "copy": (_same,),
    "astype": (_same,),
}
"""A formula for each operand; None where no gradient passes."""


def divisors_among(node: Value, divides: bool) -> Sequence[Value]:
    """The operands that may overflow and leave a finite result, given whether the node itself may."""
    if node.op in ("divide", "reciprocal"):
        return node.inputs[-1:]
    if node.op == "power" and (number_of(node.inputs[1]) or 0) < 0:
        return node.inputs[:1]
    scales = node.op == "multiply" and any(each.op in HOST for each in node.inputs)
    return node.inputs if divides and (scales or node.op in ("add", "subtract")) else ()


def by_operand(
    algebra: Algebra, node: Value, g: Value, place: int, dtype: DType, divides: bool
) -> Value | None:
    """The gradient of one operand, before it is summed over the axes along which that was broadcast.

    An exponential that `divides`, as in `1 / (1 + exp(-x))`, passes 0 where it overflows, and not 0 * inf.
    """
    formula = DERIVATIVES[node.op][place]
    if formula is None:
        return None
    dtype = np.result_type(node.dtype, dtype)
    with algebra.unit():
        operands = [
            value if loop == "bool" or np.can_cast(value.dtype, loop) else algebra.cast(value, np.dtype(loop))
            for value, loop in zip(node.inputs, node.attrs["loop"], strict=True)
        ]
        symbols = [Symbol(algebra, value, dtype) for value in (g, node, *operands)]
        masks = []
        if divides and node.op in _EXPONENTIALS:
            size = np.absolute(symbols[1]) if node.op == "sinh" else symbols[1]
            counts: Any = (size != np.inf) | (symbols[0] != 0)
            masks.append(counts.value)
        return algebra.within_masks(node, g, dtype, lambda: getattr(formula(*symbols), "value", None), masks)
