"""Puts terms to isl, within a budget.

isl's budget belongs to a context, so all the work happens in a context of our own, under `LOCK`.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import islpy as isl

from .formulas import FALSE, TRUE, Atom, Choice, Comparison, Condition, Floor, Junction, Modulo, Symbol, Term
from .rewriting import weakened
from .terms import all_of, both, conjuncts

T = TypeVar("T")

LOCK = threading.RLock()
CONTEXT = isl.Context()
MAX_PIECES = 96
_MAX_OPERATIONS = 400_000
_MAX_DIMENSIONS = 16
_MAX_FAILURES = 16
_MAX_QUESTION_SIZE = 80
_SMALL_QUESTION_SIZE = 8
_MAX_EFFORT = 20_000
_SMALLEST_WRAP = 256


class TooHardError(Exception):
    """A question for isl has grown too large."""


def attempt(question: Callable[[], T]) -> T | None:
    """The answer, or None if it takes too much work."""
    with effort(CONTEXT, _MAX_OPERATIONS):
        try:
            return question()
        except (isl.Error, TooHardError):
            return None


@contextmanager
def effort(context: isl.Context, operations: int) -> Iterator[None]:
    """Have isl to itself. It raises isl.Error when it has taken this many steps."""
    with LOCK:
        before = context.get_max_operations()
        context.set_max_operations(operations)
        context.reset_operations()
        try:
            yield
        finally:
            context.set_max_operations(before)


def value(number: int) -> isl.Val:
    if abs(number) < 2**31:
        return isl.Val.int_from_si(CONTEXT, number)
    return isl.Val.read_from_str(CONTEXT, str(number))


def limited(points: isl.Set) -> isl.Set:
    if points.n_basic_set() > 2:
        points = points.coalesce()
    if points.n_basic_set() > MAX_PIECES:
        raise TooHardError
    return points


class Space:
    """The points `[x, y, z, *symbols]`, where the first three are a work-item."""

    def __init__(self, solver: Solver, symbols: tuple[Symbol, ...]) -> None:
        self.symbols = symbols
        self._solver = solver
        space = isl.Space.set_alloc(CONTEXT, 0, 3 + len(symbols))
        self._local = isl.LocalSpace.from_space(space)
        self._zero = isl.PwAff.zero_on_domain(self._local)
        self._everything = isl.Set.universe(space)
        self._atoms: dict[Atom, isl.PwAff] = {}
        self._conditions: dict[Condition, isl.Set] = {}
        box = self._everything
        bounds = [(0, size - 1) for size in solver.size] + [(each.low, each.high) for each in symbols]
        for at, (low, high) in enumerate(bounds):
            box = box.lower_bound_val(isl.dim_type.set, at, value(low))
            box = box.upper_bound_val(isl.dim_type.set, at, value(high))
        self._box = box

    def points(self, condition: Condition) -> isl.Set:
        """Where a condition holds, within the launch and the intervals of the symbols."""
        if condition not in self._conditions:
            self._conditions[condition] = self._box if condition is TRUE else self._points(condition)
        return self._conditions[condition]

    def function(self, term: Term) -> isl.PwAff:
        result = self._zero.add_constant_val(value(term.constant))
        for atom, factor in term.parts.items():
            if atom not in self._atoms:
                self._atoms[atom] = self._atom(atom)
            part = self._atoms[atom]
            result = result.add(part if factor == 1 else part.scale_val(value(factor)))
            self._solver.effort += result.n_piece() ** 2
            if result.n_piece() > MAX_PIECES:
                raise TooHardError
        return result

    def _points(self, condition: Condition) -> isl.Set:
        if isinstance(condition, Comparison):
            function = self.function(condition.term)
            if condition.op == ">=":
                return limited(function.nonneg_set().intersect(self._box))
            points = function.zero_set() if condition.op == "==" else function.non_zero_set()
            return limited(points.intersect(self._box))
        assert isinstance(condition, Junction)
        result = self._box if condition.needs_all else isl.Set.empty(self._box.get_space())
        for part in sorted(condition.parts, key=lambda part: part.size):
            points = self.points(part)
            result = limited(result.intersect(points) if condition.needs_all else result.union(points))
        return result

    def _coordinate(self, at: int) -> isl.PwAff:
        return isl.PwAff.var_on_domain(self._local, isl.dim_type.set, at)

    def _atom(self, atom: Atom) -> isl.PwAff:
        if isinstance(atom, Symbol):
            if atom not in self._solver.ids:
                return self._coordinate(3 + self.symbols.index(atom))
            axis, unit, modulus = self._solver.ids[atom]
            whole = self._coordinate(axis).scale_down_val(value(unit)).floor()
            return whole.mod_val(value(modulus)) if modulus else whole
        if isinstance(atom, Choice):
            taken = self.points(atom.test)
            otherwise = self.function(atom.otherwise).intersect_domain(limited(self._box.subtract(taken)))
            return self.function(atom.then).intersect_domain(taken).union_add(otherwise)
        assert isinstance(atom, Floor | Modulo)
        inner, divisor = self.function(atom.term), value(atom.divisor)
        if isinstance(atom, Floor):
            return inner.scale_down_val(divisor).floor()
        first, last = atom.term.low // atom.divisor, atom.term.high // atom.divisor
        if atom.divisor < _SMALLEST_WRAP or last - first > 2:
            return inner.mod_val(divisor)
        # A value that wraps around once or twice is far easier in pieces.
        result = isl.PwAff.empty(inner.get_space())
        for period in range(first, last + 1):
            piece = inner.add_constant_val(value(-period * atom.divisor))
            inside = piece.nonneg_set().intersect(piece.neg().add_constant_val(divisor).pos_set())
            result = result.union_add(piece.intersect_domain(inside.intersect(self._box)))
        return result


class Solver:
    """Answers questions about one launch. After many that were too hard, it stops trying."""

    def __init__(self, size: tuple[int, int, int], ids: Mapping[Symbol, tuple[int, int, int]]) -> None:
        self.size = size
        self.ids = ids
        """For each part of an id: the axis, what divides the coordinate, and then its modulus or 0."""
        self._spaces: dict[tuple[Symbol, ...], Space] = {}
        self._possible: dict[Condition, bool] = {}
        self._failures = 0
        self.effort = 0
        """Grows with the pieces that isl has handled. Once it is large, only small questions are asked."""

    def attempt(self, question: Callable[[], T]) -> T | None:
        if self._failures >= _MAX_FAILURES:
            return None
        answer = attempt(question)
        self._failures += answer is None
        return answer

    def space(self, symbols: Iterable[Symbol], first: tuple[Symbol, ...] = ()) -> Space:
        others = (symbol for symbol in symbols if symbol.role != "item" and symbol not in first)
        key = (*first, *sorted(others, key=lambda symbol: symbol.serial))
        if len(key) > _MAX_DIMENSIONS:
            raise TooHardError
        if key not in self._spaces:
            self._spaces[key] = Space(self, key)
        return self._spaces[key]

    def is_possible(self, condition: Condition, path: Condition = TRUE) -> bool:
        """False only if the two never hold together."""
        near = (part for part in conjuncts(path) if part.symbols & condition.symbols or part is FALSE)
        whole = both(weakened(all_of(near), condition.guesses), condition)
        if whole is TRUE or whole is FALSE:
            return whole is TRUE
        if whole.size > (_MAX_QUESTION_SIZE if self.effort < _MAX_EFFORT else _SMALL_QUESTION_SIZE):
            return path is TRUE or self.is_possible(condition)
        if whole not in self._possible:
            is_empty = self.attempt(lambda: self.space(whole.symbols).points(whole).is_empty())
            self._possible[whole] = not is_empty
        return self._possible[whole]
