"""Copies of a storage's contents, taken in the order of a queue and without waiting for it."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl._cl as _cl
from numpy.typing import NDArray

from ...errors import CaptureError
from ...graph.aligned import host_empty
from .storages import Storage

Span = tuple[int, int]
"""A first byte and an end."""

_HIDDEN = cl.mem_flags.HOST_NO_ACCESS | cl.mem_flags.HOST_WRITE_ONLY


class Snapshot:
    def __init__(self, storage: Storage, queue: Any, wait_for: Any, span: Span | None = None) -> None:
        start, end = span or (0, storage.nbytes)
        self.queue, memory = queue, storage.handle
        self.trails = False
        """Whether no command of the user's comes after it, so that their events do not cover it."""
        self._data = data = host_empty((end - start,), np.dtype(np.uint8))
        where: dict[str, Any] = {"src_offset": start}
        if storage.image is not None:
            where = {"origin": (0, 0, 0), "region": (*storage.image.extents, 1, 1)[:3]}
        if memory.flags & _HIDDEN:
            staging = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, data.size)
            if storage.image is None:
                done = cl.enqueue_copy(
                    queue, staging, memory, byte_count=data.size, wait_for=wait_for, **where
                )
            else:
                done = _cl._enqueue_copy_image_to_buffer(
                    queue, memory, staging, offset=0, wait_for=wait_for, **where
                )
            memory, where, wait_for = staging, {}, [done]
        read: Any = _cl._enqueue_read_image if "region" in where else _cl._enqueue_read_buffer
        self.event = read(queue, memory, hostbuf=data, wait_for=wait_for, is_blocking=False, **where)
        if queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            cl.enqueue_barrier(queue, [self.event])
        queue.flush()

    @property
    def is_ready(self) -> bool:
        return bool(self.event.command_execution_status == cl.command_execution_status.COMPLETE)

    @property
    def data(self) -> NDArray[np.uint8]:
        """Waits for the copy."""
        if self._data.flags.writeable:
            try:
                self.event.wait()
            except cl.Error as error:
                raise CaptureError(f"The contents of a recorded buffer could not be read: {error}") from error
            self.event = cl.Event.from_int_ptr(self.event.int_ptr)  # The first one holds the array.
            self._data.flags.writeable = False
        return self._data

    def share(self, earlier: Snapshot) -> int:
        """Give up these bytes if an earlier snapshot has the same. Returns how many that frees."""
        if self.is_ready and earlier.is_ready and not differs(self, earlier):
            self._data = earlier.data
            return self._data.size
        return 0


def differs(first: Snapshot, second: Snapshot) -> bool:
    one, other, step = first.data, second.data, 1 << 20
    return one.size != other.size or not all(
        np.array_equal(one[at : at + step], other[at : at + step]) for at in range(0, one.size, step)
    )
