"""Gathers, scatters and resizing."""

from __future__ import annotations

import math

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..tracing.operands import as_tracer
from .shaping import along
from .table import Array, Unsupported, check_size, choice, indexed, is_known, operator, required


def _positions(shape: tuple[int, ...], rank: int) -> list[Array]:
    """For each axis of a shape its indices, shaped to broadcast over the leading axes of `rank`."""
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


def _scattered(data: Array, key: tuple[Array, ...], updates: Array, reduction: str) -> Array:
    if reduction not in ("none", "add"):
        raise Unsupported(f"the reduction {reduction}")
    known = all(map(is_known, (data, updates, *key)))
    result = data.copy() if known else as_tracer(data).copy()
    if reduction == "add":
        np.add.at(result, key, updates)
    else:
        result[tuple(map(required, key))] = updates
    return result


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


@operator("OneHot", fixed="depth")
def _one_hot(indices: Array, depth: float | list[float], values: Array, *, axis: int = -1) -> Array:
    count, axis = int(np.asarray(depth).item()), normalize_axis_index(axis, indices.ndim + 1)
    check_size([*indices.shape, count])
    classes = np.arange(count).reshape(count, *[1] * (indices.ndim - axis))
    chosen = np.expand_dims(indices.astype(np.int64), axis)
    return np.where((chosen == classes) | (chosen == classes - count), values[1], values[0])


def _sources(mode: str, old: int, new: int, scale: float) -> Array:
    """Where each element of a resized axis lies on the original one."""
    place, length = np.arange(new, dtype=np.float64), old * scale
    if mode == "asymmetric":
        return place / scale
    if mode == "align_corners":
        return place * (old - 1) / (length - 1) if length != 1 else place * 0
    if mode == "pytorch_half_pixel" and new == 1:
        return place * 0
    if mode not in ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric"):
        raise Unsupported(f"the coordinates {mode}")
    offset = old / 2 * (1 - new / length) if mode == "half_pixel_symmetric" else 0
    return offset + (place + 0.5) / scale - 0.5


_ROUNDINGS = {
    "round_prefer_floor": lambda place: np.ceil(place - 0.5),
    "round_prefer_ceil": lambda place: np.floor(place + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _picked(x: Array, axis: int, places: Array) -> Array:
    return indexed(x, along(axis, np.clip(places, 0, x.shape[axis] - 1).astype(np.int32)))


@operator("Resize", fixed="scales sizes")
def _resize(
    x: Array,
    roi: Array = None,
    scales: list[float] | None = None,
    sizes: list[int] | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: list[int] | None = None,
    keep_aspect_ratio_policy: str = "stretch",
    antialias: int = 0,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Array:
    if choice("mode", mode, "nearest", "linear", "cubic") == "cubic":
        raise Unsupported("the mode cubic")
    if antialias or keep_aspect_ratio_policy != "stretch":
        raise Unsupported("antialias" if antialias else "keep_aspect_ratio_policy")
    if mode == "linear" and x.dtype.kind != "f":
        raise Unsupported("linear interpolation of integers")
    if bool(sizes) == bool(scales):
        raise ValueError("it needs either scales or sizes")
    rounded = _ROUNDINGS[choice("nearest_mode", nearest_mode, *_ROUNDINGS)]
    for given, target in zip(axes or range(x.ndim), sizes or scales or (), strict=True):
        axis = normalize_axis_index(given, x.ndim)
        old = x.shape[axis]
        new, scale = (int(target), target / old) if sizes else (math.floor(np.float32(old * target)), target)
        check_size([*x.shape[:axis], new, *x.shape[axis + 1 :]])
        places = _sources(coordinate_transformation_mode, old, new, scale)
        if np.array_equal(places, np.arange(old)):
            continue
        if mode == "nearest":
            x = _picked(x, axis, rounded(places))
        else:
            below = np.floor(places)
            share = (places - below).astype(x.dtype).reshape(new, *[1] * (x.ndim - axis - 1))
            x = _picked(x, axis, below) * (1 - share) + _picked(x, axis, below + 1) * share
    return x
