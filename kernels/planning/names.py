"""From names and patterns to nodes."""

from __future__ import annotations

import difflib
import fnmatch
from collections.abc import Iterable, Iterator, Sequence

from ..errors import PlanError
from ..graph.graph import Graph


def resolve(graph: Graph, patterns: Iterable[str | Iterable[str]]) -> tuple[str, ...]:
    """The kernel nodes that match, in the graph's order. `*` matches any text, `/` included."""
    found = {name for pattern in _flattened(patterns) for name in _matches(graph, pattern)}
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
    if not (matches := _matching(graph.kernels, pattern)):
        near = _near(graph, pattern)
        hint = f"Did you mean {listing(near)}?" if near else f"The kernels are {listing(graph.kernels)}."
        raise PlanError(f"No kernel of {graph.name} matches {pattern!r}. {hint}")
    return matches


def _near(graph: Graph, pattern: str) -> list[str]:
    """Kernels, and patterns for functions and operations, that a pattern may have meant."""
    scopes = {name[: at + 1]: None for name in graph.kernels for at, c in enumerate(name) if c == "/"}
    stem = pattern.lower().strip("*/")
    if named := [f"{scope}*" for scope in scopes if f"/{scope.lower()}".endswith(f"/{stem}/")]:
        return named[:3]
    patterns = [f"{scope}*" for scope in scopes] + [f"*{graph[name].op}_*" for name in graph.kernels]
    choices = {name.lower(): name for name in (patterns if "*" in pattern else (*graph.kernels, *patterns))}
    return [choices[near] for near in difflib.get_close_matches(pattern[:200].lower(), choices, cutoff=0.5)]


def written_inputs(graph: Graph, patterns: Iterable[str | Iterable[str]]) -> frozenset[str]:
    """The inputs that match, among those that the graph changes."""
    written = [name for name, _ in graph.writes]
    found: set[str] = set()
    for pattern in _flattened(patterns):
        if not isinstance(pattern, str):
            raise PlanError(f"A temporary is named by a string, not by {pattern!r}. See `graph.inputs`.")
        if not (matches := [pattern] if pattern in written else _matching(written, pattern)):
            fault = "is never written" if pattern in graph.inputs else "matches no input that is written"
            raise PlanError(
                f"{pattern!r} {fault}, so it cannot be a temporary. {graph.name} writes {listing(written)}."
            )
        found.update(matches)
    return frozenset(found)


def _flattened(patterns: Iterable[str | Iterable[str]]) -> Iterator[str]:
    for item in patterns:
        yield from item if isinstance(item, Iterable) and not isinstance(item, str) else [item]


def _matching(names: Iterable[str], pattern: str) -> list[str]:
    literal = pattern.replace("[", "[[]").replace("?", "[?]")
    return [name for name in names if fnmatch.fnmatchcase(name, literal)]


def listing(names: Sequence[str], most: int = 6) -> str:
    """Some names, for a message."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more if names else "none"
