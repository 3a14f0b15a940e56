"""Loads and stores: those of arguments go into the ledger, and those of private variables are carried out."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import Literal

from ..syntax import Builtin, Element, Variable
from ..types import Pointer, Type
from .formulas import FALSE, TRUE, Condition, Term
from .integers import converted
from .ledger import Touch
from .run import Run
from .terms import both, is_zero
from .values import (
    UNDEFINED,
    Address,
    Leaf,
    Unknown,
    Value,
    element_of,
    gathered,
    is_integer,
    layout_of,
    leaves,
    parts_of,
    points_to_argument,
    spread,
    varies,
)

_MAX_CHOICES = 32
_MAX_CHOICES_BY_DATA = 8
ADDRESS_AS_DATA = "a value depends on the address of a buffer"


@dataclass(frozen=True)
class Place:
    """What can be read or assigned."""

    address: Value
    type: Type
    site: Element | Builtin | None = None
    pointer: Pointer | None = None
    """The type of the pointer that led here."""
    lanes: tuple[int, ...] | None = None
    """The chosen lanes of the vector at the address, if `type` is a vector of these."""

    def lane(self, lane: int) -> Place:
        element = element_of(self.type)
        return Place(moved(self.address, lane * element.size), element, self.site, self.pointer)


def moved(address: Value, nbytes: Term | int) -> Leaf:
    if isinstance(address, Address):
        return address + nbytes
    return Unknown(varies(address) or (isinstance(nbytes, Term) and nbytes.varies))


def targets(run: Run, place: Place) -> Address:
    if isinstance(place.address, Address):
        return place.address
    if place.pointer is None or place.pointer.space != "local":
        run.refuse("it is not known which memory a pointer points to")
    return Address({})


def touch(
    run: Run, place: Place, kind: Literal["read", "write"], when: Condition = TRUE, sure: bool = True
) -> None:
    """Writes down an access, if it is to an argument."""
    address = targets(run, place)
    for base, chosen in address.bases.items():
        if isinstance(base, Variable) and base.space == "global":
            run.refuse(f"`{base.name}` keeps its value from one launch to the next")
        if isinstance(base, int) and (path := both(both(run.state.path, chosen), when)) is not FALSE:
            assert place.site is not None
            run.ledger.touches.append(
                Touch(path, run.turns, base, kind, place.site, address.offset, place.type.size, sure=sure)
            )
            run.ledger.has_effects |= place.pointer is not None and place.pointer.volatile


def load(run: Run, place: Place) -> Value:
    if place.lanes is not None:
        lanes = [spread(load(run, place.lane(lane)), 1)[0] for lane in place.lanes]
        return tuple(lanes) if leaves(place.type) else Unknown(varies(*lanes))
    touch(run, place, "read")
    run.spend()
    address = targets(run, place)
    is_shared = place.pointer is not None and place.pointer.volatile and place.pointer.space == "global"
    found: Value = UNDEFINED
    for base, when in address.bases.items():
        if isinstance(base, Variable) and base.space != "local":
            own = _read(run, base, address.offset, place.type)
        else:
            own = run.unknown(place.type, is_shared or address.varies)
        found = run.chosen(when, own, found)
    return run.unknown(place.type, varies(place.address)) if not address.bases else found


def store(run: Run, place: Place, value: Value, sure: bool = True) -> None:
    if place.lanes is not None:
        for lane, part in zip(place.lanes, spread(value, len(place.lanes)), strict=True):
            store(run, place.lane(lane), part)
        return
    touch(run, place, "write", sure=sure)
    run.spend()
    address = targets(run, place)
    for base, when in address.bases.items():
        if isinstance(base, Variable) and base.space == "private":
            old = run.state.variables.get(base, UNDEFINED)
            new = _written(run, base, old, address.offset, place.type, value)
            run.state.variables[base] = run.chosen(when, new, old)
        elif base is not None and points_to_argument(value):
            run.refuse(ADDRESS_AS_DATA)


def assign(run: Run, variable: Variable, value: Value) -> None:
    """Sets a whole private variable."""
    is_too_long = isinstance(value, tuple) and len(value) > len(layout_of(variable))
    run.state.variables[variable] = _forgotten(run, value) if is_too_long else value


def _forgotten(run: Run, *values: Value) -> Unknown:
    if any(map(points_to_argument, values)):
        run.refuse("a pointer to a buffer is kept where it cannot be followed")
    return Unknown(not run.tracks_variation or varies(*(value for value in values if value is not UNDEFINED)))


def _starts(offset: Term, size: int, within: int) -> range:
    """The values of an offset at which something of this size lies inside a variable."""
    stride = offset.stride or 1
    low = max(offset.low, offset.constant % stride)
    return range(low, min(offset.high, within - size) + 1, stride)


def _leaf_at(layout: tuple[tuple[int, Type], ...], start: int) -> int:
    return max(bisect_right(layout, start, key=lambda leaf: leaf[0]) - 1, 0)


def _matches(layout: tuple[tuple[int, Type], ...], starts: range, kind: Type) -> list[int] | None:
    """The leaf at each start, if they all hold the same bits as this type."""
    if len(starts) > len(layout):
        return None
    found = [_leaf_at(layout, start) for start in starts]
    for start, index in zip(starts, found, strict=True):
        at, own = layout[index]
        are_alike = is_integer(own) and is_integer(kind) and "bool" not in (own.name, kind.name)
        are_alike |= isinstance(own, Pointer) and isinstance(kind, Pointer)
        if at != start or not (own == kind or (are_alike and own.size == kind.size)):
            return None
    return found


def _overlapped(layout: tuple[tuple[int, Type], ...], starts: range, size: int) -> range:
    if not starts:
        return range(0)
    return range(_leaf_at(layout, starts[0]), _leaf_at(layout, starts[-1] + size - 1) + 1)


def _recast(run: Run, leaf: Leaf, source: Type, target: Type) -> Leaf:
    if isinstance(leaf, Term) and is_integer(source) and is_integer(target) and source != target:
        return converted(run, leaf, source, target)
    return leaf


def _read(run: Run, variable: Variable, offset: Term, kind: Type) -> Value:
    held = run.tables[variable] if variable in run.tables else run.state.variables.get(variable, UNDEFINED)
    if isinstance(held, Unknown):
        return run.unknown(kind, held.varies or offset.varies)
    layout, values = parts_of(variable.type), spread(held, 1)
    found = []
    for at, own in parts_of(kind):
        start = offset + at
        starts = _starts(start, own.size, variable.type.size)
        indices = _matches(layout, starts, own)
        if not indices:
            overlapped = [values[index] for index in _overlapped(layout, starts, own.size)]
            found.append(run.unknown(own, _forgotten(run, *overlapped).varies or start.varies or not starts))
            continue
        options = [_recast(run, values[index], layout[index][1], own) for index in indices]
        terms = [option for option in options if isinstance(option, Term)]
        if len(terms) == len(options) > (_MAX_CHOICES_BY_DATA if start.guesses else _MAX_CHOICES):
            low, high = min(term.low for term in terms), max(term.high for term in terms)
            found.append(run.guess(low, high, start, *terms))
            continue
        leaf = options[-1]
        for position, option in zip(starts[-2::-1], options[-2::-1], strict=True):
            leaf = run.chosen_leaf(is_zero(start - position), option, leaf)
        found.append(leaf)
    return gathered(tuple(found), kind)


def _written(run: Run, variable: Variable, old: Value, offset: Term, kind: Type, value: Value) -> Value:
    layout = layout_of(variable)
    if layout != leaves(variable.type):
        return _forgotten(run, old, offset, value)
    values, parts = list(spread(old, len(layout))), parts_of(kind)
    for (at, own), leaf in zip(parts, spread(value, len(parts)), strict=True):
        start = offset + at
        starts = _starts(start, own.size, variable.type.size)
        indices = _matches(layout, starts, own)
        if indices is None:
            for index in _overlapped(layout, starts, own.size):
                values[index] = _forgotten(run, values[index], start, leaf)
            continue
        for position, index in zip(starts, indices, strict=True):
            test = is_zero(start - position) if len(starts) > 1 else TRUE
            values[index] = run.chosen_leaf(test, _recast(run, leaf, own, layout[index][1]), values[index])
    return gathered(tuple(values), variable.type)
