"""From the record of a finished trace to a graph."""

from __future__ import annotations

import numpy as np

from ...graph.graph import Graph
from ...graph.host import Guards
from ...graph.kinds import HOST
from ...graph.node import Origin
from ...graph.sharing import share_elements, significant_strides
from ...graph.signature import Memory, Signature, Structure
from .inputs import Inputs
from .loops import bodies_together, live_in_loops, loops_of
from .naming import named_nodes
from .outputs import Outputs
from .ownership import drop_copies
from .recorder import Recorder, Value, ancestors, refusal, require_outside_steps


def assemble(name: str, recorder: Recorder, inputs: Inputs, outputs: Outputs) -> Graph:
    paths = {leaf.value: leaf.path for leaf in inputs.leaves if leaf.value is not None}
    live = _live(recorder, inputs, outputs, [*paths, *recorder.guards])
    live = bodies_together(live) if recorder.bodies else live
    nodes = named_nodes(live, paths)
    names = tuple(nodes[value].name for value in paths)
    guards = None
    if recorder.guards:
        guards = Guards(
            tuple(nodes[value] for value in ancestors(recorder.guards)),
            {nodes[value].name: guard for value, guard in recorder.guards.items()},
            {nodes[value].name: value.example for value in paths if value.op == "parameter"},
        )
    signature = Signature(
        names,
        tuple(outputs.labels),
        tuple(node for value, node in nodes.items() if node.op in HOST and not value.from_arrays),
        guards,
        _memory(recorder, inputs, outputs),
        Structure(inputs.arguments(), outputs.tree),
    )
    return Graph(
        name,
        tuple(nodes.values()),
        names,
        tuple(nodes[value].name for value in outputs.values),
        tuple((names[place], nodes[value].name) for place, value in outputs.writes.items()),
        {nodes[value].name: value.example for value in live if value.op == "constant"},
        inputs.examples(),
        signature,
        loops=loops_of(recorder, nodes),
    )


def _live(recorder: Recorder, inputs: Inputs, outputs: Outputs, kept: list[Value]) -> list[Value]:
    leaving = [*outputs.values, *outputs.writes.values()]
    require_outside_steps(leaving)
    live = live_in_loops([*kept, *leaving], recorder)
    if not any(value.op == "launch" for value in live):
        return live
    finals = {
        argument: final
        for place, final in outputs.writes.items()
        if (argument := inputs.leaves[place].value) and not inputs.storages[place].aliases
    }
    drop_copies(live, leaving, finals)
    return live_in_loops([*kept, *leaving], recorder)


def _memory(recorder: Recorder, inputs: Inputs, outputs: Outputs) -> Memory:
    touched = tuple(place for place, storage in inputs.storages.items() if storage.version)
    layouts = recorder.fixed_layouts
    for sources, storage, version in recorder.layout_choices:
        if storage.version > version or any(alias.target.version for alias in storage.aliases):
            layouts |= sources
    return Memory(
        tuple(inputs.arrays),
        tuple(outputs.writes),
        touched,
        {pair: overlap for pair, overlap in inputs.shared.items() if set(pair) & set(touched)},
        {place: significant_strides(array) for place, array in inputs.arrays.items() if layouts >> place & 1},
        tuple(place for place, array in inputs.arrays.items() if array.dtype.kind == "c"),
    )


def check_closed_over(recorder: Recorder, inputs: Inputs, origin: Origin | None) -> None:
    """A constant is copied once, so it would miss the writes to an argument that is the same memory."""
    for place, array in inputs.arrays.items():
        if inputs.storages[place].version and isinstance(array, np.ndarray):
            for other in recorder.closed_over.values():
                if np.may_share_memory(array, other) and share_elements(array, other):
                    raise refusal(
                        f"The function writes to `{inputs.leaves[place].path}`, and also reads the same "
                        "memory through a global or closed-over array.",
                        "Read it through the argument only, or pass a copy.",
                        origin,
                    )
