"""Where an element lands in later nodes, and whether two symbolic places are the same."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...graph.graph import Graph
from ...graph.kinds import REDUCTIONS, VIEWS
from ...graph.node import Node
from ..index import ZERO, Derived, Index, Loaded, Var, flatten, unflatten
from ..lowering import Point

_MOST_COMPARED = 1 << 22


def views_behind(graph: Graph, name: str) -> list[Node]:
    """Those between a node and its storage, the node first."""
    found = []
    while graph[name].op in VIEWS:
        found.append(graph[name])
        name = graph[name].inputs[0]
    return found


def shows_all(graph: Graph, view: Node) -> bool:
    """Whether a view only rearranges or repeats its operand."""
    if view.op == "slice":
        return view.shape == graph[view.inputs[0]].shape and all(step > 0 for step in view.attrs["steps"])
    return view.op in ("reshape", "transpose", "broadcast")


def landing(graph: Graph, node: Node, points: Mapping[str, Point]) -> Point | None:
    """The element of a node that follows from its operands' elements, if there is just one."""
    for name in node.inputs:
        source = graph[graph.storage[name]]
        if source.name not in points or source.size != graph[name].size:
            continue
        point, shape = points[source.name], source.shape
        for view in reversed(views_behind(graph, name)):
            if view.op == "transpose":
                point = tuple(point[axis] for axis in view.attrs["axes"])
            else:
                point = unflatten(flatten(point, shape), view.shape)
            shape = view.shape
        if node.op in REDUCTIONS:
            axes, keeps = node.attrs["axes"], len(node.shape) == len(shape)
            return tuple(ZERO if n in axes else i for n, i in enumerate(point) if keeps or n not in axes)
        if source.size == node.size:
            return (ZERO,) * (len(node.shape) - len(shape)) + point
    return None


def are_same(first: Point, second: Point) -> bool:
    """What does not simplify is tried for every value, if those are few enough."""
    for difference in (a - b for a, b in zip(first, second, strict=True) if a != b):
        variables = sorted(difference.variables, key=lambda variable: variable.name)
        if any(isinstance(atom, Loaded) for atom in difference.atoms()):
            return False
        if math.prod(variable.high + 1 for variable in variables) > _MOST_COMPARED:
            return False
        grid = np.ix_(*(np.arange(variable.high + 1) for variable in variables))
        if np.any(_evaluated(difference, dict(zip(variables, grid, strict=True)))):
            return False
    return True


def _evaluated(index: Index, values: Mapping[Var, Any]) -> Any:
    total = index.offset
    for atom, factor in index.terms:
        if isinstance(atom, Derived):
            inner = _evaluated(atom.inner, values)
            if atom.op == "clamp":
                part = np.clip(inner, atom.low, atom.high)
            else:
                part = inner // atom.n if atom.op == "div" else inner % atom.n
        else:
            assert isinstance(atom, Var)
            part = values[atom]
        total = total + factor * part
    return total
