"""The ufuncs of `scipy.special` that the graph's operations give to full accuracy.

Each formula gets arrays of the result's dtype. A branch that is not chosen gets a harmless argument, so that
it puts no NaN into a gradient.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from . import values
from .tracer import Tracer

_SERIES_BELOW = 2.0**-5
"""Where the derivative of `expm1(x) / x` starts to cancel."""


def is_scipys(function: Any) -> bool:
    """Whoever holds one of these ufuncs has imported SciPy, so it need not be imported here."""
    modules = (sys.modules.get(name) for name in ("scipy.special", "scipy.special._ufuncs"))
    return isinstance(function, np.ufunc) and any(
        getattr(module, function.__name__, None) is function for module in modules
    )


def formula_for(ufunc: np.ufunc) -> Callable[..., Any] | None:
    return FORMULAS.get(ufunc.__name__) if is_scipys(ufunc) else None


def _primitive(op: str, x: Any) -> Any:
    return Tracer.result(values.elementwise(op, [x.read()], (x.dtype,), x.dtype), None)


def _ndtr(x: Any) -> Any:
    """erfc(-x / sqrt(2)) / 2. The tail would magnify the rounding of that quotient x**2 times, so what the
    rounding loses is recovered from a leading part of the product, which is exact."""
    factor, leading = -math.sqrt(0.5), -2896 / 4096
    trailing = -7.55311865475244e-05
    is_tail = (x < -1) & (x > -40)
    tail = np.where(is_tail, x, 0)
    coarse = np.rint(tail * 64) / 64
    head, rest = coarse * leading, (tail - coarse) * leading + tail * trailing
    rounded = head + rest
    lost = (head - rounded) + rest
    return _primitive("erfc", np.where(is_tail, rounded, x * factor)) * (0.5 - rounded * lost)


def _decay(x: Any, negative: Any) -> Any:
    """exp(-|x|), with a slope at zero, which `abs` would not have."""
    return np.exp(np.where(negative, x, -x))


def _expit(x: Any) -> Any:
    negative = x < 0
    decay = _decay(x, negative)
    overflows = x < -math.log(np.finfo(x.dtype).max)  # SciPy divides by 1 + exp(-x), and so gets zero
    return np.where(overflows, 0, np.where(negative, decay, 1) / (1 + decay))


def _log_expit(x: Any) -> Any:
    negative = x < 0
    return np.where(negative, x, -0.0) - np.log1p(_decay(x, negative))


def _logit(p: Any) -> Any:
    small, rest = p < 0.25, 1 - p
    return np.where(small, np.log(p / rest), np.log1p(np.where(small, 0, (2 * p - 1) / rest)))


def _times_logarithm(logarithm: np.ufunc, pole: float) -> Callable[[Any, Any], Any]:
    def formula(x: Any, y: Any) -> Any:
        zero = x == 0
        product = x * logarithm(np.where(zero & ((y <= pole) | (y == np.inf)), 1, y))
        # Adding 0.0 drops the sign of a zero and keeps its slope; adding -0.0 changes nothing.
        return product + np.where(zero, x.dtype.type(0.0), x.dtype.type(-0.0))

    return formula


def _entr(x: Any) -> Any:
    inside = -x * np.log(np.where(x <= 0, 1, x))
    return np.where(x < 0, -np.inf, np.where(x == 0, 0, inside))


def _rel_entr(x: Any, y: Any) -> Any:
    outside = ((x <= 0) & (y == y)) | ((y <= 0) & (x == x))
    top, bottom = np.where(outside, 1, x), np.where(outside, 1, y)
    ratio = top / bottom
    near = (ratio > 0.5) & (ratio < 2)
    normal = (ratio > np.finfo(x.dtype).tiny) & (ratio < np.inf)
    divisor = np.where(normal, bottom, 1)
    far = np.log(top / divisor) - np.log(np.where(normal, 1, bottom))
    logarithm = np.where(near, np.log1p(np.where(near, top - bottom, 0) / divisor), far)
    return np.where(outside, np.where((x == 0) & (y >= 0), 0, x.dtype.type(np.inf)), top * logarithm)


def _exprel(x: Any) -> Any:
    is_single = x.dtype == np.float32
    near = abs(x) < _SERIES_BELOW
    small, large = np.where(near, x, 0), np.where(near, 1, x)
    series: Any = 1
    for term in range(5 if is_single else 9, 1, -1):
        series = 1 + small * series / term
    if is_single:  # SciPy works in float64, where the quotient is finite for longer than float32's expm1
        huge = x > 80
        root = np.exp(np.where(huge, x, 0) / 2)
        quotient = np.where(huge, root / large * root, np.expm1(np.where(huge, 0, large)) / large)
    else:
        quotient = np.expm1(large) / large
    return np.where(near, series, np.where(x == np.inf, np.inf, quotient))


def _huber(delta: Any, r: Any) -> Any:
    size = abs(r)
    return np.where(delta < 0, np.inf, np.where(size <= delta, 0.5 * r * r, delta * (size - 0.5 * delta)))


FORMULAS: dict[str, Callable[..., Any]] = {
    "cbrt": np.cbrt,
    "entr": _entr,
    "erf": lambda x: _primitive("erf", x),
    "erfc": lambda x: _primitive("erfc", x),
    "exp10": lambda x: np.power(10, x),
    "exp2": np.exp2,
    "expit": _expit,
    "expm1": np.expm1,
    "exprel": _exprel,
    "gammaln": lambda x: np.where(x == -np.inf, x, _primitive("gammaln", x)),
    "huber": _huber,
    "log1p": np.log1p,
    "log_expit": _log_expit,
    "logit": _logit,
    "ndtr": _ndtr,
    "rel_entr": _rel_entr,
    "xlog1py": _times_logarithm(np.log1p, -1),
    "xlogy": _times_logarithm(np.log, 0),
}
