"""A plan's kernels, built and ready: what is the same in every call is set once."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from ..errors import ArgumentError, DeviceError, OutOfRangeError
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..planning.steps import Move, Run, Slot, Steps
from ..targets.emit import Source, emit
from .builds import build
from .devices import queue_of
from .memory import allocate, mapped, require_room, upload

Buffers = Mapping[Slot, Any]
"""The memory of the arguments and outputs of one call."""


@dataclass(frozen=True)
class Launch:
    name: str
    nodes: tuple[str, ...]
    device: DeviceSpec
    source: str
    flops: int
    moved_bytes: int


@dataclass(frozen=True)
class Transfer:
    """A copy between devices; or within one, where an argument's new value could not be computed in place."""

    node: str
    source: DeviceSpec
    destination: DeviceSpec
    moved_bytes: int


class KernelStep:
    def __init__(self, info: Launch, run: Run, source: Source) -> None:
        self.info, self.group, self.source = info, run, source
        self.device, self.queue = info.device, queue_of(info.device)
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
            raise (OutOfRangeError if node.op == "gather" else ArgumentError)(
                f"In {node.name}, {check.problem}{where}."
            )


class MoveStep:
    def __init__(self, move: Move) -> None:
        self.slots = [move.source, move.destination]
        self.info = Transfer(move.node, move.source.device, move.destination.device, move.source.nbytes)
        self.device, self.queue = move.destination.device, queue_of(move.destination.device)
        self._source_queue = queue_of(move.source.device)

    def prepare(self, fixed: Buffers) -> None:
        self._fixed = fixed

    def __call__(self, buffers: Buffers, scalars: Mapping[str, Any], queue: cl.CommandQueue) -> None:
        source, destination = (
            self._fixed[slot] if slot in self._fixed else buffers[slot] for slot in self.slots
        )
        nbytes = self.info.moved_bytes
        if self.info.source == self.info.destination:
            cl.enqueue_copy(queue, destination, source, byte_count=nbytes)
        elif self.info.destination.kind == "cpu":  # Devices have contexts of their own.
            with mapped(queue, destination, nbytes, cl.map_flags.WRITE_INVALIDATE_REGION) as host:
                cl.enqueue_copy(self._source_queue, host, source)
        else:
            with mapped(self._source_queue, source, nbytes, cl.map_flags.READ) as host:
                cl.enqueue_copy(queue, destination, host)


class Replay:
    def __init__(self, graph: Graph, steps: Steps) -> None:
        started = time.perf_counter()
        self.steps: list[KernelStep | MoveStep] = []
        for step in steps.steps:
            if isinstance(step, Run):
                self.steps += _kernel_steps(step)
            elif step.source.nbytes:
                self.steps.append(MoveStep(step))
        kernels = [step for step in self.steps if isinstance(step, KernelStep)]
        devices = list(dict.fromkeys(slot.device for step in self.steps for slot in step.slots))
        self.queues = [queue_of(device) for device in devices]
        self._fixed = _fixed_buffers(graph, self.steps)

        built: list[str] = []
        for device in devices:
            own = [step for step in kernels if step.device == device]
            programs, new = build(device, {step.source.entry: step.source.built_text for step in own})
            built += [step.info.name for step in own if step.source.entry in new]
            for kernel in own:
                kernel.prepare(programs[kernel.source.entry], self._fixed)
        for move in self.steps:
            if isinstance(move, MoveStep):
                move.prepare(self._fixed)
        self.built, self.build_s = tuple(built), time.perf_counter() - started

    def run(self, buffers: Buffers, scalars: Mapping[str, Any]) -> None:
        for step in self.steps:
            step(buffers, scalars, step.queue)

    def finish(self) -> None:
        for queue in self.queues:
            queue.finish()


def _kernel_steps(run: Run) -> list[KernelStep]:
    schedule, device, nodes = run.schedule, run.group.device, run.group.nodes
    count = len(schedule.kernels)
    names = [nodes[-1] if count == 1 else f"{nodes[-1]} ({number + 1} of {count})" for number in range(count)]
    target = schedule.subgraph.machine.target
    sources = [
        emit(k, name, target, schedule.in_place) for k, name in zip(schedule.kernels, names, strict=True)
    ]
    moved = [sum(schedule.traffic.get(name, 0) for name in source.touched) for source in sources]
    steps = []
    for name, source, moved_bytes in zip(names, sources, moved, strict=True):
        if source.local_bytes > device.local_memory_bytes:
            raise DeviceError(
                f"{name} needs {source.local_bytes:,} bytes of local memory, and {device} has "
                f"{device.local_memory_bytes:,}. Split its group."
            )
        flops = schedule.flops * moved_bytes // max(sum(moved), 1)
        steps.append(KernelStep(Launch(name, nodes, device, source.text, flops, moved_bytes), run, source))
    return steps


def _fixed_buffers(graph: Graph, steps: Sequence[KernelStep | MoveStep]) -> dict[Slot, cl.Buffer]:
    """Memory for all but arguments and outputs. Temporaries of one size take turns in the same buffers."""
    last_use = {slot: turn for turn, step in enumerate(steps) for slot in step.slots}
    fixed: dict[Slot, cl.Buffer] = {}
    free: dict[tuple[DeviceSpec, int], list[cl.Buffer]] = defaultdict(list)
    for turn, step in enumerate(steps):
        for slot in (slot for slot in step.slots if slot not in fixed):
            require_room(slot.device, slot.nbytes)
            if slot.kind == "constant":
                fixed[slot] = upload(slot.device, graph.constants[slot.node])
            elif slot.kind == "status":
                fixed[slot] = upload(slot.device, np.zeros(1, np.int32))
            elif slot.kind == "temporary":
                spare = free[slot.device, slot.nbytes]
                fixed[slot] = spare.pop() if spare else allocate(slot.device, slot.nbytes)
        for slot in dict.fromkeys(step.slots):
            if slot.kind == "temporary" and last_use[slot] == turn:
                free[slot.device, slot.nbytes].append(fixed[slot])
    return fixed
