"""Constants, shapes, views and joins."""

from __future__ import annotations

import math
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .table import MAX_FOLDED, Array, check_size, choice, computed, is_known, operator, required


@operator("Constant")
def _constant(
    *,
    value: Array = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> Array:
    given = [np.array(each, np.float32) for each in (value_float, value_floats) if each is not None]
    given += [np.array(each, np.int64) for each in (value_int, value_ints) if each is not None]
    given += [] if value is None else [value]
    if len(given) != 1:
        raise ValueError(f"it needs one value, and has {len(given)}")
    return given[0]


@operator("ConstantOfShape", fixed="shape")
def _constant_of_shape(shape: list[int], *, value: Array = None) -> Array:
    check_size(shape)
    return np.broadcast_to(np.float32(0) if value is None else value.reshape(()), shape)


@operator("Range")
def _range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, end, step = (required(each).item() for each in (start, limit, delta))
    count = max(math.ceil((end - first) / step) if start.dtype.kind == "f" else -((first - end) // step), 0)
    check_size([count], MAX_FOLDED)
    return (first + np.arange(count) * step).astype(start.dtype)


@operator("Shape")
def _shape(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@operator("Size")
def _size(x: Array) -> Array:
    return np.array(x.size, np.int64)


@operator("Reshape", fixed="shape")
def _reshape(x: Array, shape: list[int], *, allowzero: int = 0) -> Array:
    if min(shape, default=0) < -1:
        raise ValueError(f"the shape {shape} has a negative size")
    sizes = [x.shape[axis] if size == 0 and not allowzero else size for axis, size in enumerate(shape)]
    return x.reshape(sizes)


@operator("Flatten")
def _flatten(x: Array, *, axis: int = 1) -> Array:
    if not -x.ndim <= axis <= x.ndim:
        raise ValueError(f"axis {axis} is out of range for {x.ndim} axes")
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@operator("Squeeze", fixed="axes")
def _squeeze(x: Array, axes: list[int] | None = None) -> Array:
    return np.squeeze(x, None if axes is None else tuple(np.ravel(axes).astype(int).tolist()))


@operator("Unsqueeze", fixed="axes")
def _unsqueeze(x: Array, axes: list[int]) -> Array:
    return np.expand_dims(x, tuple(np.ravel(axes).astype(int).tolist()))


@operator("Transpose")
def _transpose(x: Array, *, perm: list[int] | None = None) -> Array:
    return np.transpose(x, perm)


@operator("Expand", fixed="shape")
def _expand(x: Array, shape: list[int]) -> Array:
    check_size(shape)
    whole = np.broadcast_shapes(x.shape, shape)
    return x if whole == x.shape else np.broadcast_to(x, whole)


@operator("Tile", fixed="repeats", grows=True)
def _tile(x: Array, repeats: list[int]) -> Array:
    check_size(size * count for size, count in zip(x.shape, repeats, strict=True))
    return np.tile(x, repeats)


@operator("Concat")
def _concatenate(*parts: Array, axis: int) -> Array:
    axis = normalize_axis_index(axis, parts[0].ndim)
    filled = [part for part in parts if part.shape[axis : axis + 1] != (0,) and part.shape != (0,)]
    return np.concatenate(filled, axis) if len(filled) > 1 else (filled or parts)[0]


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The index that takes a part of one axis."""
    return (*[slice(None)] * axis, part)


def parts_of(x: Array, axis: int, sizes: list[int]) -> list[Array]:
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ValueError(f"the sizes {sizes[:20]} do not split an axis of {x.shape[axis]}")
    return [x[along(axis, slice(end - n, end))] for n, end in zip(sizes, accumulate(sizes), strict=True)]


@operator("Split", fixed="split")
def _split(
    x: Array, split: list[int] | None = None, *, axis: int = 0, num_outputs: int | None = None, outputs: int
) -> tuple[Array, ...]:
    axis = normalize_axis_index(axis, x.ndim)
    extent = x.shape[axis]
    if split is None:
        choice("num_outputs", num_outputs or outputs, outputs)
        most = -(-extent // outputs)
        split = [max(min(most, extent - most * place), 0) for place in range(outputs)]
    if len(split) != outputs:
        raise ValueError(f"there are {len(split)} sizes for {outputs} parts")
    return tuple(parts_of(x, axis, split))


@operator("Slice", fixed="starts ends axes steps")
def _slice(
    x: Array,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Array:
    chosen = normalize_axis_tuple(range(len(starts)) if axes is None else axes, x.ndim)
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(chosen, starts, ends, steps or [1] * len(starts), strict=True):
        # Going backwards from before the first element, Python takes nothing and ONNX takes the first.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(key)]


@operator("Pad", fixed="pads axes", grows=True)
def _pad(
    x: Array, pads: list[int], fill: Array = None, axes: list[int] | None = None, *, mode: str = "constant"
) -> Array:
    choice("mode", mode, "constant", "reflect", "edge", "wrap")
    chosen = normalize_axis_tuple(range(x.ndim) if axes is None else axes, x.ndim)
    if len(pads) != 2 * len(chosen):
        raise ValueError(f"there are {len(pads)} pads for {len(chosen)} axes")
    widths = [(0, 0)] * x.ndim
    for axis, before, after in zip(chosen, pads, pads[len(chosen) :], strict=False):
        check_size([total := x.shape[axis] + before + after])
        if before < 0 or after < 0:
            x = x[along(axis, slice(max(-before, 0), max(x.shape[axis] + min(after, 0), 0)))]
        widths[axis] = (max(before, 0), max(after, 0)) if x.shape[axis] else (total, 0)
    if not any(map(any, widths)):
        return x
    check_size(size + sum(width) for size, width in zip(x.shape, widths, strict=True))
    if mode != "constant":
        return np.pad(x, widths, mode)  # type: ignore[call-overload]
    if fill is None or is_known(fill) or not is_known(x):
        return np.pad(x, widths, constant_values=0 if fill is None else fill.reshape(()))
    return np.where(np.pad(np.ones(x.shape, bool), widths), np.pad(x, widths), fill.reshape(()))


@operator("Trilu")
def _triangle(x: Array, k: Array = None, *, upper: int = 1) -> Array:
    rows, columns = x.shape[-2:]
    check_size([rows + columns], MAX_FOLDED)
    down = np.arange(rows)[:, None]
    diagonal = (down if is_known(x) else computed(down)) + (
        0 if k is None else np.clip(k.reshape(()), -rows, columns)
    )
    kept = np.arange(columns) >= diagonal if upper else np.arange(columns) <= diagonal
    return np.where(kept, x, x.dtype.type(0))


@operator("DepthToSpace")
def _depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, depth, height, width = x.shape
    block, channels = (blocksize, blocksize), depth // blocksize**2
    if choice("mode", mode, "DCR", "CRD") == "DCR":
        spread = x.reshape(batch, *block, channels, height, width).transpose(0, 3, 4, 1, 5, 2)
    else:
        spread = x.reshape(batch, channels, *block, height, width).transpose(0, 1, 4, 2, 5, 3)
    return spread.reshape(batch, channels, height * blocksize, width * blocksize)


@operator("SpaceToDepth")
def _space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    batch, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    order = (0, 3, 5, 1, 2, 4) if choice("mode", mode, "DCR", "CRD") == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = x.reshape(batch, channels, rows, blocksize, columns, blocksize)
    return blocks.transpose(order).reshape(batch, channels * blocksize**2, rows, columns)
