"""When each step of one run takes place."""

from __future__ import annotations

from dataclasses import dataclass

from ..graph.device import DeviceSpec


@dataclass(frozen=True)
class Span:
    """A launch, a transfer or a host call. Times count from the start of the run."""

    name: str
    """The launch's name, or the node that is transferred."""
    nodes: tuple[str, ...]
    device: DeviceSpec
    """For a transfer, the destination."""
    queue: int
    start_s: float
    end_s: float
    is_critical: bool = False
    """Whether it lies on the path that decides when the run ends."""
    source: DeviceSpec | None = None
    """Where a transfer comes from; None for a launch."""
    moved_bytes: int = 0
