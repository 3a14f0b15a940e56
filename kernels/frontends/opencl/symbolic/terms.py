"""Integers as quasi-affine terms over symbols, and conditions on them.

Terms are mathematical integers: they never wrap. Each carries an interval that holds all its values, which
settles most questions without isl. All are immutable, and are made only by the functions here.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Literal, TypeAlias

Role: TypeAlias = Literal["item", "turn", "data", "lost"]
"""Part of a work-item's id; the turn of a loop; what only a run can tell; what the analysis gave up on."""

_NOTHING: frozenset[Symbol] = frozenset()


class Formula:
    symbols: frozenset[Symbol]
    size: int
    """How many floors, remainders, choices and comparisons it takes to write it out."""
    _hash: int | None = None

    def key(self) -> Hashable:
        raise NotImplementedError

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self.key())
        return self._hash

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        return type(other) is type(self) and hash(self) == hash(other) and self.key() == other.key()

    @property
    def guesses(self) -> frozenset[Symbol]:
        """The symbols whose values are not known."""
        return frozenset(symbol for symbol in self.symbols if symbol.is_guess)

    @property
    def varies(self) -> bool:
        """Whether it may differ between the work-items of a group."""
        return any(symbol.varying for symbol in self.symbols)


class Atom(Formula):
    low: int
    high: int


class Symbol(Atom):
    def __init__(self, serial: int, role: Role, low: int, high: int, varying: bool) -> None:
        self.serial, self.role, self.low, self.high, self.varying = serial, role, low, high, varying
        self.is_guess = role in ("data", "lost")
        self._hash, self.size = serial, 0
        self.symbols = frozenset((self,))

    def key(self) -> Hashable:
        return self.serial


class Floor(Atom):
    def __init__(self, term: Term, divisor: int) -> None:
        self.term, self.divisor, self.symbols, self.size = term, divisor, term.symbols, term.size + 1
        self.low, self.high = term.low // divisor, term.high // divisor

    def key(self) -> Hashable:
        return 0, self.term, self.divisor


class Modulo(Atom):
    def __init__(self, term: Term, divisor: int) -> None:
        self.term, self.divisor, self.symbols, self.size = term, divisor, term.symbols, term.size + 1
        self.low, self.high = 0, divisor - 1

    def key(self) -> Hashable:
        return 1, self.term, self.divisor


class Choice(Atom):
    def __init__(self, test: Condition, then: Term, otherwise: Term, low: int, high: int) -> None:
        self.test, self.then, self.otherwise, self.low, self.high = test, then, otherwise, low, high
        self.symbols = test.symbols | then.symbols | otherwise.symbols
        self.size = test.size + then.size + otherwise.size + 1

    def key(self) -> Hashable:
        return self.test, self.then, self.otherwise


class Term(Formula):
    """A constant plus multiples of atoms."""

    def __init__(self, constant: int, parts: Mapping[Atom, int] | None = None) -> None:
        self.constant, self.parts = constant, parts or {}
        low = high = constant
        symbols, size = _NOTHING, 0
        for atom, factor in self.parts.items():
            low += factor * (atom.low if factor > 0 else atom.high)
            high += factor * (atom.high if factor > 0 else atom.low)
            symbols = symbols | atom.symbols if symbols else atom.symbols
            size += atom.size
        self.low, self.high, self.symbols, self.size = low, high, symbols, size

    def key(self) -> Hashable:
        return self.constant, frozenset(self.parts.items())

    @property
    def stride(self) -> int:
        """All its values are `constant` plus a multiple of this."""
        return math.gcd(*self.parts.values())

    def __add__(self, other: Term | int) -> Term:
        if isinstance(other, int):
            return Term(self.constant + other, self.parts) if other else self
        parts = dict(self.parts)
        for atom, factor in other.parts.items():
            if total := parts.get(atom, 0) + factor:
                parts[atom] = total
            else:
                del parts[atom]
        return Term(self.constant + other.constant, parts)

    def __mul__(self, factor: int) -> Term:
        if factor in (0, 1):
            return self if factor else ZERO
        return Term(self.constant * factor, {atom: own * factor for atom, own in self.parts.items()})

    def __neg__(self) -> Term:
        return self * -1

    def __sub__(self, other: Term | int) -> Term:
        return self + -other


class Condition(Formula):
    opposite: Condition | None = None


class Comparison(Condition):
    """Of a term with zero."""

    def __init__(self, term: Term, op: Literal[">=", "==", "!="]) -> None:
        self.term, self.op, self.symbols, self.size = term, op, term.symbols, term.size + 1

    def key(self) -> Hashable:
        return self.term, self.op == ">=", self.op == "=="


class Junction(Condition):
    """All of its parts, or any of them."""

    def __init__(self, parts: frozenset[Condition], needs_all: bool) -> None:
        self.parts, self.needs_all = parts, needs_all
        self.symbols = _NOTHING.union(*(part.symbols for part in parts))
        self.size = sum(part.size for part in parts)

    def key(self) -> Hashable:
        return self.parts, self.needs_all


ZERO, ONE = Term(0), Term(1)
TRUE: Condition = Junction(frozenset(), True)
FALSE: Condition = Junction(frozenset(), False)
TRUE.opposite, FALSE.opposite = FALSE, TRUE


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


class Substitution:
    """Puts terms in the place of the symbols that `replacement` gives one for."""

    def __init__(self, replacement: Callable[[Symbol], Term | None]) -> None:
        self._replacement = replacement
        self._atoms: dict[Atom, Term | None] = {}

    def term(self, term: Term) -> Term:
        result = term
        for atom, factor in term.parts.items():
            if (new := self._atom(atom)) is not None:
                result += (new - Term(0, {atom: 1})) * factor
        return result

    def condition(self, condition: Condition) -> Condition:
        if all(self._atom(symbol) is None for symbol in condition.symbols):
            return condition
        if isinstance(condition, Junction):
            return (all_of if condition.needs_all else any_of)(map(self.condition, condition.parts))
        assert isinstance(condition, Comparison)
        return compared(self.term(condition.term), condition.op)

    def _atom(self, atom: Atom) -> Term | None:
        if atom not in self._atoms:
            self._atoms[atom] = self._replaced(atom)
        return self._atoms[atom]

    def _replaced(self, atom: Atom) -> Term | None:
        if isinstance(atom, Symbol):
            return self._replacement(atom)
        if all(self._atom(symbol) is None for symbol in atom.symbols):
            return None
        if isinstance(atom, Choice):
            return choice(self.condition(atom.test), self.term(atom.then), self.term(atom.otherwise))
        assert isinstance(atom, Floor | Modulo)
        return (floor if isinstance(atom, Floor) else modulo)(self.term(atom.term), atom.divisor)


def weakened(condition: Condition, kept: frozenset[Symbol] = _NOTHING) -> Condition:
    """A condition that follows from this one, in which only comparisons that involve `kept` hold guesses."""
    guesses = condition.guesses
    if not guesses:
        return condition
    if isinstance(condition, Junction):
        return (all_of if condition.needs_all else any_of)(weakened(part, kept) for part in condition.parts)
    assert isinstance(condition, Comparison)
    if guesses & kept:
        return condition
    term = condition.term
    unknown = Term(0, {atom: factor for atom, factor in term.parts.items() if atom.guesses})
    known = term - unknown
    if condition.op == "!=":
        return TRUE
    at_least = nonnegative(known + unknown.high)
    return at_least if condition.op == ">=" else both(at_least, nonnegative(-known - unknown.low))
