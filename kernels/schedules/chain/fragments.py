"""Rows in the registers of a warp, laid out as its matrix instructions take and give them.

Work-item `4 * g + t` of a warp has rows `g` and `g + 8` of each tile of 16, and in them the `t`-th vector of
every chunk of four. The instructions number columns otherwise; the weights are packed to make up for it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..builder import Builder
from ..index import ZERO, Index, Var
from ..ir import Bind, Statement, Value
from ..machine import WARP, ceil_div
from ..scope import Scope, below
from .block import RowBlock
from .holding import OtherRowError, RowLowering
from .phases import Held

HALF, SINGLE, WORD = np.dtype(np.float16), np.dtype(np.float32), np.dtype(np.uint32)
WIDEST = 128
"""A wider value is not kept in registers."""


@dataclass(frozen=True)
class Line:
    """One of a work-item's rows."""

    index: Index
    """In the block."""
    row: Var


class Fragments:
    def __init__(self, block: RowBlock, lanes: int, tiles: int) -> None:
        self.block, self.lanes, self.chunk = block, lanes, 4 * lanes
        self.builder, self.scope = Builder(lanes), Scope(branching=False)
        self.warp, self.thread = block.machine.item.index.divide(WARP)
        self.g, self.t = self.thread.divide(4)
        first, last = self.warp * 16 * tiles + self.g, block.structure.count - 1
        self.lines = [Line(first + 8 * number, Var(f"row{number}", last)) for number in range(2 * tiles)]
        self.values: dict[tuple[Held, Line, int], Value] = {}
        """By chunk."""

    def bind_rows(self) -> Iterator[Statement]:
        block = self.block
        return (Bind(line.row, (block.first + line.index).clamp(0, line.row.high)) for line in self.lines)

    def exists(self, line: Line) -> Index:
        return below(self.block.first + line.index, self.block.structure.count)

    def chunks(self, width: int) -> range:
        return range(ceil_div(width, self.chunk))

    def column(self, chunk: Index | int) -> Index:
        return (ZERO + chunk) * self.chunk + self.t * self.lanes + self.builder.lane.index

    def lowering(self, reads: Sequence[Held], line: Line) -> RowLowering:
        """It raises OtherRowError for a column that another work-item has."""

        def fetch(held: Held, column: Index, other_row: Index | None) -> Value:
            chunk, rest = divmod((distance := column - self.column(0)).offset, self.chunk)
            if other_row or distance.terms or rest or (held, line, chunk) not in self.values:
                raise OtherRowError(held.node.name)
            return self.values[held, line, chunk]

        return self.block.structure.lowering(self.builder, reads, line.row, fetch)

    def fetched(self, held: Held, line: Line, chunk: Index | int) -> Value:
        """From its array, with zeros past the end of the row."""
        width, column = held.rows.width, self.column(chunk)
        value = self.block.fetch(self.builder, held, line.index, column.clamp(0, width - 1))
        return self.or_zero([below(column, width)], value)

    def or_zero(self, tests: Sequence[Index], value: Value) -> Value:
        return self.builder.choose(tests, value, self.builder.literal(0, value.dtype))
