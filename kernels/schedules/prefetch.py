"""Asks a CPU for memory ahead of its use, so that waiting for it overlaps with arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from .index import ZERO, Index, Var
from .ir import Buffer, Prefetch, Value

_AHEAD_BYTES = 4096
_LEAST_BYTES = 2 << 20


def prefetches(
    values: Iterable[Value], lane: Var, later: Mapping[Var, Index] | None = None
) -> list[Prefetch]:
    """One for each stream of vector loads from a large array: further on in memory, or else where the loads
    will be at `later` values of their variables, if they are not there now."""
    streams: dict[tuple[Buffer, Index, int], Prefetch] = {}
    current = set()
    for load in values:
        if load.op != "load" or load.needs or not load.index or load.index.stride(lane) != 1:
            continue
        buffer, address = load.detail, load.index.substitute({lane: ZERO})
        if math.prod(buffer.shape) * buffer.dtype.itemsize >= _LEAST_BYTES:
            ahead = address.substitute(later) if later else address + _AHEAD_BYTES // buffer.dtype.itemsize
            streams.setdefault(_stream(buffer, ahead), Prefetch(buffer, ahead))
            current.add(_stream(buffer, address))
    return [prefetch for stream, prefetch in streams.items() if stream not in current]


def _stream(buffer: Buffer, address: Index) -> tuple[Buffer, Index, int]:
    """The same for addresses within a cache line of each other."""
    return buffer, address - address.offset, round(address.offset * buffer.dtype.itemsize / 64)
