"""What the drawing of a graph holds, before any of it has a place."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import fusion_kernels as fk

from .buffers import buffer_of

_MOST_WITH_EVERY_MARKER = 12
"""In a larger graph, a run of updates in place has one marker, at its end."""


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    value: str | None
    """The node that travels along it. None if the target only has to wait for the source."""


@dataclass(frozen=True)
class Wiring:
    boxes: tuple[str, ...]
    """Kernel nodes and the arrays that they read, in the graph's order."""
    links: tuple[Link, ...]
    marked: tuple[str, ...]
    """The values that a launch leaves in a buffer with a switch. Each gets a marker on its edge."""


def wire(graph: fk.Graph) -> Wiring:
    """Views and host scalars cost nothing, and are left out.

    So is a buffer that only its first writer sees: the marker under that launch stands for it.
    """
    kernels, overwritten = set(graph.kernels), set(graph.overwritten.values())
    boxes = tuple(
        node.name
        for node in graph.nodes
        if node.name in kernels
        or (node.op in ("input", "constant") and len(graph.readers[node.name]) > (node.name in overwritten))
    )
    drawn = set(boxes)
    shown = _behind_loops(graph)
    links = [
        Link(source, name, read)
        for name in graph.kernels
        for read in graph.operands[name]
        if (source := graph.maker.get(made := shown.get(read, read), made)) in drawn
    ]
    marked = tuple(value for value in graph.overwritten if buffer_of(graph, value))
    if len(kernels) > _MOST_WITH_EVERY_MARKER:
        marked = tuple(value for value in marked if not _is_passed_on(graph, value, overwritten))
    return Wiring(boxes, (*links, *_orderings(graph, links)), marked)


def _behind_loops(graph: fk.Graph) -> dict[str, str]:
    """A loop is drawn as one step: it reads the initial state, and what follows reads what it leaves."""
    carries = [carry for loop in graph.loops for carry in loop.arrays]
    firsts = {carry.current: carry.first for carry in carries}
    return firsts | {carry.final: firsts.get(carry.next, graph.storage[carry.next]) for carry in carries}


def _is_passed_on(graph: fk.Graph, value: str, overwritten: set[str]) -> bool:
    """Whether the very next launch updates it in place, and nothing else sees it."""
    if value not in overwritten or len(graph.readers[value]) > 1 or graph[value].attrs.get("observed"):
        return False
    return graph.kernels.index(graph.readers[value][0]) == graph.kernels.index(graph.maker[value]) + 1


def _orderings(graph: fk.Graph, links: list[Link]) -> list[Link]:
    """Where a launch overwrites what another node reads, and no other path says that it must wait."""
    if not graph.overwritten:
        return []
    joined = {(link.source, link.target) for link in links}
    below: dict[str, int] = defaultdict(int)  # Sets of positions, as bits.
    found = []
    for name in reversed(graph.kernels):
        for later in sorted(graph.successors[name], key=graph.position.__getitem__):
            bit = 1 << graph.position[later]
            if not below[name] & bit and (name, later) not in joined:
                found.append(Link(name, later, None))
            below[name] |= bit | below[later]
    return found[::-1]
