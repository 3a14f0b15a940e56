"""The state of a run on symbols, and how two of its branches meet again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NoReturn, TypeAlias

from ....graph.node import Origin
from ..accesses import UnanalysableError
from ..calls import Range
from ..syntax import Variable
from ..types import Scalar, Type
from .formulas import FALSE, TRUE, ZERO, Condition, Formula, Role, Symbol, Term
from .ledger import Cost, Dearer, Ledger
from .solver import Solver
from .terms import all_of, both, choice, conjuncts, either, given, negation, nonnegative, term_of
from .values import LIMITS, UNDEFINED, Address, Leaf, Unknown, Value, is_integer, spread, varies

Jump: TypeAlias = Literal["break", "continue", "return"]

FAR = 2**62
"""No offset and no count of turns is larger."""
_MAX_SIZE = 160


@dataclass
class State:
    path: Condition
    """Holds exactly for the work-items, turns and data that get here."""
    variables: dict[Variable, Value]

    def under(self, condition: Condition) -> State:
        return State(both(self.path, condition), dict(self.variables))


class Run:
    def __init__(self, items: Range, uses_groups: bool, tracks_variation: bool, groups_vary: bool) -> None:
        self.range = items
        self.tracks_variation = tracks_variation
        """Only barriers need to know which values are the same throughout a group."""
        self.serial = 0
        self.state = State(TRUE, {})
        self.tables: dict[Variable, Value] = {}
        self.jumps: list[tuple[Jump, State]] = []
        """The states that have left by a jump, and have not yet arrived."""
        self.turns: tuple[Symbol, ...] = ()
        self.uncounted: set[Symbol] = set()
        """The turns of the loops whose trip count is unknown."""
        self.ledger = Ledger()
        self.origin: Origin | None = None
        self.wraps = True
        """False while values are only estimated."""
        ids: dict[Symbol, tuple[int, int, int]] = {}

        def part(count: int, varying: bool, *lowering: int) -> Term:
            symbol = self.symbol("item", 0, count - 1, varying)
            ids[symbol] = (lowering[0], lowering[1], lowering[2])
            return term_of(symbol)

        self.group_ids, self.local_ids, self.ids = [ZERO] * 3, [ZERO] * 3, [ZERO] * 3
        for axis, size in enumerate(items.size):
            if uses_groups and items.local:
                local = items.local[axis]
                self.group_ids[axis] = part(size // local, groups_vary, axis, local, 0)
                self.local_ids[axis] = part(local, True, axis, 1, local if local < size else 0)
                self.ids[axis] = self.group_ids[axis] * local + self.local_ids[axis]
            else:
                self.ids[axis] = part(size, True, axis, 1, 0)
        self.solver = Solver(items.size, ids)

    def refuse(self, reason: str) -> NoReturn:
        raise UnanalysableError(reason, self.origin)

    def symbol(self, role: Role, low: int, high: int, varying: bool) -> Symbol:
        self.serial += 1
        return Symbol(self.serial, role, low, high, varying)

    def unknown(self, kind: Type, varying: bool) -> Leaf:
        """Any value of a type."""
        varying = varying or not self.tracks_variation
        if is_integer(kind):
            return term_of(self.symbol("data", *LIMITS[kind.name], varying))
        return Unknown(varying)

    def guess(self, low: int, high: int, *sources: Formula) -> Term:
        """A value between two bounds that follows from its sources in a way that terms cannot say."""
        symbols = [symbol for source in sources for symbol in source.symbols]
        role: Role = "data" if any(symbol.role == "data" for symbol in symbols) else "lost"
        return term_of(self.symbol(role, low, max(low, high), any(symbol.varying for symbol in symbols)))

    def number(self, value: Value, kind: Scalar) -> Term:
        result = value if isinstance(value, Term) else self.unknown(kind, varies(value))
        assert isinstance(result, Term)
        return result

    def capped(self, term: Term) -> Term:
        return term if term.size <= _MAX_SIZE else self.guess(term.low, term.high, term)

    def either_way(self, *sources: Formula) -> Condition:
        return nonnegative(self.guess(-1, 0, *sources))

    def is_possible(self, condition: Condition) -> bool:
        return self.solver.is_possible(condition, self.state.path)

    def spend(self, flops: int = 0, operations: int = 1) -> None:
        costs, path = self.ledger.costs, self.state.path
        if costs and isinstance(last := costs[-1], Cost) and last.path is path and last.turns == self.turns:
            last.flops += flops
            last.operations += operations
        else:
            costs.append(Cost(path, self.turns, flops, operations))

    @contextmanager
    def alternatives(self, by_data: bool) -> Iterator[Callable[[], None]]:
        """Gives a function to call before each arm. Of arms that data choose between, the dearest counts."""
        ledger, outer = self.ledger, self.ledger.costs
        arms: list[list[Cost | Dearer]] = []

        def next_arm() -> None:
            ledger.costs = []
            arms.append(ledger.costs)

        yield next_arm
        arms = [arm for arm in arms if arm]
        outer += (
            [Dearer(tuple(arms))] if by_data and len(arms) > 1 else [cost for arm in arms for cost in arm]
        )
        ledger.costs = outer

    def branch(self, test: Condition, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """Runs each arm where it is taken, and joins the states and the arms' values."""
        if test is TRUE or test is FALSE:
            return then() if test is TRUE else otherwise()
        entry, jumps = self.state, len(self.jumps)
        ends: list[tuple[State, Value]] = []
        with self.alternatives(bool(test.guesses)) as next_arm:
            for condition, arm in ((test, then), (negation(test), otherwise)):
                next_arm()
                self.state = entry.under(condition)
                value = UNDEFINED if self.state.path is FALSE else arm()
                ends.append((self.state, value))
        (first, a), (second, b) = ends
        self.state = self._joined(first, second, test)
        if len(self.jumps) == jumps:
            self.state.path = entry.path
        return self.chosen(test, a, b)

    def arrivals(self, kind: Jump, since: int) -> list[State]:
        """Takes the states that have left by one kind of jump."""
        recent = self.jumps[since:]
        self.jumps[since:] = [jump for jump in recent if jump[0] != kind]
        return [state for own, state in recent if own == kind]

    def joined(self, states: Iterable[State]) -> State:
        """Of states that exclude each other."""
        result = State(FALSE, {})
        for state in reversed(list(states)):
            result = self._joined(state, result, given(state.path, result.path))
        return result

    def _joined(self, first: State, second: State, is_first: Condition) -> State:
        if first.path is FALSE or second.path is FALSE:
            return second if first.path is FALSE else first
        variables = dict(second.variables)
        for variable, value in first.variables.items():
            if (other := variables.get(variable, UNDEFINED)) is not value:
                variables[variable] = self.chosen(is_first, value, other)
        path = either(first.path, second.path)
        if any(part.size > _MAX_SIZE for part in conjuncts(path)):
            path = all_of(
                part if part.size <= _MAX_SIZE else self.either_way(part) for part in conjuncts(path)
            )
        return State(path, variables)

    def chosen(self, test: Condition, a: Value, b: Value) -> Value:
        if isinstance(a, tuple) or isinstance(b, tuple):
            count = max(len(spread(a, 1)), len(spread(b, 1)))
            pairs = zip(spread(a, count), spread(b, count), strict=True)
            return tuple(self.chosen_leaf(test, *pair) for pair in pairs)
        return self.chosen_leaf(test, a, b)

    def chosen_leaf(self, test: Condition, a: Leaf, b: Leaf) -> Leaf:
        if a is b or b is UNDEFINED or test is TRUE:
            return a
        if a is UNDEFINED or test is FALSE:
            return b
        if isinstance(a, Term) and isinstance(b, Term):
            return self.capped(choice(test, a, b))
        if isinstance(a, Address) and isinstance(b, Address):
            bases = {}
            for base in {**a.bases, **b.bases}:
                in_a, in_b = a.bases.get(base, FALSE), b.bases.get(base, FALSE)
                when = in_a if in_a == in_b else either(both(test, in_a), both(negation(test), in_b))
                bases[base] = when if when.size <= _MAX_SIZE else self.either_way(when)
            return Address(bases, self.capped(choice(test, a.offset, b.offset)))
        return Unknown(not self.tracks_variation or test.varies or varies(a, b))
