"""Runs the stages of a plan with loops. The host queues step after step, and waits for none of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pyopencl as cl

from ..planning.stages import Repeat
from ..planning.steps import Slot
from ..planning.tasks import Lane, Tasks
from .calls import Buffers, CallStep
from .dispatch import Command, Dispatcher, Step
from .host_calls import HostStep
from .launches import KernelStep
from .moves import MoveStep

_BATCH = 1024
"""The host gets at most twice so many commands ahead of a device. Each one that is queued takes memory."""


@dataclass
class _Changes:
    """What differs between two runs of a stage."""

    arrays: list[tuple[Any, int, Slot]] = field(default_factory=list)
    moved: list[tuple[list[Any], int, Slot]] = field(default_factory=list)
    scalars: list[tuple[Any, int, str, Callable[[Any], Any]]] = field(default_factory=list)


class Loops:
    """Gives the steps of each stage what the loops change: the buffers of the state, and scalars."""

    def __init__(self, tasks: Tasks, steps: Sequence[Step], state: Buffers) -> None:
        """`state` has the memory of the slots that take part in rotations."""
        self._graph, self._outline, self._state = tasks.steps.graph, tasks.outline, state
        self.known: dict[str, Any] = {}
        """The scalars of the call."""
        self._changes = [_Changes() for _ in tasks.stages]
        for task, step in zip(tasks.tasks, steps, strict=True):
            changes = self._changes[task.job.stage]
            if isinstance(step, MoveStep | HostStep):
                changes.moved += [(step.memories, at, s) for at, s in enumerate(step.slots) if s in state]
            elif isinstance(step, KernelStep | CallStep):
                changes.arrays += [(step.kernel, at, slot) for at, slot in step.wholes if slot in state]
                changes.scalars += [(step.kernel, *s) for s in step.scalars if s[1] in self._graph.loop_of]

    def run(self, stages: Mapping[int, Callable[[], object]]) -> None:
        """`stages` has what queues each one that is not empty."""
        self._run(self._outline, stages)

    def _run(self, repeat: Repeat, stages: Mapping[int, Callable[[], object]]) -> None:
        known, state = self.known, self._state
        parts = [part for part in repeat.parts if isinstance(part, Repeat) or part in stages]
        for _ in self._graph.host_loops.steps(repeat.loop, known) if repeat.loop else (0,):
            for part in parts:
                if isinstance(part, Repeat):
                    self._run(part, stages)
                    continue
                changes = self._changes[part]
                for kernel, at, slot in changes.arrays:
                    kernel.set_arg(at, state[slot])
                for memories, side, slot in changes.moved:
                    memories[side] = state[slot]
                for kernel, at, node, convert in changes.scalars:
                    kernel._set_arg_buf(at, convert(known[node]))
                stages[part]()
            for slots in repeat.rotations:
                buffers = [state[slot] for slot in slots]
                state.update(zip(slots, buffers[1:] + buffers[:1], strict=True))


class LoopDispatcher:
    """As a `Dispatcher`, of which it has one for each stage."""

    ends_on = None

    def __init__(
        self,
        loops: Loops,
        tasks: Tasks,
        steps: Sequence[Step],
        queue_on: Callable[[Lane], cl.CommandQueue],
        observe: Callable[[Step, int, Command], Command] | None = None,
    ) -> None:
        self._loops = loops
        self._dispatchers = {
            stage: Dispatcher(tasks.alone(stage), steps[places.start : places.stop], queue_on, observe)
            for stage, places in enumerate(tasks.stages)
            if places
        }
        self._sizes = [len(places) for places in tasks.stages]
        self.queues = list({id(q): q for one in self._dispatchers.values() for q in one.queues}.values())
        self._queued = 0
        self._markers: Collection[cl.Event] = ()

    def run(self) -> None:
        self._queued, self._markers = 0, ()
        self._loops.run({stage: partial(self._dispatch, stage) for stage in self._dispatchers})

    def _dispatch(self, stage: int) -> None:
        self._dispatchers[stage].run()
        self._queued += self._sizes[stage]
        if self._queued >= _BATCH:
            earlier, self._markers = self._markers, [cl.enqueue_marker(queue) for queue in self.queues]
            self._queued = 0
            for queue in self.queues:
                queue.flush()
            for marker in earlier:
                marker.wait()

    def abandon(self) -> None:
        for dispatcher in self._dispatchers.values():
            dispatcher.abandon()
