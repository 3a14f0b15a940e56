"""ONNX puts channels before the spatial axes, and the kernels want them last.

A convolution or a pool therefore returns a transposed view of a channels-last array. Operators that do not
care about the order are applied behind that view, so the next convolution finds the array as it wants it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..tracing import values
from ..tracing.tracer import Tracer
from . import elementwise
from .table import Array, is_known

_OTHERWISE = frozenset({"CastLike", "Dropout", "Identity"})
"""These elementwise operators have inputs that do not broadcast, or compute nothing."""


def channels_last(x: Array, rank: int | None = None) -> Array:
    """With `rank`, of an array that broadcasts to so many axes."""
    if rank and x.ndim < rank:
        x = x[(None,) * (rank - x.ndim)]
    return np.moveaxis(x, 1, -1)


def channels_first(x: Array) -> Array:
    return np.moveaxis(x, -1, 1)


def lies_channels_last(x: Any) -> bool:
    if is_known(x) or x.ndim < 3:
        return False
    value = x.read()
    return value.op == "transpose" and tuple(value.attrs["axes"]) == (0, x.ndim - 1, *range(1, x.ndim - 1))


def as_weights(w: Array, x: Array) -> Array:
    """Weights for a product with `x`, whose views are not folded: packing them moves every element anyway."""
    return Tracer.holding(values.constant(w), range(w.ndim)) if is_known(w) and not is_known(x) else w


def keeping_layout(op_type: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """An operator's function, such that it leaves channels last where it finds them so."""
    if op_type == "Concat":
        return partial(_joined, function)
    is_elementwise = function.__module__ == elementwise.__name__ and op_type not in _OTHERWISE
    return partial(by_element, function) if is_elementwise else function


def by_element(function: Callable[..., Any], *arrays: Array, **options: Any) -> Array:
    if not (rank := _rank(arrays)):
        return function(*arrays, **options)
    moved = (each if each is None or not each.ndim else channels_last(each, rank) for each in arrays)
    return channels_first(function(*moved, **options))


def _joined(function: Callable[..., Any], *parts: Array, axis: int) -> Array:
    if not (rank := _rank(parts)) or any(part.ndim != rank for part in parts):
        return function(*parts, axis=axis)
    moved = (0, rank - 1, *range(1, rank - 1))[normalize_axis_index(axis, rank)]
    return channels_first(function(*map(channels_last, parts), axis=moved))


def _rank(arrays: Sequence[Array]) -> int:
    """That of the result, if an operand of that rank lies channels-last, and else 0."""
    rank = max((each.ndim for each in arrays if each is not None), default=0)
    return rank if any(lies_channels_last(each) and each.ndim == rank for each in arrays) else 0
