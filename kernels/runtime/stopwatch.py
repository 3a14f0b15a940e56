"""Times whole runs of a program, on buffers of its own."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from numpy.typing import NDArray

from ..planning.steps import Slot
from .copies import copy, upload_slot
from .memory import allocate_slot
from .replay import Replay, repeat

_SAMPLE_S = 1e-3


class Stopwatch:
    def __init__(
        self,
        replay: Replay,
        arguments: Mapping[Slot, tuple[NDArray[Any], bool]],
        scalars: Mapping[str, Any],
        can_repeat: bool,
    ) -> None:
        """`arguments` gives each one's value, and whether the program changes it. Unless it `can_repeat`,
        those are restored before every run."""
        self.replay, self.scalars = replay, scalars
        queue_on, outputs = replay.queues.of, replay.own_outputs

        def uploaded(slot: Slot) -> Any:
            return upload_slot(slot, queue_on(slot.device), arguments[slot][0])

        self.buffers: dict[Any, Any] = {slot: uploaded(slot) for slot in arguments}
        self.buffers |= {slot: allocate_slot(slot, queue_on(slot.device)) for slot in outputs}
        self.peak_bytes = dict.fromkeys((device.id for device in replay.tasks.steps.plan.devices), 0)
        """As the driver gives the sizes."""
        for slot, memory in (*replay.held, *self.buffers.items()):
            self.peak_bytes[slot.device.id] = self.peak_bytes.get(slot.device.id, 0) + memory.size
        self._originals = {slot: uploaded(slot) for slot, (_, written) in arguments.items() if written}
        self._run: Callable[[], object] = partial(replay.run, self.buffers, scalars)
        self.first_s = self.time(1)
        """Drivers leave part of a build to the first launch."""
        if not outputs and (commands := replay.commands()):  # as a captured program repeats itself
            self._run = partial(repeat, commands)
        self.warm_s = self.time(1)
        # Runs that change what is checked cannot follow each other: the second could be out of range.
        is_single = self._originals and (replay.checks or not can_repeat)
        self._runs = 1 if is_single else max(1, min(64, round(_SAMPLE_S / self.warm_s)))

    def restore(self) -> None:
        """Else a program that changes its arguments would drift away from the data that it was given."""
        for slot, original in self._originals.items():
            copy(self.replay.queues.of(slot.device), self.buffers[slot], original, slot)
        self.replay.finish()

    def time(self, runs: int) -> float:
        self.restore()
        run, started = self._run, time.perf_counter()
        for _ in range(runs):
            run()
        self.replay.finish()
        return (time.perf_counter() - started) / runs

    def sample(self) -> float:
        """The time of one run, from as many as take a millisecond."""
        return self.time(self._runs)
