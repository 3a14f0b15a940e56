"""The state of one exploration: the graph, the history of plans, the selection and the results."""

from __future__ import annotations

import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import param

import fusion_kernels as fk

from ..background.asides import MOST_JUDGED_HERE, Appraisal, Stream
from ..background.evaluation import CAREFUL_BUDGET_S, Evaluation, timed
from ..background.job import Job, Notes
from ..background.search import Search
from ..background.worker import shared_judge, shared_worker
from ..drawing.folding import first_open, fold, is_large
from ..editing.history import Entry, History
from ..editing.selection import Verdict, judge, match, outline
from ..errors import WorkerError
from ..results.records import Record, merged, record_of
from ..results.report import Report, described
from .transcript import call, extended, patterns_for

BUDGET_S = 0.1
"""The time spent on timing a plan after an edit."""
DRAWING_S = 0.15
"""How long a browser is left to draw an edit before timing starts. Building goes on meanwhile."""
MOST_DROPPED = 16
"""How many plans keep their results after their steps are dropped."""
_WATCHED_S = 2.5
"""How long live timing goes on after a browser has said that it shows it."""


class Session(param.Parameterized):
    """Edits return at once. A `Job` evaluates the plan, and the results are set as they come.

    Parameters change only under `lock`, so watchers run one at a time and see a consistent state.
    """

    plan: param.Parameter[fk.Plan] = param.Parameter(doc="The current plan. Change it with `apply`.")
    history: param.Parameter[History] = param.Parameter(doc="Change it with `revise`.")
    transcript: param.Parameter[tuple[str, ...]] = param.Parameter((), doc="Each gesture, as Python.")
    selection: param.Parameter[tuple[str, ...]] = param.Parameter(
        (), doc="Kernel nodes, in the graph's order."
    )
    settled_selection: param.Parameter[tuple[str, ...]] = param.Parameter(
        (), doc="`selection` a moment later, for the views that are slow to draw."
    )
    verdict: param.Parameter[Verdict] = param.Parameter(Verdict(0, (), (), ()), doc="On the selection.")
    report: param.Parameter[Report] = param.Parameter(
        Report(), doc="The results so far for the current plan."
    )
    timing: param.Parameter[fk.Measurement | None] = param.Parameter(
        None, doc="The latest timing, perhaps of an older plan."
    )
    baseline: param.Parameter[fk.Measurement | None] = param.Parameter(None, doc="The timing of `reference`.")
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
    colouring: param.Parameter[str] = param.Parameter("device", doc="By `device`, `time` or `bound`.")
    zooms: param.Parameter[int] = param.Parameter(0, doc="Counts the requests to zoom to the selection.")
    appraisal: param.Parameter[fk.Suggestion | None] = param.Parameter(None, doc="Of fusing the selection.")
    is_live: param.Parameter[bool] = param.Parameter(False, doc="Whether the plan is timed again and again.")
    rounds: param.Parameter[tuple[tuple[float, ...], ...]] = param.Parameter((), doc="The live samples.")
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
        self.colouring = "time" if is_large(plan.graph) else "device"
        self.graph = plan.graph
        self.unfused = fk.Plan(plan.graph, device=None if plan.device.is_described else plan.device)
        self.lock = threading.RLock()
        self.history = History((Entry("Unfused" if plan == self.unfused else "As opened", plan),))
        self._earlier: dict[fk.Plan, tuple[Record, ...]] = {}
        self._gesturing = threading.local()
        self._job: Job | None = None
        self._asides: dict[type[Job], Job] = {}
        self._idle = threading.Event()
        self._closed = False
        self._notes = Notes(shared_worker().open(self.graph), time.monotonic() + quiet_in_s)
        self._releases = [weakref.finalize(self, shared_worker().close, self._notes.key)]
        self._show(plan)

    # Edits

    def select(self, patterns: Iterable[str]) -> None:
        selection = match(self.graph, patterns)
        with self.lock:
            if selection != self.selection:
                with self.noting(call("select", *patterns_for(self.graph, selection))):
                    self.param.update(
                        selection=selection,
                        verdict=self._judged(self.plan, selection),
                        notice="",
                        appraisal=None,
                    )
                self._appraise()

    @property
    def boxes(self) -> Mapping[str, tuple[str, ...]]:
        """The kernels in each box that is drawn."""
        return fold(self.graph, self.open_scopes)

    def apply(self, plan: fk.Plan, title: str = "") -> None:
        """Make `plan` the next step of the history."""
        if not isinstance(plan, fk.Plan):
            raise fk.PlanError(f"Expected a fusion_kernels.Plan, not {type(plan).__name__}.")
        if plan.graph is not self.graph:
            plan = fk.Plan.from_json(plan.to_json(), self.graph)
        with self.lock:
            if plan == self.plan and plan.pinned == self.plan.pinned:
                self.tell("")
                return
            self.revise(lambda history: history.then(plan, title))

    def revise(self, change: Callable[[History], History]) -> None:
        with self.lock:
            self._require_open()
            old, new = self.history, change(self.history)
            if new.plan is old.plan and new.baseline is old.baseline:
                self.param.update(history=new, notice="")
                return
            with param.parameterized.batch_call_watchers(self):
                self.history = new
                self._show(new.plan)
            if not any(entry is old.entries[-1] for entry in new.entries):
                self._forget_dropped()

    @contextmanager
    def noting(self, line: str) -> Iterator[None]:
        """Add a line to the transcript if the block succeeds, and leave out the gestures within it."""
        if getattr(self._gesturing, "is_inside", False):
            yield
            return
        self._gesturing.is_inside = True
        try:
            yield
        finally:
            self._gesturing.is_inside = False
        with self.lock:
            self.transcript = extended(self.transcript, line)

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
        return self.history.position > 0

    @property
    def can_redo(self) -> bool:
        return self.history.position < len(self.history.entries) - 1

    def undo(self) -> None:
        self._step(-1)

    def redo(self) -> None:
        self._step(+1)

    def remeasure(self) -> None:
        """Measure the roofs again; then time the baseline and the plan, back to back and for longer."""
        with self.lock:
            self._require_open()
            self.remember({plan: self.records(plan) for plan in self._notes.reports.copy()})
            self._notes = self._notes.without_measurements()
            self._show(self.plan, CAREFUL_BUDGET_S)

    def set_live(self, is_live: bool) -> None:
        with self.lock:
            if is_live != self.is_live:
                self.param.update(is_live=is_live, rounds=())
                self._stream()

    def mark_watched(self) -> None:
        self._notes.watched_until = time.monotonic() + _WATCHED_S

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
            self._cancel()
            self._closed, self._job = True, None
            self._idle.set()
        for release in self._releases:
            release()

    # What is known

    @property
    def reference(self) -> Entry:
        """The plan that the others are compared with."""
        return self.history.baseline or Entry("Unfused", self.unfused)

    @property
    def series(self) -> str:
        return self._notes.series

    def report_of(self, plan: fk.Plan) -> Report:
        return self._notes.report(plan)

    def records(self, plan: fk.Plan) -> tuple[Record, ...]:
        """Its timing of this series, if it has one, and then the earlier ones."""
        own = record_of(plan, self.report_of(plan), self.series)
        return (*filter(None, [own]), *self._earlier.get(plan, ()))

    def remember(self, records: Mapping[fk.Plan, tuple[Record, ...]]) -> None:
        for plan, found in records.items():
            self._earlier[plan] = merged(self._earlier.get(plan, ()), found)

    def timed(self, plan: fk.Plan) -> Record:
        """Time and check any plan, unless that has been done. It blocks, and the current plan stays."""
        self._require_open()
        return timed(plan, self._notes, lambda: True)

    @property
    def stale(self) -> bool:
        """Whether the times on show belong to something other than the current plan."""
        return self.report.timing is None and not (described(self.plan) and self.report.prediction)

    def _require_open(self) -> None:
        if self._closed:
            raise WorkerError("This explorer is closed. Make a new one with Explorer(ui.plan).")

    def _forget_dropped(self) -> None:
        """Of the plans that the history no longer holds, only the latest keep their results."""
        history = self.history
        held = {self.unfused, self.reference.plan, *history.named.values()}
        held.update(entry.plan for entry in history.entries)
        for known in (self._notes.reports, self._earlier):
            for plan in [plan for plan in known.copy() if plan not in held][:-MOST_DROPPED]:
                known.pop(plan, None)

    def _step(self, steps: int) -> None:
        with self.lock:
            if 0 <= (position := self.history.position + steps) < len(self.history.entries):
                self.revise(lambda history: replace(history, position=position))

    # Evaluation

    def _show(self, plan: fk.Plan, budget_s: float = BUDGET_S) -> None:
        """Make `plan` current, with what is already known of it, and start on the rest."""
        with self.lock:
            report, reference = self._notes.report(plan), self.reference.plan
            job = Evaluation(plan, reference, self._notes, budget_s, self._publish)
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
                baseline=self._notes.report(reference).timing,
                verdict=self._judged(plan, self.selection),
                appraisal=None,
                rounds=(),
                prediction=report.prediction or self.prediction,
                activity=activity,
                notice="",
                preview=(),
            )
            self._notes.quiet_at = max(self._notes.quiet_at, time.monotonic() + DRAWING_S)
            self._appraise()
            self._stream()

    def _judged(self, plan: fk.Plan, selection: tuple[str, ...]) -> Verdict:
        """In a large graph the whole verdict can take seconds, and is left to an `Appraisal`."""
        return (outline if is_large(self.graph) else judge)(plan, selection)

    def _appraise(self) -> None:
        is_long = is_large(self.graph) and len(self.verdict.nodes) > MOST_JUDGED_HERE
        if is_long and self._notes.judge_key is None and not self._closed:
            self._notes.judge_key = key = shared_judge().open(self.graph)
            self._releases.append(weakref.finalize(self, shared_judge().close, key))
        common = self.plan, self._notes, self._publish, self._idle
        job = Appraisal(
            *common, selection=self.selection, verdict=self.verdict, is_whole=not is_large(self.graph)
        )
        self._start_aside(job, bool(self.selection or self.settled_selection))

    def _stream(self) -> None:
        self._start_aside(Stream(self.plan, self._notes, self._publish, self._idle), self.is_live)

    def _start_aside(self, job: Job, is_wanted: bool) -> None:
        if old := self._asides.pop(type(job), None):
            old.cancel()
        if is_wanted and not self._closed:
            self._asides[type(job)] = job
            job.start()

    def _cancel(self) -> None:
        for job in filter(None, (self._job, *self._asides.values())):
            job.cancel()
        self._asides.clear()

    def _start(self, job: Job) -> None:
        self._cancel()
        self._idle.clear()
        self._job = job
        job.start()

    def _conclude(self, search: Search) -> None:
        with self.lock:
            if search is not self._job:
                return
            if (history := search.revised(self.history)) is not self.history:
                self.revise(lambda _: history)
                self.notice = search.remark
            else:
                self._show(self.plan)
                self.notice = search.error or search.remark or search.nothing

    def _publish(self, job: Job, *, done: bool = False, **changes: Any) -> None:
        """Set parameters for `job`, unless a later edit has overtaken it."""
        with self.lock:
            if job is self._job or job is self._asides.get(type(job)):
                try:
                    self.param.update(
                        {name: new for name, new in changes.items() if getattr(self, name) is not new}
                    )
                finally:
                    if done:
                        self._idle.set()
