"""Concatenation, padding, rolling, repetition and differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from . import values
from .operands import as_tracer, converted, deliver, in_c_order_if_all_are, laid_out_like
from .recorder import current, refusal
from .shaping import along, arranged, as_shape, at_least, broadcast_to, expand_dims, flattened
from .stand_in import StandIn, call, concrete, rule, stand_ins
from .tracer import Tracer

_PAD_MODES = ("constant", "edge", "wrap", "reflect", "symmetric")


@rule(np.concatenate)
def _concatenate(
    arrays: Any, axis: Any = 0, out: Any = None, *, dtype: Any = None, casting: Any = "same_kind"
) -> Tracer:
    parts = [as_tracer(each) for each in arrays]
    if axis is None:
        parts, axis = [flattened(part) for part in parts], 0
    if any(part.ndim == 0 for part in parts):
        raise ValueError("zero-dimensional arrays cannot be concatenated")
    axis = normalize_axis_index(concrete(axis), parts[0].ndim)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ValueError(f"all dimensions except for the concatenation axis must match exactly: {shapes}")
    dtype = dtype if out is None else out.dtype
    dtype = np.result_type(*{part.dtype for part in parts}) if dtype is None else np.dtype(dtype)
    if not all(np.can_cast(part.dtype, dtype, casting) for part in parts):
        raise TypeError(f"Cannot cast the arrays to {dtype} according to the rule {casting!r}")
    joined = values.concatenated([converted(part, dtype) for part in parts], axis)
    return deliver(in_c_order_if_all_are(joined, parts), out)


@rule(np.stack)
def _stack(arrays: Any, axis: Any = 0, out: Any = None, **options: Any) -> Tracer:
    parts = [as_tracer(each) for each in arrays]
    if len({part.shape for part in parts}) > 1:
        raise ValueError("all input arrays must have the same shape")
    return _concatenate([expand_dims(part, axis) for part in parts], axis, out, **options)


def _stacking(rank: int, axis: int) -> Callable[..., Tracer]:
    def stack(tup: Any, **options: Any) -> Tracer:
        parts = [at_least(each, rank) for each in tup]
        return _concatenate(parts, min(axis, parts[0].ndim - 1), **options)

    return stack


rule(np.hstack)(_stacking(1, 1))
rule(np.vstack)(_stacking(2, 0))
rule(np.dstack)(_stacking(3, 2))


@rule(np.column_stack)
def _column_stack(tup: Any) -> Tracer:
    parts = [as_tracer(each) for each in tup]
    return _concatenate([part if part.ndim > 1 else at_least(part, 2).T for part in parts], 1)


@rule(np.block)
def _block(arrays: Any) -> Tracer:
    depth, level = 0, [arrays]
    while any(isinstance(each, list | tuple) for each in level):
        if any(isinstance(each, tuple) for each in level):
            raise TypeError("Only lists can be used to arrange blocks, not tuples")
        if not all(isinstance(each, list) and each for each in level):
            raise ValueError("The lists of blocks must not be empty, and their depths must match")
        depth, level = depth + 1, [item for each in level for item in each]
    rank = max(depth, *map(np.ndim, level))
    dtype = np.result_type(*{as_tracer(each).dtype for each in level})

    def joined(item: Any, axis: int) -> Tracer:
        if isinstance(item, list):
            return _concatenate([joined(each, axis + 1) for each in item], axis, dtype=dtype)
        array = as_tracer(item)
        return arranged(array, [*[None] * (rank - array.ndim), *range(array.ndim)])

    result: Tracer = joined(arrays, rank - depth).copy("K")
    return result


@rule(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Tracer:
    return _concatenate([arr, values], axis)


@rule(np.pad)
def _pad(
    array: Any,
    pad_width: Any,
    mode: Any = "constant",
    *,
    constant_values: Any = 0,
    reflect_type: str = "even",
) -> Tracer:
    source = as_tracer(array)
    if mode not in _PAD_MODES or reflect_type != "even":
        raise refusal("This mode of np.pad is not supported.", f"Use one of {', '.join(_PAD_MODES)}.")
    widths = _widths(pad_width, source.ndim)
    if mode != "constant" and any(
        sum(pair) and not extent for pair, extent in zip(widths, source.shape, strict=True)
    ):
        raise ValueError("can't extend an empty axis using modes other than 'constant'")

    def padded(value: Any, widths: list[tuple[int, int]], fill: Any) -> Any:
        shape = tuple(extent + sum(pair) for extent, pair in zip(value.shape, widths, strict=True))
        inputs = [value, converted(fill, value.dtype)] if mode == "constant" else [value]
        attrs = {"before": tuple(before for before, _ in widths), "mode": mode}
        return current().add("pad", inputs, shape, value.dtype, attrs)

    fills = constant_values if stand_ins([constant_values]) else np.asarray(constant_values)
    if np.ndim(fills) == 0:
        return in_c_order_if_all_are(padded(source.read(), widths, fills), [source])
    value, sides = source.read(), broadcast_to(fills, (source.ndim, 2))
    for axis, (before, after) in enumerate(widths):  # a later axis fills the corners, as in NumPy
        for side, pair in enumerate([(before, 0), (0, after)]):
            if any(pair):
                only = [pair if place == axis else (0, 0) for place in range(source.ndim)]
                value = padded(value, only, sides[axis, side, ...])
    return in_c_order_if_all_are(value, [source])


def _widths(pad_width: Any, rank: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis_index(axis, rank): concrete(width) for axis, width in pad_width.items()}
        pad_width = [np.broadcast_to(by_axis.get(axis, 0), 2) for axis in range(rank)]
    widths = np.asarray(concrete(pad_width))
    if widths.dtype.kind not in "iu":
        raise TypeError("`pad_width` must be of integral type.")
    if (widths < 0).any():
        raise ValueError("index can't contain negative values")
    return [(before, after) for before, after in np.broadcast_to(widths, (rank, 2)).tolist()]


@rule(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Tracer:
    array = as_tracer(a)
    if axis is None and array.ndim != 1:
        rolled = _roll(flattened(array), shift, 0).read()
        return Tracer.holding(values.reshape(rolled, array.shape), range(array.ndim))
    shifts = [0] * array.ndim
    for amount, each in np.broadcast(concrete(shift), 0 if axis is None else concrete(axis)):
        shifts[normalize_axis_index(each, array.ndim)] += int(amount)
    attrs = {
        "shifts": tuple(amount % (extent or 1) for amount, extent in zip(shifts, array.shape, strict=True))
    }
    return laid_out_like(current().add("roll", [array.read()], array.shape, array.dtype, attrs), [array])


def _centring(sign: int) -> Callable[..., Tracer]:
    def shift(x: Any, axes: Any = None) -> Tracer:
        array = as_tracer(x)
        axes = tuple(range(array.ndim)) if axes is None else as_shape(axes)
        return _roll(array, [sign * (array.shape[axis] // 2) for axis in axes], axes)

    return shift


rule(np.fft.fftshift)(_centring(1))
rule(np.fft.ifftshift)(_centring(-1))


@rule(np.diff)
def _diff(a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    array, n = as_tracer(a), concrete(n)
    if n == 0:
        return array
    if n < 0 or array.ndim == 0:
        raise ValueError("diff needs a non-negative order and an input that is at least one dimensional")
    axis = normalize_axis_index(concrete(axis), array.ndim)
    if prepend is not None or append is not None:
        edge = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
        parts = [as_tracer(each) for each in (prepend, array, append) if each is not None]
        array = _concatenate([part if part.ndim else broadcast_to(part, edge) for part in parts], axis)
    difference = np.not_equal if array.dtype.kind == "b" else np.subtract
    for _ in range(n):
        array = call(difference, along(array, axis, slice(1, None)), along(array, axis, slice(None, -1)))
    return array


def _repeated(array: Tracer, axes: list[int | None], spread: list[int], shape: list[int]) -> Tracer:
    """Repetition is a broadcast along new axes, merged with their neighbours."""
    value = values.broadcast(arranged(array, axes).read(), tuple(spread))
    return Tracer.holding(values.reshape(value, tuple(shape)), range(len(shape)))


@rule(np.tile)
def _tile(A: Any, reps: Any) -> Tracer:
    array, counts = as_tracer(A), as_shape(reps)
    rank = max(array.ndim, len(counts))
    counts = (1,) * (rank - len(counts)) + counts
    extents = (1,) * (rank - array.ndim) + array.shape
    old: list[int | None] = [*[None] * (rank - array.ndim), *range(array.ndim)]
    pairs = list(zip(counts, extents, strict=True))
    axes = [each for axis in old for each in (None, axis)]
    tiled = _repeated(
        array, axes, [each for pair in pairs for each in pair], [count * n for count, n in pairs]
    )
    return in_c_order_if_all_are(tiled.read(), [array])


@rule(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if isinstance(repeats, StandIn) and not repeats.is_knowable:
        raise refusal("The shape of np.repeat depends on traced counts.", "Use counts that are fixed.")
    array, counts = as_tracer(a), concrete(repeats)
    if axis is None:
        array, axis = flattened(array), 0
    axis = normalize_axis_index(concrete(axis), array.ndim)
    if np.ndim(counts):
        return call(np.take, array, np.repeat(np.arange(array.shape[axis]), counts), axis)
    if counts < 0:
        raise ValueError("repeats may not contain negative values.")
    axes: list[int | None] = list(range(array.ndim))
    spread, shape = list(array.shape), list(array.shape)
    axes.insert(axis + 1, None)
    spread.insert(axis + 1, int(counts))
    shape[axis] *= int(counts)
    return _repeated(array, axes, spread, shape)
