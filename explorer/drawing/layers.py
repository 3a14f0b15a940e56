"""The rows of a layered drawing: which one each vertex is in, and their order within it."""

from __future__ import annotations

import igraph
import numpy as np
from numpy.typing import NDArray

_SMALL = 500
"""The most vertices for which several orders are tried."""


def assign_layers(links: list[tuple[int, int]], segments: list[int | None]) -> list[int]:
    """As early as possible; then each node sinks towards its readers, if that shortens the edges.

    `segments` has an entry for each vertex. One that has a segment lies below all of the earlier segments.
    """
    size = len(segments)
    sources: list[list[int]] = [[] for _ in range(size)]
    readers: list[list[int]] = [[] for _ in range(size)]
    for source, target in links:
        sources[target].append(source)
        readers[source].append(target)
    layers = [0] * size
    ends: dict[int | None, int] = {}  # The last layer of each segment.
    start = 0
    for vertex, segment in enumerate(segments):
        layers[vertex] = max((layers[source] + 1 for source in sources[vertex]), default=0)
        if segment is not None:
            if segment not in ends:
                start = max(ends.values(), default=-1) + 1
            layers[vertex] = max(layers[vertex], start)
            ends[segment] = max(ends.get(segment, 0), layers[vertex])
    for vertex in reversed(range(size)):
        shared = [source for source in sources[vertex] if sources[source] or len(readers[source]) > 1]
        if readers[vertex] and len(readers[vertex]) >= len(shared):
            lowest = min(layers[reader] for reader in readers[vertex]) - 1
            layers[vertex] = min(lowest, ends.get(segments[vertex], lowest))
    return layers


def order_rows(layers: list[int], steps: list[tuple[int, int]]) -> list[list[int]]:
    """Each layer from left to right. igraph's order depends on where it starts, so a few starts are tried."""
    size, (sources, targets) = len(layers), np.array(steps, int).reshape(-1, 2).T
    depth, rng = np.array(layers), np.random.default_rng(0)

    def order(ids: NDArray[np.int64]) -> NDArray[np.float64]:
        renamed = igraph.Graph(size, np.column_stack([ids[sources], ids[targets]]).tolist(), directed=True)
        places = renamed.layout_sugiyama(layers=depth[np.argsort(ids)].tolist()).coords
        return np.array([places[each][0] for each in ids])

    def crossings(xs: NDArray[np.float64]) -> int:
        above, below, level = xs[sources], xs[targets], depth[sources]
        return int(((above[:, None] < above) & (below[:, None] > below) & (level[:, None] == level)).sum())

    xs = order(np.arange(size))
    if size <= _SMALL:
        xs = min([xs, *(order(rng.permutation(size)) for _ in range(40))], key=crossings)
    rows: list[list[int]] = [[] for _ in range(max(layers) + 1)]
    for vertex in np.argsort(xs, kind="stable").tolist():
        rows[layers[vertex]].append(vertex)
    return rows
