"""Timing several libraries in interleaved rounds, so that drift in the machine hits them all alike."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Mapping
from dataclasses import dataclass

from .contender import Contender

MIN_ROUNDS = 7
LAGGARD_ROUNDS = 3
"""Samples taken of a library whose calls are long, and over ten times the fastest's."""
MAX_CALLS = 500
"""Bounds the work, and so the memory, that an asynchronous library has in flight."""


@dataclass(frozen=True)
class Timing:
    """Seconds per call. Each sample is `calls` back-to-back calls and one wait, divided by `calls`."""

    samples_s: tuple[float, ...]
    calls: int

    @property
    def median_s(self) -> float:
        return statistics.median(self.samples_s)

    @property
    def spread(self) -> float:
        """Half the interquartile range, as a fraction of the median."""
        low, _, high = statistics.quantiles(self.samples_s, n=4, method="inclusive")
        return (high - low) / 2 / self.median_s


def race(contenders: Mapping[str, Contender], budget_s: float) -> dict[str, Timing | Exception]:
    """Time contenders that have each run once, for about `budget_s` in all. One that raises drops out."""
    sample_s = budget_s / 100
    lanes = {name: _Lane(contender, sample_s) for name, contender in contenders.items()}
    errors: dict[str, Exception] = {}
    running = list(lanes)
    deadline = time.perf_counter() + budget_s
    rounds = 0
    while running and (rounds < MIN_ROUNDS or time.perf_counter() < deadline):
        for name in running:
            try:
                lanes[name].sample()
            except Exception as error:
                errors[name] = error
        rounds += 1
        running = [name for name in running[1:] + running[:1] if name not in errors]
        if running and rounds == LAGGARD_ROUNDS:
            best_s = {name: min(lanes[name].samples_s) for name in running}
            limit_s = max(10 * min(best_s.values()), sample_s)
            running = [name for name in running if best_s[name] <= limit_s]
    return {
        name: errors[name] if name in errors else Timing(tuple(lane.samples_s), lane.calls)
        for name, lane in lanes.items()
    }


class _Lane:
    """The samples of one contender."""

    def __init__(self, contender: Contender, sample_s: float) -> None:
        self.contender = contender
        self.sample_s = sample_s
        self.calls = 1
        self.samples_s: list[float] = []

    def sample(self) -> None:
        _let_threads_settle()
        if not self.samples_s:
            self._calibrate()
        elif self.samples_s[-1] < 10 * self.sample_s:
            # Wake the library's threads, and refill caches. A very long call does that for itself.
            self._time(max(1, self.calls // 2))
        self.samples_s.append(self._time(self.calls))

    def _calibrate(self) -> None:
        """Double the calls until they fill a sample twice running, so that one hiccup cannot decide."""
        filled = 0
        while filled < 2 and self.calls < MAX_CALLS:
            if self._time(self.calls) * self.calls >= self.sample_s / 2:
                filled += 1
            else:
                filled, self.calls = 1, min(2 * self.calls, MAX_CALLS)

    def _time(self, calls: int) -> float:
        call, result = self.contender.call, None
        gc.disable()
        try:
            start = time.perf_counter()
            for _ in range(calls):
                result = call()
            self.contender.wait(result)
            return (time.perf_counter() - start) / calls
        finally:
            gc.enable()


def _let_threads_settle() -> None:
    """Sleep until the process is idle: OpenMP's workers spin for up to 0.2 s after their last job."""
    pause_s = 0.01
    for _ in range(30):
        busy_s = time.process_time()
        time.sleep(pause_s)
        if time.process_time() - busy_s < pause_s / 4:
            return
