"""Roots: what a kernel must produce. Everything else is computed only as they need it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..graph.graph import Graph
from ..graph.node import Node, Shape
from .builder import BOOL, INT64
from .index import Index, Var, flatten
from .ir import Buffer, Report, Statement, Store, Value
from .lowering import Lowering
from .ranges import value_range

STATUS = Buffer("status", np.dtype(np.int32), (1,), "status")


@dataclass(frozen=True)
class Check:
    """Something that NumPy raises an error for: every element of `operand` must lie in a range."""

    node: str
    operand: str
    low: int
    high: int | None
    problem: str


@dataclass(frozen=True)
class Root:
    """A node to store or to check, over a box of its elements."""

    node: Node
    starts: tuple[int, ...]
    steps: tuple[int, ...]
    shape: Shape
    check: Check | None = None
    code: int = 0
    """What a failed check writes to the status word."""
    in_place: bool = False

    @staticmethod
    def whole(node: Node, check: Check | None = None, code: int = 0, in_place: bool = False) -> Root:
        rank = len(node.shape)
        return Root(node, (0,) * rank, (1,) * rank, node.shape, check, code, in_place)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def lower(self, lowering: Lowering, indices: Sequence[Index]) -> Effect:
        """What to do at a position in the box."""
        node, builder = self.node, lowering.builder
        point = tuple(
            i * step + start for i, start, step in zip(indices, self.starts, self.steps, strict=True)
        )
        value = lowering.value(node.name, point)
        if self.check is None:
            return Effect(self, builder.address(point, node.shape), value)
        builder.node = self.check.node
        value = builder.cast(value, INT64)
        low = self.check.low if node.dtype.kind == "i" else 0  # A huge unsigned index is not a negative one.
        wrong = builder.apply("less", value, builder.literal(low, INT64), dtype=BOOL)
        if self.check.high is not None:
            above = builder.apply("greater", value, builder.literal(self.check.high, INT64), dtype=BOOL)
            wrong = builder.apply("logical_or", wrong, above)
        return Effect(self, flatten(point, node.shape), wrong)


@dataclass(frozen=True)
class Effect:
    """A root at one position."""

    root: Root
    address: Index
    value: Value

    def statement(self, lane: Var, first_lane: Index | None = None, stream: bool = False) -> Statement:
        root = self.root
        if root.check:
            return Report(STATUS, self.value, root.code)
        buffer = Buffer(root.node.name, root.node.dtype, root.node.shape)
        lanes = lane if lane in self.address.variables else None
        return Store(buffer, self.address, self.value, lanes, first_lane, stream and not root.in_place)


def checks(graph: Graph, members: Sequence[str]) -> tuple[Check, ...]:
    """The checks that a group owes. They cover whole operands, however little of a result is used."""
    found = []
    for node in (graph[name] for name in members):
        indices = node.inputs[1 if node.op == "gather" else 2 :]
        if node.op in ("gather", "scatter_add") and all(graph[name].size for name in indices):
            for operand, extent in zip(indices, graph[node.inputs[0]].shape, strict=False):
                problem = f"an index is out of range for an axis of size {extent}"
                found.append(Check(node.name, operand, -extent, extent - 1, problem))
        elif node.op == "power" and node.size and node.dtype.kind == graph[node.inputs[1]].dtype.kind == "i":
            problem = "integers cannot be raised to negative integer powers"
            found.append(Check(node.name, node.inputs[1], 0, None, problem))
    return tuple(check for check in found if not _known_to_pass(graph, check))


def _known_to_pass(graph: Graph, check: Check) -> bool:
    known = value_range(graph, check.operand)
    return known.low >= check.low and (check.high is None or known.high <= check.high)
