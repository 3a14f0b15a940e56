"""Holding commands back, and running them as one program when something could notice."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Sequence
from itertools import chain
from types import FrameType
from typing import Any
from weakref import ref

import pyopencl as cl

from ...errors import PlanError, Refusal
from .assembly import launch_names
from .batches import Batch, Held
from .commands import Command, Place, Unmodelled
from .compiling import Compiled, compiled_for
from .events import HeldEvent
from .saved import Follower, SavedPlan
from .sources import Built
from .steps import Step
from .storages import form_of
from .threads import busy_holders, quietly, thread

MAX_HELD = 128
"""The time for proofs grows faster than the number of launches, and past this little is left to save."""

_new_event = HeldEvent.__new__
_COMPLETE, _USER = cl.command_execution_status.COMPLETE, cl.command_type.USER
_UNORDERED = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
_GATED = Unmodelled(
    "A command on an out-of-order queue waits for a user event, and later ones must be free to overtake it.",
    "Use an in-order queue.",
)
_CAPTURED = Unmodelled("Inside fk.capture, launches run as they are.", "Use one of the two blocks at a time.")


class Flush:
    __slots__ = ("cause", "compiled", "names", "places", "steps")

    compiled: Compiled
    names: list[str]
    """They are made when someone asks."""

    def __init__(self, steps: tuple[Step, ...], places: Sequence[Place], cause: str) -> None:
        self.steps, self.places, self.cause = steps, places, cause

    def name(self, counts: dict[str, int]) -> None:
        stems = [place[2] + step.name for step, place in zip(self.steps, self.places, strict=True)]
        self.names = launch_names(stems, counts)


class Holder:
    def __init__(self, block: FrameType, temporaries: list[Any], saved: SavedPlan | None) -> None:
        self.flushes: list[Flush] = []
        self.apart: dict[Refusal, None] = {}
        """Why commands were not held."""
        self._block: FrameType | None = block
        self._temporaries = temporaries
        self._follower = saved and Follower(saved, block)
        self._batch: Batch | None = None
        self._counts: dict[str, int] = {}
        self._named = 0
        self._mismatch: PlanError | None = None
        self._is_gated = False
        self._lock = threading.RLock()

    def hold(
        self,
        queue: Any,
        step: Step,
        arguments: list[Any],
        built: Built | None,
        place: Place,
        wait_for: list[Any] | None,
    ) -> HeldEvent | Unmodelled:
        event = _new_event(HeldEvent)
        event.holder = self
        held = step, arguments, built, place, ref(event)
        with self._lock:
            batch = self._batch
            if batch is not None and queue is batch.queue and not wait_for and not self._follower:
                batch.room = room = batch.room - step.nbytes
                if room >= 0 and len(batch.held) < MAX_HELD and batch is self._batch:
                    batch.held.append(held)
                    return event
            if batch is not None and queue is not batch.queue and queue != batch.queue:
                self.flush("a change of queue")
            if wait_for and (obstacle := self._await(queue, wait_for)):
                return obstacle
            if self._is_gated:
                self.flush("a command that ran as it is")
                return _GATED
            if self._follower:
                self._follower.hold(step, arguments, self._block)
            while True:
                batch = self._batch or Batch(queue)
                batch.room -= step.nbytes
                if batch.room < 0 and batch.is_tangled([arguments[at] for at in step.memories]):
                    if not batch.held:
                        reason = f"Two arguments of {step.name} are different objects over the same memory."
                        return Unmodelled(reason, "Make them sub-buffers of one buffer.")
                    self.flush("the use of their memory through another object")
                elif not batch.held:
                    batch.held.append(held)
                    self._batch = batch
                    busy_holders.add(self)
                    return event
                elif len(batch.held) >= MAX_HELD or (batch.room < 0 and batch.is_full):
                    self.flush("the limit on what is held at once")
                elif batch is self._batch:  # A finaliser, too, may have flushed it.
                    batch.held.append(held)
                    return event

    def last_held(self, event: HeldEvent) -> Held | None:
        """The command that was held last, if this is its event."""
        batch = self._batch
        return batch.held[-1] if batch and batch.held[-1][-1]() is event else None

    def _await(self, queue: Any, events: Any) -> Unmodelled | None:
        """Make the queue wait for the events that its own order does not cover."""
        others, is_unordered = [], queue.properties & _UNORDERED
        for event in events:
            if type(event) is HeldEvent and event.holder is self:
                continue
            if not issubclass(type(event), cl.Event):
                return Unmodelled("A command waits for something that is no event.")
            if is_unordered or event.command_queue != queue:
                if (status := event.command_execution_status) < 0 or event.context != queue.context:
                    return Unmodelled("A command waits for an event that failed, or is of another context.")
                if status != _COMPLETE and (event.command_type == _USER or event.command_queue != queue):
                    others.append(event)
                    self._is_gated |= bool(is_unordered and event.command_type == _USER)
        if others and not self._is_gated:
            self.flush("a wait for an event from elsewhere")
            with quietly():
                cl.enqueue_barrier(queue, others)
        return None

    def yield_to(self, queue: Any, memories: Iterable[Any] | None) -> None:
        """Run the held work if another thread's command depends on it. None stands for any memory."""
        with self._lock:
            if (batch := self._batch) is None:
                return
            is_near = isinstance(queue, cl.CommandQueue) and queue.context == batch.queue.context
            if memories is None:
                depends = is_near
            elif memories:
                depends = any(batch.storages.overlapping(memory) for memory in memories)
            else:  # After a wait, the host may look at its own memory.
                depends = is_near and queue == batch.queue and batch.storages.has_shared
            if depends:
                event = self.flush("another thread's use of their buffers")
                if is_near and queue != batch.queue:
                    with quietly():
                        batch.queue.flush()
                        cl.enqueue_barrier(queue, [event])

    def ran_apart(self, work: Command | Unmodelled, where: str) -> None:
        why = work if isinstance(work, Unmodelled) else _CAPTURED
        self.apart[Refusal("opaque", (), f"{where}: {why.reason}", why.fix)] = None

    def named_flushes(self) -> list[Flush]:
        with self._lock:
            for flush in self.flushes[self._named :]:
                flush.name(self._counts)
            self._named = len(self.flushes)
            return list(self.flushes)

    def flush(self, cause: str, is_last: bool = False) -> Any:
        """Only the last may leave temporaries unwritten. Returns the event that ends the work, if any."""
        with self._lock:
            if (batch := self._batch) is None:
                return None
            self._batch, event = None, None
            was_quiet, thread.quiet = thread.quiet, True
            try:
                event = self._run(batch, cause, is_last)
            finally:
                try:
                    for held in batch.held:
                        if (alive := held[-1]()) is not None:
                            alive.resolve(event := event or cl.enqueue_marker(batch.queue))
                finally:
                    thread.quiet = was_quiet
                    busy_holders.discard(self)
            return event

    def close(self, is_complete: bool) -> None:
        """After an exception, the host code may well look at its temporaries."""
        try:
            had_work = self._batch is not None
            self.flush("the end of the block", is_complete)
            if is_complete and self._mismatch:
                raise self._mismatch
            if is_complete and self._follower and not had_work and not self.apart:
                self._follower.temporaries(self._block)
        finally:
            self._block, self._temporaries, self._follower, self._mismatch = None, [], None, None

    def _run(self, batch: Batch, cause: str, is_last: bool) -> Any:
        steps, arguments, _, places, _ = zip(*batch.held, strict=True)
        flush, given = Flush(steps, places, cause), list(chain.from_iterable(arguments))
        try:
            flush.compiled = self._compiled(batch, flush, given, is_last)
        except PlanError as error:  # The block raises it, once it has done all that it was to do.
            self._mismatch, self._follower = error, None
            return batch.run_as_given()
        except BaseException:
            batch.run_as_given()
            raise
        self.flushes.append(flush)
        return flush.compiled.run(batch, given)

    def _compiled(self, batch: Batch, flush: Flush, given: list[Any], is_last: bool) -> Compiled:
        def names() -> list[str]:
            self.named_flushes()
            flush.name(self._counts.copy())
            return flush.names

        named, saved = self._temporaries if is_last else [], None
        if follower := self._follower:
            saved = follower.saved, tuple(names())
            follower.flushed(batch.commands(), saved[1])
            if is_last:
                found = follower.temporaries(self._block)
                named = named + [(each, -form_of(each).offset, form_of(each).whole_bytes) for each in found]
        return compiled_for(batch, flush.steps, given, named, saved, names, self._block)
