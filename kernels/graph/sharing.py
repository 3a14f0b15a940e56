"""Which arguments share memory, on the host or on a device."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_USE_HOST_PTR = 8
"""OpenCL's flag for a buffer that lies over the host's memory."""

_IDENTITY = "_fusion_kernels_identity"
_MAX_WORK = 100_000
"""How hard NumPy tries to prove that two interleaved arrays are disjoint."""


@dataclass(frozen=True)
class Overlap:
    """How two arrays lie in the same memory, in bytes."""

    distance: int
    """From the first element of the first array to that of the second."""
    first_strides: tuple[int, ...]
    second_strides: tuple[int, ...]


def is_device_array(value: Any) -> bool:
    return hasattr(value, "base_data") and hasattr(value, "shape") and hasattr(value, "dtype")


def significant_strides(array: Any) -> tuple[int, ...]:
    """The strides, with 0 for an axis along which there is no step to take."""
    return tuple(
        int(step) if extent > 1 else 0 for extent, step in zip(array.shape, array.strides, strict=True)
    )


def overlaps(arrays: Mapping[int, Any], among: Collection[int]) -> dict[tuple[int, int], Overlap]:
    """The pairs of keys, lower first and at least one of them in `among`, whose arrays share memory."""
    if have_distinct_owners(arrays, arrays):
        return {}
    spans = sorted((*_span(array), key) for key, array in arrays.items() if array.size)
    found = {}
    for place, (space, _, end, key) in enumerate(spans):
        for later in range(place + 1, len(spans)):
            other_space, start, _, other = spans[later]
            if other_space != space or start >= end:
                break
            first, second = arrays[min(key, other)], arrays[max(key, other)]
            if (key in among or other in among) and share_elements(first, second):
                found[min(key, other), max(key, other)] = Overlap(
                    _location(second)[1] - _location(first)[1],
                    significant_strides(first),
                    significant_strides(second),
                )
    return found


def share_elements(first: Any, second: Any) -> bool:
    """Whether two arrays in one address space overlap; True if that is too hard to rule out."""
    try:
        return bool(np.shares_memory(_on_host(first), _on_host(second), max_work=_MAX_WORK))
    except np.exceptions.TooHardError:
        return True


def have_distinct_owners(values: Sequence[Any] | Mapping[int, Any], places: Collection[int]) -> bool:
    """The quick proof that the arrays at these places share nothing."""
    owners = set()
    for place in places:
        array = values[place]
        if isinstance(array, np.ndarray):
            owner = array if array.base is None else array.base
            if not (isinstance(owner, np.ndarray) and owner.flags.owndata):
                return False
            owners.add(id(owner))
            continue
        buffer = array.base_data
        if (identity := getattr(buffer, _IDENTITY, None) or _identity(buffer)) is None:
            return False
        owners.add(identity)
    return len(owners) == len(places)


def are_distinct_buffers(buffers: Sequence[Any]) -> bool:
    """The same proof, for the `base_data` of device arrays."""
    owners = {getattr(buffer, _IDENTITY, None) or _identity(buffer) for buffer in buffers}
    return len(owners) == len(buffers) and None not in owners


def _identity(buffer: Any) -> int | None:
    """Of a buffer that owns its memory. Asking the driver takes longer than all else that a call does for an
    array, so the answer is kept on the buffer."""
    try:
        is_pooled = type(buffer).__name__ == "PooledBuffer"
        if not is_pooled and (buffer.flags & _USE_HOST_PTR or buffer.associated_memobject is not None):
            return None
        identity: int = buffer.int_ptr
    except AttributeError:  # shared virtual memory, or an empty array
        return None
    if not is_pooled and hasattr(buffer, "__dict__"):
        setattr(buffer, _IDENTITY, identity)
    return identity


def _location(array: Any) -> tuple[int, int]:
    """The address space (0 for the host's, or the identity of a device's buffer) and the address in it."""
    if isinstance(array, np.ndarray):
        return 0, array.ctypes.data
    buffer, offset = array.base_data, int(array.offset)
    if hasattr(buffer, "svm_ptr"):
        return 0, buffer.svm_ptr + offset
    if (parent := buffer.associated_memobject) is not None:
        buffer, offset = parent, buffer.offset + offset
    if buffer.flags & _USE_HOST_PTR:
        return 0, buffer.get_host_array((1,), np.uint8).ctypes.data + offset
    return buffer.int_ptr, offset


def _span(array: Any) -> tuple[int, int, int]:
    reaches = [(extent - 1) * step for extent, step in zip(array.shape, array.strides, strict=True)]
    space, address = _location(array)
    start = address + sum(reach for reach in reaches if reach < 0)
    end = address + sum(reach for reach in reaches if reach > 0) + array.dtype.itemsize
    return space, start, end


def _on_host(array: Any) -> NDArray[Any]:
    """For a device array, a host array with its geometry and no memory: it must never be read."""
    if isinstance(array, np.ndarray):
        return array
    space, address = _location(array)
    interface = {
        "version": 3,
        "data": (address if space == 0 else 4096 + address, True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": array.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
