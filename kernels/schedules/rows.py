"""The `rows` schedule: reductions, with what feeds and follows them.

Each reduction that needs an earlier one is a further pass over the row. When rows are too few to fill the
device, they are cut into chunks and every pass becomes a launch, which leaves partial results for the next.
"""

from __future__ import annotations

from collections.abc import Sequence

from .builder import closure
from .geometry import Geometry, choose_geometry
from .index import ZERO, Index, Var
from .ir import Bind, Block, Buffer, Loop, Nest, Statement, Store, Value
from .machine import ceil_div
from .passes import BLOCK, Pass, Place, keep_across
from .prefetch import prefetches
from .roots import Effect
from .scope import Scope, below, guarded
from .sections import RowsSection


def schedule_rows(section: RowsSection, stream: bool, tag: str) -> list[Nest]:
    """One nest for each launch. `tag` tells the section's partial results from others'."""
    return _Rows(section, choose_geometry(section), stream, tag).nests()


class _Rows:
    def __init__(self, section: RowsSection, geometry: Geometry, stream: bool, tag: str) -> None:
        self.machine, self.geometry, self.stream, self.rows = (
            section.subgraph.machine,
            geometry,
            stream,
            section.rows,
        )
        self.lowering = section.subgraph.lowering(geometry.width, geometry.lanes_in_rows)
        self.lane = self.lowering.builder.lane
        self.together = 1 if geometry.lanes_in_rows else geometry.width * geometry.vectors
        """The rows that a work-item computes at a time."""
        multiple = 1 if self.rows % self.together else self.together
        self.row = Var("row", self.rows - self.together, multiple=multiple)
        self.row_index = self.row.index + (ZERO if geometry.lanes_in_rows else self.lane.index)
        offsets = range(0, self.together, geometry.width)
        self.effects = [
            one for offset in offsets for one in section.lower(self.lowering, self.row_index + offset)
        ]
        values = closure(effect.value for effect, _ in self.effects)
        self.reductions = [value for value in values if value.op == "reduce"]
        self.depth = max((value.depth for value in self.reductions), default=0)
        self.partials = {
            value: Buffer(
                f"{value.node}/part{tag}_{number}", value.dtype, (geometry.chunks, self.rows), "partial"
            )
            for number, value in enumerate(self.reductions)
        }

    def nests(self) -> list[Nest]:
        levels = range(self.depth + 1)
        return (
            [self._nest(levels)] if self.geometry.chunks == 1 else [self._nest([level]) for level in levels]
        )

    def _level(self, effect: Effect) -> int:
        """A result is stored as soon as it is known, but after the last load of what it overwrites, and after
        the last barrier."""
        return self.depth if effect.root.in_place or self.geometry.items > 1 else effect.value.depth

    def _passes(self, level: int) -> list[Pass]:
        """The passes that can run once `level` reductions in sequence are done: one for each row length."""
        passes = []
        for extent, column in self.lowering.columns.items():
            reductions = [v for v in self.reductions if v.depth == level + 1 and v.detail.extent == extent]
            effects = [
                effect for effect, length in self.effects if length == extent and level == self._level(effect)
            ]
            if reductions or effects:
                along = self.geometry.width if self.geometry.lanes_in_rows else 1
                passes.append(Pass(column, extent, along, {v: v.args[0] for v in reductions}, effects))
        return passes

    def _nest(self, levels: Sequence[int]) -> Nest:
        passes = [one for level in levels for one in self._passes(level)]
        chunks = self.geometry.chunks if passes else 1
        vectors = ceil_div(self.rows, self.together)
        items, size = self.geometry.items, self.machine.item.high + 1
        per_group = (
            ceil_div(vectors, ceil_div(self.geometry.groups, chunks))
            if self.machine.is_cpu
            else size // items
        )
        blocks = ceil_div(vectors, per_group)
        group = Var("group", blocks * chunks - 1)
        chunk, block = group.index.divide(blocks)

        # Neighbouring work-items take neighbouring memory: along a row, or else across rows.
        if self.machine.is_cpu:
            counter = Var("vector" if self.together > 1 else "next", vectors - 1)
            vector, slot, stride = counter.index, ZERO, 1
        elif self.geometry.items_in_rows:
            within, slot = self.machine.item.index.divide(items)
            vector, stride = block * per_group + within, 1
        else:
            slot, within = self.machine.item.index.divide(per_group)
            vector, stride = block * per_group + within, per_group

        # Work-items past the last row repeat it and store nothing, so that all of them reach the barriers.
        row = (vector * self.together).clamp(0, self.rows - self.together)
        in_place = any(effect.root.in_place for effect, _ in self.effects)
        overlap = vector * self.together - row if self.rows % self.together and in_place else None
        place = Place(
            self.lane,
            items,
            stride,
            slot,
            chunk,
            chunks,
            (below(vector, vectors),),
            overlap,
            self.stream,
            in_place,
        )
        body = (Bind(self.row, row), *self._row(passes, place, levels[-1] == self.depth))
        if self.machine.is_cpu:
            first = block * per_group
            body = (Loop(counter, first, (first + per_group).clamp(0, vectors), 1, body),)
        return Nest(group, body)

    def _row(self, passes: list[Pass], place: Place, last: bool) -> Block:
        once = [effect for effect, length in self.effects if length == 1] if last else []
        scope, body = Scope(branching=place.items == 1), list[Statement]()
        if self.geometry.chunks > 1:
            body += self._finish_partials(scope, passes, once, place)
        kept = keep_across(passes, place, self.machine, set(self.reductions))
        if self.stream:
            self._prefetch(passes)
        for one in passes:
            body += one.run(scope, place, kept)
        if self.geometry.chunks > 1:
            for value in (value for one in passes for value in one.reductions):
                address = place.chunk * self.rows + self.row_index
                store = Store(self.partials[value], address, value, self.lane if self.together > 1 else None)
                body += guarded([*place.active, place.slot * -1], [store])
        if once:
            results = scope.compute([effect.value for effect in once])
            stores: Block = tuple(effect.statement(self.lane, place.overlap) for effect in once)
            if any(effect.root.in_place for effect in once):  # No other work-item may load what they replace.
                results, stores = (), (*results, *stores)
            body += (*results, *guarded([*place.active, place.slot * -1, place.chunk * -1], stores))
        return tuple(body)

    def _prefetch(self, passes: list[Pass]) -> None:
        """Each array is fetched ahead in the first pass that reads it. With lanes across rows, what comes
        next is in later columns, too far apart for the hardware to foresee."""
        seen = set(self.reductions)
        for one in passes:
            values = [value for value in closure(one.wanted, self.reductions) if value not in seen]
            seen.update(values)
            loads = [value for value in values if one.column in value.variables]
            later = None if self.geometry.lanes_in_rows else {one.column: one.column.index + BLOCK}
            one.prefetches = prefetches(loads, self.lane, later)

    def _finish_partials(self, scope: Scope, passes: list[Pass], once: list[Effect], place: Place) -> Block:
        """Combine the partial results that earlier launches left. Each chunk does so for itself."""
        wanted = [value for one in passes for value in one.wanted] + [effect.value for effect in once]
        needs = [need for value in closure(wanted, self.partials) for need in value.needs]
        needed = {*wanted, *needs}
        part, builder = Var("part", self.geometry.chunks - 1), self.lowering.builder
        loads: dict[Value, Value] = {}
        for value in (value for value in self.reductions if value in needed):
            row: Index = self.row_index if value.lanes else self.row.index
            loads[value] = builder.load(self.partials[value], (part.index, row))
        if not loads:
            return ()
        # The last additions round most. On a CPU one work-item does them all, so it does them in pairs.
        last = Pass(part, self.geometry.chunks, 1, loads, [], block=2 if self.machine.is_cpu else BLOCK)
        return last.run(scope, place.whole_row(), {})
