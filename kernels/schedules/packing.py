"""Constant weights, laid out once in the order in which a kernel reads them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..graph.evaluate import evaluate_node
from ..graph.graph import Graph
from ..graph.kinds import VIEWS
from ..graph.node import DType, Node, Shape
from .machine import ceil_div

_COLUMNS = 32
"""So many are moved at a time, which keeps a transposition in the cache."""
_ALIGNMENT = 128
"""A CPU then reads the array where it lies."""


@dataclass(frozen=True)
class Packing:
    """A product's right operand `[..., K, N]` as `[batches, panels, K, vectors * width]`. A vector that would
    cross the end of a row is moved back to end there. Equal packings of one constant have equal contents."""

    nodes: tuple[Node, ...]
    """The constant, and the views that lead from it to the operand."""
    dtype: DType
    width: int
    vectors: int

    @property
    def shape(self) -> Shape:
        operand, panel = self.nodes[-1], self.vectors * self.width
        k, n = operand.shape[-2:]
        return operand.size // (k * n), ceil_div(n, panel), k, panel

    def __call__(self, constant: NDArray[Any]) -> NDArray[Any]:
        batches, panels, k, panel = self.shape
        views, n = list(self.nodes[1:]), self.nodes[-1].shape[-1]
        # A last reshape that keeps the columns may have to copy. It is done for a few columns at a time.
        while views and views[-1].op == "reshape" and self.nodes[len(views) - 1].shape[-1:] == (n,):
            views.pop()
        for view in views:
            constant = evaluate_node(view, [constant])
        raw = np.empty(math.prod(self.shape) * self.dtype.itemsize + _ALIGNMENT, np.uint8)
        packed: NDArray[Any] = np.ndarray(self.shape, self.dtype, raw, -raw.ctypes.data % _ALIGNMENT)
        for number in range(panels):
            size = panel if (number + 1) * panel <= n else self.width
            for offset in range(0, panel, size):
                first = min(number * panel + offset, n - size)
                for start in range(0, size, _COLUMNS):
                    stop = min(start + _COLUMNS, size)
                    columns = constant[..., first + start : first + stop].reshape(batches, k, stop - start)
                    packed[:, number, :, offset + start : offset + stop] = columns
        return packed


def from_constant(graph: Graph, name: str) -> tuple[Node, ...]:
    """The constant that a node shows, and the views on the way. Empty if it shows none, or repeats one."""
    nodes = [graph[name]]
    if graph[graph.storage[name]].op != "constant" or nodes[0].size > graph[graph.storage[name]].size:
        return ()
    while nodes[0].op in VIEWS:
        nodes.insert(0, graph[nodes[0].inputs[0]])
    return tuple(nodes)
