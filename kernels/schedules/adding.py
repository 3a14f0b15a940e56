"""The launch that adds scatters' values to their tables: by atomics on a GPU, and plainly on a CPU, where no
two work-items share a table."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..graph.node import Node, Shape
from . import cost
from .builder import Builder
from .index import ZERO, Index, Loaded, Var, constant, flatten, unflatten
from .ir import AtomicAdd, Bind, Block, Buffer, If, Loop, Nest, Statement, Store, Value
from .lowering import Lowering
from .machine import ceil_div, floor_power
from .passes import Place, finish_reductions
from .roots import Check, Effect, Root
from .scope import Scope, below, guarded
from .sections import Probe, Subgraph, UnschedulableError

_SHORT_ROW = 4


@dataclass(frozen=True)
class Table:
    buffer: Buffer
    copies: int
    clears_itself: bool
    """Whether the work-item that owns a copy zeroes it first."""

    @property
    def pitch(self) -> int:
        return math.prod(self.buffer.shape) // self.copies


@dataclass(frozen=True)
class _Loop:
    """Scatters whose indices have one shape. At each position, they add a row of `length` values."""

    positions: Shape
    length: int
    scatters: tuple[Node, ...]


class Adding:
    def __init__(self, subgraph: Subgraph, tables: Mapping[str, Table], owed: Sequence[Check]) -> None:
        self.subgraph, self.graph, self.tables = subgraph, subgraph.graph, tables
        self._codes = {check: code for code, check in enumerate(owed, 1) if check.node in tables}
        self.checked = list(self._codes)
        alike: dict[tuple[Shape, int, int], list[Node]] = {}
        for node in (self.graph[name] for name in tables):
            row, shape = node.shape[len(node.inputs) - 2 :], self.graph[node.inputs[1]].shape
            key = shape[: len(shape) - len(row)], math.prod(row), tables[node.name].copies
            alike.setdefault(key, []).append(node)
        self._loops = [_Loop(shape, length, tuple(nodes)) for (shape, length, _), nodes in alike.items()]
        self.probes = [self._probe(loop) for loop in self._loops]

    def _lower(
        self, loop: _Loop, lowering: Lowering, position: Index, columns: Sequence[Index]
    ) -> tuple[list[Effect], list[Effect]]:
        """The additions, as effects with an address in one copy of the table; and the checks."""
        additions, checks, at = [], [], unflatten(position, loop.positions)
        for node in loop.scatters:
            for column in columns:
                point = (*at, *unflatten(column, node.shape[len(node.inputs) - 2 :]))
                address = flatten(lowering.scattered(node, point), node.shape).clamp(0, node.size - 1)
                value = lowering.value(node.inputs[1], point)
                value = lowering.builder.cast(value, self.tables[node.name].buffer.dtype)
                additions.append(Effect(Root.whole(node), address, value))
            for check in (check for check in self._codes if check.node == node.name):
                operand = self.graph[check.operand]
                tail = zip(at[len(at) - len(operand.shape) :], operand.shape, strict=True)
                root = Root.whole(operand, check, self._codes[check])
                checks.append(root.lower(lowering, [ZERO if n == 1 else index for index, n in tail]))
        return additions, checks

    def _probe(self, loop: _Loop) -> Probe:
        axes = Var("position", math.prod(loop.positions) - 1), Var("column", loop.length - 1)
        lowering = self.subgraph.probing()
        additions, checks = self._lower(loop, lowering, axes[0].index, [axes[1].index])
        for node, point in lowering.reductions:
            if any(not index.variables.isdisjoint(lowering.columns.values()) for index in point):
                scatter = loop.scatters[0].name
                reason = f"{node.name} is needed within another reduction, for each value of {scatter}."
                raise UnschedulableError("nested-reduction", (node.name, scatter), reason)
        indices = [Effect(one.root, ZERO, value) for one in additions for value in _loaded(one.address)]
        return Probe(lowering, (*additions, *indices, *checks), axes)

    @cached_property
    def traffic(self) -> Counter[str]:
        moved = cost.traffic(self.probes)
        return Counter({name: size for name, size in moved.items() if name not in self.tables})

    def nests(self) -> list[Nest]:
        if not self.subgraph.machine.is_cpu:
            return [self._gpu(loop) for loop in self._loops]
        nests = []
        for copies in dict.fromkeys(table.copies for table in self.tables.values()):
            group, body = Var("group", copies - 1), list[Statement]()
            for table in dict.fromkeys(self.tables.values()):
                body += _cleared(table, group) if table.clears_itself and table.copies == copies else ()
            for loop, probe in zip(self._loops, self.probes, strict=True):
                if self.tables[loop.scatters[0].name].copies == copies:
                    body += self._cpu(loop, probe, group)
            nests.append(Nest(group, tuple(body)))
        return nests

    def _computed(self, lowering: Lowering, scope: Scope, values: list[Value], checks: list[Effect]) -> Block:
        values, lane = [*values, *(check.value for check in checks)], lowering.builder.lane
        reduced = finish_reductions(lowering, values, scope, Place.alone(lane))
        return (*reduced, *scope.compute(values), *(check.statement(lane) for check in checks))

    def _gpu(self, loop: _Loop) -> Nest:
        """A work-item has one value, or one short row, so that it computes the indices once."""
        item, lowering = self.subgraph.machine.item, self.subgraph.lowering(1)
        each = loop.length if loop.length <= _SHORT_ROW else 1
        count = math.prod(loop.positions) * loop.length // each
        group, task = Var("group", ceil_div(count, item.high + 1) - 1), Var("task", count - 1)
        position, column = task.index.divide(loop.length // each)
        additions, checks = self._lower(loop, lowering, position, [column + n for n in range(each)])
        wanted = [value for one in additions for value in (one.value, *_loaded(one.address))]
        body = list(self._computed(lowering, Scope(), wanted, checks))
        for one in additions:
            table = self.tables[one.root.node.name]
            body.append(
                AtomicAdd(table.buffer, group.index % table.copies * table.pitch + one.address, one.value)
            )
        raw = group.index * (item.high + 1) + item.index
        return Nest(group, guarded([below(raw, count)], (Bind(task, raw), *body)))

    def _cpu(self, loop: _Loop, probe: Probe, group: Var) -> Block:
        """Vectors run along a long row. Else they compute several positions, to be added one by one."""
        count, along = math.prod(loop.positions), loop.length > _SHORT_ROW
        width = min(self.subgraph.machine.width(4), floor_power(loop.length if along else count))
        if cost.too_scattered(probe.values, probe.axes[along], width):
            width = 1
        share = ceil_div(ceil_div(count, group.high + 1), width) * width
        first, extent = group.index * share, loop.length if along else count
        position, body = Var("position", count - 1), list[Statement]()
        for start, stop, step in ((0, extent - extent % width, width), (extent - extent % width, extent, 1)):
            if start == stop:
                continue
            lowering = self.subgraph.lowering(step)
            moving = Var("column" if along else "position", stop - step, start, step)
            lanes = moving.index + lowering.builder.lane.index
            if along:
                effects = self._lower(loop, lowering, position.index, [lanes])
                span = constant(start), constant(stop)
            else:
                effects = self._lower(loop, lowering, lanes, [constant(n) for n in range(loop.length)])
                span = first.clamp(start, stop), (first + share).clamp(start, stop)
            body.append(Loop(moving, *span, step, self._added(lowering, *effects, group, along)))
        if along:
            return (Loop(position, first.clamp(0, count), (first + share).clamp(0, count), 1, tuple(body)),)
        return tuple(body)

    def _added(
        self, lowering: Lowering, additions: list[Effect], checks: list[Effect], group: Var, along: bool
    ) -> Block:
        builder, scope = lowering.builder, Scope()
        wanted = [value for one in additions for value in (one.value, *_loaded(one.address))]
        body, later = list(self._computed(lowering, scope, wanted, checks)), list[Statement]()
        turn = Var("turn", builder.width - 1)
        for number, one in enumerate(additions):
            node, address, value = one.root.node, one.address, one.value
            table, lanes = self.tables[node.name].buffer, builder.lane if builder.width > 1 else None
            builder.node = node.name
            if lanes and not along:
                # Two lanes may have the same address, so they go through memory and are added in turn.
                stores = [
                    Store(
                        Buffer(f"{role}{number}", own.dtype, (builder.width,), "private"),
                        lanes.index,
                        own,
                        lanes,
                    )
                    for role, own in (("place", builder.position(address)), ("term", value))
                ]
                body += (*scope.compute([store.value for store in stores]), *stores)
                place, value = (builder.load(store.buffer, [turn.index]) for store in stores)
                address, lanes = Loaded(place, node.size - 1).index, None
            address += group.index * self.tables[node.name].pitch
            total = builder.apply("add", builder.make("load", (), table.dtype, address, table), value)
            later.append(If((), (*scope.child().compute([total]), Store(table, address, total, lanes))))
        return (*body, Loop(turn, ZERO, constant(1 if along else builder.width), 1, tuple(later)))


def _loaded(address: Index) -> list[Value]:
    return [atom.value for atom in address.atoms() if isinstance(atom, Loaded)]


def _cleared(table: Table, group: Var) -> Block:
    size = table.pitch
    element, zero = Var("element", size - 1), Builder().literal(0, table.buffer.dtype)
    return (
        Loop(
            element,
            ZERO,
            constant(size),
            1,
            (Store(table.buffer, group.index * size + element.index, zero, None),),
        ),
    )
