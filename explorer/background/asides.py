"""Work beside a plan's evaluation: judging and pricing the selection, and streaming timings."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any

import fusion_kernels as fk

from ..editing.selection import Verdict, checked, with_repeats
from ..errors import WorkerError
from .job import Job, Notes
from .worker import Abandoned, shared_judge

MOST_JUDGED_HERE = 100
"""A selection of more nodes goes to the judge's process."""
_HESITATION_S = 0.2
"""Someone who fuses at once should not wait behind a prediction."""
_ANSWERING_S = 0.05
"""Left to the thread that sends what is known so far, which would otherwise share the interpreter."""
_ROUND_S, _REST_S, _MOST_ROUNDS = 0.15, 0.35, 120


class _Aside(Job):
    def __init__(
        self, plan: fk.Plan, notes: Notes, publish: Callable[..., None], idle: threading.Event
    ) -> None:
        super().__init__(plan, notes, publish)
        self._idle = idle

    def run(self) -> None:
        with contextlib.suppress(Abandoned):
            self._work()

    def _work(self) -> None:
        raise NotImplementedError

    def _await_results(self) -> None:
        while not self._cancelled.wait(_HESITATION_S):
            if self._idle.is_set():
                return
        raise Abandoned


class Appraisal(_Aside):
    """Completes the verdict on a selection, and says what fusing it is predicted to gain."""

    def __init__(self, *common: Any, selection: tuple[str, ...], verdict: Verdict, is_whole: bool) -> None:
        super().__init__(*common)
        self._selection, self._verdict, self._is_whole = selection, verdict, is_whole

    def _work(self) -> None:
        plan, notes, verdict = self._plan, self._notes, self._verdict
        for stage in () if self._is_whole else (checked, with_repeats):
            if self._cancelled.wait(_ANSWERING_S):
                return
            try:
                verdict = self._judged(stage, verdict)
            except WorkerError as error:
                self._publish(self, notice=f"This selection could not be checked. {error}")
                return
            self._publish(self, verdict=verdict)
        self._await_results()
        self._publish(self, settled_selection=self._selection)
        if verdict.can_fuse and notes.report(plan).prediction is not None:
            with contextlib.suppress(WorkerError):  # Fusing will meet the same error, and report it.
                self._publish(self, appraisal=self._ask("appraise", notes.key, plan.to_json(), verdict.nodes))

    def _judged(self, stage: Callable[[fk.Plan, Verdict], Verdict], verdict: Verdict) -> Verdict:
        if (key := self._notes.judge_key) is None or len(verdict.nodes) <= MOST_JUDGED_HERE:
            return stage(self._plan, verdict)
        found: Verdict = shared_judge().ask(
            key, "judge", key, self._plan.to_json(), stage, verdict, wanted=self._wanted
        )
        return found


class Stream(_Aside):
    """Times the plan again and again, for as long as a browser says that it shows the result."""

    def _work(self) -> None:
        self._await_results()
        notes, text = self._notes, self._plan.to_json()
        rounds: tuple[tuple[float, ...], ...] = ()
        while notes.report(self._plan).timing is not None and not self._cancelled.wait(_REST_S):
            if time.monotonic() < notes.watched_until:
                try:
                    timing = self._ask("measure", notes.key, text, _ROUND_S)
                except WorkerError as error:
                    self._publish(self, is_live=False, notice=f"Live timing stopped. {error}")
                    return
                rounds = (*rounds[1 - _MOST_ROUNDS :], timing.samples_s)
                self._publish(self, rounds=rounds)
