"""Where the windows of a convolution or a pool lie, from the attributes that all of those share."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .table import Array, check_size, choice, is_known

Ints = list[int] | tuple[int, ...] | None


@dataclass(frozen=True)
class Axis:
    extent: int
    size: int
    """The taps of a window."""
    stride: int
    dilation: int
    before: int
    after: int
    count: int
    """Of windows. The last may reach past the padding."""

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    @property
    def starts(self) -> Array:
        """Of the windows, in the array without padding."""
        return np.arange(self.count) * self.stride - self.before

    def taps_before(self, place: int) -> Array:
        """For each window, how many of its taps lie before a place in the array."""
        return np.clip(-((self.starts - place) // self.dilation), 0, self.size)


def per_axis(name: str, given: Ints, count: int, least: int) -> tuple[int, ...]:
    """An attribute, each of whose numbers is `least` by default."""
    found = (least,) * count if given is None else tuple(given)
    if len(found) != count or min(found, default=least) < least:
        raise ValueError(f"{name} is {list(found)[:12]}, and not {count} numbers of at least {least}")
    return found


def spatial_rank(x: Array) -> int:
    if x.ndim < 3:
        raise ValueError("its input needs an axis for the batch, one for channels, and at least one more")
    return int(x.ndim) - 2


def padding_mode(auto_pad: str) -> str:
    """Some exporters write the default as an empty string."""
    return str(choice("auto_pad", auto_pad or "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"))


def window_axes(
    x: Array, kernel: Ints, strides: Ints, dilations: Ints, pads: Ints, auto_pad: str, ceil_mode: int = 0
) -> list[Axis]:
    """`x` has its channels first."""
    rank = spatial_rank(x)
    auto_pad = padding_mode(auto_pad)
    widths = per_axis("pads", pads, 2 * rank, 0)
    if auto_pad != "NOTSET" and any(widths):
        raise ValueError("pads cannot be combined with auto_pad")
    found = []
    named = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    columns = (per_axis(name, given, rank, 1) for name, given in named.items())
    for extent, size, stride, dilation, before, after in zip(
        x.shape[2:], *columns, widths[:rank], widths[rank:], strict=True
    ):
        span = (size - 1) * dilation + 1
        if auto_pad.startswith("SAME"):
            total = max((-(-extent // stride) - 1) * stride + span - extent, 0)
            before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
            after = total - before
        room = before + extent + after - span
        count = room // stride + 1
        if ceil_mode and auto_pad == "NOTSET":
            count += bool(room % stride)
            count -= (count - 1) * stride >= before + extent  # The last would start in the padding.
        if count < 1:
            raise ValueError(f"a window of {span} does not fit in {extent} elements and their padding")
        found.append(Axis(extent, size, stride, dilation, before, after, count))
    return found


def windows(x: Array, axes: list[Axis], fill: Any = 0) -> Array:
    """From `[batch, *space, channel]`, the view `[batch, *windows, channel, *taps]`."""
    reach = [(axis.count - 1) * axis.stride + axis.span for axis in axes]
    widths = [(a.before, max(n - a.before - a.extent, 0)) for a, n in zip(axes, reach, strict=True)]
    check_size([x.shape[0], *reach, x.shape[-1]])
    if is_known(x):  # Folding may copy every window.
        check_size([x.shape[0], *(axis.count * axis.size for axis in axes), x.shape[-1]])
    if any(map(any, widths)):
        x = np.pad(x, [(0, 0), *widths, (0, 0)], constant_values=fill)
    every = sliding_window_view(x, [axis.span for axis in axes], tuple(range(1, len(axes) + 1)))
    starts = (slice(0, axis.count * axis.stride, axis.stride) for axis in axes)
    return every[(slice(None), *starts, slice(None), *(slice(None, None, axis.dilation) for axis in axes))]


def taps(axes: list[Axis]) -> int:
    return math.prod(axis.size for axis in axes)
