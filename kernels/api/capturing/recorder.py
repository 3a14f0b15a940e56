"""The record of one `capture` block: commands, and the contents that they started from, in segments."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import pyopencl as cl
import pyopencl._cl as _cl

from ...frontends.opencl.types import Pointer
from .commands import Box, Command, Unmodelled
from .frames import described
from .snapshots import Snapshot, Span
from .sources import Source
from .storages import Storages

MAX_COMMANDS = 100_000


@dataclass(frozen=True)
class Contents:
    """A storage as a command found it: at its first use in a segment, or after others may have changed it."""

    storage: int
    snapshot: Snapshot
    is_doubted: bool
    earlier: Snapshot | None
    """What the recorded commands had left there. None if the host has certainly written since."""


@dataclass(frozen=True)
class Observed:
    storage: int


@dataclass
class Segment:
    entries: list[Command | Contents | Observed] = field(default_factory=list)
    queue: Any = None
    """That of its first command. None until there is one, not counting uploads."""
    used: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    """Going by the kernels' declarations."""
    queues: set[int] = field(default_factory=set)
    is_gated: bool = False
    """Whether a command waits for an event that the host had yet to set."""
    obstacle: str = ""


class Recorder:
    def __init__(self, block: FrameType, max_bytes: int, first: int | None) -> None:
        self.block: FrameType | None = block
        self.storages = Storages()
        self.segments = [Segment()]
        self.gaps: dict[str, int | None] = {}
        """What ran unrecorded. It counts only if the recording uses the context, where one is given."""
        self.contexts: set[int] = set()
        self.released: set[int] = set()
        """The storages that went back to a pool."""
        self.failure = ""
        """Why recording stopped early."""
        self._first = first
        self._max_bytes, self._nbytes, self._count = max_bytes, 0, 0
        self._doubts: dict[int, Snapshot | None] = {}
        self._snapshots: dict[int, list[Snapshot]] = {}
        """The last two of each storage."""
        self._queues: dict[int, Any] = {}
        """The queue that last used each storage."""
        self._visible: set[int] = set()
        """The storages that the host can reach without a command."""

    @property
    def has_enough(self) -> bool:
        return self._first is not None and self._count >= self._first

    def prepare(self, queue: Any, command: Command, wait_for: list[Any] | None) -> Command | Unmodelled:
        """Before a command is enqueued."""
        if self.has_enough:
            raise FullError(f"only the first {self._first:,} commands were wanted.")
        memories = command.memories
        numbers = list(dict.fromkeys(self._number(memory) for memory in memories))
        others = {
            other
            for each in memories
            for other in self.storages.overlapping(each)
            if self.storages.find(each) != other
        }
        if not others.isdisjoint(numbers):
            return Unmodelled(
                f"Two arguments of {command.stem} are different objects over the same memory.",
                "Make them sub-buffers of one buffer.",
            )
        first = self.segments[-1].queue
        if first is not None and (first.context, first.device) != (queue.context, queue.device):
            self.end_segment()
        if not others.isdisjoint(self.segments[-1].used):
            self.end_segment()
        self._doubt(others)
        self._follow(queue, [*numbers, *others])
        segment = self.segments[-1]
        for number in numbers:
            if number not in segment.used or number in self._doubts:
                snapshot, is_doubted = self._snapshot(number, queue, wait_for), number in self._doubts
                segment.entries.append(Contents(number, snapshot, is_doubted, self._doubts.pop(number, None)))
                segment.used.add(number)
            self._queues[number] = queue
            storage = self.storages.all[number]
            if storage.on_host or any(
                each.map_count for each in memories if self.storages.find(each) == number
            ):
                self._visible.add(number)
        return command

    def add(self, queue: Any, command: Command, wait_for: list[Any] | None) -> None:
        """After it has been enqueued."""
        segment = self.segments[-1]
        self._append(command)
        segment.queue = segment.queue or queue
        segment.queues.add(queue.int_ptr)
        segment.written.update(self.storages.add(memory)[0] for memory in _writable(command))
        segment.is_gated |= any(map(_is_gate, wait_for or ()))
        self.contexts.add(queue.context.int_ptr)
        in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        if segment.is_gated and (len(segment.queues) > 1 or not in_order):
            segment.obstacle = (
                "Commands wait for a user event while others may overtake them, in no known order."
            )

    def before_gap(self, queue: Any, gap: Unmodelled) -> None:
        if gap.memories is None:
            context = queue.context
            touched = [number for number, used in self._queues.items() if used.context == context]
        else:
            touched = [number for memory in gap.memories for number in self.storages.overlapping(memory)]
        self._doubt(touched)
        self._follow(queue, touched)

    def after_gap(self, queue: Any, gap: Unmodelled, where: str | None) -> None:
        """`where` is None for a program of this package, which may have a context to itself."""
        context = queue.context.int_ptr
        text = " ".join(part for part in (f"{where}:" if where else "", gap.reason, gap.fix) if part)
        self.gaps.setdefault(text, None if where else context)
        if where or context in self.contexts:
            self.end_segment()

    def before_access(self, queue: Any, memory: Any) -> None:
        self._follow(queue, self.storages.overlapping(memory))

    def read(self, memory: Any, may_write: bool = False) -> None:
        """The host reads or maps some memory."""
        numbers = self.storages.overlapping(memory)
        self.segments[-1].entries += map(Observed, numbers)
        self.end_segment()
        if may_write:
            self._doubts.update(dict.fromkeys(numbers))

    def wrote(self, queue: Any, memory: Any, upload: Command | None, event: Any) -> None:
        """The host has enqueued a write. There is no `upload` for an image."""
        numbers, own = self.storages.overlapping(memory), self.storages.find(memory)
        if not numbers:
            return
        if upload is None or numbers != [own]:
            if not self.segments[-1].used.isdisjoint(numbers):
                self.end_segment()
            self._doubts.update(dict.fromkeys(numbers))
            return
        if own in self._doubts:
            self._doubts[own] = None
        box, (number, offset, _) = upload.geometry, self.storages.add(memory)
        assert isinstance(box, Box)
        span = offset + box.target[0], offset + box.end(box.target)
        upload.arguments[0] = snapshot = self._snapshot(number, queue, [event], span)
        snapshot.trails = True
        self._append(upload)

    def synchronised(self) -> None:
        """The host has waited, and may now look at, or change, the memory that it can reach."""
        segment = self.segments[-1]
        visible, self._visible = self._visible, set()
        if any(each.is_gated for each in self.segments):  # Waiting for a snapshot might never end.
            self._doubts.update(dict.fromkeys(visible))
        self._doubt(visible)
        for number in visible:
            if (snapshot := self._doubts.get(number)) is not None:
                snapshot.event.wait()
        if seen := visible & segment.written:
            segment.entries += map(Observed, sorted(seen))
            self.end_segment()

    def release(self, memory: Any) -> None:
        if type(memory) is _cl.PooledBuffer and (number := self.storages.find(memory)) is not None:
            self.released.add(number)

    def end_segment(self) -> None:
        if self.segments[-1].queue is not None:
            self.segments.append(Segment())

    def stop(self, reason: str) -> None:
        """The segments that are complete stay."""
        self.failure = reason
        if not self.has_enough:
            self.segments[-1] = Segment()

    def close(self) -> None:
        self.storages.name_last(self.block)
        self.block = None
        self._doubts.clear()
        self._snapshots.clear()

    def _append(self, command: Command) -> None:
        self.segments[-1].entries.append(command)
        self._count += 1
        if self._count > MAX_COMMANDS:
            raise FullError(
                f"it had recorded {MAX_COMMANDS:,} commands. Capture a shorter part of the program."
            )

    def _number(self, memory: Any) -> int:
        known = len(self.storages.all)
        number = self.storages.add(memory)[0]
        if number == known:
            storage = self.storages.all[number]
            storage.describe(*described(storage.handle, self.block))
            storage.retain()
        return number

    def _doubt(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if number not in self._doubts and number in self._queues:
                self._doubts[number] = snapshot = self._snapshot(number, self._queues[number], None)
                snapshot.trails = True

    def _follow(self, queue: Any, numbers: Iterable[int]) -> None:
        """Keep a queue from changing storages while another still takes our snapshots of them."""
        last = (self._snapshots[number][-1] for number in numbers if number in self._snapshots)
        pending = [
            each.event
            for each in last
            if each.trails
            and each.queue != queue
            and each.queue.context == queue.context
            and not each.is_ready
        ]
        if pending:
            cl.enqueue_barrier(queue, pending)

    def _snapshot(self, number: int, queue: Any, wait_for: Any, span: Span | None = None) -> Snapshot:
        storage, last = self.storages.all[number], self._snapshots.setdefault(number, [])
        if len(last) == 2:
            self._nbytes -= last[1].share(last.pop(0))
        self._nbytes += storage.nbytes if span is None else span[1] - span[0]
        if self._nbytes > self._max_bytes:
            raise FullError(
                f"its copies of the buffers would take more than {self._max_bytes:,} bytes. Capture a "
                "shorter part of the program, or raise max_bytes."
            )
        last.append(Snapshot(storage, queue, wait_for, span))
        return last[-1]


class FullError(Exception):
    """A recording has reached one of its limits."""


def _is_gate(event: Any) -> bool:
    return bool(event.command_type == cl.command_type.USER and event.command_execution_status > 0)


def _writable(command: Command) -> list[Any]:
    if not isinstance(command.kind, Source):
        return command.memories[-1:]
    constant = {
        place
        for place, each in enumerate(command.kind.parameters)
        if (isinstance(each.type, Pointer) and (each.type.const or each.type.space == "constant"))
        or getattr(each.type, "access", "") == "read_only"
    }
    return [
        each
        for place, each in command.placed
        if place not in constant and not each.flags & cl.mem_flags.READ_ONLY
    ]
