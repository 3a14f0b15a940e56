"""A chain of float16 on tensor cores.

A phase that needs of each value only the columns that a work-item has runs in registers. Any other, such as a
row reduction, runs as in a plain chain, through arrays.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from ..builder import closure
from ..cost import too_scattered
from ..index import ZERO, Index, Var, constant
from ..ir import (
    Accumulate,
    Barrier,
    Block,
    Buffer,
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
from ..machine import WARP, ceil_div
from ..reductions import identity
from ..roots import Effect
from ..scope import Scope, below, guarded
from .block import RowBlock
from .finishing import partials
from .fragments import HALF, WIDEST, Fragments, Line
from .holding import OtherRowError
from .phases import Emit, Fill, Held, Outer, Phase, Product, Scatter, Total
from .pointwise import pointwise, stored, total
from .registers import clearing
from .storage import GPU_BYTES, Storage, block_rows
from .structure import COMBINATIONS, Structure
from .tensor_products import TensorOuter, TensorProduct, staged_pitch


def suits_tensor_cores(structure: Structure) -> bool:
    machine = structure.subgraph.machine
    operands = [
        held
        for phase, probe in structure.phases.items()
        if isinstance(phase, Product | Outer)
        for held in probe.reads
    ]
    sides = [n for phase in structure.phases if isinstance(phase, Outer) for n in phase.node.shape]
    return (
        machine.has_tensor_cores
        and all(h.node.dtype == HALF for h in operands)
        and max(sides, default=0) <= WIDEST
    )


class TensorChain:
    def __init__(self, structure: Structure) -> None:
        block_rows(structure)  # The same chains fit as in plain arithmetic.
        self.structure, phases = structure, structure.phases
        self.outers = [phase for phase in phases if isinstance(phase, Outer)]
        made = [phase.result for phase in phases if isinstance(phase, Fill | Product)]
        self.resident = [held for held in made if _is_regular(held.rows.width, 16)]
        """The values that are in registers, whether or not also in an array."""
        self.lanes = 8 if all(held.rows.width % 32 == 0 for held in self.resident) else 4
        widest = max((held.rows.width for held in self.resident), default=0)

        pitches = [
            max((staged_pitch(getattr(phase, side), 4 * self.lanes) for phase in self.outers), default=0)
            for side in ("left", "right")
        ]
        self.tiles = 1 if self.outers or widest > 64 else 2
        warps = 8 if self.outers and 8 * 16 * sum(pitches) * HALF.itemsize <= GPU_BYTES else 4
        self.rows = 16 * self.tiles * warps
        self.stages = tuple(
            Buffer(f"{side}_rows", HALF, (self.rows, pitch), "local")
            for side, pitch in zip(("left", "right"), pitches, strict=True)
        )
        self.machine = replace(structure.subgraph.machine, group_size=warps * WARP)
        self.riders = dict(self._riders())
        """Sums over the rows that an Outer takes along."""
        self.in_registers = self._in_registers()
        self.storage = Storage(
            self.machine, self._lives(), self.rows, self.rows * sum(pitches) * HALF.itemsize
        )

        blocks, units = ceil_div(structure.count, self.rows), self.machine.device.compute_units
        lasting = self.storage.spilled or any(isinstance(phase, Outer | Total) for phase in phases)
        self.groups = min(blocks, units * (8 // warps if self.outers else 4)) if lasting else blocks
        self.partials = partials(structure, self.groups, 1)
        for phase in (phase for phase in self.in_registers if isinstance(phase, Total)):
            parts = self.partials[phase]  # One for each row that a work-item starts at.
            self.partials[phase] = replace(parts, shape=(self.groups * warps * 8, *parts.shape[1:]))

    def _riders(self) -> Iterator[tuple[Total, Outer]]:
        graph, taken = self.structure.graph, set()
        for phase in self.structure.phases:
            if (
                isinstance(phase, Total)
                and COMBINATIONS[phase.node.op] == "add"
                and phase.node.dtype.char in "ef"
            ):
                source = phase.source
                if source.op == "astype" and source.dtype.char == "f" and source.name in self.structure.local:
                    source = graph[source.inputs[0]]
                for outer in self.outers:
                    if outer.right.node is source and outer.right.rows == phase.rows and outer not in taken:
                        taken.add(outer)
                        yield phase, outer
                        break

    def _in_registers(self) -> set[Phase]:
        """Found by trying, on stand-ins for the held values."""
        fragments = Fragments(RowBlock(self.structure, self.machine, self.rows, 1, {}), self.lanes, 1)
        line, builder = fragments.lines[0], fragments.builder
        for held in self.resident:
            for chunk in fragments.chunks(held.rows.width):
                fragments.values[held, line, chunk] = builder.read(Register("", held.node.dtype, self.lanes))
        found: set[Phase] = set()
        for phase, probe in self.structure.phases.items():
            is_plain = (
                isinstance(phase, Fill | Emit | Total) and not probe.reduced and phase not in self.riders
            )
            if is_plain and _is_regular(probe.column.high + 1, fragments.chunk):
                assert isinstance(phase, Fill | Emit | Total)
                lowering = fragments.lowering(probe.reads, line)
                try:
                    chunks = fragments.chunks(probe.column.high + 1)
                    values = [lowering.of_phase(phase, fragments.column(chunk))[0] for chunk in chunks]
                except OtherRowError:
                    continue
                if not too_scattered(closure(values), builder.lane, 4 * self.lanes):
                    found.add(phase)
        return found

    def _lives(self) -> dict[Held, range]:
        """Of the values that need an array."""
        born: dict[Held, int] = {}
        lives: dict[Held, range] = {}
        for turn, (phase, probe) in enumerate(self.structure.phases.items()):
            is_fast = isinstance(phase, Product | Outer) or phase in self.in_registers
            touched = () if phase in self.riders else probe.reads
            if isinstance(phase, Fill | Product):
                born[phase.result], touched = turn, (*touched, phase.result)
            for held in touched:
                if not (is_fast and held in self.resident):
                    lives[held] = range(born[held], turn + 1)
        return lives

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        arrays = self.storage.arrays(self.groups)
        block = RowBlock(self.structure, self.machine, self.rows, self.groups, arrays)
        code = _Code(self, Fragments(block, self.lanes, self.tiles))
        body = [*code.fragments.bind_rows()]
        for phase in self.structure.phases:
            code.fragments.builder.epoch += 1
            body += code.phase(phase)
        tables = dict.fromkeys(parts for phase, parts in self.partials.items() if isinstance(phase, Scatter))
        earlier = (*code.packing, *(clearing(table, self.machine) for table in tables))
        nest = Nest(block.group, (*code.before, *block.in_turn(tuple(body)), *code.after))
        main = Kernel((nest,), self.machine.item, matrices=True)
        return (Kernel(earlier, self.machine.item), main) if earlier else (main,)


class _Code:
    def __init__(self, chain: TensorChain, fragments: Fragments) -> None:
        self.chain, self.fragments, self.block = chain, fragments, fragments.block
        self.packing: list[Nest] = []
        self.before: list[Statement] = []
        self.after: list[Statement] = []
        self._barrier = Barrier(scratch=bool(chain.storage.spilled))

    def phase(self, phase: Phase) -> Block:
        chain, probe = self.chain, self.chain.structure.phases[phase]
        if isinstance(phase, Product):
            return self._product(phase)
        if isinstance(phase, Outer):
            return self._outer(phase)
        if phase in chain.riders:
            return ()
        if phase in chain.in_registers:
            assert not isinstance(phase, Scatter)
            return self._in_registers(phase)
        if isinstance(phase, Total):
            return total(self.block, phase, probe, chain.partials[phase])
        body = pointwise(self.block, phase, probe, chain.partials.get(phase))
        if not isinstance(phase, Fill):
            return body
        fragments, held = self.fragments, phase.result
        values = {
            (line, chunk): fragments.fetched(held, line, chunk)
            for line in fragments.lines
            for chunk in (fragments.chunks(held.rows.width) if held in chain.resident else ())
        }
        return (self._barrier, *body, self._barrier, *self._keep(held, values, store=False))

    def _product(self, phase: Product) -> Block:
        fragments, held = self.fragments, phase.result
        product = TensorProduct(fragments, phase)
        self.packing.append(product.packing())
        if held in self.chain.resident:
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
        chain = self.chain
        rider = next((rider for rider, outer in chain.riders.items() if outer is phase), None)
        left, right = chain.stages
        outer = TensorOuter(self.fragments, phase, (left, right), rider is not None)
        self.before += outer.start()
        self.after += outer.finish(chain.partials[phase])
        self.after += outer.finish_totals(chain.partials[rider]) if rider else ()
        return outer.turn()

    def _in_registers(self, phase: Fill | Emit | Total) -> Block:
        fragments, probe = self.fragments, self.chain.structure.phases[phase]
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
        fragments, parts, builder = self.fragments, self.chain.partials[phase], self.fragments.builder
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
            self.block.group.index * (parts.shape[0] // self.chain.groups) + fragments.warp * 8 + fragments.g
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


def _is_regular(width: int, chunk: int) -> bool:
    return width % chunk == 0 and width <= WIDEST
