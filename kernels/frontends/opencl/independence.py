"""Proves that the work-items of one launch keep out of each other's way."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial

import islpy as isl

from .accesses import Analysis
from .calls import Argument, MemoryArgument
from .symbolic.solver import CONTEXT, attempt


def are_independent(analysis: Analysis, arguments: Sequence[Argument]) -> bool:
    """Whether it is proven that no work-item touches a byte that another one writes."""
    places = tuple(
        (each.operand, each.offset) if isinstance(each, MemoryArgument) else None for each in arguments
    )
    return _are_independent(analysis, places)


@lru_cache(maxsize=1024)
def _are_independent(analysis: Analysis, places: tuple[tuple[int, int] | None, ...]) -> bool:
    touched: dict[int, dict[tuple[str, int, int], bool]] = {}
    for access in analysis.accesses:
        place = places[access.parameter]
        assert place is not None
        footprints, key = touched.setdefault(place[0], {}), (access.starts.to_str(), place[1], access.nbytes)
        footprints[key] = footprints.get(key, False) or access.kind == "write"
    return all(attempt(partial(_never_meet, each)) for each in touched.values() if any(each.values()))


def _never_meet(footprints: dict[tuple[str, int, int], bool]) -> bool:
    """Takes whether each access writes, by its starts, its argument's offset and its size."""
    spans = {
        key: isl.Map.read_from_str(CONTEXT, key[0]).apply_range(
            isl.Map.read_from_str(CONTEXT, f"{{ [a] -> [b] : 0 <= b - a - {key[1]} < {key[2]} }}")
        )
        for key in footprints
    }
    for written in (spans[key] for key, is_write in footprints.items() if is_write):
        for other in spans.values():
            meetings = written.apply_range(other.reverse())
            if not meetings.is_subset(isl.Map.identity(meetings.get_space())):
                return False
    return True
