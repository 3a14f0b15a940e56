"""Lowering within one row, or one bundle of rows, where held nodes come from the chip."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...graph.graph import Graph
from ...graph.kinds import REDUCTIONS
from ...graph.node import Node, Shape
from ..builder import Builder
from ..index import ZERO, Index, flatten
from ..ir import Value
from ..lowering import Lowering, Point, Steps
from ..products import is_whole
from .phases import Emit, Fill, Held, Rows, Scatter, Total

Fetch = Callable[[Held, Index, Index | None], Value]
"""A held node's value at a column, in this row of the current bundle or else in the current row."""


@dataclass(frozen=True)
class Bundle:
    """Neighbouring rows that are always in one block, and so may read each other: a ray's samples."""

    number: Index
    """Of the current one."""
    span: int


class OtherRowError(Exception):
    """A node that cannot be computed inline is not held, or is needed in another row than the current one."""

    def __init__(self, name: str) -> None:
        self.name = name


class RowLowering(Lowering):
    def __init__(
        self,
        graph: Graph,
        members: Collection[str],
        builder: Builder,
        strict: bool,
        held: Mapping[str, Held],
        row: Index,
        fetch: Fetch,
        lanes_in_rows: bool = False,
        bundle: Bundle | None = None,
    ) -> None:
        super().__init__(graph, members, builder, strict, lanes_in_rows)
        self.held, self.row, self.fetch, self.bundle = held, row, fetch, bundle
        self._making: Node | None = None

    def at(self, node: Node, rows: Rows, column: Index) -> Value:
        return self.value(node.name, rows.point(node.shape, self.row, column))

    def of_phase(self, phase: Fill | Emit | Total | Scatter, column: Index) -> tuple[Value, Index | None]:
        """What a phase computes at a column, and for one that writes to global memory, the address."""
        match phase:
            case Fill(result):
                self._making = result.node if result.node.op in REDUCTIONS else None
                return self.at(result.node, result.rows, column), None
            case Emit(root, rows):
                effect = root.lower(self, rows.point(root.shape, self.row, column))
                return effect.value, effect.address
            case Total():
                value = self.at(phase.source, phase.rows, column)
                if phase.node.op != "mean" or phase.node.dtype.kind != "f":
                    value = self.builder.cast(value, phase.node.dtype)
                return value, column
        values = self.graph[phase.node.inputs[1]]
        point = phase.rows.point(values.shape, self.row, column)
        target = self.scattered(phase.node, point)
        return self.value(values.name, point), flatten(target, phase.node.shape).clamp(0, phase.node.size - 1)

    def _steps(self, node: Node, point: Point) -> Steps:
        held = self.held.get(node.name)
        if held and (place := self._place(held, point)):
            return self.fetch(held, *place)
        if node.name in self.members and is_whole(node) and node is not self._making:
            raise OtherRowError(node.name)
        if self.bundle and node.op == "reshape":  # In an arm that is not taken, it could leave the bundle.
            point = _inside(point, node.shape)
        if node.op == "gather" and node.size and node.name in self.members and self._counting(node):
            return (yield node.inputs[0], self._gathered(node, point))
        return (yield from super()._steps(node, point))

    def _counting(self, gather: Node) -> list[int]:
        """The axes whose index is `arange`, as in `x[np.arange(len(x)), labels]`."""
        known = (self.graph.constants.get(name) for name in gather.inputs[1:])
        return [
            axis
            for axis, index in enumerate(known)
            if index is not None
            and index.size == self.graph[gather.inputs[0]].shape[axis]
            and np.array_equal(index.ravel(), np.arange(index.size))
        ]

    def _gathered(self, gather: Node, point: Point) -> Point:
        """Where a gather reads. An index that counts is not loaded, so it is seen to stay in its row."""
        base, indices = self.graph[gather.inputs[0]], gather.inputs[1:]
        scatter = replace(base, inputs=(base.name, gather.name, *indices))
        found = list(self.scattered(scatter, point))
        rank = len(point) - len(base.shape) + len(indices)
        for axis in self._counting(gather):
            shape = self.graph[indices[axis]].shape
            own = zip(_inside(point[rank - len(shape) : rank], shape), shape, strict=True)
            found[axis] = flatten([ZERO if extent == 1 else index for index, extent in own], shape)
        return tuple(found)

    def _place(self, held: Held, point: Point) -> tuple[Index, Index | None] | None:
        shape, rows = held.node.shape, held.rows
        flat = flatten(_inside(point, shape), shape)
        if rows.count == self.row.high + 1 and (column := self._column(rows, flat)) is not None:
            return column, None
        if self.bundle is None or rows.transposed:
            return None
        size = rows.width * self.bundle.span // rows.span
        number, within = flat.divide(size)
        if number != self.bundle.number:
            return None
        line, column = within.divide(rows.width)
        return column, line

    def _column(self, rows: Rows, flat: Index) -> Index | None:
        if rows.transposed:
            column, rest = (flat - self.row).divide(rows.count)
            if rest.low or rest.high:
                return None
        else:
            column = flat - self.row * rows.width
        # An index that was loaded may depend on the row, and still stay within it.
        return column if column.low >= 0 and column.high < rows.width else None


def _inside(point: Point, shape: Shape) -> Point:
    return tuple(index.clamp(0, max(extent - 1, 0)) for index, extent in zip(point, shape, strict=True))
