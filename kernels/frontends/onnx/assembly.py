"""From an open model to a graph."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...errors import Error, ModelError
from ...graph import trees
from ...graph.arguments import ArraySlot, Fixed, NamedArguments
from ...graph.graph import Graph
from ...graph.kinds import HOST
from ...graph.node import Node
from ...graph.signature import Known, Memory, Output, Signature, Structure
from ..tracing.naming import named_nodes
from ..tracing.outputs import exclusive
from ..tracing.recorder import Recorder, Value, ancestors, recording
from ..tracing.scopes import Scope, Scopes
from ..tracing.tracer import Tracer
from . import naming
from .files import Model
from .inputs import Input, index_limits, model_inputs, seeded
from .naming import plain
from .support import obstacles, unsupported
from .table import Array, Unsupported, is_known
from .walk import NeedsInputs, Walk

_MAX_PINNED = 64
"""The most elements of an input that may decide shapes. A larger one is data."""


def imported(model: Model, examples: Mapping[str, Any], sizes: Mapping[str, int]) -> Graph:
    if found := obstacles(model.proto):
        raise unsupported(model.label, found | _surveyed(model, examples, sizes))
    inputs = model_inputs(model.proto.graph, model.label, examples, sizes)
    pinned: set[str] = set()
    while True:
        recorder = Recorder(Scopes(frozenset()), "", owns_constants=True)
        with recording(recorder):
            walk = Walk(model, recorder)
            sources = {
                recorder.add("input", (), each.shape, each.dtype): each
                for each in inputs
                if each.name not in pinned
            }
            arrays: dict[str, Any] = {each.name: each.example for each in inputs}
            arrays |= {each.name: Tracer.holding(value, range(value.ndim)) for value, each in sources.items()}
            try:
                return _assembled(model, walk, walk.run(arrays), inputs, sources)
            except NeedsInputs as error:
                needed = [sources[value] for value in ancestors([error.value]) if value in sources]
                _check_pinning(needed, model.label, error.place)
                pinned.update(each.name for each in needed)


def _surveyed(model: Model, examples: Mapping[str, Any], sizes: Mapping[str, int]) -> Counter[str]:
    """The refusals that only a walk finds, so that one message has them too."""
    recorder = Recorder(Scopes(frozenset()), "", owns_constants=True)
    with recording(recorder):
        walk, arrays = Walk(model, recorder), dict[str, Array]()
        with suppress(Error, Unsupported):
            for each in model_inputs(model.proto.graph, model.label, examples, sizes):
                traced = Tracer.holding(recorder.add("input", (), each.shape, each.dtype), None)
                may_decide = each.example is not None and each.example.size <= _MAX_PINNED
                arrays[each.name] = each.example if may_decide else traced
        return walk.survey(arrays)


def _check_pinning(needed: Sequence[Input], label: str, place: str) -> None:
    problem = f"{label}: the shape, the indices or the branch of {place} depend on the values in"
    for each in needed:
        if each.example is None or each.example.size > _MAX_PINNED:
            raise ModelError(
                f"{problem} the input {plain(each.name)!r}. A graph is fixed before it runs, so that input "
                f"needs an example of at most {_MAX_PINNED} elements, whose values are then built in."
            )
    if not needed:
        raise ModelError(f"{problem} a tensor that is computed only when the model runs.")


def _assembled(
    model: Model, walk: Walk, results: Sequence[Any], inputs: Sequence[Input], sources: Mapping[Value, Input]
) -> Graph:
    names = [output.name for output in model.proto.graph.output]
    if not names or any(result is None for result in results):
        raise ModelError(f"{model.label} is not valid: it has no outputs, or one that is left out.")
    outputs: list[tuple[str, Value]] = []
    taken: set[Value] = set()

    def leaf(result: Array, path: str) -> Known | Output:
        if is_known(result):
            return Known(result)
        outputs.append((plain(path, 200), exclusive(result.read(), taken, None)))
        return Output(len(outputs) - 1)

    returned = trees.describe(dict(zip(names, results, strict=True)), "", leaf)
    live = ancestors([*sources, *(value for _, value in outputs)])
    nodes = _nodes(walk, live, {value: plain(each.name, 200) for value, each in sources.items()})
    traced = {each.name for each in sources.values()}
    forms = tuple(
        ArraySlot(each.shape, each.dtype) if each.name in traced else Fixed(each.example) for each in inputs
    )
    arguments = NamedArguments(inspect.Signature(), forms, tuple(each.name for each in inputs))
    signature = Signature(
        tuple(nodes[value].name for value in sources),
        tuple(label for label, _ in outputs),
        tuple(node for node in nodes.values() if node.op in HOST),
        None,
        Memory(tuple(range(len(sources))), (), (), {}, {}),
        Structure(arguments, returned),
    )
    limits = index_limits(live)
    return Graph(
        model.name,
        tuple(nodes.values()),
        signature.names,
        tuple(nodes[value].name for _, value in outputs),
        (),
        {nodes[value].name: value.example for value in live if value.op == "constant"},
        tuple(
            seeded(each, place, limits.get(value)) if each.example is None else each.example
            for place, (value, each) in enumerate(sources.items())
        ),
        signature,
    )


def _nodes(walk: Walk, live: Sequence[Value], paths: Mapping[Value, str]) -> dict[Value, Node]:
    """A lone node is named after its operator, `relu_1`. Several get it as a scope, `softmax/exp_1`."""
    alive: Collection[Value] = set(live)
    last: dict[Value, Value] = {}
    for op_type, made in walk.operations:
        members = [value for value in made if value in alive]
        if len(members) == 1:
            members[0].stem = naming.stem(op_type)
        elif members:
            scope = Scope(naming.stem(op_type), members[0].scope)
            for value in members:
                value.scope = scope
            last |= {value: unit[-1] for unit in naming.units(members) if len(unit) > 1 for value in unit}
    nodes = named_nodes(live, paths)
    return nodes | {value: replace(nodes[value], unit=nodes[end].name) for value, end in last.items()}
