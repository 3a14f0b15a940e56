"""Looking for a better plan in the background."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import fusion_kernels as fk

from .errors import WorkerError
from .job import Job, Notes, explained
from .worker import Abandoned


class Search(Job):
    """`conclude(search)` is called with `found` or `error` set, unless an edit has overtaken the search."""

    activity = ""
    nothing = ""
    """What to say if the plan stays as it is."""

    def __init__(
        self, plan: fk.Plan, notes: Notes, publish: Callable[..., None], conclude: Callable[[Search], None]
    ) -> None:
        super().__init__(plan, notes, publish)
        self._conclude = conclude
        self.found, self.error = plan, ""

    def run(self) -> None:
        try:
            self.found = fk.Plan.from_json(self._find(), self._plan.graph)
        except Abandoned:
            return
        except Exception as error:  # Whatever went wrong, it must reach the screen and end the wait.
            self.error = explained(error)
        self._conclude(self)

    def finish(self) -> None:
        """Block until the result has been applied."""
        self.join()
        if self.error:
            raise WorkerError(self.error)

    def _find(self) -> str:
        raise NotImplementedError


class Fusing(Search):
    activity = "Planning"
    nothing = "The automatic planner finds nothing more worth fusing."

    def _find(self) -> str:
        text: str = self._ask("auto", self._notes.key, self._plan.to_json(), None)
        return text


class Placing(Search):
    activity = "Placing"
    nothing = "No other placement of the groups that are not pinned is predicted to be faster."

    def __init__(self, *common: Any, devices: Sequence[fk.DeviceSpec]) -> None:
        super().__init__(*common)
        self._devices = devices

    def _find(self) -> str:
        self._calibrate([*self._devices, *self._plan.devices])
        self._publish(self, activity=self.activity)
        text: str = self._ask("auto", self._notes.key, self._plan.to_json(), self._devices)
        return text
