"""Proves that a group works on one row of scores at a time. Only indices decide: no spelling is recognised.

The first product multiplies *queries* by *keys* to give *scores*. The second multiplies the *weights* that
follow from those by *values*. Each node that follows from the scores must be read at one place only, as a
function of the batch, the row, and the key or the column of the result.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...graph.graph import Graph
from ...graph.kinds import REDUCTIONS
from ...graph.node import Node
from ...graph.ops import ELEMENTWISE
from ..builder import MAX_VALUES, Builder, closure
from ..core import following
from ..index import Index, Var, unflatten
from ..ir import Value
from ..lowering import Lowering, Point, Steps
from ..products import is_whole
from ..roots import Check, Effect, Root
from ..sections import Subgraph, UnschedulableError
from .points import are_same, landing, shows_all, views_behind
from .quotients import as_product


def attention_products(graph: Graph, members: Collection[str]) -> tuple[Node, Node] | None:
    """A group's two products, if the first is reduced, and leads to the second through an exponential."""
    products = sorted((n for n in members if graph[n].op == "matmul"), key=graph.position.__getitem__)
    if len(products) != 2 or not all(
        graph[graph[name].inputs[0]].size * graph[name].size for name in products
    ):
        return None
    scores = following(graph, members, products[:1])
    weights = following(graph, members, [name for name, node in scores.items() if node.op in ("exp", "exp2")])
    if products[1] in weights and any(node.op in REDUCTIONS for node in scores.values()):
        return graph[products[0]], graph[products[1]]
    return None


@dataclass(frozen=True)
class Operand:
    """Of a product. Its point is in terms of the batch, an outer and an inner variable."""

    name: str
    point: Point
    outer: Var
    inner: Var


@dataclass(frozen=True)
class Row:
    """What is computed along a row of scores."""

    score: Value
    weight: Value
    stores: tuple[Effect, ...]
    """Those for every key."""
    finals: tuple[Effect, ...]
    """Those for every row."""
    reduced: Mapping[str, Value]
    """The reduction nodes that what follows the second product reads."""

    @property
    def values(self) -> list[Value]:
        effects = (effect.value for effect in (*self.stores, *self.finals))
        return closure([self.weight, *effects, *self.reduced.values()])


class Structure:
    def __init__(
        self, subgraph: Subgraph, products: tuple[Node, Node], stored: Sequence[str], owed: Sequence[Check]
    ) -> None:
        self.subgraph, self.graph, self.machine = subgraph, subgraph.graph, subgraph.machine
        self.first, self.second = products
        self.following = following(self.graph, subgraph.members, [self.first.name])
        self.after = following(self.graph, subgraph.members, [self.second.name])
        self._require_plain(owed)
        self.made = [name for name in stored if name in self.following]
        sides = [n for n, name in enumerate(self.second.inputs) if self.graph.storage[name] in self.following]
        if len(sides) > 1:
            raise self._unfit(self.second, "takes both of its operands from the scores")
        # Where several matrices of keys share one of values, a batch is a part of the second product's rows.
        rows, errors = self.second.shape[sides[0] - 2], []
        for count in dict.fromkeys(math.gcd(rows, n) for n in (rows, *self.first.shape[-2:])):
            try:
                self._place(sides[0], count)
                return
            except UnschedulableError as error:
                errors.append(error)
        raise errors[0]

    def _require_plain(self, owed: Sequence[Check]) -> None:
        graph, needed = self.graph, set(self.following)
        for name in sorted(self.subgraph.members, key=graph.position.__getitem__, reverse=True):
            if name in needed:
                needed.update(graph.operands[name])
                if name not in self.following and is_whole(graph[name]):
                    reason = (
                        f"{name} must be finished first, or every block of scores would compute it again."
                    )
                    raise UnschedulableError("chain", (name, self.first.name), reason)
        for node in list(self.following.values())[1:]:
            reduces = node.op in REDUCTIONS and node.name not in self.after
            views = (view for name in self._sources(node) for view in views_behind(graph, name))
            is_local = node.op in ELEMENTWISE or reduces or node is self.second
            if not is_local or not all(shows_all(graph, view) for view in views):
                raise self._elsewhere(node)
        for check in (check for check in owed if graph.storage[check.operand] in self.following):
            raise self._unfit(graph[check.node], "must check an operand that follows from the scores")

    def _sources(self, node: Node) -> Iterator[str]:
        return (name for name in node.inputs if self.graph.storage[name] in self.following)

    def _place(self, side: int, rows: int) -> None:
        graph, first, second = self.graph, self.first, self.second
        parts, width = second.shape[side - 2] // rows, second.shape[-1 - side]
        self.batch, self.row = Var("batch", math.prod(second.shape[:-2]) * parts - 1), Var("row", rows - 1)
        self.key, self.column = Var("key", graph[second.inputs[0]].shape[-1] - 1), Var("column", width - 1)
        self.depth = Var("depth", graph[first.inputs[0]].shape[-1] - 1)
        matrix, part = self.batch.index.divide(parts)
        leading, row = unflatten(matrix, second.shape[:-2]), part * rows + self.row.index

        def ordered(*pair: Index) -> Point:
            return (*leading, *(pair[::-1] if side else pair))

        self._weights = second.inputs[side], ordered(row, self.key.index)
        self.values = Operand(
            second.inputs[1 - side], ordered(self.key.index, self.column.index), self.key, self.column
        )
        self.points: dict[str, Point] = {second.name: ordered(row, self.column.index)}
        proof = _Proof(self)
        proof.value(*self._weights)
        for sources in (self.after, self.following):
            for node in (node for node in sources.values() if node.name not in self.points):
                point = landing(graph, node, {n: at for n, at in self.points.items() if n in sources})
                if point is None:
                    raise self._elsewhere(node)
                proof.value(node.name, point)

        *leading_first, down, across = self.points[first.name]
        turned = not are_same((across,), (self.key.index,)) or first.shape[-1] != self.key.high + 1
        query, key = (across, down) if turned else (down, across)
        if (
            first.size != self.count * (self.key.high + 1)
            or not are_same((key,), (self.key.index,))
            or not query.variables <= {self.batch, self.row}
            or any(not index.variables <= {self.batch} for index in leading_first)
        ):
            raise self._unfit(second, f"does not sum along the rows of {first.name}")
        depth, key = self.depth.index, self.key.index
        points = [(*leading_first, *pair) for pair in ((query, depth), (depth, key))]
        if turned:
            points = [(*leading_first, *pair) for pair in ((depth, query), (key, depth))]
        self.queries = Operand(first.inputs[turned], points[0], self.row, self.depth)
        self.keys = Operand(first.inputs[not turned], points[1], self.key, self.depth)

    @property
    def count(self) -> int:
        """Of the rows of all batches."""
        return (self.batch.high + 1) * (self.row.high + 1)

    def operand(self, builder: Builder, operand: Operand, outer: Index, inner: Index) -> Value:
        lowering = _Placed(self, builder, {operand.outer: outer, operand.inner: inner}, {})
        return lowering.value(operand.name, lowering.placed(operand.point))

    def along(self, builder: Builder, row: Index) -> Row:
        """At the variable `key`. The score is a value that stands for whatever holds it."""
        builder.node = self.first.name
        score = builder.make("score", (), self.first.dtype, varies=(row + self.key.index).variables)
        lowering = _Placed(self, builder, {self.row: row}, {self.first.name: score})
        weight = lowering.value(self._weights[0], lowering.placed(self._weights[1]))
        effects = [lowering.effect(name) for name in self.made if not self._has_columns(name)]
        return Row(
            score,
            weight,
            tuple(effect for effect in effects if self.key in effect.address.variables),
            tuple(effect for effect in effects if self.key not in effect.address.variables),
            {node.name: lowering.value(node.name, ()) for node in self.reductions_read},
        )

    def results(
        self, builder: Builder, row: Index, column: Index, given: Mapping[str, Value]
    ) -> list[Effect]:
        """What follows from an element of the second product. It and `reductions_read` are given."""
        lowering = _Placed(self, builder, {self.row: row, self.column: column}, given)
        return [lowering.effect(name) for name in self.made if self._has_columns(name)]

    @property
    def reductions_read(self) -> list[Node]:
        needed, found = {name for name in self.made if self._has_columns(name)}, []
        for node in reversed(self.following.values()):
            if node.name in needed and (node.op in REDUCTIONS or node is self.first):
                found.append(node)
            elif node.name in needed and node is not self.second:
                needed.update(self.graph.operands[node.name])
        return found

    def _has_columns(self, name: str) -> bool:
        return name in self.after or any(self.column in index.variables for index in self.points[name])

    def _elsewhere(self, node: Node) -> UnschedulableError:
        sources = [self.graph.storage[name] for name in self._sources(node)]
        source = max(sources, key=self.graph.position.__getitem__)
        own = "element" if source in self.after else "row of keys"
        reason = f"{node.name} needs more of {source} than its own {own}, and attention holds only a block."
        return UnschedulableError("chain", (source, node.name), reason)

    def _unfit(self, node: Node, problem: str) -> UnschedulableError:
        source = self.graph.storage[next(self._sources(node))]
        return UnschedulableError("chain", (source, node.name), f"{node.name} {problem}.")


class _Placed(Lowering):
    """What follows from the scores is known to be read only at its point."""

    def __init__(
        self, structure: Structure, builder: Builder, place: Mapping[Var, Index], given: Mapping[str, Value]
    ) -> None:
        super().__init__(structure.graph, structure.subgraph.members, builder, structure.machine.strict)
        self._structure, self._place, self._given = structure, place, given

    def placed(self, point: Point) -> Point:
        return tuple(index.substitute(self._place) for index in point)

    def effect(self, name: str) -> Effect:
        return Root.whole(self.graph[name]).lower(self, self.placed(self._structure.points[name]))

    def column(self, extent: int) -> Index:
        return self._structure.key.index

    def _steps(self, node: Node, point: Point) -> Steps:
        if node.name in self._given:
            return self.builder.cast(self._given[node.name], node.dtype)
        if node.name in self._structure.following:
            point = self.placed(self._structure.points[node.name])
        value = yield from super()._steps(node, point)
        return value if self.strict else as_product(self.builder, value)


class _Proof(_Placed):
    """Records where each node is first read, and raises if it is read elsewhere too."""

    def __init__(self, structure: Structure) -> None:
        builder = Builder(limit=MAX_VALUES)
        products = structure.first, structure.second
        super().__init__(structure, builder, {}, {n.name: builder.literal(0, n.dtype) for n in products})
        self._readers: list[Node] = []

    def _steps(self, node: Node, point: Point) -> Steps:
        structure = self._structure
        if node.name not in structure.following:
            return (yield from super()._steps(node, point))
        if not are_same(structure.points.setdefault(node.name, point), point):
            raise structure._elsewhere(self._readers[-1])
        if node.op in REDUCTIONS:
            extent = self.graph[node.inputs[0]].size // node.size
            used = frozenset().union(*(index.variables for index in point))
            if extent != structure.key.high + 1 or not used <= {structure.batch, structure.row}:
                raise structure._unfit(
                    node, f"does not reduce along the keys that {structure.second.name} sums"
                )
        self._readers.append(node)
        value = yield from super()._steps(node, point)
        self._readers.pop()
        return value
