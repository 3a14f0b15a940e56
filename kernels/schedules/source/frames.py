"""The range of a fused launch, and which of its work-items plays each work-item of each stage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import islpy as isl

from ...frontends.opencl.calls import Range, Triple
from ...frontends.opencl.syntax import Expression
from ..machine import GROUP_SIZE, ceil_div
from . import sets
from .formulas import Formulas
from .stages import Stage

_IDENTITY = "x, y, z"
_MOST_IDLE = 4
"""A frame has at most this many times as many work-items as its stages."""
_FEW = 32
"""Smaller work-groups are forced on a launch that left their size to the driver only where that helps."""


class Reach(IntEnum):
    """How far apart two dependent work-items are."""

    ITEM = 0
    GROUP = 1
    DEVICE = 2


@dataclass(frozen=True)
class Seat:
    """In isl's notation, of the coordinates `x, y, z`. isl finds only clumsy inverses, so both are given."""

    there: str
    """From a stage's work-item to the frame's."""
    back: str
    taken: str
    """Whether the frame's work-item plays one."""


@dataclass(frozen=True, eq=False)
class Frame:
    range: Range
    seats: Mapping[Stage, Seat]

    def seat(self, stage: Stage) -> isl.Map:
        return sets.relation(f"[x, y, z] -> [{self.seats[stage].there}]")

    def team(self, stage: Stage) -> isl.Map:
        """From a stage's work-item to its work-group in the frame."""
        assert self.range.local
        x, y, z = self.range.local
        groups = sets.relation(f"[x, y, z] -> [floor(x / {x}), floor(y / {y}), floor(z / {z})]")
        return self.seat(stage).apply_range(groups)

    def copies(self, stage: Stage) -> int:
        """How many work-groups of a stage with local memory lie in one of the frame's."""
        if not (stage.analysis.cooperates and stage.range.local and self.range.local):
            return 1
        return math.prod(self.range.local) // math.prod(stage.range.local)

    def played(
        self, stage: Stage, formulas: Formulas, has_ids: bool
    ) -> tuple[Expression | None, list[Expression] | None]:
        """Whether a work-item plays one of a stage; and its coordinates there, unless its own ids serve.

        `has_ids` says that the frame's work-items are real ones.
        """
        seat = self.seats[stage]
        guard = formulas.test(isl.Set(f"{{ [x, y, z] : {seat.taken} }}"))
        if has_ids and seat.there == _IDENTITY and stage.range.offset == self.range.offset:
            return guard, None
        inverse = self.seat(stage).intersect_domain(sets.box(stage.range.size)).reverse()
        return guard, formulas.values(inverse, isl.PwMultiAff(f"{{ [x, y, z] -> [{seat.back}] }}"))

    def reach(self, later: Stage, earlier: Stage, pairs: isl.Map) -> Reach:
        """`pairs` takes work-items of the later stage to those of the earlier one that they depend on."""
        if later not in self.seats or earlier not in self.seats:
            return Reach.DEVICE
        if sets.stays_put(pairs.apply_domain(self.seat(later)).apply_range(self.seat(earlier))):
            return Reach.ITEM
        if self.range.local and sets.stays_put(
            pairs.apply_domain(self.team(later)).apply_range(self.team(earlier))
        ):
            return Reach.GROUP
        return Reach.DEVICE

    def pairs_alike(self, later: Stage, earlier: Stage) -> bool:
        """Whether it gives one work-item what a user calls the same work-item of two stages: that with the
        same global id or, between ranges of different dimensions, the same position."""
        if later.range.dimensions == earlier.range.dimensions:
            first, second = (_shifted(stage.range, stage.range.offset).there for stage in (later, earlier))
        else:
            first, second = (f"{_position(stage.range.size)}, 0, 0" for stage in (later, earlier))
        numbers = [
            sets.relation(f"[x, y, z] -> [{text}]").intersect_domain(sets.box(stage.range.size))
            for text, stage in ((first, later), (second, earlier))
        ]
        return self.reach(later, earlier, numbers[0].apply_range(numbers[1].reverse())) == Reach.ITEM


def frames(stages: Sequence[Stage]) -> Iterator[Frame]:
    """The ways to seat the stages, the plainest first. There is none if work-groups cannot be matched."""
    if len({stage.range for stage in stages}) <= 1 and (not stages or _suits_a_driver(stages[0].range)):
        launched = stages[0].range if stages else Range((1, 1, 1))
        yield Frame(launched, dict.fromkeys(stages, _shifted(launched, (0, 0, 0))))
        return
    deciding = [stage for stage in stages if stage.analysis.cooperates] or stages
    by_size = sorted(deciding, key=lambda stage: -stage.range.items)
    locals_ = dict.fromkeys(stage.range.local for stage in by_size if stage.range.local)
    seen = set()
    is_free = by_size[0].range.local is None and all(math.prod(local) < _FEW for local in locals_)
    for local in [None, *locals_] if is_free or not locals_ else locals_:
        candidates = [*_side_by_side(stages, local), *_in_line(stages, math.prod(local) if local else None)]
        for frame in candidates:
            if (key := (frame.range, *frame.seats.values())) not in seen:
                seen.add(key)
                yield frame


def _suits_a_driver(launched: Range) -> bool:
    """A driver can only choose a local size that divides the range."""
    return bool(launched.local) or launched.dimensions > 1 or launched.size[0] % GROUP_SIZE == 0


def _side_by_side(stages: Sequence[Stage], local: Triple | None) -> Iterator[Frame]:
    """By coordinates: equal global ids together, or else equal distances from the offsets.

    A stage of fewer dimensions lies along the rows of a larger one, or in the first row.
    """
    rank = max(stage.range.dimensions for stage in stages)
    full = [stage for stage in stages if stage.range.dimensions == rank or stage.analysis.cooperates]
    boxes = dict.fromkeys(stage.range.size for stage in full) if len(full) < len(stages) else {}
    for by_id in (True, False):
        for box in (*boxes, None):
            placed = full if box else stages
            lowest = [min(stage.range.offset[axis] for stage in placed) for axis in range(3)]
            shifts = {
                stage: [(own - low) * by_id for own, low in zip(stage.range.offset, lowest, strict=True)]
                for stage in placed
            }
            size = [
                max(shifts[stage][axis] + stage.range.size[axis] for stage in placed) for axis in range(3)
            ]
            if math.prod(size) > _MOST_IDLE * sum(stage.range.items for stage in stages):
                continue
            if box and any(stage.range.items > math.prod(box) for stage in stages if stage not in shifts):
                continue
            if all(_keeps_groups(stage, shifts[stage], local) for stage in full if stage.analysis.cooperates):
                seats = {stage: _shifted(stage.range, shift) for stage, shift in shifts.items()}
                seats |= {s: _row_after_row(s.range, box) for s in stages if box and s not in shifts}
                yield Frame(_padded(size, local, rank), seats)


def _in_line(stages: Sequence[Stage], group_size: int | None) -> Iterator[Frame]:
    """In one dimension: row after row, or else work-group after work-group."""
    if not all(_fills(stage, group_size) for stage in stages if stage.analysis.cooperates):
        return
    for by_groups in (False, True):
        seats, length = {}, 0
        for stage in stages:
            launched, local, items = stage.range, stage.range.local, stage.range.items
            keeps_groups = by_groups or stage.analysis.cooperates
            room = math.prod(local) if local and stage.analysis.cooperates else group_size
            if launched.size[0] == items and not (keeps_groups and local and local[0] != room):
                seats[stage] = _shifted(launched, (0, 0, 0))
            elif keeps_groups and local and room and math.prod(local) <= room:
                seats[stage] = _group_after_group(launched, local, room)
                items = items // math.prod(local) * room
            else:
                seats[stage] = _row_after_row(launched, (items, 1, 1))
            length = max(length, items)
        yield Frame(_padded([length, 1, 1], (group_size, 1, 1) if group_size else None, 1), seats)


def _fills(stage: Stage, group_size: int | None) -> bool:
    """Whether a stage's work-groups make up whole ones of this size, so that all wait at each barrier."""
    own = math.prod(stage.range.local or ())
    if group_size is None or group_size % own or stage.range.items % group_size:
        return False
    return own == group_size or stage.can_share_a_group


def _keeps_groups(stage: Stage, shift: Sequence[int], local: Triple | None) -> bool:
    if local is None or stage.range.local != local:
        return False
    return all(distance % extent == 0 for distance, extent in zip(shift, local, strict=True))


def _padded(size: Sequence[int], local: Triple | None, rank: int) -> Range:
    steps = local or (2 * GROUP_SIZE if rank == 1 and size[0] > GROUP_SIZE else 1, 1, 1)
    x, y, z = (ceil_div(extent, step) * step for extent, step in zip(size, steps, strict=True))
    return Range((x, y, z), local, dimensions=rank)


def _shifted(launched: Range, shift: Sequence[int]) -> Seat:
    there, back = (
        ", ".join(
            f"{c} {sign} {distance}" if distance else c for c, distance in zip("xyz", shift, strict=True)
        )
        for sign in "+-"
    )
    ends = zip("xyz", shift, launched.size, strict=True)
    return Seat(there, back, " and ".join(f"{low} <= {c} < {low + extent}" for c, low, extent in ends))


def _row_after_row(launched: Range, box: Sequence[int]) -> Seat:
    inside = " and ".join(f"{c} < {extent}" for c, extent in zip("xyz", box, strict=True))
    return Seat(
        ", ".join(_coordinates(_position(launched.size), box)),
        ", ".join(_coordinates(_position(box), launched.size)),
        f"{inside} and {_position(box)} < {launched.items}",
    )


def _group_after_group(launched: Range, local: Triple, group_size: int) -> Seat:
    groups = [extent // part for extent, part in zip(launched.size, local, strict=True)]
    number = _position(groups, [f"floor({c} / {n})" for c, n in zip("xyz", local, strict=True)])
    within = _position(local, [f"({c} mod {n})" for c, n in zip("xyz", local, strict=True)])
    outer, inner = (
        _coordinates(f"floor(x / {group_size})", groups),
        _coordinates(f"x mod {group_size}", local),
    )
    return Seat(
        f"{group_size} * ({number}) + {within}, 0, 0",
        ", ".join(f"{n} * ({a}) + ({b})" for n, a, b in zip(local, outer, inner, strict=True)),
        f"x < {math.prod(groups) * group_size} and x mod {group_size} < {math.prod(local)}",
    )


def _position(size: Sequence[int], coordinates: Sequence[str] = "xyz") -> str:
    strides = (1, size[0], size[0] * size[1])
    terms = zip(strides, coordinates, size, strict=True)
    return " + ".join(f"{stride} * {c}" for stride, c, extent in terms if extent > 1) or "0"


def _coordinates(position: str, size: Sequence[int]) -> list[str]:
    """Of a position that lies in the box."""
    found = []
    for axis, extent in enumerate(size):
        quotient = f"floor(({position}) / {math.prod(size[:axis])})"
        is_last = math.prod(size[axis + 1 :]) == 1
        found.append("0" if extent == 1 else quotient if is_last else f"{quotient} mod {extent}")
    return found
