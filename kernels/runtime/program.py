"""A compiled plan, called like the function that was traced."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from ..errors import DeviceError
from ..graph.evaluate import host_values
from ..planning.plan import Plan
from ..planning.steps import Slot, Steps
from .measure import Measurement, measure
from .memory import download
from .ports import Afterwards, Argument, Output
from .replay import KernelStep, Launch, MoveStep, Replay, Transfer
from .verify import Verification, verify


class Program:
    """NumPy arrays in, NumPy arrays out. If any argument is a device array, so are the results, and the call
    may return before they are computed."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._graph = graph = plan.graph
        steps = Steps(plan)
        try:
            self._replay = Replay(graph, steps)
        except cl.Error as error:
            raise DeviceError(f"Cannot prepare {graph.name}: {error}") from error

        def aligned(slot: Slot) -> bool:
            return plan.options.machine(slot.device).target != "cpu"

        written = dict(graph.writes)
        self._arguments = [
            (place, Argument(graph[name], slot, aligned(slot), name in written))
            for place, name in enumerate(graph.inputs)
            if (slot := steps.arguments.get(name))
        ]
        self._outputs = [
            (name, Output(graph[name], steps.outputs[name]) if name in steps.outputs else None)
            for name in graph.outputs
        ]
        has_parameters = len(self._arguments) < len(graph.inputs)
        self._fixed_scalars = None if has_parameters else host_values(graph, graph.examples)
        self._lock = threading.Lock()

    @property
    def launches(self) -> tuple[Launch, ...]:
        return tuple(step.info for step in self._replay.steps if isinstance(step, KernelStep))

    @property
    def transfers(self) -> tuple[Transfer, ...]:
        return tuple(step.info for step in self._replay.steps if isinstance(step, MoveStep))

    @property
    def built(self) -> tuple[str, ...]:
        """The names of the launches whose kernels this process had not built before."""
        return self._replay.built

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        signature = self._graph.signature
        return signature.results(self._run(signature.bind(args, kwargs)), args, kwargs)

    def finish(self) -> None:
        """Wait for calls on device arrays."""
        self._replay.finish()

    def verify(self, /, *args: Any, **kwargs: Any) -> Verification:
        """Compare with NumPy, on copies of these arguments, or of the graph's examples."""
        return verify(self._graph, self._run, self._host_inputs(args, kwargs))

    def measure(self, /, *args: Any, budget_s: float = 0.2, **kwargs: Any) -> Measurement:
        """Time it for about `budget_s`, with copies of these arguments, or of the examples, on the device."""
        values = self._host_inputs(args, kwargs)
        arguments = {port.slot: (values[place], port.written) for place, port in self._arguments}
        outputs = [port.slot for _, port in self._outputs if port]
        with self._lock:
            try:
                return measure(self._replay, arguments, outputs, host_values(self._graph, values), budget_s)
            except cl.Error as error:
                raise DeviceError(f"Cannot run {self._graph.name}: {error}") from error

    def _host_inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        values = self._graph.signature.bind(args, kwargs) if args or kwargs else self._graph.examples
        return [download(value) if isinstance(value, Array) else value for value in values]

    def _run(self, values: Sequence[Any]) -> list[Any]:
        """The graph's outputs for its inputs."""
        scalars = self._fixed_scalars
        if scalars is None:
            scalars = host_values(self._graph, values)
        buffers: dict[Slot, Any] = {}
        afterwards: Afterwards = []
        results, on_device = [], False
        with self._lock:
            try:
                for place, argument in self._arguments:
                    buffers[argument.slot] = argument.enter(values[place], afterwards)
                    on_device = on_device or not isinstance(values[place], np.ndarray)
                for name, output in self._outputs:
                    if output is None:
                        result = scalars[name]
                    else:
                        result, buffers[output.slot] = (
                            output.on_device() if on_device else output.on_host(afterwards)
                        )
                    results.append(result)
                self._replay.run(buffers, scalars)
                for action in afterwards:
                    action()
            except BaseException as error:
                self._replay.finish()  # Queued kernels may be using arrays that are about to go.
                if isinstance(error, cl.Error):
                    raise DeviceError(f"Cannot run {self._graph.name}: {error}") from error
                raise
        return results

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, (self.plan,)

    def __repr__(self) -> str:
        return (
            f"<Program of {self._graph.name}: launches={len(self.launches)}, transfers={len(self.transfers)}>"
        )
