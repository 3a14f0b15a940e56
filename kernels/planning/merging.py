"""A graph of groups that stays in a topological order as groups are merged."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from .groups import Group, GroupGraph, within

_MOST_EDGES = 1024
"""That a search for paths follows. A value that is read all over a graph would take one through all of it."""


class Merging:
    """A merge touches only the stretch of the order that it spans. It takes over the edges of `links`."""

    def __init__(self, links: GroupGraph) -> None:
        self.groups, self.before, self.after = list(links.groups), links.before, links.after
        self.rank = {place: rank for rank, place in enumerate(links.order())}
        self._slots: list[int | None] = list(self.rank)

    @property
    def order(self) -> list[int]:
        return [place for place in self._slots if place is not None]

    def preceding(self, place: int, most: int) -> list[int]:
        """The nearest first."""
        earlier = (self._slots[rank] for rank in reversed(range(self.rank[place])))
        return list(islice((other for other in earlier if other is not None), most))

    def candidates(self, place: int, side_by_side: bool) -> Iterator[set[int]]:
        if side_by_side:
            earlier = self.preceding(place, 4)
        else:
            earlier = sorted(self.before[place], key=self.rank.__getitem__, reverse=True)
        for other in earlier:
            if other in self.rank:
                yield {other, place}
        # A value is still stored until all its readers have joined it.
        for other in () if side_by_side else sorted(self.before[place]):
            readers = self.after[other] if other in self.rank else set()
            if 1 < len(readers) <= _MOST_EDGES and max(readers, key=self.rank.__getitem__) == place:
                yield {other, *readers}

    def _span(self, places: set[int]) -> tuple[int, int]:
        ranks = [self.rank[place] for place in places]
        return min(ranks), max(ranks)

    def _reach(self, places: set[int], edges: Sequence[set[int]], most: float = math.inf) -> set[int]:
        """These groups, and what they lead to among those that stand between them in the order. Empty if that
        takes more edges than `most`."""
        (low, high), rank = self._span(places), self.rank
        found, pending = set(places), list(places)
        while pending:
            neighbours = edges[pending.pop()]
            if (most := most - len(neighbours)) < 0:
                return set()
            for place in neighbours:
                if low < rank[place] < high and place not in found:
                    found.add(place)
                    pending.append(place)
        return found

    def closed(self, places: set[int]) -> set[int]:
        """The groups, and those on paths between them. Empty if too much lies between them to tell."""
        for edges, opposite in ((self.before, self.after), (self.after, self.before)):
            if reached := self._reach(places, edges, _MOST_EDGES):
                return within(places, opposite, reached)
        return set()

    def merge(self, places: set[int], into: int, whole: Group) -> None:
        high, later = self._span(places)[1], self._reach(places, self.after) - places
        for place in places:
            self._slots[self.rank.pop(place)] = None
        # The others stay where they are, unless some of them must now wait for the whole.
        low = min((self.rank[place] for place in later), default=high)
        window = [place for place in self._slots[low : high + 1] if place is not None]
        moved = [*(p for p in window if p not in later), into, *(p for p in window if p in later)]
        start = high + 1 - len(moved)
        self._slots[low : high + 1] = [*[None] * (start - low), *moved]
        self.rank.update((place, rank) for rank, place in enumerate(moved, start))
        for forward, backward in ((self.before, self.after), (self.after, self.before)):
            forward[into] = set().union(*(forward[place] for place in places)) - places
            for other in forward[into]:
                backward[other] -= places
                backward[other].add(into)
        self.groups[into] = whole
