"""A plan's kernels, built and ready: what is the same in every call is set once."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from ..errors import ArgumentError, DeviceError, OutOfRangeError
from ..graph.graph import Graph
from ..graph.kinds import HOST
from ..planning.steps import Move, Run, SourceRun, Steps
from ..targets.emit import Source, emit
from ..targets.source import emit_call
from .builds import build
from .calls import Buffers, CallStep
from .copies import allows_mapping, copy, read, upload_slot, write
from .memory import allocate_slot, mapped, require_room
from .queues import Queues
from .reports import Launch, Transfer


class KernelStep:
    def __init__(self, info: Launch, run: Run, source: Source, queue: cl.CommandQueue) -> None:
        self.info, self.group, self.source = info, run, source
        self.device, self.queue = info.device, queue
        self.slots = [run.slot(buffer) for buffer in source.buffers]
        self._sizes = (source.global_size,), (source.local_size,)
        self._scalars = [
            (at, node, dtype.type) for at, (node, dtype) in enumerate(source.scalars, len(self.slots))
        ]

    def prepare(self, program: cl.Program, fixed: Buffers) -> None:
        self._kernel = cl.Kernel(program, self.source.entry)
        # `set_arg` finds out that it was given a scalar by catching exceptions, which takes 10 us.
        self._set_scalar = getattr(self._kernel, "_set_arg_buf", self._kernel.set_arg)
        self._changing = [(at, slot) for at, slot in enumerate(self.slots) if slot not in fixed]
        self._status = next((fixed[slot] for slot in self.slots if slot.kind == "status"), None)
        for at, slot in enumerate(self.slots):
            if slot in fixed:
                self._kernel.set_arg(at, fixed[slot])

    def __call__(self, buffers: Buffers, scalars: Mapping[str, Any], queue: cl.CommandQueue) -> cl.Event:
        kernel = self._kernel
        for at, slot in self._changing:
            kernel.set_arg(at, buffers[slot])
        for at, node, convert in self._scalars:
            self._set_scalar(at, convert(scalars[node]))
        event = cl.enqueue_nd_range_kernel(queue, kernel, *self._sizes)
        if self._status is not None:
            self._raise_reported(queue, self._status)
        return event

    def _raise_reported(self, queue: cl.CommandQueue, status: cl.Buffer) -> None:
        code = np.zeros(1, np.int32)
        cl.enqueue_copy(queue, code, status)
        if code[0]:
            cl.enqueue_copy(queue, status, np.zeros(1, np.int32))
            schedule = self.group.schedule
            check = schedule.checks[code[0] - 1]
            node = schedule.subgraph.graph[check.node]
            where = f" ({node.origin}: {node.origin.text})" if node.origin else ""
            raise (OutOfRangeError if node.op in ("gather", "scatter_add") else ArgumentError)(
                f"In {node.name}, {check.problem}{where}."
            )


class MoveStep:
    def __init__(self, move: Move, queues: Queues) -> None:
        self.slots = [move.source, move.destination]
        self.info = Transfer(move.node, move.source.device, move.destination.device, move.source.nbytes)
        self.device, self.queue = move.destination.device, queues.of(move.destination.device)
        self._source_queue = queues.of(move.source.device)

    def prepare(self, fixed: Buffers) -> bool:
        """Whether anything had to be built."""
        self._fixed = fixed
        return False

    def __call__(self, buffers: Buffers, scalars: Mapping[str, Any], queue: cl.CommandQueue) -> None:
        source, destination = (
            self._fixed[slot] if slot in self._fixed else buffers[slot] for slot in self.slots
        )
        nbytes = self.info.moved_bytes
        if self.info.source == self.info.destination:
            copy(queue, destination, source, self.slots[0])
        elif self.slots[0].image or not (allows_mapping(source) and allows_mapping(destination)):
            host = np.empty(nbytes, np.uint8)
            read(self._source_queue, source, host, self.slots[0].image)
            write(queue, destination, host, self.slots[0].image)
        elif self.info.destination.kind == "cpu":  # Devices have contexts of their own.
            with mapped(queue, destination, nbytes, cl.map_flags.WRITE_INVALIDATE_REGION) as host:
                cl.enqueue_copy(self._source_queue, host, source)
        else:
            with mapped(self._source_queue, source, nbytes, cl.map_flags.READ) as host:
                cl.enqueue_copy(queue, destination, host)


Step: TypeAlias = KernelStep | CallStep | MoveStep


class Replay:
    def __init__(self, steps: Steps, queues: Queues) -> None:
        started = time.perf_counter()
        self.queues = queues
        self.steps: list[Step] = []
        for step in steps.steps:
            if isinstance(step, Run):
                self.steps += _kernel_steps(step, queues.of(step.group.device))
            elif isinstance(step, SourceRun):
                self.steps.append(_call_step(steps.graph, step, queues.of(step.group.device)))
            elif step.source.nbytes:
                self.steps.append(MoveStep(step, queues))
        self.slots = {slot for step in self.steps for slot in step.slots}
        devices = {step.device for step in self.steps} | {slot.device for slot in self.slots}
        self._busy = [queues.of(device) for device in devices]
        self.fixed = _fixed_buffers(steps.graph, self.steps, queues)

        new: set[Step] = set()
        for device in devices:
            own = [step for step in self.steps if isinstance(step, KernelStep) and step.device == device]
            sources = {step.source.entry: step.source.built_text for step in own}
            programs, entries = build(device, queues.of(device), sources)
            new.update(step for step in own if step.source.entry in entries)
            for kernel in own:
                kernel.prepare(programs[kernel.source.entry], self.fixed)
        for other in self.steps:
            if not isinstance(other, KernelStep) and other.prepare(self.fixed):
                new.add(other)
        self.built = tuple(
            step.info.name for step in self.steps if step in new and not isinstance(step, MoveStep)
        )
        self.build_s = time.perf_counter() - started

    def run(self, buffers: Buffers, scalars: Mapping[str, Any]) -> cl.Event | None:
        """The event of the last step, if that is a launch."""
        event = None
        for step in self.steps:
            event = step(buffers, scalars, step.queue)
        return event

    def commands(self) -> list[tuple[Any, ...]] | None:
        """What to pass `enqueue_nd_range_kernel` to repeat the last run, if nothing else has to be done."""
        calls = [step for step in self.steps if isinstance(step, CallStep) and step.call.range.items]
        return [step.command for step in calls] if len(calls) == len(self.steps) else None

    def clear(self) -> None:
        """Forget what earlier runs left in the temporaries."""
        for slot in self.slots:
            if slot.kind == "temporary":
                write(
                    self.queues.of(slot.device), self.fixed[slot], np.zeros(slot.nbytes, np.uint8), slot.image
                )

    def finish(self) -> None:
        for queue in self._busy:
            queue.finish()


def repeat(commands: Sequence[tuple[Any, ...]]) -> None:
    enqueue = cl.enqueue_nd_range_kernel
    for command in commands:
        enqueue(*command)


def _call_step(graph: Graph, run: SourceRun, queue: cl.CommandQueue) -> CallStep:
    schedule, device, nodes = run.schedule, run.group.device, run.group.nodes
    call, names = emit_call(schedule, nodes[-1])
    if (
        call.code.binary
        and graph.device
        and (graph.device.name, graph.device.driver) != (device.name, device.driver)
    ):
        raise DeviceError(
            f"{nodes[-1]} comes from a binary that was built for {graph.device}, so it cannot run on "
            f"{device}. Place it there, or build its program from source."
        )
    operands = [graph[name] if graph[name].op in HOST else run.slots[graph.memory[name]] for name in names]
    info = Launch(nodes[-1], nodes, device, call.code.source, schedule.flops, schedule.moved_bytes)
    info = replace(info, notes=schedule.notes, residence=dict(schedule.residence), assumed=schedule.assumed)
    return CallStep(info, call, operands, queue)


def _kernel_steps(run: Run, queue: cl.CommandQueue) -> list[KernelStep]:
    schedule, device, nodes = run.schedule, run.group.device, run.group.nodes
    count = len(schedule.kernels)
    names = [nodes[-1] if count == 1 else f"{nodes[-1]} ({number + 1} of {count})" for number in range(count)]
    target = schedule.subgraph.machine.target
    sources = [
        emit(k, name, target, schedule.in_place) for k, name in zip(schedule.kernels, names, strict=True)
    ]
    moved = [sum(schedule.traffic.get(name, 0) for name in source.touched) for source in sources]
    steps: list[KernelStep] = []
    for name, source, moved_bytes in zip(names, sources, moved, strict=True):
        if source.local_bytes > device.local_memory_bytes:
            raise DeviceError(
                f"{name} needs {source.local_bytes:,} bytes of local memory, and {device} has "
                f"{device.local_memory_bytes:,}. Split its group."
            )
        shared = schedule.flops - sum(kernel.flops for kernel in schedule.kernels)
        flops = schedule.kernels[len(steps)].flops + shared * moved_bytes // max(sum(moved), 1)
        steps.append(
            KernelStep(Launch(name, nodes, device, source.text, flops, moved_bytes), run, source, queue)
        )
    return steps


def _fixed_buffers(graph: Graph, steps: Sequence[Step], queues: Queues) -> Buffers:
    """Memory for all but arguments and outputs. Temporaries of one size take turns in the same buffers."""
    last_use = {slot: turn for turn, step in enumerate(steps) for slot in step.slots}
    fixed: Buffers = {}
    free: dict[tuple[object, ...], list[Any]] = defaultdict(list)
    for turn, step in enumerate(steps):
        for slot in (slot for slot in step.slots if slot not in fixed):
            require_room(slot.device, slot.nbytes)
            queue = queues.of(slot.device)
            if slot.kind == "constant":
                fixed[slot] = upload_slot(slot, queue, slot.contents(graph))
            elif slot.kind == "status":
                fixed[slot] = upload_slot(slot, queue, np.zeros(1, np.int32))
            elif slot.kind == "temporary":
                spare = free[slot.device, slot.nbytes, slot.image]
                fixed[slot] = spare.pop() if spare else allocate_slot(slot, queue)
        for slot in dict.fromkeys(step.slots):
            if slot.kind == "temporary" and last_use[slot] == turn:
                free[slot.device, slot.nbytes, slot.image].append(fixed[slot])
    return fixed
