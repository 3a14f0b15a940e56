"""Reductions and scans."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .shaping import along
from .table import Array, cast, operator, widened

Axes: TypeAlias = tuple[int, ...]


def extreme(function: Callable[..., Any], x: Array, axes: Axes, keep: bool) -> Array:
    if x.size:
        return function(x, axes, keepdims=keep)
    ends = (-np.inf, np.inf) if x.dtype.kind == "f" else (False, True)
    if x.dtype.kind in "iu":
        ends = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return function(np.empty(x.shape, x.dtype), axes, keepdims=keep, initial=ends[function is np.min])


def _log_sum_exp(x: Array, axes: Axes, keep: bool) -> Array:
    peak = extreme(np.max, x, axes, True)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = peak + np.log(np.sum(np.exp(x - peak), axes, keepdims=True))
    return total if keep else np.squeeze(total, axes)


def _carried(x: Array) -> Any:
    """The type of a running total. One in float16 stops growing at 2048 ones."""
    return np.float32 if x.dtype == np.float16 else x.dtype


def _sum(x: Array, axes: Axes, keep: bool) -> Array:
    return x.sum(axes, _carried(x), keepdims=keep)


def _real(x: Array) -> Array:
    """For a root or a logarithm, which may fit a type of integers where the steps before it do not."""
    return widened(x) if x.dtype.kind == "f" else cast(x, np.float64)


def _mean(x: Array, axes: Axes, keep: bool) -> Array:
    """Integers round towards zero. Those of 64 bits fit no float, and their sum may fit no integer."""
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind == "f" or x.dtype.itemsize < 8 or not count:
        return x.mean(axes, keepdims=keep)
    left = _sum(x % count, axes, keep)
    floor = _sum(x // count, axes, keep) + left // count
    return floor + ((floor < 0) & (left % count != 0))


REDUCTIONS: dict[str, Callable[[Array, Axes, bool], Array]] = {
    "Sum": _sum,
    "Prod": lambda x, axes, keep: x.prod(axes, _carried(x), keepdims=keep),
    "Mean": _mean,
    "Max": lambda x, axes, keep: extreme(np.max, x, axes, keep),
    "Min": lambda x, axes, keep: extreme(np.min, x, axes, keep),
    "L1": lambda x, axes, keep: _sum(np.absolute(x), axes, keep),
    "L2": lambda x, axes, keep: np.sqrt(_sum(np.square(_real(x)), axes, keep)),
    "SumSquare": lambda x, axes, keep: _sum(np.square(widened(x)), axes, keep),
    "LogSum": lambda x, axes, keep: np.log(_sum(_real(x), axes, keep)),
    "LogSumExp": lambda x, axes, keep: _log_sum_exp(_real(x), axes, keep),
}


def _register_reduction(name: str, function: Callable[[Array, Axes, bool], Array]) -> None:
    @operator(f"Reduce{name}", fixed="axes")
    def reduction(
        x: Array, axes: list[int] | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
    ) -> Array:
        if axes is None or axes == []:
            axes = [] if noop_with_empty_axes else list(range(x.ndim))
        return cast(function(x, normalize_axis_tuple(axes, x.ndim), bool(keepdims)), x.dtype)


def _register_position(name: str, function: Callable[..., Any]) -> None:
    @operator(name)
    def position(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        found = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return cast(x.shape[axis] - 1 - found if select_last_index else found, np.int64)


def _register_scan(name: str, function: Callable[..., Any], neutral: int) -> None:
    @operator(name, fixed="axis")
    def scan(x: Array, axis: int | list[int], *, exclusive: int = 0, reverse: int = 0) -> Array:
        axis = normalize_axis_index(np.asarray(axis).item(), x.ndim)
        x = np.flip(x, axis) if reverse else x
        if exclusive and x.size:
            widths = [(int(each == axis), 0) for each in range(x.ndim)]
            x = np.pad(x[along(axis, slice(-1))], widths, constant_values=neutral)
        running = cast(function(x, axis, _carried(x)), x.dtype)
        return np.flip(running, axis) if reverse else running


for _name, _function in REDUCTIONS.items():
    _register_reduction(_name, _function)
_register_position("ArgMax", np.argmax)
_register_position("ArgMin", np.argmin)
_register_scan("CumSum", np.cumsum, 0)
_register_scan("CumProd", np.cumprod, 1)
