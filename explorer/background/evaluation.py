"""Evaluating one plan in the background: build it, time it, check it, predict it."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import fusion_kernels as fk

from ..drawing.folding import is_large
from ..errors import WorkerCrashError, WorkerError, WorkerTimeoutError
from ..results.records import Record, drift, record_of
from ..results.report import compare, described
from ..units import count
from .job import Job, Notes, explained
from .worker import Abandoned, shared_worker

CAREFUL_BUDGET_S = 0.4
"""The time spent on timing the baseline, which every ratio rests on."""
_CONFIRMING_S = 0.2
_MOST_RETIMINGS = 2
_OVER_THE_PEAK = 1.15


class Evaluation(Job):
    """Asks the worker for whatever the notes lack. Predictions and advice come last, to delay no timing."""

    def __init__(
        self, plan: fk.Plan, baseline: fk.Plan, notes: Notes, budget_s: float, publish: Callable[..., None]
    ) -> None:
        super().__init__(plan, notes, publish)
        self._baseline, self._budget_s = baseline, budget_s

    @cached_property
    def _text(self) -> str:
        return self._plan.to_json()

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
            report = replace(self._notes.report(self._plan), error=explained(error))
            self._publish(self, report=report, activity="", done=True)

    def _evaluate(self) -> None:
        plan, notes = self._plan, self._notes
        if described(plan):
            self._time_baseline()
            self._predict(self._baseline)
            self._predict(plan)
            self._advise()
            self._tell(done=True)
            return
        self._run()
        report = notes.report(plan)
        try:
            self._predict(plan)
            self._advise()
            report = notes.report(plan)
        except WorkerCrashError:
            raise
        except WorkerError as error:  # What was measured stands.
            report = replace(report, unpredicted=str(error), suggestions=(), unadvised=str(error))
        self._publish(self, report=report, prediction=report.prediction, activity="", done=True)

    def _run(self) -> None:
        plan, notes = self._plan, self._notes
        if notes.report(plan).launches is None:
            if is_large(plan.graph):  # Its build would slow the drawing by more than it gains.
                self._await_quiet(f"Building {count(len(plan.groups), 'group')}")
            self._publish(self, report=notes.add(plan, launches=self._ask("build", notes.key, self._text)))
        for device in {plan.device, *plan.devices, *self._baseline.devices}:
            if device.id not in notes.roofs:
                self._await_quiet(f"Measuring the roofs of {device.id}")
                notes.roofs[device.id] = self._ask("roofs", device, notes.refresh_roofs)
        self._time_baseline()
        self._time(plan, self._budget_s, "Timing")
        if notes.report(plan).check is None:
            self._tell("Checking")
            notes.add(plan, check=self._ask("verify", notes.key, self._text))
            self._confirm_baseline()
            if plan != self._baseline:  # Its first timing came right after the drawing of the edit.
                self._time_again(plan, "Confirming the timing", self._budget_s)
            self._outwait_drift()
        self._confirm_roofs()
        self._tell("" if notes.report(plan).prediction else "Predicting")

    def _time_baseline(self) -> None:
        """A plan can run where its baseline cannot: fusing is the way out when memory is short."""
        try:
            self._time(self._baseline, CAREFUL_BUDGET_S, "Timing the baseline")
        except (WorkerCrashError, WorkerTimeoutError):
            raise
        except WorkerError as error:
            if self._plan == self._baseline:
                raise
            self._notes.add(self._baseline, untimed=str(error))

    def _time(self, plan: fk.Plan, budget_s: float, activity: str) -> None:
        notes = self._notes
        if notes.report(plan).timing is None:
            self._await_quiet(activity)
            notes.add(plan, timing=self._ask("measure", notes.key, plan.to_json(), budget_s))
        if notes.report(plan).launches is None:  # A baseline that was never shown.
            notes.add(plan, launches=self._ask("build", notes.key, plan.to_json()))

    def _confirm_baseline(self) -> None:
        """A page that is still loading can slow the first timing severalfold, and so flatter every plan."""
        if self._notes.confirmations_left:
            self._time_again(self._baseline, "Confirming the baseline")
            self._notes.confirmations_left -= 1

    def _outwait_drift(self) -> None:
        """Whichever of the two plans met a slower machine gets another chance."""
        notes, plans = self._notes, (self._baseline, self._plan)
        for _ in range(_MOST_RETIMINGS):
            before, after = (record_of(plan, notes.report(plan), notes.series) for plan in plans)
            if before is None or after is None or (ratio := drift(before, after)) == 1:
                return
            self._time_again(
                self._plan if ratio > 1 else self._baseline, "The machine was busy: timing again"
            )

    def _time_again(self, plan: fk.Plan, activity: str, budget_s: float = _CONFIRMING_S) -> None:
        """Other work can only slow a timing, so a clearly faster one takes its place."""
        notes = self._notes
        if known := notes.report(plan).timing:
            notes.quiet_at = max(notes.quiet_at, time.monotonic() + _CONFIRMING_S)
            self._await_quiet(activity)
            again = self._ask("measure", notes.key, plan.to_json(), budget_s)
            if (
                compare(known.samples_s, again.samples_s).outcome != "same"
                and again.median_s < known.median_s
            ):
                notes.add(plan, timing=again)

    def _confirm_roofs(self) -> None:
        """A kernel above the peak shows that the device was busy when its roofs were measured."""
        notes, timing = self._notes, self._notes.report(self._plan).timing
        for launch in timing.launches if timing else ():
            device, peak = launch.device, max(notes.roofs[launch.device.id].peak_flops_per_s.values())
            if (
                launch.flops or 0
            ) > _OVER_THE_PEAK * peak * launch.median_s and device.id not in notes.doubted:
                self._tell("Checking the roofs")
                self._await_quiet(f"Measuring the roofs of {device.id} again")
                notes.roofs[device.id] = self._ask("roofs", device, True)
                notes.doubted.add(device.id)

    def _predict(self, plan: fk.Plan) -> None:
        notes = self._notes
        if notes.report(plan).prediction is None:
            self._calibrate(plan.devices)
            self._publish(self, activity="Predicting")
            notes.add(plan, prediction=self._ask("predict", notes.key, plan.to_json()))

    def _advise(self) -> None:
        plan, notes = self._plan, self._notes
        if notes.wants_advice and notes.report(plan).suggestions is None:
            self._tell("Looking for the next moves")
            try:
                notes.add(plan, suggestions=self._ask("suggest", notes.key, self._text))
            except WorkerCrashError:
                raise
            except WorkerError as error:
                notes.add(plan, suggestions=(), unadvised=str(error))

    def _tell(self, activity: str = "", done: bool = False) -> None:
        notes = self._notes
        report, baseline = notes.report(self._plan), notes.report(self._baseline)
        self._publish(
            self,
            report=report,
            timing=report.timing,
            baseline=baseline.timing,
            predicted_baseline=baseline.prediction,
            roofs=notes.roofs.copy(),
            activity=activity,
            done=done,
            **({"prediction": report.prediction} if report.prediction else {}),
        )


def timed(plan: fk.Plan, notes: Notes, wanted: Callable[[], bool]) -> Record:
    """Time and check any plan, unless that has been done. It blocks."""
    if absent := described(plan):
        raise fk.PlanError(f"This plan cannot be timed, since {', '.join(absent)} is only described.")

    def ask(operation: str, *arguments: Any) -> Any:
        return shared_worker().ask(notes.key, operation, notes.key, plan.to_json(), *arguments, wanted=wanted)

    if notes.report(plan).launches is None:
        notes.add(plan, launches=ask("build"))
    if notes.report(plan).timing is None:
        notes.add(plan, timing=ask("measure", CAREFUL_BUDGET_S))
    if notes.report(plan).check is None:
        notes.add(plan, check=ask("verify"))
    found = record_of(plan, notes.report(plan), notes.series)
    assert found is not None
    return found
