"""An array node as a launch of a kernel, so that one analysis and one rewriting serve both kinds of node."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from ...errors import FusionError, Refusal
from ...frontends.opencl.calls import Argument, MemoryArgument, Range, ValueArgument
from ...frontends.opencl.syntax import Block, Function, Routine
from ...frontends.opencl.types import VOID
from ...graph.evaluate import host_values
from ...graph.graph import Graph
from ...graph.kinds import ACCUMULATIONS
from ...graph.node import Node
from ..builder import MAX_VALUES, Builder, TooLargeError, closure
from ..index import Var, unflatten
from ..lowering import Lowering
from ..roots import checks
from .array_body import Body, by_value, identifier, pointer_to

_SHORT_ROW = 32
"""A row that each of its elements may reduce again."""
_LONG_ROW, _MANY_ROWS = 4096, 256


@dataclass(frozen=True)
class ArrayLaunch:
    routine: Routine
    range: Range
    """One work-item for each element of the root, in C order."""
    arguments: tuple[Argument, ...]
    """Argument i is the whole of operand i. A host node is passed as the bytes of its dtype."""
    operands: tuple[str, ...]
    """The values that it loads, the host nodes, and last the root, which it stores."""


_launches: WeakKeyDictionary[Graph, dict[tuple[tuple[str, ...], bool], ArrayLaunch]] = WeakKeyDictionary()


def array_launch(graph: Graph, members: Collection[str], root: str, strict: bool) -> ArrayLaunch:
    """The launch that stores `root`, computing the `members` that it needs and loading all else.

    Equal requests give the same object. Raises FusionError for what one work-item cannot do alone.
    """
    needed = _needed(graph, frozenset(members), root)
    known = _launches.setdefault(graph, {})
    if (needed, strict) not in known:
        known[needed, strict] = _launch(graph, needed, strict)
    return known[needed, strict]


def _needed(graph: Graph, members: frozenset[str], root: str) -> tuple[str, ...]:
    """In the graph's order, so the root is last."""
    found, pending = {root}, [root]
    while pending:
        fresh = members.intersection(graph.operands[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return tuple(sorted(found, key=graph.position.__getitem__))


def _launch(graph: Graph, members: tuple[str, ...], strict: bool) -> ArrayLaunch:
    root = graph[members[-1]]
    if apart := [name for name in members if graph[name].op in ACCUMULATIONS]:
        reason = "{} needs a schedule of its own, since each of its elements depends on many."
        raise FusionError(tuple(_refusal(name, reason.format(name)) for name in apart))
    if unchecked := dict.fromkeys(check.node for check in checks(graph, members)):
        reason = "{} must report a value that is out of range, which a hand-written kernel's group cannot do."
        raise FusionError(tuple(_refusal(name, reason.format(name)) for name in unchecked))
    stored = pointer_to(root, const=False)
    if root.size == 0:
        idle = Function(identifier(root.name), VOID, (stored,), Block(), contracts=False, origin=root.origin)
        return ArrayLaunch(Routine(idle), Range((0, 1, 1)), (MemoryArgument(0, 0, 0),), (root.name,))

    item = Var("item", root.size - 1)
    lowering = Lowering(graph, frozenset(members), Builder(limit=MAX_VALUES), strict)
    try:
        result = lowering.value(root.name, unflatten(item.index, root.shape))
    except TooLargeError:
        reason = (
            f"{root.name} would take more than {MAX_VALUES:,} operations, "
            "since a value is computed again at every place where it is read."
        )
        raise FusionError((Refusal("array", members, reason, "Fuse fewer array operations."),)) from None
    _check_reductions(lowering, root)

    values = closure([result])
    loaded = dict.fromkeys(value.detail.name for value in values if value.op == "load")
    scalars = dict.fromkeys(value.detail for value in values if value.op == "scalar")
    parameters = {name: pointer_to(graph[name], const=True) for name in loaded}
    parameters |= {name: by_value(graph[name]) for name in scalars} | {root.name: stored}
    body = Body(graph, root, item, result, parameters).write(lowering.columns)
    kernel = Function(
        identifier(root.name), VOID, tuple(parameters.values()), body, contracts=False, origin=root.origin
    )
    examples = host_values(graph, graph.examples) if scalars else {}
    arguments = tuple(
        ValueArgument(place, np.asarray(examples[name], graph[name].dtype).tobytes())
        if name in scalars
        else MemoryArgument(place, 0, graph[name].nbytes)
        for place, name in enumerate(parameters)
    )
    return ArrayLaunch(Routine(kernel), Range((root.size, 1, 1)), arguments, tuple(parameters))


def _check_reductions(lowering: Lowering, root: Node) -> None:
    """A work-item walks a whole row by itself, for each element of the root that needs the row."""
    columns, reasons = frozenset(lowering.columns.values()), {}
    for node, point in lowering.reductions:
        length = lowering.graph[node.inputs[0]].size // node.size
        if any(index.variables & columns for index in point):
            reasons[node.name] = f"{node.name} is reduced again, so all of it must be finished first."
        elif root.size > node.size and length > _SHORT_ROW:
            reasons[node.name] = (
                f"Beside a hand-written kernel, each element of {root.name} would compute {node.name} again, "
                f"from a row of {length:,}."
            )
        elif length > _LONG_ROW and node.size < _MANY_ROWS:
            reasons[node.name] = (
                f"Beside a hand-written kernel, one work-item would reduce a whole row of {node.name}, "
                f"and its rows are long ({length:,}) and few ({node.size:,})."
            )
    if reasons:
        raise FusionError(tuple(_refusal(name, reason) for name, reason in reasons.items()))


def _refusal(node: str, reason: str) -> Refusal:
    return Refusal("array", (node,), reason, f"Leave {node} out, or fuse it with array operations only.")
