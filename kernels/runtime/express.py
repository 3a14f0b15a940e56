"""The commonest call of a program, with as little Python as can be: a small kernel takes less time than the
general path does."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter, is_, itemgetter
from threading import RLock
from typing import Any

import pyopencl as cl
from pyopencl.array import Array

from ..errors import ArgumentError, DeviceError
from ..graph.arguments import ArraySlot, ScalarSlot
from ..graph.sharing import are_distinct_buffers
from ..graph.signature import Signature
from .devices import require_no_fork
from .launches import KernelStep
from .ports import Argument, Output
from .replay import Replay

_layout = attrgetter("queue", "shape", "dtype", "strides", "offset")
_memory = attrgetter("base_data")


class Express:
    """For positional arguments that are scalars, or whole arrays on the program's own queue. It judges no
    call: whatever is in doubt is left to the general path."""

    def __init__(
        self,
        replay: Replay,
        arguments: Sequence[tuple[int, Argument]],
        outputs: Sequence[Output],
        lock: RLock,
    ) -> None:
        graph = replay.tasks.steps.graph
        self._name, self._signature, self._replay, self._lock = graph.name, graph.signature, replay, lock
        signature = graph.signature
        forms = signature.structure.arguments.forms
        self._kinds = [form.kind if type(form) is ScalarSlot else Array for form in forms]
        self._arrays = _picker([place for place, _ in arguments])
        self._layouts = [_layout(port.template) for _, port in arguments]
        self._parameters = _picker([place for place, form in enumerate(forms) if type(form) is ScalarSlot])
        self._last: tuple[Sequence[Any], dict[str, Any]] | None = None
        """The latest scalar arguments that passed the guards, and what the host computed from them."""
        self._is_writing = bool(signature.memory.assigned)
        self._outputs = [port.new_array for port in outputs]
        slots = [port.slot for _, port in arguments] + [port.slot for port in outputs]
        steps = [step for step in replay.queued if isinstance(step, KernelStep)]
        self._launches = []
        for step in steps:
            # PyOpenCL takes places and buffers by turns. The places are put at the end of the buffers.
            picks = [i for at, slot in step.wholes for i in (-1 - at, slots.index(replay.owners[slot]))]
            command = step.command_for(0, step.queue, None)[1]
            self._launches.append((step, step.kernel, itemgetter(*picks) if picks else None, command))
        self._places = list(range(max(len(step.slots) for step in steps)))[::-1]

    @staticmethod
    def fits(signature: Signature, replay: Replay, arguments: Sequence[tuple[int, Argument]]) -> bool:
        """Whether a run is no more than generated kernels on one queue of ours."""
        memory = signature.memory
        return (
            not (
                memory.shared or memory.strides or memory.interleaved or replay.loops or replay.queues.caller
            )
            and all(isinstance(step, KernelStep) for step in replay.queued)
            and {lane for task in replay.tasks.tasks for lane in task.lanes}
            == {(port.slot.device, 0) for _, port in arguments}
            and len({port.slot.device for _, port in arguments}) == 1
            and all(type(port) is Argument and port.shortcut[0] is port.queue for _, port in arguments)
            and [place for place, _ in arguments] == list(memory.arrays)
            and signature.structure.arguments.is_positional
            and all(type(form) in (ArraySlot, ScalarSlot) for form in signature.structure.arguments.forms)
        )

    def __call__(self, args: Sequence[Any]) -> list[Any] | None:
        """The graph's outputs, or None if nothing was done. No reference to an array is kept."""
        if [*map(type, args)] != self._kinds:
            return None
        arrays = self._arrays(args)
        if [*map(_layout, arrays)] != self._layouts:
            return None
        buffers = [*map(_memory, arrays)]
        if self._is_writing and not are_distinct_buffers(buffers):
            return None
        require_no_fork()
        given, last = self._parameters(args), self._last
        if last is None or (given and not all(map(is_, given, last[0]))):
            try:
                self._signature.check_guards(args)
            except ArgumentError:
                return None
            last = self._last = given, self._replay.scalars(args)
        results, step, enqueue = [], None, cl.enqueue_nd_range_kernel
        with self._lock:
            try:
                for new_array in self._outputs:
                    results.append(array := new_array())
                    buffers.append(array.base_data)
                buffers += self._places
                if last[1] is not self._replay.bound:
                    self._replay.bind_scalars(last[1])
                for step, kernel, pick, command in self._launches:  # noqa: B007
                    if pick:
                        kernel._set_arg_multi(pick(buffers))
                    enqueue(*command)
            except cl.Error as error:
                self._replay.finish()
                cause = step.failure(error) if step else DeviceError(f"Cannot run {self._name}: {error}")
                raise cause from error
        return results


def _picker(places: Sequence[int]) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """`itemgetter` gives no sequence for fewer than two places."""
    if len(places) > 1:
        return itemgetter(*places)
    return itemgetter(slice(places[0], places[0] + 1) if places else slice(0))
