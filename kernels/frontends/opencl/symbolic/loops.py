"""Runs a loop on symbols.

One turn stands for all: it runs with a symbol for its number, from a hypothesis about the variables, which is
weakened until the turn keeps it. Where that loses what a short loop would show, the turns are run one by one.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ..syntax import Loop, Variable
from .formulas import FALSE, TRUE, Condition, Symbol, Term
from .induction import Anything, Rules, Step, covering, cycle, distance, leaves_in, revise, supposed
from .integers import ENDLESS, outside
from .ledger import Ledger
from .rewriting import Substitution
from .run import FAR, State
from .terms import both, given, negation, nonnegative, term_of
from .trips import Trips, trips_of
from .values import (
    LIMITS,
    UNDEFINED,
    Address,
    Leaf,
    Unknown,
    Value,
    is_followed,
    is_integer,
    layout_of,
    spread,
)

if TYPE_CHECKING:
    from .interpreter import Interpreter

_MAX_UNROLLED_TURNS = 64
_MAX_UNROLLED_TOUCHES = 512
_UNROLLING_STEPS = 6_000
"""No loop is unrolled once the run has taken this many steps."""


@dataclass
class Turns:
    """What one or more turns did."""

    ledger: Ledger
    exits: list[State]
    returns: list[State]
    end: State
    """In which the next turn starts."""


@dataclass
class Summary:
    """A turn that stands for all."""

    turn: Symbol
    rules: Rules
    head: dict[Variable, Value]
    did: Turns
    trips: Trips


def run_loop(run: Interpreter, loop: Loop) -> None:
    entry = run.state
    if entry.path is FALSE:
        return
    rules, is_linear = first_rules(run, loop, entry)
    did = None if is_linear else _unrolled(run, loop, entry)
    if did is None:
        summary = summarise(run, loop, entry, rules)
        if is_linear and _gains_by_unrolling(run, loop, summary):
            did = _unrolled(run, loop, entry)
        did = did or _concluded(run, summary, entry)
    run.ledger.extend(did.ledger)
    run.jumps += [("return", state) for state in did.returns]
    end = run.joined(did.exits)
    variables = {variable: end.variables.get(variable, UNDEFINED) for variable in entry.variables}
    run.state = State(end.path if did.returns or end.path is FALSE else entry.path, variables)


@contextmanager
def _apart(run: Interpreter, state: State) -> Iterator[Turns]:
    """Runs from a state of its own, and keeps what happens out of the ledger."""
    outer = run.state, run.ledger, run.turns, run.wraps
    run.state, run.ledger = state.under(TRUE), Ledger()
    did = Turns(run.ledger, [], [], state)
    yield did
    did.end = run.state
    run.state, run.ledger, run.turns, run.wraps = outer


def _take_turn(run: Interpreter, loop: Loop, did: Turns) -> None:
    def test() -> None:
        holds = run.test(loop.test)
        if (state := run.state.under(negation(holds))).path is not FALSE:
            did.exits.append(state)
        run.state = run.state.under(holds)

    if loop.tests_first:
        test()
    path, since = run.state.path, len(run.jumps)
    run.run_all([loop.body])
    run.state = run.joined([*run.arrivals("continue", since), run.state])
    if len(run.jumps) == since and run.state.path is not FALSE:
        run.state.path = path
    did.exits += run.arrivals("break", since)
    did.returns += run.arrivals("return", since)
    if run.state.path is not FALSE:
        if loop.step is not None:
            run.evaluate(loop.step)
        if not loop.tests_first:
            test()


def _unrolled(run: Interpreter, loop: Loop, entry: State) -> Turns | None:
    with _apart(run, entry) as did:
        for _ in range(_MAX_UNROLLED_TURNS + 1):
            if run.steps > _UNROLLING_STEPS or len(did.ledger.touches) > _MAX_UNROLLED_TOUCHES:
                break
            before = run.state.path
            _take_turn(run, loop, did)
            news = given(run.state.path, before)
            if news is not TRUE and not run.solver.is_possible(news, before):
                run.state.path = FALSE
            if run.state.path is FALSE or (len(did.exits) > 8 and news.guesses):
                break
    return did if did.end.path is FALSE else None


def first_rules(run: Interpreter, loop: Loop, entry: State) -> tuple[Rules, bool]:
    """A hypothesis that saves most revisions; and whether the loop's own step moves its counters evenly."""
    rules: Rules = {}
    changes = run.outline.changes(loop)
    for variable in changes.assigned:
        if variable in entry.variables and len(values := leaves_in(variable, entry.variables[variable])) == 1:
            is_wanted = variable in run.outline.relevant and is_followed(variable.type)
            if not is_wanted or variable in changes.inner_counters or values[0] is UNDEFINED:
                rules[variable] = {0: covering(run, *values)}
    is_linear = True
    if loop.step is not None:
        with _apart(run, entry):
            run.evaluate(loop.step)
            once = dict(run.state.variables)
            run.evaluate(loop.step)
            twice = run.state.variables
        for variable, first in entry.variables.items():
            second, third = once[variable], twice[variable]
            if first is second or not isinstance(first, Term | Address):
                continue
            assert not isinstance(second, tuple) and not isinstance(third, tuple)
            by = distance(first, second, variable.type)
            if by and by == distance(second, third, variable.type):
                rules[variable] = {0: Step(by)}
            elif by != 0 and (step := cycle(second, third)):
                rules[variable] = {0: step}
            elif by != 0:
                rules[variable] = {0: (rule := covering(run, first, second))}
                is_linear &= rule.is_data or variable not in run.outline.relevant
    return rules, is_linear


def summarise(run: Interpreter, loop: Loop, entry: State, rules: Rules) -> Summary:
    is_bounded = True
    while True:
        most = _likely_last(run, loop, entry, rules) if is_bounded else FAR
        turn = run.symbol("turn", 0, most, False)
        head = supposed(run, entry.variables, rules, term_of(turn))
        with _apart(run, State(entry.path, head)) as did:
            run.turns += (turn,)
            _take_turn(run, loop, did)
        goes_on = given(did.end.path, entry.path)
        if goes_on is not FALSE and revise(run, rules, entry.variables, head, did.end.variables):
            continue
        summary = Summary(turn, rules, head, did, trips_of(goes_on, turn))
        if most < FAR and run.solver.is_possible(nonnegative(summary.trips.last - most - 1), entry.path):
            is_bounded = False
        elif not _drop_wrapping_steps(run, summary):
            return summary


def _likely_last(run: Interpreter, loop: Loop, entry: State, rules: Rules) -> int:
    """A bound on the turns from the test alone, as if nothing wrapped. It keeps intervals narrow."""
    turn = run.symbol("turn", 0, FAR, False)
    head = supposed(run, entry.variables, rules, term_of(turn) + (0 if loop.tests_first else 1))
    with _apart(run, State(entry.path, head)):
        run.wraps = False
        holds = run.test(loop.test)
    return max(0, min(trips_of(holds, turn).last.high, FAR))


def _drop_wrapping_steps(run: Interpreter, summary: Summary) -> bool:
    """Gives up the steps that may carry a counter out of its type, and says whether there were any."""
    path, found = summary.trips.reaching(summary.did.end.path), False
    for variable, rules in summary.rules.items():
        values, layout = leaves_in(variable, summary.head[variable]), layout_of(variable)
        for index, rule in rules.items():
            value, kind = values[index], layout[index][1]
            if (
                not isinstance(rule, Step)
                or rule.modulus
                or not isinstance(value, Term)
                or not is_integer(kind)
            ):
                continue
            if summary.turn.high >= ENDLESS and kind.size >= 4 and LIMITS[kind.name][0] < 0:
                continue  # a signed overflow is undefined
            beyond = outside(value + rule.by, kind)
            if beyond is not FALSE and run.solver.is_possible(beyond, path):
                low, high = LIMITS[kind.name]
                rules[index], found = covering(run, value) if low else Step(rule.by, high + 1), True
    return found


def _gains_by_unrolling(run: Interpreter, loop: Loop, summary: Summary) -> bool:
    def is_lost(symbols: frozenset[Symbol]) -> bool:
        return any(symbol.role == "lost" and symbol.serial > summary.turn.serial for symbol in symbols)

    others = summary.trips.others
    if others is not TRUE and not any(symbol.role == "data" for symbol in others.symbols):
        return True
    if summary.trips.last.high > _MAX_UNROLLED_TURNS:
        return is_lost(others.symbols)
    if any(is_lost(touch.offset.symbols | touch.path.symbols) for touch in summary.did.ledger.touches):
        return True
    return any(
        isinstance(rule, Anything) and not rule.is_data
        for variable, rules in summary.rules.items()
        if variable in run.outline.relevant and variable not in run.outline.changes(loop).temporaries
        for rule in rules.values()
    )


def _concluded(run: Interpreter, summary: Summary, entry: State) -> Turns:
    """Confines the events to the turns that happen, and puts the last turn into the states that leave."""
    turn, trips, did = summary.turn, summary.trips, summary.did
    goes_on = given(did.end.path, entry.path)
    last: Term = trips.last
    in_time: Condition = TRUE
    if trips.others is not TRUE:
        last = run.guess(0, min(last.high, turn.high), goes_on)
        in_time = nonnegative(last - term_of(turn))
    if trips.others is not TRUE or goes_on.guesses or last.low >= FAR:
        run.uncounted.add(turn)
    did.ledger.restrict(lambda path: both(trips.reaching(path), in_time))
    youngest, diverges = run.serial, goes_on.varies

    def at_last(symbol: Symbol) -> Term | None:
        if symbol is turn:
            return last
        if diverges and turn.serial < symbol.serial <= youngest and not symbol.varying:
            return term_of(run.symbol(symbol.role, symbol.low, symbol.high, True))
        return None

    substitution = Substitution(at_last)

    def final(leaf: Leaf) -> Leaf:
        if isinstance(leaf, Term):
            return run.capped(substitution.term(leaf))
        if isinstance(leaf, Address):
            bases = {base: substitution.condition(when) for base, when in leaf.bases.items()}
            return Address(bases, run.capped(substitution.term(leaf.offset)))
        return Unknown(True) if diverges and not leaf.varies else leaf

    for state in (*did.exits, *did.returns):
        state.path = substitution.condition(state.path)
        for variable, value in state.variables.items():
            if value is not entry.variables.get(variable):
                parts = tuple(map(final, spread(value, 1)))
                state.variables[variable] = parts if isinstance(value, tuple) else parts[0]
    did.returns = [state for state in did.returns if state.path is not FALSE]
    return did
