"""What the code for a chain of sweeps has in common on CPUs and GPUs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ..builder import Builder, closure
from ..cost import operations
from ..index import ZERO, Index, Var
from ..ir import Block, Buffer, Kernel, Nest, Register, Report, Statement, Store, Value
from ..lowering import Lowering
from ..passes import Place, finish_reductions
from ..products import carried
from ..roots import Effect
from ..scope import Scope, guarded, stored
from .holding import OtherRowError, RowLowering
from .phases import Emit, Held, Phase, Product
from .products import needs_packing
from .registers import everywhere
from .structure import Structure
from .sweeps import Pools, Sweep, sweeps


class ElementChain(ABC):
    """A block has `rows` rows, and goes through the sweeps in order. Making one plans; it may not `fit`."""

    pools: Pools
    rows: int
    fits: bool

    def __init__(self, structure: Structure) -> None:
        self.structure, self.machine = structure, structure.subgraph.machine
        self.sweeps = sweeps(structure)
        self.partials: dict[Phase, Buffer] = {}

    @abstractmethod
    def _nest(self) -> Nest: ...

    @abstractmethod
    def _address(self, held: Held, line: Index, column: Index) -> Index:
        """In its pool."""

    @cached_property
    def kernels(self) -> tuple[Kernel, ...]:
        main = Kernel((self._nest(),), self.machine.item)
        packings = {buffer: phase for phase, buffer in self._packed.items()}
        earlier = tuple(self._packing(phase, buffer) for buffer, phase in packings.items())
        return (Kernel(earlier, self.machine.item), main) if earlier else (main,)

    @cached_property
    def operations(self) -> int:
        """For all rows. What the phases of a sweep share counts once."""
        total = 0
        for sweep in self.sweeps:
            builder = Builder()
            column = Columns(self, sweep, builder, self.structure.row.index, ZERO)
            nodes = {phase.result: phase.result.node for phase in sweep.products}
            sums = {held: builder.read(Register(node.name, node.dtype, 1)) for held, node in nodes.items()}
            column.at(Var("column", sweep.width - 1).index, sums)
            reduced = {variable: extent for extent, variable in column.lowering.columns.items()}
            each = sum(phase.operand.rows.width for phase in sweep.products)
            for value in closure(column.wanted):
                each += operations(value) * max((reduced.get(v, 1) for v in value.variables), default=1)
            total += each * sweep.width
        return total * self.structure.count

    def pool(self, held: Held) -> Buffer:
        dtype = carried(held.node.dtype)
        shape = (self.rows * self.pools.lengths[dtype],)
        return Buffer(f"rows/{dtype.name}", dtype, shape, "private" if self.machine.is_cpu else "local")

    def load(self, builder: Builder, held: Held, line: Index, column: Index, shift: Index = ZERO) -> Value:
        """In the dtype that it is held in."""
        pool = self.pool(held)
        return builder.make("load", (), pool.dtype, self._address(held, line, column) + shift, pool)

    def put(
        self, builder: Builder, held: Held, line: Index, column: Index, value: Value, shift: Index = ZERO
    ) -> Store:
        pool, lanes = self.pool(held), builder.lane if builder.width > 1 else None
        return Store(pool, self._address(held, line, column) + shift, builder.cast(value, pool.dtype), lanes)

    def weight(self, builder: Builder, phase: Product, k: Index, column: Index) -> Value:
        if packed := self._packed.get(phase):
            return builder.load(packed, [k, column])
        return self._computed_weight(builder, phase, k, column)

    def _computed_weight(self, builder: Builder, phase: Product, k: Index, column: Index) -> Value:
        subgraph = self.structure.subgraph
        lowering = Lowering(subgraph.graph, subgraph.members, builder, self.machine.strict)
        return builder.cast(
            lowering.value(phase.weights.name, phase.weight(k, column)), phase.result.node.dtype
        )

    def weights_key(self, phase: Product) -> tuple[object, ...]:
        """Equal for products by the same matrix, whichever views lead to it."""
        values = self.structure.phases[phase].values
        steps = ((v.op, v.dtype, v.index, repr(v.detail), *(n.number for n in v.needs)) for v in values)
        return phase.operand.rows.width, phase.result.rows.width, phase.result.node.dtype, *steps

    @cached_property
    def _packed(self) -> dict[Product, Buffer]:
        """The matrices that a launch prepares first. A CPU reads weights one by one, in any order."""
        found, by_key = {}, dict[tuple[object, ...], Buffer]()
        for phase, probe in self.structure.phases.items():
            is_plain = [value.op for value in probe.values] == ["load"]
            if isinstance(phase, Product) and (
                not is_plain if self.machine.is_cpu else needs_packing(phase, probe, False)
            ):
                node, shape = phase.result.node, (phase.operand.rows.width, phase.result.rows.width)
                new = Buffer(f"{node.name}/weights", node.dtype, shape, "partial")
                found[phase] = by_key.setdefault(self.weights_key(phase), new)
        return found

    def _packing(self, phase: Product, packed: Buffer) -> Nest:
        k, column = Var("k", packed.shape[0] - 1), Var("column", packed.shape[1] - 1)
        value = self._computed_weight(Builder(), phase, k.index, column.index)
        body = stored(Scope(), [Store(packed, k.index * packed.shape[1] + column.index, value, None)])
        return everywhere([k, column], body, self.machine.item, 4096 if self.machine.is_cpu else 1)


class Columns:
    """The pointwise phases of a sweep, at one or more columns of a row that is at `line` of the block."""

    def __init__(self, chain: ElementChain, sweep: Sweep, builder: Builder, row: Index, line: Index) -> None:
        self.chain, self.sweep, self.builder, self.row, self.line = chain, sweep, builder, row, line
        self.wanted: list[Value] = []
        subgraph = chain.structure.subgraph
        self._arguments = subgraph.graph, subgraph.members, builder, subgraph.machine.strict
        self.lowering = Lowering(*self._arguments)
        """It names the columns of all reductions."""
        self._effects: list[Statement] = []

    def at(self, column: Index, sums: Mapping[Held, Value], tests: tuple[Index, ...] = ()) -> None:
        """`sums` are the products that are in registers. Results are stored where the `tests` hold."""
        chain, builder, at_hand = self.chain, self.builder, dict(sums)
        kept = [(held, value) for held, value in sums.items() if held in chain.pools.starts]

        def fetch(held: Held, at: Index, other_row: Index | None) -> Value:
            if held in at_hand:
                if at != column:
                    raise OtherRowError(held.node.name)
                return at_hand[held]
            value, dtype = chain.load(builder, held, self.line, at), held.node.dtype
            return (
                builder.make("exact", (value,), dtype) if dtype == np.float16 else builder.cast(value, dtype)
            )

        effects: dict[object, Effect] = {}
        for phase in self.sweep.pointwise:
            reads = {held.node.name: held for held in chain.structure.phases[phase].reads}
            lowering = RowLowering(*self._arguments, reads, self.row, fetch)
            lowering.columns = self.lowering.columns
            value, address = lowering.of_phase(phase, column)
            if isinstance(phase, Emit):
                assert address is not None
                # Of equal checks, the last is the one that would be reported.
                effects[value if phase.root.check else phase] = Effect(phase.root, address, value)
            else:
                at_hand[phase.result] = value = builder.cast(value, phase.result.node.dtype)
                kept += [(phase.result, value)] if phase.result in chain.pools.starts else []
        statements: list[Statement] = [chain.put(builder, held, self.line, column, v) for held, v in kept]
        statements += (effect.statement(builder.lane) for effect in effects.values())
        self.wanted += (each.value for each in statements if isinstance(each, Store | Report))
        self._effects += guarded(tests, statements)

    def statements(self, scope: Scope) -> Block:
        passes = finish_reductions(self.lowering, self.wanted, scope, Place.alone(self.builder.lane))
        return (*passes, *scope.compute(self.wanted), *self._effects)
