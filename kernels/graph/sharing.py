"""Which arguments share memory, on the host or on a device."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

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
    if _have_distinct_owners(arrays.values()):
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
                    _address(second) - _address(first),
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


def _have_distinct_owners(arrays: Collection[Any]) -> bool:
    """The quick proof that nothing is shared."""
    owners = set()
    for array in arrays:
        if not isinstance(array, np.ndarray):
            owners.add(_space(array))
            continue
        owner = array if array.base is None else array.base
        if not (isinstance(owner, np.ndarray) and owner.flags.owndata):
            return False
        owners.add(id(owner))
    return len(owners) == len(arrays)


def _space(array: Any) -> int:
    """0 for the host's memory, or the identity of a device's buffer."""
    if isinstance(array, np.ndarray):
        return 0
    return getattr(array.base_data, "int_ptr", None) or id(array.base_data)


def _address(array: Any) -> int:
    return int(array.ctypes.data if isinstance(array, np.ndarray) else array.offset)


def _span(array: Any) -> tuple[int, int, int]:
    reaches = [(extent - 1) * step for extent, step in zip(array.shape, array.strides, strict=True)]
    address = _address(array)
    start = address + sum(reach for reach in reaches if reach < 0)
    end = address + sum(reach for reach in reaches if reach > 0) + array.dtype.itemsize
    return _space(array), start, end


def _on_host(array: Any) -> NDArray[Any]:
    """For a device array, a host array with its geometry and no memory: it must never be read."""
    if isinstance(array, np.ndarray):
        return array
    interface = {
        "version": 3,
        "data": (4096 + array.offset, True),
        "shape": array.shape,
        "strides": array.strides,
        "typestr": array.dtype.str,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
