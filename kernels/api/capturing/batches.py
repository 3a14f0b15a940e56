"""The commands that are held for one flush."""

from __future__ import annotations

from typing import Any
from weakref import ref

import pyopencl as cl

from ...frontends.opencl.calls import LocalArgument, Range, SamplerArgument
from .commands import Command
from .events import HeldEvent
from .storages import Storages


class Batch:
    __slots__ = ("commands", "events", "queue", "room", "shapes", "storages")

    def __init__(self, queue: Any) -> None:
        self.queue = queue
        self.room = queue.device.global_mem_size // 2
        """Held commands keep buffers alive that the host code has dropped, so their bytes are limited."""
        self.storages = Storages()
        self.commands: list[Command] = []
        self.shapes: list[tuple[Any, ...]] = []
        """Per command, all but which buffers it has and what its values are."""
        self.events: list[ref[HeldEvent]] = []

    def shape_of(self, command: Command) -> tuple[Any, ...]:
        shape: list[Any] = [command.kind, command.geometry]
        storages = self.storages
        for each in command.arguments:
            if type(each) is bytes:
                shape.append(len(each))
            elif stretch := storages.stretches.get(id(each)):
                shape.append(stretch)
            else:
                shape.append(storages.add(each) if isinstance(each, cl.MemoryObjectHolder) else each)
        return tuple(shape)

    def is_tangled(self, command: Command) -> bool:
        """Whether a command uses memory that also lies in another of the storages."""
        return any(len(self.storages.overlapping(memory)) > 1 for memory in command.memories)

    def key(self) -> tuple[Any, ...]:
        sizes = [(each.nbytes, each.image, each.is_pooled) for each in self.storages.all]
        return self.queue.int_ptr, *self.shapes, *sizes

    def run_as_given(self) -> Any:
        """Enqueue the commands one by one, as the host code would have. Returns the last event."""
        queue, event = self.queue, None
        is_unordered = queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        for command in self.commands:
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
