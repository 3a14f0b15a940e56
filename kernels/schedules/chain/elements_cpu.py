"""Sweeps on a CPU. A vector holds one column of several rows, so it is full whatever a row's width."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from ..builder import Builder, closure
from ..cost import too_scattered
from ..index import ZERO, Derived, Index, Var, constant
from ..ir import Bind, Block, Buffer, Loop, Nest, Prefetch, Statement
from ..machine import ceil_div
from ..products import multiplied
from ..scope import Scope, stored
from .block import streams
from .elements import Columns, ElementChain
from .holding import OtherRowError
from .phases import Held, Product
from .structure import Structure
from .sweeps import Pools, Sweep

_VECTORS, _TILE_COLUMNS = 2, 6
_MOST_BYTES = 256 << 10
_LINE_BYTES, _MOST_FETCHES = 64, 24


class CpuElements(ElementChain):
    """A value lies as `[columns, rows]`. The last block moves back to end at the last row."""

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure)
        self.pools = Pools(structure, self.sweeps, lambda width: width, with_products=True)
        self.lanes = self.machine.width(max(dtype.itemsize for dtype in self.pools.lengths))
        self.rows = _VECTORS * self.lanes
        self.fits = self.rows <= structure.count and self.rows * self.pools.row_bytes <= _MOST_BYTES

    def _address(self, held: Held, line: Index, column: Index) -> Index:
        return (column + self.pools.starts[held]) * self.rows + line

    def _nest(self) -> Nest:
        count = self.structure.count
        blocks = ceil_div(count, self.rows)
        run = ceil_div(blocks, self.machine.cpu_items(self.operations))
        group, block = Var("group", ceil_div(blocks, run) - 1), Var("block", blocks - 1)
        first = Var("first", count - self.rows)
        body: list[Statement] = [Bind(first, (block.index * self.rows).clamp(0, first.high))]
        batches = {sweep: list(self._batches(sweep.products)) for sweep in self.sweeps}
        every = [batch for own in batches.values() for batch in own]
        ahead = list(streams(self.structure).items())
        for sweep in self.sweeps:
            for batch in batches[sweep]:
                body += self._products(batch, first, dict(ahead[every.index(batch) :: len(every)]))
            body += self._pointwise(sweep, first) if sweep.pointwise else ()
        start = group.index * run
        return Nest(group, (Loop(block, start, (start + run).clamp(0, blocks), 1, tuple(body)),))

    def _batches(self, products: Sequence[Product]) -> Iterator[list[Product]]:
        """Products by one matrix whose values lie at even distances, so that one loop makes them all."""
        alike: dict[object, list[Product]] = {}
        for phase in products:
            alike.setdefault(self.weights_key(phase), []).append(phase)
        for first, *others in alike.values():
            batch = [first]
            for phase in others:
                if len(batch) > 1 and self._distances(batch[-1], phase) != self._distances(*batch[:2]):
                    yield batch
                    batch = []
                batch.append(phase)
            yield batch

    def _distances(self, one: Product, other: Product) -> tuple[int, int]:
        starts = self.pools.starts
        return starts[other.operand] - starts[one.operand], starts[other.result] - starts[one.result]

    def _products(self, batch: Sequence[Product], first: Var, ahead: Mapping[Buffer, int]) -> Block:
        """Meanwhile it fetches the next block's rows of the arrays `ahead`, a few lines for each tile."""
        phase, builder = batch[0], Builder(self.lanes)
        depth, width = phase.operand.rows.width, phase.result.rows.width
        tiles = ceil_div(width, _TILE_COLUMNS)
        size = ceil_div(width, tiles)
        field, tile, k = Var("field", len(batch) - 1), Var("tile", tiles - 1), Var("k", depth - 1)
        distances = self._distances(*batch[:2]) if len(batch) > 1 else (0, 0)
        source, target = (field.index * distance * self.rows for distance in distances)
        columns = [(tile.index * size).clamp(0, width - size) + n for n in range(size)]
        lines = [builder.lane.index + start for start in range(0, self.rows, self.lanes)]

        weights = [self.weight(builder, phase, k.index, column) for column in columns]
        builder.node = phase.result.node.name
        vectors = [self.load(builder, phase.operand, line, k.index, source) for line in lines]
        sums, statements = multiplied(builder, builder.node, weights, vectors, k, constant(depth))
        stores = [
            self.put(builder, phase.result, line, column, value, target)
            for column, own in zip(columns, sums, strict=True)
            for line, value in zip(lines, own, strict=True)
        ]
        fetches = []
        for buffer, stride in ahead.items():
            step = _LINE_BYTES // buffer.dtype.itemsize
            share = min(ceil_div(self.rows * stride, step * tiles * len(batch)), _MOST_FETCHES)
            start = (first.index + self.rows) * stride + (
                tile.index * len(batch) + field.index
            ) * share * step
            is_result = buffer.name in self.structure.subgraph.members
            last = math.prod(buffer.shape) - 1
            fetches += [Prefetch(buffer, (start + n * step).clamp(0, last), is_result) for n in range(share)]
        return _loops([tile, field], (*fetches, *statements, *stored(Scope(), stores)))

    def _pointwise(self, sweep: Sweep, first: Var) -> Block:
        """With vectors, unless their lanes lie too far apart, or are not seen to stay in their rows."""
        with suppress(OtherRowError):
            if statements := self._columns(sweep, first, self.lanes, self._period(sweep)):
                return statements
        return self._columns(sweep, first, 1, sweep.width)

    def _period(self, sweep: Sweep) -> int:
        """The length of the last axis where a row has several, as its faces and their nodes."""
        found = sweep.width
        for probe in (self.structure.phases[phase] for phase in sweep.pointwise):
            for atom in (atom for value in probe.values if value.index for atom in value.index.atoms()):
                if isinstance(atom, Derived) and atom.op == "div" and atom.inner == probe.column.index:
                    found = math.gcd(found, atom.n)
        return found if found > 1 else sweep.width

    def _columns(self, sweep: Sweep, first: Var, lanes: int, period: int) -> Block:
        builder, vector = Builder(lanes), Var("vector", self.rows // lanes - 1)
        row = Var("row", self.structure.count - lanes)
        part, column = Var("part", sweep.width // period - 1), Var("column", period - 1)
        lane = builder.lane.index
        columns = Columns(self, sweep, builder, row.index + lane, vector.index * lanes + lane)
        columns.at(part.index * period + column.index, {})
        if too_scattered(closure(columns.wanted), builder.lane, lanes):
            return ()
        scope = Scope()
        hoisted = () if columns.lowering.columns else scope.hoist(columns.wanted, [column])
        inner = _loops([part], (*hoisted, *_loops([column], columns.statements(scope))))
        return _loops([vector], (Bind(row, first.index + vector.index * lanes), *inner))


def _loops(variables: Sequence[Var], body: Block) -> Block:
    for variable in reversed(variables):
        body = (Loop(variable, ZERO, constant(variable.high + 1), 1, body),)
    return body
