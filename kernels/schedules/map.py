"""The `map` schedule: every position of a shape, seen as rows of consecutive columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from .builder import closure
from .cost import operations
from .index import ZERO, Derived, Index, Var, constant, unflatten
from .ir import Bind, Block, If, Loop, Nest, Statement
from .machine import ceil_div, floor_power
from .roots import Effect
from .scope import Scope, below, guarded
from .sections import MapSection
from .segments import segments

_SHORT_ROW = 32
_SHORT_AXIS = 8
_MAX_UNROLLED_VALUES = 1200


def schedule_map(section: MapSection, stream: bool) -> Nest:
    schedule = _Map(section, stream)
    return schedule.cpu() if schedule.machine.is_cpu else schedule.gpu()


class _Map:
    def __init__(self, section: MapSection, stream: bool) -> None:
        self.section, self.stream, self.machine = section, stream, section.subgraph.machine
        probe, shape = section.probe, section.shape
        self.width = self.machine.width(probe.itemsize)
        self.in_place = any(root.in_place for root in section.roots)

        # A short last axis that selects among sources, as after `np.stack(..., axis=-1)`, is unrolled.
        tests = [value for value in probe.values if value.op == "test"]
        selects = (
            len(shape) > 1 and shape[-1] <= _SHORT_AXIS and any(probe.axes[-1] in t.variables for t in tests)
        )
        self.unrolled = [(constant(n),) for n in range(shape[-1])] if selects else [()]
        shape = shape[:-1] if selects else shape

        split = max(len(shape) - 1, 0)
        while split and (math.prod(shape[split:]) < _SHORT_ROW or self._consecutive(split - 1)):
            split -= 1
        self.row_shape, self.column_shape = shape[:split], shape[split:]
        self.rows, self.columns = math.prod(self.row_shape), math.prod(self.column_shape)

    def _consecutive(self, axis: int) -> bool:
        """Whether every index treats an axis and the next as one."""
        probe = self.section.probe
        outer, inner = probe.axes[axis : axis + 2]
        indices = [value.index for value in probe.values if value.index] + [e.address for e in probe.effects]
        indices += [atom.inner for index in indices for atom in index.atoms() if isinstance(atom, Derived)]
        return all(index.factor(outer) == index.factor(inner) * (inner.high + 1) for index in indices)

    def _lower(self, row: Var, column: Var, width: int) -> tuple[list[Effect], Var]:
        """The effects of `row.multiple` rows at one vector of columns; and the lane variable."""
        lowering = self.section.subgraph.lowering(width)
        lane = lowering.builder.lane
        along = unflatten(column.index + lane.index, self.column_shape)
        effects = []
        for offset in range(row.multiple):
            across = unflatten(row.index + offset, self.row_shape)
            for last in self.unrolled:
                effects += self.section.lower(lowering, (*across, *along, *last))
        return effects, lane

    @cached_property
    def row(self) -> Var:
        """Neighbouring rows are computed together if they share much work, as a separable filter's do."""
        single = Var("row", self.rows - 1)
        values = self.section.probe.values
        together = math.gcd(self.row_shape[-1], 4) if self.row_shape else 1
        if together == 1 or len(values) * together * len(self.unrolled) > _MAX_UNROLLED_VALUES:
            return single
        several, column = Var("row", self.rows - together, multiple=together), Var("col", self.columns - 1)
        costs = []
        for row in (single, several):
            needed = closure(effect.value for effect in self._lower(row, column, 1)[0])
            costs.append(
                sum(operations(value) for value in needed if column in value.variables) / row.multiple
            )
        return several if costs[0] >= 24 and costs[1] < 0.7 * costs[0] else single

    def _segments(self, shortest: int, multiple: int) -> list[tuple[int, int]]:
        column = Var("col", self.columns - 1)
        effects, _ = self._lower(Var("row", self.rows - 1), column, 1)
        return segments(closure(effect.value for effect in effects), column, shortest, multiple)

    def _body(self, scope: Scope, effects: Sequence[Effect], lane: Var) -> Block:
        """All loads come before all stores, which is what makes working in place safe."""
        computed = scope.compute([effect.value for effect in effects])
        return (*computed, *(effect.statement(lane, stream=self.stream) for effect in effects))

    def cpu(self) -> Nest:
        """A work-item owns a block of rows, or a long part of one."""
        width, row = min(self.width, floor_power(self.columns)), self.row
        work = math.prod(self.section.shape) * sum(map(operations, self.section.probe.values), 1)
        items, steps = self.machine.cpu_items(work), self.rows // row.multiple
        block = ceil_div(steps, items) * row.multiple
        span = ceil_div(ceil_div(self.columns, ceil_div(items, steps)), 64) * 64
        parts = ceil_div(self.columns, span)
        group = Var("group", ceil_div(self.rows, block) * parts - 1)
        first_row, first_column = group.index // parts * block, group.index % parts * span

        body: list[Statement] = []
        for start, stop in self._segments(width, 1):
            vectors = stop - start if stop - start >= width else 0
            if self.in_place:  # Overlapping vectors would read what they have stored.
                vectors -= vectors % width
            if vectors:
                body += self._run(start, start + vectors, width, first_column, span)
            if start + vectors < stop:
                body += self._run(start + vectors, stop, 1, first_column, span)
        rows = Loop(row, first_row, (first_row + block).clamp(0, self.rows), row.multiple, tuple(body))
        return Nest(group, (rows,))

    def _run(self, start: int, stop: int, width: int, first_column: Index, span: int) -> Block:
        """A loop over the vectors of `[start, stop)` that fall to this work-item.

        Vectors sit on a grid, so that most are aligned. The first and last are moved inside the range.
        """
        origin = start % width if self.in_place else 0
        first, last = start - (start - origin) % width, stop - 1 - (stop - 1 - origin) % width
        exact = first == start and last + width == stop
        column = Var("col", stop - width, start, math.gcd(start, width) if exact else 1)
        counter = column if exact else Var("next", last, first, width)
        effects, lane = self._lower(self.row, column, width)
        scope = Scope()
        hoisted = scope.hoist([effect.value for effect in effects], [column])
        moved = () if exact else (Bind(column, counter.index.clamp(start, stop - width)),)
        begin, end = ((first_column + origin + skip).clamp(first, last + width) for skip in (0, span))
        loop = Loop(counter, begin, end, width, (*moved, *self._body(scope, effects, lane)))
        return (If((), (*hoisted, loop)),) if hoisted else (loop,)

    def gpu(self) -> Nest:
        """A work-item owns one vector, or a few scalars, and its neighbours the next ones."""
        item, row = self.machine.item, self.row
        width = math.gcd(self.width, self.columns)
        per_row, size = self.columns // width, item.high + 1
        total = self.rows // row.multiple * per_row
        plenty = total > 8 * size * self.machine.device.compute_units
        steps = max(16 // (width * self.section.probe.itemsize * row.multiple), 1) if plenty else 1
        step = Var("step", min(steps, 4) - 1)
        group = Var("group", ceil_div(total, size * (step.high + 1)) - 1)
        raw = (group.index * (step.high + 1) + step.index) * size + item.index
        position = Var("position", total - 1)
        across, along = position.index.divide(per_row)

        branches: Block = ()
        for start, stop in reversed(self._segments(8 * width, width)):
            column = Var("col", stop - width, start, width)
            body = (Bind(column, along * width), *self._body(Scope(), *self._lower(row, column, width)))
            branches = (If((below(along, stop // width),), body, branches),) if branches else body
        body = guarded(
            [below(raw, total)], (Bind(position, raw), Bind(row, across * row.multiple), *branches)
        )
        return Nest(group, (Loop(step, ZERO, constant(step.high + 1), 1, body, unroll=True),))
