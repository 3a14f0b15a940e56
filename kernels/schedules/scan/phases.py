"""What a row goes through, one phase after another, and how a phase reaches what earlier ones hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ...graph.kinds import REDUCTIONS, SCANS
from ...graph.node import Node, Shape
from ..builder import Builder
from ..index import ZERO, Index, Var, flatten, unflatten
from ..ir import Value
from ..lowering import Lowering, Point, Steps
from ..roots import Root
from ..sections import Subgraph


@dataclass(frozen=True)
class View:
    """A node seen as `[outer, width, inner]`. A row runs along the middle axis."""

    outer: int
    width: int
    inner: int

    @staticmethod
    def of_scan(node: Node) -> View:
        axis = node.attrs["axis"]
        return View(math.prod(node.shape[:axis]), node.shape[axis], math.prod(node.shape[axis + 1 :]))

    @property
    def rows(self) -> int:
        return self.outer * self.inner

    def position(self, row: Index, column: Index) -> Index:
        outer, inner = row.divide(self.inner)
        return flatten((outer, column, inner), (self.outer, self.width, self.inner))

    def point(self, shape: Shape, row: Index, column: Index) -> Point:
        axes = range(len(shape) + 1)
        first = next((n for n in axes if math.prod(shape[:n]) == self.outer), None)
        last = next((n for n in reversed(axes) if math.prod(shape[n:]) == self.inner), None)
        if first is None or last is None or first > last:
            return unflatten(self.position(row, column), shape)
        outer, inner = row.divide(self.inner)
        parts = (outer, shape[:first]), (column, shape[first:last]), (inner, shape[last:])
        return tuple(index for flat, extents in parts for index in unflatten(flat, extents))

    def column(self, shape: Shape, row: Index, point: Point) -> Index | None:
        """Where a point lies in a row; None unless it surely does."""
        flat = flatten([index.clamp(0, n - 1) for index, n in zip(point, shape, strict=True)], shape)
        column, rest = (flat - self.position(row, ZERO)).divide(self.inner)
        return column if rest == ZERO and column.low >= 0 and column.high < self.width else None


@dataclass(frozen=True, eq=False)
class Phase:
    """Compute a row of a node. Without a `root` to store or check, it is held on chip."""

    node: Node
    view: View
    root: Root | None = None

    @property
    def scans(self) -> bool:
        return self.root is None and self.node.op in SCANS


@dataclass(frozen=True)
class Probe:
    """A phase lowered without vectors, at the variable `column`."""

    reads: tuple[Phase, ...]
    values: tuple[Value, ...]
    column: Var
    reduced: tuple[Var, ...]
    """The variables of the reductions in it."""


class OtherRowError(Exception):
    """A scan or a reduction is not held, or is needed in another row than the current one."""

    def __init__(self, name: str) -> None:
        self.name = name


class PhaseLowering(Lowering):
    def __init__(
        self,
        subgraph: Subgraph,
        builder: Builder,
        phase: Phase,
        row: Index,
        held: Iterable[Phase],
        fetch: Callable[[Phase, Index], Value],
        lanes_in_rows: bool = False,
    ) -> None:
        super().__init__(subgraph.graph, subgraph.members, builder, subgraph.machine.strict, lanes_in_rows)
        self.phase, self.row, self.fetch = phase, row, fetch
        self.held = {earlier.node.name: earlier for earlier in held}

    def at(self, column: Index) -> tuple[Value, Index | None]:
        """What the phase computes at a column, and the address of a root. A scan gives its term."""
        node, root = self.phase.node, self.phase.root
        point = self.phase.view.point(node.shape, self.row, column)
        if root is None:
            return self.value(node.inputs[0] if self.phase.scans else node.name, point), None
        effect = root.lower(self, point)
        return effect.value, effect.address

    def _steps(self, node: Node, point: Point) -> Steps:
        held = self.held.get(node.name)
        if held and (column := held.view.column(node.shape, self.row, point)) is not None:
            return self.fetch(held, column)
        is_own = node is self.phase.node and self.phase.root is None
        if node.name in self.members and node.op in REDUCTIONS | SCANS and node.size and not is_own:
            raise OtherRowError(node.name)
        return (yield from super()._steps(node, point))
