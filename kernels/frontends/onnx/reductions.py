"""Reductions, scans, softmax and normalisations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .shaping import along
from .table import Array, Unsupported, cast, choice, element_type, operator, widened

_Axes: TypeAlias = tuple[int, ...]


def _extreme(function: Callable[..., Any], x: Array, axes: _Axes, keep: bool) -> Array:
    if x.size:
        return function(x, axes, keepdims=keep)
    ends = (-np.inf, np.inf) if x.dtype.kind == "f" else (False, True)
    if x.dtype.kind in "iu":
        ends = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return function(np.empty(x.shape, x.dtype), axes, keepdims=keep, initial=ends[function is np.min])


def _log_sum_exp(x: Array, axes: _Axes, keep: bool) -> Array:
    peak = _extreme(np.max, x, axes, True)
    peak = np.where(np.isfinite(peak), peak, 0)
    total = peak + np.log(np.sum(np.exp(x - peak), axes, keepdims=True))
    return total if keep else np.squeeze(total, axes)


def _carried(x: Array) -> Any:
    """The type of a running total. One in float16 stops growing at 2048 ones."""
    return np.float32 if x.dtype == np.float16 else x.dtype


def _sum(x: Array, axes: _Axes, keep: bool) -> Array:
    return x.sum(axes, _carried(x), keepdims=keep)


def _length(x: Array, axes: _Axes, keep: bool) -> Array:
    """The squares of integers may overflow where their root does not."""
    return np.sqrt(_sum(np.square(widened(x) if x.dtype.kind == "f" else cast(x, np.float64)), axes, keep))


_REDUCTIONS: dict[str, Callable[[Array, _Axes, bool], Array]] = {
    "Sum": _sum,
    "Prod": lambda x, axes, keep: x.prod(axes, _carried(x), keepdims=keep),
    "Mean": lambda x, axes, keep: x.mean(axes, keepdims=keep),
    "Max": lambda x, axes, keep: _extreme(np.max, x, axes, keep),
    "Min": lambda x, axes, keep: _extreme(np.min, x, axes, keep),
    "L1": lambda x, axes, keep: _sum(np.absolute(x), axes, keep),
    "L2": _length,
    "SumSquare": lambda x, axes, keep: _sum(np.square(widened(x)), axes, keep),
    "LogSum": lambda x, axes, keep: np.log(_sum(widened(x), axes, keep)),
    "LogSumExp": lambda x, axes, keep: _log_sum_exp(widened(x), axes, keep),
}


def _register_reduction(name: str, function: Callable[[Array, _Axes, bool], Array]) -> None:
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


for _name, _function in _REDUCTIONS.items():
    _register_reduction(_name, _function)
_register_position("ArgMax", np.argmax)
_register_position("ArgMin", np.argmin)
_register_scan("CumSum", np.cumsum, 0)
_register_scan("CumProd", np.cumprod, 1)


def _trailing(x: Array, axis: int) -> _Axes:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


def _softmax_axes(x: Array, axis: int | None, opset: int) -> _Axes:
    """Before opset 13, all the axes from `axis` on."""
    if opset < 13:
        return _trailing(x, 1 if axis is None else axis)
    return (normalize_axis_index(-1 if axis is None else axis, x.ndim),)


@operator("Softmax")
def _softmax(x: Array, *, axis: int | None = None, opset: int) -> Array:
    axes, wide = _softmax_axes(x, axis, opset), widened(x)
    powers = np.exp(wide - _extreme(np.max, wide, axes, True))
    return cast(powers / np.sum(powers, axes, keepdims=True), x.dtype)


@operator("LogSoftmax")
def _log_softmax(x: Array, *, axis: int | None = None, opset: int) -> Array:
    axes, wide = _softmax_axes(x, axis, opset), widened(x)
    shifted = wide - _extreme(np.max, wide, axes, True)
    # The largest term is one. Leaving it out of the sum keeps a result near zero exact.
    is_peak = shifted == 0
    ties = np.sum(is_peak.astype(wide.dtype), axes, keepdims=True) - 1
    others = np.sum(np.where(is_peak, 0, np.exp(shifted)), axes, keepdims=True)
    return cast(shifted - np.log1p(others + ties), x.dtype)


def _working(x: Array, stash_type: int) -> Array:
    """In the type that the statistics are computed in, which is never narrower than the data's."""
    return cast(x, np.result_type(x.dtype, element_type(stash_type)))


def _standardised(x: Array, axes: _Axes, epsilon: float, stash_type: int = 1) -> tuple[Array, Array, Array]:
    """With the mean and the reciprocal of the deviation."""
    wide = _working(x, stash_type)
    mean = np.mean(wide, axes, keepdims=True)
    centred = wide - mean
    factor = 1 / np.sqrt(np.mean(np.square(centred), axes, keepdims=True) + epsilon)
    return cast(centred * factor, x.dtype), mean, factor


@operator("LayerNormalization")
def _layer_norm(
    x: Array, scale: Array, bias: Array = None, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> tuple[Array, ...]:
    normal, *statistics = _standardised(x, _trailing(x, axis), epsilon, stash_type)
    scaled = normal * scale if bias is None else normal * scale + bias
    return scaled, *(cast(each, element_type(stash_type)) for each in statistics)


@operator("RMSNormalization")
def _rms_norm(x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Array:
    wide = _working(x, stash_type)
    factor = 1 / np.sqrt(np.mean(np.square(wide), _trailing(x, axis), keepdims=True) + epsilon)
    return cast(wide * factor, scale.dtype) * scale


@operator("InstanceNormalization")
def _instance_norm(x: Array, scale: Array, bias: Array, *, epsilon: float = 1e-5) -> Array:
    per_channel = (x.shape[1], *[1] * (x.ndim - 2))
    return _standardised(x, _trailing(x, 2), epsilon)[0] * scale.reshape(per_channel) + bias.reshape(
        per_channel
    )


@operator("GroupNormalization")
def _group_norm(
    x: Array,
    scale: Array,
    bias: Array,
    *,
    num_groups: int,
    epsilon: float = 1e-5,
    stash_type: int = 1,
    opset: int,
) -> Array:
    """Before opset 21 a group has one scale, and since then a channel."""
    grouped = x.reshape(x.shape[0], num_groups, x.shape[1] // num_groups, math.prod(x.shape[2:]))
    shape = num_groups, grouped.shape[2] if opset >= 21 else 1, 1
    normal = _standardised(grouped, (2, 3), epsilon, stash_type)[0]
    return (normal * scale.reshape(shape) + bias.reshape(shape)).reshape(x.shape)


@operator("LRN")
def _local_response_norm(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Array:
    if not 0 < size <= 256:
        raise Unsupported("a size beyond 256")
    wide, channels = widened(x), x.shape[1]
    squares = np.pad(np.square(wide), [(0, 0), ((size - 1) // 2, size // 2), *[(0, 0)] * (x.ndim - 2)])
    first, *others = (squares[:, start : start + channels] for start in range(size))
    return cast(wide * (bias + alpha / size * sum(others, first)) ** -beta, x.dtype)


@operator("LpNormalization")
def _lp_norm(x: Array, *, axis: int = -1, p: int = 2) -> Array:
    wide = widened(x)
    norm = _REDUCTIONS[f"L{choice('p', p, 1, 2)}"](wide, (axis,), True)
    return cast(np.where(norm == 0, 0, wide / norm), x.dtype)
