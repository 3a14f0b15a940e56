"""A trial: some plans of one graph are checked, and then timed in turns, so that drift hits all alike."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...errors import Error, FusionError, PlanError
from ...graph.graph import Graph
from ...planning import files
from ...planning.automatic import auto_plan
from ...planning.plan import Plan
from ...runtime.program import Program

NAMED = ("unfused", "auto")
"""The plans that are made where the trial runs."""
_LEAST_ROUNDS, _MOST_ROUNDS = 7, 60
_HOPELESS_ROUNDS, _HOPELESS = 3, 1.25
_WARMED_S = 0.02
"""A quicker program runs once more before each sample, since its rival has just had the caches."""


@dataclass(frozen=True)
class Trial:
    plans: tuple[str, ...]
    """Each is the text of a plan file, or one of `NAMED`."""
    budget_s: float
    is_race: bool = False
    """The first plan is known to be right, and the others matter only if they beat it."""
    repetition: int = 0
    """Sets a trial apart from an equal one whose result is stored."""


@dataclass(frozen=True)
class Result:
    status: Literal["ok", "wrong", "refused", "crashed", "timeout"]
    detail: str = ""
    samples_s: tuple[float, ...] = ()
    launches: int = 0

    @property
    def median_s(self) -> float:
        return float(np.median(self.samples_s))


def conduct(graph: Graph, trial: Trial, device: str | None) -> tuple[Result, ...]:
    """With a `device`, all of each plan runs there."""
    ready = [
        _prepared(graph, text, device, must_check=place > 0 or not trial.is_race)
        for place, text in enumerate(trial.plans)
    ]
    watches = {place: one._stopwatch() for place, one in enumerate(ready) if isinstance(one, Program)}
    samples: dict[int, list[float]] = {place: [] for place in watches}
    deadline = time.perf_counter() + trial.budget_s
    for done in range(_MOST_ROUNDS if len(watches) > trial.is_race else 0):
        if done >= _LEAST_ROUNDS and time.perf_counter() > deadline:
            break
        if trial.is_race and done >= _HOPELESS_ROUNDS and _is_hopeless(list(samples.values())):
            break
        for place, watch in list(watches.items())[:: -1 if done % 2 else 1]:
            if watch.warm_s < _WARMED_S:
                watch.time(1)
            samples[place].append(watch.sample())
    return tuple(
        Result("ok", "", tuple(samples[place]), len(one.launches)) if isinstance(one, Program) else one
        for place, one in enumerate(ready)
    )


def _is_hopeless(samples: list[list[float]]) -> bool:
    return all(min(own) > _HOPELESS * max(samples[0]) for own in samples[1:])


def _prepared(graph: Graph, text: str, device: str | None, must_check: bool) -> Program | Result:
    try:
        program = _plan(graph, text, device).compile()
        if must_check and not (check := program.verify()).ok:
            return Result("wrong", " ".join(check.failures))
    except Error as error:
        return Result("refused", str(error))
    return program


def _plan(graph: Graph, text: str, device: str | None) -> Plan:
    if text in NAMED:
        return auto_plan(Plan(graph, device)) if text == "auto" else Plan(graph, device)
    stored = files.read(text)
    devices = dict.fromkeys(stored.device_names, device) if device else None
    try:
        return Plan.from_json(text, graph, devices=devices)
    except PlanError as error:
        if isinstance(error, FusionError) or stored.kernels.keys() != set(graph.kernels):
            raise
    plan = Plan(graph, device).with_options(**stored.options)  # The same nodes, in another dtype.
    for nodes, _ in stored.groups:
        plan = plan.fuse(nodes)
    return plan.recompute(stored.recomputed) if stored.recomputed else plan
