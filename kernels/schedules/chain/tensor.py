"""The kernels of a chain on tensor cores."""

from __future__ import annotations

from functools import cached_property

from ..index import ZERO, Index, Var, constant
from ..ir import (
    Accumulate,
    Barrier,
    Block,
    Declare,
    Kernel,
    Loop,
    Nest,
    Reduction,
    Register,
    Statement,
    Store,
    Value,
)
from ..reductions import identity
from ..roots import Effect
from ..scope import Scope, below, guarded, stored
from .block import RowBlock, streams
from .fragments import Fragments, Line
from .phases import Emit, Fill, Held, Outer, Phase, Product, Scatter, Total
from .pointwise import pointwise, total
from .registers import clearing
from .structure import COMBINATIONS
from .tensor_layout import TensorLayout
from .tensor_products import TensorOuter, TensorProduct


class TensorChain:
    def __init__(self, layout: TensorLayout) -> None:
        self.layout = layout
        self.partials = self.layout.partials

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        layout, machine = self.layout, self.layout.machine
        block = RowBlock(
            layout.structure, machine, layout.rows, layout.groups, layout.storage.arrays(layout.groups)
        )
        fragments = Fragments(block, layout.lanes, layout.tiles)
        code, builder, done = _Code(layout, fragments), fragments.builder, set()
        running = min(layout.groups, 4 * machine.device.compute_units)
        body: list[Statement] = []
        for buffer, stride in streams(block.structure).items() if running <= block.number.high else ():
            line = Var("line", block.lines_of(buffer, stride) - 1)
            body += block.each([line], [block.fetch_ahead(buffer, stride, running, line.index)])
        body += fragments.bind_rows()
        for phase in layout.order:
            builder.epoch += 1
            builder.repeat += phase in done
            body += code.phase(phase)
            done.add(phase)
        added_to = (phase for phase in self.partials if isinstance(phase, Scatter) or phase in layout.flushed)
        tables = dict.fromkeys(self.partials[phase] for phase in added_to)
        earlier = (*code.packing.values(), *(clearing(table, machine) for table in tables))
        nest = Nest(block.group, (*code.before, *block.in_turn(tuple(body)), *code.after))
        main = Kernel((nest,), machine.item, matrices=True)
        return (Kernel(earlier, machine.item), main) if earlier else (main,)


class _Code:
    def __init__(self, layout: TensorLayout, fragments: Fragments) -> None:
        self.layout, self.fragments, self.block = layout, fragments, fragments.block
        self.packing: dict[Product, Nest] = {}
        self.before: list[Statement] = []
        self.after: list[Statement] = []
        self._barrier = Barrier(scratch=bool(layout.storage.spilled))

    def phase(self, phase: Phase) -> Block:
        layout, probe = self.layout, self.layout.structure.phases[phase]
        if isinstance(phase, Product):
            return self._product(phase)
        if isinstance(phase, Outer):
            return self._outer(phase)
        if phase in layout.riders:
            return ()
        if phase in layout.in_registers:
            assert not isinstance(phase, Scatter)
            return self._in_registers(phase)
        if isinstance(phase, Total):
            return total(self.block, phase, probe, layout.partials[phase])
        body = pointwise(self.block, phase, probe, layout.partials.get(phase))
        if not isinstance(phase, Fill):
            return body
        fragments, held = self.fragments, phase.result
        values = {
            (line, chunk): fragments.fetched(held, line, chunk)
            for line in fragments.lines
            for chunk in (fragments.chunks(held.rows.width) if held in layout.resident else ())
        }
        return (self._barrier, *body, self._barrier, *self._keep(held, values, store=False))

    def _product(self, phase: Product) -> Block:
        fragments, held = self.fragments, phase.result
        product = TensorProduct(fragments, phase)
        self.packing[phase] = product.packing()
        if held in self.layout.resident:
            values, body = product.sums([constant(chunk) for chunk in product.across], fragments.scope)
            return (*body, *self._keep(held, values, store=held in self.block.arrays))
        chunk, scope = Var("across", len(product.across) - 1), fragments.scope.child()
        values, body = product.sums([chunk.index], scope)
        # Its array has room for whole vectors.
        puts = [self._put(held, line, chunk.index, value) for (line, _), value in values.items()]
        inside = guarded(
            [below(fragments.column(chunk.index) - fragments.builder.lane.index, held.rows.width)], puts
        )
        body = (*body, *scope.compute([put.value for put in puts]), *inside)
        return (self._barrier, Loop(chunk, ZERO, constant(chunk.high + 1), 1, body), self._barrier)

    def _outer(self, phase: Outer) -> Block:
        layout = self.layout
        rider = next((rider for rider, outer in layout.riders.items() if outer is phase), None)
        left, right = layout.stages
        outer = TensorOuter(self.fragments, phase, (left, right), rider is not None)
        self.before += outer.start_totals()
        self.after += outer.finish_totals(layout.partials[rider]) if rider else ()
        if phase in layout.flushed:
            return (*outer.start(), *outer.turn(), *outer.flush(layout.partials[phase]))
        self.before += outer.start()
        self.after += outer.finish(layout.partials[phase])
        return outer.turn()

    def _in_registers(self, phase: Fill | Emit | Total) -> Block:
        fragments, probe = self.fragments, self.layout.structure.phases[phase]
        results = {}
        for line in fragments.lines:
            lowering = fragments.lowering(probe.reads, line)
            for chunk in fragments.chunks(probe.column.high + 1):
                results[line, chunk] = lowering.of_phase(phase, fragments.column(chunk))
        values = {key: value for key, (value, _) in results.items()}
        if isinstance(phase, Fill):
            return self._keep(phase.result, values, store=phase.result in self.block.arrays)
        if isinstance(phase, Total):
            return self._total(phase, values)
        body = list(fragments.scope.compute(values.values()))
        for (line, _), (value, address) in results.items():
            assert address is not None
            effect = Effect(phase.root, address, value).statement(fragments.builder.lane)
            body += guarded([fragments.exists(line)], [effect])
        return tuple(body)

    def _total(self, phase: Total, values: dict[tuple[Line, int], Value]) -> Block:
        fragments, parts, builder = self.fragments, self.layout.partials[phase], self.fragments.builder
        combine = COMBINATIONS[phase.node.op]
        reduction = Reduction(combine, identity(combine, parts.dtype), self.block.rows)
        registers = [
            Register(phase.node.name, parts.dtype, fragments.lanes)
            for _ in fragments.chunks(phase.rows.width)
        ]
        self.before += (Declare(register, reduction.identity) for register in registers)
        body: list[Statement] = []
        for (line, chunk), value in values.items():
            term = builder.cast(value, parts.dtype)
            body += fragments.scope.compute([term])
            body += guarded([fragments.exists(line)], [Accumulate(registers[chunk], reduction, term)])
        row = (
            self.block.group.index * (parts.shape[0] // self.layout.groups) + fragments.warp * 8 + fragments.g
        )
        stores = [
            Store(
                parts, row * phase.rows.width + fragments.column(chunk), builder.read(register), builder.lane
            )
            for chunk, register in enumerate(registers)
        ]
        self.after += stored(Scope(), stores)
        return tuple(body)

    def _keep(self, held: Held, values: dict[tuple[Line, int], Value], *, store: bool) -> Block:
        fragments = self.fragments
        fragments.values |= {(held, *key): value for key, value in values.items()}
        body = fragments.scope.compute(values.values())
        if not store:
            return body
        puts = [self._put(held, line, constant(chunk), value) for (line, chunk), value in values.items()]
        return (*body, self._barrier, *stored(fragments.scope, puts), self._barrier)

    def _put(self, held: Held, line: Line, chunk: Index, value: Value) -> Store:
        return self.block.put(self.fragments.builder, held, line.index, self.fragments.column(chunk), value)
