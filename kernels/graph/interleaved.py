"""Complex arrays at a program's edges: real arrays with a last axis of two, in the same memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from .node import DType


def part_dtype(dtype: DType) -> DType:
    """The dtype of `.real`."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def as_real(array: Any) -> Any:
    """A view of a complex array, on the host or on a device."""
    part = part_dtype(array.dtype)
    if isinstance(array, np.ndarray):
        return array[..., None].view(part)
    return _on_device(array, (*array.shape, 2), part, (*array.strides, part.itemsize))


def as_complex(array: Any) -> Any:
    """The inverse of `as_real`."""
    dtype = np.dtype(array.dtype.char.upper())
    if isinstance(array, np.ndarray):
        return np.ascontiguousarray(array).view(dtype)[..., 0]
    return _on_device(array, array.shape[:-1], dtype, array.strides[:-1])


def _on_device(array: Any, shape: tuple[int, ...], dtype: DType, strides: tuple[int, ...]) -> Any:
    """The two arrays share their list of events, so each waits for what was done to the other."""
    return type(array)(
        array.queue or array.context,
        shape,
        dtype,
        allocator=array.allocator,
        data=array.base_data,
        offset=array.offset,
        strides=strides,
        events=array.events,
    )
