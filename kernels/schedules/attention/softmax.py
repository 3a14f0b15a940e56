"""The passes over a block of scores, and what each row carries from one block to the next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...graph.node import DType
from ..builder import BOOL, Builder
from ..index import ZERO, Index, Var, constant
from ..ir import (
    Accumulate,
    Bind,
    Block,
    Buffer,
    Combine,
    Declare,
    If,
    Loop,
    Register,
    Statement,
    Store,
    Value,
)
from ..products import carried
from ..scope import Scope, stored
from .layout import Layout
from .sweeps import Pass, replaced, sweeps


class Softmax:
    """A row's reductions so far lie in private arrays: on a GPU, those of all work-items that share it."""

    def __init__(self, layout: Layout, width: int) -> None:
        self.layout, self.builder, structure = layout, Builder(width), layout.structure
        self._vector = Var("vector", layout.lines // width - 1)
        line, self._slot = layout.item.index.divide(layout.slots)
        self._line = self._vector.index * width + self.builder.lane.index if layout.is_cpu else line
        self._row = structure.along(self.builder, layout.first_row + self._line)
        self.sweeps, self._online = sweeps(self._row, layout.block.high + 1)
        reductions = [value for value in self._row.values if value.op == "reduce"]
        self._selected = self._any_selected()
        if self._selected:
            reductions.append(self._selected)
            last = self.sweeps[-1][-1]
            self.sweeps[-1][-1] = replace(last, reductions=(*last.reductions, self._selected))
        self._totals = {v: self._private(f"{v.node}/total{n}", v.dtype) for n, v in enumerate(reductions)}
        self.scale = layout.by_rows("scale", layout.dtypes[1], 1) if self._online else None
        """What the sums of the blocks before must be multiplied by."""
        self.reduced = {
            name: layout.by_rows(f"reduced{number}", carried(value.dtype), 1)
            for number, (name, value) in enumerate(self._row.reduced.items())
        }
        if self._online:
            self._decay = self._private("decay", np.promote_types(self._online.shift.dtype, np.float32))

    def _any_selected(self) -> Value | None:
        """A reduction that is 1 once a mask after the softmax has let a weight of the row through."""
        builder, online = self.builder, self._online
        if not online or not online.selections:
            return None
        like, builder.node = online.maximum, online.selections[0].node
        zero, term = builder.literal(0, like.dtype), builder.literal(1, like.dtype)
        for choice in online.selections:
            term = builder.apply(
                "where",
                choice.args[0],
                *(term if a.depth else zero for a in choice.args[1:]),
                dtype=like.dtype,
            )
        bound = frozenset([self.layout.structure.key])
        return builder.make("reduce", [term], like.dtype, like.index, like.detail, bound, like.variables)

    def start(self) -> Block:
        starts = [
            self._put(array, self.builder.literal(value.detail.identity, value.dtype))
            for value, array in self._totals.items()
        ]
        return self._each_vector(stored(Scope(), starts))

    def run(self, passes: Sequence[Pass]) -> Block:
        return self._each_vector([If((), self._pass(one)) for one in passes])

    def finish(self) -> Block:
        """Store what there is one of for each row, and hand the reductions to what follows the product."""
        builder, row = self.builder, self._row
        totals = {value: self._get(array, value.dtype) for value, array in self._totals.items()}
        finals = replaced(builder, (effect.value for effect in row.finals), totals)
        reduced = replaced(builder, row.reduced.values(), totals)
        stores = [
            self._put(array, value) for array, value in zip(self.reduced.values(), reduced, strict=True)
        ]
        effects = (replace(effect, value=value) for effect, value in zip(row.finals, finals, strict=True))
        computed = Scope(branching=False).compute([*finals, *(store.value for store in stores)])
        return self._each_vector(
            [*computed, *stores, *(effect.statement(builder.lane) for effect in effects)]
        )

    def _pass(self, one: Pass) -> Block:
        layout, builder, key = self.layout, self.builder, self.layout.structure.key
        turn = Var("turn", layout.keys // layout.slots - 1)
        place = turn.index * layout.slots + self._slot
        given = {value: self._so_far(value, self._get(a, value.dtype)) for value, a in self._totals.items()}
        given[one.held] = self._get(
            layout.scores(one.held.dtype), one.held.dtype, place, one.held.op != "score"
        )
        terms = replaced(builder, (value.args[0] for value in one.reductions), given)
        results = replaced(builder, (effect.value for effect in one.stores), given)
        kept = []
        if one.kept:
            dtype = layout.dtypes[1] if one is self.sweeps[-1][-1] else one.kept.dtype
            kept = [self._put(layout.scores(dtype), replaced(builder, [one.kept], given)[0], place)]

        scope, wanted = Scope(branching=layout.is_cpu), [*terms, *results, *(store.value for store in kept)]
        registers = [Register(value.node, value.dtype, value.width) for value in one.reductions]
        ahead = [*scope.hoist(wanted, [turn, key])]
        ahead += (Declare(own, v.detail.identity) for own, v in zip(registers, one.reductions, strict=True))
        raw = layout.first_key + place
        excess = None if layout.is_cpu or raw.high <= key.high else (raw - key.high).clamp(0, 1)
        body = [Bind(key, raw.clamp(0, key.high)), *scope.child().compute(wanted), *kept]
        for register, value, term in zip(registers, one.reductions, terms, strict=True):
            body.append(Accumulate(register, value.detail, term, skipped=excess))
        body += (
            replace(e, value=v).statement(builder.lane) for e, v in zip(one.stores, results, strict=True)
        )
        loop = Loop(turn, ZERO, layout.valid if layout.is_cpu else constant(turn.high + 1), 1, tuple(body))

        combined = [
            Combine(v, own, layout.slots, 1) for own, v in zip(registers, one.reductions, strict=True)
        ]
        stores = [store for value in one.reductions for store in self._carry(value)]
        scope.known.update(one.reductions)
        return (*ahead, loop, *combined, *scope.compute([store.value for store in stores]), *stores)

    def _so_far(self, reduction: Value, total: Value) -> Value:
        """What a block takes for a reduction. While all keys are masked, an online softmax must weigh them by
        zero and not by NaN. The last block has the whole row, and computes what was written."""
        if not self._online:
            return total
        block = self.layout.block
        return self.builder.choose([block.index - block.high], total, self._at_least(reduction, total))

    def _at_least(self, reduction: Value, total: Value) -> Value:
        assert self._online
        least = np.finfo(self._online.scores.dtype).min if reduction is self._online.maximum else 1
        return self.builder.apply("maximum", total, self.builder.literal(least, total.dtype))

    def _carry(self, reduction: Value) -> list[Store]:
        """Take a block's part of a reduction into the row's."""
        builder, online, array = self.builder, self._online, self._totals[reduction]
        builder.node, before = reduction.node, self._get(array, reduction.dtype)
        if not online or reduction is self._selected:
            return [self._put(array, builder.apply(reduction.detail.combine, before, reduction))]

        assert self.scale
        if reduction is online.maximum:
            now = builder.apply("maximum", before, reduction)
            old, new = self._at_least(reduction, before), self._so_far(reduction, now)
            dtype = self._decay.dtype
            scale = builder.apply(
                "exp", builder.apply("subtract", *(builder.cast(v, dtype) for v in (old, new)))
            )
            stores = [self._put(array, now), self._put(self._decay, scale)]
            return stores if online.divisor else [*stores, self._rescale(scale)]

        decay = builder.cast(self._get(self._decay, self._decay.dtype), reduction.dtype)
        now = builder.apply("fma", before, decay, reduction)
        if not online.divisor:
            return [self._put(array, now)]
        old, new = (
            builder.cast(replaced(builder, [online.divisor], {reduction: total})[0], reduction.dtype)
            for total in (before, self._so_far(reduction, now))
        )
        # A sum in float16 can overflow, and all weights are then zero.
        old = builder.apply("minimum", old, builder.literal(np.finfo(old.dtype).max, old.dtype))
        scale = builder.apply("divide", builder.apply("multiply", old, decay), new)
        if online.clears:
            scale = builder.apply("where", self._is_cleared(scale), builder.literal(0, scale.dtype), scale)
        return [self._put(array, now), self._rescale(scale)]

    def _rescale(self, scale: Value) -> Store:
        """Sums of weights that were all replaced by zero stay zero, even if the row's softmax is NaN."""
        builder = self.builder
        assert self.scale
        if selected := self._selected:
            before = self._get(self._totals[selected], selected.dtype)
            is_weighed = builder.apply("equal", before, builder.literal(1, before.dtype), dtype=BOOL)
            scale = builder.apply(
                "where", is_weighed, scale, builder.literal(0, scale.dtype), dtype=scale.dtype
            )
        return self._put(self.scale, scale)

    def _is_cleared(self, scale: Value) -> Value:
        builder, online = self.builder, self._online
        assert online
        if online.clears == "nan":
            return builder.apply("isnan", scale, dtype=BOOL)
        maximum = self._get(self._totals[online.maximum], online.maximum.dtype)
        return builder.apply("equal", maximum, builder.literal(-np.inf, maximum.dtype), dtype=BOOL)

    def _each_vector(self, body: Sequence[Statement]) -> Block:
        if self.layout.is_cpu:
            return self.layout.each([self._vector], body)
        return (If((), tuple(body)),)

    def _private(self, name: str, dtype: DType) -> Buffer:
        layout = self.layout
        shape = (layout.panel.high + 1, 1, layout.lines) if layout.is_cpu else (1, 1, 1)
        return Buffer(name, carried(dtype), shape, "private")

    def _address(self, array: Buffer, element: Index) -> Index:
        is_own = array.role == "private" and not self.layout.is_cpu
        return ZERO if is_own else self.layout.at(array, element, self._line)

    def _get(self, array: Buffer, dtype: DType, element: Index = ZERO, is_rounded: bool = False) -> Value:
        value = self.builder.make("load", (), array.dtype, self._address(array, element), array)
        if is_rounded and dtype == np.float16:
            return self.builder.make("exact", (value,), dtype)
        return self.builder.cast(value, dtype)

    def _put(self, array: Buffer, value: Value, element: Index = ZERO) -> Store:
        builder = self.builder
        lanes = builder.lane if builder.width > 1 else None
        return Store(array, self._address(array, element), builder.cast(value, array.dtype), lanes)
