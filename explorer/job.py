"""Evaluating one plan in the background: build it, time it, check it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import fusion_kernels as fk

from .errors import WorkerCrashError
from .results import Report, compare
from .worker import Abandoned, shared_worker

CAREFUL_BUDGET_S = 0.4
"""The time spent on timing the baseline, which every ratio rests on."""
_CONFIRMING_S = 0.2


@dataclass
class Notes:
    """What the jobs of one session share, so that nothing is measured twice."""

    key: int
    """The worker's name for the graph."""
    unfused: fk.Plan
    quiet_at: float
    """No timing starts before this `time.monotonic()`."""
    reports: dict[fk.Plan, Report] = field(default_factory=dict)
    roofs: dict[str, fk.Roofs] = field(default_factory=dict)
    refresh_roofs: bool = False
    """Whether the roofs that are missing here are measured, even if the disk holds some."""
    confirmations_left: int = 2

    def report(self, plan: fk.Plan) -> Report:
        return self.reports.get(plan, Report())

    def add(self, plan: fk.Plan, **found: Any) -> Report:
        report = self.reports[plan] = replace(self.report(plan), **found)
        return report

    def without_measurements(self) -> Notes:
        reports = {plan: replace(report, timing=None) for plan, report in self.reports.copy().items()}
        return replace(self, reports=reports, roofs={}, refresh_roofs=True)


class Job(threading.Thread):
    """Asks the worker for whatever the notes lack, and calls `publish(job, **changes)` as it learns."""

    def __init__(self, plan: fk.Plan, notes: Notes, budget_s: float, publish: Callable[..., None]) -> None:
        super().__init__(daemon=True)
        self._plan, self._notes, self._budget_s, self._publish = plan, notes, budget_s, publish
        self._cancelled = threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def run(self) -> None:
        try:
            try:
                self._evaluate()
            except WorkerCrashError as crash:  # Once more: it may have died of something else.
                self._publish(self, notice=str(crash))
                self._evaluate()
        except Abandoned:
            return
        except Exception as error:  # Whatever went wrong, it must reach the screen and end the wait.
            message = str(error) if isinstance(error, fk.Error) else f"{type(error).__name__}: {error}"
            report = replace(self._notes.report(self._plan), error=message or type(error).__name__)
            self._publish(self, report=report, activity="", done=True)

    def _evaluate(self) -> None:
        plan, notes = self._plan, self._notes
        text = plan.to_json()
        if notes.report(plan).launches is None:
            self._publish(self, report=notes.add(plan, launches=self._ask("build", notes.key, text)))

        for device in {plan.device, *(group.device for group in plan.groups)}:
            if device.id not in notes.roofs:
                self._await_quiet(f"Measuring the roofs of {device.id}")
                notes.roofs[device.id] = self._ask("roofs", device, notes.refresh_roofs)

        for timed, budget_s, activity in (
            (notes.unfused, CAREFUL_BUDGET_S, "Timing the baseline"),
            (plan, self._budget_s, "Timing"),
        ):
            if notes.report(timed).timing is None:
                self._await_quiet(activity)
                notes.add(timed, timing=self._ask("measure", notes.key, timed.to_json(), budget_s))

        report = notes.report(plan)
        self._publish(
            self,
            report=report,
            timing=report.timing,
            baseline=notes.report(notes.unfused).timing,
            roofs=notes.roofs.copy(),
            activity="Checking" if report.check is None else "",
        )
        if report.check is None:
            notes.add(plan, check=self._ask("verify", notes.key, text))
            self._confirm_baseline()
        baseline = notes.report(notes.unfused).timing
        report = notes.report(plan)
        self._publish(self, report=report, timing=report.timing, baseline=baseline, activity="", done=True)

    def _confirm_baseline(self) -> None:
        """A page that is still loading can slow the first timing severalfold, and so flatter every plan."""
        notes = self._notes
        if notes.confirmations_left and (known := notes.report(notes.unfused).timing):
            notes.quiet_at = max(notes.quiet_at, time.monotonic() + _CONFIRMING_S)
            self._await_quiet("Confirming the baseline")
            again = self._ask("measure", notes.key, notes.unfused.to_json(), _CONFIRMING_S)
            notes.confirmations_left -= 1
            if (
                compare(known.samples_s, again.samples_s).outcome != "same"
                and again.median_s < known.median_s
            ):
                notes.add(notes.unfused, timing=again)

    def _ask(self, operation: str, *arguments: Any) -> Any:
        return shared_worker().ask(self._notes.key, operation, *arguments, wanted=self._wanted)

    def _wanted(self) -> bool:
        return not self._cancelled.is_set()

    def _await_quiet(self, activity: str) -> None:
        self._publish(self, activity=activity)
        while time.monotonic() < self._notes.quiet_at and self._wanted():
            time.sleep(0.01)
