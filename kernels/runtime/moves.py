"""The steps that copy a value: within a device, or to another through pinned memory."""

from __future__ import annotations

from typing import Any

import pyopencl as cl
import pyopencl._cl as _bare  # `enqueue_copy` takes longer than a launch.

from ..errors import DeviceError
from ..planning.steps import Move
from .copies import allows_mapping, copy, read, write
from .dispatch import Command, Events
from .memory import pinned
from .queues import Queues
from .reports import Transfer


class MoveStep:
    """Devices have contexts of their own, so a transfer is a read and then a write."""

    def __init__(self, move: Move, queues: Queues) -> None:
        source, destination = self.slots = move.source, move.destination
        self.info = Transfer(move.node, source.device, destination.device, source.nbytes)
        self.memories: list[Any] = [None, None]
        """Of the two slots, for as long as it takes to queue a run."""
        self._image, self._is_local = source.image, source.device == destination.device
        self._written: cl.Event | None = None
        if not self._is_local:
            # Memory is pinned for one context. It matters to a device at the end of a bus, and not to a CPU.
            owner = destination.device if source.device.kind == "cpu" else source.device
            self._staging = pinned(queues.of(owner), source.nbytes)

    def command_for(self, side: int, queue: cl.CommandQueue, wait_for: Events) -> Command:
        return (self._copy if self._is_local else self._write if side else self._read), (queue, wait_for)

    def failure(self, error: cl.Error) -> DeviceError:
        info = self.info
        return DeviceError(f"Cannot copy {info.node} from {info.source} to {info.destination}: {error}")

    def _copy(self, queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
        return copy(queue, self.memories[1], self.memories[0], self.slots[0], wait_for)

    def _read(self, queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
        if self._written is not None:  # The last run's may still be reading the staging memory.
            self._written.wait()
        memory = self.memories[0]
        if not self._image and allows_mapping(memory):
            return _bare._enqueue_read_buffer(queue, memory, self._staging, 0, wait_for, False)
        cl.enqueue_barrier(queue, wait_for)
        read(queue, memory, self._staging, self._image)
        return cl.enqueue_marker(queue)

    def _write(self, queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
        memory = self.memories[1]
        if not self._image and allows_mapping(memory):
            self._written = _bare._enqueue_write_buffer(queue, memory, self._staging, 0, wait_for, False)
            return self._written
        cl.enqueue_barrier(queue, wait_for)
        write(queue, memory, self._staging, self._image)
        return cl.enqueue_marker(queue)
