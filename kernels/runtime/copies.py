"""Copies of the whole of a buffer or an image, whatever access it allows the host."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl._cl as _bare  # `enqueue_copy` refuses images of one dimension.
from numpy.typing import NDArray

from ..graph.images import ImageFormat
from ..planning.steps import Slot
from .memory import allocate_slot

_FLAGS = cl.mem_flags
_NO_HOST_READS = _FLAGS.HOST_NO_ACCESS | _FLAGS.HOST_WRITE_ONLY
_NO_HOST_WRITES = _FLAGS.HOST_NO_ACCESS | _FLAGS.HOST_READ_ONLY
_ORIGIN = (0, 0, 0)


def allows_mapping(buffer: Any) -> bool:
    return not buffer.flags & (_NO_HOST_READS | _NO_HOST_WRITES)


def upload_slot(slot: Slot, queue: cl.CommandQueue, array: NDArray[Any]) -> Any:
    memory = allocate_slot(slot, queue)
    write(queue, memory, np.ascontiguousarray(array), slot.image)
    return memory


def read(
    queue: cl.CommandQueue, memory: Any, host: NDArray[Any], image: ImageFormat | None, offset: int = 0
) -> None:
    """Fill a contiguous array, and wait for it."""
    if not host.size:
        return
    if memory.flags & _NO_HOST_READS:
        relay = cl.Buffer(queue.context, _FLAGS.READ_WRITE, host.nbytes)
        if image:
            _bare._enqueue_copy_image_to_buffer(queue, memory, relay, _ORIGIN, image.extents, 0).wait()
        else:
            cl.enqueue_copy(queue, relay, memory, src_offset=offset, byte_count=host.nbytes).wait()
        cl.enqueue_copy(queue, host, relay)
    elif image:
        _bare._enqueue_read_image(queue, memory, _ORIGIN, image.extents, host)
    else:
        cl.enqueue_copy(queue, host, memory, src_offset=offset)


def write(
    queue: cl.CommandQueue, memory: Any, host: NDArray[Any], image: ImageFormat | None, offset: int = 0
) -> None:
    """The reverse of `read`."""
    if not host.size:
        return
    if memory.flags & _NO_HOST_WRITES:
        relay = cl.Buffer(queue.context, _FLAGS.READ_WRITE | _FLAGS.COPY_HOST_PTR, hostbuf=host)
        if image:
            _bare._enqueue_copy_buffer_to_image(queue, relay, memory, 0, _ORIGIN, image.extents).wait()
        else:
            cl.enqueue_copy(queue, memory, relay, dst_offset=offset, byte_count=host.nbytes).wait()
    elif image:
        _bare._enqueue_write_image(queue, memory, _ORIGIN, image.extents, host)
    else:
        cl.enqueue_copy(queue, memory, host, dst_offset=offset)


def copy(queue: cl.CommandQueue, destination: Any, source: Any, slot: Slot, wait_for: Any = None) -> cl.Event:
    """Within one context."""
    if slot.image:
        extents = slot.image.extents
        return _bare._enqueue_copy_image(queue, source, destination, _ORIGIN, _ORIGIN, extents, wait_for)
    if not slot.nbytes:
        return cl.enqueue_marker(queue, wait_for)
    return _bare._enqueue_copy_buffer(queue, source, destination, slot.nbytes, 0, 0, wait_for)
