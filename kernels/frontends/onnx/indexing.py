"""Gathers and scatters."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..tracing.operands import as_tracer
from .shaping import along
from .table import (
    MAX_FOLDED,
    Array,
    Unsupported,
    cast,
    check_size,
    choice,
    indexed,
    is_known,
    operator,
    required,
    widened,
)


def _positions(shape: tuple[int, ...], rank: int) -> list[Array]:
    """For each axis of a shape its indices, shaped to broadcast over the leading axes of `rank`."""
    check_size([sum(shape)], MAX_FOLDED)
    return [np.arange(size).reshape(size, *[1] * (rank - axis - 1)) for axis, size in enumerate(shape)]


@operator("Gather")
def _gather(data: Array, indices: Array, *, axis: int = 0) -> Array:
    axis = normalize_axis_index(axis, data.ndim)
    if is_known(indices) and indices.ndim == 0:
        return data[(*along(axis, int(indices)), ...)]
    return indexed(data, along(axis, indices))


def _elements(data: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.ndim != data.ndim:
        raise ValueError("the data and the indices differ in rank")
    key = _positions(indices.shape, indices.ndim)
    key[normalize_axis_index(axis, data.ndim)] = indices
    return tuple(key)


@operator("GatherElements")
def _gather_elements(data: Array, indices: Array, *, axis: int = 0) -> Array:
    return indexed(data, _elements(data, indices, axis))


def _coordinates(indices: Array) -> list[Array]:
    if indices.shape[-1] > 64:
        raise ValueError("an index has more coordinates than the data has axes")
    return [indices[..., place] for place in range(indices.shape[-1])]


@operator("GatherND")
def _gather_slices(data: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    if not 0 <= batch_dims < indices.ndim or data.shape[:batch_dims] != indices.shape[:batch_dims]:
        raise ValueError(f"the data and the indices do not share {batch_dims} leading axes")
    key = *_positions(indices.shape[:batch_dims], indices.ndim - 1), *_coordinates(indices)
    return indexed(data, key) if key else np.broadcast_to(data, indices.shape[:-1] + data.shape)


_COMBINED: dict[str, Any] = {"mul": np.multiply, "max": np.maximum, "min": np.minimum}
_MAX_COMPARISONS = 2**28
"""For a scatter whose indices are not known, and which is not a sum."""


def _scattered(data: Array, key: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    choice("reduction", reduction, "none", "add", "mean", *_COMBINED)
    places = np.broadcast_shapes(*(index.shape for index in key))
    if updates.shape != places + data.shape[len(key) :]:
        raise ValueError("the updates do not have the shape that the indices give")
    if reduction not in ("add", "mean") and not all(map(is_known, key)):
        slots = math.prod(data.shape[: len(key)])
        if not updates.size:
            return data
        work = slots * (math.prod(places) if reduction == "none" else updates.size)
        if slots <= MAX_FOLDED and work <= _MAX_COMPARISONS:
            return _searched(data, key, updates, reduction)
    known = all(map(is_known, (data, updates, *key)))
    result = data.copy() if known else as_tracer(data).copy()
    if reduction == "add":
        np.add.at(result, key, updates)
        return result
    key = tuple(np.broadcast_to(required(index), places or (1,)) for index in key)
    updates = updates if places else updates[None]
    if reduction == "none":
        result[key] = updates
    elif reduction == "mean":
        if data.dtype.kind != "f":
            raise Unsupported("the mean of integers")
        counts = np.ones(data.shape[: len(key)] + (1,) * (data.ndim - len(key)), widened(data).dtype)
        np.add.at(counts, key, 1)
        result = cast(_scattered(widened(data), key, widened(updates), "add") / counts, data.dtype)
    else:
        for turn in _turns(key, data.shape):
            own = tuple(index[turn] for index in key)
            result[own] = _COMBINED[reduction](result[own], updates[turn])
    return result


def _searched(data: Array, key: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    """Each place of the data looks for its updates among all. Without a reduction the last one counts."""
    leading, rest = data.shape[: len(key)], data.shape[len(key) :]
    slots = np.arange(math.prod(leading), dtype=np.int32)
    targets = indexed(slots.reshape(leading), key).reshape(-1)  # A gather checks the indices.
    hits, spread = slots[:, None] == targets, (*leading, *[1] * len(rest))
    updates = updates.reshape(targets.size, *rest)
    if reduction == "none":
        last = np.max(np.where(hits, np.arange(targets.size, dtype=np.int32), -1), 1)
        return np.where((last >= 0).reshape(spread), indexed(updates, last).reshape(data.shape), data)
    hits = hits.reshape(*hits.shape, *[1] * len(rest))
    neutral = data.dtype.type(1) if reduction == "mul" else data.reshape(slots.size, 1, *rest)
    found = _COMBINED[reduction].reduce(np.where(hits, updates, neutral), 1).reshape(data.shape)
    return _COMBINED[reduction](data, cast(found, data.dtype))


def _turns(key: tuple[Array, ...], shape: tuple[int, ...]) -> Iterator[Array]:
    """Masks over the updates, each of which takes a place of the data at most once."""
    places = np.ravel_multi_index(key, shape[: len(key)], mode="wrap")
    left = np.arange(places.size)
    while left.size:
        first = np.unique(places.ravel()[left], return_index=True)[1]
        yield np.isin(np.arange(places.size), left[first]).reshape(places.shape)
        left = np.delete(left, first)


@operator("ScatterElements")
def _scatter_elements(
    data: Array, indices: Array, updates: Array, *, axis: int = 0, reduction: str = "none"
) -> Array:
    return _scattered(data, _elements(data, indices, axis), updates, reduction)


@operator("ScatterND")
def _scatter_slices(data: Array, indices: Array, updates: Array, *, reduction: str = "none") -> Array:
    return _scattered(data, tuple(_coordinates(indices)), updates, reduction)


@operator("NonZero")
def _nonzero(x: Array) -> Array:
    return np.argwhere(required(x)).T.astype(np.int64)


@operator("OneHot", fixed="depth", grows=True)
def _one_hot(indices: Array, depth: float | list[float], values: Array, *, axis: int = -1) -> Array:
    count, axis = int(np.asarray(depth).item()), normalize_axis_index(axis, indices.ndim + 1)
    check_size([count], MAX_FOLDED)
    classes = np.arange(count).reshape(count, *[1] * (indices.ndim - axis))
    chosen = np.expand_dims(indices.astype(np.int64), axis)
    return np.where((chosen == classes) | (chosen == classes - count), values[1], values[0])
