"""Timings: the whole program on plain queues, each step by itself, and the timeline of a run."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from ..errors import ArgumentError
from ..graph.device import DeviceSpec
from ..graph.evaluate import step_totals
from ..planning.steps import Slot
from ..planning.timeline import Span
from .calls import Buffers
from .copies import copy, upload_slot
from .memory import allocate_slot
from .moves import MoveStep
from .profiling import Profiler, timeline
from .replay import Replay, repeat

T = TypeVar("T")

_SAMPLE_S = 1e-3
_MIN_SAMPLES, _MAX_SAMPLES = 5, 200


@dataclass(frozen=True)
class LaunchTiming:
    name: str
    nodes: tuple[str, ...]
    device: DeviceSpec
    median_s: float
    spread_s: float
    flops: int | None
    moved_bytes: int
    count: int = 1
    """How often it runs in a call, which a loop decides. The figures above are of one run."""


@dataclass(frozen=True)
class TransferTiming:
    node: str
    source: DeviceSpec
    destination: DeviceSpec
    median_s: float
    spread_s: float
    moved_bytes: int
    count: int = 1


@dataclass(frozen=True)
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

    @property
    def flops(self) -> int | None:
        """None if those of a launch are unknown."""
        known = [launch.count * launch.flops for launch in self.launches if launch.flops is not None]
        return sum(known) if len(known) == len(self.launches) else None

    @property
    def moved_bytes(self) -> int:
        return sum(launch.count * launch.moved_bytes for launch in self.launches)


def measure(
    replay: Replay,
    arguments: Mapping[Slot, tuple[NDArray[Any], bool]],
    scalars: Mapping[str, Any],
    budget_s: float,
    can_repeat: bool,
) -> Measurement:
    """`arguments` gives each one's value, and whether the program changes it. Unless it `can_repeat`, those
    are restored before every run."""
    if not (isinstance(budget_s, int | float | np.integer | np.floating) and 0 <= budget_s < math.inf):
        raise ArgumentError(f"budget_s is a number of seconds, not {budget_s!r}.")
    queue_on, outputs = replay.queues.of, replay.own_outputs

    def uploaded(slot: Slot) -> Any:
        return upload_slot(slot, queue_on(slot.device), arguments[slot][0])

    buffers = {slot: uploaded(slot) for slot in arguments}
    buffers |= {slot: allocate_slot(slot, queue_on(slot.device)) for slot in outputs}
    peak_bytes = _peak_bytes(replay, buffers)
    originals = {slot: uploaded(slot) for slot, (_, written) in arguments.items() if written}

    def restore() -> None:
        """Else a program that changes its arguments would drift away from the data that it was given."""
        for slot, original in originals.items():
            copy(queue_on(slot.device), buffers[slot], original, slot)
        replay.finish()

    def whole(runs: int) -> float:
        restore()
        started = time.perf_counter()
        for _ in range(runs):
            run()
        replay.finish()
        return (time.perf_counter() - started) / runs

    run: Callable[[], object] = partial(replay.run, buffers, scalars)
    first_s = whole(1)  # Drivers leave part of a build to the first launch.
    if not outputs and (commands := replay.commands()):  # as a captured program repeats itself
        run = partial(repeat, commands)
    warm_s = whole(1)
    # Runs that change what is checked cannot follow each other: the second could be out of range.
    checked = bool(replay.checks)
    runs = 1 if originals and (checked or not can_repeat) else max(1, min(64, round(_SAMPLE_S / warm_s)))
    samples = _collect(lambda: whole(runs), 0.6 * budget_s)

    profiler = Profiler(replay, buffers, scalars)

    def restored(sample: Callable[[], T]) -> T:
        restore()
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
    launches, transfers = [], []
    for step in replay.steps:
        median_s, spread_s = _summary(times_of[step])
        if not isinstance(step, MoveStep):
            it = step.info
            launches.append(
                LaunchTiming(
                    it.name, it.nodes, it.device, median_s, spread_s, it.flops, it.moved_bytes, counts[step]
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
    build_s = replay.build_s + max(first_s - warm_s, 0.0)
    spans = timeline(replay, together[len(together) // 2])
    return Measurement(
        *_summary(samples), tuple(samples), build_s, tuple(launches), tuple(transfers), spans, peak_bytes
    )


def _peak_bytes(replay: Replay, buffers: Buffers) -> dict[str, int]:
    """As the driver gives the sizes."""
    plan = replay.tasks.steps.plan
    totals = dict.fromkeys((device.id for device in plan.devices), 0)
    for slot, memory in (*replay.held, *buffers.items()):
        totals[slot.device.id] = totals.get(slot.device.id, 0) + memory.size
    return totals


def _collect(sample: Callable[[], T], budget_s: float, least: int = _MIN_SAMPLES) -> list[T]:
    deadline = time.perf_counter() + budget_s
    samples: list[T] = []
    while len(samples) < least or (len(samples) < _MAX_SAMPLES and time.perf_counter() < deadline):
        samples.append(sample())
    return samples


def _summary(samples: Sequence[float]) -> tuple[float, float]:
    low, median, high = np.percentile(samples, [25, 50, 75])
    return float(median), float(high - low)
