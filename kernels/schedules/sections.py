"""Sorts a group's roots into sections: loop nests that run side by side in one launch.

A `MapSection` visits every position of one shape. A `RowsSection` visits rows: it reduces each, and then
produces what follows from that, so all its reductions must be needed at the same rows.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

from ..graph.graph import Graph
from ..graph.kinds import REDUCTIONS
from ..graph.node import Node, Shape
from .builder import MAX_VALUES, Builder, closure
from .index import ZERO, Derived, Index, Var, flatten, unflatten
from .ir import Value
from .lowering import Lowering, Point
from .machine import Machine
from .reach import WITHIN_ROW, Needs, Reach
from .roots import Effect, Root


class UnschedulableError(Exception):
    """No schedule holds these nodes."""

    def __init__(self, rule: str, nodes: tuple[str, ...], reason: str) -> None:
        super().__init__(reason)
        self.rule, self.nodes, self.reason = rule, nodes, reason


@dataclass(frozen=True)
class Subgraph:
    graph: Graph
    members: frozenset[str]
    machine: Machine

    def probing(self) -> Lowering:
        """For analysis, which alone decides whether a group is too large."""
        return Lowering(self.graph, self.members, Builder(limit=MAX_VALUES), self.machine.strict)

    def lowering(self, width: int, lanes_in_rows: bool = False) -> Lowering:
        builder = Builder(width, aligned=not self.machine.is_cpu)
        return Lowering(self.graph, self.members, builder, self.machine.strict, lanes_in_rows)


@dataclass(frozen=True)
class Probe:
    """A section lowered without vectors, to be analysed."""

    lowering: Lowering
    effects: tuple[Effect, ...]
    axes: tuple[Var, ...]

    @cached_property
    def values(self) -> list[Value]:
        return closure(effect.value for effect in self.effects)

    @cached_property
    def loads(self) -> list[Value]:
        return [value for value in self.values if value.op == "load"]

    @cached_property
    def itemsize(self) -> int:
        """The size of the widest element that is streamed through memory."""
        dtypes = [load.dtype for load in self.loads if load.variables]
        return max(dtype.itemsize for dtype in (*dtypes, *(e.root.node.dtype for e in self.effects)))


@dataclass(eq=False)
class MapSection:
    subgraph: Subgraph
    shape: Shape
    """The roots' shape without its axes of length one."""
    roots: list[Root] = field(default_factory=list)

    def lower(self, lowering: Lowering, indices: Sequence[Index]) -> list[Effect]:
        effects = []
        for root in self.roots:
            given = iter(indices)
            effects.append(root.lower(lowering, [ZERO if n == 1 else next(given) for n in root.shape]))
        return effects

    @cached_property
    def probe(self) -> Probe:
        axes = tuple(Var(f"axis{number}", extent - 1) for number, extent in enumerate(self.shape))
        lowering = self.subgraph.probing()
        return Probe(lowering, tuple(self.lower(lowering, [axis.index for axis in axes])), axes)


@dataclass(frozen=True)
class Dim:
    """An axis of a root, or a factor of one. It either numbers rows or runs along them."""

    axis: int
    extent: int
    numbers_rows: bool = False


Layout: TypeAlias = tuple[Dim, ...]


def _extents(layout: Layout, numbers_rows: bool) -> list[int]:
    return [dim.extent for dim in layout if dim.numbers_rows == numbers_rows]


def _point(root: Root, layout: Layout, parts: Sequence[Index]) -> Point:
    pairs = list(zip(layout, parts, strict=True))
    by_axis = [
        [(part, dim.extent) for dim, part in pairs if dim.axis == axis] for axis in range(len(root.shape))
    ]
    return tuple(flatten([part for part, _ in axis], [n for _, n in axis]) for axis in by_axis)


def _in_row(lowering: Lowering, root: Root, layout: Layout, row: Index) -> tuple[Point, int]:
    """A root's position at a row and the lowering's column, and the length of its rows."""
    length = math.prod(_extents(layout, False))
    across = iter(unflatten(row, _extents(layout, True)))
    along = iter(unflatten(lowering.column(length) if length > 1 else ZERO, _extents(layout, False)))
    return _point(root, layout, [next(across if dim.numbers_rows else along) for dim in layout]), length


@dataclass(eq=False)
class RowsSection:
    subgraph: Subgraph
    rows: int
    roots: list[tuple[Root, Layout]] = field(default_factory=list)
    layouts: dict[Shape, Layout] = field(default_factory=dict)
    """The shapes that the section passes over anyway, so that roots without a reduction can join it."""

    def lower(self, lowering: Lowering, row: Index) -> list[tuple[Effect, int]]:
        """Each root's effect, and the length of its rows."""
        effects = []
        places: dict[tuple[Shape, Layout], tuple[Point, int]] = {}
        for root, layout in self.roots:
            if (root.shape, layout) not in places:
                places[root.shape, layout] = _in_row(lowering, root, layout, row)
            point, length = places[root.shape, layout]
            effects.append((root.lower(lowering, point), length))
        forbidden = {*lowering.columns.values(), *([lowering.builder.lane] if lowering.lanes_in_rows else [])}
        for node, point in lowering.reductions:
            if any(index.variables & forbidden for index in point):
                raise UnschedulableError(
                    "rows", (node.name,), f"{node.name} is needed at more than its own row."
                )
        return effects

    @cached_property
    def probe(self) -> Probe:
        row, lowering = Var("row", self.rows - 1), self.subgraph.probing()
        return Probe(lowering, tuple(effect for effect, _ in self.lower(lowering, row.index)), (row,))


Section: TypeAlias = MapSection | RowsSection


def sections(subgraph: Subgraph, roots: Sequence[Root]) -> list[Section]:
    graph, reach = subgraph.graph, Reach(subgraph.graph, subgraph.members)
    by_rows: dict[tuple[int, frozenset[tuple[int, bool]]], RowsSection] = {}
    plain = []
    for root in (root for root in roots if root.size):
        needs = reach.needs(root.node.name)
        layout, reductions = ((), []) if needs == () else _find_rows(subgraph, root, needs)
        if not reductions:
            plain.append(root)
            continue
        rows = math.prod(_extents(layout, True))
        sources = [(graph[node.inputs[0]].shape, _source_layout(graph, node)) for node in reductions]
        kinds = frozenset((math.prod(_extents(own, False)), own[-1].numbers_rows) for _, own in sources)
        section = by_rows.setdefault((rows, kinds), RowsSection(subgraph, rows))
        section.roots.append((root, layout))
        for shape, own in (*sources, (root.shape, layout)):
            if math.prod(_extents(own, True)) == rows:
                section.layouts.setdefault(shape, own)

    by_shape: dict[Shape, MapSection] = {}
    for root in plain:
        host = next((section for section in by_rows.values() if root.shape in section.layouts), None)
        if host:
            host.roots.append((root, host.layouts[root.shape]))
        else:
            shape = tuple(extent for extent in root.shape if extent != 1)
            by_shape.setdefault(shape, MapSection(subgraph, shape)).roots.append(root)
    return [*by_rows.values(), *by_shape.values()]


def _source_layout(graph: Graph, reduction: Node) -> Layout:
    axes = enumerate(graph[reduction.inputs[0]].shape)
    return tuple(
        Dim(axis, extent, axis not in reduction.attrs["axes"]) for axis, extent in axes if extent > 1
    )


def _find_rows(subgraph: Subgraph, root: Root, needs: Needs | None) -> tuple[Layout, list[Node]]:
    """Which of a root's axes number the rows of the reductions that it needs; and those reductions."""
    graph = subgraph.graph
    layout = tuple(Dim(axis, extent) for axis, extent in enumerate(root.shape) if extent > 1)
    if needs is None or root.shape != root.node.shape:
        layout, needs = _lowered_needs(subgraph, root, layout)
        labels = [place - len(layout) for place in range(len(layout))]
    else:
        labels = [dim.axis - len(root.shape) for dim in layout]

    needed_at: dict[frozenset[int], str] = {}
    for name, used in needs:
        if WITHIN_ROW in used:
            outer = _next_reduction(subgraph, graph[name])
            reason = f"{outer} reduces over the results of {name}, so all of those must be finished first."
            raise UnschedulableError("nested-reduction", (name, outer), reason)
        needed_at.setdefault(used, name)
    if len(needed_at) > 1:
        first, second, *_ = needed_at.values()
        reason = (
            f"{root.node.name} needs {first} and {second}, which reduce different rows, "
            "so one of them would be computed again for every row of the other."
        )
        raise UnschedulableError("different-rows", tuple(dict.fromkeys((first, second))), reason)
    used = next(iter(needed_at), frozenset())
    layout = tuple(Dim(dim.axis, dim.extent, at in used) for dim, at in zip(layout, labels, strict=True))
    return layout, [graph[name] for name, _ in needs]


def _lowered_needs(subgraph: Subgraph, root: Root, layout: Layout) -> tuple[Layout, Needs]:
    """The layout, factored as the rows require, and what the root needs at its dimensions."""
    while True:
        variables = [Var(f"dim{number}", dim.extent - 1) for number, dim in enumerate(layout)]
        lowering = subgraph.probing()
        root.lower(lowering, _point(root, layout, [variable.index for variable in variables]))
        finer = _refine(layout, variables, [index for _, point in lowering.reductions for index in point])
        if finer == layout:
            break
        layout = finer
    labels = {variable: place - len(layout) for place, variable in enumerate(variables)}
    return layout, tuple(
        (node.name, frozenset(labels.get(one, WITHIN_ROW) for index in point for one in index.variables))
        for node, point in lowering.reductions
    )


def _refine(layout: Layout, variables: Sequence[Var], indices: Sequence[Index]) -> Layout:
    """Factor an axis whose blocks are the rows, as after the reshape that ends a group norm."""
    for atom in (atom for index in indices for atom in index.atoms()):
        if isinstance(atom, Derived) and atom.op != "clamp":
            for place, (dim, variable) in enumerate(zip(layout, variables, strict=True)):
                if atom.inner == variable.index and dim.extent % atom.n == 0:
                    factors = Dim(dim.axis, dim.extent // atom.n), Dim(dim.axis, atom.n)
                    return (*layout[:place], *factors, *layout[place + 1 :])
    return layout


def _next_reduction(subgraph: Subgraph, node: Node) -> str:
    """The first reduction of the group that is fed by a node, preferring one over other rows."""
    graph, fed, found = subgraph.graph, {node.name}, []
    for name in sorted(subgraph.members, key=graph.position.__getitem__):
        if not fed.isdisjoint(graph.operands[name]):
            fed.add(name)
            found += [name] if graph[name].op in REDUCTIONS else []
    layout = _source_layout(graph, node)
    return next((name for name in found if _source_layout(graph, graph[name]) != layout), found[0])
