"""Lets a launch write over the value itself, and not over a copy, where nothing else needs that value."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ...graph.kinds import SOURCES, VIEWS
from .recorder import Value, ancestors


def live_values(roots: Sequence[Value], record: Sequence[Value]) -> list[Value]:
    """The roots, all that they read, and every result of the launches among those."""
    live = set(ancestors(roots))
    return [value for value in record if value in live or (value.op == "result" and value.inputs[0] in live)]


def drop_copies(live: Sequence[Value], leaving: Iterable[Value], finals: Mapping[Value, Value]) -> None:
    """Changes the operands of launches.

    `leaving` are the outputs and the final values of arguments. `finals` has the latter by `input`, for those
    arguments that may be overwritten.
    """
    owners = _Owners(live, leaving)
    on_inputs: dict[Value, list[Value]] = defaultdict(list)
    for result in (value for value in live if value.op == "result"):
        if (own := _operand(result)).op != "copy":
            continue
        old = own.inputs[0].behind_reshapes()
        if old.op not in VIEWS and owners.is_free(old, result):
            if old.op in ("input", "carried"):
                on_inputs[old].append(result)
            elif old.op not in SOURCES:
                owners.give(own.inputs[0], result)
    for argument, final in finals.items():
        owners.lead_to(argument, final.behind_reshapes(), on_inputs[argument])
    for new, carried, _ in (value.inputs for value in live if value.op == "final"):
        if (first := _first_result(new.behind_reshapes())) in on_inputs[carried]:
            owners.give(_operand(first).inputs[0], first)


class _Owners:
    def __init__(self, live: Sequence[Value], leaving: Iterable[Value]) -> None:
        self._leaving = set(map(Value.behind_views, leaving))
        self._last_read: dict[Value, int] = {}
        for value in live:
            if value.op not in VIEWS:
                read = value.inputs[:1] if value.op == "final" else value.inputs
                self._last_read.update(dict.fromkeys(map(Value.behind_views, read), value.number))
        self._next: dict[Value, Value] = {}
        """The result that overwrites each value."""

    def is_free(self, old: Value, result: Value) -> bool:
        """Whether a value is made, and read for the last time, before the launch that makes `result`."""
        launch = result.inputs[0]
        is_last = self._last_read.get(old, old.number) < launch.number
        return old not in self._leaving and is_last and old.body is launch.body

    def give(self, operand: Value, result: Value) -> None:
        launch, slot, old = result.inputs[0], result.attrs["operand"], operand.behind_reshapes()
        launch.inputs = (*launch.inputs[:slot], operand, *launch.inputs[slot + 1 :])
        self._last_read[old], self._next[old] = launch.number, result

    def lead_to(self, argument: Value, final: Value, takers: Sequence[Value]) -> None:
        """An argument's memory can only serve launches that leave its final value there.

        `takers` are the results that start from a copy of it, after which it is not read.
        """
        first = _first_result(final)
        if first in takers:
            self.give(_operand(first).inputs[0], first)
        elif first.op == "result" and _operand(first).op == "empty":
            for taker in takers:
                last = taker
                while last in self._next:
                    last = self._next[last]
                if self.is_free(last, first):
                    self.give(_operand(taker).inputs[0], taker)
                    self.give(last, first)
                    return
            if self.is_free(argument, first):
                self.give(argument, first)


def _first_result(value: Value) -> Value:
    """Of those that take each other's memory, up to this one."""
    while value.op == "result" and (earlier := _operand(value).behind_reshapes()).op == "result":
        value = earlier
    return value


def _operand(result: Value) -> Value:
    operand: Value = result.inputs[0].inputs[result.attrs["operand"]]
    return operand
