"""Buffers, and arrays on their way to and from a device."""

from __future__ import annotations

import ctypes
import mmap
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import ArrayLike, NDArray
from pyopencl.tools import ImmediateAllocator, MemoryPool

from ..errors import ArgumentError, DeviceError
from ..graph.device import DeviceSpec
from ..planning.steps import Slot
from .devices import find_device, queue_of
from .images import allocate_image

_FLAGS = cl.mem_flags


def allocate(device: DeviceSpec, nbytes: int, queue: cl.CommandQueue | None = None) -> cl.Buffer:
    require_room(device, nbytes)
    queue = queue or queue_of(device)
    buffer = cl.Buffer(queue.context, _FLAGS.READ_WRITE, max(nbytes, 1))
    if _wants_huge_pages(device, nbytes):
        _advise_huge_pages(queue, buffer, nbytes)
    return buffer


def allocate_slot(slot: Slot, queue: cl.CommandQueue) -> Any:
    if slot.image:
        return allocate_image(queue, slot.image, slot.nbytes)
    return allocate(slot.device, slot.nbytes, queue)


def sub_buffer(memory: Any, offset: int, nbytes: int) -> cl.Buffer:
    """A part of any buffer, though OpenCL cannot divide a sub-buffer again."""
    if (parent := memory.associated_memobject) is not None:
        memory, offset = parent, memory.offset + offset
    try:
        return cast(cl.Buffer, cl.Buffer.from_int_ptr(memory.int_ptr)).get_sub_region(offset, nbytes)
    except cl.Error as error:
        alignment = min(device.mem_base_addr_align for device in memory.context.devices) // 8
        raise DeviceError(
            f"A kernel takes {nbytes:,} bytes from byte {offset:,} of a buffer, on a device whose "
            f"sub-buffers start at multiples of {alignment}: {error}"
        ) from error


def pool(device: DeviceSpec, nbytes: int, queue: cl.CommandQueue) -> Callable[[], Any]:
    """A source of buffers of one size, which takes back those that are dropped.

    Work that is still queued on a dropped buffer comes before that of its next user, in the same queue.
    """
    buffers = MemoryPool(ImmediateAllocator(queue), leading_bits_in_bin_id=8)
    if not _wants_huge_pages(device, nbytes):
        return partial(buffers.allocate, max(nbytes, 1))

    def take() -> Any:
        is_new, buffer = not buffers.held_blocks, buffers.allocate(nbytes)
        if is_new:
            _advise_huge_pages(queue, buffer, nbytes)
        return buffer

    return take


def _wants_huge_pages(device: DeviceSpec, nbytes: int) -> bool:
    return device.kind == "cpu" and sys.platform == "linux" and nbytes >= 4 << 20


def _advise_huge_pages(queue: cl.CommandQueue, buffer: Any, nbytes: int) -> None:
    """NumPy does this for its large arrays, and CPU drivers do not. It saves page faults and TLB misses."""
    with mapped(queue, buffer, nbytes, cl.map_flags.READ) as host:
        skip = -host.ctypes.data % mmap.PAGESIZE
        address, length = ctypes.c_void_p(host.ctypes.data + skip), ctypes.c_size_t(nbytes - skip)
        ctypes.CDLL(None).madvise(address, length, mmap.MADV_HUGEPAGE)


@contextmanager
def mapped(queue: cl.CommandQueue, buffer: Any, nbytes: int, flags: cl.map_flags) -> Iterator[NDArray[Any]]:
    """A buffer's bytes on the host. On a CPU device this copies nothing."""
    host: Any = cl.enqueue_map_buffer(queue, buffer, flags, 0, (nbytes,), np.dtype(np.uint8))[0]
    try:
        yield host
    finally:
        host.base.release(queue)


def pinned(queue: cl.CommandQueue, nbytes: int) -> NDArray[Any]:
    """Bytes on the host that a queue's device can copy to and from at full speed, and while it computes."""
    buffer = cl.Buffer(queue.context, _FLAGS.READ_WRITE | _FLAGS.ALLOC_HOST_PTR, nbytes)
    idle = cl.CommandQueue(queue.context, queue.device)  # The given one may be busy for long.
    access: Any = cl.map_flags.READ | cl.map_flags.WRITE
    host: NDArray[Any] = cl.enqueue_map_buffer(idle, buffer, access, 0, (nbytes,), np.dtype(np.uint8))[0]
    return host


def require_room(device: DeviceSpec, nbytes: int) -> None:
    if nbytes > (limit := device.max_allocation_bytes):
        raise DeviceError(f"An array of {nbytes:,} bytes is too large for {device}, which allows {limit:,}.")


def over(context: cl.Context, array: NDArray[Any], writable: bool = True) -> cl.Buffer:
    """A CPU device's view of a contiguous array. It must be kept until the work on it has finished."""
    access = _FLAGS.READ_WRITE if writable else _FLAGS.READ_ONLY
    return cl.Buffer(context, access | _FLAGS.USE_HOST_PTR, hostbuf=array)


def upload(device: DeviceSpec, array: NDArray[Any]) -> cl.Buffer:
    """A copy on the device."""
    buffer = allocate(device, array.nbytes)
    if array.size:
        cl.enqueue_copy(queue_of(device), buffer, np.ascontiguousarray(array))
    return buffer


def to_device(array: ArrayLike | cl_array.Array, device: str | DeviceSpec | None = None) -> cl_array.Array:
    """Copy an array to a device. Programs take such arrays without copying, and then return such arrays."""
    found = find_device(device)
    if isinstance(array, np.ma.MaskedArray):
        raise ArgumentError("A masked array would lose its mask on a device. Pass `array.filled(value)`.")
    try:
        host = download(array) if isinstance(array, cl_array.Array) else np.asarray(array)
    except ValueError as error:
        raise ArgumentError(f"Only an array can go to a device: {error}") from error
    if host.dtype.char not in "?bBhHiIlLqQefdFD":
        raise ArgumentError(
            f"An array of {host.dtype} cannot go to a device. Use bool, integers, floats or complex numbers."
        )
    host = host.astype(host.dtype.newbyteorder("="), copy=False)
    try:
        return cl_array.Array(
            queue_of(found), host.shape, host.dtype, data=upload(found, host) if host.size else None
        )
    except cl.Error as error:
        raise DeviceError(f"Cannot copy {host.nbytes:,} bytes to {found}: {error}") from error


def download(array: cl_array.Array) -> NDArray[Any]:
    """A C-contiguous copy of any device array, whatever its queue and strides."""
    host = np.empty(array.shape, array.dtype)
    if host.size:
        host[...] = _mirror(array)[2]
    return host


def write_back(array: Any, host: NDArray[Any]) -> None:
    if host.size:
        queue, span, view, first = _mirror(array)
        view[...] = host
        cl.enqueue_copy(queue, array.base_data, span, dst_offset=first).wait()


def _mirror(array: Any) -> tuple[cl.CommandQueue, NDArray[Any], NDArray[Any], int]:
    """The bytes that a device array spans, the array as a view of them, and where they start."""
    queue = array.queue or cl.CommandQueue(array.context)
    array.finish()
    reach = [(extent - 1) * stride for extent, stride in zip(array.shape, array.strides, strict=True)]
    low, high = sum(r for r in reach if r < 0), sum(r for r in reach if r > 0) + array.dtype.itemsize
    span = np.empty(high - low, np.uint8)
    cl.enqueue_copy(queue, span, array.base_data, src_offset=array.offset + low)
    return queue, span, np.ndarray(array.shape, array.dtype, span, -low, array.strides), array.offset + low
