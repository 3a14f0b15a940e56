"""The memory behind buffers, sub-buffers and images."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ...errors import ArgumentError
from ...graph.images import ImageFormat
from ...graph.node import DType, Shape
from ...graph.recorded import Extent, extent

Stretch = tuple[int, int, int]
"""The number of a storage, an offset in it and a size, in bytes."""

_BUFFER, _USE_HOST_PTR = cl.mem_object_type.BUFFER, cl.mem_flags.USE_HOST_PTR
_KINDS, _CHANNELS = cl.mem_object_type, cl.channel_type
_EXTENTS = {
    _KINDS.IMAGE1D: ("width",),
    _KINDS.IMAGE1D_BUFFER: ("width",),
    _KINDS.IMAGE1D_ARRAY: ("width", "array_size"),
    _KINDS.IMAGE2D: ("width", "height"),
    _KINDS.IMAGE2D_ARRAY: ("width", "height", "array_size"),
    _KINDS.IMAGE3D: ("width", "height", "depth"),
}
_CHANNEL_DTYPES = {
    **{_CHANNELS.SNORM_INT8: "i1", _CHANNELS.SIGNED_INT8: "i1", _CHANNELS.SIGNED_INT32: "i4"},
    **{_CHANNELS.SNORM_INT16: "i2", _CHANNELS.SIGNED_INT16: "i2", _CHANNELS.UNSIGNED_INT32: "u4"},
    **{_CHANNELS.UNORM_INT16: "u2", _CHANNELS.UNSIGNED_INT16: "u2"},
    **{_CHANNELS.HALF_FLOAT: "f2", _CHANNELS.FLOAT: "f4"},
}


class Storage:
    """A buffer that is no sub-buffer, or an image."""

    __slots__ = ("array", "handle", "image", "is_pooled", "name", "nbytes", "objects", "on_host", "shares")

    def __init__(self, handle: Any) -> None:
        self.handle = handle
        self.objects: list[Any] = []
        """The user's objects for it and its parts, which may own the memory."""
        self.image: ImageFormat | None = None
        self.on_host = bool(handle.flags & _USE_HOST_PTR)
        self.shares = self.on_host
        """Whether another storage may have the same bytes."""
        self.is_pooled = type(handle) is cl._cl.PooledBuffer
        self.name: str | None = None
        self.array: tuple[Shape, DType] | None = None
        """Of the PyOpenCL array that it holds."""
        if isinstance(handle, cl.Image):
            form = handle.format
            extents = tuple(getattr(handle, side) for side in _EXTENTS[handle.type])
            self.image = ImageFormat(handle.type, form.channel_order, form.channel_data_type, extents)
            dtype = np.dtype(_CHANNEL_DTYPES.get(form.channel_data_type, "u1"))
            self.array = (*extents[::-1], handle.element_size // dtype.itemsize), dtype
            self.nbytes = int(np.prod(extents)) * handle.element_size
            self.shares = self.on_host or handle.associated_memobject is not None
        else:
            self.nbytes = handle.size

    def retain(self) -> None:
        """Take a handle of our own, which the user's `release` leaves valid."""
        self.handle = cl.MemoryObject.from_int_ptr(self.handle.int_ptr)
        self.handle.owners = self.objects

    def describe(self, name: str | None, array: Array | None) -> None:
        self.name = name
        if array is not None and self.image is None:
            is_whole = array.nbytes == self.nbytes and array.flags.c_contiguous
            self.array = array.shape if is_whole else (-1,), array.dtype


class Storages:
    """Numbers storages in the order of their first use, and keeps them alive."""

    __slots__ = ("_numbers", "_stretches", "all", "has_shared", "nbytes")

    def __init__(self) -> None:
        self.all: list[Storage] = []
        self.has_shared = False
        self.nbytes = 0
        self._numbers: dict[int, int] = {}
        self._stretches: dict[int, Stretch] = {}
        """By the identity of the user's object."""

    def add(self, memory: Any) -> Stretch:
        if (stretch := self._stretches.get(id(memory))) is not None:
            return stretch
        root, offset = root_of(memory)
        number = self._numbers.setdefault(root.int_ptr, len(self.all))
        if number == len(self.all):
            self.all.append(storage := Storage(root))
            self.has_shared |= storage.shares
            self.nbytes += storage.nbytes
        storage = self.all[number]
        if memory is not storage.handle or not storage.objects:
            storage.objects.append(memory)
        stretch = self._stretches[id(memory)] = (
            number,
            offset,
            storage.nbytes if root is memory else memory.size,
        )
        return stretch

    def find(self, memory: Any) -> int | None:
        if (stretch := self._stretches.get(id(memory))) is not None:
            return stretch[0]
        return self._numbers.get(root_of(memory)[0].int_ptr)

    def overlapping(self, memory: Any) -> list[int]:
        """The storages that have some of the bytes of a buffer's or an image's own."""
        root = root_of(memory)[0]
        if not (self.has_shared or root.flags & _USE_HOST_PTR or root.associated_memobject is not None):
            return [] if (number := self.find(root)) is None else [number]
        own = extent(root)
        return [number for number, each in enumerate(self.all) if _overlap(own, extent(each.handle))]


def root_of(memory: Any) -> tuple[Any, int]:
    parent = memory.associated_memobject
    return (memory, 0) if parent is None or memory.type != _BUFFER else (parent, memory.offset)


def _overlap(first: Extent, second: Extent) -> bool:
    return first[0] == second[0] and first[1] < second[2] and second[1] < first[2]


def named_temporaries(temporaries: Any) -> list[tuple[Any, int, int | None]]:
    """For each of the user's temporaries, its buffer or image, and the start and size of an array in that."""
    if isinstance(temporaries, cl.MemoryObjectHolder | Array):
        temporaries = [temporaries]
    if not isinstance(temporaries, Iterable) or isinstance(temporaries, str | np.ndarray):
        raise ArgumentError(f"temporaries is a list of buffers, not {type(temporaries).__name__}.")
    found: list[tuple[Any, int, int | None]] = []
    for each in temporaries:
        if isinstance(each, cl.MemoryObjectHolder):
            found.append((each, 0, None))
        elif not isinstance(each, Array):
            raise ArgumentError(
                f"A temporary is an OpenCL buffer, an image or a PyOpenCL array, not {type(each).__name__}."
            )
        elif not each.flags.forc:
            raise ArgumentError("An array that is a temporary must be contiguous.")
        elif isinstance(
            each.base_data, cl.MemoryObjectHolder
        ):  # It may be empty, or in shared virtual memory.
            found.append((each.base_data, each.offset, each.nbytes))
    return found


def temporary_stretches(
    storages: Storages, named: Iterable[tuple[Any, int, int | None]]
) -> tuple[Stretch, ...]:
    """Where temporaries lie. Those that no command has used are left out."""
    found = []
    for memory, start, nbytes in named:
        if (number := storages.find(memory)) is not None:
            _, offset, whole = storages.add(memory)
            found.append((number, offset + start, whole if nbytes is None else nbytes))
    return tuple(sorted(found))
