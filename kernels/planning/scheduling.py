"""Which schedule a group gets, and the proofs about users' kernels that a graph's plans share."""

from __future__ import annotations

import threading
from collections import Counter, OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakValueDictionary

from ..errors import FusionError, Refusal
from ..graph.graph import Graph
from ..schedules.group import Schedule
from ..schedules.machine import Machine
from ..schedules.source.choices import Choices
from ..schedules.source.liveness import Liveness
from ..schedules.source.schedule import SourceSchedule
from .names import listing

_MAX_SCHEDULES = 4096
_MAX_LIVENESSES = 8

_Key = tuple[tuple[str, ...], Machine, Choices]


def holds_launch(graph: Graph, nodes: Iterable[str]) -> bool:
    return any(graph[name].op == "launch" for name in nodes)


def holds_host_call(graph: Graph, nodes: Iterable[str]) -> bool:
    return bool(graph.host_calls) and any(graph[name].op == "host_call" for name in nodes)


def border_refusals(graph: Graph, nodes: Sequence[str]) -> tuple[Refusal, ...]:
    """Of a group that reaches across what no schedule can: the border of a loop, or a host call."""
    return *_loop_refusals(graph, nodes), *_host_refusals(graph, nodes)


def _host_refusals(graph: Graph, nodes: Sequence[str]) -> tuple[Refusal, ...]:
    """A host call is a group by itself."""
    if len(nodes) < 2 or not holds_host_call(graph, nodes):
        return ()
    calls = tuple(name for name in nodes if graph[name].op == "host_call")
    reason = f"No kernel can hold {listing(calls)}: a host call runs in Python, between kernels."
    fix = "Fuse what comes before it apart from what follows it, or write it with NumPy that can be traced."
    return (Refusal("host", calls, reason, fix),)


def _loop_refusals(graph: Graph, nodes: Sequence[str]) -> tuple[Refusal, ...]:
    """A kernel runs once or at every step, and not both."""
    counts = Counter(map(graph.loop_of.get, nodes)) if graph.loops else ()
    if len(counts) < 2:
        return ()
    loop = next(loop for loop in reversed(graph.loops) if loop in counts)
    strays = tuple(name for name in nodes if graph.loop_of.get(name) is not loop)
    reason = f"The selection has nodes that run at every step of {loop.name}, but also {listing(strays)}."
    return (Refusal("loop", strays, reason, "Fuse what is inside the loop apart from what is outside it."),)


class Scheduler:
    """There is one for a graph for as long as one of its plans lives."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._has_launches = holds_launch(graph, graph.kernels)
        self._outcomes: OrderedDict[_Key, SourceSchedule | tuple[Refusal, ...]] = OrderedDict()
        self._livenesses: dict[frozenset[str], Liveness] = {}
        self._lock = threading.RLock()

    def schedule(
        self,
        nodes: tuple[str, ...],
        machine: Machine,
        choices: Choices,
        stored: tuple[str, ...] | None = None,
    ) -> Schedule | SourceSchedule:
        """Raises UnschedulableError for array nodes, and FusionError for a group with a launch or across
        the border of a loop. A lone host call has no schedule, and must not be asked about."""
        if refusals := border_refusals(self.graph, nodes):
            raise FusionError(refusals)
        if holds_launch(self.graph, nodes):
            return self.source_schedule(nodes, machine, choices)
        return Schedule(self.graph, nodes, machine, stored=stored)

    def source_schedule(self, nodes: tuple[str, ...], machine: Machine, choices: Choices) -> SourceSchedule:
        members = set(nodes)
        inside = frozenset(pair for pair in choices.independent if members.issuperset(pair))
        key = nodes, machine, replace(choices, independent=inside)
        with self._lock:
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = SourceSchedule(self.graph, *key)
                except FusionError as error:
                    self._outcomes[key] = error.refusals
            self._outcomes.move_to_end(key)
            outcome = self._outcomes[key]
            if len(self._outcomes) > _MAX_SCHEDULES:
                self._outcomes.popitem(last=False)
        if isinstance(outcome, tuple):
            raise FusionError(outcome)
        return outcome

    def is_needed(self, value: str, temporaries: frozenset[str]) -> bool:
        """Whether any byte of a value can still matter."""
        if not self._has_launches:
            return bool(self.graph.readers[value]) or value in self.graph.results
        with self._lock:
            if temporaries not in self._livenesses:
                if len(self._livenesses) >= _MAX_LIVENESSES:
                    del self._livenesses[next(iter(self._livenesses))]
                self._livenesses[temporaries] = Liveness(self.graph, temporaries)
            return self._livenesses[temporaries].is_needed(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return scheduler_of, (self.graph,)


_schedulers: WeakValueDictionary[int, Scheduler] = WeakValueDictionary()


def scheduler_of(graph: Graph) -> Scheduler:
    # A scheduler holds its graph, so the identity cannot pass to another while the entry lasts.
    if (scheduler := _schedulers.get(id(graph))) is None:
        scheduler = _schedulers[id(graph)] = Scheduler(graph)
    return scheduler
