"""Loops: which nodes of a graph run again and again, and what the host computes for each step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import ArgumentError
from .host import Arithmetic, Guard
from .kinds import HOST
from .node import Node


@dataclass(frozen=True)
class Carry:
    """One array or scalar of a loop's state, by the names of its nodes."""

    first: str
    """Before the loop. Of an array, a kernel node that nothing reads."""
    current: str
    """What a step reads."""
    next: str
    """What a step leaves. Of an array: a value of the body that no other carry has, perhaps behind reshapes;
    or another carry's `current`, which then changes places."""
    final: str
    """After the loop."""


@dataclass(frozen=True, eq=False)
class Loop:
    """One `fk.repeat`. Its body lies in the graph once."""

    name: str
    count: str
    """The host node that says how many steps there are."""
    nodes: tuple[str, ...]
    """The body, with those of the loops in it. They stand together in the graph."""
    arrays: tuple[Carry, ...]
    scalars: tuple[Carry, ...]
    """Those that the host carries."""
    parent: str | None = None
    """The name of the loop around it."""

    @property
    def carries(self) -> tuple[Carry, ...]:
        return self.arrays + self.scalars

    def __repr__(self) -> str:
        return f"<Loop {self.name}: nodes={len(self.nodes)}, carried={len(self.carries)}>"


def step_count(n: Any) -> int:
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 0:
        raise ArgumentError(f"repeat takes a number of steps that is an integer from 0 up, not {n!r}.")
    return int(n)


def levels(nodes: Sequence[Node], loops: Sequence[Loop]) -> dict[str | None, list[Node | Loop]]:
    """What each loop does in turn, by its name, and under None what the graph does. `loops` has the outer
    ones first. A loop sets its own `current` and `final` nodes, so they are left out."""
    inside = {name: loop.name for loop in loops for name in loop.nodes}
    ends = {carry.final: loop for loop in loops for carry in loop.carries}
    currents = {carry.current for loop in loops for carry in loop.carries}
    found: dict[str | None, dict[Node | Loop, None]] = {None: {}, **{loop.name: {} for loop in loops}}
    for node in nodes:
        if node.name not in currents:
            found[inside.get(node.name)][ends.get(node.name, node)] = None
    return {name: list(items) for name, items in found.items()}


class HostLoops:
    """The scalars that depend on a loop. Each method adds their values to `known`."""

    def __init__(self, nodes: Sequence[Node], loops: Sequence[Loop], static: frozenset[str]) -> None:
        """The `static` host nodes are those that the signature computes."""
        self._parts: dict[str | None, list[Arithmetic | Loop]] = {}
        for name, items in levels(nodes, loops).items():
            parts: list[list[Node] | Loop] = [[]]
            for item in items:
                if isinstance(item, Loop):
                    parts += [item, []]
                elif item.op in HOST and item.name not in static and isinstance(parts[-1], list):
                    parts[-1].append(item)
            self._parts[name] = [Arithmetic(p) if isinstance(p, list) else p for p in parts if p]
        self._nodes = {node.name: node for node in nodes if "like" in node.attrs}
        self._guards = {name: Guard(n.attrs["like"], True, n.origin) for name, n in self._nodes.items()}

    def run(self, known: dict[str, Any], name: str | None = None, totals: Counter[str] | None = None) -> None:
        """Those of the graph, or of one step of a loop. `totals` counts the steps of each loop in it."""
        for part in self._parts[name]:
            if isinstance(part, Arithmetic):
                if failed := part.run(known, self._guards):
                    raise self._retyped(failed, known)
                continue
            count = step_count(known[part.count])
            if part.scalars:
                for _ in self.steps(part, known, totals):
                    pass
            elif count:  # All its steps are alike.
                once: Counter[str] = Counter()
                self.run(known, part.name, once)
                if totals is not None:
                    totals.update({inner: count * steps for inner, steps in once.items()})
            if totals is not None:
                totals[part.name] += count

    def steps(self, loop: Loop, known: dict[str, Any], totals: Counter[str] | None = None) -> Iterator[int]:
        """Yields the number of each step, with its scalars in `known`."""
        state = [known[carry.first] for carry in loop.scalars]
        for number in range(step_count(known[loop.count])):
            if state or not number:
                for carry, value in zip(loop.scalars, state, strict=True):
                    known[carry.current] = value
                self.run(known, loop.name, totals)
                state = [known[carry.next] for carry in loop.scalars]
            yield number
        for carry, value in zip(loop.scalars, state, strict=True):
            known[carry.final] = value

    def _retyped(self, name: str, known: Mapping[str, Any]) -> ArgumentError:
        node = self._nodes[name]
        return ArgumentError(
            f"The power at {node.origin} gives {known[name]!r} in one step of a loop, but was traced as "
            f"{type(node.attrs['like']).__name__}. Give it a base that is a float and is not negative."
        )


def with_loop_edges(
    successors: dict[str, dict[str, None]], loops: Sequence[Loop]
) -> dict[str, dict[str, None]]:
    """A loop runs as a whole: all of it follows what any of it follows, and likewise precedes."""
    for loop in reversed(loops):
        body = {name: None for name in loop.nodes if name in successors}
        reached = {later for name in body for later in successors[name]}
        starts = {name: None for name in body if name not in reached}
        after = {later: None for name in body for later in successors[name] if later not in body}
        for name, later in successors.items():
            is_linked = not body.keys().isdisjoint(later)
            if name in body and not is_linked:
                later.update(after)
            elif name not in body and is_linked:
                later.update(starts)
    return successors
