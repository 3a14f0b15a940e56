"""The state of one exploration: the graph, the history of plans, the selection and the results."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable
from typing import Any

import param

import fusion_kernels as fk

from .errors import WorkerError
from .evaluation import CAREFUL_BUDGET_S, Evaluation
from .folding import first_open
from .job import Job, Notes
from .results import Report, described
from .search import Search
from .selection import match
from .worker import shared_worker

BUDGET_S = 0.1
"""The time spent on timing a plan after an edit."""
DRAWING_S = 0.15
"""How long a browser is left to draw an edit before timing starts. Building goes on meanwhile."""


class Session(param.Parameterized):
    """Edits return at once. A `Job` evaluates the plan, and the results are set as they come.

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
    prediction: param.Parameter[fk.Prediction | None] = param.Parameter(
        None, doc="The latest prediction, perhaps of an older plan."
    )
    predicted_baseline: param.Parameter[fk.Prediction | None] = param.Parameter(
        None, doc="What a plan that cannot run is compared with."
    )
    devices: param.Parameter[dict[str, fk.DeviceSpec]] = param.Parameter(
        {}, doc="By id: this machine's, and the described ones that have been met."
    )
    open_scopes: param.Parameter[frozenset[str]] = param.Parameter(
        frozenset(), doc="The scopes whose contents are drawn."
    )
    roofs: param.Parameter[dict[str, fk.Roofs]] = param.Parameter({}, doc="By device id.")
    preview: param.Parameter[tuple[tuple[str, ...], ...]] = param.Parameter(
        (), doc="Sets of nodes to outline: what a suggestion would change."
    )
    trials: param.Parameter[tuple[fk.Progress, ...]] = param.Parameter((), doc="Of the latest tuning.")
    activity: param.Parameter[str] = param.Parameter(
        "", doc="What the worker is doing for this session; empty when idle."
    )
    notice: param.Parameter[str] = param.Parameter(
        "", doc="A problem to tell the user about; cleared by the next edit."
    )
    connected: param.Parameter[bool] = param.Parameter(True, doc="Whether there is a point in drawing yet.")

    def __init__(self, plan: fk.Plan, *, quiet_in_s: float = 0.0) -> None:
        devices = {device.id: device for device in fk.devices()}
        super().__init__(plan=plan, devices=devices, open_scopes=first_open(plan.graph))
        self.graph = plan.graph
        self.unfused = fk.Plan(plan.graph, device=None if plan.device.is_described else plan.device)
        self.lock = threading.RLock()
        self._history = [plan]
        self._position = 0
        self._job: Job | None = None
        self._idle = threading.Event()
        self._closed = False
        self._notes = Notes(shared_worker().open(self.graph), self.unfused, time.monotonic() + quiet_in_s)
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
            if plan == self.plan and plan.pinned == self.plan.pinned:
                self.tell("")
                return
            self._require_open()
            self._position += 1
            self._history[self._position :] = [plan]
            self._show(plan)

    def search(self, kind: type[Search], **settings: Any) -> Search:
        """Look for a plan in the background, and apply it. Any edit meanwhile ends the search."""
        with self.lock:
            self._require_open()
            search = kind(self.plan, self._notes, self._publish, self._conclude, **settings)
            self._start(search)
            self._publish(search, activity=search.activity, notice="", preview=())
        return search

    def want_advice(self, is_wanted: bool = True) -> None:
        """Whether each plan's results include its suggestions."""
        with self.lock:
            self._notes.wants_advice = is_wanted
            is_searching = isinstance(self._job, Search) and not self._idle.is_set()
            if is_wanted and self.report.suggestions is None and not is_searching and not self._closed:
                self._show(self.plan)

    @property
    def job(self) -> Job | None:
        """The latest."""
        return self._job

    def meet(self, devices: Iterable[fk.DeviceSpec]) -> None:
        """Offer these devices too."""
        with self.lock:
            if (known := self.devices | {device.id: device for device in devices}) != self.devices:
                self.devices = known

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
        """Measure the roofs again; then time the baseline and the plan, back to back and for longer."""
        with self.lock:
            self._require_open()
            self._notes = self._notes.without_measurements()
            self._show(self.plan, CAREFUL_BUDGET_S)

    def tell(self, notice: str) -> None:
        with self.lock:
            self.notice = notice

    def expect_drawing(self, duration_s: float) -> None:
        """Start no timing for this long: a browser on the same machine is busy."""
        self._notes.quiet_at = time.monotonic() + duration_s

    def wait(self, timeout_s: float | None = None) -> Report:
        """Block until the current plan is built, timed, checked and predicted."""
        if not self._idle.wait(timeout_s):
            raise WorkerError(f"No results after {timeout_s} s. The worker is still at: {self.activity}.")
        if self.report.error:
            raise WorkerError(self.report.error)
        return self.report

    def close(self) -> None:
        with self.lock:
            if self._job is not None:
                self._job.cancel()
            self._closed, self._job = True, None
            self._idle.set()
        shared_worker().close(self._notes.key)

    @property
    def stale(self) -> bool:
        """Whether the times on show belong to something other than the current plan."""
        return self.report.timing is None and not (described(self.plan) and self.report.prediction)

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
            report, job = self._notes.report(plan), Evaluation(plan, self._notes, budget_s, self._publish)
            self._start(job)  # First, so that the build overlaps the drawing.
            self.meet([plan.device, *plan.devices])
            if described(plan):
                timing, activity = None, "" if report.prediction else "Predicting"
            else:
                timing = report.timing or self.timing
                activity = "Building" if not report.timing else "" if report.check else "Checking"
            self._publish(
                job,
                plan=plan,
                report=report,
                timing=timing,
                prediction=report.prediction or self.prediction,
                activity=activity,
                notice="",
                preview=(),
            )
            self._notes.quiet_at = max(self._notes.quiet_at, time.monotonic() + DRAWING_S)

    def _start(self, job: Job) -> None:
        if self._job is not None:
            self._job.cancel()
        self._idle.clear()
        self._job = job
        job.start()

    def _conclude(self, search: Search) -> None:
        with self.lock:
            if search is not self._job:
                return
            if search.found != self.plan:
                self.apply(search.found)
            else:
                self._show(self.plan)
                self.notice = search.error or search.nothing

    def _publish(self, job: Job, *, done: bool = False, **changes: Any) -> None:
        """Set parameters for `job`, unless a later edit has overtaken it."""
        with self.lock:
            if job is self._job:
                try:
                    self.param.update(
                        {name: new for name, new in changes.items() if getattr(self, name) is not new}
                    )
                finally:
                    if done:
                        self._idle.set()
