"""`fk.tune`: move from a plan to a neighbour for as long as one measures faster."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from ...errors import DeviceError, PlanError
from ...graph.graph import Graph
from ...planning.advice.moves import Move
from ...planning.automatic import auto_plan
from ...planning.plan import Plan
from ...planning.tuning import hardware_name
from .ledger import Ledger, seconds
from .proposals import proposals
from .sandbox import Cargo, Stopped
from .sites import Cluster, Here, Site, seats
from .store import Location, Store, digest
from .trials import Result, Trial

LEAST_GAIN = 0.03
"""Two programs of one plan can differ by about this much, through where their buffers lie."""
_FIRST_S, _SECOND_S = 0.08, 0.25


@dataclass(frozen=True)
class Progress:
    """After each candidate."""

    tried: int
    move: str
    outcome: str
    """`kept`, `slower`, `within the noise`, `wrong`, `refused`, `crashed` or `timeout`."""
    detail: str
    best: Plan
    speed_up: float
    """Of `best` over the plan that was given: the product of the gains that were kept."""
    elapsed_s: float
    budget_s: float

    def __str__(self) -> str:
        detail = f" ({self.detail.splitlines()[0]})" if self.detail else ""
        return f"{self.elapsed_s:5.1f} s  {self.speed_up:.2f}x  {self.move}: {self.outcome}{detail}"


def tune(
    plan: Plan | Graph,
    budget_s: float = 30.0,
    *,
    regroup: bool = True,
    progress: bool | Callable[[Progress], object] = False,
    cancel: threading.Event | None = None,
    store: Location = True,
    timeout_s: float = 120.0,
    client: Any = None,
) -> Plan:
    """Measure other groupings, queues and kernel parameters, and return the fastest plan that is right.

    It ends after `budget_s`, when `cancel` is set, or when nothing more gains. Called again, it goes on from
    the results in `store`. Without `regroup` the groups stay. Devices and precision always do. `progress` is
    called after each candidate; True prints a line. `client` is a Dask client whose workers declare devices.
    """
    plan = plan if isinstance(plan, Plan) else Plan(plan)
    started = time.monotonic()
    deadline = started + seconds("budget_s", budget_s)
    if cancel is not None and not hasattr(cancel, "is_set"):
        raise PlanError(f"`cancel` is a threading.Event, not {type(cancel).__name__}.")

    def stops() -> bool:
        return time.monotonic() > deadline or (cancel is not None and cancel.is_set())

    def report(move: str, outcome: str, detail: str) -> None:
        elapsed_s = time.monotonic() - started
        news = Progress(
            search.tried, move, outcome, detail, search.best, search.speed_up, elapsed_s, budget_s
        )
        if callable(progress):
            progress(news)
        elif progress:
            print(news, file=sys.stderr, flush=True)

    cargo = Cargo(digest(plan.graph), plan.graph.pickled())
    results, timeout_s = Store(store, cargo.digest), seconds("timeout_s", timeout_s)
    with closing(_site(plan, client)) as site:
        search = _Search(plan, cargo, Ledger(site, results, timeout_s, stops), report)
        with suppress(Stopped):
            search.run(regroup)
    return search.best


def _site(plan: Plan, client: Any) -> Site:
    if described := list(plan._described):
        raise DeviceError(f"{described[0]} is only described, so a plan that uses it cannot be measured.")
    if client is None:
        return Here(plan.devices)
    if plan.devices[1:]:
        raise DeviceError("A plan that spans several devices is tuned on their machine. Leave `client` out.")
    wanted, offered = hardware_name(plan.devices[0]), seats(client)
    if not (like := [seat for seat in offered if hardware_name(seat.device) == wanted]):
        theirs = "; ".join(dict.fromkeys(hardware_name(seat.device) for seat in offered))
        raise DeviceError(f"The plan is for {wanted}, and no worker declares one. They have: {theirs}.")
    return max(Cluster.sites(client, like), key=lambda site: site.width)


class _Search:
    def __init__(
        self, plan: Plan, cargo: Cargo, ledger: Ledger, report: Callable[[str, str, str], None]
    ) -> None:
        self.best, self.speed_up, self.tried = plan, 1.0, 0
        self._cargo, self._ledger, self._report = cargo, ledger, report
        self._seen = {plan}

    def run(self, regroup: bool) -> None:
        if not self.best.groups:
            return
        [(_, [own])] = self._ledger.run([(self._cargo, Trial((self.best.to_json(),), 0.0))])
        if own.status != "ok":
            fault = "gives a wrong result" if own.status == "wrong" else "did not run"
            raise (PlanError if own.status == "wrong" else DeviceError)(
                f"The plan {fault}, so it is not tuned. {own.detail}"
            )
        if regroup and (automatic := auto_plan(self.best)) != self.best:
            self._race([("The automatic plan", automatic)])
        before = None
        while self.best != before:
            before, moves = self.best, proposals(self.best, regroup)
            while self.best.groups == before.groups and (batch := self._next(moves)):
                self._race(batch)

    def _next(self, moves: Iterator[Move]) -> list[tuple[str, Plan]]:
        """A move that was made for an earlier plan is left out if it no longer fits."""

        def plans() -> Iterator[tuple[str, Plan]]:
            for move in moves:
                if self._ledger.stops():
                    raise Stopped
                with suppress(PlanError):
                    if (plan := move.apply(self.best)) not in self._seen:
                        self._seen.add(plan)
                        yield move.title, plan

        return list(islice(plans(), self._ledger.site.width))

    def _race(self, batch: list[tuple[str, Plan]]) -> None:
        """The best of those that win twice is kept. Only the second gain counts, as the first chose it."""
        found = dict(self._ledger.run([self._task(plan, _FIRST_S, 0) for _, plan in batch]))
        winners = [place for place in sorted(found) if _outcome(*found[place]) == "kept"]
        again = self._ledger.run([self._task(batch[place][1], _SECOND_S, 1) for place in winners])
        found |= {winners[at]: results for at, results in again}
        winners = [place for place in winners if _outcome(*found[place]) == "kept"]
        kept = min(winners, key=lambda place: np.median(_ratios(*found[place])), default=None)
        for place, (title, plan) in enumerate(batch):
            if place in winners and place != kept:
                continue  # It is proposed again, for the new plan.
            ours, theirs = found[place]
            outcome, detail, self.tried = _outcome(ours, theirs), theirs.detail or ours.detail, self.tried + 1
            if outcome == "kept":
                self.best, self.speed_up = plan, self.speed_up / float(np.median(_ratios(ours, theirs)))
            self._report(title, outcome, detail)

    def _task(self, plan: Plan, budget_s: float, repetition: int) -> tuple[Cargo, Trial]:
        return self._cargo, Trial((self.best.to_json(), plan.to_json()), budget_s, True, repetition)


def _ratios(ours: Result, theirs: Result) -> list[float]:
    return [new_s / old_s for old_s, new_s in zip(ours.samples_s, theirs.samples_s, strict=False) if old_s]


def _outcome(ours: Result, theirs: Result) -> str:
    """A gain counts if it shows in three rounds of four, and is not tiny."""
    if not (ratios := _ratios(ours, theirs)):
        return next((result.status for result in (theirs, ours) if result.status != "ok"), "refused")
    low, median, high = np.percentile(ratios, [25, 50, 75])
    if high < 1 and median < 1 - LEAST_GAIN:
        return "kept"
    return "slower" if low > 1 and median > 1 + LEAST_GAIN else "within the noise"
