"""Proves that a result can be written over a buffer that the same kernel reads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Sequence

from ..graph.graph import Graph
from ..graph.node import Node
from .builder import closure
from .index import Index
from .lowering import REGION
from .roots import Root
from .sections import Probe, RowsSection, Section, Subgraph

_MAX_CELLS = 4096
_MAX_BOXES = 32


def update_chain(graph: Graph, members: Collection[str], name: str) -> tuple[list[Node], str]:
    """The group's updates that lead to a node, last first, and what the first of them updates."""
    chain = []
    while name in members and graph[name].op == "update":
        chain.append(graph[name])
        name = chain[-1].inputs[0]
    return chain, name


def overwriting_roots(subgraph: Subgraph, node: Node, buffer: str) -> list[Root]:
    """The roots that turn a buffer into a node: only the parts that differ, if the node updates it."""
    chain, base = update_chain(subgraph.graph, subgraph.members, node.name)
    everything = [Root.whole(node, in_place=True)]
    if base != buffer:
        return everything
    regions = [list(zip(*(update.attrs[key] for key in REGION), strict=True)) for update in chain]
    boxes = [[_ascending(*axis) for axis in region] for region in regions if all(axis[2] for axis in region)]
    if len(boxes) > 1:
        boxes = _cells(boxes, len(node.shape))
        if not boxes:
            return everything
    return [
        Root(
            node, tuple(r.start for r in box), tuple(r.step for r in box), tuple(map(len, box)), in_place=True
        )
        for box in boxes
    ]


def _ascending(start: int, step: int, size: int) -> range:
    elements = range(start, start + step * size, step)
    return elements if step > 0 else elements[::-1]


def _cells(boxes: list[list[range]], rank: int) -> list[list[range]]:
    """Disjoint boxes that cover the given ones, cut at every edge of each; none if they would be too many."""
    spans = []
    for axis in range(rank):
        edges = sorted({edge for box in boxes for edge in (box[axis][0], box[axis][-1] + 1)})
        spans.append([range(*pair) for pair in itertools.pairwise(edges)])
    if math.prod(map(len, spans)) * len(boxes) > _MAX_CELLS:
        return []
    cells = [
        list(cell)
        for cell in itertools.product(*spans)
        if any(
            all(own[0] <= part[0] <= own[-1] for own, part in zip(box, cell, strict=True)) for box in boxes
        )
    ]
    return cells if len(cells) <= _MAX_BOXES else []


def is_safe(sections: Sequence[Section], name: str, buffer: str) -> bool:
    """Whether each load of the buffer is of an element that is never stored, or that the same work-item
    stores afterwards."""
    written = [
        effect.root
        for section in sections
        for effect in section.probe.effects
        if effect.root.in_place and effect.root.node.name == name
    ]
    for section in sections:
        probe = section.probe
        own = {effect.address for effect in probe.effects if effect.root in written}
        if isinstance(section, RowsSection):
            own -= _read_by_whole_rows(probe, buffer)
            if own and any(effect.root.check for effect in probe.effects):
                return False  # Overlapping lanes would check what has been overwritten.
        for load in probe.loads:
            if load.detail.name == buffer and load.index not in own:
                point = probe.lowering.builder.reads[load]
                if not all(_misses(point, root) for root in written):
                    return False
    return True


def _read_by_whole_rows(probe: Probe, buffer: str) -> set[Index]:
    """The addresses that all the work-items of a row load. What is stored once for each row is computed by
    one of them alone, so a load that serves only that is its own."""
    axes = set(probe.axes)
    shared = [value for value in probe.values if value.op == "reduce"]
    shared += [effect.value for effect in probe.effects if effect.address.variables - axes]
    loads = (value for value in closure(shared) if value.op == "load" and value.detail.name == buffer)
    return {load.index for load in loads if load.index is not None and load.index.variables <= axes}


def _misses(point: Sequence[Index], root: Root) -> bool:
    for index, start, step, size, extent in zip(
        point, root.starts, root.steps, root.shape, root.node.shape, strict=True
    ):
        index = index.clamp(0, extent - 1)
        if index.high < start or index.low > start + step * (size - 1):
            return True
        if (index.offset - start) % math.gcd(step, (index - index.offset).multiple):
            return True
    return False
