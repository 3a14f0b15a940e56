"""Turns a grid-stride loop into a launch with one work-item for each turn.

Kernels that walk their arrays in different strides then line up, and can hand on values in registers.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from . import syntax as s
from .analysis import analyse, given
from .calls import Argument, Range
from .independence import are_independent
from .symbolic.formulas import TRUE, Comparison, Term
from .symbolic.induction import Step
from .symbolic.interpreter import Given, Interpreter
from .symbolic.library import GLOBAL_QUERIES, GROUP_QUERIES
from .symbolic.loops import Summary, first_rules, summarise
from .symbolic.outline import outline_of, sets_afresh
from .symbolic.solver import LOCK
from .symbolic.terms import term_of
from .symbolic.values import Address, is_integer, spread, varies
from .types import INT, LONG, UINT, ULONG, Pointer

_QUERIES = GLOBAL_QUERIES | GROUP_QUERIES


def widened(
    routine: s.Routine, range: Range, arguments: Sequence[Argument]
) -> tuple[s.Routine, Range] | None:
    """An equal kernel and range, if the kernel is a pure prelude and one loop whose turns are independent.

    The result holds for all launches that agree in the range, in the `pinned` arguments of the original's
    analysis, and in how the memory arguments overlap. Raises `UnanalysableError` as `analyse` does.
    """
    analysis = analyse(routine, range, arguments)
    if analysis.cooperates or analysis.has_effects or range.size[1:] != (1, 1) or not range.items:
        return None
    shown = frozenset(routine.kernel.parameters[at] for at in analysis.pinned)
    with LOCK:
        wider = _widened(routine, range, given(routine, arguments, shown))
    if wider is None:
        return None
    turns = analyse(*wider, arguments)
    return wider if turns.pinned <= analysis.pinned and are_independent(turns, arguments) else None


@lru_cache(maxsize=1024)
def _widened(
    routine: s.Routine, items: Range, arguments: tuple[Given, ...]
) -> tuple[s.Routine, Range] | None:
    """Right if the work-items of the result are independent."""
    *prelude, loop = [*_flattened(routine.kernel.body)] or [s.Block()]
    if not isinstance(loop, s.Loop) or loop.test is None or not _has_simple_form(routine, prelude, loop):
        return None
    run = Interpreter(outline_of(routine), items, arguments, groups_vary=True)
    run.run_all([*prelude, *loop.start])
    entry, before = run.state, run.ledger.touches
    if run.jumps or entry.path is not TRUE or any(touch.kind == "write" for touch in before):
        return None
    summary = summarise(run, loop, entry, first_rules(run, loop, entry)[0])
    counter = _only_counter(run, loop, summary)
    if counter is None:
        return None
    number = run.ids[0] + term_of(summary.turn) * items.size[0]
    rule, value = summary.rules[counter][0], summary.head[counter]
    assert isinstance(rule, Step) and isinstance(value, Term)
    step, first = rule.by // items.size[0], value.constant
    total = _total_turns(summary, number)
    if value != number * step + first or total is None or abs(first) + abs(step) * total >= 2**63:
        return None
    statements = (*prelude, *loop.start)
    return _rewritten(run, statements, loop, _counting(counter, first, step, loop)), Range((total, 1, 1))


def _flattened(block: s.Block) -> Iterator[s.Statement]:
    """A block's statements, without empty blocks, and with the last block opened."""
    kept = [each for each in block.statements if not isinstance(each, s.Block) or any(_flattened(each))]
    if kept and isinstance(last := kept[-1], s.Block):
        kept[-1:] = _flattened(last)
    return iter(kept)


def _own_jumps(node: s.Syntax, in_switch: bool = False) -> Iterator[s.Syntax]:
    """The breaks and continues that belong to the loop around a node."""
    if isinstance(node, s.Continue) or (isinstance(node, s.Break) and not in_switch):
        yield node
    elif isinstance(node, s.Statement) and not isinstance(node, s.Loop):
        for child in s.children(node):
            yield from _own_jumps(child, in_switch or isinstance(node, s.Switch))


def _has_simple_form(routine: s.Routine, prelude: Sequence[s.Statement], loop: s.Loop) -> bool:
    def nodes(*roots: s.Syntax | None) -> Iterator[s.Syntax]:
        return (node for root in roots if root is not None for node in s.walk(root))

    def is_query(node: s.Syntax, ending: str = "") -> bool:
        return isinstance(node, s.Builtin) and node.name in _QUERIES and node.name.endswith(ending)

    def has_effect(node: s.Syntax) -> bool:
        return isinstance(node, s.Element | s.Invoke) or isinstance(getattr(node, "type", None), Pointer)

    queries = filter(is_query, nodes(routine.kernel, *routine.helpers))
    return (
        loop.tests_first
        and not any(isinstance(node, s.Loop) for node in nodes(*prelude))
        and not any(isinstance(node, s.Break) for node in _own_jumps(loop.body))
        and not any(isinstance(node, s.Return) for node in nodes(loop.body))
        and not any(isinstance(node, s.Assign | s.Increment) for node in nodes(loop.test))
        and not any(map(has_effect, nodes(loop.test, loop.step)))
        and not any(
            is_query(node, "_id") for node in nodes(loop.test, loop.step, loop.body, *routine.helpers)
        )
        and all(
            isinstance(node, s.Literal | s.Cast) for query in queries for node in nodes(*s.children(query))
        )
    )


def _only_counter(run: Interpreter, loop: s.Loop, summary: Summary) -> s.Variable | None:
    """The one variable through which a turn knows its work-item and the turns before it."""
    entry = run.state.variables
    for leaf in (leaf for value in entry.values() for leaf in spread(value, 1)):
        if isinstance(leaf, Address) and any(getattr(base, "space", "") == "private" for base in leaf.bases):
            return None
    assert loop.test is not None
    uses: dict[s.Variable, s.Syntax] = {}
    for part in (loop.test, *loop.body.statements, *filter(None, [loop.step])):
        for node in s.walk(part):
            if isinstance(node, s.Name) and node.variable in entry:
                uses.setdefault(node.variable, part)
    carried = [
        variable
        for variable, first in uses.items()
        if (variable in summary.rules or varies(entry[variable])) and sets_afresh(first) is not variable
    ]
    if len(carried) != 1 or not is_integer(carried[0].type):
        return None
    rule = summary.rules.get(carried[0], {}).get(0)
    return carried[0] if isinstance(rule, Step) and not rule.modulus else None


def _total_turns(summary: Summary, number: Term) -> int | None:
    """If the loop's test says no more than that a turn's number is below some total."""
    totals = []
    for limit in summary.trips.limits:
        condition = limit.condition
        if not isinstance(condition, Comparison) or condition.op != ">=" or (condition.term + number).parts:
            return None
        totals.append(condition.term.constant + 1)
    return min(totals) if totals and min(totals) > 0 and summary.trips.others is TRUE else None


def _counting(counter: s.Variable, first: int, step: int, loop: s.Loop) -> s.Statement:
    value: s.Expression = s.Builtin(ULONG, "get_global_id", (s.Cast(UINT, s.Literal(INT, 0), implicit=True),))
    if (first, step) != (0, 1):
        value = s.Cast(LONG, value)
        value = value if step == 1 else s.Binary(LONG, "*", value, s.Literal(LONG, step))
        value = value if first == 0 else s.Binary(LONG, "+", value, s.Literal(LONG, first))
    if value.type != counter.type:
        value = s.Cast(counter.type, value, implicit=True)
    return s.Evaluate(s.Assign(counter.type, "", s.Name(counter.type, counter), value), origin=loop.origin)


def _rewritten(
    run: Interpreter, prelude: Sequence[s.Statement], loop: s.Loop, counting: s.Statement
) -> s.Routine:
    """The prelude runs as in the first work-item, and sizes are those of the original launch."""
    continues = set(_own_jumps(loop.body))

    def change(node: Any) -> Any:
        if isinstance(node, s.Builtin) and node.name in _QUERIES:
            answer = run.evaluate(node)
            assert isinstance(answer, Term)
            return s.Literal(node.type, answer.constant, origin=node.origin)
        return s.Return(origin=node.origin) if node in continues else s.rebuilt(node, change)

    routine = run.outline.routine
    turn = s.If(change(loop.test), change(loop.body), origin=loop.origin)
    body = replace(routine.kernel.body, statements=(*map(change, prelude), counting, turn))
    return replace(
        routine, kernel=replace(routine.kernel, body=body), helpers=tuple(map(change, routine.helpers))
    )
