"""C's integer arithmetic on terms. What terms cannot say becomes a guess, with bounds where cheap."""

from __future__ import annotations

from collections.abc import Callable

from ..types import INT, LONG, Scalar
from .formulas import ZERO, Choice, Condition, Term
from .run import Run
from .terms import any_of, both, choice, congruent, floor, is_zero, modulo, negation, nonnegative
from .values import LIMITS

ENDLESS = 2**30
"""A loop that may have this many turns is taken to have no known bound."""
_MAX_WRAPS = 4
_MAX_CASES = 16
_MAX_BIT_RUNS = 4


def promoted(kind: Scalar) -> Scalar:
    return INT if kind.size < 4 else kind


def usual(a: Scalar, b: Scalar) -> Scalar:
    """The type in which C works on two integers."""
    return max(promoted(a), promoted(b), key=lambda kind: LIMITS[kind.name][1])


def flag(condition: Condition, true: int = 1) -> Term:
    return choice(condition, Term(true), ZERO)


def is_nonzero(term: Term) -> Condition:
    return negation(is_zero(term))


def comparison(op: str, a: Term, b: Term) -> Condition:
    if op in ("==", "!="):
        return is_zero(a - b) if op == "==" else is_nonzero(a - b)
    difference = a - b if op[0] == ">" else b - a
    return nonnegative(difference if op[-1] == "=" else difference - 1)


def outside(term: Term, kind: Scalar) -> Condition:
    low, high = LIMITS[kind.name]
    return any_of((nonnegative(-term + (low - 1)), nonnegative(term - (high + 1))))


def converted(run: Run, term: Term, source: Scalar, target: Scalar) -> Term:
    if target.name == "bool":
        return flag(is_nonzero(term))
    (low, high), (least, most) = LIMITS[source.name], LIMITS[target.name]
    return term if least <= low and high <= most else wrapped(run, term, target)


def wrapped(run: Run, term: Term, kind: Scalar) -> Term:
    """The value of a type that has the same low bits."""
    low, high = LIMITS[kind.name]
    if (low <= term.low and term.high <= high) or (term.parts and not run.wraps):
        return run.capped(term)
    period = high - low + 1
    term = congruent(term, period)
    wraps = (term.high - low) // period - (term.low - low) // period
    if wraps:
        guesses = term.guesses
        if (not guesses or guesses & run.state.path.symbols) and not run.is_possible(outside(term, kind)):
            return run.capped(term)
        if wraps > _MAX_WRAPS:
            return run.guess(low, high, term)
    return run.capped(modulo(term - low, period) + low)


def result(run: Run, term: Term, kind: Scalar) -> Term:
    """Of a sum or a product. It wraps, but for a signed counter that would do so only in an endless loop."""
    low, high = LIMITS[kind.name]
    is_counter = low < 0 and kind.size >= 4 and (term.low < low or term.high > high)
    if is_counter and any(symbol.role == "turn" and symbol.high >= ENDLESS for symbol in term.symbols):
        return run.capped(term)
    return wrapped(run, term, kind)


def operate(run: Run, op: str, a: Term, b: Term, kind: Scalar) -> Term:
    """An arithmetic or bitwise operator, on operands of the type that it works in."""
    if op in ("+", "-"):
        return result(run, a + b if op == "+" else a - b, kind)
    if op in ("<<", ">>"):
        b = modulo(b, 8 * kind.size)
    elif op in "*&|^" and (not a.parts or (b.parts and _cases(b) is None)):
        a, b = b, a
    if op in "&|^":
        common = _common_bits(a, b)
        if common is None:
            return _some_bits(run, op, a, b, kind)
        return run.capped(common if op == "&" else a + b - common * (1 if op == "|" else 2))
    exact = _by_cases(b, lambda number: _by_constant(run, op, a, number, kind))
    if exact is not None:
        return result(run, exact, kind) if op in ("*", "<<") else run.capped(exact)
    low, high = _bounds(run, op, a, b, kind)
    least, most = LIMITS[kind.name]
    if op in ("*", "<<"):
        return run.guess(*((low, high) if least <= low and high <= most else (least, most)), a, b)
    return run.guess(max(low, least), min(high, most), a, b)


def _cases(term: Term) -> list[int] | None:
    """The values that an exact term may have, if they are few."""
    if not term.parts:
        return [term.constant]
    if term.guesses:
        return None
    if len(term.parts) == 1:
        ((atom, factor),) = term.parts.items()
        if isinstance(atom, Choice):
            then, otherwise = _cases(atom.then), _cases(atom.otherwise)
            if then and otherwise and len(values := {*then, *otherwise}) <= _MAX_CASES:
                return sorted(number * factor + term.constant for number in values)
    if (term.high - term.low) // term.stride >= _MAX_CASES:
        return None
    return list(range(term.low, term.high + 1, term.stride))


def _by_cases(term: Term, case: Callable[[int], Term | None]) -> Term | None:
    found = None
    for number in _cases(term) or ():
        if (own := case(number)) is None:
            return None
        found = own if found is None else choice(is_zero(term - number), own, found)
    return found


def _is_nonnegative(run: Run, term: Term, kind: Scalar) -> bool:
    if term.low >= 0 or LIMITS[kind.name][0] == 0:
        return True
    return bool(term.symbols & run.state.path.symbols or term.size) and not run.is_possible(
        nonnegative(-term - 1)
    )


def _by_constant(run: Run, op: str, a: Term, b: int, kind: Scalar) -> Term | None:
    if op in ("*", "<<"):
        return a * (b if op == "*" else 1 << b)
    if op == ">>":
        return floor(a, 1 << b)
    if b == 0:
        return None
    divide = floor if op == "/" else modulo
    found = divide(a, abs(b))
    if not _is_nonnegative(run, a, kind):
        found = choice(nonnegative(a), found, -divide(-a, abs(b)))
    return -found if op == "/" and b < 0 else found


def _bounds(run: Run, op: str, a: Term, b: Term, kind: Scalar) -> tuple[int, int]:
    if op in ("*", "<<"):
        factors = (b.low, b.high) if op == "*" else (1 << b.low, 1 << b.high)
        corners = [x * y for x in (a.low, a.high) for y in factors]
        return min(corners), max(corners)
    if op == ">>":
        return min(a.low, 0), max(a.high, 0)
    if not _is_nonnegative(run, b - 1, LONG):  # a division by zero gives any value
        return LIMITS[kind.name]
    low = 0 if _is_nonnegative(run, a, kind) else a.low
    if op == "/":
        return min(low, 0), max(a.high, 0) // max(b.low, 1)
    return max(min(low, 0), 1 - b.high), min(max(a.high, 0), b.high - 1)


def _common_bits(a: Term, b: Term) -> Term | None:
    """`a & b`, in two's complement of any width."""
    if a.parts and b.parts:
        if min(a.low, b.low) >= 0 and max(a.high, b.high) <= 1:
            return flag(both(is_nonzero(a), is_nonzero(b)))
        for upper, lower in ((a, b), (b, a)):
            unit = 1 << max(lower.high, 0).bit_length()
            if lower.low >= 0 and upper.stride % unit == 0 and upper.constant % unit == 0:
                return ZERO
    return _by_cases(b, lambda mask: _masked(a, mask))


def _masked(term: Term, mask: int) -> Term | None:
    if not term.parts:
        return Term(term.constant & mask)
    if mask < 0:
        cleared = _masked(term, ~mask)
        if cleared is not None and ~mask & -mask == 0:
            return floor(term, -mask) * -mask
        return None if cleared is None else term - cleared
    found = ZERO
    for _ in range(_MAX_BIT_RUNS):
        if mask:
            unit = mask & -mask
            past = (mask + unit) & -(mask + unit)
            found += modulo(floor(term, unit), past // unit) * unit
            mask -= past - unit
    return None if mask else found


def _some_bits(run: Run, op: str, a: Term, b: Term, kind: Scalar) -> Term:
    most = LIMITS[kind.name][1]
    highs = [min(term.high, most) for term in (a, b) if term.low >= 0]
    if op == "&" and highs:
        return run.guess(0, min(highs), a, b)
    if len(highs) == 2:
        return run.guess(0, (1 << max(highs).bit_length()) - 1, a, b)
    return run.guess(*LIMITS[kind.name], a, b)
