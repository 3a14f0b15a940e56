"""Takes symbols out of terms and conditions."""

from __future__ import annotations

from collections.abc import Callable

from .formulas import (
    TRUE,
    Atom,
    Choice,
    Comparison,
    Condition,
    Floor,
    Junction,
    Modulo,
    Symbol,
    Term,
)
from .terms import all_of, any_of, both, choice, compared, floor, modulo, nonnegative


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


def weakened(condition: Condition, kept: frozenset[Symbol] = frozenset()) -> Condition:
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
