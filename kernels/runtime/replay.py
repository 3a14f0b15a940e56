"""A plan's tasks, built and ready: what is the same in every call is set once."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NoReturn, TypeAlias

import numpy as np
import pyopencl as cl

from ..errors import DeviceError
from ..planning.steps import HostRun, Move, Run, Slot, SourceRun
from ..planning.tasks import Lane, Tasks
from .builds import build
from .calls import Buffers, CallStep
from .checks import CheckStep, FailedCheckError
from .constants import constant
from .copies import write
from .dispatch import Command, Dispatcher
from .first_runs import FirstRuns
from .host_calls import HostStep
from .launches import KernelStep, call_step, kernel_steps
from .looping import LoopDispatcher, Loops
from .memory import allocate_slot
from .moves import MoveStep
from .queues import Queues
from .scalars import Scalars

Step: TypeAlias = KernelStep | CallStep | MoveStep | HostStep


class Replay:
    def __init__(
        self, tasks: Tasks, queues: Queues, adapt: Callable[[CallStep], CallStep] | None = None
    ) -> None:
        """`adapt` may exchange the steps of users' kernels for others."""
        started = time.perf_counter()
        self.tasks, self.queues, self.scalars = tasks, queues, Scalars(tasks.steps.graph)
        made = self._make_steps(adapt)
        by_turn = sorted(made, key=lambda place: tasks.tasks[place].turn)
        self.steps = [made[place] for place in by_turn]
        """In the plan's order."""
        self.launches = [step for step in self.steps if isinstance(step, KernelStep | CallStep)]
        self.host_calls = [step for step in self.steps if isinstance(step, HostStep)]
        self.fixed: Buffers = {}
        """The memory of the slots that keep theirs from call to call."""
        self.owners: dict[Slot, Slot] = {}
        """For each other slot, the argument or the output whose memory it has."""
        self.held: list[tuple[Slot, Any]] = []
        """Each buffer that the program holds, with the first slot in it."""
        self._state: Buffers = {}
        """The memory of the slots that exchange theirs after each step of a loop."""
        self.checks = self._allocate()
        self.own_outputs = [slot for slot in self.owners if self.owners[slot].kind == "output"]
        """Those that do not take the memory of a donated argument."""
        self.queued = [self.checks.get(place) or made[place] for place in range(len(tasks.tasks))]
        """The step of each task."""
        self.built = self._build()
        self._list_changes()
        self.loops = Loops(tasks, self.queued, self._state) if tasks.stages[1:] else None
        self.dispatcher = self.dispatching(queues.on)
        self.first_runs = FirstRuns(self.queued)
        devices = {device for task in tasks.tasks for device in task.job.devices}
        self._busy = [queues.of(device) for device in devices]
        self.build_s = time.perf_counter() - started

    def dispatching(
        self,
        queue_on: Callable[[Lane], cl.CommandQueue],
        observe: Callable[[Any, int, Command], Command] | None = None,
    ) -> Dispatcher | LoopDispatcher:
        if self.loops:
            return LoopDispatcher(self.loops, self.tasks, self.queued, queue_on, observe)
        return Dispatcher(self.tasks.tasks, self.queued, queue_on, observe)

    @cached_property
    def _watching(self) -> Dispatcher | LoopDispatcher:
        return self.dispatching(self.queues.on, self.first_runs.observe)

    def _make_steps(self, adapt: Callable[[CallStep], CallStep] | None) -> dict[int, Step]:
        """By the places of their tasks. Checks come with their memory."""
        made: dict[int, Step] = {}
        launches: dict[int, list[KernelStep]] = {}
        for place, job in enumerate(task.job for task in self.tasks.tasks):
            if isinstance(job.step, Run):
                if id(job.step) not in launches:
                    launches[id(job.step)] = kernel_steps(job.step)
                made[place] = launches[id(job.step)][job.part]
            elif isinstance(job.step, SourceRun):
                call = call_step(job.step, self.queues.of(job.device))
                made[place] = adapt(call) if adapt else call
            elif isinstance(job.step, HostRun):
                made[place] = HostStep(self.tasks.steps.graph, job.step, self.scalars.first)
            elif isinstance(job.step, Move):
                made[place] = MoveStep(job.step, self.queues)
            assert place not in made or set(made[place].slots) <= set(job.slots), "a hazard would be missed"
        return made

    def _allocate(self) -> dict[int, CheckStep]:
        tasks, checks = self.tasks, {}
        runs = (step for step in tasks.steps.steps if isinstance(step, Run))
        self._reporters = {
            s: run.schedule for run in runs for s in run.scratch.values() if s.kind == "status"
        }
        rotated = {slot for loop in tasks.outline.loops() for slots in loop.rotations for slot in slots}
        for allocation in tasks.allocations:
            first, queue = allocation.slots[0], self.queues.of(allocation.device)
            if first.kind == "status":
                check = checks[tasks.uses[first][-1]] = CheckStep(allocation, self._reporters, queue)
                self.fixed |= check.parts
                self.held.append((first, check.buffer))
            elif first.kind in ("constant", "temporary", "state"):
                if first.kind == "constant":
                    memory = constant(tasks.steps.plan, first, queue)
                else:
                    memory = allocate_slot(max(allocation.slots, key=lambda slot: slot.nbytes), queue)
                (self._state if first in rotated else self.fixed).update(
                    dict.fromkeys(allocation.slots, memory)
                )
                self.held.append((first, memory))
            else:
                self.owners |= dict.fromkeys(allocation.slots, first)
        return checks

    def _build(self) -> tuple[str, ...]:
        """The names of the launches whose kernels this process had not built before."""
        new: set[Step] = set()
        kernels = [step for step in self.steps if isinstance(step, KernelStep)]
        for device in dict.fromkeys(step.device for step in kernels):
            own = [step for step in kernels if step.device == device]
            sources = {step.source.entry: step.source.built_text for step in own}
            programs, entries = build(device, self.queues.of(device), sources)
            new.update(step for step in own if step.source.entry in entries)
            for kernel in own:
                kernel.prepare(programs[kernel.source.entry], self.queues.of(device), self.fixed)
        new.update(step for step in self.steps if isinstance(step, CallStep) and step.prepare(self.fixed))
        return tuple(step.info.name for step in self.launches if step in new)

    def _list_changes(self) -> None:
        """Flat lists of all that a call has to set."""
        self._guests = [(slot, owner) for slot, owner in self.owners.items() if slot is not owner]
        self._arrays: list[tuple[Any, int, Slot]] = []
        values: dict[tuple[str, Callable[[Any], Any], bool], list[tuple[Any, int]]] = {}
        self._moved: list[tuple[list[Any], int, Slot]] = []
        self._divided = [step for step in self.steps if isinstance(step, CallStep) and step.parts]
        held, in_loops = self.fixed | self._state, self.tasks.steps.graph.loop_of
        for step in self.steps:
            if isinstance(step, MoveStep | HostStep):
                for side, slot in enumerate(step.slots):
                    step.memories[side] = self.fixed.get(slot)
                    self._moved += [] if slot in held else [(step.memories, side, slot)]
                continue
            self._arrays += [(step.kernel, at, slot) for at, slot in step.wholes if slot not in held]
            for at, node, convert in (scalar for scalar in step.scalars if scalar[1] not in in_loops):
                key = self.scalars.first[node], convert, isinstance(step, KernelStep)
                values.setdefault(key, []).append((step.kernel, at))
        # A user's kernel can also get its arguments from a `DirectRun`, so what it has is not remembered.
        self._values = [
            (node, convert, takers, [None] if is_ours and takers[1:] else None)
            for (node, convert, is_ours), takers in values.items()
        ]
        self._keeps_scalars = all(is_ours for _, _, is_ours in values)
        self.bound: Mapping[str, Any] | None = None
        """The scalars that the kernels still have."""

    def bind(self, buffers: Buffers, scalars: Mapping[str, Any]) -> None:
        """Give the steps the memory of the arguments and of the outputs that own theirs, and the scalars."""
        for slot, owner in self._guests:
            buffers[slot] = buffers[owner]
        for kernel, at, slot in self._arrays:
            kernel.set_arg(at, buffers[slot])
        if scalars is not self.bound:
            self.bind_scalars(scalars)
        for step in self._divided:
            step.set_parts(buffers)
        for memories, side, slot in self._moved:
            memories[side] = buffers[slot]
        if self.loops:
            scalars = self.loops.known = dict(scalars)
        for call in self.host_calls:
            call.known = scalars

    def bind_scalars(self, scalars: Mapping[str, Any]) -> None:
        self.bound = None
        for node, convert, takers, last in self._values:
            value = convert(scalars[node])
            if last:
                if (value := value.tobytes()) == last[0]:
                    continue
                last[0] = None
            for kernel, at in takers:
                kernel._set_arg_buf(at, value)  # `set_arg` takes 10 us to find out that it is a scalar.
            if last:
                last[0] = value
        self.bound = scalars if self._keeps_scalars else None

    def fail(self, error: BaseException) -> NoReturn:
        """Ends a call that went wrong."""
        self.finish()  # Queued kernels may be using arrays that are about to go.
        if isinstance(error, cl.Error):
            raise DeviceError(f"Cannot run {self.tasks.steps.graph.name}: {error}") from error
        raise error

    def unbind(self) -> None:
        """Keep no caller's array alive."""
        for memories, side, _ in self._moved:
            memories[side] = None

    def run(
        self,
        buffers: Buffers,
        scalars: Mapping[str, Any],
        dispatcher: Dispatcher | LoopDispatcher | None = None,
    ) -> Any:
        """Queue one run, and return what its dispatcher does."""
        is_watched = dispatcher is None and self.first_runs.untried
        dispatcher = dispatcher or (self._watching if is_watched else self.dispatcher)
        try:
            self.bind(buffers, scalars)
            event = dispatcher.run()
            if is_watched:  # A caller's queue may be waiting for something that the caller has yet to do.
                self.first_runs.judge(wait=self.queues.caller is None)
            return event
        except FailedCheckError:
            dispatcher.abandon()
            raise self._reported()[0] from None
        except BaseException:
            with suppress(cl.Error):
                dispatcher.abandon()
                self._reported()
            raise
        finally:
            if self._moved:
                self.unbind()

    def _reported(self) -> list[Exception]:
        """In the plan's order, since a later check may have failed only on what an earlier one let pass."""
        errors = {slot: error for check in self.checks.values() for slot, error in check.collect().items()}
        return [errors[slot] for slot in self._reporters if slot in errors]

    def commands(self) -> list[tuple[Any, ...]] | None:
        """What to pass `enqueue_nd_range_kernel` to repeat the last run, if nothing else has to be done."""
        calls = [step for step in self.queued if isinstance(step, CallStep) and step.call.range.items]
        is_plain = len(calls) == len(self.queued) and not any(task.queue for task in self.tasks.tasks)
        return [step.command for step in calls] if is_plain and not self.loops else None

    def clear(self) -> None:
        """Forget what earlier runs left in the temporaries."""
        for slot, memory in self.held:
            if slot.kind == "temporary":
                zeros = np.zeros(slot.nbytes if slot.image else memory.size, np.uint8)
                write(self.queues.of(slot.device), memory, zeros, slot.image)

    def finish(self) -> None:
        for queue in self._busy:
            queue.finish()


def repeat(commands: Sequence[tuple[Any, ...]]) -> None:
    enqueue = cl.enqueue_nd_range_kernel
    for command in commands:
        enqueue(*command)
