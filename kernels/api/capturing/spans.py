"""Whether launches write only to some parts of a storage."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ...frontends.opencl.accesses import Analysis
from ...frontends.opencl.calls import Call, MemoryArgument

Writer = tuple[Call, Analysis | None, list[int]]
"""A launch, and the places of the arguments through which it writes to the storage."""


def writes_only_within(writers: Iterable[Writer], spans: Iterable[tuple[int, int]]) -> bool:
    allowed = _joined(spans)
    return all(
        any(low <= start and end <= high for low, high in allowed)
        for call, analysis, places in writers
        for place in places
        for start, end in _written_spans(call, analysis, place, allowed)
    )


def _joined(spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    joined: list[tuple[int, int]] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def _written_spans(
    call: Call, analysis: Analysis | None, place: int, enough: Sequence[tuple[int, int]]
) -> list[tuple[int, int]]:
    """Bounds on the bytes of its storage that one argument writes, if the argument is not within `enough`."""
    argument = call.arguments[place]
    assert isinstance(argument, MemoryArgument)
    start, end = argument.offset, argument.offset + argument.nbytes
    if analysis is None or any(low <= start and end <= high for low, high in enough):
        return [(start, end)]
    spans = []
    for access in analysis.accesses:
        if access.parameter == place and access.kind == "write":
            if (addresses := access.starts.range()).is_empty():
                continue
            if not addresses.is_bounded():
                return [(start, end)]
            low, high = addresses.dim_min_val(0).to_python(), addresses.dim_max_val(0).to_python()
            spans.append((max(start + low, start), min(start + high + access.nbytes, end)))
    return spans
