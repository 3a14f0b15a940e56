"""What a program says of its steps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..graph.device import DeviceSpec


@dataclass(frozen=True)
class Launch:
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


@dataclass(frozen=True)
class Transfer:
    """A copy between devices; or within one, where an argument's new value could not be computed in place."""

    node: str
    source: DeviceSpec
    destination: DeviceSpec
    moved_bytes: int
