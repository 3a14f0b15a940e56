"""A graph of groups that stays in a topological order as groups are merged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

from .groups import Group, GroupGraph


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
            if len(readers) > 1 and max(readers, key=self.rank.__getitem__) == place:
                yield {other, *readers}

    def _reach(self, places: set[int], edges: Sequence[set[int]]) -> set[int]:
        """What these groups lead to, among those that stand between them in the order."""
        low, high = (extreme(self.rank[place] for place in places) for extreme in (min, max))
        found, pending = set(places), list(places)
        while pending:
            new = {place for place in edges[pending.pop()] - found if low < self.rank[place] < high}
            found |= new
            pending += new
        return found

    def closed(self, places: set[int]) -> set[int]:
        """The groups, and those on paths between them."""
        return self._reach(places, self.after) & self._reach(places, self.before)

    def merge(self, places: set[int], into: int, whole: Group) -> None:
        low, high = (extreme(self.rank[place] for place in places) for extreme in (min, max))
        later = self._reach(places, self.after)
        window = [place for place in self._slots[low : high + 1] if place is not None and place not in places]
        moved = [*(p for p in window if p not in later), into, *(p for p in window if p in later)]
        start = high + 1 - len(moved)
        self._slots[low : high + 1] = [*[None] * (start - low), *moved]
        for place in places:
            del self.rank[place]
        self.rank.update((place, rank) for rank, place in enumerate(moved, start))
        for forward, backward in ((self.before, self.after), (self.after, self.before)):
            forward[into] = set().union(*(forward[place] for place in places)) - places
            for other in forward[into]:
                backward[other] = backward[other] - places | {into}
        self.groups[into] = whole
