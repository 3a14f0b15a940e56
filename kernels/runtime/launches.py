"""The steps that launch kernels, from a plan's jobs."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pyopencl as cl

from ..errors import DeviceError
from ..graph.kinds import HOST
from ..planning.steps import Run, SourceRun
from ..targets.emit import Source, emit
from ..targets.source import emit_call
from .calls import Buffers, CallStep
from .dispatch import Command, Events, launch
from .reports import Footprint, Launch


class KernelStep:
    """A generated kernel. Each step has a kernel object of its own, which keeps its arguments."""

    def __init__(self, info: Launch, run: Run, source: Source, is_first: bool) -> None:
        self.schedule, self.is_first = run.schedule, is_first
        self.info, self.source, self.device = info, source, info.device
        self.slots = [run.slot(buffer) for buffer in source.buffers]
        self.scalars = [
            (at, node, dtype.type) for at, (node, dtype) in enumerate(source.scalars, len(self.slots))
        ]

    def prepare(self, program: cl.Program, queue: cl.CommandQueue, fixed: Buffers) -> None:
        self.program: Any = program
        self.queue = queue
        self.kernel: Any = cl.Kernel(program, self.source.entry)
        self.wholes = [(at, slot) for at, slot in enumerate(self.slots) if slot not in fixed]
        for at, slot in enumerate(self.slots):
            if slot in fixed:
                self.kernel.set_arg(at, fixed[slot])

    def command_for(self, side: int, queue: cl.CommandQueue, wait_for: Events) -> Command:
        arguments = queue, self.kernel, (self.source.global_size,), (self.source.local_size,)
        return launch, (*arguments, None, wait_for) if wait_for else arguments

    def failure(self, error: cl.Error) -> DeviceError:
        return DeviceError(f"{self.device} cannot run {self.info.name}: {error}")


def call_step(run: SourceRun, queue: cl.CommandQueue) -> CallStep:
    schedule, device, nodes = run.schedule, run.group.device, run.group.nodes
    graph = schedule.graph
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
    info = replace(info, footprint=Footprint(barriers=schedule.barriers, operations=schedule.operations))
    return CallStep(info, call, operands, queue)


def kernel_steps(run: Run) -> list[KernelStep]:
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
        info = Launch(name, nodes, device, source.text, flops, moved_bytes, run.notes)
        steps.append(KernelStep(info, run, source, not steps))
    return steps
