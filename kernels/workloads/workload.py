"""An entry of the gallery: a NumPy function or a PyOpenCL program, and seeded arguments for it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from ..api.capturing import capture
from ..errors import ArgumentError
from ..frontends.tracing import trace
from ..graph.device import DeviceSpec
from ..graph.graph import Graph
from ..runtime.devices import find_device, queue_of

Array = NDArray[np.floating[Any]]
Shape = tuple[int, ...]


class HostCode(Protocol):
    """A PyOpenCL program whose kernels are built and whose buffers are allocated."""

    @property
    def queue(self) -> cl.CommandQueue: ...

    @property
    def result(self) -> cl.Buffer: ...

    @property
    def temporaries(self) -> Sequence[cl.Buffer]:
        """The buffers that only carry values from one kernel to another."""

    def upload(self) -> None:
        """Put the inputs on the device, and so start afresh."""

    def enqueue(self) -> None:
        """Launch the kernels, and do not wait for them."""

    def download(self) -> NDArray[Any]:
        """Wait for the result."""


@dataclass(frozen=True)
class Workload:
    """Ordinary user code, with arguments at a `small`, a `default` and a `large` size."""

    name: str
    title: str
    description: str
    """What to try, and why."""
    function: Callable[..., Any]
    """Of the kind `opencl`, it takes a queue before the arguments, and returns `HostCode`."""
    shapes: Mapping[str, Shape] = field(hash=False)
    """The shape of the main array at each size. Benchmark figures are tied to these."""
    make_arguments: Callable[[np.random.Generator, Shape], tuple[Any, ...]]
    kind: Literal["numpy", "opencl"] = "numpy"

    def arguments(self, size: str = "default") -> tuple[Any, ...]:
        """New arguments for `function`, with the same values every time."""
        if size not in self.shapes:
            raise ArgumentError(f"There is no size {size!r}. Choose from {', '.join(self.shapes)}.")
        return self.make_arguments(np.random.default_rng(0), self.shapes[size])

    def host_code(self, size: str = "default", device: str | DeviceSpec | None = None) -> HostCode:
        """A new instance of a PyOpenCL program, with its inputs uploaded."""
        if self.kind != "opencl":
            raise ArgumentError(f"{self.name} is a NumPy function. Call its `function` on its `arguments()`.")
        host: HostCode = self.function(queue_of(find_device(device)), *self.arguments(size))
        host.upload()
        return host

    def graph(self, size: str = "default", device: str | DeviceSpec | None = None) -> Graph:
        """The function traced, or the program captured on `device`. A trace belongs to no device."""
        if self.kind == "numpy":
            return trace(self.function, *self.arguments(size))
        host = self.host_code(size, device)
        with capture() as recording:
            host.enqueue()
        return replace(recording.graph(temporaries=host.temporaries), name=self.name)


def normal(rng: np.random.Generator, shape: Shape) -> Array:
    """Standard normal float32 values."""
    return rng.standard_normal(shape, dtype=np.float32)


def uniform(rng: np.random.Generator, low: float, high: float, shape: Shape) -> Array:
    """float32 values spread evenly between `low` and `high`."""
    return low + (high - low) * rng.random(shape, dtype=np.float32)
