"""From names and patterns to kernel nodes."""

from __future__ import annotations

import difflib
import fnmatch
from collections.abc import Iterable, Sequence

from ..errors import PlanError
from ..graph.graph import Graph


def resolve(graph: Graph, patterns: Iterable[str | Iterable[str]]) -> tuple[str, ...]:
    """The kernel nodes that match, in the graph's order. `*` matches any text, `/` included."""
    found: set[str] = set()
    for item in patterns:
        for pattern in item if isinstance(item, Iterable) and not isinstance(item, str) else [item]:
            found.update(_matches(graph, pattern))
    if not found:
        raise PlanError("No nodes were named. Name some of `graph.kernels`, or give a pattern such as '*'.")
    return tuple(sorted(found, key=graph.position.__getitem__))


def _matches(graph: Graph, pattern: str) -> list[str]:
    if not isinstance(pattern, str):
        raise PlanError(f"A node is named by a string, not by {pattern!r}.")
    if pattern in graph.operands:
        return [pattern]
    if pattern in graph.position:
        raise PlanError(f"{pattern!r} is not a kernel: its operation, {graph[pattern].op}, computes nothing.")
    literal = pattern.replace("[", "[[]").replace("?", "[?]")
    matches = [name for name in graph.kernels if fnmatch.fnmatchcase(name, literal)]
    if not matches:
        near = difflib.get_close_matches(pattern, graph.kernels, cutoff=0.5)
        hint = f"Did you mean {listing(near)}?" if near else f"The kernels are {listing(graph.kernels)}."
        raise PlanError(f"No kernel of {graph.name} matches {pattern!r}. {hint}")
    return matches


def listing(names: Sequence[str], most: int = 6) -> str:
    """Some names, for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"
