"""Where a plan's loops begin and end, and the straight stretches of work between those borders."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

from ..graph.graph import Graph
from ..graph.loops import Carry, Loop

if TYPE_CHECKING:
    from .steps import Slot


@dataclass(frozen=True)
class Border:
    loop: Loop
    is_end: bool = False
    rotations: tuple[tuple[Slot, ...], ...] = ()
    """After each step, each slot of a rotation gets the buffer of the next one, and the last that of the
    first. So the state is never copied."""


@dataclass
class Repeat:
    """A loop's parts in order: stages, by their numbers, and loops. All of a stage has ended on a device
    before any of the next one starts there."""

    loop: Loop | None
    """None for the whole graph."""
    first: int
    last: int = 0
    """Its first and its last stage."""
    parts: list[Part] = field(default_factory=list)
    rotations: tuple[tuple[Slot, ...], ...] = ()

    def loops(self) -> Iterator[Repeat]:
        """All that are in it, outer ones first."""
        for part in self.parts:
            if isinstance(part, Repeat):
                yield part
                yield from part.loops()

    def runs(self, totals: Mapping[str, int]) -> list[int]:
        """How often each stage of the graph runs, from the total steps of each loop."""
        found = [1] * (self.last + 1)
        for inner in self.loops():
            total = totals.get(inner.loop.name, 0) if inner.loop else 1
            found[inner.first : inner.last + 1] = [total] * (inner.last + 1 - inner.first)
        return found

    def around(self, stage: int) -> list[Repeat]:
        """The loops that hold a stage, outermost first."""
        return [inner for inner in self.loops() if inner.first <= stage <= inner.last]


Part: TypeAlias = int | Repeat


def outline(borders: Sequence[Border]) -> Repeat:
    """Each border begins a stage."""
    open_loops = [Repeat(None, 0, len(borders), [0])]
    for stage, border in enumerate(borders, 1):
        if border.is_end:
            ended = open_loops.pop()
            ended.last, ended.rotations = stage - 1, border.rotations
            open_loops[-1].parts.append(ended)
        else:
            open_loops.append(Repeat(border.loop, stage))
        open_loops[-1].parts.append(stage)
    return open_loops[0]


def loops_around(graph: Graph, name: str) -> list[Loop]:
    """Of a node, outermost first."""
    found = [graph.loop_of[name]] if name in graph.loop_of else []
    for loop in reversed(graph.loops):
        if found and found[0].parent == loop.name:
            found.insert(0, loop)
    return found


def lines(loop: Loop) -> list[list[Carry]]:
    """A loop's arrays, as queues through which values move: each takes the place of the one before it at the
    end of a step, and the last gets a new value. Mostly there is one in a line."""
    by_current = {carry.current: carry for carry in loop.arrays}
    followed = {carry.next for carry in loop.arrays}
    found = [[carry] for carry in loop.arrays if carry.current not in followed]
    for line in found:
        while line[-1].next in by_current:
            line.append(by_current[line[-1].next])
    return found
