"""Finds the phases of a group whose scans all run along the same rows."""

from __future__ import annotations

from collections.abc import Sequence

from ...graph.kinds import REDUCTIONS, SCANS
from ...graph.node import Node
from ..builder import MAX_VALUES, Builder, closure
from ..cost import operations
from ..index import Index, Var
from ..ir import Buffer, Value
from ..roots import Check, Root
from ..sections import Subgraph, UnschedulableError
from .phases import OtherRowError, Phase, PhaseLowering, Probe, View

_WORTH_HOLDING = 8
"""A value that takes more operations than this is held, instead of computed again for each reader."""


def scans_of(subgraph: Subgraph) -> list[Node]:
    graph = subgraph.graph
    nodes = (graph[name] for name in sorted(subgraph.members, key=graph.position.__getitem__))
    return [node for node in nodes if node.op in SCANS and node.size]


class Structure:
    """A node is *local* if it follows from a scan. Any other is computed wherever it is needed."""

    def __init__(
        self, subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check], thrifty: bool = False
    ) -> None:
        """If `thrifty`, it holds only what it must."""
        self.subgraph, self.graph = subgraph, subgraph.graph
        self.first = scans_of(subgraph)[0]
        self.view = view = View.of_scan(self.first)
        self.extents = (view.outer, view.inner) if view.inner > 1 else (1, view.outer)
        """A row's number is made of two. Neighbouring rows differ in the second."""
        self.slow, self.fast = Var("slow", self.extents[0] - 1), Var("fast", self.extents[1] - 1)
        self.phases: dict[Phase, Probe] = {}
        self.local: set[str] = set()
        self._held: dict[str, Phase] = {}

        names = sorted(subgraph.members, key=self.graph.position.__getitem__)
        for node in (self.graph[name] for name in names):
            operands = self.graph.operands[node.name]
            if node.size and (node.op in SCANS or not self.local.isdisjoint(operands)):
                self.local.add(node.name)
        self._largest = max(self.graph[name].size for name in self.local)
        for node in (self.graph[name] for name in names):
            for code, check in enumerate(owed, 1):
                if check.node == node.name:
                    self._emit(Root.whole(self.graph[check.operand], check, code))
            if node.name in self.local and node.op in SCANS | REDUCTIONS:
                self._require(node)
            elif node.op not in REDUCTIONS and not thrifty:
                self._hold_if_dear(node, node.name in stored)
            if node.name in stored:
                self._emit(Root.whole(node))
        self._drop_unread()

    def _require(self, node: Node, root: Root | None = None) -> None:
        """Add a phase, by the first view in which it stays within a row."""
        culprit = None
        for view in self._views(node):
            phases, held = dict(self.phases), dict(self._held)
            try:
                self._take(Phase(node, view, root))
            except OtherRowError as error:
                self.phases, self._held, culprit = phases, held, culprit or error.name
            else:
                return
        name = self.graph.storage[node.name]
        culprit = culprit or next((n for n in self.graph.operands.get(name, ()) if n in self.local), None)
        if culprit is None:
            reason = f"{name} runs along other rows than {self.first.name}, and a kernel has one set of rows."
            raise UnschedulableError("scan", (self.first.name, name), reason)
        reason = f"{name} needs more of {culprit} than lies in its own row of the scan {self.first.name}, "
        raise UnschedulableError("scan", (culprit, name), reason + "and a kernel holds only a few rows.")

    def _emit(self, root: Root) -> None:
        """What is not local is left to a later launch, unless it fits the rows."""
        if not root.size:
            return
        if self.graph.storage[root.node.name] in self.local:
            self._require(root.node, root)
        elif root.size <= self._largest:
            phases, held = dict(self.phases), dict(self._held)
            try:
                self._require(root.node, root)
            except UnschedulableError:
                self.phases, self._held = phases, held

    def _hold_if_dear(self, node: Node, is_stored: bool) -> None:
        uses = is_stored + sum(reader in self.subgraph.members for reader in self.graph.readers[node.name])
        if uses < 2 or not 0 < node.size <= self._largest or not (views := self._views(node)):
            return
        phases, held = dict(self.phases), dict(self._held)
        try:
            values = self.phases[self._take(Phase(node, views[0]))].values
        except OtherRowError:
            values = ()
        if sum(operations(value) for value in values if value.op != "astype") <= _WORTH_HOLDING:
            self.phases, self._held = phases, held

    def _take(self, phase: Phase) -> Phase:
        """Add a phase, after holding the reductions that it needs and that follow from no scan."""
        pending = [phase]
        while pending:
            try:
                probe = self._probe(pending[-1])
            except OtherRowError as error:
                needed = self.graph[error.name]
                if needed.name in self._held or not (views := self._views(needed)):
                    raise
                pending.append(Phase(needed, views[0]))
            else:
                self.phases[done := pending.pop()] = probe
                if done.root is None:
                    self._held[done.node.name] = done
        return phase

    def _probe(self, phase: Phase) -> Probe:
        column, builder = Var("column", phase.view.width - 1), Builder(limit=MAX_VALUES)
        reads: dict[Phase, None] = {}

        def fetch(held: Phase, at: Index) -> Value:
            reads[held] = None
            return builder.load(Buffer(held.node.name, held.node.dtype, (held.view.width,), "private"), [at])

        row = self.slow.index * self.extents[1] + self.fast.index
        lowering = PhaseLowering(self.subgraph, builder, phase, row, self._held.values(), fetch)
        values = closure([lowering.at(column.index)[0]])
        return Probe(tuple(reads), tuple(values), column, tuple(lowering.columns.values()))

    def _views(self, node: Node) -> list[View]:
        rows = self.view.rows
        if node.op in SCANS:
            return [view for view in [View.of_scan(node)] if view.rows == rows]
        inners = () if node.size % rows else dict.fromkeys((self.view.inner, 1, rows))
        return [View(rows // inner, node.size // rows, inner) for inner in inners]

    def _drop_unread(self) -> None:
        needed = {phase for phase in self.phases if phase.root}
        for phase in reversed(self.phases):
            needed.update(self.phases[phase].reads if phase in needed else ())
        self.phases = {phase: probe for phase, probe in self.phases.items() if phase in needed}
