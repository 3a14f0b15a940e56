"""Cuts a set of groups into an earlier and a later part, where the fewest bytes pass between them."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Collection, Hashable

from .groups import GroupGraph, within

_Capacities = dict[Hashable, dict[Hashable, float]]
_BYTE = 1 << 16
"""What a byte costs, where a mere preference costs 1."""


def earlier_part(
    links: GroupGraph, piece: set[int], early: Collection[int], late: Collection[int]
) -> set[int]:
    """It holds `early`, and nothing of `late` that `early` can do without. Where the bytes are equal, what
    follows from `early` stays with it, and all else waits until it is needed."""
    graph, first = links.graph, within(early, links.before, piece)
    last = within(set(late) - first, links.after, piece)
    following = within(early, links.after, piece)
    capacities: _Capacities = defaultdict(lambda: defaultdict(float))

    def end(place: int) -> Hashable:
        return "first" if place in first else "last" if place in last else place

    for place in sorted(piece - last):
        if place not in first:
            capacities["first"][place] += place in following
            for before in links.before[place] & piece:
                capacities[place][end(before)] = math.inf
        for value in (value for name in links.groups[place].nodes for value in graph.made[name]):
            readers = {end(home) for home in map(links.home.get, graph.readers[value]) if home in piece}
            if readers := readers - {"first", end(place)}:
                capacities[end(place)][value,] = _BYTE * graph[value].nbytes
                capacities[value,] |= dict.fromkeys(sorted(readers, key=str), math.inf)
    return first | {place for place in _source_side(capacities) if isinstance(place, int)}


def _source_side(capacities: _Capacities) -> Collection[Hashable]:
    """Of the least cut between "first" and "last", by augmenting along shortest paths."""
    while True:
        parents: dict[Hashable, Hashable] = {"first": None}
        pending, exits = deque[Hashable](["first"]), []
        while pending:
            here = pending.popleft()
            for there, room in capacities[here].items():
                if room > 0 and there == "last":
                    exits.append(here)
                elif room > 0 and there not in parents:
                    parents[there] = here
                    pending.append(there)
        if not exits:
            return parents
        for here in exits:
            path: list[tuple[Hashable, Hashable]] = [(here, "last")]
            while path[-1][0] != "first":
                path.append((parents[path[-1][0]], path[-1][0]))
            flow = min(capacities[a][b] for a, b in path)
            for a, b in path:
                capacities[a][b] -= flow
                capacities[b][a] += flow
