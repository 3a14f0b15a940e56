"""A group's one product: its operands at an index, and what follows from one element of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ...graph.kinds import VIEWS
from ...graph.node import DType, Node
from ...graph.ops import ELEMENTWISE
from ..builder import MAX_VALUES, Builder, closure
from ..cost import too_scattered
from ..index import ZERO, Index, Var, flatten, unflatten
from ..ir import Buffer, Value
from ..lowering import Lowering, Point, Steps
from ..packing import Packing, from_constant
from ..products import carried, is_whole
from ..roots import Check, Effect, Root
from ..sections import Probe, Subgraph, UnschedulableError
from ..windows import is_windowed

LEFT, RIGHT = 0, 1
_TEST_SIZE, _WIDEST = 24, 16
_DEEPEST_LAYER = 1 << 15


def code_size(values: Sequence[Value]) -> int:
    """A measure of the time to build. A choice of source is made lane by lane, which costs a driver much."""
    return sum(_TEST_SIZE if value.op == "test" else 1 for value in values)


class Contraction:
    """An operand's *outer* index is the row of the left one, and the column of the right one."""

    def __init__(self, subgraph: Subgraph, node: Node, stored: Sequence[str], owed: Sequence[Check]) -> None:
        self.subgraph, self.graph, self.machine, self.node = subgraph, subgraph.graph, subgraph.machine, node
        self.batches, (self.m, self.n) = math.prod(node.shape[:-2]), node.shape[-2:]
        self.k, self.dtype = self.graph[node.inputs[0]].shape[-1], carried(node.dtype)
        extents = {"batch": self.batches, "row": self.m, "column": self.n, "k": self.k}
        self.axes = tuple(Var(name, extent - 1) for name, extent in extents.items())
        self.batch = self.axes[0]
        self.weights = from_constant(self.graph, node.inputs[RIGHT])
        is_layer = bool(self.weights) or is_windowed(self.graph, node.inputs[LEFT])
        self.is_layer = is_layer and self.k <= _DEEPEST_LAYER
        """A network has many of these in a row, so each is kept to one launch."""
        self.following = self._following()
        """The product and all that depends on it, views included."""
        self._require_inline()
        self._points(self.axes[1].index, self.axes[2].index, checking=True)
        self.roots = [Root.whole(self.graph[name]) for name in stored if name in self.following]
        self.roots += (
            Root.whole(self.graph[check.operand], check, code)
            for code, check in enumerate(owed, 1)
            if check.operand in self.following
        )

    def operand(self, builder: Builder, side: int, outer: Index, k: Index) -> Value:
        if side == RIGHT and self._rearranged:
            builder.node = self.node.name
            return builder.load(self._rearranged, (self.batch.index, ZERO, k, outer))
        lowering = Lowering(self.graph, self.subgraph.members, builder, self.machine.strict)
        point = (*self._batch_point, *((outer, k) if side == LEFT else (k, outer)))
        value = lowering.value(self.node.inputs[side], point)
        builder.node = self.node.name
        return value

    def packed(self, dtype: DType, width: int, vectors: int) -> Buffer:
        """The weights, in panels of so many vectors."""
        packing = Packing(self.weights, dtype, width, vectors)
        return Buffer(self.weights[0].name, dtype, packing.shape, packing=packing)

    @cached_property
    def _rearranged(self) -> Buffer | None:
        """Weights that do not lie in rows as they are, for a GPU. A CPU packs them in any case."""
        if self.machine.is_cpu or all(view.op == "reshape" for view in self.weights[1:]):
            return None
        return self.packed(self.weights[0].dtype, self.n, 1)

    def effects(self, builder: Builder, row: Index, column: Index, total: Value) -> list[Effect]:
        """What to do with a finished sum."""
        points = self._points(row, column)
        lowering = _Epilogue(self, builder, points, total)
        return [root.lower(lowering, points[root.node.name]) for root in self.roots]

    def probe(self, parts: Root | None) -> Probe:
        """One term of one sum, and what is stored of it: the roots, or else `parts`."""
        builder = Builder(limit=MAX_VALUES)
        _, row, column, k = (axis.index for axis in self.axes)
        factors = self.operand(builder, LEFT, row, k), self.operand(builder, RIGHT, column, k)
        term = builder.apply("multiply", *(builder.cast(factor, self.dtype) for factor in factors))
        effects = [Effect(parts, row, term)] if parts else self.effects(builder, row, column, term)
        lowering = Lowering(self.graph, self.subgraph.members, builder, self.machine.strict)
        return Probe(lowering, tuple(effects), self.axes)

    @cached_property
    def prologues(self) -> list[list[Value]]:
        """The values that make one element of each operand."""
        builder, k = Builder(limit=MAX_VALUES), self.axes[3].index
        return [
            closure([self.operand(builder, side, self.axes[1 + side].index, k)]) for side in (LEFT, RIGHT)
        ]

    @cached_property
    def epilogue(self) -> list[Value]:
        builder = Builder(limit=MAX_VALUES)
        effects = self.effects(
            builder, self.axes[1].index, self.axes[2].index, builder.literal(0, self.dtype)
        )
        return closure(effect.value for effect in effects)

    def extent(self, side: int) -> int:
        return self.m if side == LEFT else self.n

    def lies_along_k(self, side: int) -> bool:
        """Whether an operand is better read along k than along its outer index."""
        indices = [value.index for value in self.prologues[side] if value.op == "load" and value.index]
        outer, k = self.axes[1 + side], self.axes[3]
        whole = [index for index in indices if {outer, k} <= index.variables]
        along, across = (sum(index.stride(axis) in (1, -1) for index in whole) for axis in (k, outer))
        return along > across or (along == across and side == LEFT)

    def operand_width(self, side: int, along_k: bool, wanted: int) -> int:
        axis = self.axes[3 if along_k else 1 + side]
        return self._width(self.prologues[side], axis, wanted)

    def epilogue_width(self, wanted: int) -> int:
        return self._width(self.epilogue, self.axes[2], wanted)

    def _width(self, values: Sequence[Value], along: Var, wanted: int) -> int:
        """It is judged by the widest vector, since code for narrow ones is repeated."""
        return 1 if too_scattered(values, along, _WIDEST) else wanted

    @property
    def _batch_point(self) -> Point:
        return unflatten(self.batch.index, self.node.shape[:-2])

    def _following(self) -> dict[str, Node]:
        graph, found = self.graph, {self.node.name: self.node}
        for name in sorted(self.subgraph.members, key=graph.position.__getitem__):
            for operand in graph[name].inputs:
                if graph.storage[operand] in found:
                    found |= {view.name: view for view in reversed(list(self._views(operand)))}
            if not found.keys().isdisjoint(graph[name].inputs):
                found[name] = graph[name]
        return found

    def _views(self, name: str) -> Iterator[Node]:
        while self.graph[name].op in VIEWS:
            yield self.graph[name]
            name = self.graph[name].inputs[0]

    def _require_inline(self) -> None:
        graph, product = self.graph, self.node.name
        needed = set(self.following)
        for name in sorted(self.subgraph.members, key=graph.position.__getitem__, reverse=True):
            if name in needed:
                needed.update(graph.operands[name])
                if name not in self.following and is_whole(graph[name]):
                    reason = (
                        f"{name} must be finished first, or every tile of {product} would compute it again."
                    )
                    raise UnschedulableError("tile", (name, product), reason)

    def _points(self, row: Index, column: Index, checking: bool = False) -> dict[str, Point]:
        """Where one element of the product lands in each node that follows. That is one to one."""
        points = {self.node.name: (*self._batch_point, row, column)}
        for node in list(self.following.values())[1:]:
            sources = [self.graph[name] for name in node.inputs if name in points]
            point, shape = points[sources[0].name], sources[0].shape
            if node.op == "transpose":
                point = tuple(point[axis] for axis in node.attrs["axes"])
            elif node.shape != shape:
                point = unflatten(flatten(point, shape), node.shape)
            points[node.name] = point
            if checking:
                self._require_local(node, sources, points)
        return points

    def _require_local(self, node: Node, sources: Sequence[Node], points: Mapping[str, Point]) -> None:
        keeps_places = node.op in ELEMENTWISE or (
            node.op in VIEWS - {"window"} and all(step > 0 for step in node.attrs.get("steps", ()))
        )
        places = {flatten(points[source.name], source.shape) for source in sources}
        if not keeps_places or len(places) > 1 or any(source.size != node.size for source in sources):
            source = self.graph.storage[sources[0].name]
            reader = next(
                name
                for name in self.following
                if name in self.subgraph.members
                and node.name
                in (name, *(v.name for each in self.graph[name].inputs for v in self._views(each)))
            )
            reason = (
                f"{reader} does not follow from {source} element by element, "
                f"and a kernel holds only a tile of {self.node.name}."
            )
            raise UnschedulableError("tile", (source, reader), reason)


class _Epilogue(Lowering):
    """What follows the product is known to be read only where the current element lands."""

    def __init__(
        self, product: Contraction, builder: Builder, points: Mapping[str, Point], total: Value
    ) -> None:
        super().__init__(product.graph, product.subgraph.members, builder, product.machine.strict)
        self._product, self._points, self._total = product.node, points, total

    def _steps(self, node: Node, point: Point) -> Steps:
        if node is self._product:
            return self.builder.cast(self._total, node.dtype)
        return (yield from super()._steps(node, self._points.get(node.name, point)))
