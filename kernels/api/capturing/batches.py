"""The commands that are held for one flush."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import ref

import pyopencl as cl

from ...frontends.opencl.calls import LocalArgument, Range, SamplerArgument
from .commands import Command, Place
from .events import HeldEvent
from .sources import Built
from .steps import Step
from .storages import Storages

Held = tuple[Step, list[Any], Built | None, Place, ref[HeldEvent]]
"""With its arguments."""


class Batch:
    """One that has been seen before is run without making its commands or its storages."""

    __slots__ = ("_counted", "_storages", "held", "queue", "room")

    def __init__(self, queue: Any) -> None:
        self.queue = queue
        self.room: float = queue.device.global_mem_size // 2
        """How many more bytes can be held without a closer look."""
        self.held: list[Held] = []
        self._storages: Storages | None = None
        self._counted = 0

    @property
    def storages(self) -> Storages:
        storages = self._storages = self._storages or Storages()
        for step, arguments, *_ in self.held[self._counted :]:
            for place in step.memories:
                storages.add(arguments[place])
        self._counted = len(self.held)
        return storages

    def commands(self) -> list[Command]:
        commands = []
        for step, arguments, built, place, _ in self.held:
            commands.append(command := Command(step.kind, step.geometry, arguments, built))
            command.place = place
        return commands

    def is_tangled(self, memories: Sequence[Any]) -> bool:
        """Whether one of these has bytes that also lie in another of them, or in another storage."""
        storages = self.storages
        for memory in memories:
            storages.add(memory)
        return storages.has_shared and any(len(storages.overlapping(memory)) > 1 for memory in memories)

    @property
    def is_full(self) -> bool:
        """Held commands keep buffers alive that the host code has dropped, so their bytes are limited."""
        return bool(self.storages.nbytes > self.queue.device.global_mem_size // 2)

    def run_as_given(self) -> Any:
        """Enqueue the commands one by one, as the host code would have. Returns the last event."""
        queue, event = self.queue, None
        is_unordered = queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        for command in self.commands():
            event = _run(queue, command)
            if is_unordered:
                event = cl.enqueue_barrier(queue, [event])
        return event


def _run(queue: Any, command: Command) -> Any:
    geometry = command.geometry
    if isinstance(geometry, Range):
        used = geometry.dimensions
        local = geometry.local[:used] if geometry.local else None
        kernel = _kernel(queue, command)
        return cl.enqueue_nd_range_kernel(queue, kernel, geometry.size[:used], local, geometry.offset[:used])
    first, second = command.arguments
    if command.kind == "fill":
        return cl.enqueue_fill_buffer(queue, first, second, geometry.target[0], geometry.region[0])
    (start, *pitches), (target_start, *target_pitches) = geometry.source, geometry.target
    return cl.enqueue_copy(
        queue,
        second,
        first,
        src_origin=(start,),
        dst_origin=(target_start,),
        region=geometry.region,
        src_pitches=tuple(pitches),
        dst_pitches=tuple(target_pitches),
    )


def _kernel(queue: Any, command: Command) -> Any:
    """A new one, since the user's has other arguments by now."""
    built = command.built
    assert built is not None
    kernel = cl.Kernel(built.program, built.source.name)
    for place, each in enumerate(command.arguments):
        if isinstance(each, LocalArgument):
            each = cl.LocalMemory(each.nbytes)
        elif isinstance(each, SamplerArgument):
            if each not in built.samplers:
                modes = cl.addressing_mode(each.addressing), cl.filter_mode(each.filter)
                built.samplers[each] = cl.Sampler(queue.context, each.normalized, *modes)
            each = built.samplers[each]
        kernel.set_arg(place, each)
    return kernel
