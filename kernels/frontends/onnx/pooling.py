"""Pools: reductions over windows, or over all of space."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from .layouts import channels_first, channels_last
from .table import Array, cast, choice, operator, widened
from .windows import Axis, Ints, spatial_rank, taps, window_axes, windows


def _within(axes: list[Axis]) -> tuple[int, ...]:
    return tuple(range(-len(axes), 0))


def _along(axis: int, axes: list[Axis], values: Array) -> Array:
    """Numbers for the windows of one axis, arranged to broadcast over a channels-last result."""
    return values.reshape(-1, *[1] * (len(axes) - axis))


@operator("MaxPool")
def _max_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    storage_order: int = 0,
    outputs: int,
) -> Array:
    axes = window_axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    seen = windows(channels_last(x), axes, -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min)
    if outputs == 1:
        return channels_first(np.max(seen, _within(axes)))
    seen = seen.reshape(*seen.shape[: x.ndim], taps(axes))
    largest, tap = np.max(seen, -1), np.argmax(seen, -1)
    extents, is_reversed = x.shape[2:], choice("storage_order", storage_order, 0, 1)
    planes = np.arange(math.prod(x.shape[:2])).reshape(x.shape[0], *[1] * len(axes), x.shape[1])
    index = planes * math.prod(extents)
    for number, axis in enumerate(axes):
        own = tap // taps(axes[number + 1 :]) % axis.size
        # The padding wins only where all are equal to it. The first real element is then the answer.
        own = np.maximum(own, _along(number, axes, axis.taps_before(0)))
        place = own * axis.dilation + _along(number, axes, axis.starts)
        index = index + place * math.prod(extents[:number] if is_reversed else extents[number + 1 :])
    return channels_first(largest), channels_first(index)


@operator("AveragePool")
def _average_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
) -> Array:
    axes = window_axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    seen, counts = windows(channels_last(x), axes), []
    for number, axis in enumerate(axes):
        low, high = (-axis.before, axis.extent + axis.after) if count_include_pad else (0, axis.extent)
        counts.append(_along(number, axes, axis.taps_before(high) - axis.taps_before(low)))
    count = reduce(np.multiply, counts)
    # With ceil_mode a window may pass the padding. PyTorch and onnxruntime never count those taps, and ONNX's
    # reference does. It decides for dilated pools, which PyTorch lacks.
    counts_all = count_include_pad and any(axis.dilation > 1 for axis in axes)
    if counts_all or np.all(count == taps(axes)):
        return channels_first(np.mean(seen, _within(axes)))
    wide = np.result_type(x.dtype, np.float32)
    return channels_first(cast(np.sum(seen, _within(axes), wide) / count.astype(wide), x.dtype))


@operator("LpPool")
def _norm_pool(
    x: Array,
    *,
    kernel_shape: Ints,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    p: int = 2,
) -> Array:
    axes = window_axes(x, kernel_shape, strides, dilations, pads, auto_pad, ceil_mode)
    powers = np.absolute(widened(channels_last(x))) ** p
    return channels_first(cast(np.sum(windows(powers, axes), _within(axes)) ** (1 / p), x.dtype))


def _space(x: Array) -> tuple[int, ...]:
    return tuple(range(1, spatial_rank(x) + 1))


@operator("GlobalAveragePool")
def _global_average_pool(x: Array) -> Array:
    space = _space(x)
    return channels_first(np.mean(channels_last(x), space, keepdims=True))


@operator("GlobalMaxPool")
def _global_max_pool(x: Array) -> Array:
    space = _space(x)
    return channels_first(np.max(channels_last(x), space, keepdims=True))
