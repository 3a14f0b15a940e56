"""Elementwise functions of complex numbers, in terms of real ones.

A formula gets the real and the imaginary part of each operand, and gives the result's, or one real array.
None overflows where its result does not.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

Parts: TypeAlias = tuple[Any, Any]


def multiply(a: Any, b: Any, c: Any, d: Any) -> Parts:
    return a * c - b * d, a * d + b * c


def _divide(a: Any, b: Any, c: Any, d: Any) -> Parts:
    """Smith's method, as in NumPy."""
    flat = abs(c) >= abs(d)
    large, small = np.where(flat, c, d), np.where(flat, d, c)
    by_zero = flat & (c == 0)
    ratio = small / large
    scale = 1 / np.where(by_zero, 0, large + small * ratio)
    real = np.where(flat, a + b * ratio, a * ratio + b)
    imag = np.where(flat, b - a * ratio, b * ratio - a)
    return np.where(by_zero, a, real) * scale, np.where(by_zero, b, imag) * scale


def _reciprocal(x: Any, y: Any) -> Parts:
    flat = abs(x) >= abs(y)
    large, small = np.where(flat, x, y), np.where(flat, y, x)
    ratio = small / large
    divisor = large + small * ratio
    return np.where(flat, 1, ratio) / divisor, -np.where(flat, ratio, 1) / divisor


def _sign(x: Any, y: Any) -> Parts:
    size, far_x, far_y = np.hypot(x, y), np.isinf(x), np.isinf(y)
    divisor = np.where(size == 0, 1, size)

    def part(own: Any, is_far: Any, other_is_far: Any) -> Any:
        finite = np.where(other_is_far, 0, own / divisor)
        return np.where(is_far, np.where(other_is_far, np.nan, np.sign(own)), finite)

    return part(x, far_x, far_y), part(y, far_y, far_x)


def _is_beyond_exp(x: Any) -> Any:
    return x > math.floor(math.log(np.finfo(x.dtype).max))


def _times_exp(x: Any, *factors: Any, halved: bool = False) -> list[Any]:
    """exp(x) times each factor. Where exp(x) alone would overflow, it is applied in quarters."""
    beyond = _is_beyond_exp(x)
    first = np.exp(np.where(beyond, 0.25 * x, x))
    rest = np.where(beyond, first, 1)
    first = 0.5 * first if halved else first
    return [factor * first * rest * rest * rest for factor in factors]


def _exp(x: Any, y: Any) -> Parts:
    y = np.where((x == -np.inf) & ~np.isfinite(y), 0, y)
    real, imag = _times_exp(x, np.cos(y), np.sin(y))
    return np.where((x == np.inf) & ~np.isfinite(y), x, real), np.where(y == 0, y, imag)


def _expm1(x: Any, y: Any) -> Parts:
    return np.expm1(x) * np.cos(y) - 2 * np.sin(y / 2) ** 2, np.exp(x) * np.sin(y)


def log(x: Any, y: Any) -> Parts:
    large, small = np.maximum(abs(x), abs(y)), np.minimum(abs(x), abs(y))
    near_one = (large > 0.5) & (large < 2)
    ratio = np.where(small < large, small / large, 1)
    excess = np.where(near_one, (large - 1) * (large + 1) + small * small, ratio * ratio)
    size = np.log(np.where(near_one, 1, large)) + 0.5 * np.log1p(excess)
    return np.where(np.isinf(x) | np.isinf(y), np.inf, size), np.arctan2(y, x)


def _log_to(base: float) -> Callable[[Any, Any], tuple[Any, ...]]:
    return lambda x, y: tuple(part * (1 / math.log(base)) for part in log(x, y))


def _sqrt(x: Any, y: Any) -> Parts:
    limits, large = np.finfo(x.dtype), np.maximum(abs(x), abs(y))
    up = x.dtype.type(2.0**limits.nmant)
    root_scale = np.where(large > limits.max / 4, 0.5, np.where(large < limits.tiny * up, up, 1))
    scale = root_scale * root_scale
    major = np.sqrt(0.5 * (abs(x) * scale + np.hypot(x * scale, y * scale))) / root_scale
    minor = abs(y) / np.where(major == 0, 1, 2 * major)
    real, imag = np.where(x < 0, minor, major), np.copysign(np.where(x < 0, major, minor), y)
    return np.where(np.isinf(y), np.inf, real), np.where(np.isinf(y), y, imag)


def _power(a: Any, b: Any, c: Any, d: Any) -> Parts:
    real, imag = _exp(*multiply(*log(a, b), c, d))
    of_zero, to_zero = (a == 0) & (b == 0), (c == 0) & (d == 0)
    at_zero = np.where(c > 0, 0, a.dtype.type(np.nan))
    return (
        np.where(to_zero, 1, np.where(of_zero, at_zero, real)),
        np.where(to_zero, 0, np.where(of_zero, at_zero, imag)),
    )


def whole_power(x: Any, y: Any, exponent: int) -> Parts:
    """By repeated squaring, as NumPy does for small exponents other than zero."""
    square, left = (x, y), abs(exponent)
    result: Parts | None = None
    while left:
        if left & 1:
            result = square if result is None else multiply(*result, *square)
        square, left = multiply(*square, *square), left >> 1
    assert result is not None
    return result if exponent > 0 else _reciprocal(*result)


def _hyperbolic(x: Any, with_sinh: Any, with_cosh: Any) -> Parts:
    """sinh(x) times one factor, and cosh(x) times another."""
    beyond = _is_beyond_exp(abs(x))
    odd, even = _times_exp(abs(x), np.sign(x) * with_sinh, with_cosh, halved=True)
    return np.where(beyond, odd, np.sinh(x) * with_sinh), np.where(beyond, even, np.cosh(x) * with_cosh)


def _sinh(x: Any, y: Any) -> Parts:
    real, imag = _hyperbolic(x, np.cos(y), np.sin(y))
    return np.where(((x == 0) | np.isinf(x)) & ~np.isfinite(y), x, real), np.where(y == 0, y, imag)


def _cosh(x: Any, y: Any) -> Parts:
    imag, real = _hyperbolic(x, np.sin(y), np.cos(y))
    on_axis = ((x == 0) | (y == 0)) & np.isnan(imag)
    return np.where(np.isinf(x) & ~np.isfinite(y), np.inf, real), np.where(on_axis, 0, imag)


def _tanh(x: Any, y: Any) -> Parts:
    y = np.where(np.isinf(x) & ~np.isfinite(y), 0, y)
    sin, cos, sinh = np.sin(y), np.cos(y), np.sinh(x)
    far, divisor = abs(x) > 20, sinh * sinh + cos * cos
    real = np.where(far & np.isfinite(y), np.sign(x), sinh * np.cosh(x) / divisor)
    imag = np.where(far, 4 * sin * cos * np.exp(-2 * abs(x)), sin * cos / divisor)
    return np.where(x == 0, x, real), np.where(y == 0, y, imag)


def _turned(hyperbolic: Callable[[Any, Any], Parts]) -> Callable[[Any, Any], Parts]:
    """sin from sinh, and tan from tanh: swapping the parts before and after turns an odd function by i."""
    return lambda x, y: hyperbolic(y, x)[::-1]


def is_nonzero(x: Any, y: Any) -> Any:
    return (x != 0) | (y != 0)


FORMULAS: dict[str, Callable[..., Any]] = {
    "absolute": np.hypot,
    "add": lambda a, b, c, d: (a + c, b + d),
    "conjugate": lambda x, y: (x, -y),
    "cos": lambda x, y: _cosh(-y, x),
    "cosh": _cosh,
    "divide": _divide,
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "exp": _exp,
    "exp2": lambda x, y: _exp(x * math.log(2), y * math.log(2)),
    "expm1": _expm1,
    "isfinite": lambda x, y: np.isfinite(x) & np.isfinite(y),
    "isinf": lambda x, y: np.isinf(x) | np.isinf(y),
    "isnan": lambda x, y: np.isnan(x) | np.isnan(y),
    "log": log,
    "log10": _log_to(10),
    "log1p": lambda x, y: log(x + 1, y),
    "log2": _log_to(2),
    "logical_and": lambda a, b, c, d: is_nonzero(a, b) & is_nonzero(c, d),
    "logical_not": lambda x, y: ~is_nonzero(x, y),
    "logical_or": lambda a, b, c, d: is_nonzero(a, b) | is_nonzero(c, d),
    "logical_xor": lambda a, b, c, d: is_nonzero(a, b) ^ is_nonzero(c, d),
    "multiply": multiply,
    "negative": lambda x, y: (-x, -y),
    "not_equal": lambda a, b, c, d: (a != c) | (b != d),
    "positive": lambda x, y: (x, y),
    "power": _power,
    "reciprocal": _reciprocal,
    "rint": lambda x, y: (np.rint(x), np.rint(y)),
    "sign": _sign,
    "sin": _turned(_sinh),
    "sinh": _sinh,
    "sqrt": _sqrt,
    "square": lambda x, y: (x * x - y * y, 2 * (x * y)),
    "subtract": lambda a, b, c, d: (a - c, b - d),
    "tan": _turned(_tanh),
    "tanh": _tanh,
}
