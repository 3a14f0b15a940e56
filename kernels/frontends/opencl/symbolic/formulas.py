"""Integers as quasi-affine terms over symbols, and conditions on them.

Terms are mathematical integers: they never wrap. Each carries an interval that holds all its values, which
settles most questions without isl. Atoms and conditions are made by the functions in `terms`.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping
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


def hash_steps(formula: Formula) -> int:
    """Counts the remainders that scatter their values, as `13 * i % 101` does and `8 * i % 64` does not, and
    the divisions and remainders that are taken of those."""
    if isinstance(formula, Term):
        return sum(map(hash_steps, formula.parts))
    if isinstance(formula, Junction):
        return max(map(hash_steps, formula.parts), default=0)
    if isinstance(formula, Choice):
        return max(map(hash_steps, (formula.test, formula.then, formula.otherwise)))
    if isinstance(formula, Comparison):
        return hash_steps(formula.term)
    if not isinstance(formula, Floor | Modulo):
        return 0
    term, divisor = formula.term, formula.divisor
    if inner := hash_steps(term):
        return inner + 1
    wraps_often = isinstance(formula, Modulo) and term.high - term.low > 2 * divisor
    return int(wraps_often and divisor % min(map(abs, term.parts.values())) > 0)


ZERO, ONE = Term(0), Term(1)
TRUE: Condition = Junction(frozenset(), True)
FALSE: Condition = Junction(frozenset(), False)
TRUE.opposite, FALSE.opposite = FALSE, TRUE
