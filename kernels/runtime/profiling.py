"""What the devices' clocks say of a run: its timeline, and the time of each step by itself."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache, partial
from typing import Any

import pyopencl as cl

from ..graph.device import DeviceSpec
from ..planning.tasks import Lane, Task
from ..planning.timeline import Span
from .calls import Buffers
from .checks import CheckStep
from .dispatch import Command, Step
from .host_calls import HostStep
from .moves import MoveStep
from .replay import Replay

Times = list[tuple[float, float]]
"""The start and the end of each task; in a loop, of its last run. (0, 0) if it did not run."""


class Profiler:
    """A launch costs more on a profiling queue, so it has twins of the program's queues."""

    def __init__(self, replay: Replay, buffers: Buffers, scalars: Mapping[str, Any]) -> None:
        self._replay, self._buffers, self._scalars = replay, buffers, scalars
        self._twin = cache(lambda lane: _profiling(replay.queues.of(lane[0])))
        self._seen: dict[tuple[Step, int], tuple[float, Any]] = {}
        # Not a method: a cycle would keep the buffers until the collector runs.
        self._dispatcher = replay.dispatching(self._twin, partial(_noted, self._seen))

    def together(self) -> Times:
        """One run as the plan has it, on the host's clock."""
        replay = self._replay
        replay.run(self._buffers, self._scalars, self._dispatcher)
        for queue in self._dispatcher.queues:
            queue.finish()
        # Each device has a clock of its own. No command starts before the host asks for it, and the least
        # shift that respects this is off by the quickest start. Nothing then precedes what it waited for.
        origins: dict[DeviceSpec, int] = {}
        shifts: dict[DeviceSpec, float] = defaultdict(lambda: -math.inf)
        sides: list[list[tuple[DeviceSpec, float, float]]] = []
        for task, step in zip(replay.tasks.tasks, replay.queued, strict=True):
            sides.append([])
            for side, (device, _) in enumerate(task.lanes if (step, 0) in self._seen else ()):
                asked_s, event = self._seen[step, side]
                origin = origins.setdefault(device, event.profile.start)  # A float cannot hold the count.
                start_s, end_s = (1e-9 * (at - origin) for at in (event.profile.start, event.profile.end))
                shifts[device] = max(shifts[device], asked_s - start_s)
                sides[-1].append((device, start_s, end_s))
        times = [
            (own[0][1] + shifts[own[0][0]], own[-1][2] + shifts[own[-1][0]]) if own else (0, 0)
            for own in sides
        ]
        return [
            step.times_s if isinstance(step, HostStep) and own else found
            for step, own, found in zip(replay.queued, sides, times, strict=True)
        ]

    def apart(self) -> list[float]:
        """One run with one task at a time. Kernels are timed by the device's clock; copies, which may involve
        the host, by the host's."""
        replay = self._replay
        timed: list[Any] = [0.0] * len(replay.queued)
        replay.bind(self._buffers, self._scalars)
        stages = {n: partial(self._one_by_one, own, timed) for n, own in enumerate(replay.tasks.stages)}
        if replay.loops:
            replay.loops.run(stages)
        else:
            stages[0]()
        replay.unbind()
        return [
            one if isinstance(one, float) else 1e-9 * (one.profile.end - one.profile.start) for one in timed
        ]

    def _one_by_one(self, places: range, timed: list[Any]) -> None:
        last: cl.CommandQueue | None = None
        for place in places:
            task, step = self._replay.tasks.tasks[place], self._replay.queued[place]
            queues = [self._twin((device, 0)) for device, _ in task.lanes]
            if last is not None and (last is not queues[0] or isinstance(step, MoveStep)):
                last.finish()
            started, last = time.perf_counter(), queues[-1]
            for side, queue in enumerate(queues):
                enqueue, arguments = step.command_for(side, queue, None)
                event = enqueue(*arguments)
                if isinstance(step, MoveStep | CheckStep):
                    queue.finish()
            timed[place] = time.perf_counter() - started if isinstance(step, MoveStep) else event
            if isinstance(step, HostStep):
                timed[place] = step.times_s[1] - step.times_s[0]
        if last is not None:
            last.finish()


def _noted(
    seen: dict[tuple[Step, int], tuple[float, Any]], step: Step, side: int, command: Command
) -> Command:
    """The command, leaving its event and the time at which the host asked for it."""

    def note(enqueue: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        seen[step, side] = time.perf_counter(), enqueue(*arguments)
        return seen[step, side][1]

    return note, command


def _profiling(queue: cl.CommandQueue) -> cl.CommandQueue:
    return cl.CommandQueue(queue.context, queue.device, cl.command_queue_properties.PROFILING_ENABLE)


def timeline(replay: Replay, times: Times) -> tuple[Span, ...]:
    """The critical path leads back from the last end, each time to the predecessor that ended last."""
    tasks = replay.tasks
    shown = [
        place for place, task in enumerate(tasks.tasks) if task.job.kind != "check" and any(times[place])
    ]

    def end_s(place: int) -> float:
        return times[place][1]

    critical, last = set(), max(shown, key=end_s, default=None)
    while last is not None:
        critical.add(last)
        last = max(tasks.predecessors[last], key=end_s, default=None)

    origin_s = min((times[place][0] for place in shown), default=0.0)
    free_s: dict[Lane, float] = {}
    spans = []
    for place in shown:
        task = tasks.tasks[place]
        # A transfer is read while the one before it is written, and is drawn from the end of that.
        start_s = max(times[place][0] - origin_s, free_s.get(task.lanes[-1], 0.0))
        free_s[task.lanes[-1]] = max(end_s(place) - origin_s, start_s)
        spans.append(_span(task, replay.queued[place], start_s, free_s[task.lanes[-1]], place in critical))
    return tuple(spans)


def _span(task: Task, step: Any, start_s: float, end_s: float, is_critical: bool) -> Span:
    if isinstance(step, HostStep):
        name = step.node.name
        return Span(
            name, (name,), task.device, task.queue, start_s, end_s, is_critical, None, step.moved_bytes
        )
    info = step.info
    name, nodes, source = (
        (info.node, (info.node,), info.source)
        if isinstance(step, MoveStep)
        else (info.name, info.nodes, None)
    )
    return Span(name, nodes, task.device, task.queue, start_s, end_s, is_critical, source, info.moved_bytes)
