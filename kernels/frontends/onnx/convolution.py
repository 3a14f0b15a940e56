"""Convolutions. Each is a product of sliding windows with its weights."""

from __future__ import annotations

import math

import numpy as np

from .layouts import as_weights, channels_first, channels_last, lies_channels_last
from .table import Array, cast, check_size, operator
from .windows import Axis, Ints, padding_mode, per_axis, spatial_rank, taps, window_axes, windows

_FEW_CHANNELS = 8


def _check(x: Array, w: Array, kernel_shape: Ints, group: int) -> None:
    if w.ndim != spatial_rank(x) + 2:
        raise ValueError("its input and its weights have different numbers of axes")
    if kernel_shape is not None and tuple(kernel_shape) != w.shape[2:]:
        raise ValueError(f"kernel_shape is {list(kernel_shape)[:12]}, unlike its weights")
    if group < 1 or w.shape[0] % group:
        raise ValueError(f"its weights cannot be divided into {group} groups")


def _convolved(x: Array, w: Array, bias: Array, axes: list[Axis], group: int, by_channel: bool) -> Array:
    """`x` and the result have their channels last, and `w` is `[filter, channel, *taps]`. With `by_channel`,
    a sum takes all taps of one channel before the next, as suits an array that lies channels-first."""
    filters, depth, *sizes = w.shape
    if x.shape[-1] != depth * group:
        raise ValueError(f"its weights are for {depth * group} channels, and its input has {x.shape[-1]}")
    if bias is not None and bias.shape != (filters,):
        raise ValueError(f"its bias does not have one element for each of {filters} channels")
    seen, rank, each = windows(x, axes), len(axes), filters // group
    places = seen.shape[: rank + 1]
    if group > 1 and depth == 1:  # No channel meets another, so there is no matrix.
        wide = np.result_type(x.dtype, np.float32)
        seen, w = np.moveaxis(seen, rank + 1, -1), np.moveaxis(w[:, 0], 0, -1)
        if each > 1:
            seen = np.broadcast_to(seen[..., None], (*seen.shape, each)).reshape(*seen.shape[:-1], filters)
        total = np.sum(np.multiply(seen, w, dtype=wide), tuple(range(-1 - rank, -1)))
        return cast(total if bias is None else total + bias, x.dtype)

    seen, w = (
        seen.reshape(*places, group, depth, *sizes),
        as_weights(w, x).reshape(group, each, depth, *sizes),
    )
    if not by_channel:
        seen, w = np.moveaxis(seen, rank + 2, -1), np.moveaxis(w, 2, -1)
    batch = (group,) if group > 1 else ()
    left = np.moveaxis(seen, rank + 1, 0).reshape(*batch, math.prod(places), depth * taps(axes))
    total = np.matmul(left, np.moveaxis(w, 1, -1).reshape(*batch, depth * taps(axes), each))
    if bias is not None:
        total = total + (bias.reshape(group, 1, each) if batch else bias)
    return (np.moveaxis(total, 0, 1) if batch else total).reshape(*places, filters)


@operator("Conv")
def _convolution(
    x: Array,
    w: Array,
    bias: Array = None,
    *,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
) -> Array:
    _check(x, w, kernel_shape, group)
    axes = window_axes(x, w.shape[2:], strides, dilations, pads, auto_pad)
    by_channel = w.shape[1] < _FEW_CHANNELS and not lies_channels_last(x)
    return channels_first(_convolved(channels_last(x), w, bias, axes, group, by_channel))


@operator("ConvTranspose")
def _transposed_convolution(
    x: Array,
    w: Array,
    bias: Array = None,
    *,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> Array:
    """The convolution, with mirrored weights, of the input spread out by zeros."""
    _check(x, w, kernel_shape, group)
    auto_pad = padding_mode(auto_pad)
    rank, sizes = x.ndim - 2, per_axis("kernel_shape", w.shape[2:], x.ndim - 2, 1)
    steps, gaps = per_axis("strides", strides, rank, 1), per_axis("dilations", dilations, rank, 1)
    widths, extra = per_axis("pads", pads, 2 * rank, 0), per_axis("output_padding", output_padding, rank, 0)
    wanted = output_shape and per_axis("output_shape", output_shape[-rank:], rank, 1)
    axes = []
    for number, (extent, size, step, gap) in enumerate(zip(x.shape[2:], sizes, steps, gaps, strict=True)):
        reach, cut = (size - 1) * gap, widths[number]
        full = (extent - 1) * step + reach + 1 + extra[number]
        count = full - cut - widths[rank + number]
        if wanted or auto_pad.startswith("SAME"):
            count = wanted[number] if wanted else min(extent * step, full)
            total = max(full - count, 0)
            cut = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        if count < 1:
            raise ValueError("its padding leaves no output")
        axes.append(Axis(extent * step, size, 1, gap, reach - cut, 0, count))

    w = w.reshape(group, w.shape[0] // group, *w.shape[1:]).swapaxes(1, 2)
    w = np.flip(w.reshape(group * w.shape[1], *w.shape[2:]), tuple(range(2, x.ndim)))
    x, shape = channels_last(x), (x.shape[0], *(axis.extent for axis in axes), x.shape[1])
    check_size(shape)
    if max(steps) > 1:
        apart = x[(slice(None), *(slice(None), None) * rank)]
        zeros = [width for step in steps for width in ((0, 0), (0, step - 1))]
        x = np.pad(apart, [(0, 0), *zeros, (0, 0)]).reshape(shape)
    x = x[(slice(None), *(slice(max(-axis.before, 0), None) for axis in axes))]
    axes = [
        Axis(extent, axis.size, 1, axis.dilation, max(axis.before, 0), 0, axis.count)
        for extent, axis in zip(x.shape[1:], axes, strict=False)
    ]
    return channels_first(_convolved(x, w, bias, axes, group, by_channel=False))
