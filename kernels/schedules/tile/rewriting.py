"""The nodes that stand for a product where `map` and `rows` form it, or finish it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...graph.kinds import SOURCES, VIEWS
from ...graph.node import Node, Shape
from ..core import rewritten
from ..products import carried
from ..sections import Subgraph


def as_sums(subgraph: Subgraph, node: Node) -> Subgraph:
    """Each element is the sum over a row of terms."""
    left, right = (subgraph.graph[name] for name in node.inputs)
    *batch, m, n = node.shape
    k, loop = left.shape[-1], (carried(node.dtype).name,) * 2
    factors = [
        replace(_step(node, "left", "reshape", [left], (*batch, m, k, 1)), dtype=left.dtype),
        replace(_step(node, "right", "reshape", [right], (*batch, 1, k, n)), dtype=right.dtype),
    ]
    terms = _step(node, "terms", "multiply", factors, (*batch, m, k, n), loop=loop)
    return _summed(subgraph, node, [*factors, terms], len(batch) + 1)


def partial_sums(node: Node, count: int) -> Node:
    return _step(node, "parts", "input", [], (count, *node.shape))


def from_parts(subgraph: Subgraph, node: Node, parts: Node) -> Subgraph:
    return _summed(subgraph, node, [parts], 0)


def _summed(subgraph: Subgraph, node: Node, earlier: Sequence[Node], axis: int) -> Subgraph:
    terms = earlier[-1]
    total = _step(node, "sum", "sum", [terms], node.shape, axes=(axis,))
    last = replace(node, op="astype", inputs=(total.name,), attrs={"loop": (total.dtype.name,)})
    nodes = [*earlier, total, last]
    members = subgraph.members | {new.name for new in nodes if new.op not in SOURCES | VIEWS}
    machine = subgraph.machine.for_rows_of(terms.shape[axis])
    return Subgraph(rewritten(subgraph.graph, {node.name: nodes}), members, machine)


def _step(node: Node, name: str, op: str, inputs: Sequence[Node], shape: Shape, **attrs: Any) -> Node:
    names = tuple(each.name for each in inputs)
    return Node(f"{node.name}/{name}", op, names, shape, carried(node.dtype), attrs, node.origin)
