"""How many turns a loop has, from the condition under which one turn leads to the next."""

from __future__ import annotations

from dataclasses import dataclass

from .formulas import FALSE, ONE, ZERO, Comparison, Condition, Symbol, Term
from .rewriting import weakened
from .run import FAR
from .terms import (
    all_of,
    any_of,
    both,
    choice,
    compared,
    conjuncts,
    floor,
    is_zero,
    maximum,
    minimum,
    modulo,
    nonnegative,
)


@dataclass(frozen=True)
class Limit:
    """One of the conditions for going on."""

    condition: Condition
    last: Term
    """The first turn in which it fails."""
    reached: Condition
    """That it has held in all turns before the present one."""
    is_final: bool
    """Whether it can never hold again once it has failed."""


@dataclass(frozen=True)
class Trips:
    limits: tuple[Limit, ...]
    others: Condition
    """The conditions for going on that give no limit: they depend on a turn's data, or are not linear."""

    @property
    def last(self) -> Term:
        """The last turn that starts, unless the `others` end the loop before it."""
        found = Term(FAR)
        for limit in self.limits:
            found = minimum(found, limit.last)
        return found

    def reaching(self, path: Condition) -> Condition:
        """Adds to a path within a turn that the limits have let the loop get so far."""
        known = conjuncts(path)
        needed = (limit.reached for limit in self.limits if not (limit.is_final and limit.condition in known))
        return all_of((path, *needed))


def trips_of(goes_on: Condition, turn: Symbol) -> Trips:
    """Symbols that are younger than the turn's take a new value in each turn."""
    limits, others = [], []
    for condition in conjuncts(goes_on):
        if (limit := _limit(condition, turn)) is not None:
            limits.append(limit)
            continue
        others.append(condition)
        bounds = (_limit(part, turn) for part in conjuncts(weakened(condition)))
        limits += [bound for bound in bounds if bound is not None]
    return Trips(tuple(limits), all_of(others))


def _limit(condition: Condition, turn: Symbol) -> Limit | None:
    now = Term(0, {turn: 1})
    is_first = is_zero(now)
    if any(symbol.serial > turn.serial for symbol in condition.symbols):
        return None
    if turn not in condition.symbols:
        last = ZERO if condition is FALSE else choice(condition, Term(FAR), ZERO)
        return Limit(condition, last, any_of((is_first, condition)), True)
    if not isinstance(condition, Comparison):
        return None
    slope = condition.term.parts.get(turn, 0)
    start = condition.term - now * slope
    if turn in start.symbols:
        return None
    at_first = compared(start, condition.op)
    if condition.op == ">=" and slope < 0:
        reached = any_of((is_first, nonnegative(condition.term - slope)))
        return Limit(condition, maximum(floor(start, -slope) + 1, ZERO), reached, True)
    if condition.op == ">=":
        return Limit(condition, choice(at_first, Term(FAR), ZERO), any_of((is_first, at_first)), False)
    if condition.op == "==":
        last = choice(at_first, ONE, ZERO)
    else:
        distance = start if slope < 0 else -start
        is_met = both(nonnegative(distance), is_zero(modulo(distance, abs(slope))))
        last = choice(is_met, floor(distance, abs(slope)), Term(FAR))
    return Limit(condition, last, nonnegative(last - now), False)
