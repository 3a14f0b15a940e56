"""Makes sure that each kernel has run once.

PoCL compiles and loads a kernel at its first launch. If that fails, only the launch's event tells: the queue
goes on, and a later read returns whatever the buffer held.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import pyopencl as cl

from ..errors import DeviceError
from .calls import CallStep
from .dispatch import Command
from .launches import KernelStep


class FirstRuns:
    def __init__(self, steps: Iterable[object]) -> None:
        self.untried = {step for step in steps if isinstance(step, KernelStep | CallStep)}
        self._events: dict[KernelStep | CallStep, cl.Event] = {}

    def observe(self, step: object, side: int, command: Command) -> Command:
        return (self._note, (step, *command)) if step in self.untried else command

    def _note(self, step: KernelStep | CallStep, enqueue: Callable[..., Any], arguments: Any) -> Any:
        event = enqueue(*arguments)
        if step in self.untried:
            self._events.setdefault(step, event)
        return event

    def judge(self, wait: bool = False) -> None:
        """Raise for the first launch that failed, among those that have ended."""
        for step, event in list(self._events.items()):
            if wait:
                with suppress(cl.Error):
                    event.wait()
            if (status := event.command_execution_status) < 0:
                self._events.clear()
                raise DeviceError(
                    f"{step.device} failed to run {step.info.name} (status {status}). A full disk or a "
                    "damaged build cache can cause this: free some space, and delete the driver's cache, "
                    "which for PoCL is ~/.cache/pocl or POCL_CACHE_DIR."
                )
            if status == cl.command_execution_status.COMPLETE:
                self.untried.discard(step)
                del self._events[step]
