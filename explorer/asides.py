"""Work that waits until a plan's results are in: pricing the selection, and streaming timings."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable

import fusion_kernels as fk

from .errors import WorkerError
from .job import Job, Notes
from .worker import Abandoned

_HESITATION_S = 0.2
"""Someone who fuses at once should not wait behind a prediction."""
_ROUND_S, _REST_S, _MOST_ROUNDS = 0.15, 0.35, 120


class _Aside(Job):
    def __init__(
        self, plan: fk.Plan, notes: Notes, publish: Callable[..., None], idle: threading.Event
    ) -> None:
        super().__init__(plan, notes, publish)
        self._idle = idle

    def run(self) -> None:
        while not self._cancelled.wait(_HESITATION_S):
            if self._idle.is_set():
                with contextlib.suppress(Abandoned):
                    self._work()
                return

    def _work(self) -> None:
        raise NotImplementedError


class Appraisal(_Aside):
    """Settles a selection, and says what fusing it is predicted to gain."""

    nodes: tuple[str, ...] = ()
    can_fuse = False

    def _work(self) -> None:
        self._publish(self, settled_selection=self.nodes)
        if self.can_fuse and self._notes.report(self._plan).prediction is not None:
            with contextlib.suppress(WorkerError):  # Fusing will meet the same error, and report it.
                self._publish(
                    self, appraisal=self._ask("appraise", self._notes.key, self._plan.to_json(), self.nodes)
                )


class Stream(_Aside):
    """Times the plan again and again, for as long as a browser says that it shows the result."""

    def _work(self) -> None:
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
