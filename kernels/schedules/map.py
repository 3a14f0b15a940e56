"""The `map` schedule: every position of a shape, seen as rows of consecutive columns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property

from .builder import MAX_VALUES, closure
from .cost import operations, too_scattered
from .index import ZERO, Derived, Index, Var, constant, unflatten
from .ir import Bind, Block, If, Loop, Nest, Statement
from .machine import WARP, ceil_div, floor_power
from .prefetch import prefetches
from .roots import Effect
from .scope import Scope, below, guarded
from .sections import MapSection
from .segments import segments

_MANY_LOADS = 9
_TILE = 256
_SHORT_ROW = 32
_SHORT_AXIS = 8
_MAX_UNROLLED = 1200


def schedule_map(section: MapSection, stream: bool) -> list[Nest]:
    """Nests for one launch."""
    schedule = _Map(section, stream)
    return [schedule.cpu()] if schedule.machine.is_cpu else schedule.gpu()


class _Map:
    def __init__(self, section: MapSection, stream: bool) -> None:
        self.section, self.stream, self.machine = section, stream, section.subgraph.machine
        probe, shape = section.probe, section.shape
        self.width = self.machine.chosen_width(probe.itemsize)
        self.in_place = any(root.in_place for root in section.roots)

        # A short last axis that selects among sources, as after `np.stack(..., axis=-1)`, is unrolled.
        tests = [value for value in probe.values if value.op == "test"]
        short = self.machine.is_cpu and len(shape) > 1 and shape[-1] <= _SHORT_AXIS
        short = short and len(probe.values) * shape[-1] <= MAX_VALUES
        selects = short and any(probe.axes[-1] in test.variables for test in tests)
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

    def _lower(self, row: Var, column: Var, width: int, windows: bool = False) -> tuple[list[Effect], Var]:
        """The effects of `row.multiple` rows at one vector of columns; and the lane variable."""
        lowering = self.section.subgraph.lowering(width)
        lowering.windowed, lane = self.shifted if windows else {}, lowering.builder.lane
        along = unflatten(column.index + lane.index, self.column_shape)
        effects = []
        for offset in range(row.multiple):
            across = unflatten(row.index + offset, self.row_shape)
            for last in self.unrolled:
                effects += self.section.lower(lowering, (*across, *along, *last))
        return effects, lane

    @cached_property
    def transposes(self) -> bool:
        """Whether some load walks through memory down the rows, and jumps along the columns."""
        if not self.row_shape:
            return False
        probe = self.section.probe
        down, along = probe.axes[len(self.row_shape) - 1], probe.axes[len(self.row_shape)]
        indices = (load.index for load in probe.loads if load.index)
        return any(index.stride(down) in (1, -1) and abs(index.stride(along) or 0) >= 16 for index in indices)

    @cached_property
    def row(self) -> Var:
        """Neighbouring rows are computed together if they share much: a filter's loads, or cache lines."""
        together = self.machine.choose("rows_together", self._usual_rows(), self._can_join)
        return self._rows_by(together)

    def _rows_by(self, together: int) -> Var:
        return Var("row", self.rows - together, multiple=together)

    def _can_join(self, rows: int) -> bool:
        is_short = len(self.section.probe.values) * rows * len(self.unrolled) <= _MAX_UNROLLED
        return rows == 1 or (bool(self.row_shape) and self.row_shape[-1] % rows == 0 and is_short)

    def _usual_rows(self) -> int:
        most = 4 if self.machine.is_cpu and not self.transposes else 8  # A CPU follows only so many streams.
        together = math.gcd(self.row_shape[-1], most) if self.row_shape else 1
        if together == 1 or not self._can_join(together):
            return 1
        if self.transposes:
            return together
        column, costs = Var("col", self.columns - 1), []
        for row in map(self._rows_by, (1, together)):
            needed = closure(effect.value for effect in self._lower(row, column, 1)[0])
            costs.append(sum(v.op == "load" and column in v.variables for v in needed) / row.multiple)
        return together if costs[0] >= _MANY_LOADS and costs[1] < 0.7 * costs[0] else 1

    @cached_property
    def shifted(self) -> dict[str, int]:
        """The nodes that a stencil reads at several columns: two vectors of each serve for all."""
        return self.section.probe.lowering.shifted_nodes(3, self.width)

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
        if self.transposes:  # Tiles, whose lines stay in the cache until they are used up.
            block, span = max(_TILE // row.multiple, 1) * row.multiple, _TILE
        parts = ceil_div(self.columns, span)
        group = Var("group", ceil_div(self.rows, block) * parts - 1)
        first_row, first_column = group.index // parts * block, group.index % parts * span

        body: list[Statement] = []
        for start, stop in self._segments(width, 1):
            vectors = stop - start if stop - start >= width else 0
            if self.in_place:  # Overlapping vectors would read what they have stored.
                vectors -= vectors % width
            if self.shifted and vectors >= 16 * width and not self.in_place:
                # A window's second vector reaches further than the reads that it stands for.
                middle = (stop - width) // width * width
                body += self._run(start, middle, width, first_column, span, windows=True)
                body += self._run(middle, stop, width, first_column, span)
            elif vectors:
                body += self._run(start, start + vectors, width, first_column, span)
            if start + vectors < stop:
                body += self._run(start + vectors, stop, 1, first_column, span)
        rows = Loop(row, first_row, (first_row + block).clamp(0, self.rows), row.multiple, tuple(body))
        return Nest(group, (rows,))

    def _run(
        self, start: int, stop: int, width: int, first_column: Index, span: int, windows: bool = False
    ) -> Block:
        """A loop over the vectors of `[start, stop)` that fall to this work-item.

        Vectors sit on a grid, so that most are aligned. The first and last are moved inside the range.
        """
        origin = start % width if self.in_place else 0
        first, last = start - (start - origin) % width, stop - 1 - (stop - 1 - origin) % width
        exact = first == start and last + width == stop
        column = Var("col", stop - width, start, math.gcd(start, width) if exact else 1)
        counter = column if exact else Var("next", last, first, width)
        effects, lane = self._lower(self.row, column, width, windows)
        if too_scattered(closure(effect.value for effect in effects), lane, width):
            return self._run(start, stop, 1, first_column, span)
        scope = Scope()
        hoisted = scope.hoist([effect.value for effect in effects], [column])
        moved = () if exact else (Bind(column, counter.index.clamp(start, stop - width)),)
        begin, end = ((first_column + origin + skip).clamp(first, last + width) for skip in (0, span))
        values = closure((effect.value for effect in effects), scope.known)
        later = {self.row: self.row.index + self.row.multiple} if self.row.multiple > 1 else None
        ahead = prefetches(values, lane, later) if self.stream else []
        body = (*moved, *ahead, *self._body(scope, effects, lane))
        longest = min(_MAX_UNROLLED // max(len(values), 1), (stop - start) // width)
        unroll = self.machine.choose("unroll", 1, lambda n: n <= longest)
        loop = Loop(counter, begin, end, width, body, unroll if unroll > 1 else 0)
        return (If((), (*hoisted, loop)),) if hoisted else (loop,)

    def gpu(self) -> list[Nest]:
        """A nest for each segment, so that no warp diverges, and edges do not set the register count."""
        width = math.gcd(self.width, self.columns)
        shortest = min(8 * width, self.columns)
        return [
            self._grid(start, stop, width, self.row)
            if stop - start >= shortest
            else self._grid(start, stop, 1, Var("row", self.rows - 1))
            for start, stop in self._segments(shortest, width)
        ]

    def _grid(self, start: int, stop: int, width: int, row: Var) -> Nest:
        """A work-item owns one vector, or a few scalars, and its neighbours the next ones."""
        item, line = self.machine.item, WARP * width
        size, (first, last) = item.high + 1, (start, stop)
        if stop - start >= 8 * line:  # Warps start on cache lines, and a few work-items idle.
            first, last = start - start % line, min(ceil_div(stop, line) * line, self.columns)
        per_row = (last - first) // width
        total = self.rows // row.multiple * per_row
        plenty = total > 16 * size * self.machine.device.compute_units
        steps = min(max(16 // (width * self.section.probe.itemsize * row.multiple), 1), 4) if plenty else 1
        steps = self.machine.choose("vectors_per_item", steps, lambda n: n * size <= total)
        group, step = Var("group", ceil_div(total, size * steps) - 1), Var("step", steps - 1)
        raw = (group.index * steps + step.index) * size + item.index
        position, column = Var("position", total - 1), Var("col", stop - width, start, width)
        across, along = position.index.divide(per_row)
        along = along * width + first

        body = (
            Bind(row, across * row.multiple),
            Bind(column, along),
            *self._body(Scope(), *self._lower(row, column, width)),
        )
        inside = guarded([along - start, below(along, stop)], body)
        turn = guarded([below(raw, total)], (Bind(position, raw), *inside))
        return Nest(group, (Loop(step, ZERO, constant(steps), 1, turn, unroll=True),))
