"""Convolution and correlation of two sequences."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from . import values
from .operands import as_tracer
from .shaping import at_least
from .stand_in import call, concrete, rule
from .tracer import Tracer


def _check(*sequences: Tracer) -> None:
    if any(each.ndim != 1 or each.size == 0 for each in sequences):
        raise ValueError("convolve and correlate take 1-d arrays that are not empty")


def _slide(signal: Tracer, taps: Tracer, mode: Any) -> Any:
    """The correlation with taps that are no longer than the signal."""
    count = len(taps)
    margins = {"valid": (0, 0), "same": (count // 2, (count - 1) // 2), "full": (count - 1, count - 1)}
    mode = concrete(mode)
    mode = dict(enumerate(margins)).get(mode, mode)
    if mode not in margins:
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")

    def windows(array: Tracer) -> Any:
        return call(
            sliding_window_view, array if mode == "valid" else call(np.pad, array, margins[mode]), count
        )

    dtype = np.result_type(signal.dtype, taps.dtype)
    wide = np.dtype(np.float32) if dtype == np.float16 else dtype
    terms = call(np.multiply, windows(Tracer.holding(signal.read(), None)), taps, dtype=wide)
    if mode != "valid" and not (taps.known is not None and np.isfinite(taps.known).all()):
        # NumPy has no terms beyond the ends, where a zero times an infinite tap would be NaN.
        inside = Tracer.holding(values.broadcast(values.literal(np.True_), signal.shape), None)
        terms = call(np.where, windows(inside), terms, wide.type(0))
    return terms.any(1) if dtype.kind == "b" else terms.sum(1, wide).astype(dtype)


@rule(np.correlate)
def _correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    first, second = as_tracer(a), as_tracer(v)
    _check(first, second)
    if len(first) >= len(second):
        return _slide(first, second, mode)
    return _slide(second, first, mode)[::-1].copy()


@rule(np.convolve)
def _convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    first, second = at_least(a, 1), at_least(v, 1)
    _check(first, second)
    signal, taps = (first, second) if len(first) >= len(second) else (second, first)
    return _slide(signal, taps[::-1], mode)
