"""How long ago each launch's data was last used, which decides the cache that it comes from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from .costs import Launch, hardware_of


def reuse_distances(launches: Sequence[Launch]) -> list[dict[Hashable, int]]:
    """For each launch and piece of memory: the bytes that have been used since that piece was, the launch's
    own included, in a run that follows another. A cache has the piece if it holds so much."""
    recent: dict[str, dict[Hashable, int]] = defaultdict(dict)
    found: list[dict[Hashable, int]] = []
    for turn, launch in enumerate((*launches, *launches)):
        used = recent[hardware_of(launch.device)]
        if turn >= len(launches):
            found.append(own := {})
            total = sum(launch.touched.values())
            for piece in reversed(used):
                if len(own) == len(launch.touched):
                    break
                if piece in launch.touched:
                    own[piece] = total
                else:
                    total += used[piece]
        for piece, nbytes in launch.touched.items():
            used.pop(piece, None)
            used[piece] = nbytes
    return found
