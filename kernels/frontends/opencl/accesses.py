"""What the analysis of a launch finds.

A work-item is the point `[x, y, z]`: its global id less the launch's offset. An address is in bytes from the
start of a pointer argument. The sets are isl's, with no parameters and no names.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import islpy as isl

from ...graph.node import Origin
from .syntax import Builtin, Element, Routine


class UnanalysableError(Exception):
    """A kernel cannot be understood well enough to fuse it. It can still run as it is."""

    def __init__(self, reason: str, origin: Origin | None = None) -> None:
        super().__init__(reason, origin)
        self.reason, self.origin = reason, origin

    def __str__(self) -> str:
        return self.reason + (f" ({self.origin}: {self.origin.text})" if self.origin else "")


@dataclass(frozen=True, eq=False)
class Access:
    """All that one place in the source does, in one way, to one argument in global or constant memory."""

    parameter: int
    kind: Literal["read", "write"]
    """`+=` and an atomic make one access of each kind."""
    site: Element | Builtin
    starts: isl.Map
    """From a work-item to the first byte of everything that it may touch here. It never leaves one out."""
    nbytes: int
    """How many bytes it touches from each start. An image is one byte at address 0."""
    located: bool
    """Whether the addresses are known. If not, as when an index is loaded, `starts` only bounds them."""
    certain: bool
    """Whether every access in `starts` happens, whatever the data. It implies `located`."""
    exposed: isl.Map
    """Of a read: `starts`, less some that the same work-item has certainly written before."""


@dataclass(frozen=True, eq=False)
class Analysis:
    routine: Routine
    accesses: tuple[Access, ...]
    cooperates: bool
    """Whether it has barriers, local memory or other work-group functions, so that its work-groups must stay
    as they are. It is proven that the work-items of a group all reach the same barriers."""
    has_effects: bool
    """Whether running a work-item twice could show: it has global atomics or volatile accesses, or prints."""
    pinned: frozenset[int]
    """The value arguments that these findings depend on."""
    flops: int | None
    """None if a trip count is unknown. Both arms of a test on data count as the dearer one."""
    operations: int
    """A rough count of all instructions, for comparing plans. It guesses at unknown trip counts."""

    @property
    def is_exact(self) -> bool:
        return all(access.certain for access in self.accesses)
