"""What is summed over the rows leaves each work-group as a partial result, which a later launch adds up."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ...graph.kinds import SOURCES, VIEWS
from ...graph.node import Node, Shape
from ..core import rewritten
from ..ir import Buffer
from ..products import carried
from ..sections import Subgraph
from .phases import Outer, Phase, Scatter, Total
from .structure import Structure


def partials(structure: Structure, groups: int, tables: int) -> dict[Phase, Buffer]:
    """`tables` is how many copies a scatter has: one for each work-group, or one for all."""
    found: dict[Phase, Buffer] = {}
    for phase in structure.phases:
        match phase:
            case Outer(node):
                found[phase] = Buffer(f"{node.name}/parts", carried(node.dtype), (groups, *node.shape))
            case Total(node, shape=shape):
                dtype = node.dtype if node.dtype.kind == "b" else carried(node.dtype)
                found[phase] = Buffer(f"{node.name}/parts", dtype, (groups, *shape))
            case Scatter(first=first):
                found[phase] = Buffer(f"{first.name}/parts", carried(first.dtype), (tables, *first.shape))
    return found


def remainder(structure: Structure, parts: Mapping[Phase, Buffer]) -> Subgraph:
    """The group without its local nodes, and with each total made from its partial results."""
    subgraph = structure.subgraph
    replaced = {}
    for phase, buffer in parts.items():
        assert isinstance(phase, Outer | Total | Scatter)
        replaced[phase.node.name] = _finished(phase, buffer)
    added = {new.name for nodes in replaced.values() for new in nodes if new.op not in SOURCES | VIEWS}
    members = (subgraph.members - structure.local) | added
    return Subgraph(rewritten(subgraph.graph, replaced), members, subgraph.machine)


def _finished(phase: Outer | Total | Scatter, buffer: Buffer) -> list[Node]:
    node, dtype = phase.node, buffer.dtype
    is_shared = isinstance(phase, Scatter) and phase.first is not node
    nodes = [] if is_shared else [Node(buffer.name, "input", (), buffer.shape, dtype)]

    def add(op: str, inputs: tuple[str, ...], shape: Shape, **attrs: object) -> str:
        nodes.append(
            replace(
                node, name=f"{node.name}/{op}", op=op, inputs=inputs, shape=shape, dtype=dtype, attrs=attrs
            )
        )
        return nodes[-1].name

    op, axes = (
        (node.op, (0, *(axis + 1 for axis in phase.axes))) if isinstance(phase, Total) else ("sum", (0,))
    )
    kept = tuple(extent for axis, extent in enumerate(buffer.shape) if axis not in axes)
    value = add("sum" if op == "mean" else op, (buffer.name,), kept, axes=axes)
    if isinstance(phase, Outer) and len(kept) > 2:  # In the order of tensor cores' registers.
        order = (0, 3, 1, 4, 2)
        value = add("transpose", (value,), tuple(kept[axis] for axis in order), axes=order)
    value = add("reshape", (value,), node.shape)
    if isinstance(phase, Total) and op == "mean":
        count = add("literal", (), (), value=phase.source.size // node.size)
        value = add("divide", (value, count), node.shape, loop=(dtype.name,) * 2)
    if isinstance(phase, Scatter):
        value = add("add", (phase.first.inputs[0], value), node.shape, loop=(dtype.name,) * 2)
    return [*nodes, replace(node, op="astype", inputs=(value,), attrs={"loop": (dtype.name,)})]
