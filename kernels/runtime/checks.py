"""The step that reads what kernels found when they checked indices."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl._cl as _bare  # `enqueue_copy` takes longer than a launch.

from ..errors import ArgumentError, DeviceError, Error, OutOfRangeError
from ..planning.allocations import WORD_STRIDE, Allocation
from ..planning.steps import Slot
from ..schedules.group import Schedule
from .dispatch import Command, Events
from .memory import allocate, pinned, sub_buffer


class FailedCheckError(Exception):
    """Some word is set. Which error to raise is known once all the kernels that were queued have ended."""


class CheckStep:
    """Each group has a status word, and all of them lie in one buffer, which takes one read."""

    def __init__(self, words: Allocation, schedules: Mapping[Slot, Schedule], queue: cl.CommandQueue) -> None:
        self.device, self._queue = words.device, queue
        self._schedules = {slot: schedules[slot] for slot in words.slots}
        self.buffer = allocate(words.device, words.nbytes, queue)
        self.parts: dict[Slot, Any] = {
            slot: sub_buffer(self.buffer, at * WORD_STRIDE, 4) if words.slots[1:] else self.buffer
            for at, slot in enumerate(words.slots)
        }
        self._host = pinned(queue, words.nbytes)
        self._codes = self._host.view(np.int32)[:: WORD_STRIDE // 4]
        self._clear()

    def command_for(self, side: int, queue: cl.CommandQueue, wait_for: Events) -> Command:
        return self._read, (queue, wait_for)

    def _read(self, queue: cl.CommandQueue, wait_for: Events) -> cl.Event:
        return _bare._enqueue_read_buffer(queue, self.buffer, self._host, 0, wait_for, False)

    def judge(self) -> None:
        if np.count_nonzero(self._codes):
            raise FailedCheckError

    def failure(self, error: cl.Error) -> DeviceError:
        return DeviceError(f"Cannot read the checks of indices on {self.device}: {error}")

    def collect(self) -> dict[Slot, Error]:
        """What each group has reported, which is then forgotten. No kernel may be running."""
        cl.enqueue_copy(self._queue, self._host, self.buffer)
        found = zip(self._schedules.items(), self._codes.tolist(), strict=True)
        errors = {slot: _error(schedule, code) for (slot, schedule), code in found if code}
        self._clear()
        return errors

    def _clear(self) -> None:
        self._host[:] = 0
        cl.enqueue_copy(self._queue, self.buffer, self._host)


def _error(schedule: Schedule, code: int) -> Error:
    check = schedule.checks[code - 1]
    node = schedule.subgraph.graph[check.node]
    where = f" ({node.origin}: {node.origin.text})" if node.origin else ""
    kind = OutOfRangeError if node.op in ("gather", "scatter_add") else ArgumentError
    return kind(f"In {node.name}, {check.problem}{where}.")
