"""A compiled plan, called like the function that was traced."""

from __future__ import annotations

import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ..errors import ArgumentError, DeviceError
from ..graph.evaluate import host_values
from ..graph.recorded import RecordedSignature
from ..graph.signature import Signature
from ..planning.donation import Donate, donated_inputs, named_arguments
from ..planning.plan import Plan
from ..planning.prediction.memory import require_fit
from ..planning.scheduling import holds_launch
from ..planning.steps import Slot, Steps
from ..planning.tasks import Tasks
from .calls import Buffers, CallStep
from .devices import require_no_fork
from .direct import DirectRun
from .donation import Donated, require_unshared, spend
from .examples import host_inputs, replaced_examples
from .express import Express, express
from .footprints import completed
from .measure import Measurement, measure
from .moves import MoveStep
from .ports import Afterwards, Argument, Output, Use
from .queues import Queues, follow
from .repeats import can_repeat
from .replay import Replay, repeat
from .reports import Launch, Transfer
from .stopwatch import Stopwatch
from .verify import Verification, verify
from .verify_launches import verify_launches


class Program:
    """NumPy arrays in, NumPy arrays out. If any argument is a device array, so are the results, and the call
    may return before they are computed. A captured program uses the recorded buffers, and does not wait."""

    def __init__(self, plan: Plan, queue: cl.CommandQueue | None = None, donate: Donate = ()) -> None:
        self.plan, self._donate = plan, named_arguments(donate)
        self._graph = graph = plan.graph
        self._is_captured = isinstance(graph.signature, RecordedSignature)
        self._steps = steps = Steps(plan, donated_inputs(graph, self._donate))
        tasks = Tasks(steps)
        require_fit(tasks)
        with self._reporting("prepare"):
            self._queues = queues = Queues(plan, queue)
            self._replay = replay = Replay(tasks, queues)
        self._written = {name for name, _ in graph.writes}
        in_calls = {slot for step in replay.steps if isinstance(step, CallStep) for slot in step.slots}
        self._arguments: list[tuple[int, Argument]] = []
        for place, name in enumerate(graph.inputs):
            if slot := steps.arguments.get(name):
                kind = Donated if name in steps.donated else Argument
                self._arguments.append((place, kind(graph[name], slot, queues, self._use(name, in_calls))))
        self._donated = [place for place, port in self._arguments if isinstance(port, Donated)]
        self._entrances = [(place, port.slot, *port.shortcut, port) for place, port in self._arguments]
        self._arrays = [place for place, _ in self._arguments]
        self._outputs: list[tuple[str, Output | None]] = []
        for name in graph.outputs:
            slot = steps.outputs.get(name)
            output = Output(graph[name], slot, queues, replay.owners[slot]) if slot else None
            self._outputs.append((replay.scalars.first.get(name, name), output))
        self._lock = threading.RLock()
        in_place = self._is_captured and not queues.stand_in and all(p.is_home for _, p in self._arguments)
        self._commands = self._replay.commands() if in_place else None
        calls = (step for step in self._replay.steps if isinstance(step, CallStep))
        self._makes_gpu_parts = any(step.parts and step.device.kind != "cpu" for step in calls)
        """Such a call waits before it drops its sub-buffers: NVIDIA's driver has crashed at that point."""
        self._standing: Buffers | None = None
        """The recorded buffers and their parts, for as long as they are the kernels' arguments."""
        self._express: Express | None = None
        self._shortcut: Express | None = None
        """The same, if a call's positional arguments are the graph's inputs as they stand."""
        self._is_new = True

    def _use(self, name: str, in_calls: Collection[Slot]) -> Use:
        plan, slot = self.plan, self._steps.arguments[name]
        return Use(
            touched=slot in self._replay.owners,
            aligned=slot in in_calls or plan.options.machine(slot.device).target != "cpu",
            needed=self._steps.is_needed(name),
            written=name in self._written,
            returned=self._steps.is_returned(name),
            as_bytes=self._is_captured,
        )

    @cached_property
    def launches(self) -> tuple[Launch, ...]:
        """Its kernel launches, with their sources."""
        return tuple(map(completed, self._replay.launches))

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        """The copies that a call makes."""
        return tuple(step.info for step in self._replay.steps if isinstance(step, MoveStep))

    @property
    def built(self) -> tuple[str, ...]:
        """The names of the launches whose kernels this process had not built before."""
        return self._replay.built

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Run it, with arguments like those of the traced function."""
        signature = self._graph.signature
        if self._shortcut and not kwargs and (results := self._shortcut(args)) is not None:
            return signature.results(results, args, kwargs)
        if self._commands and not args and not kwargs:
            return self._run_as_recorded(self._commands)
        return self._call(signature.bind(args, kwargs), args, kwargs)

    def _call(self, values: Sequence[Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """The rest of a call, from the values that the signature has bound."""
        if not self._express or (results := self._express(values)) is None:
            results = self._run(values)
            if self._is_new and Array in map(type, values) and not self._replay.first_runs.untried:
                self._prepare_express(values)
        return self._graph.signature.results(results, args, kwargs)

    def _prepare_express(self, values: Sequence[Any]) -> None:
        self._is_new, outputs = False, [output for _, output in self._outputs if output]
        signature, kinds = self._graph.signature, [*map(type, values)]
        if isinstance(signature, Signature) and len(outputs) == len(self._outputs):
            self._express = express(signature, self._replay, kinds, self._arguments, outputs, self._lock)
            self._shortcut = self._express if signature.is_flat else None

    def finish(self) -> None:
        """Wait for calls on device arrays."""
        with self._lock, self._reporting("run"):
            self._replay.finish()
            self._replay.first_runs.judge()

    def evaluate(self, inputs: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Run on copies of the examples, with these arrays in place of some, by the names in `graph.inputs`.
        Returns the results and the inputs that it changed, by name; `x (input)` if a result is called `x`."""
        graph, values = self._graph, replaced_examples(self._graph, inputs or {})
        results = dict(zip(graph.signature.labels, map(np.asarray, self._run(values)), strict=True))
        kept = self._written - self.plan.temporaries
        changed = ((name, value) for name, value in zip(graph.inputs, values, strict=True) if name in kept)
        return {f"{name} (input)" if name in results else name: value for name, value in changed} | results

    def verify(self, /, *args: Any, **kwargs: Any) -> Verification:
        """Compare with NumPy, and with the unfused run of users' kernels, on copies of these arguments or of
        the graph's examples."""
        with self._lock, self._reporting("run"):
            values, self._standing = host_inputs(self._graph, self._queues, args, kwargs), None
            if holds_launch(self._graph, self._graph.kernels):
                return verify_launches(self._steps, self._replay, values)
        return verify(self._graph, self._run, values, self.plan.temporaries, self._steps.rounded)

    def measure(self, /, *args: Any, budget_s: float = 0.2, **kwargs: Any) -> Measurement:
        """Time it for about `budget_s`, with copies of these arguments, or of the examples, on the device."""
        if not (isinstance(budget_s, int | float | np.integer | np.floating) and 0 <= budget_s < np.inf):
            raise ArgumentError(f"budget_s is a number of seconds, not {budget_s!r}.")
        with self._lock, self._reporting("run"):
            return measure(self._stopwatch(*args, **kwargs), budget_s)

    def _stopwatch(self, /, *args: Any, **kwargs: Any) -> Stopwatch:
        """It holds until the program is used in another way."""
        with self._lock, self._reporting("run"):
            values, self._standing = host_inputs(self._graph, self._queues, args, kwargs), None
            arguments = {
                port.slot: (values[place], port.use.written or isinstance(port, Donated))
                for place, port in self._arguments
                if port.use.touched
            }
            repeatable = not self._donated and can_repeat(self._steps)
            return Stopwatch(self._replay, arguments, host_values(self._graph, values), repeatable)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        require_no_fork()
        try:
            yield
        except cl.Error as error:
            raise DeviceError(f"Cannot {verb} {self._graph.name}: {error}") from error
        except sqlite3.Error as error:
            raise DeviceError(
                f"Cannot {verb} {self._graph.name}, since PyOpenCL cannot use its cache: {error}. "
                "Delete ~/.cache/pytools, or set PYOPENCL_NO_CACHE=1."
            ) from error

    def _run_as_recorded(self, commands: list[tuple[Any, ...]]) -> None:
        """After the first time, the kernels still have their arguments."""
        require_no_fork()
        with self._lock:
            try:
                if self._standing is not None:
                    return repeat(commands)
                values = self._graph.signature.bind((), {})
                buffers = {port.slot: values[place] for place, port in self._arguments}
                self._replay.run(buffers, host_values(self._graph, values))
                self._standing = buffers
            except cl.Error as error:
                raise DeviceError(f"Cannot run {self._graph.name}: {error}") from error

    def _direct(self, places: Sequence[int]) -> Callable[[list[Any]], cl.Event] | None:
        """What runs a captured program on a list that has, at these places, a whole buffer or the bytes of a
        value for each input. None if that takes more than launches on the caller's queue."""
        steps = [step for step in self._replay.queued if isinstance(step, CallStep)]
        if not self._commands or any(step.parts or step.queue is not self._queues.caller for step in steps):
            return None
        sources: dict[Any, int] = dict(zip(self._graph.inputs, places, strict=True))
        run = DirectRun(steps, sources | {port.slot: places[place] for place, port in self._arguments})

        def locked(given: list[Any]) -> cl.Event:
            with self._lock:
                self._standing = None
                return run(given)

        return locked

    def _run(self, values: Sequence[Any]) -> list[Any]:
        """The graph's outputs for its inputs."""
        return self._enqueue(values)[0]

    def _enqueue(self, values: Sequence[Any]) -> tuple[list[Any], cl.Event | None]:
        """`_run`, and an event that follows the work if the program has a caller's queue, in whose context it
        then is. No reference to a value is kept."""
        require_no_fork()
        scalars = self._replay.scalars(values)
        if self._donated:
            require_unshared(self._graph.inputs, values, self._arrays, self._donated)
        buffers: Buffers = {}
        afterwards: Afterwards = []
        on_device = has_begun = False
        replay, caller, stand_in = self._replay, self._queues.caller, self._queues.stand_in
        with self._lock:
            self._standing = None
            try:
                if stand_in and caller:
                    follow(stand_in, caller)
                for place, slot, queue, strides, port in self._entrances:
                    value = values[place]
                    kind = type(value)
                    if (
                        kind is Array
                        and value.queue is queue
                        and not value.offset
                        and value.strides == strides
                    ):
                        buffers[slot], on_device = value.base_data, True
                    elif kind is cl.Buffer and port.is_home:
                        buffers[slot] = value
                    else:
                        buffers[slot] = port.enter(value, afterwards)
                        on_device = on_device or not isinstance(value, np.ndarray)
                make = Output.on_device if on_device else Output.on_host
                results = [make(out, buffers, afterwards) if out else scalars[n] for n, out in self._outputs]
                has_begun = True
                event = replay.run(buffers, scalars)
                for action in afterwards:
                    action()
                if self._makes_gpu_parts:
                    replay.finish()
                if caller:
                    replay.first_runs.judge()
                    if stand_in:
                        event = follow(caller, stand_in)
                    elif replay.dispatcher.ends_on is not caller:
                        event = cl.enqueue_marker(caller)
                    if on_device:
                        self._announce(event, caller, values, results)
            except BaseException as error:
                replay.fail(error)
            finally:
                if has_begun and self._donated:
                    spend(values, self._donated)
        return results, event

    def _announce(
        self, event: cl.Event, caller: cl.CommandQueue, values: Sequence[Any], results: Sequence[Any]
    ) -> None:
        """Tell the caller's arrays what they wait for, as PyOpenCL's own operations do."""
        written = (values[place] for place, port in self._arguments if port.use.written)
        for array in (*written, *results):
            if isinstance(array, Array) and array.context == caller.context:
                array.add_event(event)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.plan, None, self._donate)

    def __repr__(self) -> str:
        return (
            f"<Program of {self._graph.name}: launches={len(self.launches)}, transfers={len(self.transfers)}>"
        )
