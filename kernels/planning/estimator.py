"""The nominal times of a graph's groups, each worked out once."""

from __future__ import annotations

import math
from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING

from ..errors import FusionError, Refusal
from ..schedules.group import Schedule
from ..schedules.sections import UnschedulableError
from ..schedules.source.schedule import SourceSchedule
from .contents import Contents
from .estimates import estimate_apart, estimate_s
from .groups import Group, Work
from .legality import device_refusals
from .scheduling import border_refusals, holds_host_call

if TYPE_CHECKING:
    from .plan import Plan

_MAX_RECOMPUTED_AT_ONCE = 2.0
"""A large group is not taken at once if that multiplies its operations by more: a part may do better."""


class Estimator:
    def __init__(self, plan: Plan) -> None:
        self.graph, self.options = plan.graph, plan.options
        self._scheduler, self._choices = plan._scheduler, plan._choices
        self._estimates: dict[Group, float] = {}
        self.operations: dict[Group, int] = {}
        """Of the groups that have been estimated."""
        self._contents = Contents(self.graph)
        self._first: dict[Hashable, Group] = {}
        """Of the groups that are equal but for their names, the one that was scheduled."""
        self._verdicts: dict[Hashable, tuple[Group, Refusal | bool]] = {}

    def _schedule(self, group: Group) -> Schedule | SourceSchedule | None:
        machine, stored = (
            self.options.machine(group.device),
            group.stored if isinstance(group, Work) else None,
        )
        try:
            schedule = self._scheduler.schedule(group.nodes, machine, self._choices, stored)
        except (UnschedulableError, FusionError):
            return None
        return None if isinstance(schedule, Schedule) and any(device_refusals(schedule)) else schedule

    def estimate_s(self, group: Group) -> float:
        """From nominal rates, which are good enough to rank groupings. Infinite for an illegal group."""
        if len(group.nodes) == 1 and holds_host_call(self.graph, group.nodes):
            return self.operations.setdefault(group, 0)  # It takes as long in every plan.
        if group not in self._estimates:
            stored = tuple(map(group.nodes.index, group.stored)) if isinstance(group, Work) else None
            first = self._first.setdefault((self._contents.of(group.nodes), stored, group.device), group)
            if first is group:
                schedule = self._schedule(group)
                self._estimates[group] = estimate_s(schedule) if schedule else math.inf
                self.operations[group] = schedule.operations if schedule else 0
            self._estimates[group], self.operations[group] = self._estimates[first], self.operations[first]
        return self._estimates[group]

    def call_s(self, group: Group) -> float:
        """With all the steps of its loop."""
        if not group.nodes:
            return 0.0
        loop = self.graph.loop_of.get(group.nodes[0])
        return self.estimate_s(group) * (max(self.graph.steps[loop.name], 1) if loop else 1)

    def judge(self, group: Group) -> Refusal | bool:
        """Why a group of array nodes is illegal, or else whether it plainly pays."""
        if refusals := border_refusals(self.graph, group.nodes):
            return refusals[0]
        key = self._contents.of(group.nodes), group.device
        if key not in self._verdicts:
            self._verdicts[key] = group, self._judged(group)
        first, verdict = self._verdicts[key]
        if not isinstance(verdict, Refusal):
            self._estimates[group], self.operations[group] = self._estimates[first], self.operations[first]
            return verdict
        own = dict(zip(first.nodes, group.nodes, strict=True))
        if own.keys() >= set(verdict.nodes):
            return replace(verdict, nodes=tuple(own[name] for name in verdict.nodes))
        return verdict if first is group else self._judged(group)

    def _judged(self, group: Group) -> Refusal | bool:
        machine = self.options.machine(group.device)
        try:
            schedule = Schedule(self.graph, group.nodes, machine)
        except UnschedulableError as error:
            return Refusal(error.rule, error.nodes, error.reason, "")
        if refusal := next(device_refusals(schedule), None):
            return refusal
        self._estimates[group], self.operations[group] = estimate_s(schedule), schedule.operations
        apart_s, operations = estimate_apart(self.graph, group.nodes, machine)
        is_thrifty = schedule.operations <= _MAX_RECOMPUTED_AT_ONCE * operations
        return self._estimates[group] < apart_s * (1 if is_thrifty else 0.1)
