"""The step that launches a `Call`: a user's own kernel, or a fusion of several."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from ..errors import ArgumentError, DeviceError
from ..frontends.opencl.calls import Call, LocalArgument, MemoryArgument, SamplerArgument, ValueArgument
from ..graph.node import DType, Node
from ..planning.steps import Slot
from .builds import build_code
from .dispatch import Command, Events, launch
from .memory import sub_buffer
from .reports import Launch

Buffers: TypeAlias = dict[Any, Any]
"""The memory of the arguments and outputs of one call, by slot. Steps add the sub-buffers that they make
of it, which must live as long."""

_WARP = 32


class CallStep:
    def __init__(
        self, info: Launch, call: Call, operands: Sequence[Slot | Node], queue: cl.CommandQueue
    ) -> None:
        """An operand is the slot of some memory, or a host node."""
        self.info, self.call, self.operands = info, call, operands
        self.device, self.queue = info.device, queue
        self._memories: list[tuple[int, Slot, int, int]] = []
        self.scalars: list[tuple[int, str, Callable[[Any], Any]]] = []
        for at, argument in enumerate(call.arguments):
            if isinstance(argument, MemoryArgument | ValueArgument) and argument.operand is not None:
                operand = operands[argument.operand]
                if isinstance(operand, Node):
                    self.scalars.append((at, operand.name, _converter(operand.name, operand.dtype)))
                elif isinstance(argument, MemoryArgument):
                    self._memories.append((at, operand, argument.offset, argument.nbytes))
        self.values = [(at, node) for at, node, _ in self.scalars]
        self.slots = [slot for _, slot, _, _ in self._memories]

    def prepare(self, fixed: Buffers) -> bool:
        """Whether the kernel had to be built."""
        program, is_new = build_code(self.device, self.queue, self.call.code)
        try:
            kernel = cl.Kernel(program, self.call.kernel)
            self.kernel: Any = kernel
            self.program: Any = program
            # `set_arg` finds out that it was given a scalar by catching exceptions, which takes 10 us.
            self._set_scalar = getattr(kernel, "_set_arg_buf", kernel.set_arg)
            self._set_constants()
            for at, slot, offset, nbytes in self._memories:
                if slot in fixed:
                    kernel.set_arg(at, self._part(fixed, slot, offset, nbytes))
            self.command = (self.queue, kernel, *self._range())
        except cl.Error as error:
            raise DeviceError(f"Cannot prepare {self.info.name} on {self.device}: {error}") from error
        changing = [memory for memory in self._memories if memory[1] not in fixed]
        self.wholes = [(at, slot) for at, slot, offset, _ in changing if not offset]
        self.parts = [memory for memory in changing if memory[2]]
        return is_new

    def set_parts(self, buffers: Buffers) -> None:
        for at, slot, start, nbytes in self.parts:
            self.kernel.set_arg(at, self._part(buffers, slot, start, nbytes))

    def command_for(self, side: int, queue: cl.CommandQueue, wait_for: Events) -> Command:
        _, kernel, size, local, offset = self.command
        if 0 in size:
            return cl.enqueue_marker, (queue, wait_for)
        return launch, (queue, kernel, size, local, offset, wait_for)

    def __call__(self, buffers: Buffers, scalars: Mapping[str, Any], queue: cl.CommandQueue) -> None:
        """Run it by itself."""
        enqueue, arguments = self.command_for(0, queue, None)
        try:
            for at, slot in self.wholes:
                self.kernel.set_arg(at, buffers[slot])
            self.set_parts(buffers)
            for at, node, convert in self.scalars:
                self._set_scalar(at, convert(scalars[node]))
            enqueue(*arguments)
        except cl.Error as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> DeviceError:
        _, _, size, local, _ = self.command
        groups = f" in work-groups of {local}" if local else ""
        return DeviceError(f"{self.device} cannot run {self.info.name} over {size}{groups}: {error}")

    def _part(self, buffers: Buffers, slot: Slot, offset: int, nbytes: int) -> Any:
        """A kernel sees only where its memory starts, so an argument with no offset needs no sub-buffer."""
        if not offset:
            return buffers[slot]
        if (key := (slot, offset, nbytes)) not in buffers:
            buffers[key] = sub_buffer(buffers[slot], offset, nbytes)
        return buffers[key]

    def _set_constants(self) -> None:
        self._samplers = []
        for at, argument in enumerate(self.call.arguments):
            match argument:
                case None:
                    self.kernel._set_arg_null(at)
                case ValueArgument(operand=None):
                    self._set_scalar(at, argument.example)
                case LocalArgument(nbytes):
                    self.kernel.set_arg(at, cl.LocalMemory(nbytes))
                case SamplerArgument(normalized, addressing, filtering):
                    modes: Any = addressing, filtering
                    self._samplers.append(cl.Sampler(self.queue.context, normalized, *modes))
                    self.kernel.set_arg(at, self._samplers[-1])

    def _range(self) -> tuple[tuple[int, ...], tuple[int, ...] | None, tuple[int, ...] | None]:
        """The global size, the local size and the offset, once they are known to fit the device."""
        extent, handle, name = self.call.range, self.queue.device, self.info.name
        size, offset = extent.size[: extent.dimensions], extent.offset[: extent.dimensions]
        local = extent.local[: extent.dimensions] if extent.local else None
        ask = self.kernel.get_work_group_info

        given = sum(each.nbytes for each in self.call.arguments if isinstance(each, LocalArgument))
        if (
            nbytes := max(given, ask(cl.kernel_work_group_info.LOCAL_MEM_SIZE, handle))
        ) > handle.local_mem_size:
            raise DeviceError(
                f"{name} needs {nbytes:,} bytes of local memory, and {self.device} has "
                f"{handle.local_mem_size:,}. Split its group, or place it on another device."
            )
        most, limits = handle.max_work_group_size, handle.max_work_item_sizes
        if local and (math.prod(local) > most or any(n > m for n, m in zip(local, limits, strict=False))):
            raise DeviceError(
                f"{name} has work-groups of {local}, and {self.device} allows {most:,} work-items, within "
                f"{tuple(limits)}. Place it on another device."
            )
        # A fusion can need more registers than its parts, which not every driver's own choice allows for.
        own = ask(cl.kernel_work_group_info.WORK_GROUP_SIZE, handle)
        if local is None and len(self.info.nodes) > 1 and own < most and extent.items:
            local = local_size(size, own, limits)
        return size, local, offset if any(offset) else None


def local_size(size: Sequence[int], most: int, limits: Sequence[int]) -> tuple[int, ...]:
    """A large work-group that divides a range, of whole warps where it can be."""
    local: list[int] = []
    for extent, limit in zip(size, limits, strict=False):
        taken = math.prod(local)
        divisors = [n for n in range(1, min(most // taken, limit, extent) + 1) if extent % n == 0]
        local.append(max([n for n in divisors if n * taken % (2 * _WARP) == 0] or divisors))
    return tuple(local)


@lru_cache(maxsize=1024)
def _converter(name: str, dtype: DType) -> Callable[[Any], Any]:
    """From a host node's value to something with its bytes. Kernels that take the same value share this."""
    kind = dtype.type

    def convert(value: Any) -> Any:
        if dtype.kind == "V":
            return value.tobytes()
        try:
            return value if type(value) is kind else kind(value)
        except OverflowError:
            raise ArgumentError(f"`{name}` is {value}, which does not fit {np.dtype(dtype)}.") from None

    return convert
