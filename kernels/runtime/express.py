"""The commonest call of a program, as one function without loops: a small kernel takes less time than the
general path does.

The function's text holds only names and numbers that are made here. All else is in its globals.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import RLock
from typing import Any, TypeAlias

import pyopencl as cl
from pyopencl.array import Array

from ..errors import ArgumentError
from ..graph.sharing import are_distinct_buffers
from ..graph.signature import Signature
from . import devices
from .bare import NATIVE, bare_launch
from .launches import KernelStep
from .ports import Argument, Output
from .replay import Replay

Express: TypeAlias = Callable[[Sequence[Any]], list[Any] | None]
"""From a value for each of the graph's inputs to its outputs, where the arrays are whole and on the program's
own queue. It judges no call: if anything is in doubt it does nothing, and returns None. It keeps no array."""

_MOST_LAUNCHES = 2000
"""More would take a noticeable time to compile, and save little."""


def express(
    signature: Signature,
    replay: Replay,
    kinds: Sequence[type],
    arguments: Sequence[tuple[int, Argument]],
    outputs: Sequence[Output],
    lock: RLock,
) -> Express | None:
    """None unless a run is just generated kernels on one queue of ours. `kinds` has the inputs' types."""
    lanes = {lane for task in replay.tasks.tasks for lane in task.lanes}
    if not (
        len(lanes) == 1
        and lanes == {(port.slot.device, 0) for _, port in arguments}
        and all(type(port) is Argument and port.shortcut[0] is port.queue for _, port in arguments)
        and tuple(place for place, _ in arguments) == signature.memory.arrays
        and all(isinstance(step, KernelStep) for step in replay.queued)
        and len(replay.queued) <= _MOST_LAUNCHES
        and not replay.loops
    ):
        return None
    writer = _Writer(signature, replay, dict(arguments))
    body = [*writer.checks(kinds), *writer.scalars(kinds), *writer.run(outputs, lock)]
    exec("\n    ".join(["def call(values):", *body]), writer.names)
    function: Express = writer.names.pop("call")  # Left there, it would be in a cycle, and hold buffers.
    return function


class _Writer:
    def __init__(self, signature: Signature, replay: Replay, ports: dict[int, Argument]) -> None:
        self._signature, self._replay, self._ports = signature, replay, ports
        self.names: dict[str, Any] = {"cl": cl, "devices": devices, "replay": replay}

    def _name(self, value: object) -> str:
        self.names[name := f"known_{len(self.names)}"] = value
        return name

    def checks(self, kinds: Sequence[type]) -> Iterator[str]:
        name = self._name
        yield f"if len(values) != {len(kinds)} or devices._is_forked: return None"
        yield f"if type(cl.enqueue_nd_range_kernel) is not {name(NATIVE)}: return None"
        yield "".join(f"v{at}, " for at in range(len(kinds))) + "= values"
        for at, kind in enumerate(kinds):
            if (port := self._ports.get(at)) is None:
                yield f"if type(v{at}) is not {name(kind)}: return None"
                continue
            like, dtype = port.template, name(port.template.dtype)
            yield (
                f"if type(v{at}) is not {name(Array)} or v{at}.queue is not {name(port.queue)} "
                f"or v{at}.offset or v{at}.shape != {name(like.shape)} "
                f"or v{at}.strides != {name(like.strides)} "
                f"or (v{at}.dtype is not {dtype} and v{at}.dtype != {dtype}): return None"
            )
            yield f"b{at} = v{at}.base_data"
        if self._signature.memory.assigned and len(self._ports) > 1:
            buffers = ", ".join(f"b{at}" for at in self._ports)
            yield f"if not {name(are_distinct_buffers)}(({buffers})): return None"

    def scalars(self, kinds: Sequence[type]) -> Iterator[str]:
        """`last` has the host's values, and the very objects that they came from: -0.0 equals 0.0."""
        places = [at for at in range(len(kinds)) if at not in self._ports]
        self.names["last"] = (None, *(object() for _ in places))
        changes = "".join(f" or v{at} is not was{at}" for at in places)
        yield "global last"
        yield "scalars, " + "".join(f"was{at}, " for at in places) + "= last"
        yield f"if scalars is None{changes}:"
        yield f"    scalars = {self._name(partial(_scalars, self._signature, self._replay))}(values)"
        yield "    if scalars is None: return None"
        yield "    last = scalars, " + "".join(f"v{at}, " for at in places)

    def run(self, outputs: Sequence[Output], lock: RLock) -> Iterator[str]:
        name, replay = self._name, self._replay
        buffers = {port.slot: f"b{at}" for at, port in self._ports.items()}
        yield f"with {name(lock)}:"
        yield "    try:"
        for at, port in enumerate(outputs):
            buffers[port.slot] = f"out{at}"
            yield f"        out{at} = (r{at} := {name(port.new_array)}()).base_data"
        yield "        if scalars is not replay.bound: replay.bind_scalars(scalars)"
        for step in (step for step in replay.queued if isinstance(step, KernelStep)):
            if given := "".join(f"{at}, {buffers[replay.owners[slot]]}, " for at, slot in step.wholes):
                yield f"        {name(step.kernel)}._set_arg_multi(({given}))"
            yield f"        if {name(bare_launch(step))}(): {name(partial(_launch, step))}()"
        yield "    except BaseException as error: replay.fail(error)"
        yield f"return [{', '.join(f'r{at}' for at in range(len(outputs)))}]"


def _scalars(signature: Signature, replay: Replay, values: Sequence[Any]) -> dict[str, Any] | None:
    try:
        signature.check_guards(values)
    except ArgumentError:
        return None
    return replay.scalars(values)


def _launch(step: KernelStep) -> None:
    enqueue, arguments = step.command_for(0, step.queue, None)
    try:
        enqueue(*arguments)
    except cl.Error as error:
        raise step.failure(error) from error
