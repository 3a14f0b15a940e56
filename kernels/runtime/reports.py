"""What a program says of its steps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..graph.device import DeviceSpec
from ..targets.text import identifier


@dataclass(frozen=True)
class Footprint:
    """What a launch takes of its device."""

    work_items: int = 0
    group_size: int = 0
    """0 if the driver chooses."""
    local_bytes: int = 0
    """For each work-group."""
    private_bytes: int = 0
    """For each work-item, as the driver reports it. On a GPU, it is what did not fit in registers."""
    barriers: int = 0
    """In the source of a user's kernel."""
    operations: int = 0
    """All that it executes, indices and recomputed values included. A group's are with its first launch."""


@dataclass(frozen=True)
class Launch:
    """One kernel launch of a program: its nodes, its source and its counts."""

    name: str
    nodes: tuple[str, ...]
    device: DeviceSpec
    source: str
    flops: int | None
    """None if it cannot be counted, as when a trip count depends on data."""
    moved_bytes: int
    notes: tuple[str, ...] = ()
    """Why a user's kernel cannot be fused, why a temporary stayed in global memory, or what became of the
    plan's kernel parameters."""
    residence: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Where users' kernels keep each buffer: global, private, local, recomputed or dropped."""
    assumed: tuple[tuple[str, str], ...] = ()
    """The plan's assumptions that this fusion rests on."""
    footprint: Footprint = Footprint()
    build_log: str = ""

    def lines_of(self, *nodes: str) -> tuple[int, ...]:
        """The lines of `source`, from 0, that name what these nodes compute."""
        stems = "|".join(re.escape(identifier(name)) for name in nodes if name in self.nodes)
        named = re.compile(rf"\b(?:{stems})(?:_\w+)?\b")
        lines = enumerate(self.source.splitlines())
        return tuple(at for at, line in lines if stems and line.startswith(" ") and named.search(line))


@dataclass(frozen=True)
class Transfer:
    """A copy between devices; or within one, where an argument's new value could not be computed in place."""

    node: str
    source: DeviceSpec
    destination: DeviceSpec
    moved_bytes: int
