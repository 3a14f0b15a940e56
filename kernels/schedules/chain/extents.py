"""Which extent of a group is its rows, and how many of them must stay together."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from itertools import accumulate

from ..roots import Check
from ..sections import Subgraph, UnschedulableError
from .structure import Structure

_MOST_BUNDLED, _SPANS_TRIED = 256, 2


def find_structure(
    subgraph: Subgraph, stored: Sequence[str], owed: Sequence[Check], lean: bool = False
) -> Structure:
    """The rows are one of the first contraction's three extents. The likeliest gives the refusal."""
    graph = subgraph.graph
    first = graph[
        min((n for n in subgraph.members if graph[n].op == "matmul"), key=graph.position.__getitem__)
    ]
    m, k, n = first.shape[-2], graph[first.inputs[0]].shape[-1], first.shape[-1]
    errors, found = [], []
    likely = (k, m, n) if k > 16 * max(m, n, 256) else (n, m, k) if n > 16 * m else (m, n, k)
    for count in dict.fromkeys(likely):
        try:
            found.append(_bundled(subgraph, max(count, 1), stored, owed, lean))
        except UnschedulableError as error:
            errors.append(error)
        if found and (not found[-1].totals or found[-1].count >= n):
            break
    if not found:
        raise errors[0]
    return min(found, key=lambda structure: bool(structure.totals))


def _bundled(
    subgraph: Subgraph, count: int, stored: Sequence[str], owed: Sequence[Check], lean: bool
) -> Structure:
    """In the smallest bundles that will do. The attempt that gets furthest gives the refusal."""
    errors = []
    for span in (1, *_spans(subgraph, count)[:_SPANS_TRIED]):
        try:
            return Structure(subgraph, count, span, stored, owed, lean)
        except UnschedulableError as error:
            errors.append(error)
    raise max(errors, key=lambda error: subgraph.graph.position[error.nodes[-1]])


def _spans(subgraph: Subgraph, count: int) -> list[int]:
    """Where a shape has the rows as several axes, as `[rays, samples]`, the extents of the later ones."""
    graph, spans = subgraph.graph, set()
    for shape in {graph[name].shape for own in subgraph.members for name in (own, *graph[own].inputs)}:
        if count in (leading := list(accumulate(shape, operator.mul))):
            spans |= {count // bundles for bundles in leading if 1 < bundles < count}
    return sorted(span for span in spans if span <= _MOST_BUNDLED)
