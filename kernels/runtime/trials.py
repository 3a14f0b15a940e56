"""Times the kernels of `calibration.cl`, and other small pieces of work, in turns."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Hashable, Sequence

import numpy as np
import pyopencl as cl

SAMPLE_S = 6e-4
_ROUNDS = 7
_MAX_TURNS = 1 << 24


class Trials:
    def __init__(
        self, queue: cl.CommandQueue, program: cl.Program, buffers: Sequence[cl.Buffer], local: int
    ) -> None:
        self.queue, self.program, self.buffers, self.local = queue, program, buffers, local
        self._trials: dict[Hashable, Callable[[], float]] = {}

    def samples_s(self) -> dict[Hashable, tuple[float, ...]]:
        """Trials take turns, so that a disturbance spoils one sample of each and not all of one."""
        rounds = [[trial() for trial in self._trials.values()] for _ in range(_ROUNDS)]
        return dict(zip(self._trials, zip(*rounds, strict=True), strict=True))

    def kernel(self, name: str, turns: int, n: int) -> cl.Kernel:
        kernel = cl.Kernel(self.program, f"time_{name}")
        kernel.set_args(*self.buffers, np.int32(turns), np.uint32(n))
        return kernel

    def enqueue(self, kernel: cl.Kernel, groups: int, times: int = 1) -> None:
        sizes = (groups * self.local,), (self.local,)
        for _ in range(times):
            cl.enqueue_nd_range_kernel(self.queue, kernel, *sizes)

    def time_s(self, action: Callable[[], object], wait: bool = True) -> float:
        self.queue.finish()
        started = time.perf_counter()
        action()
        if wait:
            self.queue.finish()
        return time.perf_counter() - started

    def turns(self, name: str, n: int, groups: int, wanted_s: float) -> int:
        """With which a launch takes about so long."""
        kernel = self.kernel(name, 0, n)

        def taken_s(turns: int, enough_s: float) -> float:
            """One quick launch proves that there are too few turns, but a slow one may be chance."""
            kernel.set_arg(len(self.buffers), np.int32(turns))
            least_s = math.inf
            for _ in range(_ROUNDS):
                if (least_s := min(least_s, self.time_s(lambda: self.enqueue(kernel, groups)))) < enough_s:
                    break
            return least_s

        turns, empty_s = 1, taken_s(0, 0.0)
        enough_s = empty_s + SAMPLE_S / 4
        while (net_s := taken_s(turns, enough_s) - empty_s) < SAMPLE_S / 4 and turns < _MAX_TURNS:
            turns *= 4
        return max(round(turns * wanted_s / max(net_s, SAMPLE_S / 4)), 1)

    def add(
        self,
        key: Hashable,
        action: Callable[[], object],
        events: int = 1,
        warm: Callable[[], object] = lambda: None,
        wait: bool = True,
    ) -> None:
        """A trial of the time for each of an action's events. `warm` first fills the caches."""

        def trial() -> float:
            warm()
            return self.time_s(action, wait) / events

        self._trials[key] = trial

    def launches(self, key: Hashable, kernel: cl.Kernel, groups: int, times: int, events: int = 1) -> None:
        """Back to back. Each has so many events."""
        self.add(
            key,
            lambda: self.enqueue(kernel, groups, times),
            times * events,
            warm=lambda: self.enqueue(kernel, groups, min(times - 1, 1)),
        )
