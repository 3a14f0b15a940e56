"""The queues that a program uses on each device, and their order with the caller's commands."""

from __future__ import annotations

from typing import Any

import pyopencl as cl

from ..errors import ArgumentError, DeviceError
from ..graph.device import DeviceSpec
from ..planning.names import listing
from ..planning.plan import Plan
from ..planning.tasks import Lane
from .devices import queue_of, spec_of


class Queues:
    """Ours, except on the device of the caller's queue."""

    def __init__(self, plan: Plan, given: Any = None) -> None:
        if not isinstance(given, cl.CommandQueue | None):
            raise ArgumentError(f"queue is a pyopencl.CommandQueue, not {type(given).__name__}.")
        self.recorded: cl.CommandQueue | None = getattr(plan.graph.signature, "queue", None)
        self.caller = self.recorded if given is None else given
        self._borrowed: dict[DeviceSpec, cl.CommandQueue] = {}
        self._further: dict[Lane, cl.CommandQueue] = {}
        self.stand_in: cl.CommandQueue | None = None
        """An in-order queue that works for the caller's, if that is out of order."""
        if self.caller is None:
            return
        device = spec_of(self.caller.device)
        used = list(dict.fromkeys(group.device for group in plan.groups)) or [device]
        if given is not None and device not in (*used, plan.graph.device):
            raise DeviceError(
                f"The queue is on {device}, but the plan runs on {listing([each.id for each in used])}. "
                f"Move it there first: plan.place('*', {device.id!r})."
            )
        if self.caller.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            self.stand_in = cl.CommandQueue(self.caller.context, self.caller.device)
        self._borrowed[device] = self.stand_in or self.caller

    def of(self, device: DeviceSpec) -> cl.CommandQueue:
        """Always in order."""
        return self._borrowed.get(device) or queue_of(device)

    def on(self, lane: Lane) -> cl.CommandQueue:
        """Queue 0 is `of` the device. The others are this program's alone."""
        first = self.of(lane[0])
        if lane[1] and lane not in self._further:
            self._further[lane] = cl.CommandQueue(first.context, first.device)
        return self._further.get(lane, first)

    def public(self, device: DeviceSpec) -> cl.CommandQueue:
        """The queue that results on a device belong to."""
        return self.caller if self.caller and device in self._borrowed else queue_of(device)

    def settled(self, context: cl.Context) -> cl.CommandQueue:
        """A queue of a context, after the commands that the caller is known to have queued there."""
        known = [queue for queue in (self.caller, self.recorded) if queue and queue.context == context]
        for queue in known:
            queue.finish()
        return known[0] if known else cl.CommandQueue(context)


def follow(later: cl.CommandQueue, earlier: cl.CommandQueue) -> cl.Event:
    """Make all that comes to one queue wait for all that is now in another of its context."""
    marker = cl.enqueue_marker(earlier)
    earlier.flush()
    return cl.enqueue_barrier(later, wait_for=[marker])
