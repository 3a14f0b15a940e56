"""How one argument or one output of a program meets its slot."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
from numpy.typing import NDArray

from ..graph.node import Node
from ..planning.steps import Slot
from .devices import queue_of
from .memory import ALIGNMENT, allocate, download, host_empty, over, pool, write_back

Afterwards = list[Callable[[], object]]
"""What remains to be done on the host once the kernels are queued."""


class _Port:
    def __init__(self, node: Node, slot: Slot) -> None:
        self.node, self.slot = node, slot
        self.queue = queue_of(slot.device)
        self.context = self.queue.context
        self.template = cl_array.Array(self.queue, node.shape, node.dtype, data="set for each result")
        self.shares_memory = slot.device.kind == "cpu" and slot.nbytes > 0
        self._staging: cl.Buffer | None = None

    def staging(self) -> cl.Buffer:
        if self._staging is None:
            self._staging = allocate(self.slot.device, self.slot.nbytes)
        return self._staging

    def _read(self, host: NDArray[Any], buffer: cl.Buffer) -> Callable[[], object]:
        """For a buffer over the array itself this copies nothing, but the standard asks for it."""
        return lambda: host.size and cl.enqueue_copy(self.queue, host, buffer)


class Argument(_Port):
    def __init__(self, node: Node, slot: Slot, aligned: bool, written: bool) -> None:
        """`aligned` says that the kernels count on an aligned buffer."""
        super().__init__(node, slot)
        self.aligned, self.written = aligned, written

    def enter(self, value: Any, afterwards: Afterwards) -> Any:
        """The buffer that holds a value during a call."""
        if isinstance(value, cl_array.Array):
            if value.queue is self.queue and not value.offset and value.strides == self.template.strides:
                return value.base_data
            host = download(value)
            buffer = self.enter(host, afterwards)
            if self.written:
                afterwards.append(lambda: write_back(value, host))
            return buffer

        host = value
        if not (host.flags.c_contiguous and host.flags.aligned and host.dtype == self.node.dtype):
            host = np.array(value, self.node.dtype, order="C")
        if self.shares_memory and not (self.aligned and host.ctypes.data % ALIGNMENT):
            buffer = over(self.context, host, self.written)
        else:
            buffer = self.staging()
            if host.size:
                cl.enqueue_copy(self.queue, buffer, host)
        afterwards.append(self._read(host, buffer) if self.written else self.queue.finish)
        if self.written and host is not value:
            afterwards.append(lambda: np.copyto(value, host))
        return buffer


class Output(_Port):
    def __init__(self, node: Node, slot: Slot) -> None:
        super().__init__(node, slot)
        self._take = pool(slot.device, slot.nbytes)

    def on_host(self, afterwards: Afterwards) -> tuple[NDArray[Any], cl.Buffer]:
        host = host_empty(self.node.shape, self.node.dtype)
        buffer = over(self.context, host) if self.shares_memory else self.staging()
        afterwards.append(self._read(host, buffer))
        return host, buffer

    def on_device(self) -> tuple[cl_array.Array, cl.Buffer]:
        array = object.__new__(cl_array.Array)  # The constructor takes longer than a launch.
        array.__dict__.update(self.template.__dict__)
        array.events = []
        array.base_data = buffer = self._take()
        return array, buffer
