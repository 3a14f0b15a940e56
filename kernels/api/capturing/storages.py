"""The memory behind buffers, sub-buffers and images."""

from __future__ import annotations

import math
from collections.abc import Iterable
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
import pyopencl._cl as _cl
from pyopencl.array import Array

from ...errors import ArgumentError
from ...graph.images import ImageFormat
from ...graph.node import DType, Shape
from ...graph.recorded import Extent, extent
from .frames import described

Stretch = tuple[int, int, int]
"""The number of a storage, an offset in it and a size, in bytes."""

MEMORY = (cl.Buffer, cl.Image, _cl.PooledBuffer)
FORM, ROOT = "_fusion_kernels_form", "_fusion_kernels_root"
"""Attributes of a buffer or an image: its `Form`, and the address of its storage until it is released."""

_BUFFER, _USE_HOST_PTR = cl.mem_object_type.BUFFER, cl.mem_flags.USE_HOST_PTR
_SIZE, _FLAGS, _PARENT = cl.mem_info.SIZE, cl.mem_info.FLAGS, cl.mem_info.ASSOCIATED_MEMOBJECT
_ask: Any = cl.MemoryObjectHolder.get_info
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

    image: ImageFormat | None = None
    on_host = False
    shares = False
    """Whether another storage may have the same bytes."""
    is_pooled = False
    name: str | None = None
    array: tuple[Shape, DType] | None = None
    """Of an image, or of the PyOpenCL array that it holds."""

    def __init__(self, handle: Any, user: Any) -> None:
        self.handle, self.nbytes = handle, _ask(handle, _SIZE)
        self.objects = [user]
        """The user's objects for it and its parts, which may own the memory."""
        if _ask(handle, _FLAGS) & _USE_HOST_PTR:
            self.on_host = self.shares = True
        if type(handle) is not cl.Buffer:
            self._examine(handle)

    def _examine(self, handle: Any) -> None:
        self.is_pooled = type(handle) is _cl.PooledBuffer
        if handle.type in _EXTENTS:
            form = handle.format
            extents = tuple(getattr(handle, side) for side in _EXTENTS[handle.type])
            self.image = ImageFormat(handle.type, form.channel_order, form.channel_data_type, extents)
            dtype = np.dtype(_CHANNEL_DTYPES.get(form.channel_data_type, "u1"))
            self.array = (*extents[::-1], handle.element_size // dtype.itemsize), dtype
            self.nbytes = math.prod(extents) * handle.element_size
            self.shares = self.on_host or handle.associated_memobject is not None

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

    __slots__ = ("_numbers", "all", "has_shared", "nbytes", "stretches")

    def __init__(self) -> None:
        self.all: list[Storage] = []
        self.has_shared = False
        self.nbytes = 0
        self.stretches: dict[int, Stretch] = {}
        """By the identity of the user's object."""
        self._numbers: dict[int, int] = {}

    def add(self, memory: Any) -> Stretch:
        if (stretch := self.stretches.get(id(memory))) is not None:
            return stretch
        root, offset = (memory, 0) if _ask(memory, _PARENT) is None else root_of(memory)
        count = len(self.all)
        if (number := self._numbers.setdefault(root.int_ptr, count)) == count:
            self.all.append(storage := Storage(root, memory))
            self.has_shared |= storage.shares
            self.nbytes += storage.nbytes
        else:
            (storage := self.all[number]).objects.append(memory)
        nbytes = storage.nbytes if root is memory else memory.size
        stretch = self.stretches[id(memory)] = number, offset, nbytes
        return stretch

    def name_last(self, block: FrameType | None) -> None:
        """Look for the names that buffers got only after their first use, as `c` does in `c = a + b`."""
        for storage in self.all:
            if storage.name is None and storage.objects[0].int_ptr == storage.handle.int_ptr:
                storage.name = described(storage.objects[0], block)[0]

    def find(self, memory: Any) -> int | None:
        if (stretch := self.stretches.get(id(memory))) is not None:
            return stretch[0]
        return self._numbers.get(root_of(memory)[0].int_ptr)

    def overlapping(self, memory: Any) -> list[int]:
        """The storages that have some of the bytes of a buffer's or an image's own."""
        root = root_of(memory)[0]
        if not (self.has_shared or root.flags & _USE_HOST_PTR or root.associated_memobject is not None):
            return [] if (number := self.find(root)) is None else [number]
        own = extent(root)
        return [number for number, each in enumerate(self.all) if _overlap(own, extent(each.handle))]


class Form(NamedTuple):
    """All that a program depends on in a buffer or an image."""

    offset: int
    nbytes: int
    whole_bytes: int
    image: ImageFormat | None
    is_pooled: bool
    shares: bool
    context: int


def form_of(memory: Any) -> Form:
    """The driver is asked once."""
    known = memory.__dict__
    form: Form | None = known.get(FORM)
    if form is None:
        root, offset = (memory, 0) if _ask(memory, _PARENT) is None else root_of(memory)
        whole = Storage(root, memory)
        nbytes = whole.nbytes if root is memory else memory.size
        known[ROOT], context = root.int_ptr, memory.context.int_ptr
        form = known[FORM] = Form(
            offset, nbytes, whole.nbytes, whole.image, whole.is_pooled, whole.shares, context
        )
    return form


def root_of(memory: Any) -> tuple[Any, int]:
    parent = memory.associated_memobject
    return (memory, 0) if parent is None or memory.type != _BUFFER else (parent, memory.offset)


def _overlap(first: Extent, second: Extent) -> bool:
    return first[0] == second[0] and first[1] < second[2] and second[1] < first[2]


def named_temporaries(temporaries: Any) -> list[tuple[Any, int, int | None]]:
    """For each of the user's temporaries, its buffer or image, and the start and size of an array in that."""
    if type(temporaries) not in (list, tuple):
        if isinstance(temporaries, cl.MemoryObjectHolder | Array):
            temporaries = [temporaries]
        elif not isinstance(temporaries, Iterable) or isinstance(temporaries, str | np.ndarray):
            raise ArgumentError(f"temporaries is a list of buffers, not {type(temporaries).__name__}.")
    found: list[tuple[Any, int, int | None]] = []
    for each in temporaries:
        if isinstance(each, MEMORY):
            found.append((each, 0, None))
        elif not isinstance(each, Array):
            raise ArgumentError(
                f"A temporary is an OpenCL buffer, an image or a PyOpenCL array, not {type(each).__name__}."
            )
        elif not each.flags.forc:
            raise ArgumentError("An array that is a temporary must be contiguous.")
        elif isinstance(each.base_data, MEMORY):  # It may be empty, or in shared virtual memory.
            found.append((each.base_data, each.offset, each.nbytes))
    return found


def temporary_stretches(
    storages: Storages, named: Iterable[tuple[Any, int, int | None]]
) -> tuple[Stretch, ...]:
    """Where temporaries lie. Those that no command has used are left out."""
    found = []
    for memory, start, nbytes in named:
        stretch = storages.stretches.get(id(memory))
        if stretch is None and storages.find(memory) is not None:
            stretch = storages.add(memory)
        if stretch is not None:
            number, offset, whole = stretch
            found.append((number, offset + start, whole if nbytes is None else nbytes))
    return tuple(sorted(found))
