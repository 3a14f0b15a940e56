"""From the bodies that a trace recorded to its graph's loops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...graph.loops import Carry, Loop
from ...graph.node import Node
from .ownership import live_values
from .recorder import Body, Recorder, Value


def live_in_loops(roots: Sequence[Value], recorder: Recorder) -> list[Value]:
    """As `live_values`. If a step reads an item of the state, the step before has to make it."""
    finals = {old: final for body in recorder.bodies for old, final in body.finals.items()}
    while True:
        live = live_values(roots, recorder.values)
        if not (missing := {finals[value] for value in live if value in finals}.difference(live)):
            return live
        roots = [*roots, *missing]


def bodies_together(live: list[Value]) -> list[Value]:
    """What a step made but is the same in every step, such as a constant, goes before its loop."""
    return sorted(live, key=lambda value: (*(body.end - 0.5 for body in _around(value)), value.number))


def loops_of(recorder: Recorder, nodes: Mapping[Value, Node]) -> tuple[Loop, ...]:
    members: dict[Body, list[str]] = {}
    for value, node in nodes.items():
        for body in _around(value):
            members.setdefault(body, []).append(node.name)
    names: dict[Body | None, str] = {}
    loops = []
    for body in (body for body in recorder.bodies if body in members):
        ends = [(old, final) for old, final in body.finals.items() if final in nodes]
        carries = {
            Carry(*(nodes[each].name for each in (old.inputs[0], old, final.inputs[0], final))): old.op
            for old, final in ends
        }
        names[body] = nodes[ends[0][0]].name.rpartition("/")[0]
        arrays = tuple(carry for carry, op in carries.items() if op == "carried")
        scalars = tuple(carry for carry, op in carries.items() if op != "carried")
        count = nodes[ends[0][1].inputs[2]].name
        loops.append(Loop(names[body], count, tuple(members[body]), arrays, scalars, names.get(body.parent)))
    return tuple(loops)


def _around(value: Value) -> list[Body]:
    """Outermost first."""
    found, body = [], value.body
    while body is not None:
        found.append(body)
        body = body.parent
    return found[::-1]
