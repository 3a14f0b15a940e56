"""Work that a session gives to the worker, on a thread of its own."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

import fusion_kernels as fk

from ..results.report import Report
from .worker import shared_worker


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


@dataclass
class Notes:
    """What the jobs of one session share, so that nothing is measured twice."""

    key: int
    """The worker's name for the graph."""
    quiet_at: float
    """No timing starts before this `time.monotonic()`."""
    reports: dict[fk.Plan, Report] = field(default_factory=dict)
    roofs: dict[str, fk.Roofs] = field(default_factory=dict)
    refresh_roofs: bool = False
    """Whether the roofs that are missing here are measured, even if the disk holds some."""
    doubted: set[str] = field(default_factory=set)
    """The devices whose roofs were measured again, since a kernel beat them."""
    calibrated: set[str] = field(default_factory=set)
    confirmations_left: int = 2
    wants_advice: bool = False
    watched_until: float = 0.0
    """Live timing pauses at this `time.monotonic()`."""
    judge_key: int | None = None
    """Its name with the judge, which gets it only if a selection is large."""
    series: str = field(default_factory=_now)

    def report(self, plan: fk.Plan) -> Report:
        return self.reports.get(plan, Report())

    def add(self, plan: fk.Plan, **found: Any) -> Report:
        report = self.reports[plan] = replace(self.report(plan), **found)
        return report

    def without_measurements(self) -> Notes:
        """Predictions go too, since they rest on the roofs."""
        kept = {plan: Report(old.launches, check=old.check) for plan, old in self.reports.copy().items()}
        return replace(self, reports=kept, roofs={}, refresh_roofs=True, calibrated=set(), series=_now())


class Job(threading.Thread):
    """Calls `publish(job, **changes)` as it learns. A session has one at a time."""

    def __init__(self, plan: fk.Plan, notes: Notes, publish: Callable[..., None]) -> None:
        super().__init__(daemon=True)
        self._plan, self._notes, self._publish = plan, notes, publish
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def _ask(self, operation: str, *arguments: Any) -> Any:
        return shared_worker().ask(self._notes.key, operation, *arguments, wanted=self._wanted)

    def _wanted(self) -> bool:
        return not self._cancelled.is_set()

    def _await_quiet(self, activity: str) -> None:
        self._publish(self, activity=activity)
        while time.monotonic() < self._notes.quiet_at and self._wanted():
            time.sleep(0.01)

    def _calibrate(self, devices: Iterable[fk.DeviceSpec]) -> None:
        """It waits for quiet. Once begun it is finished, or edits would put it off for ever."""
        notes = self._notes
        for device in devices:
            if not device.is_described and device.id not in notes.calibrated:
                self._await_quiet(f"Calibrating predictions for {device.id}")
                if self._wanted():
                    shared_worker().ask(notes.key, "calibrate", device, wanted=lambda: True)
                    notes.calibrated.add(device.id)


def explained(error: Exception) -> str:
    return (str(error) if isinstance(error, fk.Error) else "") or f"{type(error).__name__}: {error}"
