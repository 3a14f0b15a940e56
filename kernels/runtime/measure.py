"""Timings: the whole program on plain queues, each step by itself, and the timeline of a run."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import numpy as np

from ..display import html_table, in_bytes, in_seconds
from ..graph.device import DeviceSpec
from ..graph.evaluate import step_totals
from ..planning.timeline import Span
from .footprints import footprint
from .host_calls import HostStep
from .moves import MoveStep
from .profiling import Profiler, timeline
from .reports import Footprint
from .slowdowns import Slowdown, slowdowns
from .stopwatch import Stopwatch

T = TypeVar("T")

_MIN_SAMPLES, _MAX_SAMPLES = 5, 200


@dataclass(frozen=True)
class LaunchTiming:
    """The time of one launch, by the device's clock."""

    name: str
    nodes: tuple[str, ...]
    device: DeviceSpec
    median_s: float
    spread_s: float
    flops: int | None
    moved_bytes: int
    count: int = 1
    """How often it runs in a call, which a loop decides. The figures above are of one run."""
    footprint: Footprint = field(default_factory=Footprint)


@dataclass(frozen=True)
class TransferTiming:
    """The time of one transfer, by the host's clock."""

    node: str
    source: DeviceSpec
    destination: DeviceSpec
    median_s: float
    spread_s: float
    moved_bytes: int
    count: int = 1


@dataclass(frozen=True)
class HostTiming:
    """Of a host call, with the copies of its operands from `device` and of its results to it."""

    node: str
    device: DeviceSpec
    median_s: float
    spread_s: float
    moved_bytes: int
    count: int = 1


@dataclass(frozen=True, repr=False)
class Measurement:
    """Times are of one run, with its arguments already on the device. A spread is an interquartile range."""

    median_s: float
    spread_s: float
    samples_s: tuple[float, ...]
    build_s: float
    launches: tuple[LaunchTiming, ...]
    transfers: tuple[TransferTiming, ...]
    timeline: tuple[Span, ...] = ()
    """The run of median length among some on profiling queues, where launches cost a little more."""
    peak_bytes: Mapping[str, int] = field(default_factory=dict, hash=False)
    """By device id, the sizes of all the buffers that a call uses."""
    host_calls: tuple[HostTiming, ...] = ()

    @property
    def host_s(self) -> float:
        """How much of a run is spent in host calls."""
        return sum((call.count * call.median_s for call in self.host_calls), 0.0)

    @property
    def flops(self) -> int | None:
        """None if those of a launch are unknown."""
        known = [launch.count * launch.flops for launch in self.launches if launch.flops is not None]
        return sum(known) if len(known) == len(self.launches) else None

    @property
    def moved_bytes(self) -> int:
        return sum(launch.count * launch.moved_bytes for launch in self.launches)

    def slowdowns(self, before: Measurement) -> tuple[Slowdown, ...]:
        """The fusions that take longer than their parts did in an earlier plan, and why; the worst first."""
        return slowdowns(before, self)

    def __repr__(self) -> str:
        times = f"median {in_seconds(self.median_s)}, spread {in_seconds(self.spread_s)}"
        times += f", {in_seconds(self.host_s)} in host calls" if self.host_calls else ""
        return f"<Measurement: {times}, samples={len(self.samples_s)}, launches={len(self.launches)}>"

    def _repr_html_(self) -> str:
        rows = (
            (
                one.name,
                len(one.nodes),
                one.device,
                *map(in_seconds, (one.median_s, one.spread_s)),
                in_bytes(one.moved_bytes),
            )
            for one in sorted(self.launches, key=lambda one: -one.count * one.median_s)
        )
        head = "Kernel, slowest first", "Nodes", "Device", "Time", "Spread", "Moved"
        return html_table(repr(self)[1:-1], head, rows, len(self.launches))


def measure(watch: Stopwatch, budget_s: float) -> Measurement:
    replay, buffers, scalars = watch.replay, watch.buffers, watch.scalars
    samples = _collect(watch.sample, 0.6 * budget_s)

    profiler = Profiler(replay, buffers, scalars)

    def restored(sample: Callable[[], T]) -> T:
        watch.restore()
        return sample()

    apart = zip(*_collect(partial(restored, profiler.apart), 0.3 * budget_s), strict=True)
    times_of = dict(zip(replay.queued, apart, strict=True))
    together = _collect(partial(restored, profiler.together), 0.1 * budget_s, least=3)
    together.sort(
        key=lambda run: max((end for _, end in run), default=0) - min(filter(any, run), default=(0, 0))[0]
    )

    runs_of = replay.tasks.outline.runs(step_totals(replay.tasks.steps.graph, scalars))
    counts = {
        step: runs_of[task.job.stage] for task, step in zip(replay.tasks.tasks, replay.queued, strict=True)
    }
    launches, transfers, calls = [], [], []
    for step in replay.steps:
        median_s, spread_s = _summary(times_of[step])
        if isinstance(step, HostStep):
            calls.append(
                HostTiming(step.node.name, step.device, median_s, spread_s, step.moved_bytes, counts[step])
            )
        elif not isinstance(step, MoveStep):
            it = step.info
            launches.append(
                LaunchTiming(
                    it.name,
                    it.nodes,
                    it.device,
                    median_s,
                    spread_s,
                    it.flops,
                    it.moved_bytes,
                    counts[step],
                    footprint(step),
                )
            )
        else:
            move = step.info
            transfers.append(
                TransferTiming(
                    move.node,
                    move.source,
                    move.destination,
                    median_s,
                    spread_s,
                    move.moved_bytes,
                    counts[step],
                )
            )
    build_s = replay.build_s + max(watch.first_s - watch.warm_s, 0.0)
    spans = timeline(replay, together[len(together) // 2])
    return Measurement(
        *_summary(samples),
        tuple(samples),
        build_s,
        tuple(launches),
        tuple(transfers),
        spans,
        watch.peak_bytes,
        tuple(calls),
    )


def _collect(sample: Callable[[], T], budget_s: float, least: int = _MIN_SAMPLES) -> list[T]:
    deadline = time.perf_counter() + budget_s
    samples: list[T] = []
    while len(samples) < least or (len(samples) < _MAX_SAMPLES and time.perf_counter() < deadline):
        samples.append(sample())
    return samples


def _summary(samples: Sequence[float]) -> tuple[float, float]:
    low, median, high = np.percentile(samples, [25, 50, 75])
    return float(median), float(high - low)
