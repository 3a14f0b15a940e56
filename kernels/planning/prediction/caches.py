"""How long ago a launch's data and code were last used, which decides whether a cache still has them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence


def reuse_distances(uses: Sequence[Mapping[Hashable, int]]) -> list[dict[Hashable, int]]:
    """A use has the sizes of some pieces. For each piece of each use: the size of all that has been used
    since that piece was, the use's own included, in a run that follows another. A cache that drops the oldest
    first has the piece if it holds so much."""
    recent: dict[Hashable, int] = {}
    found: list[dict[Hashable, int]] = []
    for turn, sizes in enumerate((*uses, *uses)):
        if turn >= len(uses):
            found.append({})
            total = sum(sizes.values())
            for piece in reversed(recent):
                if len(found[-1]) == len(sizes):
                    break
                if piece in sizes:
                    found[-1][piece] = total
                else:
                    total += recent[piece]
        for piece, size in sizes.items():
            recent.pop(piece, None)
            recent[piece] = size
    return found
