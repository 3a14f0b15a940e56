"""Makes terms and conditions, each in the simplest form that is quick to find."""

from __future__ import annotations

import math
from collections.abc import Iterable

from .formulas import (
    FALSE,
    TRUE,
    ZERO,
    Atom,
    Choice,
    Comparison,
    Condition,
    Floor,
    Junction,
    Modulo,
    Term,
)


def term_of(atom: Atom) -> Term:
    return Term(atom.low) if atom.low == atom.high else Term(0, {atom: 1})


def floor(term: Term, divisor: int) -> Term:
    """The quotient by a positive number, rounded down."""
    whole = {atom: factor // divisor for atom, factor in term.parts.items() if factor % divisor == 0}
    parts = {atom: factor for atom, factor in term.parts.items() if atom not in whole}
    common = math.gcd(divisor, *parts.values())
    rest = Term(term.constant % divisor // common, {atom: own // common for atom, own in parts.items()})
    return Term(term.constant // divisor, whole) + term_of(Floor(rest, divisor // common))


def congruent(term: Term, modulus: int) -> Term:
    """A simpler term that leaves the same remainder."""
    half = modulus // 2
    parts, unwrapped = {}, ZERO
    for atom, factor in term.parts.items():
        if factor % modulus == 0:
            continue
        if isinstance(atom, Modulo) and factor * atom.divisor % modulus == 0:
            unwrapped += atom.term * factor
        else:
            parts[atom] = factor if abs(factor) <= half else (factor + half) % modulus - half
    result = Term((term.constant + half) % modulus - half, parts)
    return result if unwrapped is ZERO else congruent(result + unwrapped, modulus)


def modulo(term: Term, divisor: int) -> Term:
    """The remainder of `floor`."""
    for form in (term, simpler := congruent(term, divisor)):
        if form.low // divisor == form.high // divisor:
            return form - form.low // divisor * divisor
    return term_of(Modulo(simpler, divisor))


def choice(test: Condition, then: Term, otherwise: Term) -> Term:
    if test is TRUE or then == otherwise:
        return then
    if test is FALSE:
        return otherwise
    return term_of(
        Choice(test, then, otherwise, min(then.low, otherwise.low), max(then.high, otherwise.high))
    )


def minimum(a: Term, b: Term) -> Term:
    test = nonnegative(b - a)
    if test is TRUE or test is FALSE:
        return a if test is TRUE else b
    return term_of(Choice(test, a, b, min(a.low, b.low), min(a.high, b.high)))


def maximum(a: Term, b: Term) -> Term:
    return -minimum(-a, -b)


def nonnegative(term: Term) -> Condition:
    if term.low >= 0 or term.high < 0:
        return TRUE if term.low >= 0 else FALSE
    if (flag := _as_flag(term)) is not None:
        return flag[0] if flag[1] >= 0 else negation(flag[0])
    return Comparison(floor(term, term.stride) if term.stride > 1 else term, ">=")


def is_zero(term: Term) -> Condition:
    if term.low > 0 or term.high < 0 or not term.parts:
        return TRUE if term.low == term.high == 0 else FALSE
    if term.constant % term.stride:
        return FALSE
    if (flag := _as_flag(term)) is not None:
        return flag[0] if flag[1] == 0 else negation(flag[0]) if flag[2] == 0 else FALSE
    if term.low == 0 or term.high == 0:
        return nonnegative(term if term.high == 0 else -term)
    return Comparison(floor(term, term.stride), "==")


def _as_flag(term: Term) -> tuple[Condition, int, int] | None:
    """The test and the two values of a term that chooses between constants."""
    if len(term.parts) == 1:
        ((atom, factor),) = term.parts.items()
        if isinstance(atom, Choice) and not atom.then.parts and not atom.otherwise.parts:
            then, otherwise = (arm.constant * factor + term.constant for arm in (atom.then, atom.otherwise))
            return atom.test, then, otherwise
    return None


def negation(condition: Condition) -> Condition:
    if condition.opposite is None:
        opposite: Condition
        if isinstance(condition, Junction):
            opposite = Junction(frozenset(map(negation, condition.parts)), not condition.needs_all)
        else:
            assert isinstance(condition, Comparison)
            if condition.op == ">=":
                opposite = Comparison(-condition.term - 1, ">=")
            else:
                opposite = Comparison(condition.term, "!=" if condition.op == "==" else "==")
        condition.opposite, opposite.opposite = opposite, condition
    return condition.opposite


def conjuncts(condition: Condition) -> frozenset[Condition]:
    is_all = isinstance(condition, Junction) and condition.needs_all
    return condition.parts if isinstance(condition, Junction) and is_all else frozenset((condition,))


def all_of(conditions: Iterable[Condition]) -> Condition:
    parts: set[Condition] = set()
    for condition in conditions:
        if condition is FALSE:
            return FALSE
        new = conjuncts(condition)
        if parts and any(negation(part) in parts for part in new):
            return FALSE
        parts |= new
    if len(parts) < 2:
        return parts.pop() if parts else TRUE
    return Junction(frozenset(parts), True)


def both(a: Condition, b: Condition) -> Condition:
    return a if b is TRUE else b if a is TRUE else all_of((a, b))


def given(condition: Condition, known: Condition) -> Condition:
    """What is left to say of a condition where another is known to hold."""
    return all_of(conjuncts(condition) - conjuncts(known))


def either(a: Condition, b: Condition) -> Condition:
    if a is FALSE or b is FALSE:
        return b if a is FALSE else a
    common = all_of(conjuncts(a) & conjuncts(b))
    not_a, not_b = negation(given(a, common)), negation(given(b, common))
    return common if not_a == negation(not_b) else both(common, negation(both(not_a, not_b)))


def any_of(conditions: Iterable[Condition]) -> Condition:
    return negation(all_of(map(negation, conditions)))


def compared(term: Term, op: str) -> Condition:
    return nonnegative(term) if op == ">=" else is_zero(term) if op == "==" else negation(is_zero(term))
