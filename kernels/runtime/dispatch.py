"""Queues a task graph's commands, with the events, flushes and waits of the host that its order takes.

Events do not cross contexts. Where a command must follow one of another context, or the host's verdict on a
check, the calling thread waits at a *gate*. It first queues all that it can, and then passes whichever gate
opens next, so every device has its work. There are no user events and no callbacks, and so nothing on a
device ever waits for Python.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import pyopencl as cl

from ..graph.device import DeviceSpec
from ..planning.tasks import Lane, Task

Command: TypeAlias = tuple[Callable[..., Any], tuple[Any, ...]]
"""A function that queues something and returns its event, and the arguments for it."""
Events: TypeAlias = list[Any] | None

_POLL_S = 2e-5


def launch(*arguments: Any) -> cl.Event:
    """PyOpenCL's functions are looked up at each use and never kept, since `capture` and `fusing` exchange
    them for as long as they are open."""
    return cl.enqueue_nd_range_kernel(*arguments)


class Step(Protocol):
    """That of a check also has `judge()`, which is called when its command has ended."""

    def command_for(self, side: int, queue: cl.CommandQueue, wait_for: Events) -> Command:
        """What to do on one of its task's lanes. The list of events is filled anew before each use."""

    def failure(self, error: cl.Error) -> Exception: ...


@dataclass(eq=False)
class _Entry:
    lane: Lane
    after: list[_Entry]
    """Those on the device's other queues whose events it needs."""
    gates: int
    """A bit for each gate that the host must pass first."""
    step: Step | None = None
    side: int = 0
    is_gate: bool = False
    listeners: list[tuple[list[Any], int]] = field(default_factory=list)
    """Where its event goes."""


_Commands: TypeAlias = list[tuple[Callable[..., Any], tuple[Any, ...], Step | None]]
_Stage: TypeAlias = tuple[int, _Commands]
"""The commands that wait for just the same gates."""


class Dispatcher:
    """To the outside, a run is in order on queue 0 of each device: the others start after what that holds,
    and it waits for them at the end."""

    def __init__(
        self,
        tasks: Sequence[Task],
        steps: Sequence[Step],
        queue_on: Callable[[Lane], cl.CommandQueue],
        observe: Callable[[Step, int, Command], Command] | None = None,
    ) -> None:
        """`observe` may wrap each step's command."""
        entries = _joined(_entries(tasks, steps))
        lanes = {entry.lane: queue_on(entry.lane) for entry in entries}
        self.queues = list(lanes.values())
        self._gates: list[tuple[Callable[[], None] | None, cl.CommandQueue]] = []
        """For each, what the host does there, and the queue of the command that it waits for."""
        self._pending: dict[int, cl.Event] = {}
        waits: dict[_Entry, Events] = {entry: [None] * len(entry.after) or None for entry in entries}
        for entry, events in waits.items():
            for at, earlier in enumerate(entry.after):
                earlier.listeners.append((events or [], at))
        stages: dict[int, _Commands] = {0: []}
        for entry in entries:
            queue, step = lanes[entry.lane], entry.step
            if step is None:
                command: Command = (
                    (cl.enqueue_barrier if entry.after else cl.enqueue_marker),
                    (queue, waits[entry]),
                )
            else:
                command = step.command_for(entry.side, queue, waits[entry])
                command = observe(step, entry.side, command) if observe else command
            listeners: list[tuple[Any, int]] = list(entry.listeners)
            if step and entry.is_gate:
                listeners.append((self._pending, len(self._gates)))
                self._gates.append((getattr(step, "judge", None), queue))
            if listeners:
                command = _signal, (*command, listeners, queue)
            stages.setdefault(entry.gates, []).append((*command, step))
        self._first = stages.pop(0)
        self._later: list[_Stage] = sorted(stages.items(), key=lambda stage: stage[0].bit_count())
        # Unless it is flushed, a device need not start while the host waits for another one.
        self._flushed = self.queues if self._gates else []
        is_plain = entries and not self._gates and len({lane[0] for lane in lanes}) == 1
        self.ends_on = lanes[entries[-1].lane] if is_plain else None
        """The queue of the event that `run` returns, if that follows all the work."""

    def run(self) -> Any:
        event = self._issue(self._first)
        if self._gates:
            try:
                self._pass_gates()
            finally:
                self._pending.clear()
        return event

    def abandon(self) -> None:
        """Wait for what a run that failed has queued."""
        self._pending.clear()
        for queue in self.queues:
            queue.finish()

    def _issue(self, commands: _Commands) -> Any:
        event, step, direct = None, None, cl.enqueue_nd_range_kernel
        try:
            for enqueue, arguments, step in commands:  # noqa: B007
                event = (direct if enqueue is launch else enqueue)(*arguments)
        except cl.Error as error:
            if step is None:
                raise
            raise step.failure(error) from error
        for queue in self._flushed:
            queue.flush()
        return event

    def _pass_gates(self) -> None:
        """A stage is looked at again only when the last gate that it still needs has opened."""
        blocked: dict[int, list[_Stage]] = defaultdict(list)
        stages, closed = self._later, -1
        while True:
            for stage in stages:
                if missing := stage[0] & closed:
                    blocked[missing.bit_length() - 1].append(stage)
                else:
                    self._issue(stage[1])
            if not self._pending:
                return
            gate = self._next_gate()
            self._pending.pop(gate).wait()
            if judge := self._gates[gate][0]:
                judge()
            closed &= ~(1 << gate)
            stages = sorted(blocked.pop(gate, ()), key=lambda stage: stage[0].bit_count())

    def _next_gate(self) -> int:
        """One whose command has ended, or that must end first. OpenCL cannot wait for any of several."""
        firsts: dict[int, int] = {}
        for gate in self._pending:
            firsts.setdefault(id(self._gates[gate][1]), gate)
        while True:
            for gate in firsts.values():
                if len(firsts) == 1 or self._pending[gate].command_execution_status <= 0:
                    return gate
            time.sleep(_POLL_S)


def _signal(
    enqueue: Callable[..., Any],
    arguments: tuple[Any, ...],
    listeners: Sequence[tuple[Any, int]],
    queue: cl.CommandQueue,
) -> Any:
    """An event may be waited for on another queue only once its own has been flushed."""
    event = (cl.enqueue_nd_range_kernel if enqueue is launch else enqueue)(*arguments)
    for events, at in listeners:
        events[at] = event
    queue.flush()
    return event


def _entries(tasks: Sequence[Task], steps: Sequence[Step]) -> list[_Entry]:
    """One for each lane of each task."""
    entries: list[_Entry] = []
    sides: list[dict[DeviceSpec, _Entry]] = []
    gates: dict[int, int] = {}
    queued: dict[Lane, int] = {}
    for place, (task, step) in enumerate(zip(tasks, steps, strict=True)):
        sides.append({})
        for side, lane in enumerate(task.lanes):
            after = [sides[other][lane[0]] for other in task.waits if lane[0] in sides[other]]
            needed = queued.get(lane, 0)
            for earlier in after:
                needed |= earlier.gates
            for other in [place] if side else task.needs:
                needed |= gates[other]
            entry = _Entry(
                lane, after, needed, step, side, not side and task.job.kind in ("transfer", "check")
            )
            if entry.is_gate:
                gates[place] = needed | 1 << len(gates)
            queued[lane], sides[place][lane[0]] = needed, entry
            entries.append(entry)
    return entries


def _joined(entries: list[_Entry]) -> list[_Entry]:
    """With a marker on queue 0 for the queues that begin on their own, and a barrier there for those whose
    last command nothing waits for."""
    starts: dict[DeviceSpec, _Entry] = {}
    lasts: dict[Lane, _Entry] = {}
    for entry in entries:
        device, number = entry.lane
        if number and not entry.after and entry.lane not in lasts:
            entry.after.append(starts.setdefault(device, _Entry((device, 0), [], 0)))
        lasts[entry.lane] = entry
    awaited = {earlier for entry in entries for earlier in entry.after}
    ends: dict[DeviceSpec, _Entry] = {}
    for (device, number), last in lasts.items():
        if number and last not in awaited:
            own = lasts.get((device, 0))
            end = ends.setdefault(device, _Entry((device, 0), [], own.gates if own else 0))
            end.after.append(last)
            end.gates |= last.gates
    return [*starts.values(), *entries, *ends.values()]
