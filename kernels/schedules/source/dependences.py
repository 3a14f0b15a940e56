"""Which work-items of the stages must come after which."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import islpy as isl

from . import sets
from .stages import Touch


@dataclass(frozen=True, eq=False)
class Dependence:
    """Two accesses to the same bytes, at least one of them a write."""

    earlier: Touch
    later: Touch
    pairs: isl.Map
    """From work-items of the later stage to those of the earlier one."""

    @property
    def is_proven(self) -> bool:
        """If not, it only cannot be ruled out."""
        return self.earlier.access.located and self.later.access.located


@dataclass(frozen=True, eq=False)
class Sources:
    """Where the bytes of one access were last touched."""

    dependences: tuple[Dependence, ...]
    initial: isl.Set
    """The units that may still be as the group found them."""


def sources(touch: Touch, before: Sequence[Touch]) -> Sources:
    """`before` holds the touches of the same cell by earlier stages, in order.

    The search for a byte ends at a stage that certainly writes it, since that one waits for all before it.
    """
    remaining, found = touch.exposed_units, []
    for _, together in groupby(before[::-1], lambda other: other.stage):
        own = list(together)
        for other in own:
            if other.writes or touch.writes:
                pairs = remaining.apply_range(other.units.reverse())
                if not pairs.is_empty():
                    found.append(Dependence(other, touch, pairs))
        if certain := [other.units.range() for other in own if other.writes and other.access.certain]:
            remaining = remaining.subtract_range(sets.explicit_part(sets.united(certain))).coalesce()
            if remaining.is_empty():
                break
    return Sources(tuple(found), remaining.range())


def earlier(touch: Touch, touches: Sequence[Touch]) -> Sequence[Touch]:
    """Those of an ordered sequence that belong to stages before this touch's."""
    return touches[: next(place for place, other in enumerate(touches) if other.stage is touch.stage)]
