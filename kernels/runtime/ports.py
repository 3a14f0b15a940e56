"""How one argument or one output of a program meets its slot."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import NDArray

from ..graph.aligned import ALIGNMENT, host_empty
from ..graph.node import Node
from ..planning.steps import Slot
from .calls import Buffers
from .copies import read, write
from .memory import allocate_slot, download, over, pool, sub_buffer, write_back
from .queues import Queues, follow

Afterwards = list[Callable[[], object]]
"""What remains to be done on the host once the kernels are queued."""

_new = object.__new__


@dataclass(frozen=True)
class Use:
    """What a program does with an argument."""

    touched: bool
    aligned: bool
    """The kernels count on an aligned buffer."""
    needed: bool
    """What it holds before the call matters."""
    written: bool
    returned: bool
    """What it holds after the call matters, and is new."""
    as_bytes: bool
    """A device array is taken as it lies in memory, whatever its shape and dtype."""


class _Port:
    def __init__(self, node: Node, slot: Slot, queues: Queues) -> None:
        self.node, self.slot, self.queues = node, slot, queues
        self.queue = queues.of(slot.device)
        self.context = self.queue.context
        self.template = cl_array.Array(
            queues.public(slot.device), node.shape, node.dtype, data="set for each result"
        )
        self.shares_memory = slot.device.kind == "cpu" and slot.nbytes > 0 and not slot.image
        self._staging: Any = None

    def staging(self) -> Any:
        if self._staging is None:
            self._staging = allocate_slot(self.slot, self.queue)
        return self._staging

    def _read(self, host: NDArray[Any], buffer: Any) -> Callable[[], object]:
        """For a buffer over the array itself this copies nothing, but the standard asks for it."""
        return lambda: read(self.queue, buffer, host, self.slot.image)


class Argument(_Port):
    def __init__(self, node: Node, slot: Slot, queues: Queues, use: Use) -> None:
        super().__init__(node, slot, queues)
        self.use = use
        self._private_queue = self.queue if queues.caller is None else object()
        self._checks_address = use.aligned and slot.device.kind == "cpu" and not use.as_bytes
        """A CPU driver may leave a buffer over the host's memory where it lies, aligned or not."""
        self.shortcut = object() if self._checks_address else self._private_queue, self.template.strides
        """For an array with this queue and these strides that starts its buffer, `enter` gives just that."""
        self._alignment = self.queue.device.mem_base_addr_align // 8
        self.is_home = (
            use.as_bytes and queues.recorded is not None and queues.recorded.context == self.context
        )
        """Whether every buffer that the signature lets through can be used as it is."""

    def enter(self, value: Any, afterwards: Afterwards) -> Any:
        """The memory that holds a value during a call."""
        if isinstance(value, cl_array.Array):
            if (
                value.queue is self._private_queue
                and not value.offset
                and value.strides == self.template.strides
                and not self._is_askew(value.base_data)
            ):
                return value.base_data
            return self._device_array(value, afterwards) if self.use.touched else None
        if not self.use.touched:
            return None
        if isinstance(value, np.ndarray):
            return self._host_array(value, afterwards)
        return value if self.is_home or value.context == self.context else self._foreign(value, 0, afterwards)

    def _is_askew(self, memory: Any) -> bool:
        if not self._checks_address or not getattr(memory, "flags", 0) & cl.mem_flags.USE_HOST_PTR:
            return False
        return bool(memory.get_host_array((1,), np.uint8).ctypes.data % max(ALIGNMENT, self._alignment))

    def _host_array(self, value: NDArray[Any], afterwards: Afterwards) -> Any:
        host, use = value, self.use
        if not (host.flags.c_contiguous and host.flags.aligned and host.dtype == self.node.dtype):
            host = np.array(value, self.node.dtype, order="C")
        if self.shares_memory and not (use.aligned and host.ctypes.data % max(ALIGNMENT, self._alignment)):
            buffer = over(self.context, host, use.written)
        else:
            buffer = self.staging()
            if use.needed:
                write(self.queue, buffer, host, self.slot.image)
        afterwards.append(self._read(host, buffer) if use.returned else self.queue.finish)
        if use.returned and host is not value:
            afterwards.append(lambda: np.copyto(value, host))
        return buffer

    def _device_array(self, value: Any, afterwards: Afterwards) -> Any:
        memory = value.base_data
        is_buffer = isinstance(memory, cl.MemoryObjectHolder)  # and not shared virtual memory
        if is_buffer and (self.use.as_bytes or value.flags.c_contiguous) and not self._is_askew(memory):
            start = value.offset + (memory.offset if value.offset and memory.associated_memobject else 0)
            if memory.context == self.context and start % self._alignment == 0 and value.size:
                self._take_turn(value, afterwards)
                return sub_buffer(memory, value.offset, value.nbytes) if value.offset else memory
        for queue in (value.queue, self.queues.caller):
            if queue is not None:
                queue.finish()
        if self.use.as_bytes:
            value.finish()
            return self._foreign(memory, value.offset, afterwards)
        host = download(value)
        buffer = self._host_array(host, afterwards)
        if self.use.returned:
            afterwards.append(lambda: write_back(value, host))
        return buffer

    def _take_turn(self, array: Any, afterwards: Afterwards) -> None:
        """Run after what other queues do to an array, and before what its own does next."""
        queue, other = self.queue, array.queue
        if pending := [event for event in array.events if not _is_from(event, queue)]:
            for source in {event.command_queue for event in pending} - {None}:
                source.flush()  # Until then, its events need never end.
            cl.enqueue_barrier(queue, wait_for=pending)
        if other is not None and other != queue and other != self.template.queue:
            follow(queue, other)
            afterwards.append(lambda: follow(other, queue))

    def _foreign(self, memory: Any, offset: int, afterwards: Afterwards) -> Any:
        """Memory that the kernels cannot reach is copied through the host."""
        host, image = host_empty(self.node.shape, self.node.dtype), self.slot.image
        queue = self.queues.settled(memory.context)
        if self.use.needed:
            read(queue, memory, host, image, offset)
        buffer = self._host_array(host, afterwards)
        if self.use.returned:
            afterwards += [lambda: write(queue, memory, host, image, offset), queue.finish]
        return buffer


def _is_from(event: cl.Event, queue: cl.CommandQueue) -> bool:
    source = event.command_queue
    return source is not None and source == queue


class Output(_Port):
    def __init__(self, node: Node, slot: Slot, queues: Queues, owner: Slot) -> None:
        """`owner` is its slot, or that of the donated argument whose memory it takes."""
        super().__init__(node, slot, queues)
        self._donor = owner if owner.kind == "donated" else None
        self._take = pool(slot.device, slot.nbytes, self.queue)
        self._attributes = self.template.__dict__

    def on_host(self, buffers: Buffers, afterwards: Afterwards) -> NDArray[Any]:
        host = host_empty(self.node.shape, self.node.dtype)
        if self._donor:
            buffer = buffers[self._donor]
        else:
            buffer = buffers[self.slot] = over(self.context, host) if self.shares_memory else self.staging()
        afterwards.append(self._read(host, buffer))
        return host

    def on_device(self, buffers: Buffers, afterwards: Afterwards) -> cl_array.Array:
        array = self.new_array(buffers[self._donor] if self._donor else None)
        buffers[self.slot] = array.base_data
        return array

    def new_array(self, memory: Any = None) -> cl_array.Array:
        array = _new(cl_array.Array)  # The constructor takes longer than a launch.
        own = array.__dict__ = self._attributes.copy()
        own["events"], own["base_data"] = [], self._take() if memory is None else memory
        return array
