"""The state of one exploration: the graph, the history of plans, the selection and the results."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import param

import fusion_kernels as fk

from .errors import WorkerCrashError, WorkerError
from .results import Report
from .selection import match
from .worker import Abandoned, shared_worker

BUDGET_S = 0.1
"""The time spent on timing a plan after an edit."""
CAREFUL_BUDGET_S = 0.4
"""The same for the baseline, which every ratio rests on, and for `remeasure`."""
DRAWING_S = 0.25
"""How long a browser is left to draw an edit before timing starts. Building goes on meanwhile."""


class Session(param.Parameterized):
    """Edits return at once. A thread has the worker evaluate the plan, and sets the results as they come.

    Parameters change only under `lock`, so watchers run one at a time and see a consistent state.
    """

    plan: param.Parameter[fk.Plan] = param.Parameter(doc="The current plan. Change it with `apply`.")
    selection: param.Parameter[tuple[str, ...]] = param.Parameter(
        (), doc="Kernel nodes, in the graph's order."
    )
    report: param.Parameter[Report] = param.Parameter(
        Report(), doc="The results so far for the current plan."
    )
    timing: param.Parameter[fk.Measurement | None] = param.Parameter(
        None, doc="The latest timing, perhaps of an older plan."
    )
    baseline: param.Parameter[fk.Measurement | None] = param.Parameter(
        None, doc="The timing of the unfused plan."
    )
    roofs: param.Parameter[dict[str, fk.Roofs]] = param.Parameter({}, doc="By device id.")
    activity: param.Parameter[str] = param.Parameter(
        "", doc="What the worker is doing for this session; empty when idle."
    )
    notice: param.Parameter[str] = param.Parameter(
        "", doc="A problem to tell the user about; cleared by the next edit."
    )

    def __init__(self, plan: fk.Plan, *, quiet_in_s: float = 0.0) -> None:
        super().__init__(plan=plan)
        self.graph = plan.graph
        self.unfused = fk.Plan(plan.graph, device=plan.device)
        self.lock = threading.RLock()
        self._history = [plan]
        self._position = 0
        self._reports: dict[str, Report] = {}  # By the plan's JSON.
        self._job: object | None = None
        self._idle = threading.Event()
        self._closed = False
        self._quiet_at = time.monotonic() + quiet_in_s
        self._worker = shared_worker()
        self._key = self._worker.open(self.graph)
        self._show(plan)

    # Edits

    def select(self, patterns: Iterable[str]) -> None:
        selection = match(self.graph, patterns)
        with self.lock:
            if selection != self.selection:
                self.param.update(selection=selection, notice="")

    def apply(self, plan: fk.Plan) -> None:
        """Make `plan` the next step of the history. The steps that were undone are dropped."""
        if not isinstance(plan, fk.Plan):
            raise fk.PlanError(f"Expected a fusion_kernels.Plan, not {type(plan).__name__}.")
        if plan.graph is not self.graph:
            plan = fk.Plan.from_json(plan.to_json(), self.graph)
        with self.lock:
            if plan == self.plan:
                self.tell("")
                return
            self._require_open()
            self._position += 1
            self._history[self._position :] = [plan]
            self._show(plan)

    def fuse(self, *patterns: str) -> None:
        self.apply(self.plan.fuse(*self._named(patterns)))

    def split(self, *patterns: str) -> None:
        self.apply(self.plan.split(*self._named(patterns)))

    def place(self, device: str | fk.DeviceSpec, *patterns: str) -> None:
        self.apply(self.plan.place(list(self._named(patterns)), device))

    def auto(self) -> None:
        plan = fk.auto_plan(self.plan)
        if plan == self.plan:
            self.tell("The automatic planner finds nothing more worth fusing.")
        else:
            self.apply(plan)

    def unfuse(self) -> None:
        """Back to one group for each operation that the user wrote. Devices and options stay."""
        if self.graph.kernels:
            plan = self.plan.split("*")
            for unit in self.unfused.groups:
                if len(unit.nodes) > 1 and not plan.check(*unit.nodes):
                    plan = plan.fuse(*unit.nodes)
            self.apply(plan)

    @property
    def can_undo(self) -> bool:
        return self._position > 0

    @property
    def can_redo(self) -> bool:
        return self._position < len(self._history) - 1

    def undo(self) -> None:
        self._step(-1)

    def redo(self) -> None:
        self._step(+1)

    def remeasure(self) -> None:
        """Time the baseline and the plan again, one straight after the other and for longer."""
        with self.lock:
            self._require_open()
            self._reports = {
                text: replace(report, timing=None, error=None) for text, report in self._reports.items()
            }
            self._show(self.plan, CAREFUL_BUDGET_S)

    def tell(self, notice: str) -> None:
        with self.lock:
            self.notice = notice

    def expect_drawing(self, duration_s: float) -> None:
        """Start no timing for this long: a browser on the same machine is busy."""
        self._quiet_at = time.monotonic() + duration_s

    def wait(self, timeout_s: float | None = None) -> Report:
        """Block until the current plan is built, timed and checked."""
        if not self._idle.wait(timeout_s):
            raise WorkerError(f"No results after {timeout_s} s. The worker is still at: {self.activity}.")
        if self.report.error:
            raise WorkerError(self.report.error)
        return self.report

    def close(self) -> None:
        with self.lock:
            self._closed, self._job = True, None
            self._idle.set()
        self._worker.close(self._key)

    @property
    def stale(self) -> bool:
        """Whether `timing` belongs to something other than the current plan."""
        return self.report.timing is None

    def _named(self, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if not patterns and not self.selection:
            raise fk.PlanError("Nothing is selected. Select some nodes first, or name them.")
        return patterns or self.selection

    def _require_open(self) -> None:
        if self._closed:
            raise WorkerError("This explorer is closed. Make a new one with Explorer(ui.plan).")

    def _step(self, steps: int) -> None:
        with self.lock:
            if 0 <= self._position + steps < len(self._history):
                self._require_open()
                self._position += steps
                self._show(self._history[self._position])

    # Evaluation

    def _show(self, plan: fk.Plan, budget_s: float = BUDGET_S) -> None:
        """Make `plan` current, with what is already known of it, and start on the rest."""
        with self.lock:
            job = self._job = object()
            self._idle.clear()
            self._quiet_at = max(self._quiet_at, time.monotonic() + DRAWING_S)
            report = replace(self._reports.get(plan.to_json(), Report()), error=None)
            # Started first, so that the build overlaps the drawing. It needs the lock to publish.
            threading.Thread(target=self._run, args=(job, plan, report, budget_s), daemon=True).start()
            self.param.update(
                plan=plan,
                report=report,
                timing=report.timing or self.timing,
                activity="" if report.timing and report.check is not None else "Building",
                notice="",
            )

    def _run(self, job: object, plan: fk.Plan, report: Report, budget_s: float) -> None:
        try:
            try:
                self._evaluate(job, plan, report, budget_s)
            except WorkerCrashError as crash:  # Once more: it may have died of something else.
                self._publish(job, notice=str(crash))
                self._evaluate(job, plan, self.report, budget_s)
        except Abandoned:
            pass
        except Exception as error:  # Whatever went wrong, it must reach the screen and end the wait.
            message = str(error) if isinstance(error, fk.Error) else f"{type(error).__name__}: {error}"
            with self.lock:
                if self._job is job:
                    self.report = replace(self.report, error=message)
        finally:
            with self.lock:
                if self._job is job:
                    self._idle.set()
                    self.activity = ""

    def _evaluate(self, job: object, plan: fk.Plan, report: Report, budget_s: float) -> None:
        text, unfused = plan.to_json(), self.unfused.to_json()

        def wanted() -> bool:
            return self._job is job

        def ask(operation: str, *arguments: Any) -> Any:
            return self._worker.ask(self._key, operation, *arguments, wanted=wanted)

        def record(**found: Any) -> Report:
            with self.lock:
                self._reports[text] = replace(report, **found)
                return self._reports[text]

        if report.launches is None:
            report = record(launches=ask("build", self._key, text))
            self._publish(job, report=report)

        devices = {plan.device, *(group.device for group in plan.groups)}
        for device in devices:
            if device.id not in self.roofs:
                self._publish(job, activity=f"Measuring the roofs of {device.id}")
                self._await_quiet(wanted)
                self._publish(job, roofs={**self.roofs, device.id: ask("roofs", device)})

        if self._reports.get(unfused, Report()).timing is None:
            self._publish(job, activity="Timing the baseline")
            self._await_quiet(wanted)
            baseline = ask("measure", self._key, unfused, CAREFUL_BUDGET_S)
            with self.lock:
                self._publish(job, baseline=baseline)
                self._reports[unfused] = replace(self._reports.get(unfused, Report()), timing=baseline)

        if report.timing is None:
            if text == unfused:
                timing = self.baseline
            else:
                self._publish(job, activity="Timing")
                self._await_quiet(wanted)
                timing = ask("measure", self._key, text, budget_s)
            report = record(timing=timing)
            self._publish(job, report=report, timing=timing, activity="Checking")

        if report.check is None:
            self._publish(job, activity="Checking")
            self._publish(job, report=record(check=ask("verify", self._key, text)), activity="")

    def _await_quiet(self, wanted: Callable[[], bool]) -> None:
        while time.monotonic() < self._quiet_at and wanted():
            time.sleep(0.02)

    def _publish(self, job: object, **changes: Any) -> None:
        with self.lock:
            if self._job is not job:
                raise Abandoned
            self.param.update(
                **{name: new for name, new in changes.items() if getattr(self, name) is not new}
            )
