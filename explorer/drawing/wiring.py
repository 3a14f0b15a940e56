"""What the drawing of a graph holds, before any of it has a place."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import fusion_kernels as fk

from ..editing.buffers import buffer_of
from .folding import is_large

_MOST_WITH_EVERY_MARKER = 12
"""In a larger graph, a run of updates in place has one marker, at its end."""
_MOST_INPUTS = 12
"""A large graph shows no constants, and no inputs either if it has more than this."""


@dataclass(frozen=True)
class Link:
    source: str
    target: str
    value: str | None
    """The node that travels along it, or the folded scope that it leaves. None if the target only waits."""


@dataclass(frozen=True)
class Wiring:
    boxes: tuple[str, ...]
    """Kernel nodes or folded scopes, and the arrays that they read. Every link leads to a later one."""
    links: tuple[Link, ...]
    marked: tuple[str, ...]
    """The values that a launch leaves in a buffer with a switch. Each gets a marker on its edge."""


def wire(graph: fk.Graph, members: Mapping[str, tuple[str, ...]]) -> Wiring:
    """Views and host scalars cost nothing, and are left out.

    So is a buffer that only its first writer sees: the marker under that launch stands for it. `members` has
    the kernels in each box.
    """
    kernels, overwritten = set(graph.kernels), set(graph.overwritten.values())
    kinds = ("input",) * (len(graph.inputs) <= _MOST_INPUTS) if is_large(graph) else ("input", "constant")
    arrays = [
        node.name
        for node in graph.nodes
        if node.op in kinds and len(graph.readers[node.name]) > (node.name in overwritten)
    ]
    boxes = (*arrays, *members)
    if len(members) == len(kernels):
        boxes = tuple(sorted(boxes, key=graph.position.__getitem__))
    box_of = {name: box for box, names in members.items() for name in names} | {name: name for name in arrays}
    links = list(
        dict.fromkeys(
            Link(box_of[source], box_of[name], read if box_of[source] == source else box_of[source])
            for source, read, name in reads(graph)
            if box_of.get(source, box_of[name]) != box_of[name]
        )
    )
    marked = tuple(value for value in graph.overwritten if buffer_of(graph, value))
    if len(kernels) > _MOST_WITH_EVERY_MARKER:
        marked = tuple(value for value in marked if not _is_passed_on(graph, value, overwritten))
    return Wiring(boxes, (*links, *_orderings(graph, links)), marked)


def reads(graph: fk.Graph) -> list[tuple[str, str, str]]:
    """For each operand of each kernel: the node that it comes from, its name, and the kernel."""
    shown = _behind_loops(graph)
    return [
        (graph.maker.get(made := shown.get(read, read), made), read, name)
        for name in graph.kernels
        for read in graph.operands[name]
    ]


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
