"""Takes apart what has a few fields stacked ahead of its rows, as `[fields, elements, nodes]`.

The rows of one element then lie far apart, and yet read each other. With a product for each field, and the
sums over fields written out, they are one row of a chain.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from ...graph.graph import Graph
from ...graph.node import Node, Shape
from ..core import rewritten
from ..sections import Subgraph
from .structure import COMBINATIONS, MOST_FIELDS

_FEW_TERMS = 16


def is_tiny_batch(graph: Graph, product: Node) -> bool:
    """Whether a batch of products is of matrices so small that each sum can be written out."""
    depth = graph[product.inputs[0]].shape[-1]
    is_tiny = 0 < depth <= _FEW_TERMS and min(product.shape[-2:]) <= _FEW_TERMS
    return is_tiny and math.prod(product.shape[:-2]) > max(*product.shape[-2:], MOST_FIELDS)


def unstacked(subgraph: Subgraph) -> tuple[Subgraph, int] | None:
    """And how many rows it has. None if nothing is stacked."""
    graph = subgraph.graph
    nodes = [graph[name] for name in sorted(subgraph.members, key=graph.position.__getitem__)]
    products = [node for node in nodes if node.op == "matmul"]
    plain = [node for node in products if len(node.shape) == 2]
    if any(graph[node.inputs[0]].dtype.char not in "fd" or not node.size for node in products):
        return None
    if not plain or not all(is_tiny_batch(graph, node) for node in products if node not in plain):
        return None
    shapes = {graph[name].shape for node in nodes for name in (node.name, *node.inputs)}
    heights = [node.shape[0] for node in plain]
    counts = (
        n for shape in shapes for n in shape[:-1] if n * MOST_FIELDS >= max(heights) and n > MOST_FIELDS
    )
    count = min((n for n in counts if math.gcd(n, *heights) == n), default=0)
    if not count:
        return None

    replaced = {}
    for node in nodes:
        parts = _Parts(graph, node)
        if node in plain and node.shape[0] > count:
            replaced[node.name] = parts.by_field(count)
        elif node.op == "matmul" and node not in plain:
            replaced[node.name] = parts.by_term()
        elif _is_over_fields(graph, node, count):
            replaced[node.name] = parts.by_element()
    if not replaced and not any(count in node.shape[1:-1] for node in nodes):
        return None
    added = {new.name for own in replaced.values() for new in own if new.op not in ("slice", "reshape")}
    return Subgraph(rewritten(graph, replaced), subgraph.members | added, subgraph.machine), count


def _is_over_fields(graph: Graph, node: Node, count: int) -> bool:
    if node.op not in ("sum", "prod", "min", "max") or not node.attrs["axes"]:
        return False
    source, axes = graph[node.inputs[0]], node.attrs["axes"]
    is_short = 1 < math.prod(source.shape[axis] for axis in axes) <= _FEW_TERMS
    is_float = node.dtype.char in "fd"
    return is_short and node.dtype == source.dtype and is_float and count in source.shape[max(axes) + 1 :]


class _Parts:
    """Each method gives the nodes that stand for one."""

    def __init__(self, graph: Graph, node: Node) -> None:
        self.node, self.inputs = node, [graph[name] for name in node.inputs]
        self._made: list[Node] = []

    def by_field(self, count: int) -> list[Node]:
        (left, right), (height, width) = self.inputs, self.node.shape
        fields = (self._slice(left, {0: start}, count) for start in range(0, height, count))
        products = [self._add("matmul", [field, right], (count, width)) for field in fields]
        self._add("concatenate", products, self.node.shape, axis=0)
        return self._named()

    def by_term(self) -> list[Node]:
        (left, right), last = self.inputs, len(self.node.shape) - 1
        terms = (
            self._combined("multiply", self._slice(left, {last: k}), self._slice(right, {last - 1: k}))
            for k in range(left.shape[-1])
        )
        reduce(lambda a, b: self._combined("add", a, b), terms)
        return self._named()

    def by_element(self) -> list[Node]:
        (source,), axes = self.inputs, self.node.attrs["axes"]
        places = np.ndindex(*(source.shape[axis] for axis in axes))
        slices = (self._slice(source, dict(zip(axes, place, strict=True))) for place in places)
        terms = (self._add("reshape", [each], self.node.shape) for each in slices)
        reduce(lambda a, b: self._combined(COMBINATIONS[self.node.op], a, b), terms)
        return self._named()

    def _named(self) -> list[Node]:
        return [*self._made[:-1], replace(self._made[-1], name=self.node.name)]

    def _slice(self, source: Node, starts: dict[int, int], length: int = 1) -> Node:
        shape = tuple(length if axis in starts else extent for axis, extent in enumerate(source.shape))
        offsets = tuple(starts.get(axis, 0) for axis in range(len(shape)))
        return self._add("slice", [source], shape, starts=offsets, steps=(1,) * len(shape))

    def _combined(self, op: str, a: Node, b: Node) -> Node:
        return self._add(op, [a, b], self.node.shape, loop=(self.node.dtype.name,) * 2)

    def _add(self, op: str, inputs: Sequence[Node], shape: Shape, **attrs: object) -> Node:
        name, names = f"{self.node.name}/{op}{len(self._made)}", tuple(each.name for each in inputs)
        self._made.append(replace(self.node, name=name, op=op, inputs=names, shape=shape, attrs=attrs))
        return self._made[-1]
