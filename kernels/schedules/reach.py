"""Which reductions each node of a group needs, and at which of its axes, found in one pass.

Lowering a root tells the same, but does the work again for every root. This follows only operations that keep
an axis whole, and leaves the others to that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from ..graph.graph import Graph
from ..graph.kinds import REDUCTIONS, VIEWS
from ..graph.node import Node
from ..graph.ops import ELEMENTWISE
from .windows import is_small_window

Needs: TypeAlias = tuple[tuple[str, frozenset[int]], ...]
"""Reductions in the order in which a lowering meets them, each with the axes that choose its row. Axes count
from the last, which is -1, so that broadcasting changes none. Those of length one are left out."""

WITHIN_ROW = 0
"""Stands for an axis that a later reduction runs along."""


class Reach:
    def __init__(self, graph: Graph, members: frozenset[str]) -> None:
        self.graph = graph
        self._needs: dict[str, Needs | None] = {}
        """Of the members that are or follow a reduction."""
        for name in sorted(members, key=graph.position.__getitem__):
            node = graph[name]
            if node.op in REDUCTIONS or not self._needs.keys().isdisjoint(graph.operands[name]):
                self._needs[name] = self._through(node, [self.needs(read) for read in node.inputs])

    def needs(self, name: str) -> Needs | None:
        """None if only a lowering can tell."""
        graph, stored = self.graph, self.graph.storage[name]
        needs = self._needs.get(stored, ())
        if name == stored or needs == ():
            return needs
        views = [graph[name]]
        while views[-1].inputs[0] != stored:
            views.append(graph[views[-1].inputs[0]])
        for view in reversed(views):
            needs = self._through(view, [needs])
        return needs

    def _through(self, node: Node, operands: Sequence[Needs | None]) -> Needs | None:
        if 0 in node.shape:
            return None
        joined: Needs = ()
        for needs in operands:
            if needs is None:
                return None
            joined = tuple(dict.fromkeys(joined + needs)) if joined and needs else joined or needs
        if node.op in ELEMENTWISE or node.op in ("broadcast", "roll"):
            return joined
        if node.op in REDUCTIONS:
            return None if is_small_window(self.graph, node) else self._reduced(node, joined)
        if node.op in VIEWS and (axes := self._axes_of_view(node)) is not None:
            return _moved(joined, axes)
        return None if joined else ()

    def _reduced(self, node: Node, needs: Needs) -> Needs:
        source = self.graph[node.inputs[0]]
        if not source.size:
            return ()
        kept = (axis for axis in _long_axes(source) if axis + len(source.shape) not in node.attrs["axes"])
        axes = dict(zip(kept, _long_axes(node), strict=True))
        own = ((node.name, frozenset(axes.values())),) if source.size > node.size else ()
        return own + _moved(needs, axes)

    def _axes_of_view(self, view: Node) -> Mapping[int, int] | None:
        """Where each axis of its operand goes, if all stay whole."""
        source, rank = self.graph[view.inputs[0]], len(view.shape)
        if view.op == "transpose":
            return {old - rank: new - rank for new, old in enumerate(view.attrs["axes"])}
        old, new = _long_axes(source), _long_axes(view)
        is_alike = [source.shape[axis] for axis in old] == [view.shape[axis] for axis in new]
        return dict(zip(old, new, strict=True)) if view.op == "reshape" and is_alike else None


def _long_axes(node: Node) -> list[int]:
    return [axis for axis in range(-len(node.shape), 0) if node.shape[axis] > 1]


def _moved(needs: Needs, axes: Mapping[int, int]) -> Needs:
    moved = ((name, frozenset(axes.get(axis, WITHIN_ROW) for axis in used)) for name, used in needs)
    return tuple(dict.fromkeys(moved))
