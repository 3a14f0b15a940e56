"""Numba's compile options, and the arithmetic that lets its loops vectorise.

Without Intel's SVML, Numba calls the C library for each `exp` or `log`, and the whole loop stays scalar.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

f32: Any = np.float32
"""Wraps every literal: a bare one would make Numba compute in float64."""

_OPTIONS = {"fastmath": True, "error_model": "numpy", "cache": True}


def parallel(function: Function) -> Function:
    compiled: Function = numba.njit(parallel=True, **_OPTIONS)(function)
    return compiled


def inlined(function: Function) -> Function:
    compiled: Function = numba.njit(forceinline=True, **_OPTIONS)(function)
    return compiled


@inlined
def exp(x: Any) -> Any:
    """A power of two, times a Taylor series. It is zero below -80, and saturates above 80."""
    bounded = min(max(x, f32(-80)), f32(80))
    n = np.floor(bounded * f32(1.4426950409) + f32(0.5))
    r = bounded - n * f32(0.6931471806)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    power = np.int32((np.int32(n) + 127) << 23).view(np.float32)
    return f32(0) if x < f32(-80) else power * (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail)))


@inlined
def log(x: Any) -> Any:
    """Of a positive, normal number: its exponent, plus the series of artanh for a mantissa near 1."""
    bits = f32(x).view(np.int32)
    exponent = np.int32(np.int32(bits - 0x3F3504F3) >> 23)  # The bits of sqrt(1/2).
    mantissa = np.int32(bits - (exponent << 23)).view(np.float32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    z = s * s
    return f32(exponent) * f32(0.6931471806) + s * (
        f32(2) + z * (f32(2 / 3) + z * (f32(0.4) + z * f32(2 / 7)))
    )


@inlined
def ordered(bits: Any) -> Any:
    """A float's bits as an integer that sorts alike, or the reverse. A maximum of floats stays scalar."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))
