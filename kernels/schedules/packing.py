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
        for view in self.nodes[1:]:
            constant = evaluate_node(view, [constant])
        batches, panels, k, panel = self.shape
        n = constant.shape[-1]
        operand, whole = constant.reshape(batches, k, n), n // panel
        raw = np.empty(math.prod(self.shape) * self.dtype.itemsize + _ALIGNMENT, np.uint8)
        packed: NDArray[Any] = np.ndarray(self.shape, self.dtype, raw, -raw.ctypes.data % _ALIGNMENT)
        packed[:, :whole] = operand[..., : whole * panel].reshape(batches, k, whole, panel).swapaxes(1, 2)
        for vector in range(self.vectors if whole < panels else 0):
            first = min(whole * panel + vector * self.width, n - self.width)
            lanes = slice(vector * self.width, (vector + 1) * self.width)
            packed[:, whole, :, lanes] = operand[..., first : first + self.width]
        return packed


def from_constant(graph: Graph, name: str) -> tuple[Node, ...]:
    """The constant that a node shows, and the views on the way. Empty if it shows none, or repeats one."""
    nodes = [graph[name]]
    if graph[graph.storage[name]].op != "constant" or nodes[0].size > graph[graph.storage[name]].size:
        return ()
    while nodes[0].op in VIEWS:
        nodes.insert(0, graph[nodes[0].inputs[0]])
    return tuple(nodes)
