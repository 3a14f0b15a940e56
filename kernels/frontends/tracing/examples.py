"""What a running trace's values hold for the example arguments; within a loop, at its first step."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...graph import host
from ...graph.evaluate import evaluate_launch, evaluate_node
from ...graph.interleaved import as_real
from ...graph.kinds import HOST
from ...graph.loops import step_count
from ...graph.node import Node
from .recorder import PAIR, Recorder, Value

Launcher: TypeAlias = Callable[[Node, Sequence[Node], Sequence[Any]], Mapping[int, Any]]
"""From a launch, its operands and their values, to what it leaves in each operand that is memory."""


class Examples:
    def __init__(self, recorder: Recorder, launch: Launcher) -> None:
        self._recorder, self._launch = recorder, launch

    def of(self, wanted: Sequence[Value]) -> list[Any]:
        """They are kept, so that the next host call starts from them."""
        found = self._computed(wanted, self._recorder.examples)
        self._recorder.examples.update(zip(wanted, found, strict=True))
        return found

    def _computed(self, wanted: Sequence[Value], given: Mapping[Value, Any]) -> list[Any]:
        needed, pending = set(wanted), list(wanted)
        while pending:
            if (value := pending.pop()) not in given:
                fresh = set(self._sources(value)) - needed
                needed |= fresh
                pending += fresh
        known = {value: given[value] for value in needed if value in given}
        order = sorted(needed.difference(known), key=lambda value: value.number)
        last_reader = {source: value for value in order for source in self._sources(value)}
        last_reader = {source: value for source, value in last_reader.items() if source not in wanted}
        for value in order:
            if value.op.startswith("final") and value not in known:
                known |= self._after_loop(value, known)
            elif value not in known:
                known[value] = self._value(value, [known[each] for each in value.inputs])
            for source in self._sources(value):
                if last_reader.get(source) is value:
                    known.pop(source, None)
        return [known[value] for value in wanted]

    def _sources(self, value: Value) -> Iterable[Value]:
        """For the result of a loop, all that the loop reads from outside."""
        if not value.op.startswith("final") or (body := value.inputs[1].body) is None:
            return value.inputs
        readers = (*self._recorder.values[body.start : body.end], *body.finals.values())
        return {each for reader in readers for each in reader.inputs if each.number < body.start}

    def _after_loop(self, final: Value, known: Mapping[Value, Any]) -> dict[Value, Any]:
        body = final.inputs[1].body
        assert body is not None
        outside = {value: known[value] for value in self._sources(final)}
        state = [outside[old.inputs[0]] for old in body.finals]
        nexts = [each.inputs[0] for each in body.finals.values()]
        for _ in range(step_count(outside[final.inputs[2]])):
            state = self._computed(nexts, outside | dict(zip(body.finals, state, strict=True)))
        return dict(zip(body.finals.values(), state, strict=True))

    def _value(self, value: Value, operands: Sequence[Any]) -> Any:
        if value.op.startswith("carried"):
            return operands[0]
        if value.op == "scalar":
            with np.errstate(all="ignore"):
                return host.apply(value.attrs["function"], value.dtype, operands)
        if value.op in HOST or value.op == "constant":
            return value.example
        if value.op == PAIR:
            return None  # Nodes read its parts.
        if value.op == "input":
            return _given(value)
        if value.op == "launch":
            return self._launch(_node(value), [_node(each) for each in value.inputs], operands)
        if value.op in ("empty", "result"):
            return evaluate_launch(_node(value), operands, None)
        return evaluate_node(_node(value), operands)


def _given(argument: Value) -> Any:
    if not argument.size:
        return np.empty(argument.shape, argument.dtype)
    array = np.asarray(
        argument.example if isinstance(argument.example, np.ndarray) else argument.example.get()
    )
    return as_real(array) if array.dtype.kind == "c" else array


def _node(value: Value) -> Node:
    return Node(
        f"{value.stem}#{value.number}", value.op, (), value.shape, value.dtype, value.attrs, value.origin
    )
