"""The table of elementwise operations: one row holds an operation's NumPy meaning, cost and spelling.

A spelling is an OpenCL C expression that holds at every vector width, for operands of the dtype kinds that
key it: `b`ool, signed `i`nteger, `u`nsigned integer, `f`loat. In it

    $a $b $c        are the operands
    $zero $one      are constants of the operands' type, and $F is the suffix of its literals
    name(...)       calls the helper of that name in `targets/*.cl`, or the built-in if the target has none
    true, false     are the whole spelling of a predicate that does not depend on its operand
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Op:
    """One elementwise operation."""

    name: str
    numpy: Callable[..., Any]
    """Takes the operands in their loop dtypes. That of `astype` takes the new dtype too."""
    flops: int
    """Counted per element on a roofline. Library functions count a typical float32 implementation."""
    spelling: Mapping[str, str]
    """By the kind of the operands' dtype. Empty for `where` and `astype`, whose operands differ in kind."""
    wraps: bool = False
    """Whether integers are computed as unsigned, so that overflow is defined."""

    @property
    def costly(self) -> bool:
        """Whether a value is worth keeping rather than computing again."""
        return self.flops >= _COSTLY_FLOPS or self.name in _DIVISIONS


_COSTLY_FLOPS = 8
_DIVISIONS = frozenset({"divide", "reciprocal", "sqrt"})  # one flop each, but far slower than an addition


def _row(name: str, flops: int = 1, **by_kinds: str) -> Op:
    spelling = {kind: text for kinds, text in by_kinds.items() for kind in kinds}
    return Op(name, getattr(np, name), flops, spelling)


def _wrapping(name: str, **by_kinds: str) -> Op:
    return replace(_row(name, 1, **by_kinds), wraps=True)


def _astype(x: Any, dtype: Any) -> Any:
    return np.asarray(x).astype(dtype)


def _each(function: Callable[[float], float], x: Any) -> Any:
    """For the functions of `math` that NumPy lacks."""
    x = np.asarray(x)
    flat = np.ascontiguousarray(x, np.float64).ravel()
    return np.fromiter(map(function, flat.data), np.float64, x.size).astype(x.dtype).reshape(x.shape)


def _log_gamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


_ROWS = (
    # Arithmetic
    _wrapping("add", b="$a | $b", iuf="$a + $b"),
    _wrapping("subtract", iuf="$a - $b"),
    _wrapping("multiply", b="$a & $b", iuf="$a * $b"),
    _wrapping("square", iuf="$a * $a"),
    _wrapping("negative", iuf="-$a"),
    _row("positive", 0, iuf="$a"),
    _row("conjugate", 0, iuf="$a"),
    _row("divide", f="$a / $b"),
    _row("reciprocal", iu="reciprocal($a)", f="1.0$F / $a"),
    _row("sqrt", f="sqrt($a)"),
    _row("floor_divide", 8, iuf="floor_divide($a, $b)"),
    _row("remainder", 8, fi="remainder_floored($a, $b)", u="fmod($a, $b)"),
    _row("fmod", 8, iuf="fmod($a, $b)"),
    _row("power", 40, iuf="pow($a, $b)"),
    _row("float_power", 40, f="pow($a, $b)"),
    _row("gcd", 40, iu="gcd($a, $b)"),
    _row("lcm", 40, iu="lcm($a, $b)"),
    # Sign, order and rounding
    _row("absolute", bu="$a", i="absolute($a)", f="fabs($a)"),
    _row("fabs", f="fabs($a)"),
    _row("sign", iuf="signum($a)"),
    _row("copysign", f="copysign($a, $b)"),
    _row("heaviside", f="heaviside($a, $b)"),
    _row("maximum", b="$a | $b", iu="$a > $b ? $a : $b", f="maximum($a, $b)"),
    _row("minimum", b="$a & $b", iu="$a < $b ? $a : $b", f="minimum($a, $b)"),
    _row("fmax", b="$a | $b", iu="$a > $b ? $a : $b", f="fmax($a, $b)"),
    _row("fmin", b="$a & $b", iu="$a < $b ? $a : $b", f="fmin($a, $b)"),
    _row("clip", 2, b="($a | $b) & $c", iuf="minimum(maximum($a, $b), $c)"),
    _row("rint", f="rint($a)"),
    _row("floor", biu="$a", f="floor($a)"),
    _row("ceil", biu="$a", f="ceil($a)"),
    _row("trunc", biu="$a", f="trunc($a)"),
    # Comparison and logic
    _row("equal", biuf="$a == $b"),
    _row("not_equal", biuf="$a != $b"),
    _row("less", b="~$a & $b", iuf="$a < $b"),
    _row("less_equal", b="(!$a) | $b", iuf="$a <= $b"),
    _row("greater", b="$a & ~$b", iuf="$a > $b"),
    _row("greater_equal", b="$a | (!$b)", iuf="$a >= $b"),
    _row("logical_and", b="$a & $b", iuf="($a != $zero) & ($b != $zero)"),
    _row("logical_or", b="$a | $b", iuf="($a != $zero) | ($b != $zero)"),
    _row("logical_xor", b="$a ^ $b", iuf="($a != $zero) ^ ($b != $zero)"),
    _row("logical_not", b="!$a", iuf="$a == $zero"),
    _row("isnan", biu="false", f="$a != $a"),
    _row("isinf", biu="false", f="fabs($a) == INFINITY"),
    _row("isfinite", biu="true", f="fabs($a) < INFINITY"),
    _row("signbit", f="sign_is_set($a)"),
    # Bits
    _row("bitwise_and", biu="$a & $b"),
    _row("bitwise_or", biu="$a | $b"),
    _row("bitwise_xor", biu="$a ^ $b"),
    _row("invert", b="!$a", iu="~$a"),
    _row("left_shift", iu="left_shift($a, $b)"),
    _row("right_shift", iu="right_shift($a, $b)"),
    _row("bitwise_count", iu="bitwise_count($a)"),
    _row("ldexp", f="times_power_of_two($a, $b)"),
    _row("nextafter", f="next_after($a, $b)"),
    _row("spacing", f="spacing($a)"),
    # Exponentials and logarithms
    _row("exp", 15, f="exp($a)"),
    _row("exp2", 15, f="exp2($a)"),
    _row("expm1", 20, f="expm1($a)"),
    _row("log", 20, f="log($a)"),
    _row("log2", 20, f="log2($a)"),
    _row("log10", 20, f="log10($a)"),
    _row("log1p", 25, f="log1p($a)"),
    _row("logaddexp", 40, f="logaddexp($a, $b)"),
    _row("logaddexp2", 40, f="logaddexp2($a, $b)"),
    _row("cbrt", 25, f="cbrt($a)"),
    Op("erf", partial(_each, math.erf), 20, {"f": "erf($a)"}),
    Op("erfc", partial(_each, math.erfc), 25, {"f": "erfc($a)"}),
    Op("gammaln", partial(_each, _log_gamma), 40, {"f": "lgamma($a)"}),
    # Trigonometric and hyperbolic
    _row("sin", 20, f="sin($a)"),
    _row("cos", 20, f="cos($a)"),
    _row("tan", 25, f="tan($a)"),
    _row("arcsin", 20, f="asin($a)"),
    _row("arccos", 20, f="acos($a)"),
    _row("arctan", 20, f="atan($a)"),
    _row("arctan2", 25, f="atan2($a, $b)"),
    _row("hypot", 8, f="hypot($a, $b)"),
    _row("sinh", 25, f="sinh($a)"),
    _row("cosh", 20, f="cosh($a)"),
    _row("tanh", 20, f="tanh($a)"),
    _row("arcsinh", 35, f="asinh($a)"),
    _row("arccosh", 35, f="acosh($a)"),
    _row("arctanh", 30, f="atanh($a)"),
    _row("deg2rad", f="$a * 0.017453292519943295$F"),
    _row("radians", f="$a * 0.017453292519943295$F"),
    _row("rad2deg", f="$a * 57.29577951308232$F"),
    _row("degrees", f="$a * 57.29577951308232$F"),
    # Choice and conversion
    _row("where", 0),
    _row("copy", 0, biuf="$a"),
    Op("astype", _astype, 0, {}),
)

ELEMENTWISE: Mapping[str, Op] = MappingProxyType({op.name: op for op in _ROWS})
