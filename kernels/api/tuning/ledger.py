"""Trials that are run only if the store lacks their results."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...errors import PlanError
from .sites import Answers, Site, Task
from .store import Store


def seconds(name: str, value: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or math.isnan(value) or value <= 0:
        raise PlanError(f"{name} is a number of seconds above 0, not {value!r}.")
    return value


@dataclass
class Ledger:
    site: Site
    store: Store
    timeout_s: float
    stops: Callable[[], bool]

    def run(self, tasks: Sequence[Task]) -> Answers:
        """A crash or a timeout is not stored: it may have been the machine's fault."""
        keys = [self.store.key(self.site.hardware, cargo.digest, trial) for cargo, trial in tasks]
        missing = []
        for place, key in enumerate(keys):
            if (known := self.store.get(key)) and len(known) == len(tasks[place][1].plans):
                yield place, known
            else:
                missing.append(place)
        for at, results in self.site.run([tasks[place] for place in missing], self.timeout_s, self.stops):
            if results[0].status not in ("crashed", "timeout"):
                self.store.put(keys[missing[at]], results)
            yield missing[at], results
