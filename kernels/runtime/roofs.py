"""A device's measured limits."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyopencl as cl

from ..errors import DeviceError
from ..graph.device import DeviceSpec
from ..planning.remembered import cache_folder
from .builds import build_program
from .devices import find_device, queue_of
from .memory import allocate

T = TypeVar("T")

_STREAMS = {"copy": 2, "triad": 3, "update": 3}
_NEAR_BYTES = 16 << 10
_CHAINS, _TURNS = 12, 4096
MATRIX_LANES = 16 * 8 * 16 // 32  # A work-item's share of one matrix instruction.
_KEPT_S = 24 * 3600  # A measurement on a busy machine should not stand for ever.


@dataclass(frozen=True)
class Roofs:
    """Each is the best that a microbenchmark reached."""

    bandwidth_bytes_per_s: float
    cache_bandwidth_bytes_per_s: float
    peak_flops_per_s: Mapping[str, float]
    """By the name of the dtype. That of float16 is of tensor cores, if there are any."""
    launch_s: float
    near_cache_bandwidth_bytes_per_s: float = 0.0
    """Of the first level, which each compute unit has to itself. The other is of the levels behind it."""


def roofs(device: str | DeviceSpec | None = None, *, refresh: bool = False) -> Roofs:
    """Measured on first use, and kept for a day in the user's cache folder. `refresh` measures again."""
    found = find_device(device)
    if found.is_described:
        raise DeviceError(
            f"{found} is not here to be measured. Its `description` has the rates that you gave."
        )
    return kept(Roofs, found, source_of("roofs.cl"), lambda: _Bench(found).roofs(), refresh)


def source_of(name: str) -> str:
    """A file of microbenchmarks, after the macros that they all share."""
    return "".join(Path(__file__).with_name(each).read_text() for each in ("microbenchmarks.cl", name))


def kept(
    kind: type[T],
    device: DeviceSpec,
    method: str,
    measure: Callable[[], T],
    refresh: bool,
    is_worth_keeping: Callable[[T], bool] = lambda _: True,
) -> T:
    """A measurement from the disk, if the device has a recent one by the same method."""
    # The CPU may be listed several times, and is the same hardware each time.
    hardware = replace(device, id="cpu") if device.kind == "cpu" else device
    key = hashlib.sha256((repr(hardware) + method).encode()).hexdigest()[:16]
    path = cache_folder() / f"{kind.__name__.lower()}-{key}.json"
    with contextlib.suppress(OSError, ValueError, TypeError):
        if not refresh and time.time() - path.stat().st_mtime < _KEPT_S:
            return kind(**json.loads(path.read_text()))
    try:
        measured = measure()
    except cl.Error as error:
        raise DeviceError(f"Cannot measure {device}: {error}") from error
    with contextlib.suppress(OSError):
        if is_worth_keeping(measured):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(vars(measured)))
    return measured


class _Bench:
    def __init__(self, device: DeviceSpec) -> None:
        self.device, self.queue, self.is_cpu = device, queue_of(device), device.target == "cpu"
        self.width = min(max(device.vector_bytes // 4, 4), 16) if self.is_cpu else 4
        self.local, self.run = (1, 1024) if self.is_cpu else (min(256, device.max_work_group_size), 1)
        self.lanes = {"float32": self.width if self.is_cpu else 1}
        defines = {"V": f"float{self.width}", "RUN": self.run, "STRIDE": self.local}
        self.near = defines["NEAR"] = max(_NEAR_BYTES // (4 * self.width * self.local), 8)
        defines["SINGLE"] = defines["V"] if self.is_cpu else "float"
        if device.has_float64:
            self.lanes["float64"] = self.width // 2 if self.is_cpu else 1
            defines["DOUBLE"] = f"double{self.width // 2}" if self.is_cpu else "double"
        if device.has_tensor_cores:
            self.lanes["float16"] = MATRIX_LANES
            defines["TENSOR_CORES"] = 1
        head = [f"#define {name} {value}" for name, value in defines.items()]
        self.program = build_program(device, [*head, source_of("roofs.cl")])

    def roofs(self) -> Roofs:
        device = self.device
        large = min(max(4 * device.cache_bytes, 128 << 20 if self.is_cpu else 256 << 20), 512 << 20)
        large = min(large, device.max_allocation_bytes, device.memory_bytes // 8) >> 20 << 20
        buffers = [allocate(device, large) for _ in range(3)]
        for buffer in buffers:
            cl.enqueue_fill_buffer(self.queue, buffer, np.float32(1.2345), 0, large)
        bandwidth, peaks = 0.0, dict.fromkeys(self.lanes, 0.0)
        for stream in _STREAMS:  # A peak takes moments, so it is tried in between, to outlast other work.
            bandwidth = max(bandwidth, self._bandwidth(stream, buffers, large))
            peaks = {name: max(best, self._peak(name, buffers[0])) for name, best in peaks.items()}
        cached = max(self._bandwidth("update", buffers, min(size << 20, large)) for size in (1, 4, 16))
        launch_s = self._best_s("peak_float32", self.local, [buffers[0], np.float32(0.5), np.int32(0)])
        return Roofs(bandwidth, max(cached, bandwidth), peaks, launch_s, self._near_bandwidth(buffers))

    def _near_bandwidth(self, buffers: list[cl.Buffer]) -> float:
        """All work-groups read the same few kilobytes over and over."""
        groups, turns = self.device.compute_units * 16, 512
        seconds = self._best_s("reread", groups * self.local, [*buffers[:2], np.int32(turns), np.int32(3)])
        return groups * turns * self.near * self.local * 4 * self.width / seconds

    def _bandwidth(self, name: str, buffers: list[cl.Buffer], nbytes: int) -> float:
        return _STREAMS[name] * nbytes / self._best_s(name, nbytes // (4 * self.width * self.run), buffers)

    def _peak(self, name: str, out: cl.Buffer) -> float:
        items = self.device.compute_units * self.local * (64 if self.is_cpu else 16)
        seconds = self._best_s(f"peak_{name}", items, [out, np.float32(0.5), np.int32(_TURNS)])
        return 2 * _CHAINS * _TURNS * self.lanes[name] * items / seconds

    def _best_s(self, name: str, items: int, arguments: list[Any]) -> float:
        kernel = cl.Kernel(self.program, name)
        kernel.set_args(*arguments)
        best, launches = math.inf, 1
        for _ in range(8):
            self.queue.finish()
            started = time.perf_counter()
            for _ in range(launches):
                cl.enqueue_nd_range_kernel(self.queue, kernel, (items,), (self.local,))
            self.queue.finish()
            best = min(best, (time.perf_counter() - started) / launches)
            launches = max(1, min(200, round(4e-3 / best)))
        return best
