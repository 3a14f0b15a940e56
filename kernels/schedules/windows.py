"""Recognises the convolutions and pools among products and reductions: those that read sliding windows."""

from __future__ import annotations

from ..graph.graph import Graph
from ..graph.kinds import VIEWS
from ..graph.node import Node
from ..graph.ops import ELEMENTWISE

_MOST_TERMS = 49
_NEAR = 40
"""Nodes: those of a few layers."""
_PLAIN = frozenset({"sum", "prod", "min", "max", "any", "all"})


def is_windowed(graph: Graph, name: str, through: int = 0) -> bool:
    """Whether a node shows sliding windows, perhaps behind other views and `through` elementwise nodes."""
    while graph[name].op in VIEWS and graph[name].op != "window":
        name = graph[name].inputs[0]
    node = graph[name]
    if through and node.op in ELEMENTWISE:
        return any(is_windowed(graph, each, through - 1) for each in node.inputs)
    return node.op == "window"


def follows_windows(graph: Graph, name: str) -> bool:
    """Whether a convolution or a pool lies shortly before a node, along the largest operands."""
    node = graph[name]
    for _ in range(_NEAR):
        if node.op == "window" or not node.inputs:
            break
        operands = [graph[each] for each in node.inputs]
        node = max(operands, key=lambda each: (graph[graph.storage[each.name]].op != "constant", each.size))
    return node.op == "window"


def is_small_window(graph: Graph, node: Node) -> bool:
    """Whether a reduction is written out term by term, as a stencil would be. It then has no rows."""
    is_plain = node.op in _PLAIN or (node.op == "mean" and node.dtype.kind == "f")
    return (
        is_plain
        and node.size < graph[node.inputs[0]].size <= _MOST_TERMS * node.size
        and is_windowed(graph, node.inputs[0], through=2)
    )
