"""The range of a fused launch, and which of its work-items plays each work-item of each stage."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import islpy as isl

from ...frontends.opencl.calls import Range, Triple
from ..machine import GROUP_SIZE, ceil_div
from . import sets
from .stages import Stage

_IDENTITY = "x, y, z"
_MOST_IDLE = 4
"""A frame has at most this many times as many work-items as its stages."""


class Reach(IntEnum):
    """How far apart two dependent work-items are."""

    ITEM = 0
    GROUP = 1
    DEVICE = 2


@dataclass(frozen=True, eq=False)
class Frame:
    range: Range
    seats: Mapping[Stage, str]
    """The coordinates in the frame of each stage's work-item `[x, y, z]`, in isl's notation."""

    def seat(self, stage: Stage) -> isl.Map:
        return sets.relation(f"[x, y, z] -> [{self.seats[stage]}]")

    def team(self, stage: Stage) -> isl.Map:
        """From a stage's work-item to its work-group in the frame."""
        assert self.range.local
        x, y, z = self.range.local
        groups = sets.relation(f"[x, y, z] -> [floor(x / {x}), floor(y / {y}), floor(z / {z})]")
        return self.seat(stage).apply_range(groups)

    def is_native(self, stage: Stage) -> bool:
        """Whether the frame's global ids are the stage's own."""
        return self.seats[stage] == _IDENTITY and stage.range.offset == self.range.offset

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
            first, second = (_shifted(stage.range.offset) for stage in (later, earlier))
        else:
            first, second = (f"{_position(stage.range.size)}, 0, 0" for stage in (later, earlier))
        numbers = [
            sets.relation(f"[x, y, z] -> [{text}]").intersect_domain(sets.box(stage.range.size))
            for text, stage in ((first, later), (second, earlier))
        ]
        return self.reach(later, earlier, numbers[0].apply_range(numbers[1].reverse())) == Reach.ITEM


def frames(stages: Sequence[Stage]) -> Iterator[Frame]:
    """The ways to seat the stages, the plainest first. There is none if their work-groups differ in size."""
    if len({stage.range for stage in stages}) <= 1 and (not stages or _suits_a_driver(stages[0].range)):
        yield Frame(stages[0].range if stages else Range((1, 1, 1)), dict.fromkeys(stages, _IDENTITY))
        return
    deciding = [stage for stage in stages if stage.analysis.cooperates] or stages
    locals_ = dict.fromkeys(stage.range.local for stage in deciding if stage.range.local)
    seen = set()
    for local in list(locals_) or [None]:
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
                seats = {
                    stage: _shifted(shifts[stage])
                    if stage in shifts
                    else _in_box(stage.range.size, box or size)
                    for stage in stages
                }
                yield Frame(_padded(size, local, rank), seats)


def _in_line(stages: Sequence[Stage], group_size: int | None) -> Iterator[Frame]:
    """In one dimension: row after row, or else work-group after work-group."""
    if any(s.analysis.cooperates and math.prod(s.range.local or ()) != group_size for s in stages):
        return
    for by_groups in (False, True):
        seats, length = {}, 0
        for stage in stages:
            size, local = stage.range.size, stage.range.local
            if (
                local
                and group_size
                and math.prod(local) <= group_size
                and (by_groups or stage.analysis.cooperates)
            ):
                groups = [extent // part for extent, part in zip(size, local, strict=True)]
                number = _position(groups, [f"floor({c} / {n})" for c, n in zip("xyz", local, strict=True)])
                within = _position(local, [f"({c} mod {n})" for c, n in zip("xyz", local, strict=True)])
                seats[stage] = f"{group_size} * ({number}) + {within}, 0, 0"
                length = max(length, math.prod(groups) * group_size)
            else:
                seats[stage] = f"{_position(size)}, 0, 0"
                length = max(length, stage.range.items)
            if size[1:] == (1, 1) and (not local or local[0] == group_size or not by_groups):
                seats[stage] = _IDENTITY
        yield Frame(_padded([length, 1, 1], (group_size, 1, 1) if group_size else None, 1), seats)


def _keeps_groups(stage: Stage, shift: Sequence[int], local: Triple | None) -> bool:
    if local is None or stage.range.local != local:
        return False
    return all(distance % extent == 0 for distance, extent in zip(shift, local, strict=True))


def _padded(size: Sequence[int], local: Triple | None, rank: int) -> Range:
    steps = local or (2 * GROUP_SIZE if rank == 1 and size[0] > GROUP_SIZE else 1, 1, 1)
    x, y, z = (ceil_div(extent, step) * step for extent, step in zip(size, steps, strict=True))
    return Range((x, y, z), local, dimensions=rank)


def _shifted(shift: Sequence[int]) -> str:
    return ", ".join(f"{c} + {distance}" if distance else c for c, distance in zip("xyz", shift, strict=True))


def _position(size: Sequence[int], coordinates: Sequence[str] = "xyz") -> str:
    x, y, z = coordinates
    return f"{x} + {size[0]} * {y} + {size[0] * size[1]} * {z}"


def _in_box(size: Sequence[int], box: Sequence[int]) -> str:
    position = f"({_position(size)})"
    row, plane = (f"floor({position} / {extent})" for extent in (box[0], box[0] * box[1]))
    return f"{position} mod {box[0]}, {row} mod {box[1]}, {plane}"
