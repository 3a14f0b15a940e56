"""Finds the phases of a group, given how many rows it has. Only indices decide: no network is recognised."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, product

from ...graph.kinds import REDUCTIONS, SCANS
from ...graph.node import Node
from ..builder import MAX_VALUES, Builder, closure
from ..cost import operations
from ..index import ZERO, Index, Loaded, Var
from ..ir import Buffer, Value
from ..roots import Check, Root
from ..sections import Subgraph, UnschedulableError
from .holding import Bundle, Fetch, OtherRowError, RowLowering
from .phases import Emit, Fill, Held, Outer, Phase, Product, Rows, Scan, Scatter, Total

COMBINATIONS = {
    **{"sum": "add", "mean": "add", "prod": "multiply", "min": "minimum", "max": "maximum"},
    **{"any": "logical_or", "all": "logical_and"},
}
MOST_FIELDS = 24
"""That may be stacked ahead of the rows."""
_NARROW, _FEW_COLUMNS = 64, 4
_WORTH_HOLDING = 8
"""A value that takes more operations than this is held, instead of computed again for each reader."""


@dataclass(frozen=True)
class Probe:
    """A phase lowered without vectors, at the variable `column`."""

    reads: tuple[Held, ...]
    values: tuple[Value, ...]
    column: Var
    reduced: tuple[int, ...] = ()
    """The lengths of the reductions in it."""
    span: int = 1
    """How many of the chain's rows one of its own stands for."""


class Structure:
    """A node is *local* if it follows from a product row by row, and a *total* if it follows from a sum over
    the rows. Any other is computed wherever it is needed. The rows come in bundles of `span`."""

    def __init__(
        self,
        subgraph: Subgraph,
        count: int,
        span: int,
        stored: Sequence[str],
        owed: Sequence[Check],
        lean: bool = False,
    ) -> None:
        """`lean`: hold only what cannot be computed where it is needed."""
        self.subgraph, self.graph, self.count, self.span = subgraph, subgraph.graph, count, span
        self.row, self.bundle = Var("row", count - 1), Var("bundle", count // span - 1)
        self.phases: dict[Phase, Probe] = {}
        self.local: set[str] = set()
        self.totals: set[str] = set()
        self._held: dict[str, Held] = {}
        self._stored, self._lean = set(stored), lean
        for node in (
            self.graph[name] for name in sorted(subgraph.members, key=self.graph.position.__getitem__)
        ):
            for code, check in enumerate(owed, 1):
                if check.node == node.name:
                    self._emit(Root.whole(self.graph[check.operand], check, code))
            self._add(node)
            if node.name in self._stored and (node.name in self.local or self._feeds_rows(node)):
                self._emit(Root.whole(node))

    def lowering(
        self, builder: Builder, reads: Iterable[Held], row: Var, fetch: Fetch, lanes_in_rows: bool = False
    ) -> RowLowering:
        """At a row, or at `self.bundle`."""
        members, strict = self.subgraph.members, self.subgraph.machine.strict
        number = row.index if row == self.bundle else row.index // self.span
        bundle = Bundle(number, self.span) if self.span > 1 else None
        held = {held.node.name: held for held in reads}
        return RowLowering(
            self.graph, members, builder, strict, held, row.index, fetch, lanes_in_rows, bundle
        )

    def _add(self, node: Node) -> None:
        operands = set(self.graph.operands[node.name])
        local, totals = operands & self.local, operands & self.totals
        if node.op == "scatter_add":
            self._scatter(node)
        elif totals and (local or node.op in SCANS | {"matmul"}):
            total = min(totals, key=self.graph.position.__getitem__)
            reason = f"{node.name} needs {total}, which is complete only when all rows have been through."
            raise UnschedulableError("chain", (total, node.name), reason)
        elif totals:
            self.totals.add(node.name)
        elif node.op == "matmul":
            self._first_of(node, self._contractions(node))
        elif node.op in SCANS:
            self._first_of(node, [partial(self._scan, node, rows) for rows in self._views(node)])
        elif node.op in REDUCTIONS and local:
            self._first_of(node, [*self._fills(node), partial(self._total, node)])
        elif local:
            self.local.add(node.name)
            self._hold_if_dear(node)
        elif node.op not in REDUCTIONS and self._is_narrow_rows(node):
            self._hold_if_dear(node)

    def _is_narrow_rows(self, node: Node) -> bool:
        """As a sampler's or an encoder's values are."""
        leading = accumulate(node.shape, operator.mul)
        return (
            not {self.count, self.count // self.span}.isdisjoint(leading)
            and node.size <= _NARROW * self.count
        )

    def _first_of(self, node: Node, ways: Sequence[Callable[[], object]]) -> None:
        """Take the first way to compute a node that stays within a row."""
        culprit = None
        for way in ways:
            phases, held = dict(self.phases), dict(self._held)
            try:
                way()
            except OtherRowError as error:
                self.phases, self._held, culprit = phases, held, culprit or error.name
            else:
                return
        culprit = culprit or next(
            (name for name in self.graph.operands.get(node.name, ()) if name in self.local), None
        )
        if culprit is None or culprit == node.name:
            raise _unfit(node, f"does not work on the same {self.count:,} rows as the other contractions")
        reason = (
            f"{node.name} needs more of {culprit} than its own row, and a kernel holds only a block of rows."
        )
        raise UnschedulableError("chain", (culprit, node.name), reason)

    def _contractions(self, node: Node) -> list[Callable[[], object]]:
        if len(node.shape) > 2:
            raise _unfit(node, "is a batch of matrix products, which needs a kernel of its own")
        left, right = (self.graph[name] for name in node.inputs)
        free = [self.graph.storage[operand.name] not in self.local for operand in (left, right)]
        ways: list[tuple[bool, Callable[[], object]]] = [
            (node.shape[0] == self.count and free[1], partial(self._product, node, left, right, False)),
            (left.shape[1] == self.count, partial(self._outer, node, left, right)),
            (node.shape[1] == self.count and free[0], partial(self._product, node, right, left, True)),
        ]
        return [way for applies, way in ways if applies and left.size and right.size]

    def _product(self, node: Node, operand: Node, weights: Node, transposed: bool) -> None:
        result = Held(node, self._rows(node, transposed))
        phase = Product(result, self._hold(operand, transposed), weights)
        k, column = Var("k", phase.operand.rows.width - 1), Var("column", result.rows.width - 1)
        lowering = self.lowering(Builder(limit=MAX_VALUES), (), self.row, lambda *_: NotImplemented)
        weight = lowering.value(weights.name, phase.weight(k.index, column.index))
        self.phases[phase] = Probe((phase.operand,), tuple(closure([weight])), column)
        self._held[node.name] = result
        self.local.add(node.name)

    def _outer(self, node: Node, left: Node, right: Node) -> None:
        phase = Outer(node, self._hold(left, True), self._hold(right, False))
        self.phases[phase] = Probe((phase.left, phase.right), (), Var("column", node.shape[1] - 1))
        self.totals.add(node.name)

    def _total(self, node: Node) -> None:
        source, axes = self.graph[node.inputs[0]], set(node.attrs["axes"])
        shape = source.shape
        ways = []
        for span in dict.fromkeys((1, self.span)):
            count = self.count // span
            leading = next((n for n in range(len(shape) + 1) if math.prod(shape[:n]) % count == 0), None)
            if leading is not None and all(axis in axes or shape[axis] == 1 for axis in range(leading)):
                kept = (math.prod(shape[:leading]) // count, *shape[leading:])
                others = (0, *(axis - leading + 1 for axis in axes if axis >= leading))
                ways.append(partial(Total, node, source, self._rows(source, False, span), kept, others))
        if len(shape) == 2 and shape[1] == self.count and 1 in axes:
            ways.append(partial(Total, node, source, self._rows(source, True), shape[:1], tuple(axes - {1})))
        if node.op not in COMBINATIONS or (node.op == "mean" and node.dtype.kind != "f") or not source.size:
            ways = []
        self._first_of(node, [partial(self._take, way()) for way in ways])
        self.totals.add(node.name)

    def _scan(self, node: Node, rows: Rows) -> None:
        source = self.graph[node.inputs[0]]
        if rows.transposed or rows.width % math.prod(node.shape[node.attrs["axis"] :]):
            raise OtherRowError(self.graph.storage[source.name])
        phase = Scan(Held(node, rows), self._held_as(source, rows))
        self.phases[phase] = Probe((phase.operand,), (), Var("column", rows.width - 1), span=rows.span)
        self._held[node.name] = phase.result
        self.local.add(node.name)

    def _scatter(self, node: Node) -> None:
        graph = self.graph
        base, values = graph[graph.storage[node.inputs[0]]], graph[node.inputs[1]]
        added = {graph.storage[name] for name in node.inputs[1:]}
        if base.name in self.local or added & self.totals or node.dtype.kind == "b" or not node.size:
            raise _unfit(node, "does not add values of single rows to a table that is the same for all rows")
        before = next(
            (p for p in self.phases if isinstance(p, Scatter) and p.node.name == node.inputs[0]), None
        )
        shares = before and graph.readers[base.name] == (node.name,) and base.name not in self._stored
        first = before.first if before and shares else node
        self._first_of(
            node, [partial(self._take, Scatter(node, rows, first)) for rows in self._views(values)]
        )
        self.totals.add(node.name)

    def _emit(self, root: Root) -> None:
        """In the chain, if it can be. What is not local may be left to a later launch."""
        name = self.graph.storage[root.node.name]
        if name not in self.totals and root.size:
            ways: list[Callable[[], object]] = [
                partial(self._take, Emit(root, rows)) for rows in self._views(root.node)
            ]
            if self._lean and (fields := self._fields(root)):
                rows = Rows(self.count, fields[0].size // self.count)
                ways.append(partial(self._take_all, [Emit(field, rows) for field in fields]))
            self._first_of(root.node, ways if name in self.local else [*ways, lambda: None])

    def _fields(self, root: Root) -> list[Root]:
        """The boxes of a root that has a few fields stacked ahead of its rows."""
        shape = root.shape
        axis = next((axis for axis, extent in enumerate(shape[:-1]) if extent % self.count == 0), None)
        if axis is None or not 1 < math.prod(shape[: axis + 1]) // self.count <= MOST_FIELDS:
            return []
        box = (*[1] * axis, self.count, *shape[axis + 1 :])
        corners = product(*(range(0, extent, step) for extent, step in zip(shape, box, strict=True)))
        return [replace(root, starts=corner, shape=box) for corner in corners]

    def _feeds_rows(self, node: Node) -> bool:
        """Whether it leads to a contraction by some other way than its weights, as far as sizes tell."""
        return node.name not in self.totals and node.size % self.count == 0 and node.size >= self.count

    def _hold(self, node: Node, transposed: bool) -> Held:
        while node.op == "transpose" or (node.op == "reshape" and not transposed):
            if node.op == "transpose" and len(node.shape) > 2:
                break
            swaps = node.op == "transpose" and tuple(node.attrs["axes"]) == (1, 0)
            if swaps and node.shape[int(transposed)] != self.count:
                break
            node, transposed = self.graph[node.inputs[0]], transposed != swaps
        return self._held_as(node, self._rows(node, transposed))

    def _held_as(self, node: Node, rows: Rows) -> Held:
        known = self._held.get(node.name)
        if known is None or not (known.rows == rows or known.rows.width == rows.width == 1):
            self._fill(node, rows)
        return self._held[node.name]

    def _hold_if_dear(self, node: Node) -> None:
        readers = sum(reader in self.subgraph.members for reader in self.graph.readers[node.name])
        if readers + (node.name in self._stored) > 1 and not self._lean:
            for rows in self._views(node):
                try:
                    probe = self._probe(Fill(Held(node, rows)))
                except OtherRowError:
                    continue
                if sum(operations(value) for value in probe.values if value.op != "astype") > _WORTH_HOLDING:
                    self._fill(node, rows)
                return

    def _fills(self, node: Node) -> Iterator[Callable[[], object]]:
        def fill(rows: Rows) -> None:
            self._fill(node, rows)
            self.local.add(node.name)

        return (partial(fill, rows) for rows in self._views(node))

    def _fill(self, node: Node, rows: Rows) -> None:
        result = Held(node, rows)
        self._take(Fill(result))
        self._held[node.name] = result

    def _take(self, phase: Fill | Emit | Total | Scatter) -> None:
        """Add a phase, after holding the reductions that it needs and that depend on no product."""
        while True:
            try:
                self.phases[phase] = self._probe(phase)
                return
            except OtherRowError as error:
                needed = self.graph[error.name]
                views = self._views(needed)
                if needed.op not in REDUCTIONS or needed.name in self._held or not views:
                    raise
                self._fill(needed, views[0])

    def _take_all(self, phases: Sequence[Emit]) -> None:
        for phase in phases:
            self._take(phase)

    def _probe(self, phase: Fill | Emit | Total | Scatter) -> Probe:
        rows = phase.result.rows if isinstance(phase, Fill) else phase.rows
        column, reads = Var("column", rows.width - 1), dict[Held, None]()

        def fetch(held: Held, at: Index, other_row: Index | None) -> Value:
            reads[held] = None
            array = Buffer(held.node.name, held.node.dtype, (self.span, held.rows.width), "private")
            return lowering.builder.load(array, [other_row or ZERO, at])

        row = self.row if rows.span == 1 else self.bundle
        lowering = self.lowering(Builder(limit=MAX_VALUES), self._held.values(), row, fetch)
        value, address = lowering.of_phase(phase, column.index)
        indices = [atom.value for atom in address.atoms() if isinstance(atom, Loaded)] if address else []
        return Probe(
            tuple(reads), tuple(closure([value, *indices])), column, tuple(lowering.columns), rows.span
        )

    def _views(self, node: Node) -> list[Rows]:
        """The ways to see a node as rows. A very narrow one fills vectors only as whole bundles."""
        if node.size % (self.count // self.span) or not node.size:
            return []
        bundles = [self._rows(node, False, self.span)] if self.span > 1 else []
        if node.size % self.count:
            return bundles
        turns = len(node.shape) == 2 and node.shape[1] == self.count and node.shape[0] > 1
        single = [self._rows(node, transposed) for transposed in (False, True)[: 1 + turns]]
        return bundles + single if node.size < _FEW_COLUMNS * self.count else single + bundles

    def _rows(self, node: Node, transposed: bool, span: int = 1) -> Rows:
        return Rows(self.count // span, node.size * span // self.count, transposed, span)


def _unfit(node: Node, problem: str) -> UnschedulableError:
    return UnschedulableError("chain", (node.name,), f"{node.name} {problem}.")
