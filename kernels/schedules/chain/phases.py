"""What a block of rows goes through, one phase after another."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from ...graph.node import Node, Shape
from ..index import Index, unflatten
from ..lowering import Point
from ..roots import Root


@dataclass(frozen=True)
class Rows:
    """A shape seen as rows of `width` elements. If `transposed`, a row is a column in memory."""

    count: int
    width: int
    transposed: bool = False
    span: int = 1
    """How many of the chain's rows each stands for: one, or a whole bundle."""

    def point(self, shape: Shape, row: Index, column: Index) -> Point:
        return unflatten(column * self.count + row if self.transposed else row * self.width + column, shape)


@dataclass(frozen=True, eq=False)
class Held:
    """A node whose rows of the block are kept on chip."""

    node: Node
    rows: Rows


@dataclass(frozen=True, eq=False)
class Fill:
    """Compute a node, row reductions included, and hold it."""

    result: Held


@dataclass(frozen=True, eq=False)
class Scan(Fill):
    """A `cumsum` or a `cumprod` whose axis lies within a row."""

    operand: Held


@dataclass(frozen=True, eq=False)
class Product:
    """Multiply held rows by a matrix that is the same for all of them."""

    result: Held
    operand: Held
    weights: Node
    """`[operand.rows.width, result.rows.width]`, or the reverse if the result is transposed."""

    def weight(self, k: Index, column: Index) -> Point:
        return (column, k) if self.result.rows.transposed else (k, column)


@dataclass(frozen=True, eq=False)
class Emit:
    """Store or check a node."""

    root: Root
    rows: Rows


@dataclass(frozen=True, eq=False)
class Outer:
    """A matmul that sums over the rows, as a weight's gradient does."""

    node: Node
    left: Held
    right: Held


@dataclass(frozen=True, eq=False)
class Total:
    """Combine each column of a node over the rows."""

    node: Node
    source: Node
    rows: Rows
    shape: Shape
    """Of a row. `axes` of it are combined too, afterwards."""
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Scatter:
    """Add the values of a `scatter_add` to a table that starts as zeros."""

    node: Node
    rows: Rows
    """Of the values."""
    first: Node
    """The first of the scatters that share the table, each adding to the one before."""


Phase: TypeAlias = Fill | Product | Emit | Outer | Total | Scatter
