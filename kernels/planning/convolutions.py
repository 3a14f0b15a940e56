"""Joins a padding to the convolution or the pool that reads it.

An estimate counts the padding's tests for every element of every window, and would keep it apart. But they
are made once for a run of channels, and most are decided by the bounds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from ..graph.graph import Graph
from ..schedules.windows import is_windowed
from .groups import Group, merged


def join_paddings(graph: Graph, groups: Sequence[Group], estimate_s: Callable[[Group], float]) -> list[Group]:
    """The groups are in an order to run in, and so are the results."""
    joined = dict(enumerate(groups))
    home = {name: place for place, group in enumerate(groups) for name in group.nodes}
    for place, group in reversed(list(joined.items())):
        pad, *others = (graph[name] for name in group.nodes)
        if others or pad.op != "pad" or pad.name in graph.results or len(graph.successors[pad.name]) != 1:
            continue
        (reader,) = graph.successors[pad.name]
        host = joined[home[reader]]
        is_read = any(is_windowed(graph, read) for name in host.nodes for read in graph[name].inputs)
        whole = merged(graph, [host, group])
        if is_read and host.device == group.device and estimate_s(whole) < math.inf:
            joined[home[reader]], home[pad.name] = whole, home[reader]
            del joined[place]
    return list(joined.values())
