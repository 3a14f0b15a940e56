"""One pass over a row, and the values that a later pass finds kept from an earlier one."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from .builder import closure
from .cost import operations
from .index import ZERO, Index, Var
from .ir import (
    Accumulate,
    Bind,
    Block,
    Combine,
    Declare,
    Keep,
    Loop,
    Prefetch,
    Recall,
    Register,
    Statement,
    Value,
)
from .lowering import Lowering
from .machine import Machine, ceil_div
from .roots import Effect
from .scope import Scope, below, guarded

BLOCK = 16
"""The longest chain of additions. Longer sums are sums of blocks, so that rounding grows as in NumPy's."""

_CPU_KEPT_BYTES = 256 << 10
_GPU_KEPT_BYTES = 320


@dataclass(frozen=True)
class Place:
    """A work-item's share of a row."""

    lane: Var
    items: int
    stride: int
    slot: Index
    """Which of the row's `items` work-items this is."""
    chunk: Index
    chunks: int
    active: tuple[Index, ...]
    """Tests for whether the row is this work-item's to store."""
    overlap: Index | None
    """With lanes across rows: how many of them repeat rows of the previous vector, if that matters."""
    stream: bool
    in_place: bool
    """If so, lanes that are computed twice find their input overwritten, and must not be stored again."""

    @staticmethod
    def alone(lane: Var) -> Place:
        """A whole row."""
        return Place(lane, 1, 1, ZERO, ZERO, 1, (), None, False, False)

    def whole_row(self) -> Place:
        return replace(self, chunk=ZERO, chunks=1)


@dataclass
class Pass:
    column: Var
    extent: int
    width: int
    """The columns in one vector."""
    reductions: dict[Value, Value]
    """Each `reduce`, and what it combines."""
    effects: list[Effect]
    keeps: list[Value] = field(default_factory=list)
    recalls: list[Value] = field(default_factory=list)
    prefetches: list[Prefetch] = field(default_factory=list)
    block: int = BLOCK

    @property
    def wanted(self) -> list[Value]:
        return [*self.reductions.values(), *(effect.value for effect in self.effects)]

    def steps(self, place: Place) -> int:
        return ceil_div(self.extent, place.chunks * place.items * self.width)

    def run(self, scope: Scope, place: Place, kept: Mapping[Value, Register]) -> Block:
        steps = self.steps(place)
        step = Var("step", steps - 1)
        start = ((place.chunk * steps + step.index) * place.items + place.slot) * self.width
        # A vector that would pass the end of the row moves back, and its repeated lanes do not count.
        column = start.clamp(0, self.extent - self.width)
        inside = below(start, self.extent)
        overlap = start - column if self.extent % self.width and place.in_place else place.overlap
        # Work-items that share a row take no branch before a barrier, which PoCL would take for all of them.
        shared = place.items > 1
        ragged = self.extent % self.width or (shared and inside.low < 0)
        repeated = start - column if ragged else None

        before: list[Statement] = [Declare(kept[value]) for value in self.keeps]
        scope.known.update(self.recalls)
        before += scope.hoist([*self.wanted, *self.keeps], [self.column])
        inner = scope.child()
        scope.known.difference_update(self.recalls)

        body: list[Statement] = [Bind(self.column, column), *self.prefetches]
        body += [Recall(kept[value], step.index, value) for value in self.recalls]
        body += inner.compute([*self.wanted, *self.keeps])
        body += [Keep(kept[value], step.index, value) for value in self.keeps]
        registers = self._registers(place)
        body += [
            Accumulate(registers[v], v.detail, term, self.width, repeated)
            for v, term in self.reductions.items()
        ]
        if self.effects:
            stores = [effect.statement(place.lane, overlap, place.stream) for effect in self.effects]
            body += guarded([*place.active, inside] if shared else place.active, stores)

        loops, registers = self._loops(step, guarded([] if shared else [inside], body), registers, place)
        scope.known.update(self.reductions)
        combines = (Combine(value, registers[value], place.items, place.stride) for value in self.reductions)
        return (*before, *loops, *combines)

    def _registers(self, place: Place) -> dict[Value, Register]:
        return {v: Register(v.node, v.dtype, max(self.width, v.width)) for v in self.reductions}

    def _loops(
        self, step: Var, body: Block, registers: dict[Value, Register], place: Place
    ) -> tuple[Block, dict[Value, Register]]:
        """Nest loops of at most `block` turns, each with its own accumulators; return the outermost ones."""
        steps, counter, stride = step.high + 1, step, 1
        while True:
            span = stride * self.block
            outermost = span >= steps or not registers
            outer = Var(f"block{span}", (steps - 1) // span * span, multiple=span)
            first = ZERO if outermost else outer.index
            stop = ZERO + steps if outermost else (first + span).clamp(0, steps)
            unroll = place.items > 1 and stride == 1 and steps <= BLOCK
            declared = (Declare(register, value.detail.identity) for value, register in registers.items())
            body = (*declared, Loop(counter, first, stop, stride, body, unroll))
            if outermost:
                return body, registers
            totals = self._registers(place)
            body += tuple(Accumulate(totals[value], value.detail, registers[value]) for value in registers)
            counter, stride, registers = outer, span, totals


def finish_reductions(lowering: Lowering, wanted: Collection[Value], scope: Scope, place: Place) -> Block:
    """The passes for all reductions that some values need."""
    passes: dict[tuple[int, int], dict[Value, Value]] = {}
    for value in (value for value in closure(wanted, scope.known) if value.op == "reduce"):
        passes.setdefault((value.depth, value.detail.extent), {})[value] = value.args[0]
    width = lowering.builder.width if lowering.lanes_in_rows else 1
    return tuple(
        statement
        for depth, extent in sorted(passes)
        for statement in Pass(lowering.columns[extent], extent, width, passes[depth, extent], []).run(
            scope, place, {}
        )
    )


def keep_across(
    passes: Sequence[Pass], place: Place, machine: Machine, reductions: Collection[Value]
) -> dict[Value, Register]:
    """Decide what passes keep for later ones, if a work-item has room for all of it."""
    first: dict[Value, Pass] = {}
    kept: dict[Value, Register] = {}
    for one in passes:
        recalled: dict[Value, None] = {}
        needed = set(one.wanted)
        for value in reversed(closure(one.wanted, reductions)):
            if value not in needed or one.column not in value.variables:
                continue
            if first.setdefault(value, one) is one or (
                value not in kept and _cheap(value, one, kept, machine)
            ):
                needed.update(value.needs)
                continue
            recalled[value] = None
            if value not in kept:
                kept[value] = Register(value.node, value.dtype, value.width, one.steps(place))
                first[value].keeps.append(value)
        one.recalls = list(reversed(recalled))

    size = sum((r.length or 1) * r.width * max(r.dtype.itemsize, 4) for r in kept.values())
    in_registers = size <= _GPU_KEPT_BYTES and all((r.length or 1) <= BLOCK for r in kept.values())
    if size <= _CPU_KEPT_BYTES if machine.is_cpu else in_registers:
        return kept
    for one in passes:
        one.keeps, one.recalls = [], []
    return {}


def _cheap(value: Value, one: Pass, kept: Collection[Value], machine: Machine) -> bool:
    """Whether computing a value again costs less than keeping it. A CPU still has the row in its cache."""
    if value.op == "test":  # Part of an index, with no variable to keep.
        return True
    if value.op == "load":
        return machine.is_cpu and not value.needs
    moving = [need for need in value.needs if one.column in need.variables]
    at_hand = all(need in kept or need.op == "load" for need in moving)
    return operations(value) <= 1 and len(moving) <= 1 and at_hand
