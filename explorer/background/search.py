"""Looking for a better plan, or trying a baseline, in the background."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import fusion_kernels as fk

from ..editing import edits
from ..editing.history import Entry, History
from ..errors import WorkerError
from .evaluation import timed
from .job import Job, Notes, explained
from .worker import Abandoned, shared_worker


class Search(Job):
    """`conclude(search)` is called with `found` or `error` set, unless an edit has overtaken the search."""

    activity = ""
    title = ""
    """Of the step in the history."""
    nothing = ""
    """What to say if the plan stays as it is."""
    remark = ""
    """What to say if it changes."""

    def __init__(
        self, plan: fk.Plan, notes: Notes, publish: Callable[..., None], conclude: Callable[[Search], None]
    ) -> None:
        super().__init__(plan, notes, publish)
        self._conclude = conclude
        self.found = plan
        self._failure: Exception | None = None

    @property
    def error(self) -> str:
        return explained(self._failure) if self._failure else ""

    def run(self) -> None:
        try:
            self.found = self._find()
        except Abandoned:
            return
        except Exception as error:  # Whatever went wrong, it must reach the screen and end the wait.
            self._failure = error
        self._conclude(self)

    def finish(self) -> None:
        """Block until the result has been applied."""
        self.join()
        if isinstance(self._failure, fk.PlanError):
            raise self._failure
        if self.error:
            raise WorkerError(self.error)

    def revised(self, history: History) -> History:
        """The same history, if the search has come to nothing."""
        return history if self.found == history.plan else history.then(self.found, self.title)

    def _find(self) -> fk.Plan:
        raise NotImplementedError

    def _auto(self, devices: Sequence[fk.DeviceSpec] | None) -> fk.Plan:
        text = self._ask("auto", self._notes.key, self._plan.to_json(), devices)
        return fk.Plan.from_json(text, self._plan.graph)


class Fusing(Search):
    activity, title = "Planning", "Automatic plan"
    nothing = "The automatic planner finds nothing more worth fusing."

    def _find(self) -> fk.Plan:
        return self._auto(None)


class Repeating(Search):
    """Hundreds of places take seconds."""

    activity, title = "Fusing all like this", "Fuse all like this"
    nothing = "There is no other place like this to fuse."

    def __init__(self, *common: Any, patterns: Sequence[str]) -> None:
        super().__init__(*common)
        self._patterns = patterns

    def _find(self) -> fk.Plan:
        plan, refused = edits.fusing_alike(self._plan, self._patterns)
        if refused:
            self.remark = f"{refused} of the places like this refused. Select one of them to see why."
        return plan


class Placing(Search):
    activity, title = "Placing", "Automatic placement"
    nothing = "No other placement of the groups that are not pinned is predicted to be faster."

    def __init__(self, *common: Any, devices: Sequence[fk.DeviceSpec]) -> None:
        super().__init__(*common)
        self._devices = devices

    def _find(self) -> fk.Plan:
        self._calibrate([*self._devices, *self._plan.devices])
        self._publish(self, activity=self.activity)
        return self._auto(self._devices)


class Pinning(Search):
    """Makes a plan the baseline, once it has run and passed its check. The current plan stays."""

    def __init__(self, *common: Any, baseline: Entry) -> None:
        super().__init__(*common)
        self._baseline = baseline
        self.activity = f"Timing {baseline.title} as the baseline"

    @property
    def error(self) -> str:
        return f"{self._baseline.title} was not pinned. {super().error}" if self._failure else ""

    def revised(self, history: History) -> History:
        return history if self._failure else replace(history, baseline=self._baseline)

    def _find(self) -> fk.Plan:
        if timed(self._baseline.plan, self._notes, self._wanted).is_right is False:
            raise fk.PlanError("A plan that gives a wrong result is no baseline.")
        return self._plan


class Tuning(Search):
    """Its trials run in a process of their own, while the worker stands still."""

    activity, title = "Tuning", "Tune"
    nothing = "Nothing that the tuner tried was faster by more than the noise."

    def __init__(self, *common: Any, budget_s: float) -> None:
        super().__init__(*common)
        self._budget_s, self._enough = budget_s, threading.Event()
        self._trials: tuple[fk.Progress, ...] = ()

    def stop(self) -> None:
        """End with the best plan so far."""
        self._enough.set()

    def cancel(self) -> None:
        super().cancel()
        self.stop()

    def _find(self) -> fk.Plan:
        self._publish(self, trials=())
        with shared_worker().standing_still():
            return fk.tune(self._plan, self._budget_s, progress=self._tell, cancel=self._enough)

    def _tell(self, news: fk.Progress) -> None:
        self._trials += (news,)
        left = f"{max(news.budget_s - news.elapsed_s, 0):.0f} s left"
        self._publish(self, trials=self._trials, activity=f"Tuning: {news.speed_up:.2f}x so far, {left}")
