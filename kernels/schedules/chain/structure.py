"""Finds the phases of a group, given how many rows it has. Only indices decide: no network is recognised."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from ...graph.kinds import REDUCTIONS, SCANS
from ...graph.node import Node
from ..builder import MAX_VALUES, Builder, closure
from ..cost import operations
from ..index import Index, Loaded, Var
from ..ir import Buffer, Value
from ..roots import Check, Root
from ..sections import Subgraph, UnschedulableError
from .holding import OtherRowError, RowLowering
from .phases import Emit, Fill, Held, Outer, Phase, Product, Rows, Scatter, Total

COMBINATIONS = {
    **{"sum": "add", "mean": "add", "prod": "multiply", "min": "minimum", "max": "maximum"},
    **{"any": "logical_or", "all": "logical_and"},
}
_NARROW = 64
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


class Structure:
    """A node is *local* if it follows from a product row by row, and a *total* if it follows from a sum over
    the rows. Any other is computed wherever it is needed."""

    def __init__(self, subgraph: Subgraph, count: int, stored: Sequence[str], owed: Sequence[Check]) -> None:
        self.subgraph, self.graph, self.count = subgraph, subgraph.graph, count
        self.row = Var("row", count - 1)
        self.phases: dict[Phase, Probe] = {}
        self.local: set[str] = set()
        self.totals: set[str] = set()
        self._held: dict[str, Held] = {}
        self._stored = set(stored)
        for node in (
            self.graph[name] for name in sorted(subgraph.members, key=self.graph.position.__getitem__)
        ):
            for code, check in enumerate(owed, 1):
                if check.node == node.name:
                    self._emit(Root.whole(self.graph[check.operand], check, code))
            self._add(node)
            if node.name in self._stored and (node.name in self.local or self._feeds_rows(node)):
                self._emit(Root.whole(node))

    def _add(self, node: Node) -> None:
        operands = set(self.graph.operands[node.name])
        local, totals = operands & self.local, operands & self.totals
        if node.op == "scatter_add":
            self._scatter(node)
        elif node.op in SCANS:
            raise _unfit(node, "is a scan, which cannot share a kernel with a chain of contractions")
        elif totals and (local or node.op == "matmul"):
            total = min(totals, key=self.graph.position.__getitem__)
            reason = f"{node.name} needs {total}, which is complete only when all rows have been through."
            raise UnschedulableError("chain", (total, node.name), reason)
        elif totals:
            self.totals.add(node.name)
        elif node.op == "matmul":
            self._first_of(node, self._contractions(node))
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
        return self.count in leading and node.size <= _NARROW * self.count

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
        lowering = self._lowering({}, lambda *_: NotImplemented)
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
        leading = next((n for n in range(len(shape) + 1) if math.prod(shape[:n]) % self.count == 0), None)
        ways = []
        if leading is not None and all(axis in axes or shape[axis] == 1 for axis in range(leading)):
            kept = (math.prod(shape[:leading]) // self.count, *shape[leading:])
            others = (0, *(axis - leading + 1 for axis in axes if axis >= leading))
            ways.append(partial(Total, node, source, self._rows(source, False), kept, others))
        if len(shape) == 2 and shape[1] == self.count and 1 in axes:
            ways.append(partial(Total, node, source, self._rows(source, True), shape[:1], tuple(axes - {1})))
        if node.op not in COMBINATIONS or (node.op == "mean" and node.dtype.kind != "f"):
            ways = []
        self._first_of(node, [partial(self._take, way()) for way in ways])
        self.totals.add(node.name)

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
            self._first_of(root.node, ways if name in self.local else [*ways, lambda: None])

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
        rows, known = self._rows(node, transposed), self._held.get(node.name)
        if known is None or not (known.rows == rows or rows.width == 1):
            self._fill(node, rows)
        return self._held[node.name]

    def _hold_if_dear(self, node: Node) -> None:
        readers = sum(reader in self.subgraph.members for reader in self.graph.readers[node.name])
        if readers + (node.name in self._stored) > 1:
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
        if node.op == "matmul" and node.name in self.subgraph.members:
            raise OtherRowError(node.name)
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

    def _probe(self, phase: Fill | Emit | Total | Scatter) -> Probe:
        rows = phase.result.rows if isinstance(phase, Fill) else phase.rows
        column, reads = Var("column", rows.width - 1), dict[Held, None]()

        def fetch(held: Held, at: Index) -> Value:
            reads[held] = None
            return lowering.builder.load(
                Buffer(held.node.name, held.node.dtype, (held.rows.width,), "private"), [at]
            )

        own = phase.result.node.name if isinstance(phase, Fill) else None
        lowering = self._lowering({name: held for name, held in self._held.items() if name != own}, fetch)
        value, address = lowering.of_phase(phase, column.index)
        indices = [atom.value for atom in address.atoms() if isinstance(atom, Loaded)] if address else []
        return Probe(tuple(reads), tuple(closure([value, *indices])), column, tuple(lowering.columns))

    def _lowering(self, held: dict[str, Held], fetch: Callable[[Held, Index], Value]) -> RowLowering:
        members, strict = self.subgraph.members, self.subgraph.machine.strict
        return RowLowering(self.graph, members, Builder(limit=MAX_VALUES), strict, held, self.row, fetch)

    def _views(self, node: Node) -> list[Rows]:
        """The ways to see a node as rows."""
        if node.size % self.count or not node.size:
            return []
        turns = len(node.shape) == 2 and node.shape[1] == self.count and node.shape[0] > 1
        return [self._rows(node, transposed) for transposed in (False, True)[: 1 + turns]]

    def _rows(self, node: Node, transposed: bool) -> Rows:
        return Rows(self.count, node.size // self.count, transposed)


def _unfit(node: Node, problem: str) -> UnschedulableError:
    return UnschedulableError("chain", (node.name,), f"{node.name} {problem}.")
