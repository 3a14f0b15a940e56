"""Sweeps on a GPU. Neighbouring work-items have neighbouring columns, and a work-group only a few rows."""

from __future__ import annotations

from ..builder import Builder
from ..index import ZERO, Index, Var, constant
from ..ir import Barrier, Bind, Block, Declare, Loop, MultiplyAdd, Nest, Register, Statement, Value
from ..machine import ceil_div
from ..scope import Scope, below
from .block import RowBlock
from .elements import Columns, ElementChain
from .phases import Held, Product
from .storage import GPU_BYTES
from .structure import Structure
from .sweeps import Pools, Sweep

_SUM_BYTES = 384
"""Of a work-item's registers."""
_PAIRED = 32
"""From this width on, a work-item has two columns of a product, which halves its reads of local memory."""
_UNROLLED = 4


class GpuElements(ElementChain):
    """A work-item forms all of a sweep's products at its column, and goes on from their registers."""

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure)
        self.pools = Pools(structure, self.sweeps, _pitch, with_products=False)
        room = min(self.machine.device.local_memory_bytes, GPU_BYTES) - 64 * len(self.pools.lengths)
        items = max(ceil_div(sweep.width, _columns(sweep)) for sweep in self.sweeps if sweep.products)
        wanted = max((self.machine.item.high + 1) // items, 1)
        self.rows = min(wanted, room // self.pools.row_bytes, structure.count)
        is_busy = 4 * self.rows >= min(wanted, structure.count)
        self.fits = is_busy and all(_sum_bytes(sweep) <= _SUM_BYTES for sweep in self.sweeps)

    def _address(self, held: Held, line: Index, column: Index) -> Index:
        return line * _pitch(held.rows.width) + column + self.pools.starts[held] * self.rows

    def _nest(self) -> Nest:
        block = RowBlock(
            self.structure, self.machine, self.rows, ceil_div(self.structure.count, self.rows), {}
        )
        body: list[Statement] = []
        level = self.sweeps[0].level
        for sweep in self.sweeps:
            body += [Barrier()] if sweep.level > level else []
            body += self._sweep(block, sweep)
            level = sweep.level
        return Nest(block.group, block.in_turn(tuple(body)))

    def _sweep(self, block: RowBlock, sweep: Sweep) -> Block:
        """A row past the last repeats it, and stores nothing. No other row reads its values."""
        builder, line = Builder(), Var("line", self.rows - 1)
        place = Var("place", ceil_div(sweep.width, _columns(sweep)) - 1)
        raw = [place.index + n * (place.high + 1) for n in range(_columns(sweep))]
        columns = [Var(f"column{n + 1}", sweep.width - 1) for n in range(len(raw))]
        body: list[Statement] = [block.bind_row(line.index)]
        body += (Bind(c, at.clamp(0, sweep.width - 1)) for c, at in zip(columns, raw, strict=True))

        sums: list[dict[Held, Value]] = [{} for _ in columns]
        for depth in dict.fromkeys(phase.operand.rows.width for phase in sweep.products):
            products = [phase for phase in sweep.products if phase.operand.rows.width == depth]
            body += self._products(builder, products, line, dict(zip(columns, sums, strict=True)))
        pointwise = Columns(self, sweep, builder, block.row.index, line.index)
        exists = below(block.first + line.index, self.structure.count)
        for column, at, own in zip(columns, raw, sums, strict=True):
            pointwise.at(column.index, own, (exists, below(at, sweep.width)))
        order = [place, line] if sweep.is_transposed else [line, place]
        return block.each(order, (*body, *pointwise.statements(Scope())))

    def _products(
        self, builder: Builder, products: list[Product], line: Var, sums: dict[Var, dict[Held, Value]]
    ) -> Block:
        """One loop for those of one depth, which share the loads of equal operands and equal weights."""
        depth, scope = products[0].operand.rows.width, Scope()
        k = Var("k", depth - 1)
        declared: list[Statement] = []
        body: list[Statement] = []
        for phase in products:
            node = phase.result.node
            for column, own in sums.items():
                weight = self.weight(builder, phase, k.index, column.index)
                builder.node = node.name
                operand = self.load(builder, phase.operand, line.index, k.index)
                register = Register(node.name, node.dtype, 1)
                declared.append(Declare(register, 0))
                body += (*scope.compute([operand, weight]), MultiplyAdd(register, operand, weight))
                own[phase.result] = builder.read(register)
        return (*declared, Loop(k, ZERO, constant(depth), 1, tuple(body), _UNROLLED))


def _pitch(width: int) -> int:
    """Odd, so that the rows which a warp reads at one column lie in different banks."""
    return width | 1


def _sum_bytes(sweep: Sweep) -> int:
    return sum(phase.result.node.dtype.itemsize for phase in sweep.products)


def _columns(sweep: Sweep) -> int:
    """Of a work-item."""
    return 2 if sweep.width >= _PAIRED and 0 < 2 * _sum_bytes(sweep) <= _SUM_BYTES else 1
